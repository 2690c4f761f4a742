"""The joint normal law of an ML fit's parameters and its group effects."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from simplax.assess.fitted import normal_steps
from simplax.model.elimination import factor
from simplax.model.groups import flatten, times
from simplax.model.marginal import Marginal
from simplax.outcomes import without_spare
from simplax.programs import Program

_DRAWS = 2048


class NormalLaw(NamedTuple):
    values: Float[np.ndarray, "parameters draws"]
    modes: Float[np.ndarray, " effects"]
    sd: Float[np.ndarray, " effects"]
    """With the uncertainty of the parameters."""
    effects: Float[np.ndarray, "effects draws"]


@Program
def _conditional(target: Marginal, values: Array) -> tuple[Any, ...]:
    """At the estimate: the position and the values' slopes in it, and the effects' conditional
    modes, their slopes and their variances."""
    mixed, groups = target.mixed, target.mixed.groups
    position = target.position_of(values)
    start = target.near_mode(position)

    def modes(at: Array) -> tuple[tuple[Array, Array], Any]:
        roots = mixed.roots(at)
        b = times(roots, mixed.exact_mode(mixed.predictors(at), roots, start))
        return (target.constrain(at)[0], flatten(mixed.raw(b))), b

    (value_slopes, slopes), b = jax.jacfwd(modes, has_aux=True)(position)
    weights = mixed.derivatives(mixed.predictors(position), b)[2]
    return position, value_slopes, flatten(mixed.raw(b)), slopes, groups.information(weights)


@Program
def _scatter(target: Marginal, position: Array, information: Any, steps: Array, z: Array) -> Any:
    """The values at some steps from the estimate, draws of the effects' conditional errors, and
    those errors' exact variances."""
    mixed, groups = target.mixed, target.mixed.groups
    roots = mixed.roots(position)
    lower = factor(groups, information, roots)

    def error(own: Array) -> Array:
        return flatten(mixed.raw(times(roots, lower.backward(groups, groups.split(own)))))

    values = jax.vmap(lambda step: target.constrain(position + step)[0], 1, 1)(steps)
    variances = mixed.conditional_variances(information, roots)
    return values, jax.vmap(error, 1, 1)(z), jnp.maximum(flatten(variances), 0)


def normal_law(
    target: Marginal, counts: np.ndarray, estimate: np.ndarray, covariance: np.ndarray, held: Any
) -> NormalLaw:
    """For one target with `counts` real levels. The `held` parameters do not vary."""
    if target.regression.kinked:
        # At a corner the curvature says nothing of an effect's error.
        target = replace(
            target, mixed=replace(target.mixed, regression=target.regression.blurred(np.ones(())))
        )
    position, value_slopes, modes, slopes, information = _conditional(target, estimate)
    # The law is normal in the position, where an sd of 0 is no edge.
    sizes = np.linalg.norm(value_slopes[~held], axis=1, keepdims=True)
    back = np.linalg.pinv(value_slopes[~held] / sizes, rcond=1e-12) / sizes.T
    covariance = back @ covariance[~held][:, ~held] @ back.T
    steps = normal_steps(covariance, _DRAWS)
    z = np.random.default_rng(1).standard_normal((len(modes), _DRAWS // 2))
    values, errors, variances = _scatter(target, position, information, steps, z)
    sd = np.sqrt(variances + ((slopes @ covariance) * slopes).sum(axis=1))
    effects = modes[:, None] + slopes @ steps + np.hstack([errors, -errors])
    real = (without_spare(target.mixed.groups, counts, own) for own in (modes, sd, effects))
    return NormalLaw(values, *real)
