"""Functions of (x, alpha, beta) that compute their own derivatives, element by element.

A jet is a value followed by its partial derivatives up to some order, as `PARTIALS` lists them.
Giving JAX whole jets lets reverse mode pass through loops whose length depends on the data.
"""

import functools
from collections.abc import Callable
from itertools import combinations_with_replacement

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array

Jet = tuple[Array, ...]
Partial = tuple[int, ...]
"""The positions of the arguments in which a derivative is taken."""
PARTIALS: tuple[Partial, ...] = tuple(
    partial for order in range(3) for partial in combinations_with_replacement(range(3), order)
)
JET_SIZES = (1, 4, 10)


def jet(function: Callable[..., Array], order: int, *point: Array) -> Jet:
    """The jet of an elementwise function. Directions take turns in a loop, to compile quickly."""
    if order == 0:
        return (function(*point),)
    wanted = np.array(PARTIALS[JET_SIZES[order - 1] : JET_SIZES[order]])
    units = np.eye(3, dtype=point[0].dtype)[wanted]

    def along(unit: Array, inner: Callable, *at: Array) -> tuple:
        return jax.jvp(inner, at, tuple(jnp.full_like(a, u) for a, u in zip(at, unit, strict=True)))

    if order == 1:
        value, slopes = lax.map(lambda u: along(u[0], function, *point), units)
        return value[0], *slopes
    (value, _), (slopes, bends) = lax.map(
        lambda u: along(u[0], functools.partial(along, u[1], function), *point), units
    )
    return value[0], slopes[0], slopes[3], slopes[5], *bends


def elementwise(function: Callable[..., Jet]) -> Callable[..., Jet]:
    """Make `vmap` call a broadcasting function on larger arrays, so that it sees the whole batch.

    The arguments must have equal numbers of axes.
    """
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def _(size: int, batched: list[bool], *arguments: Array) -> tuple[Jet, tuple[bool, ...]]:
        results = wrapped(*(a if b else a[None] for a, b in zip(arguments, batched, strict=True)))
        return results, (True,) * len(results)

    return wrapped


def _third(jets: Callable[..., Jet], point: tuple[Array, ...]) -> dict[tuple[int, ...], Array]:
    """Differences of the second derivatives, for the slope of Laplace's approximation."""
    x, alpha, beta = point
    # The steps shrink toward alpha = 2 and |beta| = 1, where the tails change fast.
    steps = 1e-4 * (1 + jnp.abs(x)), 1e-4 * (2 - alpha) + 1e-12, 1e-4 * (1 - jnp.abs(beta)) + 1e-12
    signs = np.vstack([np.eye(3), -np.eye(3)])

    def at(sign: Array) -> tuple[Jet, Jet]:
        x, alpha, beta = (own + s * step for own, s, step in zip(point, sign, steps, strict=True))
        moved = x, jnp.minimum(alpha, 2), jnp.clip(beta, -1, 1)
        return moved, jets(*moved)[JET_SIZES[1] :]

    places, bends = lax.map(at, signs)
    return {
        tuple(sorted((*pair, i))): (bend[i] - bend[i + 3]) / (places[i][i] - places[i][i + 3])
        for i in (2, 1, 0)
        for pair, bend in zip(PARTIALS[JET_SIZES[1] :], bends, strict=True)
    }


def differentiable(jets: Callable[..., Jet], most: int) -> Callable[..., Array]:
    """The function whose jet is `jets(order, x, alpha, beta)`, for orders up to `most`."""

    def at_order(order: int) -> Callable[..., Jet]:
        function = jax.custom_jvp(jax.jit(elementwise(functools.partial(jets, order))))
        higher = at_order(order + 1) if order < most else None

        def rule(point: tuple[Array, ...], tangents: tuple) -> tuple[Jet, Jet]:
            if higher is None and order < 2:
                raise NotImplementedError(f"this stable function has derivatives to order {most}")
            parts = dict(zip(PARTIALS, (higher or function)(*point), strict=False))
            parts |= {} if higher else _third(function, point)
            moving = [(i, t) for i, t in enumerate(tangents) if not isinstance(t, SymbolicZero)]
            own = PARTIALS[: JET_SIZES[order]]
            changes = (
                functools.reduce(jnp.add, (parts[tuple(sorted((*p, i)))] * t for i, t in moving))
                for p in own
            )
            return tuple(parts[p] for p in own), tuple(changes)

        function.defjvp(rule, symbolic_zeros=True)
        return function

    lowest = at_order(0)
    return lambda *point: lowest(*aligned(*point))[0]


def aligned(*values: jax.typing.ArrayLike) -> list[Array]:
    """Arrays of one floating type and one number of axes, not yet broadcast."""
    dtype = jnp.promote_types(jnp.result_type(*values, float), jnp.float32)
    arrays = [jnp.asarray(value, dtype) for value in values]
    rank = max(array.ndim for array in arrays)
    return [array.reshape((1,) * (rank - array.ndim) + array.shape) for array in arrays]
