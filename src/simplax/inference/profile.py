"""Profile likelihood: how far a parameter can move before the maximum falls by a given amount.

A stiff spring pulls the parameter toward a chosen value. Wherever the climb then ends, it has
maximised the likelihood for the parameter's value there, so it is exactly on the profile. That
holds for any smooth function of the position, such as an sd or a correlation.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from simplax import runtime
from simplax.inference.likelihood import highest
from simplax.inference.modes import Summit, curvature
from simplax.programs import Program
from simplax.target import Expansion, Position, Scalar, Target, Wrapper, expand

_MOST_STEPS = 100
_FARTHEST = 500.0
"""A profile that has not fallen enough in this many standard errors never does."""
_STIFFNESS = 400.0
"""Of the spring, against the likelihood's own."""
_GROUP_BYTES = 2**27


class _Pulled(Wrapper):
    parameter: Int[Array, ""]
    goal: Scalar
    unit: Scalar
    first: Position

    def _energy(self, position: Position) -> Scalar:
        stretch = (self.inner.straightened(position)[self.parameter] - self.goal) / self.unit
        return _STIFFNESS * stretch**2 / 2

    def summed_log_likelihood(self, position: Position) -> Scalar:
        return self.inner.summed_log_likelihood(position) - self._energy(position)

    def expand_log_likelihood(self, position: Position) -> Expansion:
        own = self.inner.expand_log_likelihood(position)
        return jax.tree.map(jnp.subtract, own, expand(self._energy, position))

    def constrain(self, position: Position) -> tuple[Array, Scalar]:
        values, log_slope = self.inner.constrain(position)
        return jnp.stack([values[self.parameter], self._energy(position)]), log_slope

    def start(self, index: Array) -> Position:
        return self.first


class Crossings(NamedTuple):
    """For each replicate and request, where the profile has fallen as far as was asked."""

    value: Float[np.ndarray, "replicates requests"]
    """Infinite if it never does, and NaN if the search failed."""
    root: Float[np.ndarray, "replicates requests"]
    """The signed square root of the deviance there."""


class Requests(NamedTuple):
    parameter: Int[np.ndarray, " requests"]
    root: Float[np.ndarray, " requests"]
    """The signed square root of the deviance to be found."""
    limit: Float[np.ndarray, " requests"]
    """The farthest that the spring may be tied, on the `straightened` scale."""
    least_unit: Float[np.ndarray, " requests"]
    """At an edge, a smaller standard error says nothing of where the profile falls."""


@Program
def _straightened(targets: Target, active: Array, position: Array) -> tuple[Array, Array]:
    def one(target: Target, at: Position) -> tuple[Array, Array]:
        return target.straightened(at), jax.jacfwd(target.straightened)(at)

    return runtime.each(one, active, targets, position)


