"""From a data set's arrays to a target: standardised columns, default priors and starts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag, solve_triangular
from jaxtyping import Array

from simplax import runtime
from simplax.model import curved, starts
from simplax.model.coding import Coding
from simplax.model.covariance import GROUP_SHARE, SD_WIDTH, Covariance, TermPriors
from simplax.model.groups import Groups
from simplax.model.layout import Data, Design, GroupTerm, Layout, Part
from simplax.model.marginal import Marginal
from simplax.model.mixed import Mixed
from simplax.model.priors import Priors
from simplax.model.regression import DefaultPriors, Regression
from simplax.model.starts import LEVEL_SD, SLOPE_SD
from simplax.programs import Program
from simplax.target import Target

DEPENDENT = 1e-13
"""A column depends on the others if they leave less than this share of its variance."""
_ANCHOR_BLUR = 1.0


class ModelPriors(NamedTuple):
    coefficients: Any
    """A `Priors`, or what a mixture has in its place."""
    terms: tuple[TermPriors | None, ...]

    @classmethod
    def none(cls, layout: Layout) -> "ModelPriors":
        """For ML."""
        return cls(Priors.arrange({}, layout.fixed.scales), (None,) * len(layout.terms))


def standardize(
    part: Part | GroupTerm, design: Design, weights: Array, centred: bool = True
) -> tuple[Design, Array, Array]:
    """Scale each column to a unit mean square, after centring it if an intercept allows."""
    centre = (design.columns @ weights) * ((np.arange(part.size) > 0) & part.intercept & centred)
    columns = design.columns - centre[:, None]
    scale = jnp.sqrt(columns**2 @ weights)
    # Centring a constant column leaves rounding error, which must not pass for variation.
    scale = jnp.where(scale > 1e-13 * jnp.abs(centre), scale, jnp.nan)
    if part.intercept:
        scale = jnp.where(np.arange(part.size) == 0, 1, scale)
    return Design(columns / scale[:, None], design.offset), centre, scale


def _default_priors(
    part: Part, design: Design, inverse: Array, weights: Array, guess: Array, spread: Array
) -> tuple[Array, ...]:
    """The mean and sd of one part's default priors, the part's `level` direction, and its unit.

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
    return ones * typical, width * unit * jnp.sqrt(jnp.diagonal(inverse)), ones * slope, unit[None]


def build(layout: Layout, priors: Priors, data: Data) -> tuple[Regression, Array]:
    """The target for one data set, and for each part whether its columns are dependent."""
    weights = starts.row_weights(data)
    parts = layout.parts
    designs, centres, scales = zip(
        *(standardize(*pair, weights) for pair in zip(parts, data.designs, strict=True)),
        strict=True,
    )
    data = data._replace(designs=designs)
    inverses = [starts.gram_inverse(design.columns, weights) for design in designs]
    inflation = jnp.stack([jnp.trace(inverse) for inverse in inverses])
    coding = Coding(layout, priors, jnp.concatenate(centres), jnp.concatenate(scales))
    coding = replace(coding, last=curved.last_date(layout, priors, data))

    family = layout.family
    own = curved.sketch if isinstance(family, curved.Curved) else starts.sketch
    guesses, usual, spreads = own(layout, data, inverses)
    first = guesses.coefficients[0]
    spreads += [
        jnp.asarray(each.prior_sd / LEVEL_SD if each.prior_sd else 1 / abs(each.sharpness or 1))
        for each in family.parameters[family.locations :]
    ]
    pieces = zip(parts, designs, inverses, layout.slices, spreads, strict=True)
    defaults = [
        _default_priors(part, design, inverse, weights, usual[where], unit)
        for part, design, inverse, where, unit in pieces
    ]
    mean, sd, level, units = map(jnp.concatenate, zip(*defaults, strict=True))
    if not all(part.canonical for part in parts):
        # Least squares can leave a link's range, which a flat predictor does not.
        guesses = guesses.joined(mean, True)
    if family.redescends:
        guesses = guesses.joined(*starts.at_clusters(layout, data, first, level))
    if priors.paper is not None:
        guesses = guesses.joined(curved.at_paper_peak(layout, priors.paper, first), True)
    choices = None if priors.survey is None else starts.prior_choices(coding, first)
    response = layout.family.encode(data.working)
    normal = DefaultPriors(mean, sd)
    target = Regression(coding, data, response, normal, guesses, level, choices, units)
    return target, ~(inflation < 1 / DEPENDENT)


