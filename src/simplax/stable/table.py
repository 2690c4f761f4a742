"""The log-density from the table that scripts/stable_table.py writes."""

import functools
import math
from collections.abc import Callable
from importlib import resources
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float32, Int8

from simplax import runtime, special
from simplax.stable import grid
from simplax.stable.derivatives import JET_SIZES, PARTIALS, Jet, Partial

# With fewer points than this to a law, it is quicker to sum the terms for each point.
_SHARED = 8
_TERMS_PER_TURN = 8
_CPU_BLOCK, _ACCELERATOR_BLOCK = 32, 2**15


class Table(NamedTuple):
    """Each term is a basis function of alpha, times one of beta, times a polynomial per segment.

    A large term comes twice, the second time with the digits that float32 dropped.
    """

    coefficients: Float32[np.ndarray, "patches terms segments powers"]
    degrees: Int8[np.ndarray, "patches 2 terms"]
    floors: Float32[np.ndarray, "patches segments"]
    """The least value that has the table's precision. Light tails fall below it."""


@functools.cache
def load() -> Table:
    with resources.files(__package__).joinpath("table.npz").open("rb") as file:
        return Table(**np.load(file))


def _weights(order: int, alpha: Array, beta: Array) -> Array:
    """The terms' weights, with a row for each partial derivative that leaves x alone."""
    degrees = jnp.asarray(load().degrees)[grid.patch(alpha, beta)]

    def factor(value: Array, axis: int, times: int) -> Array:
        if times:
            lower = functools.partial(factor, axis=axis, times=times - 1)
            return jax.jvp(lower, (value,), (jnp.ones_like(value),))[1]
        return grid.basis(grid.Cell(value, (grid.ALPHAS, grid.BETAS)[axis]).depth, degrees[axis])

    of_alpha, of_beta = (
        [factor(value, axis, times) for times in range(order + 1)]
        for axis, value in enumerate((alpha, beta))
    )
    return jnp.stack([of_alpha[p.count(1)] * of_beta[p.count(2)] for p in _rows(order)])


def _rows(order: int) -> list[Partial]:
    return [partial for partial in PARTIALS[: JET_SIZES[order]] if 0 not in partial]


def _segment(place: Array) -> Array:
    return jnp.clip(place.astype(jnp.int32), 0, grid.SEGMENTS - 1)


def _polynomials(order: int, sums: Array) -> Array:
    """The coefficients of each part of the jet, from those of its rows, on the first axis."""
    parts = []
    for partial in PARTIALS[: JET_SIZES[order]]:
        times = partial.count(0)
        row = sums[_rows(order).index(partial[times:])]
        factors = np.array([math.perm(k, times) for k in range(grid.POWERS)], sums.dtype)
        parts.append(jnp.roll(row * factors, -times, axis=-1) if times else row)
    return jnp.stack(parts)


def _horner(coefficient: Callable[[int], Array], place: Array) -> Array:
    t = place - (_segment(place).astype(place.dtype) + 0.5)
    total = coefficient(grid.POWERS - 1)
    for power in reversed(range(grid.POWERS - 1)):
        total = total * t + coefficient(power)
    return total


