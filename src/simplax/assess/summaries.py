"""The summary columns of fits, with each kind of interval, and their convergence tests."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from simplax import intervals
from simplax.assess import stationarity
from simplax.assess.bootstrap import bootstrap
from simplax.assess.fitted import Fitted
from simplax.errors import USABLE, check_names, probability
from simplax.inference.profile import Crossings, profile
from simplax.model.regression import Regression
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
_ROOTS = np.linspace(0.3, 3.3, 11)


def interval_name(interval: str | None, bayesian: bool) -> str:
    name = INTERVALS[bayesian][0] if interval is None else interval
    check_names(f"interval of a fit by {'MCMC' if bayesian else 'ML'}", [name], INTERVALS[bayesian])
    return name


def columns(
    outcomes: Outcomes, index: np.ndarray, level: float, interval: str | None
) -> dict[str, np.ndarray]:
    """The summary columns of some data sets, each as (data sets, parameters)."""
    level, interval = probability("level", level), interval_name(interval, outcomes.bayesian)
    result = {name: values[index] for name, values in outcomes.columns.items()}
    if level == outcomes.level and interval == INTERVALS[outcomes.bayesian][0]:
        return result
    lower, upper = ends = np.full((2, *outcomes.columns["lower"].shape), np.nan)
    sd, usable = outcomes.columns["sd"].copy(), index[outcomes.estimated[index]]
    if interval == "wald":
        ends[:, index] = outcomes.wald(index, level)
    elif interval == "profile":
        places = np.arange(lower.shape[1])
        roots = ndtri((1 + level) / 2) * np.repeat([-1, 1], len(places))
        for some, targets, _ in outcomes.targets(usable):
            found = _profile(targets, np.tile(places, 2), roots, 1e-6)
            lower[some], upper[some] = np.split(found.value, 2, axis=1)
    else:
        window = intervals.highest_density if interval == "hpd" else intervals.equal_tailed
        for number in usable:
            if outcomes.bayesian:
                draws = outcomes.draws[number].reshape(lower.shape[1], -1)
            else:
                fitted = Fitted(outcomes, number)
                estimates, status = bootstrap(fitted, RESAMPLES, None)
                draws = estimates[np.isin(status.astype(str), USABLE)].T
                # At an edge, the refits vary only in where their searches happened to stop.
                draws[fitted.run_off] = np.nan
                # Where most resamples fail, the rest are no fair picture.
                if draws.shape[1] < RESAMPLES / 2:
                    sd[number] = np.nan
                    continue
                sd[number] = draws.std(axis=1, ddof=1)
            ends[:, number] = window(np.sort(draws, axis=1), level)
    return result | {"sd": sd[index], "lower": lower[index], "upper": upper[index]}


def _profile(
    targets: Regression, places: np.ndarray, roots: np.ndarray, tolerance: float
) -> Crossings:
    found = profile(targets, places, roots, tolerance)
    scales = [targets.layout.scales[place] for place in places]
    ends = np.array([(scale.lower, scale.upper) for scale in scales]).T
    return found._replace(value=np.clip(found.value, *ends))


def profile_curves(fitted: Fitted, names: list[str]) -> pd.DataFrame:
    """Each parameter's profile deviance, out to where a 99.9% interval ends."""
    fitted.require(False, "A profile likelihood")
    places = np.array([fitted.coder.names.index(name) for name in names], int)
    roots = np.concatenate([-_ROOTS, _ROOTS])
    found = _profile(fitted.target, places.repeat(len(roots)), np.tile(roots, len(places)), 0.15)
    value, root = (each.reshape(len(places), -1) for each in found)
    tables = [
        pd.DataFrame(
            {
                "parameter": name,
                "value": [*value[row], fitted.estimate[place]],
                "deviance": [*root[row] ** 2, 0],
            }
        ).sort_values("value")
        for row, (name, place) in enumerate(zip(names, places, strict=True))
    ]
    return pd.concat(tables).dropna().drop_duplicates(["parameter", "value"], ignore_index=True)


def convergence(fitted: Fitted) -> pd.DataFrame:
    """One row for each parameter and chain. R-hat and the ESS are those of all chains together."""
    fitted.require(True, "A convergence test")
    draws = fitted.outcomes.draws[fitted.index]
    welch = stationarity.heidelberger_welch(draws)
    pooled = {
        name: fitted.outcomes.columns[name][fitted.index].repeat(draws.shape[1])
        for name in ("rhat", "ess_bulk", "ess_tail")
    }
    tests = {"geweke_z": stationarity.geweke(draws)} | {
        f"hw_{name}": values for name, values in welch._asdict().items()
    }
    index = pd.MultiIndex.from_product(
        [fitted.coder.names, range(draws.shape[1])], names=["parameter", "chain"]
    )
    return pd.DataFrame(pooled | {name: values.ravel() for name, values in tests.items()}, index)
