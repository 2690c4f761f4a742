"""Summaries and convergence diagnostics for many sets of chains at once.

R-hat and the effective sample sizes are those of Vehtari et al. (2021), and equal ArviZ's. The
same code runs in JAX on an accelerator, and in NumPy on a CPU, where XLA's sort is much slower.
Each length of chain is another program, so NumPy also takes what is too little to compile for.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

from simplax import devices, runtime
from simplax.programs import Program

_DIRECT_LAGS = (8, 24)
_CACHE_DRAWS, _HOST_DRAWS, _DEVICE_DRAWS = 2**15, 2**18, 2**22
_LOCATIONS = ("estimate", "lower", "upper")


class Statistics(NamedTuple):
    """One number per set of chains. A diagnostic is NaN where the draws never move."""

    estimate: np.ndarray
    sd: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    mcse: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    rhat: np.ndarray


def summarize(draws: Float[np.ndarray, "*batch chains draws"], level: float = 0.95) -> Statistics:
    """Posterior mean, sd, equal-tailed interval and diagnostics. Chains have an even length."""
    *batch, chains, length = draws.shape
    halves = draws.reshape(-1, 2 * chains, length // 2)
    if runtime.on_cpu() or halves.size <= _HOST_DRAWS:
        step = max(1, _CACHE_DRAWS // (chains * length))
        with np.errstate(all="ignore"):
            starts = range(0, len(halves), step)
            parts = [_summarize(halves[at : at + step], level, np) for at in starts]
    else:
        step = len(devices.local()) * max(1, _DEVICE_DRAWS // (chains * length))
        starts = range(0, len(halves), step)
        parts = [_by_device(halves[at : at + step], step, level) for at in starts]
    return Statistics(*np.concatenate(parts, axis=1).reshape(-1, *batch))


def _by_device(halves: np.ndarray, capacity: int, level: float) -> np.ndarray:
    chunk, centre = runtime.Chunk(np.arange(len(halves)), capacity), np.zeros(len(halves))
    if devices.single():
        # It then loses nothing of a narrow posterior that is far from zero.
        centre = np.nan_to_num(halves[:, 0, 0], posinf=0, neginf=0)
        with np.errstate(invalid="ignore"):
            halves = halves - centre[:, None, None]
    padded = halves if len(halves) == capacity else chunk.select(halves)
    found = chunk.trim(_on_device(padded, chunk.active, level=level))
    return found.T + np.isin(Statistics._fields, _LOCATIONS)[:, None] * centre


@Program
def _on_device(halves: Array, active: Array, level: float) -> Array:
    return runtime.each(lambda own: _summarize(own[None], level, jnp)[:, 0], active, halves)


def _summarize(halves: Float[Any, "sets halves draws"], level: float, xp: Any) -> Any:
    sets, count, length = halves.shape
    total = count * length
    # One sort serves the ranks and all quantiles.
    order = _flat_order(halves.reshape(sets, total), xp)
    ordered = halves.take(order)
    tails = (1 - level) / 2, (1 + level) / 2, 0.05, 0.95
    lower, upper, low, high = (sorted_quantile(ordered, p) for p in tails)
    median = (ordered[:, total // 2 - 1] + ordered[:, total // 2]) / 2
    folded = xp.abs(ordered - median[:, None])
    fold_order = _flat_order(folded, xp)

    scores = (
        _placed(_normal_scores(values, xp), places, xp).reshape(halves.shape)
        for values, places in ((folded.take(fold_order), order.take(fold_order)), (ordered, order))
    )
    series = xp.stack([*scores, halves, *(halves <= end[:, None, None] for end in (low, high))])
    means = series.mean(axis=-1)
    series -= means[..., None]
    within = xp.vecdot(series, series).mean(axis=-1) / (length - 1)
    between = means.var(axis=-1, ddof=1)
    pooled = within * (length - 1) / length + between
    rhat = xp.sqrt(pooled[:2] / within[:2]).max(axis=0)
    sd = xp.sqrt(
        (count * (length - 1) * within[2] + length * (count - 1) * between[2]) / (total - 1)
    )

    times = _correlation_times(
        series[1:].reshape(-1, count, length), within[1:].ravel(), pooled[1:].ravel(), xp
    )
    ess = total / xp.maximum(times, 1 / np.log10(total)).reshape(4, sets)
    columns = xp.stack([sd / xp.sqrt(ess[1]), ess[0], ess[2:].min(axis=0), rhat])
    # A NaN among the draws sorts last, so this also catches it.
    moving = (ordered[:, 0] < ordered[:, -1]) & xp.isfinite(sd)
    return xp.stack([means[2].mean(axis=-1), sd, lower, upper, *xp.where(moving, columns, np.nan)])


def _flat_order(rows: Any, xp: Any) -> Any:
    """Indices into the flattened array that sort each row."""
    order = xp.argsort(rows, axis=-1)
    order += rows.shape[1] * np.arange(len(rows))[:, None]
    return order


def _placed(values: Any, places: Any, xp: Any) -> Any:
    """A flat array with each value in its place."""
    flat = xp.empty(values.size)
    if xp is jnp:
        return flat.at[places].set(values, unique_indices=True)
    flat[places] = values
    return flat


def sorted_quantile(ordered: np.ndarray, p: float) -> np.ndarray:
    """The p-quantile of each sorted row, by linear interpolation."""
    below, fraction = divmod(p * (ordered.shape[1] - 1), 1)
    low, high = ordered[:, int(below)], ordered[:, int(below) + 1]
    return low + fraction * (high - low)


@functools.lru_cache(maxsize=32)
def _score_table(total: int) -> np.ndarray:
    """Blom's normal scores for the ranks 1, 1.5, 2, ..., total."""
    return ndtri((np.arange(2, 2 * total + 1) / 2 - 3 / 8) / (total + 1 / 4))


