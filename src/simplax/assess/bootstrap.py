"""The parametric bootstrap: simulate at the MLE and refit, all in batches."""

from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from simplax import inference, runtime
from simplax.assess.fitted import Fitted
from simplax.errors import USABLE, ModelError, whole_number
from simplax.inference import Maxima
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
    return regression.data.working, regression.response, regression.guesses.coefficients


def refits(
    fitted: Fitted, count: int, stream: runtime.Streams
) -> Iterator[tuple[Float[np.ndarray, "resamples rows"], Maxima]]:
    """Simulated responses on the working scale, with their fits, a chunk at a time."""
    fitted.require(False, "A bootstrap")
    if whole_number("resamples", count, 2) > MAX_RESAMPLES:
        raise ModelError(f"resamples is {count:,}, and the limit is {MAX_RESAMPLES:,}.")
    target = runtime.take(fitted.target, 0)
    streams = stream + np.arange(count, dtype=np.uint64)

    def copies(size: int) -> Any:
        return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (size, *leaf.shape)), target)

    def run(chunk: runtime.Chunk) -> tuple[np.ndarray, Maxima]:
        first, drawn = _resample(target, fitted.estimate, chunk.active, chunk.select(streams))
        working, response = chunk.trim(drawn)
        batch = copies(len(working))
        # The MLE takes the place of the first guess. The fit's other starts are kept.
        starts = np.array(batch.regression.guesses.coefficients)
        starts[:, 0] = first
        batch = eqx.tree_at(_changing, batch, (working, response, starts))
        maxima = inference.maximize(batch)
        fitted.outcomes.settle_on_edges(maxima)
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
