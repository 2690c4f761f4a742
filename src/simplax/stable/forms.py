"""The parameters of a stable law, and the maps between Nolan's S0 and S1 and Buckle's form."""

import math

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from simplax.stable import angles
from simplax.stable.derivatives import aligned


def is_law(alpha: Array, beta: Array) -> Array:
    return (alpha > 0) & (alpha <= 2) & (jnp.abs(beta) <= 1)


def s1_shift(alpha: ArrayLike, beta: ArrayLike, scale: ArrayLike) -> Array:
    """The S0 location minus the S1 location. It has a pole at alpha = 1 unless beta is 0.

    >>> round(float(s1_shift(1.5, 0.5, 2.0)), 4)
    -1.0
    """
    alpha, beta, scale = aligned(alpha, beta, scale)
    sine, cosine = angles.quarter_turns(alpha, jnp.where(alpha == 1, 1, alpha - 1))
    tangent = jnp.where(alpha > 1, -sine, sine) / cosine
    return beta * scale * jnp.where(alpha == 1, 2 / math.pi * jnp.log(scale), tangent)


def _turn(alpha: Array) -> tuple[Array, Array]:
    """Buckle's angle at a skewness of 1, which is 0 only at alpha = 2, and his sign."""
    sign = jnp.where(alpha > 1, -1, jnp.where(alpha < 1, 1, jnp.nan)).astype(alpha.dtype)
    return math.pi / 2 * jnp.where(alpha > 1, 2 - alpha, alpha), sign


def to_buckle(alpha: ArrayLike, beta: ArrayLike, scale: ArrayLike) -> tuple[Array, Array]:
    """Buckle's (beta, scale) from Nolan's. His location is that of S1.

    For alpha > 1 his skewness has the other sign. His form has no alpha = 1, which gives NaN.

    >>> [round(float(each), 4) for each in to_buckle(1.5, -0.414214, 0.948586)]
    [0.5, 1.0]
    """
    alpha, beta, scale = aligned(alpha, beta, scale)
    turn, sign = _turn(alpha)
    sine, cosine = angles.quarter_turns(alpha, alpha - 1)
    side = jnp.where(beta < 0, -1, 1)
    share = side * angles.direction(side * beta * sine, cosine) / jnp.where(turn == 0, 1, turn)
    stretch = (1 + (sign * beta * sine / cosine) ** 2) ** (0.5 / alpha)
    # Rounding must not move a totally skewed law past its bound.
    share = jnp.where((turn == 0) | (jnp.abs(share) > 1), beta, share)
    return sign * share, scale * stretch


def from_buckle(alpha: ArrayLike, beta: ArrayLike, scale: ArrayLike) -> tuple[Array, Array]:
    """Nolan's (beta, scale) from Buckle's, undoing `to_buckle`.

    >>> [round(float(each), 4) for each in from_buckle(1.5, 0.5, 1.0)]
    [-0.4142, 0.9486]
    """
    alpha, beta, scale = aligned(alpha, beta, scale)
    turn, sign = _turn(alpha)
    held = jnp.where(turn == 0, 1, turn)
    share = jnp.where(turn == 0, beta, jnp.tan(beta * held) / jnp.tan(held))
    return sign * share, scale * jnp.cos(sign * beta * turn) ** (1 / alpha)
