"""Information criteria, as sums over the rows. Rows and draws meet only a block at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from simplax import intervals, runtime
from simplax.assess import psis
from simplax.assess.evidence import marginal_likelihood
from simplax.assess.fitted import Fitted, by_scale, predictors, some_rows
from simplax.assess.propagation import row_blocks
from simplax.assess.quantities import evaluate, log_densities
from simplax.errors import ModelError, check_names
from simplax.outcomes import Outcomes


class Criterion(NamedTuple):
    bayesian: bool
    higher_is_better: bool

    @property
    def scale(self) -> str:
        return "log, higher is better" if self.higher_is_better else "deviance, lower is better"


EVIDENCE = "log_marginal_likelihood"
CRITERIA = {
    "loglik": Criterion(False, True),
    "aic": Criterion(False, False),
    "bic": Criterion(False, False),
    "elpd_loo": Criterion(True, True),
    "elpd_waic": Criterion(True, True),
    "lppd": Criterion(True, True),
    "looic": Criterion(True, False),
    "waic": Criterion(True, False),
    "dic": Criterion(True, False),
    "eaic": Criterion(True, False),
    "ebic": Criterion(True, False),
    EVIDENCE: Criterion(True, True),
}
LOO = ("elpd_loo", "looic")


def chosen(names: str | Sequence[str] | None, bayesian: bool) -> list[str]:
    """Check the names of criteria. By default, all that are sums over the rows."""
    own = [name for name, criterion in CRITERIA.items() if criterion.bayesian == bayesian]
    if names is None:
        return [name for name in own if name != EVIDENCE]
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    check_names(f"criterion of a fit by {'MCMC' if bayesian else 'ML'}", names, own)
    if not names:
        raise ModelError(f"Name at least one criterion, such as {own[1]!r}.")
    return names


def _log_stretch(fitted: Fitted, rows: slice) -> np.ndarray:
    return np.isfinite(fitted.working[rows]) * np.log(fitted.specification.width)


def log_likelihood(fitted: Fitted, rows: slice) -> Float[np.ndarray, "rows draws"]:
    at = predictors(fitted.layout, some_rows(fitted.designs, rows), fitted.draws)
    logs = log_densities(fitted.layout, at, fitted.working[rows])
    if fitted.specification.width != 1:
        logs -= _log_stretch(fitted, rows)[:, None]
    return logs


def total_log_likelihood(fitted: Fitted) -> Float[np.ndarray, "chains draws"]:
    blocks = row_blocks(len(fitted.working), fitted.draws.shape[1])
    total = sum(runtime.parallel(lambda rows: log_likelihood(fitted, rows).sum(axis=0), blocks))
    return np.reshape(total, fitted.outcomes.draws[fitted.index].shape[1:])


def _at_estimates(fits: Sequence[Fitted]) -> list[np.ndarray]:
    """Each row's log-likelihood at the posterior mean or the MLE, for many fits in one call."""
    layout = fits[0].layout
    estimates = by_scale(intervals.to_line, layout, np.array([fit.estimate for fit in fits]).T)
    at = [predictors(layout, fit.designs, estimates[:, [k]]) for k, fit in enumerate(fits)]
    working = np.concatenate([fit.working for fit in fits])
    logs = evaluate(layout, "log_density", np.concatenate(at, axis=1)[..., 0], working)
    pieces = np.split(logs, np.cumsum([len(fit.working) for fit in fits[:-1]]).astype(int))
    return [own - _log_stretch(fit, slice(None)) for fit, own in zip(fits, pieces, strict=True)]


