"""The parametric bootstrap: simulate at the MLE and refit, all in batches."""

from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from simplax import edges, inference, runtime
from simplax.assess.fitted import Fitted
from simplax.errors import USABLE, ModelError, whole_number
from simplax.inference import Maxima
from simplax.inference.modes import HOPELESS, summits
from simplax.mixture.relabel import aligned
from simplax.programs import Program

MAX_RESAMPLES = 10**6


@Program
def _resample(target: Any, values: Array, active: Array, streams: Array) -> Any:
    position = target.position_of(values)

    def one(stream: Array) -> Any:
        working = target.simulate(runtime.as_key(stream), position)
        return working, target.layout.family.encode(working)

    return target.regression.guess_at(position), runtime.each(one, active, streams)


def _changing(target: Any) -> tuple[Any, ...]:
    regression = target.regression
    return regression.data.working, regression.response, *regression.guesses[:2]


def _hopeful_starts(fitted: Fitted) -> np.ndarray:
    """Which guesses have not led the fit to a summit far below its maximum.

    Data drawn at the maximum favour such a summit even less, and the climbs to it are the longest.
    """
    (chunk,) = runtime.chunks(fitted.target)
    found = summits(chunk.load(fitted.target), chunk.active, posterior=False)
    heights = np.array([summit.peak.height[0] for summit in found])
    top = fitted.outcomes.loglik[fitted.index] + fitted.outcomes.datasets.log_stretch[fitted.index]
    tried = np.flatnonzero(fitted.target.regression.guesses.useful[0])[: len(heights)]
    return np.union1d(0, tried[~(np.isfinite(heights) & (heights < top - HOPELESS))])


def refits(
    fitted: Fitted, count: int, stream: runtime.Streams
) -> Iterator[tuple[Float[np.ndarray, "resamples rows"], Maxima]]:
    """Simulated responses on the working scale, with their fits, a chunk at a time."""
    fitted.require(False, "A bootstrap")
    if whole_number("resamples", count, 2) > MAX_RESAMPLES:
        raise ModelError(f"resamples is {count:,}, and the limit is {MAX_RESAMPLES:,}.")
    target, hopeful = runtime.take(fitted.target, 0), _hopeful_starts(fitted)
    streams = stream + np.arange(count, dtype=np.uint64)

    def copies(size: int) -> Any:
        return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (size, *leaf.shape)), target)

    def run(chunk: runtime.Chunk) -> tuple[np.ndarray, Maxima]:
        first, drawn = _resample(target, fitted.estimate, chunk.active, chunk.select(streams))
        working, response = chunk.trim(drawn)
        batch = copies(len(working))
        guesses, useful, _ = batch.regression.guesses
        starts = guesses[:, np.resize(hopeful, useful.shape[1])]
        # The MLE takes the place of the first guess.
        starts[:, 0] = first
        useful = np.broadcast_to(np.arange(useful.shape[1]) < len(hopeful), useful.shape)
        batch = eqx.tree_at(_changing, batch, (working, response, starts, useful))
        maxima = inference.maximize(batch)
        edges.settle(fitted.coder, maxima)
        return working[:, : len(fitted.working)], maxima

    return runtime.parallel(run, runtime.chunks(copies(count)))


def bootstrap(fitted: Fitted, count: int, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The estimates and the status of each resample."""
    found = refits(fitted, count, fitted.stream(seed, "bootstrap"))
    estimates, status = runtime.join((maxima.estimate, maxima.status) for _, maxima in found)
    if components := fitted.coder.components:
        used = np.isin(status.astype(str), USABLE)
        estimates[used] = aligned(components.layout, estimates[used].T, fitted.estimate).T
    return estimates, status
