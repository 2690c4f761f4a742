"""The upper rungs: jittered HMC and NUTS, on BlackJAX's kernels.

Chains move in coordinates whitened at first by the curvature at their mode. Warm-up runs in
windows; after each, the whitening is refitted and dual averaging of the step size starts again.
Latent coordinates get only a scale each. Warm-up and sampling share one compiled program.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from simplax import runtime
from simplax.inference.modes import Modes
from simplax.inference.rung import Job, block_length, report
from simplax.programs import Program
from simplax.target import LatentTarget, Position, Target, log_density

_MAX_HMC_STEPS = 48


class Whitening(NamedTuple):
    factor: Float[Array, "*chains global global"]
    scales: Float[Array, "*chains latent"]

    def apply(self, steps: Any, xp: Any = jnp) -> Any:
        """To steps of shape (*chains, steps, dimension)."""
        size = self.factor.shape[-1]
        pieces = steps[..., :size] @ self.factor.mT, steps[..., size:] * self.scales[..., None, :]
        return xp.concatenate(pieces, axis=-1)


class Walkers(NamedTuple):
    """The chains of one replicate."""

    position: Float[Array, "chains dimension"]
    whitening: Whitening
    adaptation: Any
    """BlackJAX's dual averaging state. All chains share the step size."""


class Plan(NamedTuple):
    """What one block is to do."""

    scatter: np.float64
    """How many standard deviations to disperse the chains by before it."""
    restart: np.bool_
    adapt: np.bool_
    acceptance: np.float64


class Block(NamedTuple):
    walkers: Walkers
    draws: Float[Array, "parameters chains steps"]
    latent: Float[Array, "values chains steps"]
    whitened: Float[Array, "chains steps dimension"]
    """The path, relative to where the block began."""
    divergences: Array


def _run_block(target: Target, walkers: Walkers, stream: Array, plan: Plan, nuts: bool) -> Block:
    import blackjax
    from blackjax.adaptation.step_size import dual_averaging_adaptation

    chains, dimension = walkers.position.shape
    begin, update, _ = dual_averaging_adaptation(plan.acceptance)
    kernel = (blackjax.nuts if nuts else blackjax.hmc).build_kernel()
    keys = jax.random.split(
        runtime.as_key(stream, stepwise=True), (block_length(chains) + 1, chains + 1)
    )

    def whitened_density(origin: Position, whitening: Whitening) -> Any:
        return lambda at: log_density(target, origin + whitening.apply(at[None])[0])

    def scatter(key: PRNGKeyArray, origin: Position, whitening: Whitening) -> Any:
        # A start outside the posterior's support is pulled in toward the origin.
        def pull_in(carry: tuple[Any, Array]) -> tuple[Any, Array]:
            state = blackjax.hmc.init(carry[0].position / 2, whitened_density(origin, whitening))
            return state, carry[1] + 1

        def outside(carry: tuple[Any, Array]) -> Array:
            state, tries = carry
            return ~jnp.isfinite(state.logdensity + state.logdensity_grad.sum()) & (tries < 60)

        reach = np.where(np.arange(dimension) < whitening.factor.shape[-1], 2, 1)
        offset = reach * plan.scatter * jax.random.normal(key, (dimension,))
        unset = blackjax.mcmc.hmc.HMCState(offset, jnp.full((), -jnp.inf), offset)
        return lax.while_loop(outside, pull_in, (unset, jnp.array(0)))[0]

    def step(carry: tuple[Any, Any], keys: PRNGKeyArray) -> Any:
        states, adaptation = carry
        size = jnp.exp(
            jnp.where(plan.adapt, adaptation.log_step_size, adaptation.log_step_size_avg)
        )
        # A quarter period carries a standard normal to an independent point.
        duration = jax.random.uniform(keys[0], minval=0.25, maxval=0.75) * math.pi
        length = (
            () if nuts else (jnp.clip(jnp.ceil(duration / size), 1, _MAX_HMC_STEPS).astype(int),)
        )

        def move(key: PRNGKeyArray, state: Any, origin: Position, whitening: Whitening) -> Any:
            density = whitened_density(origin, whitening)
            return kernel(key, state, density, size, jnp.ones(dimension), *length)

        states, info = jax.vmap(move)(keys[1:], states, walkers.position, walkers.whitening)
        adaptation = _where(plan.adapt, update(adaptation, info.acceptance_rate.mean()), adaptation)
        return (states, adaptation), (states.position, info.is_divergent)

    states = jax.vmap(scatter)(keys[0, 1:], walkers.position, walkers.whitening)
    adaptation = blackjax.adaptation.step_size.DualAveragingAdaptationState(*walkers.adaptation)
    adaptation = _where(plan.restart, begin(jnp.exp(adaptation.log_step_size_avg)), adaptation)
    history: tuple[Array, Array]
    (_, adaptation), history = lax.scan(step, (states, adaptation), keys[1:])
    path, divergent = history
    whitened = path.swapaxes(0, 1)
    positions = walkers.position[:, None] + walkers.whitening.apply(whitened)
    draws, latent = report(target, positions)
    moved = Walkers(positions[:, -1], walkers.whitening, tuple(adaptation))
    return Block(moved, draws, latent, whitened, divergent.sum())