def _entries(array: Array, index: Array) -> Array:
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _summed(weights: Array, patch: Array) -> Array:
    """A patch's terms, times each row of weights.

    A product of matrices would first copy the whole patch to widen it, and take far longer.
    """
    count, width = weights.shape[1], grid.SEGMENTS * grid.POWERS
    flat = load().coefficients.reshape(-1, width)

    def add(turn: Array, sums: Array) -> Array:
        first = turn * _TERMS_PER_TURN
        terms = lax.dynamic_slice_in_dim(flat, patch * count + first, _TERMS_PER_TURN)
        own = lax.dynamic_slice_in_dim(weights, first, _TERMS_PER_TURN, 1)
        return sum((own[:, k, None] * term for k, term in enumerate(terms)), sums)

    empty = jnp.zeros((len(weights), width), weights.dtype)
    return lax.fori_loop(0, count // _TERMS_PER_TURN, add, empty)


def _for_law(order: int, place: Array, alpha: Array, beta: Array) -> Jet:
    """Sum the terms once for the whole line, and then evaluate the points."""
    table, patch = load(), grid.patch(alpha, beta)
    sums = _summed(_weights(order, alpha, beta), patch)
    line = _polynomials(order, sums.reshape(-1, grid.SEGMENTS, grid.POWERS))
    segment = _segment(place)

    def pick(row: Array, power: int) -> Array:
        return _entries(row[:, power], segment)

    value, *partials = (_horner(functools.partial(pick, row), place) for row in line)
    floor = _entries(jnp.asarray(table.floors)[patch], segment)
    return jnp.where(value > floor, value, 0), *partials


def _for_point(order: int, place: Array, alpha: Array, beta: Array) -> Jet:
    table, patch, segment = load(), grid.patch(alpha, beta), _segment(place)
    terms = jnp.asarray(table.coefficients)[patch, :, segment].astype(place.dtype)
    piece = _polynomials(order, jnp.dot(_weights(order, alpha, beta), terms, precision="highest"))
    value, *partials = _horner(lambda power: piece[:, power], place)
    return jnp.where(value > jnp.asarray(table.floors)[patch, segment], value, 0), *partials


def _by_laws(order: int, place: Array, alpha: Array, beta: Array) -> Jet:
    def one(row: tuple[Array, Array, Array]) -> Jet:
        # The branch also keeps the gathers out of the kernels around it, which stay vectorised.
        return lax.cond(
            row[1] >= grid.ALPHAS[0],
            functools.partial(_for_law, order),
            lambda place, *_: (jnp.zeros_like(place),) * JET_SIZES[order],
            *row,
        )

    axes = sorted(range(place.ndim), key=lambda axis: alpha.shape[axis] == 1)
    moved = place.transpose(axes)
    parts = lax.map(one, (moved.reshape(alpha.size, -1), alpha.ravel(), beta.ravel()))
    return tuple(part.reshape(moved.shape).transpose(np.argsort(axes)) for part in parts)


def _by_points(order: int, place: Array, alpha: Array, beta: Array) -> Jet:
    block = min(_CPU_BLOCK if runtime.on_cpu() else _ACCELERATOR_BLOCK, place.size)
    blocks = [
        jnp.pad(each.ravel(), (0, -place.size % block)).reshape(-1, block)
        for each in jnp.broadcast_arrays(place, alpha, beta)
    ]
    parts = lax.map(lambda row: jax.vmap(functools.partial(_for_point, order))(*row), blocks)
    return tuple(part.ravel()[: place.size].reshape(place.shape) for part in parts)


def _chain(order: int, parts: Jet, site: grid.Site, alpha: Array) -> Jet:
    """The jet of the log-density, from that of the tabulated function in (place, alpha, beta)."""
    inverse, u = 1 / parts[0], site.u_partials
    ratio = {p: part * inverse for p, part in zip(PARTIALS, parts, strict=False)}
    results = [special.log(parts[0]) - (alpha + 1) * site.log_cosh]
    if order > 0:
        # Derivatives of the log-density with u in the place of x.
        by_u = ratio[0,] * site.pace - (alpha + 1) * site.tanh
        direct = 0, ratio[1,] - site.log_cosh, ratio[2,]
        results += [by_u * u[i,] + direct[i] for i in range(3)]
    if order > 1:
        bend = {(i, j): ratio[i, j] - ratio[i,] * ratio[j,] for i, j in PARTIALS[JET_SIZES[1] :]}
        twice = bend[0, 0] * site.pace**2 + ratio[0,] * site.pace_change
        twice -= (alpha + 1) * (1 - site.tanh**2)
        mixed = 0, bend[0, 1] * site.pace - site.tanh, bend[0, 2] * site.pace
        for i, j in bend:
            through_u = by_u * u[i, j] + twice * u[i,] * u[j,] + mixed[i] * u[j,] + mixed[j] * u[i,]
            results.append(through_u + bend[i, j] if i else through_u)
    return tuple(results)


def log_density(order: int, x: Array, alpha: Array, beta: Array) -> tuple[Jet, Array]:
    """The jet of the log-density, and where it is good. Arguments have equal numbers of axes."""
    alpha, beta = jnp.broadcast_arrays(alpha, beta)
    sign = jnp.where(beta < 0, -1, 1).astype(beta.dtype)
    site = grid.locate(sign * x, alpha, sign * beta)
    shared = site.place.size >= _SHARED * alpha.size and (runtime.on_cpu() or alpha.size == 1)
    parts = (_by_laws if shared else _by_points)(order, site.place, alpha, sign * beta)
    mirrored = zip(PARTIALS, _chain(order, parts, site, alpha), strict=False)
    jet = tuple(sign * each if (len(p) - p.count(1)) % 2 else each for p, each in mirrored)
    return jet, (parts[0] > 0) & (alpha >= grid.ALPHAS[0]) & (site.log_cosh < jnp.inf)
