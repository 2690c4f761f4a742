"""From a data set's arrays to a target: standardised columns, default priors and starts."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from simplax import runtime
from simplax.families.links import REAL
from simplax.model import starts
from simplax.model.coding import Coding
from simplax.model.layout import Data, Design, Layout, Part
from simplax.model.priors import Priors
from simplax.model.regression import DefaultPriors, Regression
from simplax.programs import brief_program

DEPENDENT = 1e-13
"""A column depends on the others if they leave less than this share of its variance."""
SLOPE_SD, LEVEL_SD = 2.5, 5.0


def _standardize(part: Part, design: Design, weights: Array) -> tuple[Design, Array, Array]:
    """Scale each column to a unit mean square, after centring it if an intercept allows."""
    centre = (design.columns @ weights) * ((np.arange(part.size) > 0) & part.intercept)
    columns = design.columns - centre[:, None]
    scale = jnp.sqrt(columns**2 @ weights)
    # Centring a constant column leaves rounding error, which must not pass for variation.
    scale = jnp.where(scale > 1e-13 * jnp.abs(centre), scale, jnp.nan)
    if part.intercept:
        scale = jnp.where(np.arange(part.size) == 0, 1, scale)
    return Design(columns / scale[:, None], design.offset), centre, scale


def _default_priors(
    part: Part, design: Design, inverse: Array, weights: Array, guess: Array, spread: Array
) -> tuple[Array, Array, Array]:
    """The mean and sd of one part's default priors, and the part's `level` direction.

    The unit is `spread` on the scale of the parameter's coordinate, carried over to the link's:
    the response's own spread for a location, and one step of log-precision otherwise. A slope's
    sd is per standard deviation of what the other columns leave of its own, so neither units
    nor correlated columns make it tight.
    """
    eta = guess @ design.columns
    typical = weights @ eta
    ones = inverse @ (design.columns @ weights)
    slope = jnp.ones(())
    if not part.canonical:
        offset = (weights * design.shift).sum()
        slope = 1 / jax.jvp(part.coordinate, (typical + offset,), (slope,))[1]
        slope = jnp.where(jnp.isfinite(slope) & (slope > 0), slope, 1)
    unit = jnp.maximum(spread * slope, jnp.sqrt(weights @ (eta - typical) ** 2))
    width = jnp.where((np.arange(part.size) > 0) & part.intercept, SLOPE_SD, LEVEL_SD)
    return ones * typical, width * unit * jnp.sqrt(jnp.diagonal(inverse)), ones * slope


def build(layout: Layout, priors: Priors, data: Data) -> tuple[Regression, Array]:
    """The target for one data set, and for each part whether its columns are dependent."""
    weights = starts.row_weights(data)
    parts = layout.parts
    designs, centres, scales = zip(
        *(_standardize(*pair, weights) for pair in zip(parts, data.designs, strict=True)),
        strict=True,
    )
    data = data._replace(designs=designs)
    inverses = [starts.gram_inverse(design.columns, weights) for design in designs]
    inflation = jnp.stack([jnp.trace(inverse) for inverse in inverses])
    coding = Coding(layout, priors, jnp.concatenate(centres), jnp.concatenate(scales))

    guesses = starts.guess(layout, data, inverses)
    first = guesses.coefficients[0]
    rough = layout.family.guess_location(data.working, weights)
    spread = jnp.sqrt(weights @ (rough - weights @ rough) ** 2)
    spreads = [spread if parts[0].parameter.scale == REAL else jnp.maximum(spread, 1)]
    spreads += [jnp.asarray(1 / abs(part.parameter.sharpness or 1)) for part in parts[1:]]
    pieces = zip(parts, designs, inverses, layout.slices, spreads, strict=True)
    defaults = [
        _default_priors(part, design, inverse, weights, first[where], unit)
        for part, design, inverse, where, unit in pieces
    ]
    mean, sd, level = map(jnp.concatenate, zip(*defaults, strict=True))
    if not all(part.canonical for part in parts):
        # Least squares can leave a link's range, which a flat predictor does not.
        guesses = guesses._replace(
            coefficients=jnp.vstack([guesses.coefficients, mean]),
            useful=jnp.append(guesses.useful, True),
        )
    choices = None if priors.survey is None else starts.prior_choices(coding, first)
    response = layout.family.encode(data.working)
    target = Regression(coding, data, response, DefaultPriors(mean, sd), guesses, level, choices)
    return target, ~(inflation < 1 / DEPENDENT)


@brief_program
def _build_each(
    data: Data, active: Array, priors: Priors, layout: Layout
) -> tuple[Regression, Array]:
    return runtime.each(lambda one: build(layout, priors, one), active, data)


def build_batch(layout: Layout, priors: Priors, data: Data) -> tuple[Regression, np.ndarray]:
    """`build` for every replicate of a batch."""

    def run(chunk: runtime.Chunk) -> tuple[Regression, np.ndarray]:
        return chunk.trim(_build_each(chunk.select(data), chunk.active, priors, layout=layout))

    return runtime.join(runtime.parallel(run, runtime.chunks(data)))
