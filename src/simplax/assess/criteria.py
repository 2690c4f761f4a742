"""Information criteria, as sums over the rows. Rows and draws meet only a block at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from simplax import runtime
from simplax.assess import psis
from simplax.assess.evidence import marginal_likelihood
from simplax.assess.fitted import Fitted, predictors, some_rows
from simplax.assess.grouped import view_of
from simplax.assess.propagation import row_blocks
from simplax.assess.quantities import evaluate, log_densities
from simplax.errors import ModelError, check_names
from simplax.inference import log_likelihood_at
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


_PLUG_IN = ("dic", "eaic", "ebic")


def chosen(names: str | Sequence[str] | None, bayesian: bool, jumps: bool = False) -> list[str]:
    """Check the names of criteria. By default, all that are sums over the rows.

    A fit that `jumps` between numbers of components has no one estimate or parameter count.
    """
    own = [name for name, criterion in CRITERIA.items() if criterion.bayesian == bayesian]
    if names is None:
        return [name for name in own if name not in (EVIDENCE, *_PLUG_IN * jumps)]
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    check_names(f"criterion of a fit by {'MCMC' if bayesian else 'ML'}", names, own)
    if jumps and (barred := [name for name in names if name in _PLUG_IN]):
        raise ModelError(
            f"{barred[0]!r} needs a fixed number of components. Choose one, as in fit.given(k=2), "
            'or use "elpd_loo".'
        )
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
    at = [predictors(layout, fit.designs, fit.at_estimate[:, None]) for fit in fits]
    working = np.concatenate([fit.working for fit in fits])
    logs = evaluate(layout, "log_density", np.concatenate(at, axis=1)[..., 0], working)
    pieces = np.split(logs, np.cumsum([len(fit.working) for fit in fits[:-1]]).astype(int))
    return [own - _log_stretch(fit, slice(None)) for fit, own in zip(fits, pieces, strict=True)]


class Pointwise(NamedTuple):
    """What each row, or set of rows, gives to the criteria. For ML, only the first is known."""

    at_estimate: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    lppd: np.ndarray
    elpd_loo: np.ndarray
    pareto_k: np.ndarray

    def terms(self, name: str, parameters: int, rows: int) -> tuple[np.ndarray, float]:
        """A criterion's terms, and the number of parameters that it charges for."""
        match name:
            case "loglik":
                return self.at_estimate, np.nan
            case "lppd":
                return self.lppd, np.nan
            case "aic" | "bic" | "eaic" | "ebic":
                price = 2 if name.endswith("aic") else np.log(rows)
                fit = self.mean if name.startswith("e") else self.at_estimate
                return price * parameters / len(fit) - 2 * fit, parameters
            case "dic":
                excess = 2 * (self.at_estimate - self.mean)
                return excess - 2 * self.mean, excess.sum()
        elpd = self.elpd_loo if name in LOO else self.lppd - self.variance
        return elpd * (1 if CRITERIA[name].higher_is_better else -2), (self.lppd - elpd).sum()


def _over_draws(fit: Fitted, logs: np.ndarray, loo: bool) -> np.ndarray:
    ess = fit.outcomes.columns["ess_bulk"][fit.index]
    return over_draws(logs, ess[-1 if fit.coder.jumps else slice(None)].mean(), loo)


def over_draws(logs: Float[np.ndarray, "terms draws"], ess: float, loo: bool) -> np.ndarray:
    """The fields of `Pointwise` after the first. It overwrites `logs`."""
    count, columns = logs.shape[1], np.full((5, len(logs)), np.nan)
    efficiency = np.nan_to_num(ess / count, nan=1)
    with np.errstate(all="ignore"):
        if loo:
            columns[2:] = psis.leave_one_out(logs, efficiency)
        lacking = ~np.isfinite(columns[2])
        own = logs[lacking]
        top = own.max(axis=1)
        own -= top[:, None]
        columns[2, lacking] = top + np.log(np.exp(own, out=own).mean(axis=1))
        mean = logs.mean(axis=1)
        logs -= mean[:, None]
        columns[:2] = mean, np.vecdot(logs, logs) / (count - 1)
    return columns


def pointwise(fit: Fitted, loo: bool = True, at_estimate: np.ndarray | None = None) -> Pointwise:
    """By row, and conditional on any group effects."""
    columns = np.full((len(Pointwise._fields), len(fit.working)), np.nan)
    columns[0] = _at_estimates([fit])[0] if at_estimate is None else at_estimate
    if fit.bayesian:
        blocks = row_blocks(len(fit.working), fit.draws.shape[1])
        found = runtime.parallel(
            lambda own: _over_draws(fit, log_likelihood(fit, own), loo), blocks
        )
        columns[1:] = np.hstack(list(found))
    return Pointwise(*columns)