def build_mixed(
    layout: Layout, priors: ModelPriors, data: Data, groups: Groups
) -> tuple[Marginal, Array]:
    """`build` with group terms, whose flags follow those of the parts."""
    regression, dependent = build(layout.fixed, priors.coefficients, data)
    if regression.kinked:
        regression = regression.blurred(jnp.asarray(_ANCHOR_BLUR))
    weights, parts = regression.row_weights, range(len(layout.parts))
    at = layout.predictors(regression.data.designs, regression.guesses.coefficients[0])
    bends = regression.derivatives(at, parts)[2]
    noise = jnp.stack([jnp.maximum(bends[k, k], 0) @ weights for k in parts]) ** -0.5
    noise = jnp.fmin(noise, regression.units)
    covariances, columns, flags = [], [[] for _ in groups.parts], []  # type: ignore[var-annotated]
    for term, where, own in zip(layout.terms, layout.term_columns, priors.terms, strict=True):
        raw = Design(groups.columns[term.grouping][where], None)
        centred = term.correlated and (own is None or own.centred)
        design, centre, scale = standardize(term, raw, weights, centred)
        inflation = jnp.diagonal(starts.gram_inverse(design.columns, weights))
        width = SD_WIDTH * regression.units[term.part] / scale
        width *= jnp.sqrt(inflation) if term.correlated else 1
        share = GROUP_SHARE / sum(other.part == term.part for other in layout.terms)
        covariances.append(Covariance(term, own, centre, scale, noise[term.part], width, share))
        columns[term.grouping].append(design.columns)
        flags.append(~(inflation.sum() < 1 / DEPENDENT))
    groups = replace(groups, columns=tuple(map(jnp.concatenate, columns)))

    def axes(design: Design, size: Array) -> Array:
        if not len(design.columns):
            return jnp.zeros((0, 0))
        lower = jnp.linalg.cholesky((design.columns * weights) @ design.columns.T)
        return size * solve_triangular(lower, jnp.eye(len(lower)), lower=True).T

    blocks = map(axes, regression.data.designs, noise, strict=True)
    steps = block_diag(*blocks, jnp.eye(layout.dimension - len(layout.owners)))
    if layout.terms[0].part < layout.family.locations:
        # The guesses put all the spread within groups.
        sharpness = np.array([part.parameter.sharpness * part.canonical for part in layout.parts])
        gain = -np.log(1 - GROUP_SHARE) / np.where(sharpness, sharpness, np.inf)
        sharper = regression.guesses.coefficients + regression.level * gain[layout.owners]
        regression = replace(regression, guesses=regression.guesses._replace(coefficients=sharper))
    mixed = Mixed(layout, regression, groups, tuple(covariances))
    return Marginal(mixed, steps, jnp.ones((), int)), jnp.append(dependent, jnp.array(flags))


Builder = Callable[[Any, ModelPriors, Data, Groups | None], tuple[Target, Array]]


def build_any(
    layout: Layout, priors: ModelPriors, data: Data, groups: Groups | None
) -> tuple[Regression | Marginal, Array]:
    if groups is None:
        return build(layout, priors.coefficients, data)
    return build_mixed(layout, priors, data, groups)


@Program
def _build_each(
    data: Data,
    groups: Groups | None,
    active: Array,
    priors: ModelPriors,
    layout: Layout,
    builder: Builder,
) -> tuple[Target, Array]:
    return runtime.each(lambda *one: builder(layout, priors, *one), active, data, groups)


def build_batch(
    layout: Layout,
    priors: ModelPriors,
    data: Data,
    groups: Groups | None,
    builder: Builder = build_any,
) -> tuple[Any, np.ndarray]:
    """The targets of a batch, and whether each part and group term has dependent columns."""

    def run(chunk: runtime.Chunk) -> Any:
        arguments = *chunk.select((data, groups)), chunk.active, priors
        return chunk.trim(_build_each(*arguments, layout=layout, builder=builder))

    return runtime.join(runtime.parallel(run, runtime.chunks((data, groups))))
