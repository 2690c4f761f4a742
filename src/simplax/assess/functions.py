"""Users' own functions of the parameters, summarised as the parameters are."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float

from simplax import intervals, runtime
from simplax.diagnostics import summarize
from simplax.errors import ModelError, probability, unknown
from simplax.families.links import REAL

_STEP = 1e-4
"""Of the delta method's central differences, in standard errors."""


class Function(Protocol):
    def __call__(self, parameters: Mapping[str, np.ndarray], /) -> Any:
        """Elementwise, from an array of values for each parameter's name."""


Quantities = Mapping[str, Function]


class _Parameters(dict[str, np.ndarray]):
    def __missing__(self, name: str) -> np.ndarray:
        raise ModelError(unknown("parameter in a derived quantity", name, self))


@np.errstate(all="ignore")
@runtime.float64()
def apply(
    quantities: Quantities, names: Sequence[str], values: Float[np.ndarray, "parameters *points"]
) -> Float[np.ndarray, "quantities *points"]:
    if not isinstance(quantities, Mapping) or not all(map(callable, quantities.values())):
        raise ModelError('Give derived quantities by name, as in {"twice": lambda p: 2 * p["mu"]}.')
    found = np.empty((len(quantities), values[0].size))
    for row, (name, function) in zip(found, quantities.items(), strict=True):
        points = values.reshape(len(values), -1).copy()
        result = np.asarray(function(_Parameters(zip(names, points, strict=True))), float)
        if result.shape != row.shape:
            raise ModelError(
                f"The derived quantity {name!r} gave the shape {result.shape} for {row.size} "
                "values of each parameter. It must work elementwise."
            )
        row[:] = result
    return found.reshape(len(found), *values.shape[1:])


def columns(
    quantities: Quantities,
    outcomes: Any,
    index: np.ndarray,
    level: float,
    hpd: bool = False,
    scale: intervals.Range = REAL,
) -> dict[str, Float[np.ndarray, "datasets quantities"]]:
    """The summary columns for some data sets of any model's outcomes. `scale` is the range that
    Wald intervals keep to."""
    level, names = probability("level", level), outcomes.names
    found = {name: np.full((len(index), len(quantities)), np.nan) for name in outcomes.columns}
    if outcomes.bayesian:
        for row in np.flatnonzero(outcomes.estimated[index]):
            draws = apply(quantities, names, outcomes.draws[index[row]])
            for name, values in summarize(draws, level)._asdict().items():
                found[name][row] = values
            if hpd:
                found["lower"][row], found["upper"][row] = intervals.of_draws(draws, level, hpd)
        return found
    estimate, covariance = outcomes.columns["estimate"][index].T, outcomes.covariance[index]
    sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)).T
    # A parameter with no standard error spoils only the quantities that depend on it.
    step = np.where(sd > 0, _STEP * sd, 1e-8 * (1 + np.abs(estimate)))
    moves = np.eye(len(names))[..., None] * np.nan_to_num(step)[:, None]
    up, down = (apply(quantities, names, estimate[:, None] + sign * moves) for sign in (1, -1))
    with np.errstate(all="ignore"):
        slopes = np.where(up == down, 0, (up - down) / (2 * step))
        variance = np.einsum("qjr,rjk,qkr->rq", slopes, np.nan_to_num(covariance), slopes)
        variance[((slopes != 0) & np.isnan(sd)).any(axis=1).T] = np.nan
        value, error = apply(quantities, names, estimate).T, np.sqrt(variance)
    lower, upper = intervals.wald(value, error, scale, level)
    return found | {"estimate": value, "sd": error, "lower": lower, "upper": upper}
