"""What the chain driver needs of a sampler."""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from simplax.inference.modes import Modes
from simplax.runtime import Streams
from simplax.target import LatentTarget, Position, Target

_ROOMY = 2**16


def block_length(chains: int) -> int:
    """Steps per chain in one call of a sampler: about 256 draws in all, and a multiple of 4."""
    return 4 * max(8, -(-64 // chains))


class Job(NamedTuple):
    """A chunk of replicates to be sampled."""

    targets: Target
    active: np.ndarray
    modes: Modes
    streams: Streams
    chains: int


class Chains(Protocol):
    """Warmed-up chains for a chunk of replicates."""

    efficiency: Float[np.ndarray, " replicates"]
    """The effective sample size to expect of each draw; 0 where sampling is pointless."""

    def advance(
        self, active: np.ndarray
    ) -> Float[np.ndarray, "replicates parameters chains block_length"]:
        """The next draws of the reported parameters. A replicate once inactive stays so."""

    def positions(self) -> Float[np.ndarray, "replicates chains block_length dimension"]:
        """The global coordinates behind the latest draws."""

    def latent(self) -> Float[np.ndarray, "replicates values chains block_length"]:
        """The latent values that go with the latest draws of a `LatentTarget`."""

    def faults(self) -> np.ndarray:
        """For each replicate, what the sampler itself has seen go wrong; "" for nothing."""


class Blocks:
    """A chunk's draws so far. One slow replicate makes it keep no more of the others."""

    def __init__(self) -> None:
        self._blocks: list[tuple[np.ndarray, np.ndarray]] = []

    def __len__(self) -> int:
        return len(self._blocks)

    def add(self, draws: np.ndarray, active: np.ndarray) -> None:
        kept = active if 2 * active.sum() < len(active) else np.ones_like(active)
        self._blocks.append((kept.cumsum() - 1, draws if kept.all() else draws[kept]))

    def of(self, rows: np.ndarray) -> Float[np.ndarray, "rows parameters chains draws"]:
        """For replicates that have been active all along."""
        return np.concatenate([draws[place[rows]] for place, draws in self._blocks], axis=-1)


class Rung(Protocol):
    """A sampler of the ladder."""

    @property
    def name(self) -> str: ...

    @property
    def patience(self) -> int:
        """The most draws to spend on each effective one."""

    def suits(self, targets: Target, modes: Modes, reason: np.ndarray) -> np.ndarray | bool:
        """Which replicates "auto" should try it on, given why each has failed so far."""

    def warm_up(self, job: Job) -> Chains: ...


def report(
    target: Target, positions: Float[Array, "chains steps dimension"]
) -> tuple[Array, Array]:
    """The parameters and any latent values of a block, each as (values, chains, steps)."""

    def one(at: Position) -> tuple[Array, Array]:
        latent = target.latent_values(at) if isinstance(target, LatentTarget) else at[:0]
        # Single precision is far inside their Monte Carlo error, and halves their room.
        return target.constrain(at)[0], latent.astype(jnp.float32)

    # Latent values may take as much work space for each draw as the target itself takes.
    size = sum(leaf.size for leaf in jax.tree.leaves(target))
    if isinstance(target, LatentTarget) and size > _ROOMY:
        found = lax.map(jax.vmap(one), positions.swapaxes(0, 1))
        return jax.tree.map(jnp.transpose, found)
    return jax.vmap(jax.vmap(one, 0, 1), 0, 1)(positions)
