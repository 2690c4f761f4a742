"""A mixed model as a target for MCMC, in coordinates that have no funnel.

One quadratic expansion of the likelihood, at an *anchor*, gives the effects a conditional mean m
and a precision L L' at any global parameters. The latent coordinates are z = L'(u - m). So they
are centred where the data decide, and not centred where the prior does. Likewise the coefficients
that compete with the effects are measured in their own conditional sd.

This only changes variables. The density is exact, however poor the expansion.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from simplax import special
from simplax.model.elimination import Factor, Roots, factor
from simplax.model.groups import Effects, Information, flatten, times
from simplax.model.mixed import Mixed, positive
from simplax.target import LatentTarget, Position, Scalar


class _Quadratic(NamedTuple):
    """The log-likelihood near the anchor, in the effects b and the coefficients."""

    coefficients: Float[Array, " coefficients"]
    score: Effects
    pull: Effects
    """The information times the anchor's effects."""
    information: Information
    cross: Effects
    """With a first axis of coefficients."""
    own: Float[Array, " coefficients"]
    """The diagonal of the coefficients' information."""
    sharpening: Float[Array, " coefficients"]
    """How the log of the location's weights moves with each coefficient."""


class _Given(NamedTuple):
    """All that the global coordinates decide."""

    position: Position
    log_slope: Scalar
    roots: Roots
    lower: Factor
    mean: Effects
    """L'm."""


def _stretched(mixed: Mixed) -> np.ndarray:
    """The coefficients of the predictors that have effects, unless a prior has mapped them."""
    layout, narrowed = mixed.regression.layout, mixed.regression.coding.priors.narrowed
    return np.flatnonzero(np.isin(layout.owners, mixed.groups.varying) & ~np.array(narrowed))


class Whitened(LatentTarget):
    """Its "rows" are the clusters of each clone in turn, and hold the effects' prior."""

    mixed: Mixed
    anchor: Position
    quadratic: _Quadratic
    prior_precision: Float[Array, " stretched"]
    anchor_precision: Float[Array, " stretched"]
    clones: Int[Array, ""]
    capacity: int = eqx.field(static=True)

    def _sharpened(self, position: Position) -> tuple[Roots, Effects, Array, Factor]:
        """The roots, the factor on each column's weights and each coefficient's, and L."""
        mixed, quadratic, groups = self.mixed, self.quadratic, self.mixed.groups
        change = mixed.regression.coding.decode(mixed.fixed(position))[0] - quadratic.coefficients
        half = jnp.exp(jnp.clip((quadratic.sharpening * change).sum(), -20, 20) / 2)
        count = mixed.layout.family.locations
        halves = tuple(jnp.where(np.array(own) < count, half, 1)[:, None] for own in groups.parts)
        roots = mixed.roots(position)
        lower = factor(groups, quadratic.information, jax.tree.map(jnp.multiply, halves, roots))
        each = jnp.where(mixed.regression.layout.owners < count, half**2, 1)
        return roots, jax.tree.map(jnp.square, halves), each, lower

    def _precision(self, roots: Roots, each: Array, lower: Factor) -> Array:
        """Of each stretched coefficient, once the effects are integrated out."""
        groups, which = self.mixed.groups, _stretched(self.mixed)

        def explained(cross: Effects) -> Scalar:
            return (flatten(lower.forward(groups, times(roots, cross, True))) ** 2).sum()

        lost = jax.vmap(explained)(jax.tree.map(lambda own: own[which], self.quadratic.cross))
        whole = each[which] * self.quadratic.own[which]
        left = jnp.maximum(whole - each[which] ** 2 * lost, 1e-12 * whole)
        return self.clones * left + self.prior_precision

    @jax.jit
    def _given(self, position: Position) -> _Given:
        mixed, quadratic, which = self.mixed, self.quadratic, _stretched(self.mixed)
        roots, factors, each, lower = self._sharpened(position)
        stretch = jnp.sqrt(self.anchor_precision / self._precision(roots, each, lower))
        position = position.at[which].add((stretch - 1) * (position - self.anchor)[which])
        change = mixed.regression.coding.decode(mixed.fixed(position))[0] - quadratic.coefficients
        score = jax.tree.map(
            lambda at, pull, scale, cross: (
                at + scale * pull - jnp.tensordot(each * change, cross, 1)
            ),
            quadratic.score,
            quadratic.pull,
            factors,
            quadratic.cross,
        )
        mean = lower.forward(mixed.groups, times(roots, score, True))
        return _Given(position, special.log(stretch).sum(), roots, lower, mean)

    def from_integrated(self, position: Position) -> tuple[Position, Position]:
        roots, _, each, lower = self._sharpened(position)
        shrink = jnp.sqrt(self._precision(roots, each, lower) / self.anchor_precision)
        slopes = jnp.ones_like(position).at[_stretched(self.mixed)].set(shrink)
        return self.anchor + slopes * (position - self.anchor), slopes

    def _u(self, given: _Given, z: Array) -> Effects:
        groups = self.mixed.groups
        return given.lower.backward(groups, jax.tree.map(jnp.add, given.mean, groups.split(z)))

    def _over_clones(self, position: Position, reduce: Any) -> Array:
        """`reduce` of a term for each effect and one for each row, in every clone."""
        mixed, given = self.mixed, self._given(position[: self.anchor.size])
        predictors, logs = mixed.predictors(given.position), given.lower.log_diagonal(mixed.groups)

        def real(z: Array) -> tuple[Effects, Array]:
            u = self._u(given, z)
            own = jax.tree.map(lambda a, b: -(a**2) / 2 - b, u, logs)
            return own, mixed.log_densities(predictors, times(given.roots, u))

        def spare(z: Array) -> tuple[Effects, Array]:
            return mixed.groups.split(-(z**2) / 2), jnp.zeros(mixed.groups.level[0].shape)

        def clone(inputs: tuple[Array, Array]) -> Array:
            # The branch also keeps XLA from fusing the sum into the kernel, which then runs
            # without vectors and takes five times as long.
            return reduce(*lax.cond(inputs[0] < self.clones, real, spare, inputs[1]))

        latent = position[self.anchor.size :].reshape(self.capacity, -1)
        return lax.map(clone, (jnp.arange(self.capacity), latent)).ravel()

    def log_likelihood(self, position: Position) -> Float[Array, " clusters"]:
        return self._over_clones(position, self.mixed.groups.by_cluster)

    def summed_log_likelihood(self, position: Position) -> Scalar:
        return self._over_clones(
            position, lambda *terms: sum(leaf.sum() for leaf in jax.tree.leaves(terms))
        ).sum()

    def log_prior(self, position: Position) -> Scalar:
        return self.mixed.log_prior(self._given(position[: self.anchor.size]).position)

    def constrain(self, position: Position) -> tuple[Array, Scalar]:
        given = self._given(position[: self.anchor.size])
        values, log_slope = self.mixed.constrain(given.position)
        return values, log_slope + given.log_slope

    def latent_values(self, position: Position) -> Array:
        if self.capacity > 1:
            return jnp.zeros(0)
        given = self._given(position[: self.anchor.size])
        u = self._u(given, position[self.anchor.size :])
        return flatten(self.mixed.raw(times(given.roots, u)))

    def start(self, index: Int[Array, ""]) -> Position:
        return jnp.concatenate([self.anchor, jnp.zeros(self.cluster.size)])


