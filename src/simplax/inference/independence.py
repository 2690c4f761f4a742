"""The first rung: independence Metropolis, which needs no gradient and almost no warm-up.

Proposals do not depend on the state, so the posterior is evaluated at a whole block of them in
one vectorised pass. BlackJAX's kernel then runs the chains over their importance weights.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from simplax import devices, runtime
from simplax.inference import proposal as proposals
from simplax.inference.proposal import Proposal, Tuning
from simplax.inference.rung import Job, block_length
from simplax.programs import Program, resident_program
from simplax.target import Target, log_base_density

WEIGHT_LIMIT = 10.0
"""A run passes only if its largest importance weight is under this multiple of the mean."""
_PILOTS = 3
_TEAM_COORDINATES = 16
"""On a CPU, replicates run in teams with about this many coordinates between them."""


class Points(NamedTuple):
    """Positions, with the reported parameters and the log posterior at each."""

    position: Float[Array, "dimension draws"]
    values: Float[Array, "parameters draws"]
    log_target: Float[Array, " draws"]


class Block(NamedTuple):
    """One call's work. The pool ends in the new proposals, and the chains' states come first."""

    states: Points
    draws: Float[Array, "parameters chains steps"]
    path: Int[Array, "chains steps"]
    pool: Float[Array, "dimension pool"]
    log_target: Float[Array, " pool"]
    log_weight: Float[Array, " pool"]


def _pool(target: Target, states: Points, position: Array, log_likelihood: Array) -> Points:
    values, base = jax.vmap(
        lambda at: (target.constrain(at)[0], log_base_density(target, at)), 1, (1, 0)
    )(position)
    log_target = base + log_likelihood
    fresh = Points(position, values, jnp.where(jnp.isfinite(log_target), log_target, -jnp.inf))
    return jax.tree.map(lambda *both: jnp.concatenate(both, axis=-1), states, fresh)


def metropolis(
    log_weight: Float[Array, " pool"], stream: Array, chains: int
) -> Int[Array, "chains steps"]:
    """Where in the pool each chain is after each step."""
    from blackjax.mcmc import random_walk

    kernel = random_walk.build_irmh()

    def step(
        state: random_walk.RWState, offer: tuple[Array, ...]
    ) -> tuple[random_walk.RWState, Array]:
        # Relative to the proposal, the posterior's density is the weight and the proposal's is 1.
        key, index, weight = offer
        state, _ = kernel(key, state, lambda _: weight, lambda _: index)
        return state, state.position

    index = jnp.arange(log_weight.size, dtype=jnp.int32).reshape(-1, chains)
    weights = log_weight.reshape(-1, chains)
    keys = jax.random.split(runtime.as_key(stream, stepwise=True), index[1:].shape)
    first = random_walk.RWState(index[0], weights[0])
    return lax.scan(jax.vmap(step), first, (keys, index[1:], weights[1:]))[1].T


@resident_program
def _advance(
    targets: Target, active: Array, proposal: Proposal, states: Points, streams: tuple[Array, Array]
) -> Block:
    chains = states.log_target.shape[-1]
    count = chains * block_length(chains)

    def draw(own: Proposal, stream: Array) -> Array:
        return proposals.draw(own, runtime.as_key(stream), count)

    def run(
        target: Target, own: Proposal, before: Points, at: Array, likelihood: Array, stream: Array
    ) -> Block:
        pool = _pool(target, before, at, likelihood)
        log_weight = pool.log_target - proposals.log_density(own, pool.position)
        path = metropolis(log_weight, stream, chains)
        last = jax.tree.map(lambda leaf: leaf[..., path[:, -1]], pool)
        return Block(last, pool.values[:, path], path, pool.position, pool.log_target, log_weight)

    def team(
        targets: Target, active: Array, proposal: Proposal, states: Points, streams: Any
    ) -> Block:
        positions = jax.vmap(draw)(proposal, streams[0])
        likelihood = runtime.each(type(targets).total_log_likelihood, active, targets, positions)
        return jax.vmap(run)(targets, proposal, states, positions, likelihood, streams[1])

    # A few slow replicates then do not keep all the others of their chunk at work.
    share = active.size // devices.shares(active.size)
    usual = runtime.power_of_two_below(max(2, _TEAM_COORDINATES // states.position.shape[1]))
    size = min(share, usual) if runtime.on_cpu() else share
    inputs = targets, active, proposal, states, streams
    teams = jax.tree.map(
        lambda leaf: leaf.reshape(active.size // size, size, *leaf.shape[1:]), inputs
    )
    found = runtime.each(team, teams[1].any(axis=1), *teams)
    return jax.tree.map(lambda leaf: leaf.reshape(active.size, *leaf.shape[2:]), found)


@Program
def _refit(active: Array, proposal: Proposal, *pilot: Array, count: int) -> Tuning:
    fresh = (leaf[..., -count:] for leaf in pilot)
    return runtime.each(proposals.refit, active, proposal, *fresh)


class IndependenceChains:
    _program = _advance
    _least_pilots = 1

    def __init__(self, job: Job, heavy: bool = False) -> None:
        targets, active, modes, streams, chains = job
        self._targets, self._streams = targets, streams
        self._proposal = proposals.around(modes)
        self._blocks = 0
        size = len(active)
        self._states, self._count = self._first_states(job), chains * block_length(chains)
        self._log_largest, self._log_total = np.full((2, size), -np.inf)
        self._pilot_largest, self._proposed = np.zeros((2, size))
        self.efficiency = np.full(size, 0.3)
        for pilot in range(_PILOTS):
            block = self._step(active, f"pilot {pilot}")
            # A mixture over several modes is left as it is: one block only warms the chains up.
            if modes.mass.shape[1] == 1:
                pool = block.pool, block.log_target, block.log_weight
                old: Any = self._proposal, self.efficiency, self._pilot_largest
                tuned = _refit(active, self._proposal, *pool, count=self._count)
                new = runtime.choose(active, tuned, Tuning(*old))
                self._proposal, self.efficiency, self._pilot_largest = new
            if heavy:
                self._proposal = self._proposal._replace(shares=proposals.around(modes).shares)
            light = np.isclose(self._proposal.shares[:, 0], proposals.SHARES[0, 0])
            unsettled = ~light & ((pilot == 0) | ~(self._pilot_largest < WEIGHT_LIMIT / 2))
            active = active & (unsettled | (pilot + 1 < self._least_pilots))
            if not active.any():
                break
        self.efficiency = np.where(self.faults() == "", self.efficiency, 0)

    def _first_states(self, job: Job) -> Any:
        # With no density yet, each chain moves to its first proposal, which disperses them.
        nowhere = np.full(len(job.active), -np.inf)
        first: Any = job.modes.position[:, 0], job.modes.values[:, 0], nowhere
        return jax.tree.map(lambda leaf: leaf[..., None].repeat(job.chains, -1), Points(*first))

    def _step(self, active: np.ndarray, label: str) -> Any:
        """A `Block` with an axis of replicates. It is still on any accelerator."""
        streams = tuple(runtime.streams(self._streams, label, use) for use in ("draw", "accept"))
        block = self._program(self._targets, active, self._proposal, self._states, streams)
        self._states = runtime.choose(active, devices.fetch(block.states), self._states)
        return block

    def advance(self, active: np.ndarray) -> np.ndarray:
        block = self._latest = self._step(active, f"block {self._blocks}")
        self._blocks += 1
        draws, log_weight = devices.fetch((block.draws, block.log_weight))
        log_weight = log_weight[active]
        top = log_weight.max(axis=1)
        with np.errstate(all="ignore"):
            total = np.log(np.exp(log_weight[:, -self._count :] - top[:, None]).sum(axis=1)) + top
            self._log_total[active] = np.logaddexp(self._log_total[active], total)
        self._log_largest[active] = np.maximum(self._log_largest[active], top)
        self._proposed[active] += self._count
        return draws

    def positions(self) -> np.ndarray:
        path, pool = devices.fetch((self._latest.path, self._latest.pool))
        return pool.mT[np.arange(len(path))[:, None, None], path]

    def latent(self) -> np.ndarray:
        return devices.fetch(self._latest.draws)[:, :0]

    def faults(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            largest = np.exp(self._log_largest - self._log_total) * self._proposed
        even = (self._pilot_largest < WEIGHT_LIMIT) & (
            (self._proposed == 0) | (largest < WEIGHT_LIMIT)
        )
        return np.where(even, "", "the proposal does not cover the posterior")
