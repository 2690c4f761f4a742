"""The first rung for a target with latent coordinates: two independence samplers take turns.

One renews every cluster's latent coordinates at once, each cluster accepted on its own, so it does
not slow down as clusters are added. The other is the usual first rung, on the global coordinates.
Its importance weights are relative to the density at the mode, with the same latent coordinates.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from simplax import devices, runtime, special, variates
from simplax.inference import proposal as proposals
from simplax.inference.independence import IndependenceChains, metropolis
from simplax.inference.proposal import Proposal
from simplax.inference.rung import Job, block_length, report
from simplax.programs import resident_program
from simplax.target import LatentTarget, log_base_density, log_density

_SHARES, _SCALES = np.array([0.9, 0.07, 0.03]), np.array([1.0, 1.6, 4.0])
"""A cluster's proposal mixes normals of these scales."""
_STEPS_PER_TURN = 4
STUCK = 30
"""A run fails if a cluster refuses this many proposals in a row."""


class States(NamedTuple):
    position: Float[Array, "chains dimension"]
    latent: Float[Array, "chains latent"]
    refusals: Int[Array, "chains clusters"]


class Block(NamedTuple):
    states: States
    draws: Float[Array, "parameters chains steps"]
    latent: Float[Array, "latent chains steps"]
    path: Float[Array, "chains steps dimension"]
    pool: Float[Array, "dimension pool"]
    log_target: Float[Array, " pool"]
    log_weight: Float[Array, " pool"]
    most_refusals: Array


def _renew(
    target: LatentTarget, position: Array, latent: Array, offer: Array, luck: Array
) -> tuple[Array, Array, Array]:
    """One chain's new latent coordinates, which clusters moved, and its log-likelihood."""

    def by_cluster(values: Array) -> Array:
        return jax.ops.segment_sum(values, target.cluster, luck.size)

    def weigh(z: Array) -> tuple[Array, Array]:
        logs = target.log_likelihood(jnp.concatenate([position, z]))
        square, size = by_cluster(z**2), by_cluster(jnp.ones_like(z))
        laws = [
            np.log(share) - size * np.log(scale) - square / (2 * scale**2)
            for share, scale in zip(_SHARES, _SCALES, strict=True)
        ]
        logs = jnp.where(jnp.isfinite(logs), logs, -jnp.inf)
        return logs, logs - jax.nn.logsumexp(jnp.stack(laws), axis=0)

    logs, weights = jax.vmap(weigh)(jnp.stack([latent, offer]))
    moved = special.log(luck) < weights[1] - weights[0]
    return (
        jnp.where(moved[target.cluster], offer, latent),
        moved,
        jnp.where(moved, logs[1], logs[0]).sum(),
    )


def _run(target: LatentTarget, proposal: Proposal, states: States, streams: Any) -> Block:
    chains, dimension = states.position.shape
    clusters, steps = states.refusals.shape[1], block_length(chains)
    turns = steps // _STEPS_PER_TURN
    keys = jax.random.split(runtime.as_key(streams[0]), 3)
    pool = proposals.draw(proposal, keys[0], chains * steps)
    law, luck = variates.open_uniform(keys[1], (2, turns, chains, clusters), float)
    scale = jnp.asarray(_SCALES)[(law[..., None] > np.cumsum(_SHARES[:-1])).sum(axis=-1)]
    offers = jax.random.normal(keys[2], (turns, *states.latent.shape)) * scale[..., target.cluster]
    mode = jnp.broadcast_to(target.start(jnp.array(0))[:dimension], (1, chains, dimension))

    def turn(states: States, inputs: tuple[Array, ...]) -> tuple[States, Any]:
        fresh, offer, luck, number = inputs
        latent, moved, likelihood = jax.vmap(lambda *own: _renew(target, *own))(
            states.position, states.latent, offer, luck
        )

        base = jax.vmap(lambda at: log_base_density(target, at))(
            jnp.hstack([states.position, latent])
        )
        tried = jax.vmap(lambda at: jnp.hstack([at, latent]))(jnp.concatenate([mode, fresh]))
        heights = jax.vmap(jax.vmap(lambda at: log_density(target, at)))(tried)
        log_target = jnp.vstack([base + likelihood, heights[1:]]) - heights[0]
        points = jnp.concatenate([states.position[None], fresh]).reshape(-1, dimension)
        log_weight = log_target.ravel() - proposals.log_density(proposal, points.T)
        # Without a density at the mode to measure them by, the weights hold the chain still.
        log_weight = jnp.nan_to_num(log_weight, nan=-jnp.inf, posinf=-jnp.inf, neginf=-jnp.inf)
        path = points[metropolis(log_weight, streams[1] + number, chains)]
        after = States(path[:, -1], latent, jnp.where(moved, 0, states.refusals + 1))
        found = log_target[1:].ravel(), log_weight[chains:], after.refusals.max()
        return after, (path, latent, *found)

    fresh = pool.T.reshape(turns, _STEPS_PER_TURN, chains, dimension)
    numbers = jnp.arange(turns, dtype=jnp.uint64) << 32
    history: tuple[Array, ...]
    states, history = lax.scan(turn, states, (fresh, offers, luck, numbers))
    path, latent, log_target, log_weight, refusals = history
    path = path.swapaxes(0, 1).reshape(chains, steps, dimension)
    whole = jnp.concatenate([path, latent.swapaxes(0, 1).repeat(_STEPS_PER_TURN, axis=1)], axis=-1)
    draws, effects = report(target, whole)
    return Block(
        states, draws, effects, path, pool, log_target.ravel(), log_weight.ravel(), refusals.max()
    )


@resident_program
def _advance(
    targets: LatentTarget, active: Array, proposal: Proposal, states: States, streams: Any
) -> Block:
    return runtime.each(_run, active, targets, proposal, states, streams)


class AlternatingChains(IndependenceChains):
    _program = _advance
    _least_pilots = 2

    def _first_states(self, job: Job) -> Any:
        targets: Any = job.targets
        size, latent = targets.cluster.shape
        self._refusals = np.zeros(size, int)
        return States._make(
            [
                job.modes.position[:, :1].repeat(job.chains, axis=1),
                np.zeros((size, job.chains, latent)),
                np.zeros((size, job.chains, targets.cluster_count), np.int32),
            ]
        )

    def _step(self, active: np.ndarray, label: str) -> Any:
        block = super()._step(active, label)
        self._refusals = np.maximum(self._refusals, active * devices.fetch(block.most_refusals))
        return block

    def positions(self) -> np.ndarray:
        return devices.fetch(self._latest.path)

    def latent(self) -> np.ndarray:
        return devices.fetch(self._latest.latent)

    def faults(self) -> np.ndarray:
        stuck = self._refusals >= STUCK
        return np.where(stuck, "the proposal does not cover the group effects", super().faults())
