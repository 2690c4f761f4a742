"""The sampler ladder: run the chains, judge each replicate, and pass the failures up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from simplax import devices, runtime
from simplax.diagnostics import Statistics, summarize
from simplax.errors import ModelError, Status, listed
from simplax.inference.alternating import AlternatingChains
from simplax.inference.hamiltonian import Hamiltonian
from simplax.inference.independence import IndependenceChains
from simplax.inference.methods import MCMC
from simplax.inference.modes import Modes, find_modes, places_for, too_fine, with_latent
from simplax.inference.rung import Blocks, Chains, Job, Rung, block_length
from simplax.inference.stretching import stretch
from simplax.target import IntegratedTarget, LatentTarget, Target

Tidy = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Independence:
    """Independence Metropolis with a heavy-tailed proposal, fitted to the posterior."""

    name: str = "independence"
    patience: int = 25

    def suits(self, targets: Target, modes: Modes, reason: np.ndarray) -> np.ndarray | bool:
        return True

    def warm_up(self, job: Job) -> Chains:
        latent = isinstance(job.targets, LatentTarget)
        return AlternatingChains(job) if latent else IndependenceChains(job)


@dataclass(frozen=True)
class HeavyAlternation(Independence):
    """A second try with latent coordinates, as a pilot seldom sees the long tail of a group sd."""

    def suits(self, targets: Target, modes: Modes, reason: np.ndarray) -> bool:
        return isinstance(targets, LatentTarget)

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
_FELT = 100
"""A mode is counted if leaving it out would show at this ESS."""
MIN_DRAWS = 1024
"""However little is asked for, the checks need this many draws to have any power."""


def plain_search(targets: Target, active: np.ndarray) -> tuple[None, Modes]:
    return None, find_modes(targets, active)


def _search(targets: Target, active: np.ndarray) -> tuple[Target | None, Modes]:
    modes = find_modes(targets, active)
    if isinstance(targets, IntegratedTarget):
        return with_latent(targets, active, modes)
    if targets.funnel:
        stretched = stretch(targets, active, modes)
        return stretched, find_modes(stretched, active)
    return None, modes


@dataclass(frozen=True)
class Ladder:
    """The samplers to try in turn, and the steps around them that a kind of model may change."""

    rungs: Sequence[Rung] = RUNGS
    tidy: Tidy = lambda draws, index: draws
    """Takes the draws of some replicates, with their numbers, before they are judged."""
    search: Callable[[Target, np.ndarray], tuple[Target | None, Modes]] = _search
    """Gives a chunk's modes, and any other targets that are to be sampled in its place."""
    judged: Callable[[Statistics], Statistics] = lambda statistics: statistics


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
    """How many modes hold 1% of the mass, or move the mean by a tenth of an sd."""

    @classmethod
    def unstarted(cls, parameters: int, modes: np.ndarray) -> "Posteriors":
        replicates = len(modes)
        numbers = np.full((len(Statistics._fields), replicates, parameters), np.nan)
        why = "the posterior is not finite at any starting point"
        labels = None, None, Status.UNCONVERGED, why, ""
        draws, latent, status, reason, sampler = (np.empty(replicates, object) for _ in labels)
        draws[:], latent[:], status[:], reason[:], sampler[:] = labels
        return cls(Statistics(*numbers), draws, latent, status, reason, sampler, modes)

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

    def overwrite(self, index: np.ndarray, others: "Posteriors") -> None:
        for column, values in zip(self.statistics, others.statistics, strict=True):
            column[index] = values
        for each in fields(self)[1:]:
            getattr(self, each.name)[index] = getattr(others, each.name)


