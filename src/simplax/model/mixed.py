"""A regression with group effects: its joint density, and the effects' conditional mode."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Float, PRNGKeyArray

from simplax.model.covariance import Covariance
from simplax.model.elimination import Factor, Roots, factor
from simplax.model.groups import Effects, Groups, Information, Rows, Weights, flatten, pick, times
from simplax.model.layout import Layout
from simplax.model.regression import Regression
from simplax.target import Position, Scalar

_MOST_STEPS = 200
_LAST_STEP, _SETTLED = 1e-10, 1e-24
"""Squared Newton steps, in standard errors: one that is the last to be needed, and one that is not
needed. The outer Hessian differences the gradient, so the mode must be exact."""


class _Search(NamedTuple):
    """Each cluster has its own line search, so that a hard one neither hides nor slows the rest."""

    u: Effects
    height: Float[Array, " clusters"]
    step: Effects
    gain: Float[Array, " clusters"]
    cautious: Array
    """Whether a cluster's Hessian was indefinite at `u`, so that its next step must do without."""
    factor: Any
    done: Array
    steps: Array


def positive(weights: Weights, rows: Any = True) -> Weights:
    """Weights that are sure to give a positive definite precision, in the given rows."""
    return {
        (j, k): jnp.where(rows, jnp.maximum(own, 0) * (j == k), own)
        for (j, k), own in weights.items()
    }