class Pointwise(NamedTuple):
    """What each row gives to the criteria. All but the first are NaN for ML."""

    at_estimate: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    lppd: np.ndarray
    elpd_loo: np.ndarray
    pareto_k: np.ndarray

    def terms(self, name: str, parameters: int) -> tuple[np.ndarray, float]:
        """A criterion's term for each row, and the number of parameters that it charges for."""
        rows = len(self.mean)
        match name:
            case "loglik":
                return self.at_estimate, np.nan
            case "lppd":
                return self.lppd, np.nan
            case "aic" | "bic" | "eaic" | "ebic":
                price = 2 if name.endswith("aic") else np.log(rows)
                fit = self.mean if name.startswith("e") else self.at_estimate
                return price * parameters / rows - 2 * fit, parameters
            case "dic":
                excess = 2 * (self.at_estimate - self.mean)
                return excess - 2 * self.mean, excess.sum()
        elpd = self.elpd_loo if name in LOO else self.lppd - self.variance
        return elpd * (1 if CRITERIA[name].higher_is_better else -2), (self.lppd - elpd).sum()


def pointwise(fit: Fitted, loo: bool = True, at_estimate: np.ndarray | None = None) -> Pointwise:
    columns = np.full((len(Pointwise._fields), len(fit.working)), np.nan)
    columns[0] = _at_estimates([fit])[0] if at_estimate is None else at_estimate
    if not fit.bayesian:
        return Pointwise(*columns)
    count = fit.draws.shape[1]
    efficiency = np.nan_to_num(fit.outcomes.columns["ess_bulk"][fit.index].mean() / count, nan=1)

    @np.errstate(all="ignore")
    def block(rows: slice) -> None:
        logs = log_likelihood(fit, rows)
        if loo:
            columns[4:, rows] = psis.leave_one_out(logs, efficiency)
        mean, top = logs.mean(axis=1), logs.max(axis=1)
        logs -= mean[:, None]
        variance = np.vecdot(logs, logs) / (count - 1)
        logs -= (top - mean)[:, None]
        columns[1:4, rows] = mean, variance, top + np.log(np.exp(logs, out=logs).mean(axis=1))

    list(runtime.parallel(block, row_blocks(len(fit.working), count)))
    return Pointwise(*columns)


def standard_error(terms: np.ndarray) -> float:
    """Of a sum over the rows, as if they were a sample of all possible rows."""
    return float(np.sqrt(len(terms) * terms.var(ddof=1)))


def doubtful_rows(fit: Fitted, rows: Pointwise) -> int:
    """How many rows have a Pareto k too high for their leave-one-out estimate to be trusted."""
    return int((rows.pareto_k > psis.pareto_limit(fit.draws.shape[1])).sum())


def _groups(outcomes: Outcomes) -> Iterator[np.ndarray]:
    index = np.flatnonzero(outcomes.estimated)
    most = int(np.clip(2**15 // max(1, outcomes.datasets.counts.max()), 1, 512))
    step = min(most, max(1, -(-len(index) // runtime.workers())))
    return (index[first : first + step] for first in range(0, len(index), step))


def totals(outcomes: Outcomes, names: Sequence[str]) -> pd.DataFrame:
    """The criteria of every fit, with the count of doubtful rows beside those by leave-one-out."""
    loo, count = any(name in LOO for name in names), len(outcomes.status)
    table = {name: np.full(count, np.nan) for name in [*names, *["high_pareto_k"] * loo]}
    summed = [name for name in names if name != EVIDENCE]
    size = outcomes.coder.layout.dimension

    def group(index: np.ndarray) -> None:
        at_estimates = _at_estimates([Fitted(outcomes, number) for number in index])
        for number, at_estimate in zip(index, at_estimates, strict=True):
            fit = Fitted(outcomes, number)
            rows = pointwise(fit, loo, at_estimate)
            for name in summed:
                table[name][number] = rows.terms(name, size)[0].sum()
            if loo:
                table["high_pareto_k"][number] = doubtful_rows(fit, rows)

    if summed:
        list(runtime.parallel(group, list(_groups(outcomes))))
    if EVIDENCE in names:
        table[EVIDENCE] = marginal_likelihood(outcomes, np.arange(count)).log
    return pd.DataFrame(table)
