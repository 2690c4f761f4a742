"""Profile likelihood: how far a parameter can move before the maximum falls by a given amount.

Each reported parameter must be a monotone function of a linear combination of the position, so
that holding it fixed leaves a plane to maximise over.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from simplax import runtime
from simplax.inference.likelihood import highest
from simplax.inference.modes import Summit, curvature
from simplax.target import Expansion, Position, Scalar, Target

_MOST_STEPS = 100
_FARTHEST = 500.0
"""A profile that has not fallen enough in this many standard errors never does."""
_GROUP_BYTES = 2**27


class _Plane(Target):
    """A target with one linear combination of its position held fixed."""

    whole: Target
    origin: Float[Array, " dimension"]
    basis: Float[Array, "dimension dimension-1"]
    first: Float[Array, " dimension-1"]

    def _lift(self, position: Position) -> Position:
        return self.origin + self.basis @ position

    def log_likelihood(self, position: Position) -> Array:
        return self.whole.log_likelihood(self._lift(position))

    def expand_log_likelihood(self, position: Position) -> Expansion:
        value, gradient, hessian = self.whole.expand_log_likelihood(self._lift(position))
        return Expansion(value, gradient @ self.basis, self.basis.T @ hessian @ self.basis)

    def log_prior(self, position: Position) -> Scalar:
        return self.whole.log_prior(self._lift(position))

    def constrain(self, position: Position) -> tuple[Array, Scalar]:
        return self.whole.constrain(self._lift(position))

    def start(self, index: Array) -> Position:
        return self.first


class Crossings(NamedTuple):
    """For each replicate and request, where the profile has fallen as far as was asked."""

    value: Float[np.ndarray, "replicates requests"]
    """Infinite if it never does, and NaN if the search failed."""
    root: Float[np.ndarray, "replicates requests"]
    """The signed square root of the deviance there."""


def profile(
    targets: Target,
    parameter: Int[np.ndarray, " requests"],
    root: Float[np.ndarray, " requests"],
    tolerance: float = 1e-6,
) -> Crossings:
    """Find where each parameter's signed root deviance is within `tolerance` of `root`."""
    count = runtime.batch_size(targets)
    tops = _highest(targets)
    replicate, request = np.divmod(np.arange(count * len(root)), len(root))
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(targets)) // count
    step = max(runtime.workers(), _GROUP_BYTES // size)
    found = []
    for first in range(0, len(request), step):
        own, asked = replicate[first : first + step], request[first : first + step]
        search = _Search(
            runtime.take(targets, own), runtime.take(tops, own), parameter[asked], root[asked]
        )
        found.append(search.run(tolerance))
    return Crossings(*np.concatenate(found, axis=1).reshape(2, count, -1))


def _highest(targets: Target) -> Any:
    def run(chunk: runtime.Chunk) -> Summit:
        return chunk.trim(highest(chunk.load(targets), chunk.active))

    return runtime.join(runtime.parallel(run, runtime.chunks(targets)))


class _Search:
    """Secant steps on the root deviance, which is nearly linear, inside a shrinking bracket."""

    def __init__(self, targets: Target, tops: Any, parameter: np.ndarray, root: np.ndarray) -> None:
        self.targets, self.tops, self.parameter = targets, tops, parameter
        self.sign, self.goal = np.sign(root), np.abs(root)
        items, dimension = np.arange(len(root)), tops.peak.position.shape[1]
        normal = tops.jacobian[items, parameter]
        pivot = np.abs(normal).argmax(axis=1)
        self.usable = tops.peak.converged & (normal[items, pivot] != 0)
        normal = normal / np.where(self.usable, np.abs(normal[items, pivot]), 1)[:, None]

        # The other coordinates are free, and the pivot makes up for their moves.
        self.free = np.arange(dimension - 1) + (np.arange(dimension - 1) >= pivot[:, None])
        self.basis = np.eye(dimension)[self.free].mT.copy()
        self.basis[items, pivot] = (
            -np.take_along_axis(normal, self.free, axis=1) * normal[items, pivot, None]
        )
        # A step of 1 along `path` is one standard error, with the others at their likeliest.
        factor = curvature(np.where(self.usable[:, None, None], tops.peak.precision, 1)).factor
        spread = (normal[:, None] @ factor)[:, 0]
        error = np.linalg.norm(spread, axis=1) + ~self.usable
        # At an edge, the standard error is huge and says nothing of where the profile falls.
        unit = self.sign * np.where(tops.on_boundary, np.minimum(error, 1), error)
        self.path = (factor @ spread[..., None])[..., 0] * (unit / error**2)[:, None]

    def _climb(self, items: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, ...]:
        """The best position on the plane through each start, its root deviance and its value."""
        basis, first = self.basis[items], np.take_along_axis(start, self.free[items], axis=1)
        origin = start - (basis @ first[..., None])[..., 0]
        fields: Any = runtime.take(self.targets, items), origin, basis, first
        found = _highest(_Plane(*fields))
        fall = np.maximum(self.tops.peak.height[items] - found.peak.height, 0)
        return (
            origin + (basis @ found.peak.position[..., None])[..., 0],
            np.where(found.peak.converged, np.sqrt(2 * fall), np.nan),
            found.values[np.arange(len(items)), self.parameter[items]],
        )

    def run(self, tolerance: float) -> np.ndarray:
        count = len(self.goal)
        result = np.full((2, count), np.nan)
        inner, last, last_root = np.zeros((3, count))
        outer, trial = np.full(count, np.inf), self.goal.copy()
        anchor, active = self.tops.peak.position.copy(), self.usable.copy()
        for step in range(_MOST_STEPS):
            items = np.flatnonzero(active)
            if not len(items):
                break
            at, goal = trial[items], self.goal[items]
            start = anchor[items] + (at - inner[items])[:, None] * self.path[items]
            position, root, value = self._climb(items, start)
            below, above, failed = root < goal, root >= goal, np.isnan(root)
            inner[items[below]], anchor[items[below]] = at[below], position[below]
            outer[items[above]] = at[above]
            low, high = inner[items], outer[items]

            endless = below & (at > _FARTHEST)
            done = (np.abs(root - goal) < tolerance) | endless | (high - low < 1e-12 * low)
            value = np.where(endless, self.sign[items] * np.inf, value)
            result[:, items[done]] = value[done], (self.sign[items] * root)[done]
            active[items[done]] = False

            with np.errstate(all="ignore"):
                secant = at + (goal - root) * (at - last[items]) / (root - last_root[items])
            ceiling = np.where(np.isinf(high), 3 * low + 1, high)
            trusted = (low < secant) & (secant < ceiling) & (step < 6 or step % 2 == 0)
            cautious = np.where(np.isinf(high), ceiling, (low + high) / 2)
            # A climb may fail only because it started too far off, so that brackets nothing.
            trial[items] = np.where(failed, (low + at) / 2, np.where(trusted, secant, cautious))
            last[items[~failed]], last_root[items[~failed]] = at[~failed], root[~failed]
        return result
