"""A mixed model as a target, with its effects integrated out."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from simplax.model import quadrature
from simplax.model.elimination import factor
from simplax.model.groups import Effects, times
from simplax.model.layout import Layout
from simplax.model.mixed import Mixed
from simplax.model.quadrature import Rule
from simplax.model.regression import Regression
from simplax.model.whitened import Whitened, whiten
from simplax.target import Expansion, IntegratedTarget, Position, Scalar

_STEP = 1e-6


class Marginal(IntegratedTarget):
    """Its "rows" are the clusters."""

    mixed: Mixed
    axes: Float[Array, "dimension dimension"]
    """Upper triangular. Its columns are steps that each move a predictor by about its noise."""
    clones: Int[Array, ""]
    rule: Rule = eqx.field(static=True, default=Rule())
    capacity: int = eqx.field(static=True, default=1)
    """The most clones."""

    @property
    def layout(self) -> Layout:
        return self.mixed.layout

    @property
    def regression(self) -> Regression:
        return self.mixed.regression

    def _integrate(self, position: Position, start: Effects) -> tuple[Array, Effects]:
        mixed, groups = self.mixed, self.mixed.groups
        predictors, roots = mixed.predictors(position), mixed.roots(position)
        u = mixed.exact_mode(predictors, roots, start)
        logs, _, weights = mixed.derivatives(predictors, times(roots, u))
        lower = factor(groups, groups.information(weights), roots)
        if self.rule.name == "laplace":
            own = jax.tree.map(lambda a, b: -(a**2) / 2 - b, u, lower.log_diagonal(groups))
            clusters = groups.by_cluster(own, logs)
        else:
            clusters = quadrature.integrate(
                self.rule,
                groups,
                u,
                lower,
                lambda at: mixed.log_densities(predictors, times(roots, at)),
            )
        # The last cluster has no rows, and its integral is 1.
        return self.clones * clusters[:-1], u

    def _first_state(self, position: Position) -> Effects:
        """What `_integrate` starts from. It returns a better start for nearby positions."""
        return self.mixed.groups.zeros()

    def near_mode(self, position: Position) -> Effects:
        """Where a search for the likeliest effects should start."""
        return self.mixed.groups.zeros()

    def log_likelihood(self, position: Position) -> Float[Array, " clusters"]:
        return self._integrate(position, self._first_state(position))[0]

    def total_log_likelihood(self, positions: Float[Array, "dimension draws"]) -> Array:
        return lax.map(lambda at: self.log_likelihood(at).sum(), positions.T)

    def expand_log_likelihood(self, position: Position) -> Expansion:
        # The gradient is exact. Differencing it needs no fourth derivatives, and compiles once.
        def total(at: Position, start: Effects) -> tuple[Scalar, Effects]:
            clusters, u = self._integrate(at, start)
            return clusters.sum(), u

        def probe(start: Effects, move: tuple[Array, Array]) -> tuple[Effects, Any]:
            (value, u), slope = jax.value_and_grad(total, has_aux=True)(position + move[1], start)
            return jax.tree.map(lambda a, b: jnp.where(move[0], a, b), u, start), (value, slope)

        steps = _STEP * jnp.vstack([jnp.zeros_like(position), self.axes.T])
        first = jnp.arange(len(steps)) == 0
        values, slopes = lax.scan(probe, self._first_state(position), (first, steps))[1]
        along = (slopes[1:] - slopes[0]) @ self.axes / _STEP
        back = jax.scipy.linalg.solve_triangular(self.axes, jnp.eye(position.size))
        return Expansion(values[0], slopes[0], back.T @ (along + along.T) @ back / 2)

    @property
    def longest_step(self) -> np.ndarray | None:
        own, terms = self.regression.longest_step, self.layout.dimension - len(self.layout.owners)
        return own if own is None else np.append(own, [np.inf] * terms)

    def flatness_error(self) -> Scalar:
        collinearity = (self.axes**2).sum(axis=0) / jnp.diagonal(self.axes) ** 2
        return 1e-5 / collinearity.max()

    def log_prior(self, position: Position) -> Scalar:
        return self.mixed.log_prior(position)

    def constrain(self, position: Position) -> tuple[Array, Scalar]:
        return self.mixed.constrain(position)

    def straightened(self, position: Position) -> Array:
        own = self.regression.straightened(self.mixed.fixed(position))
        return jnp.concatenate([own, self.constrain(position)[0][own.size :]])

    def position_of(self, values: Array) -> Position:
        return self.mixed.position_of(values)

    def _covariance_starts(self) -> Float[Array, "starts parameters"]:
        """The guess, and then a prior's peak for each term alone and for all together."""
        guesses = [each.guess() for each in self.mixed.covariances]
        peaks = {k: each.prior_peak() for k, each in enumerate(self.mixed.covariances)}
        moves = [{k: peak} for k, peak in peaks.items() if peak is not None]
        filled = {
            k: jnp.where(jnp.isnan(p), guesses[k], p) for move in moves for k, p in move.items()
        }
        together = [filled] * (len(moves) > 1)
        return jnp.stack(
            [
                jnp.concatenate([move.get(k, guess) for k, guess in enumerate(guesses)])
                for move in [{}, *moves, *together]
            ]
        )

    def start_count(self) -> Int[Array, ""]:
        return self.regression.start_count() + len(self._covariance_starts()) - 1

    def start(self, index: Int[Array, ""]) -> Position:
        covariances = self._covariance_starts()
        fixed = self.regression.start(jnp.maximum(index - len(covariances) + 1, 0))
        return jnp.concatenate([fixed, covariances[jnp.where(index < len(covariances), index, 0)]])

    def simulate(self, key: PRNGKeyArray, position: Position) -> Float[Array, " rows"]:
        return self.mixed.simulate(key, position)

    def on_boundary(self, position: Position, precision: Array) -> Bool[Array, ""]:
        mixed = self.mixed
        edges = [each.on_boundary(own) for each, own in mixed.pieces(position)]
        return jnp.array(
            [*edges, mixed.regression.on_boundary(mixed.fixed(position), precision)]
        ).any()

    def cloned(self, clones: Any, capacity: int) -> "Marginal":
        return replace(self, clones=clones, capacity=capacity)

    def with_latent(self, anchor: Position) -> Whitened:
        return whiten(self.mixed, anchor, self.clones, self.capacity)
