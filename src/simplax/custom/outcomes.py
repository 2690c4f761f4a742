"""Running data sets of one shape through an engine, under a user's own model."""

from collections.abc import Sequence
from typing import Any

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
from simplax.programs import brief_program


def _judged(statistics: Statistics) -> Statistics:
    """A value that the model holds fixed, as on a correlation matrix's diagonal, need not mix."""
    fixed = statistics.sd <= 1e-13 * np.abs(statistics.estimate)
    fixed &= ~fixed.all(axis=1, keepdims=True)
    return statistics._replace(
        ess_bulk=np.where(fixed, np.inf, statistics.ess_bulk),
        ess_tail=np.where(fixed, np.inf, statistics.ess_tail),
        rhat=np.where(fixed, 1, statistics.rhat),
    )


@brief_program
def _outside(targets: Traced, active: Array) -> Array:
    return runtime.each(lambda own: own.terms(own.start(np.int64(0))).outside, active, targets)


class CustomOutcomes:
    """The fits, as arrays with one row for each. The names are those of `Outcomes`."""

    def __init__(
        self,
        targets: Traced,
        method: Method,
        streams: runtime.Streams,
        level: float,
        progress: runtime.Progress,
    ) -> None:
        self.targets, self.method, self.level = targets, method, level
        self.outline: Outline = targets.outline
        self.names, self.bayesian = self.outline.names, isinstance(method, MCMC)
        count, self._rows = len(streams), sum(site.size for site in self.outline.observed)
        self.sampler, self.draws = np.full(count, "", object), np.empty(count, object)
        self.loglik, self.covariance = np.full(count, np.nan), np.empty((count, 0, 0))
        found: Any
        if isinstance(method, MCMC):
            ladder = Ladder(judged=_judged)
            found = inference.sample(
                targets, method, streams, level=level, ladder=ladder, progress=progress
            )
            self.columns = found.statistics._asdict()
            self.sampler, self.draws = found.sampler, found.draws
        elif isinstance(method, ML):
            found = inference.maximize(targets, precision=method.precision, progress=progress)
            sd = np.sqrt(np.diagonal(found.covariance, axis1=1, axis2=2))
            self.columns, self.loglik = {"estimate": found.estimate, "sd": sd}, found.loglik
        else:
            found = inference.clone(targets, method, streams, progress=progress)
            self.columns = found.statistics._asdict()
            at = self.columns["estimate"][..., None]
            self.loglik = inference.log_likelihood_at(targets, at).sum(axis=(1, 2))
        self.status, self.reason = found.status, found.reason
        if not self.bayesian:
            self.covariance = found.covariance
            self.columns["lower"], self.columns["upper"] = self._wald(level)
        self._blame_data()

    @property
    def estimated(self) -> np.ndarray:
        return ~np.isnan(self.columns["estimate"]).all(axis=1)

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

    def _wald(self, level: float, index: Any = slice(None)) -> np.ndarray:
        ranges = (site for site in self.outline.reported for _ in range(site.size))
        estimate, sd = self.columns["estimate"][index], self.columns["sd"][index]
        return intervals.wald_each(estimate, sd, ranges, level)

    def summary(
        self, index: np.ndarray, level: float, interval: str | None
    ) -> dict[str, np.ndarray]:
        """The summary columns of some data sets, each as (data sets, parameters)."""
        level, interval = probability("level", level), require_interval(interval, self.bayesian)
        result = {name: values[index] for name, values in self.columns.items()}
        if not self.bayesian:
            result["lower"], result["upper"] = self._wald(level, index)
        elif level != self.level or interval == "hpd":
            window = intervals.highest_density if interval == "hpd" else intervals.equal_tailed
            for row in np.flatnonzero(self.estimated[index]):
                ordered = np.sort(self.draws[index[row]].reshape(len(self.names), -1), axis=1)
                result["lower"][row], result["upper"][row] = window(ordered, level)
        return result

    def log_likelihood(self, number: int, values: np.ndarray) -> np.ndarray:
        """One data set's terms, as (terms, points), at values of shape (parameters, points)."""
        check_size(values.shape[1], self._rows)
        return inference.log_likelihood_at(runtime.take(self.targets, [number]), values[None])[0]

    def criteria(self, names: Sequence[str], index: np.ndarray) -> dict[str, np.ndarray]:
        """Some data sets' criteria, which count every latent site's elements as parameters."""
        table = {name: np.full(len(index), np.nan) for name in names}
        size, rows = self.outline.dimension, self._rows
        for row in np.flatnonzero(self.estimated[index]):
            number = index[row]
            parts = np.array([[self.loglik[number]], *[[np.nan]] * 5])
            if self.bayesian:
                draws = self.draws[number].reshape(len(self.names), -1)
                logs = self.log_likelihood(number, np.column_stack([draws.mean(axis=1), draws]))
                ess = np.nanmean(self.columns["ess_bulk"][number])
                parts = np.vstack([logs[:, 0], criteria.over_draws(logs[:, 1:].copy(), ess, True)])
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
