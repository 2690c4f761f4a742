"""A mixture of mixed regressions, with its effects integrated out on a grid.

A group's rows can fit different components at different effects, so its integrand may have several
peaks. Rules that are centred on one would miss the rest. The trapezoid rule takes them all, on a
grid that twice closes in on the region that holds each group's mass.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from simplax import special
from simplax.errors import ModelError
from simplax.model.groups import Effects, sum_by, times
from simplax.model.layout import Layout
from simplax.model.marginal import Marginal
from simplax.target import Position

_NODES = {1: 48, 2: 25}
_REACH, _DEPTH, _ZOOMS = 7.0, 20.0, 2
_MOST_STARTS = 8


def require_grid(layout: Layout) -> None:
    if len(layout.groupings) > 1 or len(layout.varying_parts[0]) not in _NODES:
        raise ModelError(
            "The effects of a mixture can be integrated out only for one grouping with one or two "
            "columns, and ML and marginal likelihoods need that. Use MCMC and its conditional "
            "criteria, or drop a group term."
        )


class Gridded(Marginal):
    def _heights(self, position: Position, points: Array) -> Float[Array, "nodes levels"]:
        mixed, groups = self.mixed, self.mixed.groups
        predictors, roots = mixed.predictors(position), mixed.roots(position)

        @jax.checkpoint
        def one(u: Array) -> Array:
            rows = mixed.log_densities(predictors, times(roots, (u,)))
            total = sum_by(rows, groups.level[0], u.shape[1]) - (u**2).sum(axis=0) / 2
            return jnp.nan_to_num(total, nan=-jnp.inf)

        return lax.map(one, points)

    def _nodes(self) -> tuple[Float[np.ndarray, "nodes columns 1"], float]:
        """From -1 to 1, and the step between them."""
        require_grid(self.layout)
        columns = self.mixed.groups.shapes[0][0]
        line, step = np.linspace(-1, 1, _NODES[columns], retstep=True)
        return np.array(list(itertools.product(line, repeat=columns)))[..., None], float(step)

    def _first_state(self, position: Position) -> Effects:
        """The centre and the reach of each level's grid."""
        (nodes, step), shape = self._nodes(), self.mixed.groups.shapes[0]

        def zoom(box: Effects, _: None) -> tuple[Effects, None]:
            points = box[0] + box[1] * nodes
            found = self._heights(lax.stop_gradient(position), points)
            near = (found >= found.max(axis=0) - _DEPTH)[:, None]
            low = jnp.where(near, points, jnp.inf).min(axis=0)
            high = jnp.where(near, points, -jnp.inf).max(axis=0)
            return ((low + high) / 2, (high - low) / 2 + step * box[1]), None

        whole: Effects = jnp.zeros(shape), jnp.full(shape, _REACH, float)
        return lax.scan(zoom, whole, length=_ZOOMS)[0]

    def _integrate(self, position: Position, start: Effects) -> tuple[Array, Effects]:
        (nodes, step), (centre, reach) = self._nodes(), start
        total = jax.nn.logsumexp(self._heights(position, centre + reach * nodes), axis=0)
        total += (jnp.log(step * reach) - special.LOG_2PI / 2).sum(axis=0)
        return jnp.where(self.mixed.groups.real[0], total, 0)[:-1], start

    def near_mode(self, position: Position) -> Effects:
        centre, reach = self._first_state(position)
        points = centre + reach * self._nodes()[0]
        best = self._heights(position, points).argmax(axis=0)
        return (jnp.take_along_axis(points, best[None, None], axis=0)[0],)

    def start_count(self) -> Array:
        return jnp.minimum(super().start_count(), _MOST_STARTS)

    @property
    def symmetries(self) -> int:
        return self.regression.symmetries

    def canonical(self, position: Position) -> Position:
        own = self.regression.canonical(self.mixed.fixed(position))
        return jnp.concatenate([own, position[own.size :]])
