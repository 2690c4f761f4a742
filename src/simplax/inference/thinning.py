"""Chains whose steps are cheap and alike, and which keep only one in so many."""

import abc

import numpy as np
from jaxtyping import Float

from simplax import runtime
from simplax.inference.rung import Job

Series = Float[np.ndarray, "replicates values chains steps"]
_CORRELATION = 0.5
"""Warm-up thins until successive draws are about this alike."""
_REVIEW, _SLOW = 8, 8.0
"""After every so many blocks, thinning doubles if so many draws are worth only one."""


@np.errstate(all="ignore")
def _likeness(series: Series) -> np.ndarray:
    """The largest correlation of successive draws, about the mean of all chains."""
    spread = series.var(axis=(2, 3))
    return np.nan_to_num(1 - (np.diff(series) ** 2).mean(axis=(2, 3)) / (2 * spread)).max(axis=1)


class ThinnedChains(abc.ABC):
    def __init__(self, job: Job, most: int) -> None:
        self._job, self._most, self._blocks = job, most, 0
        self.thin, self.efficiency = np.ones(len(job.active), int), np.full(len(job.active), 0.3)
        self._recent: list[Series] = []

    @abc.abstractmethod
    def _step(self, active: np.ndarray, adapt: bool) -> tuple[Series, Series]:
        """The next block's draws, and the series whose mixing sets the thinning."""

    def _streams(self) -> runtime.Streams:
        self._blocks += 1
        return runtime.streams(self._job.streams, "block", self._blocks - 1)

    def _warm_up(self) -> None:
        active = self._job.active
        self._step(active, adapt=True)
        while active.any():
            likeness = np.clip(_likeness(self._step(active, adapt=True)[1]), 1e-3, 0.999)
            self.efficiency[active] = np.maximum((1 - likeness) / (1 + likeness), 0.25)[active]
            wanted = np.log(_CORRELATION) / np.log(likeness)
            active = active & (wanted > 1.3) & (self.thin < self._most) & (self.faults() == "")
            more = np.minimum(np.ceil(self.thin * np.minimum(wanted, 4)), self._most)
            self.thin = np.where(active, more, self.thin).astype(int)

    def advance(self, active: np.ndarray) -> Series:
        draws, watched = self._step(active, adapt=False)
        self._recent.append(watched)
        if len(self._recent) == _REVIEW:
            recent, self._recent = np.stack(self._recent, axis=-2), []
            between = recent.mean(axis=-1).var(axis=(2, 3)) * recent.shape[-1]
            slow = (between > _SLOW * recent.var(axis=(2, 3, 4))).any(axis=1)
            self.thin = np.minimum(self.thin << slow, self._most)
        return draws

    def faults(self) -> np.ndarray:
        return np.full(len(self.thin), "")
