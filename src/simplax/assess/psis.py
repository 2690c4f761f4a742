"""Leave-one-out cross-validation by Pareto smoothed importance sampling, for many rows at once.

The method is that of Vehtari, Gelman and Gabry (2017), with the generalised Pareto fit of Zhang
and Stephens (2009). It runs in NumPy, whose partition is several times faster than XLA's sort.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

_SHORTEST_TAIL = 5
# The estimate of k is pulled towards 0.5 with the weight of ten draws.
_PRIOR_K, _PRIOR_DRAWS = 0.5, 10
# A log likelihood that moves by less than this over the draws moves by rounding alone.
_CONSTANT_RANGE = 1e-12
# More factors at a time would often leave the range of a float.
_FACTORS_PER_LOG = 32


class LeaveOneOut(NamedTuple):
    """Each row's log predictive density given the other rows, and the shape k of its weights' tail.

    k is infinite where the tail cannot be fitted: it has under five draws, or a quarter of it ties
    with its threshold, or one draw outweighs the rest beyond floating point. Such a row keeps its
    raw weights. k is NaN for a row that is constant over the draws, whose `elpd` is exact.
    """

    lppd: Float[np.ndarray, " rows"]
    """The density given all rows, which the weights yield cheaply. Not finite if one underflows."""
    elpd: Float[np.ndarray, " rows"]
    pareto_k: Float[np.ndarray, " rows"]


def pareto_limit(draws: int) -> float:
    """The largest k at which this many draws are trusted: min(1 - 1/log10(draws), 0.7).

    >>> pareto_limit(100), pareto_limit(4000)
    (0.5, 0.7)
    """
    return min(1 - 1 / math.log10(draws), 0.7) if draws > 1 else -math.inf


def leave_one_out(
    log_likelihood: Float[np.ndarray, "rows draws"], efficiency: float
) -> LeaveOneOut:
    """PSIS-LOO: elpd = log(sum_s w_s f_s / sum_s w_s), where f_s is a row's likelihood at draw s.

    The raw weights are 1/f_s. The largest min(S/5, 3 sqrt(S/efficiency)) of the S weights are
    replaced by the quantiles of a generalised Pareto distribution fitted to them. `efficiency` is
    the effective sample size divided by S.

    >>> leave_one_out(np.full((1, 100), -2.0), efficiency=1.0).elpd
    array([-2.])
    """
    if not efficiency > 0:
        raise ValueError(f"efficiency is {efficiency}; give a positive number, or 1 if unknown")
    log_weights = np.negative(log_likelihood, dtype=float, order="C")
    draws = log_weights.shape[1]
    length = int(min(draws / 5, 3 * math.sqrt(draws / efficiency)))
    body = draws - length
    # A raw weight times its likelihood is 1, so which draw holds which weight is never needed.
    log_weights.partition(body - 1, axis=1)
    top = np.sort(log_weights[:, body - 1 :], axis=1)
    largest = top[:, -1].copy()

    with np.errstate(all="ignore"):
        constant = largest - top[:, 0] < _CONSTANT_RANGE
        constant[constant] = np.ptp(log_weights[constant], axis=1) < _CONSTANT_RANGE
        top -= largest[:, None]
        log_weights -= largest[:, None]
        weights = np.exp(log_weights, out=log_weights)
        body_weight = weights[:, :body].sum(axis=1)
        lppd = np.log(np.reciprocal(weights, out=weights).mean(axis=1)) - largest
        threshold, raw = top[:, :1], top[:, 1:]
        smoothed, pareto_k = _smooth(raw, threshold)

        # Smoothing may raise a weight by more than a float holds, so the gains are shifted.
        gains = np.log(smoothed) - raw
        gains[np.isinf(pareto_k)] = 0
        shift = gains.max(axis=1, initial=0)
        weighted = body * np.exp(-shift) + np.exp(gains - shift[:, None]).sum(axis=1)
        elpd = np.log(weighted / (body_weight + smoothed.sum(axis=1))) + shift - largest
    elpd[largest == np.inf] = -np.inf
    pareto_k[constant | np.isnan(largest)] = np.nan
    return LeaveOneOut(lppd, elpd, pareto_k)


def _smooth(
    log_tail: Float[np.ndarray, "rows tail"], log_threshold: Float[np.ndarray, "rows 1"]
) -> tuple[Float[np.ndarray, "rows tail"], Float[np.ndarray, " rows"]]:
    """Smoothed weights and k, from ascending log weights that end at 0."""
    rows, length = log_tail.shape
    tail = np.exp(log_tail)
    if length < _SHORTEST_TAIL:
        return tail, np.full(rows, np.inf)
    excess = -tail * np.expm1(log_threshold - log_tail)
    shape, scale = _fit_pareto(excess)
    shape = (length * shape + _PRIOR_DRAWS * _PRIOR_K) / (length + _PRIOR_DRAWS)

    exponential = -np.log1p(-(np.arange(length) + 0.5) / length)
    quantiles = np.expm1(shape[:, None] * exponential) / shape[:, None]
    quantiles[shape == 0] = exponential
    # No smoothed weight may exceed the largest raw one.
    smoothed = np.minimum(np.exp(log_threshold) + scale[:, None] * quantiles, 1)
    failed = ~np.isfinite(shape)
    smoothed[failed], shape[failed] = tail[failed], np.inf
    return smoothed, shape


def _fit_pareto(
    excess: Float[np.ndarray, "rows tail"],
) -> tuple[Float[np.ndarray, " rows"], Float[np.ndarray, " rows"]]:
    """Shape k and scale sigma of each ascending row; NaN where its first quartile is 0.

    Given the slope k/sigma, the likelihood is greatest at k = mean log(1 + slope * excess). The
    slope is averaged over a grid, with that profile likelihood as the weight.
    """
    length = excess.shape[1]
    points = 30 + math.isqrt(length)
    quartile = excess[:, (length + 2) // 4 - 1]
    steps = np.sqrt(points / (np.arange(points) + 0.5)) - 1
    slopes = steps[:, None] / (3 * quartile) - 1 / excess[:, -1]
    shapes = _profile_shapes(slopes, excess)
    # Ties can put a slope at exactly 0, where the distribution is the exponential.
    scales = np.where(slopes == 0, excess.mean(axis=1), shapes / slopes)
    profile = -length * (np.log(scales) + shapes)
    weights = np.exp(profile - profile.max(axis=0))
    slope = (weights / weights.sum(axis=0) * slopes).sum(axis=0)
    shape = np.log1p(slope[:, None] * excess).mean(axis=1)
    return shape, shape / slope


def _profile_shapes(
    slopes: Float[np.ndarray, "points rows"], excess: Float[np.ndarray, "rows tail"]
) -> Float[np.ndarray, "points rows"]:
    """The mean of log(1 + slope * excess) over the tail, with one logarithm for many factors."""
    length = excess.shape[1]
    columns, inverses = np.ascontiguousarray(excess.T)[:, None], 1 / slopes
    total = length * np.log(np.abs(slopes))
    for at in range(0, length, _FACTORS_PER_LOG):
        product = np.abs((columns[at : at + _FACTORS_PER_LOG] + inverses).prod(axis=0))
        total += np.log(np.where(product > 1e-300, product, np.nan))
    # A product underflows in a very heavy tail, and loses the digits of a slope near 0.
    point, row = np.nonzero(~np.isfinite(total) | (np.abs(total) < 1e-3 * length))
    total[point, row] = np.log1p(slopes[point, row, None] * excess[row]).sum(axis=1)
    return total / length
