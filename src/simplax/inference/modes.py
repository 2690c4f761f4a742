"""Finding every mode that a target's starting points lead to."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import softmax

from simplax import runtime
from simplax.inference.newton import Peak, climb
from simplax.programs import Program
from simplax.target import IntegratedTarget, LatentTarget, Target

NEGLIGIBLE_MASS, _STARTING_MASS = 1e-6, 1e-4
HOPELESS = 50.0
"""A summit whose log-density is this far below another's is of no account."""


class Curvature(NamedTuple):
    """A precision matrix P, made positive definite and taken apart."""

    factor: Float[np.ndarray, "*batch dimension dimension"]
    """A, with A A' the inverse of P."""
    whitener: Float[np.ndarray, "*batch dimension dimension"]
    """The inverse of A."""
    log_volume: Float[np.ndarray, "*batch"]
    """log |det A|."""
    flatness: Float[np.ndarray, "*batch"]
    """The smallest eigenvalue of P, after scaling P to a unit diagonal."""

    @property
    def conditional_sd(self) -> Float[np.ndarray, "*batch dimension"]:
        return 1 / np.linalg.norm(self.whitener, axis=-2)


def too_fine(value: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Whether float32 would round any value along the last axis by a thousandth of its sd."""
    return ((np.finfo(np.float32).eps * np.abs(value) > 1e-3 * sd) & (sd > 0)).any(axis=-1)


def curvature(precision: Float[np.ndarray, "*batch dimension dimension"]) -> Curvature:
    diagonal = np.abs(np.diagonal(precision, axis1=-2, axis2=-1))
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1))[..., None]
    values, vectors = np.linalg.eigh(precision / scale / scale.mT)
    roots = np.sqrt(np.maximum(np.abs(values), 1e-14))[..., None, :]
    log_volume = -np.log(scale).sum(axis=(-2, -1)) - np.log(roots).sum(axis=(-2, -1))
    return Curvature(
        vectors / roots / scale, (vectors * roots * scale).mT, log_volume, values[..., 0]
    )


class Modes(NamedTuple):
    """Each replicate's modes with their Laplace approximations, the most massive first.

    Spare places repeat the first mode, with no mass. So does a replicate that has no mode.
    """

    position: Float[np.ndarray, "replicates modes dimension"]
    values: Float[np.ndarray, "replicates modes parameters"]
    curvature: Curvature
    mass: Float[np.ndarray, "replicates modes"]

    @property
    def found(self) -> np.ndarray:
        return (self.mass > 0).sum(axis=-1)

    def first(self, count: int) -> "Modes":
        """The same modes in exactly `count` places."""
        held = np.arange(count) < self.mass.shape[1]
        modes = runtime.take(self, (slice(None), np.where(held, np.arange(count), 0)))
        return modes._replace(mass=modes.mass * held)

    def homes(self, chains: int) -> "Modes":
        """For each chain, the mode that it starts at. They take turns at all that have any mass."""
        count = np.maximum((self.mass > _STARTING_MASS).sum(axis=1, keepdims=True), 1)
        return runtime.take(self, (np.arange(len(count))[:, None], np.arange(chains) % count))

    def matter(self, ess: int) -> np.ndarray:
        """Whether leaving each mode out would be worse than the Monte Carlo error at this ESS."""
        apart = (self.position - self.position[:, :1]) @ self.curvature.whitener[:, 0].mT
        shift = self.mass * np.linalg.norm(apart, axis=-1)
        return (self.mass > 0.01) | (shift > 1 / np.sqrt(ess))

    def visits(self, positions: Float[np.ndarray, "replicates ... dimension"]) -> np.ndarray:
        """How many of the positions each mode's Laplace approximation claims."""
        points = positions.reshape(len(positions), 1, -1, positions.shape[-1])
        standard = (points - self.position[:, :, None]) @ self.curvature.whitener.mT
        with np.errstate(divide="ignore"):
            heights = np.log(self.mass) - self.curvature.log_volume
        nearest = (heights[..., None] - (standard**2).sum(axis=-1) / 2).argmax(axis=1)
        return (nearest[..., None] == np.arange(self.mass.shape[1])).sum(axis=1)


def places_for(modes: Any) -> Any:
    """Programs are compiled for 1, 4, 16, ... modes, so the usual case pays for no mixture."""
    return 4 ** np.ceil(np.log2(np.maximum(modes, 1)) / 2).astype(int)


class Summit(NamedTuple):
    """A peak, with what the target says about it."""

    peak: Peak
    values: Array
    jacobian: Array
    on_boundary: Array
    flatness_error: Array


@Program
def _climb_from(
    targets: Target, active: Array, index: Array, floors: Array, posterior: bool
) -> tuple[Summit, Array]:
    def one(target: Target, floor: Array) -> tuple[Summit, Array]:
        peak = climb(target, target.start(index), posterior, floor)
        if posterior:
            peak = target.settled(index, peak)
        if target.symmetries > 1:
            back = jnp.linalg.inv(jax.jacfwd(target.canonical)(peak.position))
            peak = peak._replace(
                position=target.canonical(peak.position), precision=back.T @ peak.precision @ back
            )
        values = target.constrain(peak.position)[0]
        count = jnp.asarray(target.start_count())
        if posterior:
            return Summit(peak, values, jnp.zeros(()), jnp.array(False), jnp.zeros(())), count
        jacobian = jax.jacfwd(lambda at: target.constrain(at)[0])(peak.position)
        edge = target.on_boundary(peak.position, peak.precision)
        return Summit(peak, values, jacobian, edge, target.flatness_error()), count

    return runtime.each(one, active, targets, floors)


def summits(targets: Target, active: np.ndarray, posterior: bool) -> Iterator[Any]:
    """For each start in turn, a `Summit` of NumPy arrays with an axis of replicates.

    A replicate that lacks the start gets a height of -inf.
    """
    index, best = 0, np.full(len(active), -np.inf)
    while active.any():
        floors = best - HOPELESS
        summit, count = _climb_from(targets, active, np.int64(index), floors, posterior=posterior)
        height = np.where(active, summit.peak.height, -np.inf)
        best = np.where(summit.peak.converged & ~summit.on_boundary, np.fmax(best, height), best)
        yield summit._replace(peak=summit.peak._replace(height=height))
        index += 1
        active = active & (index < count)


def find_modes(targets: Target, active: np.ndarray) -> Modes:
    """The distinct posterior modes of each active replicate in a chunk."""
    first, *others = summits(targets, active, posterior=True)
    found = [first, *(other for other in others if np.isfinite(other.peak.height).any())]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves, axis=1), *found)
    rows = np.arange(len(active))[:, None]
    stacked = runtime.take(stacked, (rows, np.argsort(-stacked.peak.height, axis=1, kind="stable")))
    peaks = stacked.peak
    distinct = np.isfinite(peaks.height)
    position = np.where(distinct[..., None], peaks.position, 0)
    # Only the peaks that exist are taken apart. The others all get the last, a unit matrix.
    shapes = curvature(np.vstack([peaks.precision[distinct], np.eye(position.shape[-1])[None]]))
    shape = runtime.take(
        shapes, np.where(distinct, distinct.cumsum().reshape(distinct.shape) - 1, -1)
    )
    # A climb that started on a saddle is still there.
    distinct[:, 1:] &= shape.flatness[:, 1:] > 0
    # A peak within half a standard error of a higher one is the same mode.
    for higher in range(len(found) - 1):
        apart = position[:, higher + 1 :] - position[:, higher, None]
        near = np.linalg.norm(apart @ shape.whitener[:, higher].mT, axis=-1) < 0.5
        distinct[:, higher + 1 :] &= ~(near & distinct[:, higher, None])

    mass = softmax(np.where(distinct, peaks.height + shape.log_volume, -1e300), axis=1) * distinct
    mass[mass < NEGLIGIBLE_MASS] = 0
    order = np.argsort(-mass, axis=1, kind="stable")
    held = mass[rows, order] > 0
    order = np.where(held, order, order[:, :1])
    modes = runtime.take(Modes(position, stacked.values, shape, mass), (rows, order))
    return modes._replace(mass=modes.mass * held).first(max(1, held.sum(axis=1).max()))


@Program
def _with_latent(targets: IntegratedTarget, active: Array, modes: Array) -> Any:
    def one(target: IntegratedTarget, positions: Array) -> Any:
        exact = target.with_latent(positions[0])
        return exact, jax.vmap(exact.from_integrated)(positions)

    return runtime.each(one, active, targets, modes)


def with_latent(targets: Target, active: np.ndarray, modes: Modes) -> tuple[LatentTarget, Modes]:
    """The exact targets behind a chunk of integrated ones, and the modes in their coordinates."""
    modes = modes.first(places_for(modes.mass.shape[1]))
    exact, (position, slopes) = _with_latent(targets, active, modes.position)
    slopes = np.where(slopes > 0, slopes, 1)
    factor, whitener, log_volume, flatness = modes.curvature
    shape = Curvature(
        factor * slopes[..., None],
        whitener / slopes[..., None, :],
        log_volume + np.log(slopes).sum(axis=-1),
        flatness,
    )
    return exact, modes._replace(position=position, curvature=shape)
