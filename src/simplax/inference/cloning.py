"""Data cloning (Lele, Dennis and Lutscher 2007): maximum likelihood from MCMC on K copies.

As K grows, the posterior's mean tends to the MLE, and K times its covariance to the MLE's. If the
model is identified, every variance falls as 1 / K.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from simplax import runtime
from simplax.diagnostics import Statistics
from simplax.errors import Status
from simplax.inference.ladder import RUNGS, Ladder, Tidy, sample
from simplax.inference.methods import CLONE_SPAN, MCMC, DataCloning
from simplax.inference.modes import curvature
from simplax.target import Target

_DIAGNOSTIC_ESS = 1000


class Clonings(NamedTuple):
    """The fit of each replicate, from the most clones that it was run with."""

    statistics: Statistics
    """The sd is the standard error. The ends of the intervals mean nothing."""
    covariance: Float[np.ndarray, "replicates parameters parameters"]
    posterior_covariance: Float[np.ndarray, "replicates clones parameters parameters"]
    """NaN for a number of clones that was not run."""
    status: np.ndarray
    reason: np.ndarray


def clone(
    targets: Target,
    method: DataCloning | None = None,
    seed: int | runtime.Streams = 0,
    *,
    tidy: Tidy = lambda draws, index: draws,
    progress: runtime.Progress = lambda done: None,
) -> Clonings:
    """Sample each target with more and more clones, and see whether its variances fall."""
    method = method or DataCloning()
    count, clones = runtime.batch_size(targets), np.array(method.clones)
    index = np.arange(count)
    streams = seed if isinstance(seed, np.ndarray) else runtime.streams(index, seed)
    result: Any = None
    for step, copies in enumerate(method.clones):
        last, share = copies == clones[-1], copies / clones.sum()
        found = sample(
            runtime.take(targets, index).cloned(np.full(len(index), copies), method.clones[-1]),
            MCMC(method.ess if last else min(method.ess, _DIAGNOSTIC_ESS), method.chains),
            runtime.streams(streams[index], "clones", copies),
            ladder=Ladder(
                # The check needs only rough variances, and NUTS would crawl along a ridge.
                [rung for rung in RUNGS if last or rung.name != "nuts"],
                lambda draws, own, index=index: tidy(draws, index[own]),  # type: ignore[misc]
            ),
            progress=lambda done, share=share: progress(done * share),
        )
        result = result or _empty(count, len(clones), found.statistics.estimate.shape[1])
        for number, draws in zip(index, found.draws, strict=True):
            covariance = np.nan if draws is None else np.cov(draws.reshape(len(draws), -1))
            result.posterior_covariance[number, step] = covariance
        for column, values in zip(result.statistics, found.statistics, strict=True):
            column[index] = values
        result.statistics.sd[index] *= np.sqrt(copies)
        result.covariance[index] = copies * result.posterior_covariance[index, step]
        result.status[index], result.reason[index] = found.status, found.reason

        flat = _stays_wide(result.posterior_covariance[index], clones, step)
        # Along a ridge each further clone slows the sampler, and would show nothing new.
        ended = flat & (last | (found.sampler != "independence") | (found.status != Status.OK))
        result.status[index[ended]] = Status.UNIDENTIFIED
        result.reason[index[ended]] = "some variance does not fall as clones are added"
        result.covariance[index[ended]] = result.statistics.sd[index[ended]] = np.nan
        progress(ended.sum() * clones[step + 1 :].sum() / clones.sum())
        index = index[~ended & np.isfinite(found.statistics.estimate).all(axis=1)]
        if not len(index):
            break
    return result


def _empty(count: int, steps: int, size: int) -> Clonings:
    return Clonings(
        Statistics(*np.full((len(Statistics._fields), count, size), np.nan)),
        np.full((count, size, size), np.nan),
        np.full((count, steps, size, size), np.nan),
        *np.empty((2, count), object),
    )


def _stays_wide(covariances: np.ndarray, clones: np.ndarray, step: int) -> np.ndarray:
    """Whether, in some direction, the variance has fallen more slowly than 1 / sqrt(K)."""
    earlier = np.flatnonzero(CLONE_SPAN * clones <= clones[step])
    if not len(earlier):
        return np.zeros(len(covariances), bool)
    before, now = np.nan_to_num(covariances[:, [int(earlier[-1]), step]]).swapaxes(0, 1)
    root = curvature(before).factor
    ratio = np.linalg.eigvalsh(root.mT @ now @ root)[:, -1]
    return ratio > np.sqrt(clones[earlier[-1]] / clones[step])
