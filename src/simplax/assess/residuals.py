"""Residuals, and the checks that set sorted data beside sorted simulations."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtri

from simplax import intervals, runtime
from simplax.assess import bootstrap, simulation
from simplax.assess.fitted import Fitted, by_scale, check_size, predictors
from simplax.assess.propagation import Uncertainty
from simplax.assess.quantities import evaluate
from simplax.errors import USABLE, DataError, ModelError, check_names, whole_number
from simplax.model.layout import Layout

KINDS = ("quantile", "standardized", "response")
Samples = Float[np.ndarray, "rows samples"]


def _quantile(layout: Layout, at: np.ndarray, working: Samples, stream: runtime.Streams) -> Samples:
    """Dunn and Smyth's residual, drawn uniformly over the step that a mass makes."""
    at = np.broadcast_to(at, (len(at), *working.shape))
    below = evaluate(layout, "cdf", at, working)
    above = 1 - below
    # Far up, only the upper tail itself still has any digits.
    if (high := above < 1e-4).any():
        above[high] = evaluate(layout, "sf", at[:, high], working[high])
    if (bound := np.isinf(working)).any():
        mass = evaluate(layout, "mass", at[:, bound], working[bound])
        share = simulation.generator(stream).random(len(mass))
        below[bound] = np.where(working[bound] < 0, mass * (1 - share), 1 - mass * share)
        above[bound] = np.where(working[bound] > 0, mass * share, 1 - mass * (1 - share))
    return np.sign(above - below) * ndtri(np.maximum(np.minimum(below, above), 1e-300))


def _residuals(
    fitted: Fitted,
    kind: str,
    working: Samples,
    stream: runtime.Streams,
    coefficients: np.ndarray | None = None,
) -> Samples:
    """Of some responses under the fit, or each sample under its own coefficients."""
    check_names("kind of residual", [kind], KINDS)
    layout, specification = fitted.layout, fitted.specification
    own = fitted.centre[:, None] if coefficients is None else coefficients
    at = predictors(layout, fitted.designs, own)
    if kind == "quantile":
        return _quantile(layout, at, working, stream)
    y = (specification.from_working(working) - specification.bounds[0]) / specification.width
    mean, sd = evaluate(layout, "mean", at), np.sqrt(evaluate(layout, "variance", at))
    if kind == "standardized" and np.isinf(sd).any():
        raise ModelError('This fit has an infinite variance. Use the kind "quantile".')
    if fitted.bayesian and coefficients is None:
        # The posterior mean of a residual is linear in y, so two expectations serve any sample.
        uncertainty = Uncertainty(fitted, fitted.distinct(fitted.designs))
        typical, mean = sd[: uncertainty.rows, 0], mean[: uncertainty.rows]
        if kind == "response":
            mean = uncertainty.expectation("mean", 0.0, 1e-3 * typical)[:, None]
        else:
            sd = 1 / uncertainty.expectation("inverse_sd", 0.0, 1e-3 / typical)[:, None]
            mean = mean - sd * uncertainty.expectation("standardized", mean[:, 0], 1e-3)[:, None]
    return (y - mean) * (specification.width if kind == "response" else 1 / sd)


def residuals(fitted: Fitted, kind: str, seed: int | None, drawn: bool = False) -> pd.Series:
    """Shrunken group effects would leave residuals too small. One draw of them does not, so
    quantile residuals use one, and with `drawn` so do the others."""
    stream, coefficients = fitted.stream(seed, "residuals"), None
    if not fitted.simple and (drawn or kind == "quantile"):
        chosen = simulation.generator(stream).integers(fitted.draws.shape[1])
        coefficients = fitted.draws[:, [chosen]]
    found = _residuals(fitted, kind, fitted.working[:, None], stream, coefficients)
    return pd.Series(found[:, 0], fitted.frame.index, name=f"{kind}_residual")


def _beside(observed: pd.Series, simulated: Samples, level: float) -> pd.DataFrame:
    """Sorted values, each with the mean and the interval of its order statistic."""
    # A draw that leaves a parameter's range gives no sample.
    ordered = np.sort(simulated[:, ~np.isnan(simulated).any(axis=0)], axis=0)
    if ordered.shape[1] < 2:
        raise DataError("Fewer than two of the simulated data sets could be used.")
    # With these quantiles, a new sample falls outside as often as `level` says, however few.
    lower, upper = np.quantile(ordered, [(1 - level) / 2, (1 + level) / 2], 1, method="weibull")
    mean = ordered.mean(axis=1)
    observed = observed.sort_values(kind="stable")
    columns = {"observed": observed.to_numpy(), "expected": mean, "lower": lower, "upper": upper}
    return pd.DataFrame(columns, observed.index)


def _count(fitted: Fitted, draws: int | None, usual: int) -> int:
    """Long data sets need fewer simulations by default, as their envelopes are narrow."""
    rows = len(fitted.working)
    return check_size(
        np.clip(2**20 // rows, 39, usual) if draws is None else whole_number("draws", draws, 2),
        rows,
    )


def envelope(
    fitted: Fitted, kind: str, draws: int | None, level: float, seed: int | None
) -> pd.DataFrame:
    observed, stream = residuals(fitted, kind, seed, drawn=True), fitted.stream(seed, "envelope")
    draws = _count(fitted, draws, 200)
    coefficients = None
    if fitted.bayesian or not fitted.simple:
        working = simulation.replicates(fitted, draws, stream)
        coefficients = None if fitted.simple else simulation.fitted_coefficients(fitted, draws)
    else:
        working, maxima = runtime.join(bootstrap.refits(fitted, draws, stream))
        used = np.isin(maxima.status.astype(str), USABLE)
        working = working[used].T
        coefficients = by_scale(intervals.to_line, fitted.layout, maxima.estimate[used].T)
    simulated = _residuals(fitted, kind, working, stream, coefficients) if working.size else working
    return _beside(observed, simulated, level)


def order_statistics(
    fitted: Fitted, draws: int | None, level: float, seed: int | None
) -> pd.DataFrame:
    stream = fitted.stream(seed, "simulate")
    working = simulation.replicates(fitted, _count(fitted, draws, 1000), stream)
    observed = pd.Series(fitted.response, fitted.frame.index)
    return _beside(observed, fitted.specification.from_working(working), level)