def _expand(mixed: Mixed, anchor: Position) -> _Quadratic:
    groups, regression, layout = mixed.groups, mixed.regression, mixed.regression.layout
    predictors, roots, varying = mixed.predictors(anchor), mixed.roots(anchor), groups.varying
    b = jax.tree.map(jnp.nan_to_num, times(roots, mixed.mode(predictors, roots, groups.zeros())[0]))
    parts = range(len(predictors))
    _, scores, weights = regression.derivatives(groups.shifted(predictors, b), parts)
    # Among the predictors that vary, the weights must give a precision at every covariance.
    weights = {**weights, **positive({(j, k): weights[j, k] for j in varying for k in varying})}
    shifts = groups.shifted([jnp.zeros(()) for _ in parts], b)
    designs = [design.columns for design in regression.data.designs]

    def cross(part: int) -> Effects:
        return jax.vmap(lambda x: groups.collect({k: weights[k, part] * x for k in varying}))(
            designs[part]
        )

    steady = max(varying) < layout.family.locations
    sharpening = [
        steady * part.canonical * part.parameter.sharpness * (columns @ regression.row_weights)
        for part, columns in zip(layout.parts, designs, strict=True)
    ]
    return _Quadratic(
        regression.coding.decode(mixed.fixed(anchor))[0],
        groups.collect(scores),
        groups.collect({k: weights[k, k] * shifts[k] for k in varying}),
        groups.information(weights),
        jax.tree.map(lambda *pieces: jnp.concatenate(pieces), *map(cross, parts)),
        jnp.concatenate([designs[k] ** 2 @ weights[k, k] for k in parts]),
        jnp.concatenate(sharpening),
    )


def whiten(mixed: Mixed, anchor: Position, clones: Array, capacity: int) -> Whitened:
    groups, which = mixed.groups, _stretched(mixed)
    bend = -jnp.diagonal(jax.hessian(mixed.regression.log_prior)(mixed.fixed(anchor)))
    least = mixed.regression.defaults.sd**-2
    prior = jnp.fmax(bend, least)[which]
    owners = groups.cluster_of_levels()
    cluster = flatten(
        jax.tree.map(lambda own, at: 0 * own.astype(at.dtype) + at, groups.zeros(), owners)
    )
    cluster = (
        cluster + groups.clusters * jnp.arange(capacity, dtype=cluster.dtype)[:, None]
    ).ravel()
    count, quadratic = capacity * groups.clusters, _expand(mixed, anchor)
    exact = replace(mixed, regression=mixed.regression.blurred(None))
    target = Whitened(cluster, count, exact, anchor, quadratic, prior, prior, clones, capacity)
    roots, _, each, lower = target._sharpened(anchor)
    return eqx.tree_at(lambda t: t.anchor_precision, target, target._precision(roots, each, lower))