def _normal_scores(ordered: Any, xp: Any) -> Any:
    """Normal scores of sorted rows. Ties, which Metropolis chains abound in, share a mean rank."""
    sets, total = ordered.shape
    begins = xp.hstack([xp.ones((sets, 1), bool), ordered[:, 1:] != ordered[:, :-1]])
    # A run from place i to j of its row has the table's entry i + j.
    if xp is jnp:
        places = jnp.arange(total)
        first = lax.cummax(jnp.where(begins, places, 0), 1)
        last = lax.cummin(jnp.where(jnp.roll(begins, -1, 1), places, total), 1, reverse=True)
        return devices.constant(_score_table(total))[first + last]
    edges = np.flatnonzero(np.append(begins, True))
    runs = np.diff(edges)
    entries = edges[:-1] + edges[1:] - 1
    entries -= entries // (2 * total) * (2 * total)
    return _score_table(total).take(entries).repeat(runs).reshape(ordered.shape)


def _correlation_times(centred: Any, within: Any, pooled: Any, xp: Any) -> Any:
    """Geyer's estimate of the autocorrelation time. On a CPU, most series need only a few lags."""
    sets, count, length = centred.shape
    most = 2 * ((length - 3) // 2 + 1)

    def up_to(lags: int, series: Any, rows: Any) -> tuple[Any, Any]:
        sums = _lagged_products(series, lags, xp)
        rho = 1 - (within[rows, None] - sums / (count * length)) / pooled[rows, None]
        return _initial_monotone_sum(xp.where(np.arange(lags) == 0, 1, rho), xp)

    if xp is jnp:
        return up_to(most, centred, slice(None))[0]
    times, pending = np.empty(sets), np.arange(sets)
    for lags in (*(lags for lags in _DIRECT_LAGS if lags < most), most):
        times[pending], ended = up_to(lags, centred, pending)
        pending, centred = pending[~ended], centred[~ended]
        if not len(pending):
            break
    return times


def _lagged_products(centred: Any, lags: int, xp: Any) -> Any:
    """The sum of x[t] x[t + lag] over all chains, for each lag below `lags`."""
    sets, count, length = centred.shape
    if lags > max(_DIRECT_LAGS) or xp is jnp:
        power = xp.abs(xp.fft.rfft(centred, 2 * length)) ** 2
        return xp.fft.irfft(power.sum(axis=1))[:, :lags]
    # With zeros between the chains, each lag is one long dot product.
    spaced = np.zeros((sets, count, length + lags))
    spaced[..., :length] = centred
    line = spaced.reshape(sets, -1)
    windows = sliding_window_view(line, line.shape[1] - lags + 1, axis=-1)
    return np.vecdot(windows, windows[:, :1])


def _initial_monotone_sum(rho: Any, xp: Any) -> tuple[Any, Any]:
    """The autocorrelation time, and whether the positive pairs ended within the given lags."""
    pairs = rho[:, ::2] + rho[:, 1::2]
    stop = ~(pairs > 0)
    ended = stop.any(axis=1)
    last = xp.where(ended, stop.argmax(axis=1), pairs.shape[1] - 1)
    kept = np.arange(pairs.shape[1]) < last[:, None]
    rows = np.arange(len(rho))
    even = rho[rows, 2 * last]
    extra = xp.where(pairs[rows, last] >= 0, even, xp.maximum(even, 0))
    falling = lax.cummin(pairs, 1) if xp is jnp else np.minimum.accumulate(pairs, axis=1)
    return 2 * falling.sum(axis=1, where=kept) - 1 + extra, ended
