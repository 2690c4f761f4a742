"""Starting points for a regression: one near each mode that its posterior might have.

Two things give these models several modes. When the dispersion has covariates and the location
fits badly, the likelihood can prefer either end of a covariate: such starts come from least
squares *tilted* toward each end. And a prior that disagrees with the data, or has several peaks,
can hold a mode of its own: such starts move parameters to their priors' peaks.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from simplax import runtime
from simplax.families.links import REAL
from simplax.model import ranges
from simplax.model.coding import Coding, Vector
from simplax.model.layout import Data, Design, Layout, Part
from simplax.model.priors import MAX_PRIOR_STARTS

Rows = Float[Array, " rows"]

SHARPEST = 50.0
"""A log-precision this far above the raw response's is rounding error: an exact fit."""
SLOPE_SD, LEVEL_SD = 2.5, 5.0
"""Of the default priors, in units."""
_REWEIGHTINGS, _MANY_ROWS = 8, 200
_CLUSTERS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_TILT = 1.5
_MAX_TILTED_COLUMNS = 8
_TILT_GAIN = 0.35
"""A tilt is a start if it removes this share of the weighted residual sum of squares."""
_CONFLICT = 2.0
"""A prior disagrees with the data if its log-density there is this far below its peak."""


def row_weights(data: Data) -> Rows:
    return data.real / data.length


def gram_inverse(columns: Array, weights: Rows) -> Array:
    """The inverse of X'WX; NaN or huge where the columns are dependent."""
    gram = (columns * weights) @ columns.T
    if len(gram) <= 1:
        return 1 / gram
    factor = lax.linalg.cholesky(gram, symmetrize_input=False)
    return jax.scipy.linalg.cho_solve((factor, True), jnp.eye(len(gram)))


def project(part: Part, design: Design, inverse: Array, weights: Rows, coordinate: Rows) -> Array:
    """The coefficients whose predictor comes closest to the given coordinates."""
    eta = part.parameter.scale.predictor(part.link, coordinate)
    if not part.canonical:
        inside = jnp.isfinite(eta) * weights
        typical = jnp.where(inside > 0, eta, 0) @ inside / inside.sum()
        eta = jnp.where(inside > 0, eta, jnp.nan_to_num(typical, nan=0.5))
    return inverse @ (design.columns @ (weights * (eta - design.shift)))


class Guesses(NamedTuple):
    """Coefficients guessed from the data. The first comes from ordinary least squares."""

    coefficients: Float[Array, "guesses parameters"]
    useful: Bool[Array, " guesses"]
    raw_spread: tuple[Array, ...]
    """The spread's coordinates if the location were the same in every row."""

    def joined(self, coefficients: Array, useful: Array | bool) -> "Guesses":
        both = jnp.vstack([self.coefficients, coefficients]), jnp.append(self.useful, useful)
        return Guesses(*both, self.raw_spread)


class Sketch(NamedTuple):
    """What the data alone suggest."""

    guesses: Guesses
    centre: Vector
    """The coefficients around which the default priors lie."""
    units: list[Array]
    """Of the location's default priors, or of those of each parameter of its curve."""


def sketch(layout: Layout, data: Data, inverses: list[Array]) -> Sketch:
    guesses, weights = guess(layout, data, inverses), row_weights(data)
    rough = layout.family.guess_location(data.working, weights)
    spread = jnp.sqrt(weights @ (rough - weights @ rough) ** 2)
    unit = spread if layout.parts[0].parameter.scale == REAL else jnp.maximum(spread, 1)
    return Sketch(guesses, guesses.coefficients[0], [unit])


def at_clusters(layout: Layout, data: Data, first: Vector, level: Vector) -> tuple[Array, Array]:
    """The first guess, moved to some quantiles of its residuals, and with a smaller scale.

    Among many rows, a quantile is useful only if it is not on a slope down from the median.
    """
    fitted = layout.coordinates(layout.predictors(data.designs, first))[0]
    ordered = jnp.sort(jnp.where(data.real, data.working - fitted, jnp.inf))
    shifts, low, high = (
        ordered[((_CLUSTERS + s) * data.length).astype(int)] for s in (0, -0.09, 0.09)
    )
    widths = high - low
    useful = (widths <= 1.1 * widths[np.array([1, 2, 2, 2, 3])]) | (data.length < _MANY_ROWS)
    steps = jnp.where(layout.owners == 0, shifts[:, None], -1.5 * (layout.owners == 1))
    return first + level * steps, useful