def is_marginal(outcomes: Sequence[Outcomes], likelihood: str | None) -> bool:
    """Whether criteria are to integrate group effects out, as those of ML always do."""
    bayesian = outcomes[0].bayesian
    if likelihood is not None:
        valid = ("conditional", "marginal")[not bayesian :]
        check_names(f"likelihood of a fit by {'MCMC' if bayesian else 'ML'}", [likelihood], valid)
    grouped = any(each.coder.layout.terms for each in outcomes)
    return grouped and (likelihood == "marginal" or not bayesian)


def common_units(fits: Sequence[Fitted]) -> np.ndarray:
    """Numbers the smallest sets of rows that are independent of each other in every fit."""
    from scipy.sparse import coo_array, csgraph

    rows = np.arange(len(fits[0].working))
    firsts = [np.unique(fit.clusters, True)[1][fit.clusters] for fit in fits]
    links = np.ones(len(rows) * len(fits)), (np.tile(rows, len(fits)), np.concatenate(firsts))
    return csgraph.connected_components(coo_array(links, shape=(len(rows),) * 2), directed=False)[1]


def marginal(fit: Fitted, units: np.ndarray, loo: bool = True) -> Pointwise:
    """For sets of whole clusters, with any group effects integrated out."""
    count, size = units.max() + 1, fit.draws.shape[1] if fit.bayesian else 0
    logs = np.zeros((count, 1 + size))
    if not fit.layout.terms:
        logs[:, 0] = np.bincount(units, _at_estimates([fit])[0])
        for rows in row_blocks(len(units), size) if size else ():
            np.add.at(logs[:, 1:], units[rows], log_likelihood(fit, rows))
    else:
        values = np.column_stack([fit.estimate, fit.values]) if size else fit.estimate[:, None]
        owners = units[np.unique(fit.clusters, True)[1]]
        np.add.at(logs, owners, log_likelihood_at(fit.target, values[None])[0, : len(owners)])
        logs -= np.bincount(units, _log_stretch(fit, slice(None)))[:, None]
    rest = _over_draws(fit, logs[:, 1:], loo) if size else np.full((5, count), np.nan)
    if count < 2:
        # Crossed effects tie all the rows together, and leave nothing to predict from the rest.
        rest[1:] = np.nan
    return Pointwise(logs[:, 0], *rest)


def standard_error(terms: np.ndarray) -> float:
    """Of a sum, as if its terms were a sample of all possible ones."""
    return float(np.sqrt(len(terms) * terms.var(ddof=1))) if len(terms) > 1 else np.nan


def doubtful_rows(fit: Fitted, rows: Pointwise) -> int:
    """How many rows have a Pareto k too high for their leave-one-out estimate to be trusted."""
    return int((rows.pareto_k > psis.pareto_limit(fit.values.shape[1])).sum())


def _groups(outcomes: Outcomes) -> Iterator[np.ndarray]:
    index = np.flatnonzero(outcomes.estimated)
    most = int(np.clip(2**15 // max(1, outcomes.datasets.counts.max()), 1, 512))
    step = min(most, max(1, -(-len(index) // runtime.workers())))
    return (index[first : first + step] for first in range(0, len(index), step))


def totals(outcomes: Outcomes, names: Sequence[str], likelihood: str | None = None) -> pd.DataFrame:
    """The criteria of every fit, with the count of doubtful rows beside those by leave-one-out."""
    loo, count = any(name in LOO for name in names), len(outcomes.status)
    table = {name: np.full(count, np.nan) for name in [*names, *["high_pareto_k"] * loo]}
    summed = [name for name in names if name != EVIDENCE]
    size = outcomes.coder.layout.free

    integrated = is_marginal([outcomes], likelihood)

    def group(index: np.ndarray) -> None:
        if not outcomes.bayesian:
            known = (np.array([[value], *[[np.nan]] * 5]) for value in outcomes.loglik[index])
            found: Any = map(Pointwise._make, known)
        elif integrated:
            fits = (view_of(outcomes, number) for number in index)
            found = (marginal(fit, fit.clusters, loo) for fit in fits)
        else:
            # A view keeps its draws once it has used them, so each lasts only as long as it must.
            at = _at_estimates([view_of(outcomes, number) for number in index])
            found = (
                pointwise(view_of(outcomes, k), loo, own) for k, own in zip(index, at, strict=True)
            )
        for number, rows in zip(index, found, strict=True):
            for name in summed:
                terms, _ = rows.terms(name, size, outcomes.datasets.counts[number])
                table[name][number] = terms.sum()
            if loo:
                table["high_pareto_k"][number] = doubtful_rows(view_of(outcomes, number), rows)

    if summed:
        list(runtime.parallel(group, list(_groups(outcomes))))
    if EVIDENCE in names:
        table[EVIDENCE] = marginal_likelihood(outcomes, np.arange(count)).log
    return pd.DataFrame(table)
