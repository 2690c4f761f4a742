"""Starting points for a mixture: many partitions of the rows, each improved by a rough EM."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from simplax import special
from simplax.mixture.layout import MixtureLayout, Table
from simplax.mixture.target import Cells, Mixing
from simplax.model import starts
from simplax.model.elimination import inverse_factor
from simplax.model.layout import Design

_ROUNDS = 10
_MOST_SLOPES, _MOST_LABELLINGS, _MOST_PARTITIONS = 3, 6, 96
_TRACE = 0.02
"""Each component has this much of a row from the whole sample, so that none collapses."""
_SAME = 0.5
"""Starts whose log-likelihoods are this close lead to the same mode."""


def _gram_inverse(columns: Array, weights: Array) -> Array:
    """As `starts.gram_inverse`, but safe under vmap, where that would batch its LAPACK calls."""
    gram = (columns * weights) @ columns.T
    if len(gram) == 1:
        return 1 / gram
    root = inverse_factor(gram)
    return root.T @ root


def _plan(layout: MixtureLayout, scores: int) -> tuple[np.ndarray, ...]:
    """For each partition: the score that it cuts, where, and the component that gets each part."""
    size, rng = layout.size, np.random.default_rng(0)
    even = np.full(size, 1 / size)
    tilts = [np.geomspace(1, ratio, size) for ratio in (8, 1 / 8, 40, 1 / 40)]
    shares = [(score, even) for score in range(scores)]
    shares += [(score, tilt / tilt.sum()) for score in (0, 2) for tilt in tilts[: 4 - score]]
    shares += [(k % scores, rng.dirichlet(np.full(size, 1.5))) for k in range(6 * (size - 2))]
    labellings = {layout.classes: np.arange(size)}
    for order in (rng.permutation(size) for _ in range(50)):
        labellings.setdefault(tuple(np.array(layout.classes)[order]), order)
    pairs = itertools.product(shares, list(labellings.values())[:_MOST_LABELLINGS])
    rows = [(score, own.cumsum()[:-1], order) for (score, own), order in pairs]
    return tuple(map(np.array, zip(*rows[: _MOST_PARTITIONS if size > 1 else 1], strict=True)))


def _scores(target: Mixing, residual: Array) -> Float[Array, "scores rows"]:
    """Ways to line the rows up, each on (0, 1): by residual, by its size, and along the slopes."""
    layout, real = target.layout, target.real
    slopes = [
        column
        for part, design in zip(layout.stated.parts, target.designs, strict=True)
        for column in design.columns[part.intercept :]
        if not part.constant
    ][:_MOST_SLOPES]
    unit = jnp.sqrt(target.component.row_weights @ residual**2)
    lines = [residual, jnp.abs(residual)]
    for x in slopes:
        lines += [residual * jnp.sign(x), residual + unit * x, residual - unit * x, x]
    order = jnp.argsort(jnp.where(real, jnp.stack(lines), jnp.inf), axis=1)
    numbers = (jnp.arange(real.size) + 0.5) / target.data.length
    ranks = jax.vmap(lambda own: jnp.zeros(real.size).at[own].set(numbers))(order)
    spaced = (residual - residual.min()) / jnp.ptp(residual)
    return jnp.vstack([ranks[0], spaced, ranks[1:]])


def guess(target: Mixing, designs: tuple[Design, ...]) -> starts.Guesses:
    """The best distinct starts, best first. `designs` may hold rough group effects as offsets."""
    layout, component, working = target.layout, target.component, target.data.working
    family, parts, everyone = layout.inner.family, layout.stated.parts, component.row_weights
    inverses = [_gram_inverse(design.columns, everyone) for design in designs]

    def coordinate(coefficients: Array) -> Array:
        eta = parts[0].predictor(designs[0], coefficients)
        return jnp.broadcast_to(parts[0].coordinate(eta), working.shape)

    def fit_one(weights: Array, fitted: Array) -> Array:
        rough, precision = family.refine_location(working, fitted)
        heft = weights * precision / (weights @ precision)
        inverse = _gram_inverse(designs[0].columns, heft)
        location = starts.project(parts[0], designs[0], inverse, heft, rough)
        spreads = family.guess_spread(working, coordinate(location), weights)
        rest = [
            starts.project(part, design, own, everyone, jnp.broadcast_to(at, working.shape))
            for part, design, own, at in zip(parts[1:], designs[1:], inverses[1:], spreads)  # noqa: B905
        ]
        return jnp.concatenate([location, *rest])

    def maximise(members: Cells, fitted: Cells) -> Table:
        members = members * target.real + _TRACE * everyone
        sizes = members.sum(axis=1, keepdims=True)
        table = jax.vmap(fit_one)(members / sizes, fitted)
        common = (sizes * table).sum(axis=0) / sizes.sum()
        table = jnp.where(layout.shared[: table.shape[1]], common, table)
        if layout.dirichlet:
            logs = special.log(members @ designs[-1].columns.T + 0.5)
            return target.weighted(table, logs, layout.present)
        level = inverses[-1] @ (designs[-1].columns @ everyone)
        return jnp.hstack([table, special.log(sizes / sizes[0]) * level])

    def improve(state: tuple[Cells, Cells], _: None) -> tuple[tuple[Cells, Cells], tuple]:
        table = maximise(*state)
        joint = target.joint(target.response, target.predictors_of(table, designs))
        rows = special.log_sum_exp(joint)
        fitted = jax.vmap(coordinate)(table[:, layout.stated.slices[0]])
        return (jnp.exp(joint - rows), fitted), (table, jnp.where(target.real, rows, 0) @ everyone)

    rough = family.guess_location(working, everyone)
    usual = coordinate(starts.project(parts[0], designs[0], inverses[0], everyone, rough))
    scores = _scores(target, rough - jnp.where(jnp.isfinite(usual), usual, everyone @ rough))

    def one(plan: tuple[Array, ...]) -> tuple[Array, Array]:
        score, cuts, order = plan
        members = (order[(scores[score] > cuts[:, None]).sum(axis=0)] == labels).astype(float)
        first = members, jnp.broadcast_to(rough, members.shape)
        tables, heights = lax.scan(improve, first, length=_ROUNDS)[1]
        return target.position(target.inside(tables[-1])), heights[-1] * target.data.length

    labels = np.arange(layout.size)[:, None]
    positions, heights = lax.map(one, _plan(layout, len(scores)))
    heights = jnp.where(jnp.isfinite(heights), heights, -math.inf)
    order = jnp.argsort(-heights)
    useful = jnp.append(True, -jnp.diff(heights[order]) > _SAME)
    kept = jnp.argsort(~useful, stable=True)[: 4 * layout.size + 4 * (not layout.plain)]
    useful = useful & ((heights[order] > -math.inf) | (np.arange(len(order)) == 0))
    return starts.Guesses(positions[order[kept]], useful[kept], ())


def side_by_side(target: Mixing, count: Array) -> Table:
    """For an unknown number of components: so many equal ones, spread across the data."""
    layout, numbers = target.layout, np.arange(target.layout.size)
    rough = layout.inner.family.guess_location(target.data.working, target.component.row_weights)
    places = ((numbers + 0.5) / count % 1 * target.data.length).astype(int)
    jitter = numbers / layout.size / 100
    location = jnp.sort(jnp.where(target.real, rough, jnp.inf))[places] + jitter * jnp.ptp(rough)
    spread = target.defaults.raw + (special.log(count * 1.0) + jitter) / target.sharpness
    usual = jnp.append(target.component.guesses.coefficients[0], 0)
    table = jnp.tile(usual, (layout.size, 1)).at[:, :2].set(jnp.stack([location, spread], axis=1))
    table = target.inside(jnp.where(layout.shared, usual, table))
    # Components that a prior has moved to the same place must still differ.
    table += ~layout.shared * 1e-6 * jitter[:, None]
    return target.weighted(table, jnp.zeros((layout.size, 1)), (numbers < count)[:, None])
