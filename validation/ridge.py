"""The DIC and the evidence of Paz's model M3, with NumPy and SciPy alone.

Its posterior is a long, bent ridge along the first weight. One importance proposal about the mode
sees only part of it. So each of many values of that weight gets a proposal of its own.
"""

import numpy as np
from scipy import optimize, stats
from scipy.special import expit, log_expit, logsumexp, softmax

from validation import reference

_STEP, _POINTS = 0.25, 1500
_START = np.array([1.3, -1.39, 1.59, -1.81, -3.1, 0, -3.1, 0])
"""Table 9's estimates for M1, in which the dispersions have no slopes."""


def _loglik(z, x, b, odds):
    """`b` is (8, points), and `odds` are the first weight's log odds."""
    b = b[..., None]
    first, second = (
        reference.log_density("simplex", z, b[j] + b[j + 1] * x, b[j + 4] + b[j + 5] * x)
        for j in (0, 2)
    )
    return np.logaddexp(first + log_expit(odds), second + log_expit(-odds)).sum(axis=-1)


def _slice(z, x, odds, start):
    """The mode at one weight, and points about it with their log-likelihoods and log weights."""

    def height(b):
        return _loglik(z, x, b, odds) + stats.norm.logpdf(b, 0, 10).sum(axis=0)

    def slope(b):
        up, down = np.split(height(b[:, None] + 1e-5 * np.hstack([np.eye(8), -np.eye(8)])), 2)
        return (down - up) / 2e-5

    mode = optimize.minimize(lambda b: -height(b[:, None])[0], start, jac=slope).x
    precision = np.array([slope(mode + h) - slope(mode - h) for h in 1e-4 * np.eye(8)]) / 2e-4
    proposal = stats.multivariate_t(mode, np.linalg.inv(precision + precision.T) * 2, 5, seed=0)
    points = proposal.rvs(_POINTS)
    loglik = np.hstack([_loglik(z, x, own.T, odds) for own in np.split(points, 50)])
    prior = stats.norm.logpdf(points, 0, 10).sum(axis=1) + stats.logistic.logpdf(odds)
    table = np.column_stack([points, np.full(_POINTS, expit(odds)), loglik])
    return mode, table, loglik + prior - proposal.logpdf(points)


def m3(y, x):
    """The DIC, the log marginal likelihood, and the DIC of the part above a weight of 0.7."""
    z, tables, logs = np.log(y / (1 - y)), [], []
    for path in (np.arange(1.5, 4.3, _STEP), np.arange(1.5 - _STEP, -3.1, -_STEP)):
        mode = _START
        for odds in path:
            mode, table, weights = _slice(z, x, odds, mode)
            tables.append(table)
            logs.append(weights)
    table, logs = np.vstack(tables), np.hstack(logs)

    def dic(kept):
        *b, weight, loglik = softmax(logs[kept]) @ table[kept]
        return 2 * _loglik(z, x, np.array(b), np.log(weight / (1 - weight))) - 4 * loglik

    # The other labelling holds as much again.
    evidence = logsumexp(logs) + np.log(2 * _STEP / _POINTS)
    return dic(slice(None)), evidence, dic(table[:, 8] > 0.7)
