"""The independence sampler's proposal, and how it is fitted to a posterior.

Around each mode the proposal mixes three laws: a normal, a t on 4 degrees of freedom, and a
defensive t on 2 degrees of freedom at three times the scale. The closer a posterior is to
normal, the more of the mixture is normal; the two heavy laws never leave it.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from simplax import devices, special, variates
from simplax.inference.modes import Modes

Positions = Float[Array, "dimension draws"]

SHARES = np.array([[0.85, 0.10, 0.05], [0.50, 0.40, 0.10], [0.0, 0.85, 0.15]])
"""The shares of the three laws in a light, a middling and a heavy proposal."""
_PILOT_WEIGHT_LIMITS = (2.5, 3.5, np.inf)
"""Each is allowed if no pilot draw would have a weight above this multiple of the mean."""
_WIDE = 3.0


class Proposal(NamedTuple):
    centre: Float[Array, "modes dimension"]
    factor: Float[Array, "modes dimension dimension"]
    whitener: Float[Array, "modes dimension dimension"]
    log_volume: Float[Array, " modes"]
    weight: Float[Array, " modes"]
    shares: Float[Array, "3"]


def around(modes: Modes) -> Proposal:
    """For each replicate, the heavy proposal on its Laplace approximations."""
    held = modes.mass > 0
    # Laplace masses can be far off, so a tenth of the draws is spread evenly.
    weight = 0.9 * modes.mass + 0.1 * held / held.sum(axis=1, keepdims=True)
    fields = modes.position, *modes.curvature[:3], weight, np.tile(SHARES[-1], (len(held), 1))
    return Proposal(*fields)  # type: ignore[arg-type]


def draw(proposal: Proposal, key: PRNGKeyArray, count: int) -> Positions:
    modes, dimension = proposal.centre.shape
    uniforms = variates.open_uniform(key, (dimension + 3 + (modes > 1), count), float)
    normal = math.sqrt(2) * lax.erf_inv(2 * uniforms[:dimension] - 1)
    law, first, second = uniforms[dimension : dimension + 3]
    # Chi-squared on 2k degrees of freedom is -2 log of a product of k uniforms.
    wide = law > 1 - proposal.shares[2]
    chi = -special.log(jnp.where(wide, first, first * second)) * jnp.where(wide, _WIDE**-2, 0.5)
    standard = normal * jnp.where(law < proposal.shares[0], 1, lax.rsqrt(chi))
    candidates = proposal.centre[..., None] + proposal.factor @ standard
    if modes == 1:
        return candidates[0]
    edges = jnp.cumsum(proposal.weight)
    chosen = (uniforms[-1] * edges[-1] > edges[:-1, None]).sum(axis=0)
    return jnp.take_along_axis(candidates, chosen[None, None], axis=0)[0]


def log_density(proposal: Proposal, positions: Positions) -> Float[Array, " draws"]:
    standard = proposal.whitener @ (positions - proposal.centre[..., None])
    logs = _log_mixture((standard**2).sum(axis=1), proposal.shares, len(positions))
    logs += (special.log(proposal.weight) - proposal.log_volume)[:, None]
    return logs[0] if len(logs) == 1 else jax.nn.logsumexp(logs, axis=0)


def _log_normal(square: Array, dimension: int) -> Array:
    return -(square + dimension * special.LOG_2PI) / 2


def _log_student(square: Array, dimension: int, df: int, scale: float) -> Array:
    power = (df + dimension) / 2
    constant = math.lgamma(power) - math.lgamma(df / 2)
    constant -= dimension / 2 * math.log(df * math.pi * scale**2)
    return constant - power * special.log1p(square / (df * scale**2))


def _log_mixture(square: Array, shares: Array, dimension: int) -> Array:
    """The log-density of the three laws together, at a squared distance from the centre."""
    normal = _log_normal(square, dimension)
    core, wide = _log_student(square, dimension, 4, 1), _log_student(square, dimension, 2, _WIDE)
    top = jnp.maximum(core, wide)
    parts = (
        share * jnp.exp(law - top) for share, law in zip(shares, (normal, core, wide), strict=True)
    )
    return top + special.log(sum(parts))


class Tuning(NamedTuple):
    """A refitted proposal, and what the pilot draws say about it."""

    proposal: Proposal
    efficiency: Float[Array, ""]
    """The effective sample size to expect of each draw."""
    largest_weight: Float[Array, ""]


def refit(proposal: Proposal, positions: Positions, log_target: Array, log_weight: Array) -> Tuning:
    """Match a one-mode proposal to weighted pilot draws, and choose how heavy it must be."""
    dimension, count = positions.shape
    standard = proposal.whitener[0] @ (positions - proposal.centre[0, :, None])
    square = (standard**2).sum(axis=0)
    weights = jax.nn.softmax(log_weight)
    capped = jnp.minimum(weights, 1 / math.sqrt(count))
    # The same draws, weighted toward a standard normal, have known moments. Subtracting them
    # removes the sampling noise for a posterior that the current fit already matches.
    reference = jax.nn.softmax(-square / 2 - _log_mixture(square, proposal.shares, dimension))
    excess = capped / capped.sum() - reference
    shift = _shrunk(standard @ excess, excess**2 @ square)
    stretch = _shrunk((standard * excess) @ standard.T, excess**2 @ square**2)
    root = lax.linalg.cholesky(jnp.eye(dimension) + stretch - jnp.outer(shift, shift))
    valid = jnp.isfinite(root).all()
    root, shift = jnp.where(valid, root, jnp.eye(dimension)), jnp.where(valid, shift, 0)
    inverse = lax.linalg.triangular_solve(root, jnp.eye(dimension), left_side=True, lower=True)
    log_volume = proposal.log_volume + special.log(jnp.diagonal(root)).sum()

    square = ((inverse @ (standard - shift[:, None])) ** 2).sum(axis=0)
    candidates = _log_mixture(square, jnp.asarray(SHARES.T[..., None]), dimension) - log_volume
    log_evidence = jax.nn.logsumexp(log_weight) - math.log(count)
    ratios = jnp.exp(log_target - log_evidence - candidates)
    largest = ratios.max(axis=1)
    choice = jnp.argmax(largest <= jnp.array(_PILOT_WEIGHT_LIMITS))
    # A chain stays at a draw for about max(1, weight) steps.
    holding = jnp.maximum(ratios[choice], 1) @ weights
    tuned = Proposal(
        proposal.centre + proposal.factor @ shift,
        proposal.factor @ root,
        inverse @ proposal.whitener,
        log_volume,
        proposal.weight,
        devices.constant(SHARES)[choice],
    )
    return Tuning(tuned, 1 / (2 * holding - 1), largest[choice])


def _shrunk(change: Array, noise: Array) -> Array:
    """James and Stein's shrinkage of an estimated change toward none."""
    return change * jnp.maximum(0, 1 - noise / ((change**2).sum() + 1e-30))
