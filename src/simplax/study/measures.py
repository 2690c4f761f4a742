"""Performance measures with their Monte Carlo errors, accumulated a batch at a time.

The definitions are those of Morris, White and Crowther (2019).
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

MEASURES = ("mean", "bias", "empirical_se", "rmse", "coverage", "width", "rejection_rate")
RATES = ("coverage", "rejection_rate")
_ESTIMATE, _SQUARE, _COVERED, _WIDTH, _REJECTED = _QUANTITIES = range(5)


class Moments:
    """The running means and variances of an array of quantities. A NaN is not counted."""

    def __init__(self, *shape: int) -> None:
        self.count, self._mean, self._squares = np.zeros((3, *shape))

    @np.errstate(all="ignore")
    def add(self, values: Float[np.ndarray, "*shape replicates"]) -> None:
        known = ~np.isnan(values)
        count = known.sum(axis=-1)
        mean = values.sum(axis=-1, where=known) / np.maximum(count, 1)
        squares = ((values - mean[..., None]) ** 2).sum(axis=-1, where=known)
        # Chan, Golub and LeVeque's update, which does not cancel.
        gap, share = mean - self._mean, count / np.maximum(self.count + count, 1)
        self._squares += squares + gap**2 * self.count * share
        self._mean += gap * share
        self.count += count

    @property
    def mean(self) -> np.ndarray:
        return np.where(self.count > 0, self._mean, np.nan)

    @property
    def variance(self) -> np.ndarray:
        return self._squares / np.where(self.count > 1, self.count - 1, np.nan)

    @property
    def error(self) -> np.ndarray:
        """The standard error of the mean."""
        return np.sqrt(self.variance / np.maximum(self.count, 1))


@np.errstate(all="ignore")
def _quantities(
    references: Sequence[np.ndarray], estimate: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> Float[np.ndarray, "quantities parameters replicates"]:
    """A replicate with no interval neither covers nor rejects."""
    truth, null = (own[:, None] for own in references)
    covered = np.where(np.isnan(truth), np.nan, (lower <= truth) & (truth <= upper))
    rejected = np.where(np.isnan(null), np.nan, (null < lower) | (upper < null))
    return np.array([estimate, (estimate - truth) ** 2, covered, upper - lower, rejected])


def _with_errors(pairs: Mapping[str, Sequence[np.ndarray]]) -> dict[str, np.ndarray]:
    return {
        name + suffix: column
        for name, pair in pairs.items()
        for suffix, column in zip(("", "_mcse"), pair, strict=True)
    }


class Tally:
    """The measures of one fit of one condition. Arrays are (parameters, replicates)."""

    def __init__(self, truth: np.ndarray, null: np.ndarray) -> None:
        self._truth, self._null = truth, null
        self._moments = Moments(len(_QUANTITIES), len(truth))
        self.replicates = self.used = 0
        self.failures: Counter[str] = Counter()

    def add(self, estimate: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        self.used += estimate.shape[1]
        self._moments.add(_quantities((self._truth, self._null), estimate, lower, upper))

    @np.errstate(all="ignore")
    def measures(self) -> dict[str, np.ndarray]:
        count, mean, error = self._moments.count, self._moments.mean, self._moments.error
        sd, rmse = np.sqrt(self._moments.variance[_ESTIMATE]), np.sqrt(mean[_SQUARE])
        # An estimator that gives no intervals at all has no coverage, not one of 0.
        rate = np.where(count[_WIDTH] > 0, mean, np.nan)
        binomial = np.sqrt(rate * (1 - rate) / count)
        return _with_errors(
            {
                "mean": (mean[_ESTIMATE], error[_ESTIMATE]),
                "bias": (mean[_ESTIMATE] - self._truth, error[_ESTIMATE] + 0 * self._truth),
                "empirical_se": (sd, sd / np.sqrt(2 * (count[_ESTIMATE] - 1))),
                "rmse": (rmse, error[_SQUARE] / (2 * rmse)),
                "coverage": (rate[_COVERED], binomial[_COVERED]),
                "width": (mean[_WIDTH], error[_WIDTH]),
                "rejection_rate": (rate[_REJECTED], binomial[_REJECTED]),
            }
        )


class Paired:
    """One fit's measures less another's. Each is given by its truths and nulls."""

    def __init__(self, one: np.ndarray, other: np.ndarray) -> None:
        self._references, self.used = (one, other), 0
        self._moments = Moments(3, len(_QUANTITIES), one.shape[1])

    @np.errstate(all="ignore")
    def add(self, one: Sequence[np.ndarray], other: Sequence[np.ndarray]) -> None:
        """The estimates and the ends of the intervals that each gave for the same data sets."""
        a, b = (
            _quantities(tuple(references), *own)
            for references, own in zip(self._references, (one, other), strict=True)
        )
        self.used += a.shape[-1]
        self._moments.add(np.where(np.isnan(a - b), np.nan, [a, b, a - b]))

    @np.errstate(all="ignore")
    def measures(self) -> dict[str, np.ndarray]:
        moments = self._moments
        gap, error = moments.mean[2], moments.error[2]
        shift = self._references[0][0] - self._references[1][0]
        # The delta method, with the covariance that the variance of the difference implies.
        a, b = np.sqrt(moments.mean[:2, _SQUARE])
        for_a, for_b, for_gap = moments.error[:, _SQUARE] ** 2
        spread = for_a / a**2 + for_b / b**2 - (for_a + for_b - for_gap) / (a * b)
        absent = 0 * gap[_WIDTH]
        return _with_errors(
            {
                "mean": (gap[_ESTIMATE], error[_ESTIMATE]),
                "bias": (gap[_ESTIMATE] - shift, error[_ESTIMATE] + 0 * shift),
                "rmse": (a - b, np.sqrt(np.maximum(spread, 0)) / 2),
                "coverage": (gap[_COVERED] + absent, error[_COVERED] + absent),
                "width": (gap[_WIDTH], error[_WIDTH]),
                "rejection_rate": (gap[_REJECTED] + absent, error[_REJECTED] + absent),
            }
        )
