"""Running data sets of one shape through an engine, under a user's own model."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Array

from simplax import inference, intervals, runtime
from simplax.assess import criteria, summaries
from simplax.assess.fitted import check_size
from simplax.diagnostics import Statistics
from simplax.errors import ModelError, Status, probability
from simplax.inference.ladder import Ladder
from simplax.inference.methods import MCMC, ML, Method
from simplax.model.outline import Outline
from simplax.model.traced import Traced
from simplax.outcomes import BaseOutcomes
from simplax.programs import Program


def _judged(statistics: Statistics) -> Statistics:
    """A value that the model holds fixed, as on a correlation matrix's diagonal, need not mix."""
    fixed = statistics.sd <= 1e-13 * np.abs(statistics.estimate)
    fixed &= ~fixed.all(axis=1, keepdims=True)
    return statistics._replace(
        ess_bulk=np.where(fixed, np.inf, statistics.ess_bulk),
        ess_tail=np.where(fixed, np.inf, statistics.ess_tail),
        rhat=np.where(fixed, 1, statistics.rhat),
    )


@Program
def _outside(targets: Traced, active: Array) -> Array:
    return runtime.each(lambda own: own.terms(own.start(np.int64(0))).outside, active, targets)


class CustomOutcomes(BaseOutcomes):
    """The fits of a user's own model."""

    def __init__(
        self,
        targets: Traced,
        method: Method,
        streams: runtime.Streams,
        level: float,
        progress: runtime.Progress,
    ) -> None:
        self.targets = targets
        self.outline: Outline = targets.outline
        self._rows = sum(site.size for site in self.outline.observed)
        scales = [site for site in self.outline.reported for _ in range(site.size)]
        super().__init__(self.outline.names, scales, method, len(streams), level)
        index = np.arange(len(streams))
        if isinstance(method, MCMC):
            ladder = Ladder(judged=_judged)
            posteriors = inference.sample(
                targets, method, streams, level=level, ladder=ladder, progress=progress
            )
            self._record(index, posteriors)
        elif isinstance(method, ML):
            maxima = inference.maximize(targets, precision=method.precision, progress=progress)
            self._record(index, maxima)
        else:
            self._record(index, inference.clone(targets, method, streams, progress=progress))
            self.loglik = self._loglik_at_estimates(index, targets)
        self._blame_data()

    def _blame_data(self) -> None:
        """Where nothing could be estimated, say so if the data are at fault."""
        for chunk in runtime.chunks(self.targets, np.flatnonzero(~self.estimated)):
            outside = chunk.trim(_outside(chunk.select(self.targets), chunk.active))
            for number, flags in zip(chunk.index, outside, strict=True):
                data = runtime.take(self.targets.data, number)
                faults = [
                    f"{name!r} has missing values" for name in data if np.isnan(data[name]).any()
                ]
                faults += [
                    f"{site.name!r} has values that its distribution does not allow"
                    for site, flag in zip(self.outline.observed, flags, strict=True)
                    if flag
                ]
                if faults:
                    self.status[number], self.reason[number] = Status.INVALID_DATA, faults[0]

    def summary(
        self, index: np.ndarray, level: float, interval: str | None
    ) -> dict[str, np.ndarray]:
        """The summary columns of some data sets, each as (data sets, parameters)."""
        level, interval = probability("level", level), require_interval(interval, self.bayesian)
        result = {name: values[index] for name, values in self.columns.items()}
        if level == self.level and interval != "hpd":
            return result
        if interval == "wald":
            result["lower"], result["upper"] = self.wald(index, level)
        else:
            for row in np.flatnonzero(self.estimated[index]):
                ends = intervals.of_draws(self.draws[index[row]], level, interval == "hpd")
                result["lower"][row], result["upper"][row] = ends
        return result

    def log_likelihood(self, number: int, values: np.ndarray) -> np.ndarray:
        """One data set's terms, as (terms, points), at values of shape (parameters, points)."""
        check_size(values.shape[1], self._rows)
        return inference.log_likelihood_at(runtime.take(self.targets, [number]), values[None])[0]

    def criteria(self, names: Sequence[str], index: np.ndarray) -> dict[str, np.ndarray]:
        """Some data sets' criteria, which count every latent site's elements as parameters."""
        table = {name: np.full(len(index), np.nan) for name in names}
        size, rows = self.outline.dimension, self._rows
        loo = any(name in criteria.LOO for name in names)
        for row in np.flatnonzero(self.estimated[index]):
            number = index[row]
            parts = np.array([[self.loglik[number]], *[[np.nan]] * 5])
            if self.bayesian:
                draws = self.draws[number].reshape(len(self.names), -1)
                logs = self.log_likelihood(number, np.column_stack([draws.mean(axis=1), draws]))
                ess = np.nanmean(self.columns["ess_bulk"][number])
                parts = np.vstack([logs[:, 0], criteria.over_draws(logs[:, 1:].copy(), ess, loo)])
            for name in names:
                table[name][row] = criteria.Pointwise(*parts).terms(name, size, rows)[0].sum()
        return table


def require_interval(interval: str | None, bayesian: bool) -> str:
    name = summaries.interval_name(interval, bayesian)
    if name in ("profile", "bootstrap"):
        raise ModelError(f'interval is "{name}", but ML on your own model has only "wald".')
    return name


def require_criteria(names: str | Sequence[str] | None, bayesian: bool) -> list[str]:
    chosen = criteria.chosen(names, bayesian)
    if criteria.EVIDENCE in chosen:
        raise ModelError(
            "Your own model has no marginal likelihood here, as its priors may be improper. "
            'Use "elpd_loo".'
        )
    return chosen
