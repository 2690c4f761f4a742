"""The convergence tests of Geweke (1992) and of Heidelberger and Welch (1983), for many chains.

Both measure a chain's mean against S0, its spectral density at zero. S0 comes from an
autoregression, and the windows are rounded to whole draws, as in the R package coda.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import gamma, kv

_FEWEST_DRAWS = 20
_SIGNIFICANCE = 0.05
_RELATIVE_HALFWIDTH = 0.1
# The Cramér-von Mises cdf is 0 or 1 to double precision outside this range. Inside it, the terms
# after these are below 1e-20.
_CRAMER_RANGE, _CRAMER_TERMS = (1e-3, 8.0), 14


class HeidelbergerWelch(NamedTuple):
    """One value per chain. `start` draws were dropped, and the other fields describe the rest.

    A chain that never passes has the `start` and `p_value` of the last attempt, a NaN `halfwidth`
    and is not `precise`. `p_value` is NaN where the second half never moves.
    """

    stationary: Bool[np.ndarray, "*batch"]
    start: Int[np.ndarray, "*batch"]
    p_value: Float[np.ndarray, "*batch"]
    halfwidth: Float[np.ndarray, "*batch"]
    precise: Bool[np.ndarray, "*batch"]


def geweke(chains: Float[np.ndarray, "*batch draws"]) -> Float[np.ndarray, "*batch"]:
    """z = (mean_A - mean_B) / sqrt(S0_A/n_A + S0_B/n_B), for the first tenth A and last half B.

    z is close to standard normal for a long stationary chain, and NaN for one that never moves.
    In a short, correlated chain S0_A is underestimated, so |z| exceeds 1.96 more often than 5%.

    >>> noise = np.random.default_rng(0).normal(size=1000)
    >>> np.abs(geweke(np.array([noise, noise + np.linspace(0, 1, 1000)]))) < 1.96
    array([ True, False])
    """
    rows = _as_rows(chains)
    with np.errstate(all="ignore"):
        # Without this shift, rounding would give the windows of a frozen chain different means.
        rows = rows - rows[:, -1:]
        early = rows[:, : 1 + math.ceil((rows.shape[1] - 1) / 10)]
        late = _second_half(rows)
        variance = sum(_spectrum_at_zero(part) / part.shape[1] for part in (early, late))
        z = (early.mean(axis=1) - late.mean(axis=1)) / np.sqrt(variance)
    return z.reshape(np.shape(chains)[:-1])


def heidelberger_welch(chains: Float[np.ndarray, "*batch draws"]) -> HeidelbergerWelch:
    """Drop 0%, 10%, ..., 50% of each chain until the rest passes a test of stationarity at 5%.

    For the n draws kept, B_t = (sum of the first t - t mean) / sqrt(n S0), with S0 from the second
    half of the whole chain, and mean(B_t^2) has the Cramér-von Mises distribution. The mean is
    `precise` if `halfwidth` = 1.96 sqrt(S0/n), with S0 from the draws kept, is under 0.1 |mean|.

    >>> chain = np.random.default_rng(0).normal(5, 1, size=1000)
    >>> chain[:150] += 3
    >>> test = heidelberger_welch(chain)
    >>> bool(test.stationary), int(test.start), bool(test.precise)
    (True, 200, True)
    """
    rows = _as_rows(chains)
    count, draws = rows.shape
    stationary, precise = np.zeros((2, count), bool)
    p_value, halfwidth = np.full((2, count), np.nan)
    start = np.zeros(count, int)
    with np.errstate(all="ignore"):
        spectrum = _spectrum_at_zero(_second_half(rows))
        spectrum[spectrum == 0] = np.nan
        for tenths in range(6):
            pending = np.flatnonzero(~stationary)
            start[pending] = dropped = math.ceil(tenths * draws / 10)
            kept, length = rows[pending, dropped:], draws - dropped
            mean = kept.mean(axis=1)
            bridge = np.cumsum(kept - mean[:, None], axis=1)
            statistic = np.vecdot(bridge, bridge) / (length**2 * spectrum[pending])
            p_value[pending] = 1 - cramer_von_mises_cdf(statistic)

            passes = p_value[pending] > _SIGNIFICANCE
            passed = pending[passes]
            stationary[passed] = True
            halfwidth[passed] = 1.96 * np.sqrt(_spectrum_at_zero(kept[passes]) / length)
            precise[passed] = halfwidth[passed] < _RELATIVE_HALFWIDTH * np.abs(mean[passes])
    fields = stationary, start, p_value, halfwidth, precise
    return HeidelbergerWelch(*(field.reshape(np.shape(chains)[:-1]) for field in fields))


def cramer_von_mises_cdf(x: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch"]:
    """The cdf of the integral of a squared Brownian bridge (Anderson and Darling 1952).

    F(x) = sum_j Gamma(j + 1/2) sqrt(4j + 1) / (j! pi^1.5 sqrt(x)) exp(-u) K_(1/4)(u), where
    u = (4j + 1)^2 / (16 x). The absolute error is below 1e-13.
    """
    # Any fixed number of terms falls back to 0 as x grows, which would pass the worst chains.
    x = np.clip(x, *_CRAMER_RANGE)
    j = np.arange(_CRAMER_TERMS)
    u = (4 * j + 1) ** 2 / (16 * x[..., None])
    terms = gamma(j + 0.5) / gamma(j + 1) * np.sqrt(4 * j + 1) * np.exp(-u) * kv(0.25, u)
    return np.minimum(terms.sum(axis=-1) / np.sqrt(np.pi**3 * x), 1)


def _as_rows(chains: Float[np.ndarray, "*batch draws"]) -> Float[np.ndarray, "chains draws"]:
    chains = np.atleast_1d(np.asarray(chains, float))
    draws = chains.shape[-1]
    if draws < _FEWEST_DRAWS:
        raise ValueError(
            f"a chain has {draws} draws on the last axis; these tests need {_FEWEST_DRAWS} or more"
        )
    return chains.reshape(-1, draws)


def _second_half(rows: Float[np.ndarray, "chains draws"]) -> Float[np.ndarray, "chains half"]:
    return rows[:, (rows.shape[1] - 1) // 2 :]


def _spectrum_at_zero(rows: Float[np.ndarray, "chains draws"]) -> Float[np.ndarray, " chains"]:
    """S0 = innovation variance / (1 - sum of coefficients)^2, or 0 for a row that never moves.

    The Yule-Walker equations are solved for every order up to 10 log10(draws) by the
    Durbin-Levinson recursion, and AIC picks one.
    """
    count, draws = rows.shape
    # The order leaves the innovation variance at least one degree of freedom.
    highest = min(draws - 2, int(10 * math.log10(draws)))
    centred = rows - rows.mean(axis=1, keepdims=True)
    products = [
        np.vecdot(centred[:, lag:], centred[:, : draws - lag]) for lag in range(highest + 1)
    ]
    covariances = np.array(products) / draws

    coefficients = np.zeros((highest, count))
    variances, sums = np.zeros((2, highest + 1, count))
    variances[0] = covariances[0]
    for order in range(highest):
        known = coefficients[:order]
        explained = (known * covariances[order:0:-1]).sum(axis=0)
        partial = (covariances[order + 1] - explained) / variances[order]
        known -= partial * known[::-1]
        coefficients[order] = partial
        variances[order + 1] = variances[order] * (1 - partial**2)
        sums[order + 1] = coefficients.sum(axis=0)

    aic = draws * np.log(variances) + 2 * np.arange(highest + 1)[:, None]
    best, each = aic.argmin(axis=0), np.arange(count)
    innovation = variances[best, each] * draws / (draws - best - 1)
    return np.where(np.ptp(rows, axis=1) == 0, 0, innovation / (1 - sums[best, each]) ** 2)
