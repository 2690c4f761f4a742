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
from jaxtyping import Array

from simplax import special
from simplax.errors import ModelError
from simplax.model.groups import Effects, sum_by, times
from simplax.model.layout import Layout
from simplax.model.marginal import Marginal
from simplax.target import Position

_NODES = {1: 48, 2: 25}
_REACH, _DEPTH, _ZOOMS = 7.0, 20.0, 2


def require_grid(layout: Layout) -> None:
    if len(layout.groupings) > 1 or len(layout.varying_parts[0]) not in _NODES:
        raise ModelError(
            "The effects of a mixture can be integrated out only for one grouping with one or two "
            "columns, and ML and marginal likelihoods need that. Use MCMC and its conditional "
            "criteria, or drop a group term."
        )


class Gridded(Marginal):
    def _integrate(self, position: Position, start: Effects) -> tuple[Array, Effects]:
        require_grid(self.layout)
        mixed, groups = self.mixed, self.mixed.groups
        ((columns, levels),) = groups.shapes
        line, step = np.linspace(-1, 1, _NODES[columns], retstep=True)
        nodes = np.array(list(itertools.product(line, repeat=columns)))[..., None]

        def heights(at: Position, points: Array) -> Array:
            predictors, roots = mixed.predictors(at), mixed.roots(at)

            @jax.checkpoint
            def one(u: Array) -> Array:
                rows = mixed.log_densities(predictors, times(roots, (u,)))
                total = sum_by(rows, groups.level[0], levels) - (u**2).sum(axis=0) / 2
                return jnp.nan_to_num(total, nan=-jnp.inf)

            return lax.map(one, points)

        def zoom(box: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
            points = box[0] + box[1] * nodes
            found = heights(lax.stop_gradient(position), points)
            near = (found >= found.max(axis=0) - _DEPTH)[:, None]
            low = jnp.where(near, points, jnp.inf).min(axis=0)
            high = jnp.where(near, points, -jnp.inf).max(axis=0)
            return ((low + high) / 2, (high - low) / 2 + step * box[1]), None

        whole = jnp.zeros((columns, levels)), jnp.full((columns, levels), _REACH, float)
        centre, reach = lax.scan(zoom, whole, length=_ZOOMS)[0]
        points = centre + reach * nodes
        found = heights(position, points)
        cell = (jnp.log(step * reach) - special.LOG_2PI / 2).sum(axis=0)
        total = jnp.where(groups.real[0], jax.nn.logsumexp(found, axis=0) + cell, 0)
        best = jnp.take_along_axis(points, found.argmax(axis=0)[None, None], axis=0)[0]
        return total[:-1], (best,)

    def near_mode(self, position: Position) -> Effects:
        return self._integrate(position, self.mixed.groups.zeros())[1]

    @property
    def symmetries(self) -> int:
        return self.regression.symmetries

    def canonical(self, position: Position) -> Position:
        own = self.regression.canonical(self.mixed.fixed(position))
        return jnp.concatenate([own, position[own.size :]])
