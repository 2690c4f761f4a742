"""The coordinates of the table: patches of (alpha, beta), and segments of the line.

With y = (x + beta centre) / width, the table holds f(x) (1 + y^2)^((alpha + 1) / 2), which levels
off in both tails. It has beta >= 0 only, as the law is its own mirror image with beta reversed.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from simplax import special
from simplax.stable.derivatives import PARTIALS, Partial

# alpha = 1 is inside a patch, so the density is one polynomial in alpha across it.
ALPHAS = (0.5, 0.55, 0.61, 0.68, 0.76, 0.85, 0.94, 1.12, 1.38, 1.66, 2.0)
BETAS = (0.0, 0.4, 0.75, 1.0)
# At each of ALPHAS. They follow the steep side of the most skewed law, where the detail is finest.
CENTRES = (1.0, 1.15, 1.31, 1.46, 1.58, 1.65, 1.65, 1.4, 1.1, 0.6, 0.0)
WIDTHS = (0.03, 0.05, 0.09, 0.16, 0.28, 0.44, 0.64, 1.0, 1.5, 2.2, 3.0)
SEGMENTS = 32
POWERS = 12
"""The coefficients of each segment's polynomial."""
DEGREE = 12
"""The highest degree in alpha and in beta."""

_LOG_WIDTHS = tuple(map(math.log, WIDTHS))
# Past this y, the tabulated function is within 1e-9 of its limit.
_FAR = 1e18
_BEND = 4.5
_END = math.asinh(_FAR) / math.hypot(_BEND, math.asinh(_FAR))


class Cell(NamedTuple):
    """The interval between two knots that holds a value."""

    value: Array
    knots: tuple[float, ...]

    def pick(self, options: np.ndarray) -> Array:
        """The entry for this interval. Selecting keeps a kernel vectorised, unlike indexing."""
        picked = jnp.full(self.value.shape, options[0], self.value.dtype)
        for knot, option in zip(self.knots[1:-1], options[1:], strict=True):
            picked = jnp.where(self.value >= knot, float(option), picked)
        return picked

    @property
    def number(self) -> Array:
        return self.pick(np.arange(len(self.knots) - 1)).astype(jnp.int32)

    @property
    def depth(self) -> Array:
        """How far the value is from the upper knot, from 0 to 1."""
        return (self.pick(np.array(self.knots[1:])) - self.value) * self.pick(
            1 / np.diff(self.knots)
        )

    def between(self, heights: tuple[float, ...]) -> Array:
        return self.pick(np.array(heights[1:])) - self.depth * self.pick(np.diff(heights))

    def slope(self, heights: tuple[float, ...]) -> Array:
        return self.pick(np.diff(heights) / np.diff(self.knots))


def patch(alpha: Array, beta: Array) -> Array:
    return Cell(alpha, ALPHAS).number * (len(BETAS) - 1) + Cell(beta, BETAS).number


def basis(depth: Array, degrees: Array) -> Array:
    """1 for degree 0, and else the depth times a Chebyshev polynomial.

    Only the first is left at alpha = 2 and at beta = 1. So a heavy tail, which vanishes there,
    keeps its relative precision on the way.
    """
    t = jnp.broadcast_to(1 - 2 * depth, jnp.broadcast_shapes(depth.shape, degrees.shape))
    previous, current = t, jnp.ones_like(t)
    for degree in range(2, DEGREE + 1):
        previous, current = (
            current,
            jnp.where(degrees < degree, current, 2 * t * current - previous),
        )
    return jnp.where(degrees == 0, 1, depth * current)


class Site(NamedTuple):
    """Where a point lies in the table. The functions of u are at u = asinh y."""

    place: Array
    """From 0 to `SEGMENTS`."""
    pace: Array
    """The slope of the place in u."""
    pace_change: Array
    log_cosh: Array
    tanh: Array
    u_partials: dict[Partial, Array]
    """The first and second derivatives of u in (x, alpha, beta)."""


def locate(x: Array, alpha: Array, beta: Array) -> Site:
    cell = Cell(alpha, ALPHAS)
    centre, drift = cell.between(CENTRES), cell.slope(CENTRES)
    zoom, growth = jnp.exp(-cell.between(_LOG_WIDTHS)), cell.slope(_LOG_WIDTHS)
    y = (x + beta * centre) * zoom
    size = jnp.abs(y)
    cosh = jnp.where(size > _FAR, size, jnp.sqrt(1 + y * y))
    u = jnp.sign(y) * special.log(jnp.minimum(size + cosh, 2 * _FAR))
    squeeze, stretch = 1 / jnp.sqrt(_BEND**2 + u * u), SEGMENTS / 2 / _END
    pace = jnp.where(size > _FAR, 0, stretch * _BEND**2 * squeeze**3)
    sech = 1 / cosh
    tanh, by_x = y * sech, zoom * sech
    first = by_x, beta * drift * by_x - growth * tanh, centre * by_x
    # The second derivatives of y, over cosh u.
    bends = {
        (0, 1): -growth * by_x,
        (1, 1): growth * (growth * tanh - 2 * beta * drift * by_x),
        (1, 2): (drift - growth * centre) * by_x,
    }
    second = [bends.get((i, j), 0) - tanh * first[i] * first[j] for i, j in PARTIALS[4:]]
    partials = dict(zip(PARTIALS[1:], [*first, *second], strict=True))
    place = SEGMENTS / 2 + stretch * u * squeeze
    return Site(place, pace, -3 * u * squeeze**2 * pace, special.log(cosh), tanh, partials)


def angle_at(place: Any, xp: Any = jnp) -> tuple[Any, Any]:
    """The u at a place, and its slope."""
    v = (2 * place / SEGMENTS - 1) * _END
    return _BEND * v / xp.sqrt(1 - v * v), 2 * _END * _BEND / SEGMENTS / (1 - v * v) ** 1.5


def width(alpha: Array) -> Array:
    return jnp.exp(Cell(alpha, ALPHAS).between(_LOG_WIDTHS))


def point_of(y: Array, alpha: Array, beta: Array) -> Array:
    """The x at a y."""
    return y * width(alpha) - beta * Cell(alpha, ALPHAS).between(CENTRES)


def point_at(place: Array, alpha: Array, beta: Array) -> Array:
    """The x at a place."""
    return point_of(jnp.sinh(angle_at(place)[0]), alpha, beta)