def sample(
    targets: Target,
    method: MCMC | None = None,
    seed: int | runtime.Streams = 0,
    *,
    level: float = 0.95,
    latent: bool = False,
    ladder: Ladder | None = None,
    progress: runtime.Progress = lambda done: None,
) -> Posteriors:
    """Sample the posterior of each target in a batch.

    `seed` is a number, or one stream per replicate, and `level` is that of the intervals.
    `latent` keeps the draws of latent values. Every replicate leaves a rung before any starts the
    next, so a hard one holds up no other. What float32 fails on is done again in float64.
    """
    method, ladder = method or MCMC(), ladder or Ladder()
    rungs = ladder.rungs
    chosen = [rung for rung in rungs if method.sampler in ("auto", rung.name)]
    if not chosen:
        names = dict.fromkeys(["auto", *(rung.name for rung in rungs)])
        raise ModelError(f"This model has no {method.sampler} sampler. It has {listed(names)}.")
    numbers = np.arange(runtime.batch_size(targets))
    streams = seed if isinstance(seed, np.ndarray) else runtime.streams(numbers, seed)

    def run(own: Any, precision: str, report: runtime.Progress) -> _Ascent:
        tidied = replace(ladder, tidy=lambda draws, index: ladder.tidy(draws, numbers[own][index]))
        with devices.precision(precision):
            some = runtime.take(targets, own)
            ascent = _Ascent(some, method, streams[own], level, latent, tidied, report)
            for rung in chosen:
                list(runtime.parallel(partial(ascent.attempt, rung), ascent.pending(rung)))
        return ascent

    ascent = run(slice(None), method.precision, progress)
    if method.precision == "float32" and len(again := np.flatnonzero(ascent.doubtful())):
        ascent.results.overwrite(again, run(again, "float64", lambda done: None).results)
    ascent.report(numbers, 1)
    return ascent.results


class _Ascent:
    """A batch on its way up the ladder."""

    def __init__(
        self,
        targets: Target,
        method: MCMC,
        streams: runtime.Streams,
        level: float,
        latent: bool,
        ladder: Ladder,
        progress: runtime.Progress,
    ) -> None:
        self.targets, self.method, self.streams = targets, method, streams
        self.level, self.latent, self.ladder, self.progress = level, latent, ladder, progress

        def search(chunk: runtime.Chunk) -> tuple[Target | None, Modes]:
            return chunk.trim(ladder.search(chunk.load(targets), chunk.active))

        exact, found = zip(*runtime.parallel(search, runtime.chunks(targets)), strict=True)
        if exact[0] is not None:
            self.targets = runtime.join(exact)
        most = max(part.mass.shape[1] for part in found)
        self.modes = runtime.join(part.first(most) for part in found)
        felt = self.modes.matter(_FELT).sum(axis=1)
        self.results = Posteriors.unstarted(self.modes.values.shape[-1], felt)
        count = self.modes.found
        self.places = (count > 0) * places_for(count)
        self._reported = np.zeros(len(count))

    def pending(self, rung: Rung) -> list[runtime.Chunk]:
        """The replicates that have not passed yet and suit a rung, gathered into new chunks."""
        suits = rung.suits(self.targets, self.modes, self.results.reason)
        places = np.where(self.results.status == Status.OK, 0, self.places * suits)
        groups = (np.flatnonzero(places == count) for count in np.unique(places[places > 0]))
        return [chunk for group in groups for chunk in runtime.chunks(self.targets, group)]

    def doubtful(self) -> np.ndarray:
        """Which replicates have failed, or are too fine for float32."""
        found, modes = self.results.statistics, self.modes
        blurred = too_fine(found.estimate, found.sd)
        blurred |= too_fine(modes.position[:, 0], modes.curvature.conditional_sd[:, 0])
        return blurred | (self.results.status != Status.OK)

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
        active, blocks = chunk.active.copy(), Blocks()
        latent: list[list[np.ndarray]] = [[] for _ in chunk.index]
        visits, matter = np.zeros(modes.mass.shape), modes.matter(method.ess)
        while active.any():
            blocks.add(chains.advance(active), active)
            for row in np.flatnonzero(active & self.latent):
                latent[row].append(chains.latent()[row].copy())
            self.report(chunk.index, 0.9 * chunk.trim(np.minimum(len(blocks) / due, 1)))
            visits += modes.visits(chains.positions()) if visits.shape[1] > 1 else per_block
            faults = chains.faults()
            rows = np.flatnonzero(active & ((due <= len(blocks)) | (faults != "")))
            if not len(rows):
                continue
            draws = self.ladder.tidy(blocks.of(rows), chunk.index[rows])
            statistics = summarize(draws, self.level)
            owed = matter * np.maximum(MIN_VISITS, len(blocks) * per_block * modes.mass / 10)
            unvisited = (owed / np.maximum(visits, 1)).max(axis=1)
            shortfall, reason = _judge(self.ladder.judged(statistics), unvisited[rows], method)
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
