"""A NumPyro model as a target."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpyro import handlers

from simplax import runtime
from simplax.model.outline import (
    Arrays,
    Outline,
    Sites,
    Terms,
    free_value,
    joined,
    split,
    starting_value,
    trace,
)
from simplax.model.quickening import quickened
from simplax.target import Expansion, Position, Scalar, Target, expand, log_density

_NECK = 1e12
"""A climb that ends unconverged, at a curvature above this, has run down a funnel."""
_CELLS = 2**14


class Traced(Target):
    """Latent sites make the prior. Observed sites and factors make the likelihood."""

    outline: Outline = eqx.field(static=True)
    data: Arrays

    @property
    def workspace(self) -> int:
        return 8 * self.outline.dimension**2

    def terms(self, position: Position) -> Terms:
        return self.outline.evaluate(self.data, position)

    def log_likelihood(self, position: Position) -> Float[Array, " rows"]:
        return self.terms(position).log_likelihood

    def log_prior(self, position: Position) -> Scalar:
        return self.terms(position).log_prior

    def constrain(self, position: Position) -> tuple[Array, Scalar]:
        return self.terms(position)[:2]

    def position_of(self, values: Array) -> Position:
        model = handlers.substitute(self.outline.model, split(self.outline.reported, values))
        return self._position(trace(model, self.data))

    def _position(self, sites: Sites) -> Position:
        free = self.outline.free
        return joined(free, {site.name: free_value(sites[site.name]) for site in free})

    def start_count(self) -> int:
        return self.outline.starts

    def start(self, index: Int[Array, ""]) -> Position:
        """Zero on the real line, then a point near it, and then draws from the prior."""
        key = jax.random.fold_in(runtime.as_key(jnp.zeros(2, jnp.uint32), stepwise=True), index)
        drawing = partial(starting_value, 2.0 ** (index % 8))
        model = handlers.substitute(handlers.seed(self.outline.model, key), substitute_fn=drawing)
        far = self._position(trace(model, self.data))
        return jnp.where(index < 2, index * jax.random.uniform(key, far.shape, minval=-1), far)

    def settled(self, index: Int[Array, ""], peak: Any) -> Any:
        """A climb that has not converged has met a corner, or has run down a funnel's neck.

        At a corner the Hessian is useless, so the width along each axis is found by trial. A neck
        holds no mass, and the first start stands in for it in case there is no other mode.
        """

        def by_trial() -> Any:
            neck = ~(jnp.abs(jnp.diagonal(peak.precision)) < _NECK).all()
            position = jnp.where(neck, 0, peak.position)
            widths = 2.0 ** jnp.arange(-24, 24)

            def width(axis: Position) -> Array:
                points = position + jnp.outer(jnp.hstack([0, widths, -widths]), axis)
                heights = jax.vmap(partial(log_density, self))(points)
                drop = heights[0] - heights[1:].reshape(2, -1).max(axis=0)
                return jnp.stack([widths[jnp.argmax((drop > 0.5).at[-1].set(True))], heights[0]])

            sd, height = jax.lax.map(width, jnp.eye(position.size)).T
            height = jnp.where(neck, jnp.where(index == 0, height[0] - 1e4, -jnp.inf), height[0])
            return peak._replace(position=position, height=height, precision=jnp.diag(sd**-2))

        return jax.lax.cond(peak.converged | ~jnp.isfinite(peak.height), lambda: peak, by_trial)

    def on_boundary(self, position: Position, precision: Array) -> Bool[Array, ""]:
        """Toward an edge, each Newton step flattens the likelihood, as it does not at a peak."""

        def advance(at: Position, _: None) -> tuple[Position, tuple[Position, Array]]:
            _value, gradient, hessian = self.expand_log_likelihood(at)
            step = jnp.linalg.solve(precision, gradient)
            return at + step, (step, -hessian)

        (step, _), curvatures = jax.lax.scan(advance, position, length=2)[1]
        here, beyond = curvatures @ step @ step
        return (here > 0) & (beyond < 0.7 * here)

    def total_log_likelihood(self, positions: Float[Array, "dimension draws"]) -> Array:
        # A few draws at a time meet all rows, so that the work stays in the cache.
        rows = sum(site.size for site in self.outline.observed)
        most = runtime.power_of_two_below(max(_CELLS // rows, 1))
        width = math.gcd(positions.shape[1], most) if runtime.on_cpu() else positions.shape[1]
        blocks = positions.reshape(len(positions), -1, width).swapaxes(0, 1)
        return jax.lax.map(partial(quickened, super().total_log_likelihood), blocks).ravel()

    def expand_log_likelihood(self, position: Position) -> Expansion:
        return quickened(partial(expand, self.summed_log_likelihood), position)

    def generate(self, key: PRNGKeyArray, given: Mapping[str, Any]) -> tuple[Array, Arrays]:
        """The reported values and new responses. What is not `given` is drawn from its prior."""
        responses = self.outline.responses

        def respond(site: Mapping[str, Any]) -> Array | None:
            if site["name"] not in responses:
                return None
            law = site["fn"]
            rows = jnp.shape(site["value"])[: jnp.ndim(site["value"]) - law.event_dim]
            own = jax.random.fold_in(key, 1 + list(responses).index(site["name"]))
            return law.expand(jnp.broadcast_shapes(rows, law.batch_shape)).sample(own)

        model = handlers.seed(self.outline.model, jax.random.fold_in(key, 0))
        model = handlers.substitute(handlers.substitute(model, dict(given)), substitute_fn=respond)
        values = {name: site["value"] for name, site in trace(model, self.data).items()}
        drawn = {argument: values[site] for site, argument in responses.items()}
        return joined(self.outline.reported, values), drawn
