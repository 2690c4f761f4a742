"""The sampler ladder: run the chains, judge each replicate, and pass the failures up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from simplax import runtime
from simplax.diagnostics import Statistics, summarize
from simplax.errors import Status
from simplax.inference.alternating import AlternatingChains
from simplax.inference.hamiltonian import Hamiltonian
from simplax.inference.independence import IndependenceChains
from simplax.inference.methods import MCMC
from simplax.inference.modes import Modes, find_modes, places_for, with_latent
from simplax.inference.rung import Chains, Job, Rung, block_length
from simplax.target import IntegratedTarget, LatentTarget, Target


@dataclass(frozen=True)
class Independence:
    """Independence Metropolis with a heavy-tailed proposal, fitted to the posterior."""

    name: str = "independence"
    patience: int = 25

    def warm_up(self, job: Job) -> Chains:
        latent = isinstance(job.targets, LatentTarget)
        return AlternatingChains(job) if latent else IndependenceChains(job)


@dataclass(frozen=True)
class HeavyAlternation(Independence):
    """A second try with latent coordinates, as a pilot seldom sees the long tail of a group sd."""

    def warm_up(self, job: Job) -> Chains:
        return AlternatingChains(job, heavy=True)


RUNGS: tuple[Rung, ...] = (
    Independence(),
    HeavyAlternation(),
    Hamiltonian("hmc", patience=8, windows=(1, 1), acceptance=0.85),
    Hamiltonian("nuts", patience=20, windows=(1, 1, 2, 4), acceptance=0.9),
    Hamiltonian("nuts", patience=20, windows=(1, 1, 2, 4, 6), acceptance=0.99),
)
RHAT_LIMIT = 1.01
TAIL_SHARE = 0.5
"""The tail ESS must reach this share of the bulk ESS that was asked for."""
MIN_VISITS = 10
"""A mode that matters needs this many draws, and a tenth of what its Laplace mass predicts."""
MIN_DRAWS = 1024
"""However little is asked for, the checks need this many draws to have any power."""


@dataclass(frozen=True)
class Posteriors:
    """The MCMC fit of each replicate. A failed one holds the draws of its last attempt."""

    statistics: Statistics
    """Arrays of shape (replicates, parameters)."""
    draws: np.ndarray
    """For each replicate, an array of shape (parameters, chains, draws), or None."""
    latent: np.ndarray
    """Likewise for the values of any latent coordinates, if they were asked for."""
    status: np.ndarray
    reason: np.ndarray
    """Why the status is not `ok`."""
    sampler: np.ndarray
    modes: np.ndarray
    """How many modes were found."""

    @classmethod
    def unstarted(cls, modes: Modes) -> "Posteriors":
        replicates, _, parameters = modes.values.shape
        numbers = np.full((len(Statistics._fields), replicates, parameters), np.nan)
        why = "the posterior is not finite at any starting point"
        labels = None, None, Status.UNCONVERGED, why, ""
        draws, latent, status, reason, sampler = (np.empty(replicates, object) for _ in labels)
        draws[:], latent[:], status[:], reason[:], sampler[:] = labels
        return cls(Statistics(*numbers), draws, latent, status, reason, sampler, modes.found)

    def record(
        self,
        index: np.ndarray,
        sampler: str,
        draws: np.ndarray,
        statistics: Statistics,
        reason: np.ndarray,
    ) -> None:
        for column, values in zip(self.statistics, statistics, strict=True):
            column[index] = values
        self.draws[index] = np.fromiter(draws, object, len(draws))
        self.reason[index], self.sampler[index] = reason, sampler
        self.status[index[reason == ""]] = Status.OK


def sample(
    targets: Target,
    method: MCMC | None = None,
    seed: int | runtime.Streams = 0,
    *,
    level: float = 0.95,
    latent: bool = False,
    rungs: Sequence[Rung] = RUNGS,
    progress: runtime.Progress = lambda done: None,
) -> Posteriors:
    """Sample the posterior of each target in a batch.

    `seed` is a number, or one stream per replicate, and `level` is that of the intervals.
    `latent` keeps the draws of latent values. Every replicate leaves a rung before any starts the
    next, so a hard one holds up no other.
    """
    numbers = np.arange(runtime.batch_size(targets))
    streams = seed if isinstance(seed, np.ndarray) else runtime.streams(numbers, seed)
    climb = _Climb(targets, method or MCMC(), streams, level, latent, progress)
    for rung in rungs:
        suits = isinstance(climb.targets, LatentTarget) or not isinstance(rung, HeavyAlternation)
        if suits and climb.method.sampler in ("auto", rung.name):
            list(runtime.parallel(partial(climb.attempt, rung), climb.pending()))
    climb.report(numbers, 1)
    return climb.results


class _Climb:
    """A batch on its way up the ladder."""

    def __init__(
        self,
        targets: Target,
        method: MCMC,
        streams: runtime.Streams,
        level: float,
        latent: bool,
        progress: runtime.Progress,
    ) -> None:
        self.targets, self.method, self.streams = targets, method, streams
        self.level, self.latent, self.progress = level, latent, progress

        def search(chunk: runtime.Chunk) -> tuple[Target | None, Modes]:
            own = chunk.load(targets)
            modes = find_modes(own, chunk.active)
            if isinstance(own, IntegratedTarget):
                return chunk.trim(with_latent(own, chunk.active, modes))
            return None, chunk.trim(modes)

        exact, found = zip(*runtime.parallel(search, runtime.chunks(targets)), strict=True)
        if isinstance(targets, IntegratedTarget):
            self.targets = runtime.join(exact)
        most = max(part.mass.shape[1] for part in found)
        self.modes = runtime.join(part.first(most) for part in found)
        self.results = Posteriors.unstarted(self.modes)
        count = self.modes.found
        self.places = (count > 0) * places_for(count)
        self._reported = np.zeros(len(count))

    def pending(self) -> list[runtime.Chunk]:
        """The replicates that have not passed yet, gathered into new chunks."""
        places = np.where(self.results.status == Status.OK, 0, self.places)
        groups = (np.flatnonzero(places == count) for count in np.unique(places[places > 0]))
        return [chunk for group in groups for chunk in runtime.chunks(self.targets, group)]

    def report(self, index: np.ndarray, share: np.ndarray | float) -> None:
        """Say that these replicates are at least `share` finished."""
        gain = np.maximum(share - self._reported[index], 0)
        self._reported[index] += gain
        self.progress(float(gain.sum()))

    def attempt(self, rung: Rung, chunk: runtime.Chunk) -> None:
        """Draw blocks until each replicate of the chunk has passed or failed, and record which."""
        method = self.method
        modes = chunk.select(self.modes).first(self.places[chunk.index[0]])
        streams = runtime.streams(chunk.select(self.streams), repr(rung))
        chains = rung.warm_up(
            Job(chunk.load(self.targets), chunk.active, modes, streams, method.chains)
        )

        per_block = method.chains * block_length(method.chains)
        least = -(-MIN_DRAWS // per_block)
        most = max(least, -(-rung.patience * max(method.ess, 1000) // per_block))
        # An estimated ESS is noisy and the smallest of several counts, hence the margins.
        wanted = 1.25 * method.ess / np.where(chains.efficiency > 0, chains.efficiency, np.inf)
        due = np.clip(np.ceil(wanted / per_block), least, most)
        active, blocks = chunk.active.copy(), []
        latent: list[list[np.ndarray]] = [[] for _ in chunk.index]
        visits, matter = np.zeros(modes.mass.shape), modes.matter(method.ess)
        while active.any():
            blocks.append(chunk.trim(chains.advance(active)))
            for row in np.flatnonzero(active & self.latent):
                latent[row].append(chains.latent()[row].copy())
            self.report(chunk.index, 0.9 * chunk.trim(np.minimum(len(blocks) / due, 1)))
            visits += modes.visits(chains.positions()) if visits.shape[1] > 1 else per_block
            faults = chains.faults()
            rows = np.flatnonzero(active & ((due <= len(blocks)) | (faults != "")))
            if not len(rows):
                continue
            draws = np.concatenate([block[rows] for block in blocks], axis=-1)
            statistics = summarize(draws, self.level)
            owed = matter * np.maximum(MIN_VISITS, len(blocks) * per_block * modes.mass / 10)
            unvisited = (owed / np.maximum(visits, 1)).max(axis=1)
            shortfall, reason = _judge(statistics, unvisited[rows], method)
            hopeful = (
                (faults[rows] == "") & (len(blocks) < most) & (len(blocks) * shortfall < 3 * most)
            )
            done = (reason == "") | ~hopeful
            growth = 1.1 * np.clip(np.nan_to_num(shortfall), 1, 3)
            due[rows] = np.minimum(np.ceil(len(blocks) * growth), most)
            active[rows[done]] = False
            reason = np.where(faults[rows] != "", faults[rows], reason)
            index = chunk.index[rows[done]]
            self.results.record(index, rung.name, *runtime.take((draws, statistics, reason), done))
            for row in rows[done & self.latent]:
                self.results.latent[chunk.index[row]] = np.concatenate(latent[row], axis=-1)
                latent[row].clear()
            self.report(index[reason[done] == ""], 1)


def _judge(
    statistics: Statistics, unvisited: np.ndarray, method: MCMC
) -> tuple[np.ndarray, np.ndarray]:
    """By what factor each replicate's draws fall short, and the check that it fails, if any."""
    bulk = method.ess / statistics.ess_bulk.min(axis=1)
    tail = TAIL_SHARE * method.ess / statistics.ess_tail.min(axis=1)
    rhat = (statistics.rhat.max(axis=1) - 1) / (RHAT_LIMIT - 1)
    shortfall = np.max([bulk, tail, rhat, unvisited], axis=0)
    checks = {
        "the chains do not move": np.isnan(shortfall),
        f"R-hat is {RHAT_LIMIT} or more": rhat >= 1,
        "the chains miss a mode": unvisited > 1,
        "the bulk ESS is too low": bulk > 1,
        "the tail ESS is too low": tail > 1,
    }
    return shortfall, np.select(list(checks.values()), list(checks), "")