def _where(condition: Any, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b).astype(b.dtype), new, old)


@Program
def _run_blocks(
    targets: Target, active: Array, walkers: Walkers, streams: Array, plan: Plan, nuts: bool
) -> Block:
    return runtime.each(
        partial(_run_block, plan=plan, nuts=nuts), active, targets, walkers, streams
    )


def _rewhitened(walkers: Any, path: Float[np.ndarray, "replicates chains steps dimension"]) -> Any:
    """The walkers, their whitening corrected by the covariance within chains over one window."""
    replicates, chains, steps, _ = path.shape
    factor, scales = walkers.whitening
    dimension = factor.shape[-1]
    centred = (path - path.mean(axis=2, keepdims=True)).reshape(replicates, chains * steps, -1)
    centred, latent = np.split(centred, [dimension], axis=-1)
    # Latent coordinates are nearly standard already, so their sample variances count for less.
    spread = (np.nan_to_num((latent**2).sum(axis=1), posinf=0) + 200) / (chains * steps + 200)
    covariance = np.nan_to_num(centred.mT @ centred / (chains * (steps - 1)), posinf=0, neginf=0)
    variances = np.diagonal(covariance, axis1=1, axis2=2)[:, None] + 1e-3
    # Correlations from a short window in many dimensions are mostly noise.
    trust = chains * steps / (chains * steps + 10 * dimension)
    root = np.linalg.cholesky(trust * covariance + (1 - trust) * variances * np.eye(dimension))
    return walkers._replace(
        whitening=Whitening(factor @ root[:, None], scales * np.sqrt(spread)[:, None])
    )


class _Chains:
    def __init__(self, rung: "Hamiltonian", job: Job) -> None:
        targets, active, modes, streams, chains = job
        self._rung, self._targets, self._streams = rung, targets, streams
        self._blocks = 0
        size = len(active)
        homes: Any = modes.homes(chains)
        log_step = np.full(size, math.log(0.5))
        adaptation = log_step, log_step, np.ones(size, np.int64), np.zeros(size), log_step
        count = targets.cluster.shape[-1] if isinstance(targets, LatentTarget) else 0
        ones: Any = np.ones((size, chains, count))
        position = np.concatenate([homes.position, 0 * ones], axis=-1)
        first: Any = position, Whitening(homes.curvature.factor, ones), adaptation
        self._walkers: Any = Walkers._make(first)
        self._divergences = np.zeros(size, int)
        self.efficiency = np.full(size, 0.8)
        for window in rung.windows:
            origin, paths = 0.0, []
            for block in range(window):
                paths.append(origin + self._step(active, restart=block == 0, adapt=True).whitened)
                origin = paths[-1][:, :, -1:]
            self._walkers = _rewhitened(self._walkers, np.concatenate(paths, axis=2))
        self._step(active, restart=True, adapt=True)

    def _step(self, active: np.ndarray, restart: bool, adapt: bool) -> Any:
        """A `Block` of NumPy arrays, with an axis of replicates."""
        scatter = np.float64(2 * (self._blocks == 0))
        plan = Plan(scatter, np.bool_(restart), np.bool_(adapt), np.float64(self._rung.acceptance))
        streams = runtime.streams(self._streams, "block", self._blocks)
        nuts = self._rung.name == "nuts"
        block = _run_blocks(self._targets, active, self._walkers, streams, plan, nuts=nuts)
        self._walkers, self._blocks = block.walkers, self._blocks + 1
        return block

    def advance(self, active: np.ndarray) -> np.ndarray:
        before = self._walkers
        block = self._step(active, restart=False, adapt=False)
        self._divergences += active * block.divergences
        self._latest = before, block
        return block.draws

    def positions(self) -> np.ndarray:
        before, block = self._latest
        whole = before.position[:, :, None] + before.whitening.apply(block.whitened, np)
        return whole[..., : before.whitening.factor.shape[-1]]

    def latent(self) -> np.ndarray:
        return self._latest[1].latent

    def faults(self) -> np.ndarray:
        return np.where(self._divergences > 0, "there were divergent transitions", "")


@dataclass(frozen=True)
class Hamiltonian:
    """HMC with a jittered trajectory length, or NUTS."""

    name: str
    patience: int
    windows: tuple[int, ...]
    """The blocks in each warm-up window. One more block settles the step size."""
    acceptance: float

    def suits(self, targets: Target, modes: Modes, reason: np.ndarray) -> np.ndarray | bool:
        return True

    def warm_up(self, job: Job) -> _Chains:
        return _Chains(self, job)
