"""Summaries and convergence diagnostics for many sets of chains at once.

R-hat and the effective sample sizes are those of Vehtari et al. (2021), and equal ArviZ's. They
run in NumPy, whose sort is several times faster than XLA's on a CPU.
"""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

_DIRECT_LAGS = (8, 24)
_CACHE_DRAWS = 2**15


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
    step = max(1, _CACHE_DRAWS // (chains * length))
    with np.errstate(all="ignore"):
        parts = [_summarize(halves[at : at + step], level) for at in range(0, len(halves), step)]
    return Statistics(*np.concatenate(parts, axis=1).reshape(-1, *batch))


def _summarize(halves: Float[np.ndarray, "sets halves draws"], level: float) -> np.ndarray:
    sets, count, length = halves.shape
    total = count * length
    # One sort serves the ranks and all quantiles.
    order = _flat_order(halves.reshape(sets, total))
    ordered = halves.take(order)
    tails = (1 - level) / 2, (1 + level) / 2, 0.05, 0.95
    lower, upper, low, high = (sorted_quantile(ordered, p) for p in tails)
    median = (ordered[:, total // 2 - 1] + ordered[:, total // 2]) / 2
    folded = np.abs(ordered - median[:, None])
    fold_order = _flat_order(folded)

    series = np.empty((5, *halves.shape))
    series[0].reshape(-1)[order.take(fold_order)] = _normal_scores(folded.take(fold_order))
    series[1].reshape(-1)[order] = _normal_scores(ordered)
    series[2] = halves
    series[3] = halves <= low[:, None, None]
    series[4] = halves <= high[:, None, None]

    means = series.mean(axis=-1)
    series -= means[..., None]
    within = np.vecdot(series, series).mean(axis=-1) / (length - 1)
    between = means.var(axis=-1, ddof=1)
    pooled = within * (length - 1) / length + between
    rhat = np.sqrt(pooled[:2] / within[:2]).max(axis=0)
    sd = np.sqrt(
        (count * (length - 1) * within[2] + length * (count - 1) * between[2]) / (total - 1)
    )

    times = _correlation_times(
        series[1:].reshape(-1, count, length), within[1:].ravel(), pooled[1:].ravel()
    )
    ess = total / np.maximum(times, 1 / np.log10(total)).reshape(4, sets)
    columns = [sd / np.sqrt(ess[1]), ess[0], ess[2:].min(axis=0), rhat]
    # A NaN among the draws sorts last, so this also catches it.
    moving = (ordered[:, 0] < ordered[:, -1]) & np.isfinite(sd)
    return np.array([means[2].mean(axis=-1), sd, lower, upper, *np.where(moving, columns, np.nan)])


def _flat_order(rows: np.ndarray) -> np.ndarray:
    """Indices into the flattened array that sort each row."""
    order = np.argsort(rows, axis=-1)
    order += rows.shape[1] * np.arange(len(rows))[:, None]
    return order


def sorted_quantile(ordered: np.ndarray, p: float) -> np.ndarray:
    """The p-quantile of each sorted row, by linear interpolation."""
    below, fraction = divmod(p * (ordered.shape[1] - 1), 1)
    low, high = ordered[:, int(below)], ordered[:, int(below) + 1]
    return low + fraction * (high - low)


@functools.lru_cache(maxsize=32)
def _score_table(total: int) -> np.ndarray:
    """Blom's normal scores for the ranks 1, 1.5, 2, ..., total."""
    return ndtri((np.arange(2, 2 * total + 1) / 2 - 3 / 8) / (total + 1 / 4))


def _normal_scores(ordered: np.ndarray) -> np.ndarray:
    """Normal scores of sorted rows. Ties, which Metropolis chains abound in, share a mean rank."""
    total = ordered.shape[1]
    begins = np.ones(ordered.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=begins[:, 1:])
    edges = np.flatnonzero(np.append(begins, True))
    runs = np.diff(edges)
    # A run from place i to j of its row has the table's entry i + j.
    entries = edges[:-1] + edges[1:] - 1
    entries -= entries // (2 * total) * (2 * total)
    return _score_table(total).take(entries).repeat(runs).reshape(ordered.shape)


def _correlation_times(centred: np.ndarray, within: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """Geyer's estimate of the autocorrelation time, computing no more lags than a series needs."""
    sets, count, length = centred.shape
    times = np.empty(sets)
    pending = np.arange(sets)
    most = 2 * ((length - 3) // 2 + 1)
    for lags in (*(lags for lags in _DIRECT_LAGS if lags < most), most):
        sums = _lagged_products(centred, lags)
        rho = 1 - (within[pending, None] - sums / (count * length)) / pooled[pending, None]
        rho[:, 0] = 1
        times[pending], ended = _initial_monotone_sum(rho)
        pending, centred = pending[~ended], centred[~ended]
        if not len(pending):
            break
    return times


def _lagged_products(centred: np.ndarray, lags: int) -> np.ndarray:
    """The sum of x[t] x[t + lag] over all chains, for each lag below `lags`."""
    sets, count, length = centred.shape
    if lags > max(_DIRECT_LAGS):
        power = np.abs(np.fft.rfft(centred, 2 * length)) ** 2
        return np.fft.irfft(power.sum(axis=1))[:, :lags]
    # With zeros between the chains, each lag is one long dot product.
    spaced = np.zeros((sets, count, length + lags))
    spaced[..., :length] = centred
    line = spaced.reshape(sets, -1)
    windows = sliding_window_view(line, line.shape[1] - lags + 1, axis=-1)
    return np.vecdot(windows, windows[:, :1])


def _initial_monotone_sum(rho: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The autocorrelation time, and whether the positive pairs ended within the given lags."""
    pairs = rho[:, ::2] + rho[:, 1::2]
    stop = ~(pairs > 0)
    ended = stop.any(axis=1)
    last = np.where(ended, stop.argmax(axis=1), pairs.shape[1] - 1)
    kept = np.arange(pairs.shape[1]) < last[:, None]
    rows = np.arange(len(rho))
    even = rho[rows, 2 * last]
    extra = np.where(pairs[rows, last] >= 0, even, np.maximum(even, 0))
    return 2 * np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=kept) - 1 + extra, ended
