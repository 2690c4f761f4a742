"""Simulation-based calibration (Talts et al. 2018).

Parameters come from the prior, and data from NumPy's and SciPy's generators. If the posteriors are
right, the rank of each true value among its posterior draws is uniform.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy import stats

_THINNED = 99


class RankTests(NamedTuple):
    p_values: np.ndarray
    """For each quantity, of a chi-squared test that its ranks are uniform."""
    samplers: Counter
    """How many fits each sampler passed, and how many failed."""

    @property
    def failed(self):
        return self.samplers["failed"] / self.samplers.total()

    def right(self, least):
        """Whether every p-value is above `least`, and few fits failed."""
        return self.p_values.min() > least and self.failed < 0.05

    def right_among(self, designs):
        """Likewise, with one false alarm in a hundred runs of so many designs."""
        return self.right(0.01 / (designs * len(self.p_values)))

    def __str__(self):
        return f"{dict(self.samplers)} p = {self.p_values.round(3)}"


def _ranks(truth, draws):
    """For each quantity, how many of 99 evenly spaced draws lie below its true value."""
    flat = draws.reshape(len(draws), -1)
    return (flat[:, :: flat.shape[1] // _THINNED][:, :_THINNED] < np.c_[truth]).sum(axis=1)


def of_fits(fits, quantities):
    """`quantities(number, fit)` gives a fit's true values, and its draws as (quantities, ...)."""
    ranks = [_ranks(*quantities(n, fit)) for n, fit in enumerate(fits) if fit.status == "ok"]
    bins = [np.bincount(column // 5, minlength=20) for column in np.transpose(ranks)]
    samplers = Counter(fit.sampler if fit.status == "ok" else "failed" for fit in fits)
    return RankTests(stats.chisquare(bins, axis=1).pvalue, samplers)
