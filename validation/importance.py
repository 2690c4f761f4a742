"""Posteriors by importance sampling.

Nothing here uses simplax. The draws under test only place the proposal, whose tails are heavy, so
a fault in them cannot bias the answer.
"""

from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import logsumexp, softmax


class Weighed(NamedTuple):
    points: np.ndarray
    logs: np.ndarray

    def errors(self, draws, chains):
        """In standard errors, how far off each mean of the draws is, and each mean square."""
        centre, weights = draws.mean(axis=0), softmax(self.logs)
        found, exact = (np.hstack([own, (own - centre) ** 2]) for own in (draws, self.points))
        mean = weights @ exact
        series = found.T.reshape(len(mean), chains, -1)
        ess = array_stats.ess(series, chain_axis=-2, draw_axis=-1, method="mean")
        variance = found.var(axis=0) / ess + weights**2 @ (exact - mean) ** 2
        return (found.mean(axis=0) - mean) / np.sqrt(variance)

    def evidence_error(self, evidence):
        count = len(self.logs)
        variance = (softmax(self.logs) ** 2).sum() - 1 / count + evidence.mcse**2
        return (evidence.log - logsumexp(self.logs) + np.log(count)) / np.sqrt(variance)


def weigh(log_posterior, draws, count):
    """`log_posterior` takes (parameters, points), and `draws` are (draws, parameters)."""
    proposal = stats.multivariate_t(draws.mean(axis=0), np.cov(draws.T), df=4, seed=0)
    points = proposal.rvs(count)
    logs = np.hstack([log_posterior(own.T) for own in np.array_split(points, count // 1000)])
    logs = logs - proposal.logpdf(points)
    assert softmax(logs).max() < 0.02, "one point has too much of the weight"
    return Weighed(points, logs)
