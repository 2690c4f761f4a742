"""Maximum likelihood for a batch of targets."""

from typing import Any, NamedTuple

import numpy as np
from jax import lax
from jaxtyping import Array, Float

from simplax import devices, runtime
from simplax.errors import Status
from simplax.inference.modes import Curvature, curvature, summits, too_fine
from simplax.programs import Program
from simplax.target import SINGULAR, Target


class Maxima(NamedTuple):
    """The maximum-likelihood fit of each replicate."""

    estimate: Float[np.ndarray, "replicates parameters"]
    covariance: Float[np.ndarray, "replicates parameters parameters"]
    """The inverse of the observed information; NaN where that is not positive definite."""
    loglik: Float[np.ndarray, " replicates"]
    status: np.ndarray
    reason: np.ndarray
    """Why the status is not `ok`."""


def maximize(
    targets: Target, *, precision: str = "float64", progress: runtime.Progress = lambda done: None
) -> Maxima:
    """Maximise each target's likelihood from all its starts. Priors and Jacobians play no part.

    What float32 leaves in doubt is done again in float64. So is a likelihood with corners.
    """
    precision = "float64" if targets.kinked else precision

    def run(chunk: runtime.Chunk) -> tuple[Maxima, np.ndarray]:
        best = chunk.trim(highest(chunk.load(targets), chunk.active))
        shape = curvature(best.peak.precision)
        found = _described(best, shape)
        progress(len(chunk.index))
        trusted = np.zeros(len(chunk.index), bool)
        return found, _doubtful(found, best, shape) if devices.single() else trusted

    with devices.precision(precision):
        maxima, doubtful = runtime.join(runtime.parallel(run, runtime.chunks(targets)))
    if doubtful.any():
        for column, values in zip(maxima, maximize(runtime.take(targets, doubtful)), strict=True):
            column[doubtful] = values
    return maxima


@Program
def _terms(targets: Target, active: Array, values: Array) -> Array:
    def one(target: Target, own: Array) -> Array:
        return lax.map(lambda at: target.log_likelihood(target.position_of(at)), own.T).T

    return runtime.each(one, active, targets, values)


def log_likelihood_at(
    targets: Target, values: Float[np.ndarray, "replicates parameters points"]
) -> Float[np.ndarray, "replicates terms points"]:
    """Each term of each target's log-likelihood, at some values of its parameters."""
    points = values.shape[-1]
    step = 1 if points == 1 else 64
    padded = np.pad(values, ((0, 0), (0, 0), (0, -points % step)), mode="edge")

    def run(chunk: runtime.Chunk) -> np.ndarray:
        own, blocks = chunk.load(targets), np.split(chunk.select(padded), -(-points // step), -1)
        found = runtime.parallel(lambda at: chunk.trim(_terms(own, chunk.active, at)), blocks)
        return np.concatenate(list(found), axis=-1)[..., :points]

    return runtime.join(runtime.parallel(run, runtime.chunks(targets)))


def highest(targets: Target, active: np.ndarray) -> Any:
    """The best `Summit` of each active replicate in a chunk."""
    best, *others = summits(targets, active, posterior=False)
    for other in others:
        # Where the likelihood is unbounded, a proper maximum beats a run toward infinity.
        old, new = (each.peak.converged & ~each.on_boundary for each in (best, other))
        higher = other.peak.height > best.peak.height + 1e-9
        better = np.isfinite(other.peak.height) & np.where(old == new, higher, new)
        best = runtime.choose(better, other, best)
    return best


def _described(best: Any, shape: Curvature) -> Maxima:
    started = np.isfinite(best.peak.height)
    singular = np.maximum(best.flatness_error, SINGULAR)
    # The parameters that stay clear of an edge keep their standard errors.
    regular = started & ((shape.flatness > singular) | (best.on_boundary & best.peak.converged))
    with np.errstate(all="ignore"):
        root = best.jacobian @ shape.factor
        covariance = np.where(regular[:, None, None], root @ root.mT, np.nan)

    status = np.full(len(started), Status.OK, object)
    reason = np.full(len(started), "", object)
    for applies, outcome, why in (
        (~best.peak.converged, Status.UNCONVERGED, "the search for the maximum did not converge"),
        (np.abs(shape.flatness) <= singular, Status.UNIDENTIFIED, "the information is singular"),
        (best.on_boundary, Status.BOUNDARY, "the maximum is at the edge of the parameter space"),
        (~started, Status.UNCONVERGED, "the likelihood is not finite at any starting point"),
    ):
        status[applies], reason[applies] = outcome, why
    estimate = np.where(started[:, None], best.values, np.nan)
    return Maxima(estimate, covariance, np.where(started, best.peak.height, np.nan), status, reason)


def _doubtful(found: Maxima, best: Any, shape: Curvature) -> np.ndarray:
    """Which fits float32 cannot be trusted with."""
    sd, errors = shape.conditional_sd, np.sqrt(np.diagonal(found.covariance, axis1=1, axis2=2))
    # A huge standard error may be a climb toward an edge that has stopped short.
    doubtful = (found.status != Status.OK) | (shape.flatness < 1e-3) | (sd > 30).any(axis=1)
    return doubtful | too_fine(best.peak.position, sd) | too_fine(found.estimate, errors)