def guess(layout: Layout, data: Data, inverses: list[Array]) -> Guesses:
    family, (location, *spreads) = layout.family, layout.parts
    weights = row_weights(data)
    rough = family.guess_location(data.working, weights)
    raw = family.guess_spread(data.working, jnp.full_like(rough, weights @ rough), weights)
    columns = data.designs[0].columns
    known = data.designs[0].shift if location.canonical else 0

    rough, precision = family.refine_location(
        data.working, known + inverses[0] @ (columns @ (weights * (rough - known))) @ columns
    )

    def least_squares(log_weight: Rows) -> tuple[Rows, Rows, Rows]:
        tilt = weights * jnp.exp(log_weight)
        tilt /= tilt.sum()
        heft = tilt * precision
        solution = gram_inverse(columns, heft) @ (columns @ (heft * (rough - known)))
        return tilt, heft, known + solution @ columns

    if family.redescends:
        for _ in range(_REWEIGHTINGS):
            precision = family.refine_location(data.working, least_squares(0 * rough)[2])[1]

    def complete(log_weight: Rows, tilt: Rows, fitted: Rows) -> Vector:
        coordinates = [fitted]
        for place, (part, usual) in enumerate(zip(spreads, raw, strict=True)):
            level, influence = jax.value_and_grad(
                lambda each, place=place: family.guess_spread(data.working, fitted, each)[place]
            )(tilt)
            if sharpness := part.parameter.sharpness:
                gain = jnp.minimum(sharpness * (level - usual), 0.9 * SHARPEST)
                # A row's influence on the guess shows which way its own precision lies.
                pull = jnp.clip(jnp.nan_to_num(sharpness * (influence - tilt @ influence)), -4, 4)
                pattern = jnp.where(log_weight.any(), log_weight, pull)
                level = usual + (gain + pattern - tilt @ pattern) / sharpness
            coordinates.append(jnp.broadcast_to(level, fitted.shape))
        pieces = zip(layout.parts, data.designs, inverses, coordinates, strict=True)
        coefficients = [
            project(part, design, inverse, weights, at) for part, design, inverse, at in pieces
        ]
        return jnp.concatenate(coefficients)

    # Where outliers are forgiven, the location's own covariates can split the likelihood too.
    forgiving = location.link.name == "cauchit" or family.redescends
    suspects = [
        design.columns[column]
        for part, design in zip(layout.parts[::-1], data.designs[::-1], strict=True)
        if part.parameter.sharpness or (part is location and forgiving)
        for column in range(part.intercept, part.size)
    ][:_MAX_TILTED_COLUMNS]
    tilts = [sign * _TILT * jnp.clip(column, -3, 3) for column in suspects for sign in (1, -1)]
    log_weights = jnp.stack([jnp.zeros_like(rough), *tilts])
    tilt, heft, fitted = lax.map(least_squares, log_weights)
    squares = (rough - fitted) ** 2
    gain = 1 - (heft * squares).sum(axis=1) / (heft @ squares[0])
    useful = (gain > _TILT_GAIN) | (np.arange(len(gain)) == 0)
    return Guesses(runtime.each(complete, useful, log_weights, tilt, fitted), useful, raw)


def prior_choices(coding: Coding, coefficients: Vector) -> Int[Array, " parameters"]:
    """For each parameter, how many places to start it from: its guess, and perhaps its peaks."""
    survey = coding.priors.survey
    assert survey is not None
    values = coding.values_of(coefficients)
    free = ranges.unconstrain(values, survey.lower, survey.upper, 0.1 / coding.scale)
    values, log_slopes = ranges.constrain(free, survey.lower, survey.upper)
    agrees = survey.height - coding.priors.log_densities(values) - log_slopes < _CONFLICT
    peaks = jnp.isfinite(survey.peaks).sum(axis=1)
    return 1 + jnp.where(agrees & (peaks == 1), 0, peaks)


def prior_start_count(choices: Int[Array, " parameters"]) -> Int[Array, ""]:
    return jnp.minimum(choices.astype(float).prod() - 1, MAX_PRIOR_STARTS).astype(int)


def prior_start(
    coding: Coding, data: Data, first: Vector, level: Vector, choices: Array, index: Array
) -> Vector:
    """The first guess, with combination number `index` of its parameters at their priors' peaks.

    Where the combinations are too many they are spaced evenly, and the last has all at a peak.
    `level` is the change of coefficients that raises each part's coordinate by one.
    """
    layout, family, survey = coding.layout, coding.layout.family, coding.priors.survey
    assert survey is not None
    places = jnp.cumprod(choices.astype(float))
    count = prior_start_count(choices)
    combination = jnp.round((index + 1) / count * (places[-1] - 1))
    digits = (jnp.floor(combination / (places / choices)) % choices).astype(int)
    digits = jnp.where(index + 1 == count, choices - 1, digits)
    moved = digits > 0
    peaks = jnp.take_along_axis(survey.peaks, (digits - 1)[:, None], axis=1)[:, 0]
    values = jnp.where(moved, peaks, coding.values_of(first))
    start = jnp.where(moved, coding.coefficients_of(values), first)

    # Unless the spread widens to fit the moved location, the climb returns to the data's mode.
    def spread(coefficients: Vector) -> Array:
        at = layout.coordinates(layout.predictors(data.designs, coefficients))
        fitted = jnp.broadcast_to(family.plain(*at)[0], data.working.shape)
        rest = family.guess_spread(data.working, fitted, row_weights(data))
        return jnp.stack([*[0] * family.locations, *rest])

    before, after = jax.vmap(spread)(jnp.stack([first, start]))
    change = jnp.nan_to_num(after - before, posinf=0, neginf=0)
    return start + jnp.where(moved, 0, level * change[layout.owners])
