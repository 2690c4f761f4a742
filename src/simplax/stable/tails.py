"""Tail probabilities of many points that share a law, by integrating the table's density.

They have the density's relative precision, about 1e-7, where `sf` has 1e-10. A point costs a
hundredth as much, which lets a prediction visit every row under every posterior draw.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float
from numpy.polynomial import laguerre, legendre, polynomial

from simplax import devices, special
from simplax.stable import derivatives, grid, probability, table
from simplax.stable.derivatives import Jet

_SHARED = 64
"""With fewer points than this to a law, they all go to the integral."""
_FIRST, _LAST = 2, grid.SEGMENTS - 2
"""Between these places, each segment is a Gauss panel. Beyond, the tails are nearly powers."""
_NODES = grid.POWERS


@functools.cache
def _remainders() -> Float[np.ndarray, "nodes powers"]:
    """From values at a panel's nodes, to the polynomial in t for their integral from t to 1."""
    basis = np.linalg.inv(polynomial.polyvander(legendre.leggauss(_NODES)[0], _NODES - 1))
    return -polynomial.polyint(basis, lbnd=1).T


def _pieces(
    alpha: Float[Array, "laws 1"], beta: Float[Array, "laws 1"]
) -> tuple[Float[Array, "laws panels powers"], Float[Array, "laws 2"], Bool[Array, "laws 1"]]:
    """Each panel's `_remainders`, the mass beyond each end, and whether the table has them all."""
    places = np.arange(_FIRST, _LAST)[:, None] + (legendre.leggauss(_NODES)[0] + 1) / 2
    inner, pace = (each.ravel() for each in grid.angle_at(places, np))
    depths, weights = laguerre.laggauss(_NODES)
    outer = jnp.exp(grid.angle_at(_LAST, np)[0] + depths / alpha)
    sinh, cosh = (outer - 1 / outer) / 2, (outer + 1 / outer) / 2
    y = jnp.hstack([-sinh, sinh, np.sinh(inner) + 0 * alpha])
    far = cosh * (weights * np.exp(depths)) / alpha
    slope = jnp.hstack([far, far, np.cosh(inner) * pace / 2 + 0 * alpha])

    (logs,), good = table.log_density(0, grid.point_of(y, alpha, beta), alpha, beta)
    terms = (jnp.exp(logs) * slope * grid.width(alpha)).reshape(len(alpha), -1, _NODES)
    panels = jnp.dot(terms[:, 2:], devices.constant(_remainders()), precision="highest")
    return panels, terms[:, :2].sum(axis=-1), good.all(axis=1, keepdims=True)


def _from_table(x: Float[Array, "laws points"], alpha: Array, beta: Array) -> tuple[Array, Array]:
    """P(X > x), and where it is good."""
    panels, ends, whole = _pieces(alpha, beta)
    masses = panels @ (-1.0) ** np.arange(_NODES + 1)
    after = ends[:, 1:] + jnp.cumsum(jnp.pad(masses[:, :0:-1], ((0, 0), (1, 0))), axis=1)[:, ::-1]
    through = ends[:, :1] + jnp.cumsum(masses, axis=1)

    place = grid.locate(x, alpha, beta).place - _FIRST
    panel = jnp.clip(place.astype(jnp.int32), 0, _LAST - _FIRST - 1)
    t, rest = 2 * (place - panel) - 1, jnp.zeros_like(x)

    def own(values: Array) -> Array:
        return jnp.take_along_axis(values, panel, axis=1, mode="promise_in_bounds")

    for power in reversed(range(_NODES + 1)):
        rest = rest * t + own(panels[..., power])
    # Each side is summed from its own end, so the complement keeps its precision too.
    above, below = own(after) + rest, own(through) - rest
    return above / (above + below), whole & (jnp.abs(t) <= 1)


def _tail_jet(order: int, x: Array, alpha: Array, beta: Array) -> Jet:
    alpha, beta = jnp.broadcast_arrays(alpha, beta)
    if order or not x.ndim or alpha.shape[-1] > 1 or x.shape[-1] < _SHARED:
        return probability.log_sf_jet(order, x, alpha, beta)
    shape = jnp.broadcast_shapes(x.shape, alpha.shape)
    laws = (jnp.broadcast_to(each, (*shape[:-1], 1)).reshape(-1, 1) for each in (alpha, beta))
    lines = jnp.broadcast_to(x, shape).reshape(-1, shape[-1])
    value, good = (each.reshape(shape) for each in _from_table(lines, *laws))
    # An infinite x is no work for the integral.
    (exact,) = probability.log_sf_jet(0, jnp.where(good, jnp.inf, x), alpha, beta)
    return (jnp.where(good, special.log(value), exact),)


_log_sf = derivatives.differentiable(_tail_jet, most=1)


def quick_sf(x: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> Array:
    """`sf`, from the table where the last axis is long and only x varies along it."""
    return jnp.exp(_log_sf(x, alpha, beta))