class Mixed(eqx.Module):
    """Its position is the regression's, and then that of each term's covariance."""

    layout: Layout = eqx.field(static=True)
    regression: Regression
    groups: Groups
    covariances: tuple[Covariance, ...]

    def pieces(self, vector: Array) -> list[tuple[Covariance, Array]]:
        """Each term's end of a position or of the values, which may differ in length."""
        ahead = len(vector) - self.layout.dimension
        pairs = zip(self.covariances, self.layout.term_slices, strict=True)
        return [(each, vector[at.start + ahead : at.stop + ahead]) for each, at in pairs]

    def fixed(self, vector: Array) -> Array:
        return vector[: len(self.layout.owners) - self.layout.dimension]

    def by_grouping(self, matrices: list[Array]) -> Roots:
        """A matrix for each term, as a block-diagonal one for each grouping."""
        return tuple(block_diag(*(matrices[k] for k in own)) for own in self.layout.groupings)

    def roots(self, position: Position) -> Roots:
        return self.by_grouping([each.root(own) for each, own in self.pieces(position)])

    def raw(self, effects: Effects) -> Effects:
        """The effects of the columns as the user gave them."""
        return times(self.by_grouping([each.to_raw for each in self.covariances]), effects)

    def predictors(self, position: Position) -> list[Array]:
        """Without the effects."""
        return self.regression.predictors(self.fixed(position))

    def constrain(self, position: Position) -> tuple[Array, Scalar]:
        """The covariances' priors are densities of their positions, and need no Jacobian."""
        values, log_slope = self.regression.constrain(self.fixed(position))
        rest = [each.values(own) for each, own in self.pieces(position)]
        return jnp.concatenate([values, *rest]), log_slope

    def log_prior(self, position: Position) -> Scalar:
        rest = sum(each.log_prior(own) for each, own in self.pieces(position))
        return self.regression.log_prior(self.fixed(position)) + rest

    def position_of(self, values: Array) -> Position:
        rest = [each.position_of(own) for each, own in self.pieces(values)]
        return jnp.concatenate([self.regression.position_of(self.fixed(values)), *rest])

    def log_densities(self, predictors: list[Array], effects: Effects) -> Rows:
        return self.regression.log_densities(self.groups.shifted(predictors, effects))

    def derivatives(
        self, predictors: list[Array], effects: Effects
    ) -> tuple[Rows, dict[int, Rows], Weights]:
        """Each row's log-density, with its scores and weights in the predictors that vary."""
        at = self.groups.shifted(predictors, effects)
        return self.regression.derivatives(at, self.groups.varying)

    def gradient(self, roots: Roots, u: Effects, scores: dict[int, Rows]) -> Effects:
        """Of the joint log-density, in u."""
        return jax.tree.map(jnp.subtract, times(roots, self.groups.collect(scores), True), u)

    def mode(self, predictors: list[Array], roots: Roots, start: Effects) -> tuple[Effects, Factor]:
        """The likeliest u, or NaN if there is none, and the factor of its precision."""
        groups, owners = self.groups, self.groups.cluster_of_levels()

        def where(clusters: Array, new: Effects, old: Effects) -> Effects:
            return jax.tree.map(
                lambda at, a, b: jnp.where(pick(clusters, at), a, b), owners, new, old
            )

        def advance(state: _Search) -> _Search:
            u = jax.tree.map(jnp.add, state.u, state.step)
            logs, scores, weights = self.derivatives(predictors, times(roots, u))
            weights = positive(weights, pick(state.cautious, groups.cluster_of_rows()))
            lower = factor(groups, groups.information(weights), roots)
            half = lower.forward(groups, self.gradient(roots, u, scores))
            height = groups.by_cluster(jax.tree.map(lambda own: -(own**2) / 2, u), logs)
            gain = groups.by_cluster(jax.tree.map(jnp.square, half))
            # So near the mode, the rise is lost in the rounding of the height.
            accept = jnp.isfinite(height) & ((height >= state.height) | (state.gain < 1e-6))
            indefinite = jnp.isnan(gain)
            step = where(indefinite, groups.zeros(), lower.backward(groups, half))
            settled = (gain < _SETTLED) | ((state.gain < _LAST_STEP) & (gain < _LAST_STEP))
            return _Search(
                where(accept, u, state.u),
                jnp.where(accept, height, state.height),
                where(accept, step, jax.tree.map(lambda own: own / 3, state.step)),
                jnp.where(accept, jnp.where(indefinite, 0, gain), state.gain),
                accept & indefinite,
                lower,
                (accept & settled & ~state.cautious).all(),
                state.steps + 1,
            )

        def unfinished(state: _Search) -> Array:
            alive = (state.steps == 0) | jnp.isfinite(state.height).all()
            return alive & ~state.done & (state.steps < _MOST_STEPS)

        far, no = jnp.full(groups.clusters, jnp.inf, float), jnp.zeros(groups.clusters, bool)
        none = dict.fromkeys(
            [(j, k) for j in groups.varying for k in groups.varying],
            jnp.zeros(groups.level[0].shape),
        )
        shapes = jax.eval_shape(lambda: factor(groups, groups.information(none), roots))
        blank = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape), shapes)
        first = _Search(start, -far, groups.zeros(), far, no, blank, no[0], jnp.array(0))
        last = lax.while_loop(unfinished, advance, first)
        return jax.tree.map(lambda own: jnp.where(last.done, own, jnp.nan), last.u), last.factor

    def exact_mode(self, predictors: list[Array], roots: Roots, start: Effects) -> Effects:
        """`mode`, with the derivative that the implicit function theorem gives it.

        One more Newton step moves it nowhere, but has just that derivative.
        """
        u, lower = self.mode(*lax.stop_gradient((predictors, roots, start)))
        _, scores, _ = self.derivatives(predictors, times(roots, u))
        return jax.tree.map(jnp.add, u, lower.solve(self.groups, self.gradient(roots, u, scores)))

    def conditional_variances(self, information: Information, roots: Roots) -> Effects:
        """Of each raw effect. It is the slope of log det H in that effect's own information."""
        groups, to_raw = self.groups, self.by_grouping([each.to_raw for each in self.covariances])

        def log_determinant(extra: Effects) -> Scalar:
            blocks = jax.tree.map(
                lambda t, own: jnp.einsum("ja,jb,jg->abg", t, t, own), to_raw, extra
            )
            return (
                2 * flatten(factor(groups, information, roots, blocks).log_diagonal(groups)).sum()
            )

        return jax.grad(log_determinant)(groups.zeros())

    def simulate(self, key: PRNGKeyArray, position: Position) -> Rows:
        """New effects, and new responses."""
        for_effects, for_rows = jax.random.split(key)
        size = sum(columns * levels for columns, levels in self.groups.shapes)
        u = self.groups.split(jax.random.normal(for_effects, (size,)))
        at = self.groups.shifted(self.predictors(position), times(self.roots(position), u))
        return self.regression.sample(for_rows, at)
