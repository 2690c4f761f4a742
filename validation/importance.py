"""Posteriors by importance sampling, and a grouped normal mixture's likelihood in closed form.

Nothing here uses simplax. The draws under test only place the proposal, whose tails are heavy, so
a fault in them cannot bias the answer.
"""

import itertools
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


def grouped_normals(y, x, means, sigma, weight, covariance):
    """The log-likelihood of two normals with a common sigma and group effects, at many points.

    Given its allocation, a group is multivariate normal. `y` and `x` are (groups, rows), `means`
    (points, 2, groups, rows), and `covariance` (points, q, q) for an intercept and perhaps a slope.
    """
    rows = y.shape[1]
    z = np.stack([x**0, x], axis=-1)[..., : covariance.shape[-1]]
    joint = z @ covariance[:, None] @ z.mT + sigma[:, None, None, None] ** 2 * np.eye(rows)
    second = np.array(list(itertools.product([False, True], repeat=rows))).T
    gaps = y[..., None] - np.where(second, means[:, 1, ..., None], means[:, 0, ..., None])
    logs = (gaps * (np.linalg.inv(joint) @ gaps)).sum(axis=-2)
    logs = -(logs + np.linalg.slogdet(2 * np.pi * joint)[1][..., None]) / 2
    shares = np.log(np.where(second, 1 - weight[:, None, None], weight[:, None, None])).sum(axis=1)
    return logsumexp(logs + shares[:, None], axis=-1).sum(axis=-1)
