"""The summary columns of fits, with each kind of interval, and their convergence tests."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from simplax import intervals
from simplax.assess import derived, profiles, stationarity
from simplax.assess.bootstrap import bootstrap
from simplax.assess.fitted import Fitted
from simplax.assess.grouped import view_of
from simplax.diagnostics import summarize
from simplax.errors import USABLE, ModelError, check_names, number, probability
from simplax.inference.methods import DataCloning
from simplax.outcomes import Outcomes

INTERVALS = {True: ("equal_tailed", "hpd"), False: ("wald", "profile", "bootstrap")}
"""For MCMC and for ML, the default first."""
INTERVAL_TITLES = {
    "equal_tailed": "equal-tailed",
    "hpd": "highest posterior density",
    "wald": "Wald",
    "profile": "profile likelihood",
    "bootstrap": "parametric bootstrap",
}
RESAMPLES = 1000


def interval_name(interval: str | None, bayesian: bool) -> str:
    name = INTERVALS[bayesian][0] if interval is None else interval
    check_names(f"interval of a fit by {'MCMC' if bayesian else 'ML'}", [name], INTERVALS[bayesian])
    return name


def columns(
    outcomes: Outcomes, index: np.ndarray, level: float, interval: str | None
) -> dict[str, np.ndarray]:
    """The summary columns of some data sets, each as (data sets, parameters)."""
    level, interval = probability("level", level), interval_name(interval, outcomes.bayesian)
    coder = outcomes.coder
    result = {name: values[index] for name, values in outcomes.columns.items()}
    if coder.derived:
        beta = derived.beta_columns(outcomes, index, level)
        result = {name: derived.with_beta(values, beta[name]) for name, values in result.items()}
    if level == outcomes.level and interval == INTERVALS[outcomes.bayesian][0]:
        return result
    size = len(coder.names)
    lower, upper = ends = np.full((2, len(outcomes.status), len(coder.reported)), np.nan)
    sd, usable = lower.copy(), index[outcomes.estimated[index]]
    sd[index] = result["sd"]
    if interval == "wald":
        own = outcomes.wald(index, level)
        if coder.derived:
            own = derived.with_beta(own, np.array([beta["lower"], beta["upper"]]))
        ends[:, index] = own
    elif interval == "profile":
        for some, targets, _ in outcomes.targets(usable):
            own = profiles.ends(targets, level)
            if coder.derived:
                own = derived.with_beta(own, derived.beta_profile(targets, coder.derived, level))
            ends[:, some] = own
    else:
        for each in usable:
            if outcomes.bayesian:
                draws = derived.extended(coder, outcomes.draws[each].reshape(size, -1))
            else:
                draws = derived.extended(coder, _resampled(view_of(outcomes, each)))
                # Where most resamples fail, the rest are no fair picture.
                if draws.shape[1] < RESAMPLES / 2:
                    sd[each] = np.nan
                    continue
                sd[each] = draws.std(axis=1, ddof=1)
            ends[:, each] = intervals.of_draws(draws, level, interval == "hpd")
    ends[..., outcomes.coder.indicators] = np.nan
    return result | {"sd": sd[index], "lower": lower[index], "upper": upper[index]}


def _resampled(fitted: Fitted) -> Float[np.ndarray, "parameters resamples"]:
    """The bootstrap's usable estimates."""
    estimates, status = bootstrap(fitted, RESAMPLES, None)
    draws = estimates[np.isin(status.astype(str), USABLE)].T
    # Where an sd is 0 its correlations have no value, and so could have any.
    for place in profiles.correlations_of(fitted.layout):
        void = np.isnan(draws[place])
        draws[place, void] = np.resize([-1, 1], void.sum())
    # At an edge, the refits vary only in where their searches happened to stop.
    draws[fitted.run_off] = np.nan
    return draws


def cloning(fitted: Fitted) -> pd.DataFrame:
    """For each number of clones, the posterior's variances as shares of those with the fewest."""
    method = fitted.outcomes.method
    if not isinstance(method, DataCloning):
        raise ModelError('The cloning diagnostic needs a fit with method="cloning".')
    covariances = fitted.outcomes.cloned[fitted.index]
    run = ~np.isnan(covariances).any(axis=(1, 2))
    clones, sd = np.array(method.clones)[run], np.sqrt(np.diagonal(covariances[0]))
    scaled = covariances[run] / sd / sd[:, None]
    largest = np.linalg.eigvalsh(scaled)[:, -1]
    columns = [clones[0] / clones, largest / largest[0], *np.diagonal(scaled, axis1=1, axis2=2).T]
    names = ["if_identified", "largest_eigenvalue", *fitted.coder.names]
    return pd.DataFrame(np.transpose(columns), pd.Index(clones, name="clones"), names)


def probability_of(
    fitted: Fitted, name: str, above: float | None, below: float | None
) -> pd.Series:
    fitted.require(True, "A posterior probability")
    check_names("parameter", [name], fitted.coder.reported)
    if above is None and below is None:
        raise ModelError("Give above=, below= or both.")
    low = -np.inf if above is None else number("above", above)
    high = np.inf if below is None else number("below", below)
    draws = derived.extended(fitted.coder, fitted.outcomes.draws[fitted.index])
    own = draws[fitted.coder.reported.index(name)]
    found = summarize(((own > low) & (own < high)).astype(float))
    return pd.Series(
        {"probability": found.estimate, "mcse": np.nan_to_num(found.mcse)}, dtype=float
    )


def convergence(fitted: Fitted) -> pd.DataFrame:
    """One row for each parameter and chain. R-hat and the ESS are those of all chains together."""
    fitted.require(True, "A convergence test")
    kept = np.delete(np.arange(len(fitted.coder.names)), fitted.coder.indicators)
    draws = fitted.outcomes.draws[fitted.index][kept]
    welch = stationarity.heidelberger_welch(draws)
    pooled = {
        name: fitted.outcomes.columns[name][fitted.index, kept].repeat(draws.shape[1])
        for name in ("rhat", "ess_bulk", "ess_tail")
    }
    tests = {"geweke_z": stationarity.geweke(draws)} | {
        f"hw_{name}": values for name, values in welch._asdict().items()
    }
    index = pd.MultiIndex.from_product(
        [[fitted.coder.names[place] for place in kept], range(draws.shape[1])],
        names=["parameter", "chain"],
    )
    return pd.DataFrame(pooled | {name: values.ravel() for name, values in tests.items()}, index)