def profile(targets: Target, requests: Requests, tolerance: float = 1e-6) -> Crossings:
    """Find where each parameter's signed root deviance is within `tolerance` of that requested."""

    def top(chunk: runtime.Chunk) -> Summit:
        own = chunk.load(targets)
        best = highest(own, chunk.active)
        values, jacobian = _straightened(own, chunk.active, best.peak.position)
        return chunk.trim(best._replace(values=values, jacobian=jacobian))

    count, each = runtime.batch_size(targets), len(requests.root)
    tops = runtime.join(runtime.parallel(top, runtime.chunks(targets)))
    replicate, request = np.divmod(np.arange(count * each), each)
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(targets)) // count
    step = max(runtime.workers(), _GROUP_BYTES // size)
    found = []
    for first in range(0, len(request), step):
        own, own_tops = runtime.take((targets, tops), replicate[first : first + step])
        asked = runtime.take(requests, request[first : first + step])
        found.append(_Search(own, own_tops, asked).run(tolerance))
    return Crossings(*np.concatenate(found, axis=1).reshape(2, count, -1))


class _Search:
    """Secant steps on the root deviance, which is nearly linear, inside a shrinking bracket."""

    def __init__(self, targets: Target, tops: Any, requests: Requests) -> None:
        self.targets, self.tops, self.parameter = targets, tops, requests.parameter
        self.sign, self.goal = np.sign(requests.root), np.abs(requests.root)
        own = np.arange(len(self.goal)), self.parameter
        self.centre, normal = tops.values[own], tops.jacobian[own]
        self.usable = tops.peak.converged & np.isfinite(normal).all(axis=1) & normal.any(axis=1)
        factor = curvature(np.where(self.usable[:, None, None], tops.peak.precision, 1)).factor
        spread = (np.where(self.usable[:, None], normal, 1)[:, None] @ factor)[:, 0]
        error = np.linalg.norm(spread, axis=1)
        # At an edge, a coefficient's standard error can be huge as well.
        most = np.where(np.isinf(requests.limit), np.abs(normal).max(axis=1), np.inf)
        self.unit = np.where(tops.on_boundary, np.clip(error, requests.least_unit, most), error)
        self.unit[~self.usable] = 1
        self.off_edge = self.unit > error
        self.farthest = np.fmin(np.abs(requests.limit - self.centre) / self.unit, _FARTHEST)
        # A step of 1 along `path` is one unit, with the other parameters at their likeliest.
        length = self.sign * np.minimum(self.unit / error, 1) / error
        self.path = (factor @ spread[..., None])[..., 0] * length[:, None]

    def _climb(
        self, items: np.ndarray, at: np.ndarray, start: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The position, root deviance and value with the spring tied `at` units from the top."""
        unit = self.unit[items]
        fields: Any = self.parameter[items], self.centre[items] + self.sign[items] * at * unit, unit
        pulled = _Pulled(runtime.take(self.targets, items), *fields, start)  # type: ignore[call-arg]

        def run(chunk: runtime.Chunk) -> Summit:
            return chunk.trim(highest(chunk.load(pulled), chunk.active))

        found = runtime.join(runtime.parallel(run, runtime.chunks(pulled)))
        fall = np.maximum(self.tops.peak.height[items] - found.peak.height - found.values[:, 1], 0)
        root = np.where(found.peak.converged, np.sqrt(2 * fall), np.nan)
        return found.peak.position, root, found.values[:, 0]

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
            at, goal = np.minimum(trial, self.farthest)[items], self.goal[items]
            start = anchor[items] + (at - inner[items])[:, None] * self.path[items]
            position, root, value = self._climb(items, at, start)
            below, above, failed = root < goal, root >= goal, np.isnan(root)
            inner[items[below]], anchor[items[below]] = at[below], position[below]
            outer[items[above]] = at[above]
            # From an edge, `path` shows the way off it, and says nothing of the way on.
            self.path[items[below & self.off_edge[items]]] = 0
            low, high = inner[items], outer[items]

            endless = below & (at >= self.farthest[items])
            done = (np.abs(root - goal) < tolerance) | endless | (high - low < 1e-12 * low)
            value = np.where(endless, self.sign[items] * np.inf, value)
            result[:, items[done]] = value[done], (self.sign[items] * root)[done]
            active[items[done | (failed & (at - low < 1e-4))]] = False

            with np.errstate(all="ignore"):
                secant = at + (goal - root) * (at - last[items]) / (root - last_root[items])
            ceiling = np.where(np.isinf(high), 3 * low + 1, high)
            trusted = (low < secant) & (secant < ceiling) & (step < 6 or step % 2 == 0)
            cautious = np.where(np.isinf(high), ceiling, (low + high) / 2)
            # A climb may fail only because it started too far off, so that brackets nothing.
            trial[items] = np.where(failed, (low + at) / 2, np.where(trusted, secant, cautious))
            last[items[~failed]], last_root[items[~failed]] = at[~failed], root[~failed]
        return result
