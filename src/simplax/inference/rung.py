"""What the chain driver needs of a sampler."""

from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from simplax.inference.modes import Modes
from simplax.runtime import Streams
from simplax.target import Target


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


class Rung(Protocol):
    """A sampler of the ladder."""

    @property
    def name(self) -> str: ...

    @property
    def patience(self) -> int:
        """The most draws to spend on each effective one."""

    def warm_up(self, job: Job) -> Chains: ...
