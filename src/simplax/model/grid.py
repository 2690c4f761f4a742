"""A mixed model whose effects are integrated out on a grid.

In a mixture, a group's integrand may have several peaks, and with Laplace errors it has corners.
Rules that rest on the curvature at one peak suit neither. The trapezoid rule does, on a grid that
twice closes in on the region that holds each group's mass.
"""

import itertools
from dataclasses import replace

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
from simplax.model.quadrature import Rule
from simplax.target import Position

_NODES, _FINE_NODES = {1: 48, 2: 25}, {1: 768, 2: 96}
FINE_BLUR = 0.02
"""Corners are rounded over this many scales, which the fine nodes resolve."""
_REACH, _DEPTH, _ZOOMS = 7.0, 20.0, 2
_MOST_STARTS = 8


def has_grid(layout: Layout) -> bool:
    return len(layout.groupings) == 1 and len(layout.varying_parts[0]) in _NODES


def require_grid(layout: Layout) -> None:
    if not has_grid(layout):
        raise ModelError(
            f"In the {layout.family.name} family, effects can be integrated out only for one "
            "grouping with one or two columns, and ML and marginal likelihoods need that. Use MCMC "
            "and its conditional criteria, or drop a group term."
        )


def require_rule(layout: Layout, rule: Rule) -> None:
    if rule != Rule():
        raise ModelError(
            f"In the {layout.family.name} family, effects are integrated on a grid. Use "
            'method="ml" with no options, or MCMC.'
        )
    require_grid(layout)


class Gridded(Marginal):
    @classmethod
    def of(cls, targets: Marginal) -> "Gridded":
        """For a batch whose family has corners."""
        regression = targets.regression.blurred(np.full(len(targets.clones), FINE_BLUR))
        return cls(replace(targets.mixed, regression=regression), targets.axes, targets.clones)

    def _heights(self, position: Position, points: Array) -> Float[Array, "nodes levels"]:
        mixed, groups = self.mixed, self.mixed.groups
        predictors, roots = mixed.predictors(position), mixed.roots(position)

        @jax.checkpoint
        def one(u: Array) -> Array:
            rows = mixed.log_densities(predictors, times(roots, (u,)))
            total = sum_by(rows, groups.level[0], u.shape[1]) - (u**2).sum(axis=0) / 2
            return jnp.nan_to_num(total, nan=-jnp.inf)

        return lax.map(one, points)

    def _nodes(self, last: bool = False) -> tuple[Float[np.ndarray, "nodes columns 1"], float]:
        """From -1 to 1, and the step between them."""
        require_grid(self.layout)
        columns = self.mixed.groups.shapes[0][0]
        counts = _FINE_NODES if last and self.layout.family.kinked else _NODES
        line, step = np.linspace(-1, 1, counts[columns], retstep=True)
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
        (nodes, step), (centre, reach) = self._nodes(last=True), start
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
