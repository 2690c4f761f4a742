"""Performance measures with their Monte Carlo errors, accumulated a batch at a time.

The definitions are those of Morris, White and Crowther (2019).
"""

from collections import Counter

import numpy as np

_QUANTITIES = ("estimate", "square", "covered", "width", "rejected")


class Tally:
    """Running moments for one fit of one condition. Arrays are (parameters, replicates)."""

    def __init__(self, truth: np.ndarray, null: np.ndarray) -> None:
        self._truth, self._null = truth, null
        self._count, self._mean, self._squares = np.zeros((3, len(_QUANTITIES), len(truth)))
        self.replicates = self.used = 0
        self.failures: Counter[str] = Counter()

    def add(self, estimate: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
        """Count in some used replicates. One with no interval neither covers nor rejects."""
        truth, null = self._truth[:, None], self._null[:, None]
        self.used += estimate.shape[1]
        with np.errstate(all="ignore"):
            covered = np.where(np.isnan(truth), np.nan, (lower <= truth) & (truth <= upper))
            rejected = np.where(np.isnan(null), np.nan, (null < lower) | (upper < null))
            values = np.array([estimate, (estimate - truth) ** 2, covered, upper - lower, rejected])
            known = ~np.isnan(values)
            count = known.sum(axis=-1)
            mean = values.sum(axis=-1, where=known) / np.maximum(count, 1)
            squares = ((values - mean[..., None]) ** 2).sum(axis=-1, where=known)
            # Chan, Golub and LeVeque's update, which does not cancel.
            gap, share = mean - self._mean, count / np.maximum(self._count + count, 1)
            self._squares += squares + gap**2 * self._count * share
            self._mean += gap * share
            self._count += count

    def measures(self) -> dict[str, np.ndarray]:
        with np.errstate(all="ignore"):
            count = np.where(self._count > 0, self._count, np.nan)
            means = np.where(self._count > 0, self._mean, np.nan)
            sds = np.sqrt(self._squares / (count - 1))
            n, mean, sd, error = (
                dict(zip(_QUANTITIES, rows, strict=True))
                for rows in (count, means, sds, sds / np.sqrt(count))
            )
            rmse = np.sqrt(mean["square"])

            def rate(name: str) -> tuple[np.ndarray, np.ndarray]:
                return mean[name], np.sqrt(mean[name] * (1 - mean[name]) / n[name])

            pairs = {
                "mean": (mean["estimate"], error["estimate"]),
                "bias": (mean["estimate"] - self._truth, error["estimate"] + 0 * self._truth),
                "empirical_se": (sd["estimate"], sd["estimate"] / np.sqrt(2 * (n["estimate"] - 1))),
                "rmse": (rmse, error["square"] / (2 * rmse)),
                "coverage": rate("covered"),
                "width": (mean["width"], error["width"]),
                "rejection_rate": rate("rejected"),
            }
        return {
            name + suffix: column
            for name, pair in pairs.items()
            for suffix, column in zip(("", "_mcse"), pair, strict=True)
        }
