"""What must be known of a user's prior before any fit: its support, its mass and its peaks."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpyro.distributions import Distribution, MixtureGeneral, TransformedDistribution
from scipy.special import logsumexp

from simplax import runtime
from simplax.families.links import Scale
from simplax.model.laws import Law
from simplax.model.ranges import constrain, unconstrain
from simplax.programs import Program

_GRID = 2**16
_DRAWS = 2**14
_PROMINENCE = 1e-3


class Survey(NamedTuple):
    """A prior, cut to its parameter's range. In `Priors`, each field gains a leading axis."""

    lower: Any
    upper: Any
    log_mass: float
    """What the cut leaves of it."""
    peaks: Float[np.ndarray, " peaks"]
    """Its local maxima on the unconstrained scale, as values, the highest first."""
    height: float


def support(distribution: Distribution) -> tuple[float, float]:
    if isinstance(distribution, MixtureGeneral):
        lows, highs = zip(*map(support, distribution.component_distributions), strict=True)
        return min(lows), max(highs)
    lower = float(np.min(getattr(distribution.support, "lower_bound", -math.inf)))
    upper = float(np.max(getattr(distribution.support, "upper_bound", math.inf)))
    if isinstance(distribution, TransformedDistribution):
        # NumPyro reports the transform's whole range, even where the base fills only part of it.
        ends = np.array(support(distribution.base_dist))
        if np.isfinite(ends).any():
            for transform in distribution.transforms:
                ends = np.asarray(transform(jnp.asarray(ends)))
            lower, upper = max(lower, ends.min()), min(upper, ends.max())
    return lower, upper


@Program
def _profile(law: Law, free: Array, ends: Array) -> tuple[Array, Array]:
    values, log_slope = constrain(free, ends[0], ends[1])
    heights = law.build().log_prob(values) + log_slope
    # Next to a bound, the rounding of the value would make steps that look like peaks.
    clear = ~(jnp.abs(values - ends[:, None]) < 1e-11 * jnp.abs(ends[:, None])).any(axis=0)
    return values, jnp.where(clear & jnp.isfinite(heights), heights, -jnp.inf)


@Program
def _draws(law: Law, ends: Array) -> Array:
    values = law.build().sample(jax.random.key(0), (_DRAWS,))
    return unconstrain(values, ends[0], ends[1], jnp.ones(()))


def _may_hide_spikes(node: Any) -> bool:
    """Whether a law is, or is built on, a mixture or a class from outside NumPyro and simplax."""
    if not isinstance(node, Law):
        return False
    inner = jax.tree.leaves(node.numbers, is_leaf=lambda each: isinstance(each, Law))
    known = node.kind.__module__.startswith(("numpyro.", "simplax."))
    return "Mixture" in node.kind.__name__ or not known or any(map(_may_hide_spikes, inner))


def _summits(heights: np.ndarray) -> np.ndarray:
    """The places of the local maxima that a real valley, not just rounding, sets apart."""
    inner = heights[1:-1]
    tops = 1 + np.flatnonzero((inner > heights[:-2]) & (inner >= heights[2:]))
    kept, valley = list(tops[:1]), math.inf
    for top, dip in zip(tops[1:], np.minimum.reduceat(heights, tops)[:-1], strict=True):
        valley = min(valley, dip)
        if valley < min(heights[top], heights[kept[-1]]) - _PROMINENCE:
            kept.append(top)
            valley = math.inf
        elif heights[top] > heights[kept[-1]]:
            kept[-1], valley = top, math.inf
    return np.array(kept, int)


def _log_mass(
    distribution: Distribution, ends: np.ndarray, free: np.ndarray, heights: np.ndarray
) -> float:
    """The log of a prior's probability between two ends."""
    own = support(distribution)
    if tuple(ends) == own:
        return 0.0
    try:
        low, high = np.where(ends == own, [0, 1], distribution.cdf(jnp.asarray(ends)))
    except NotImplementedError:
        low = high = 0
    # Far out in a tail, the difference is lost to rounding.
    return (
        math.log(high - low)
        if high - low > 1e-9
        else float(logsumexp(heights, b=np.gradient(free)))
    )


@runtime.float64()
def survey(distribution: Distribution, law: Law, scale: Scale) -> Survey | None:
    """None if the prior puts no mass on the scale."""
    own = support(distribution)
    ends = np.array([max(own[0], scale.lower), min(own[1], scale.upper)])
    if not ends[0] < ends[1]:
        return None
    # On the real line the grid is logarithmic on each side of zero, so it serves any units.
    finest, reach = ((1e-30, 1e30), (1, 200), (1, 25))[np.isfinite(ends).sum()]
    drawn = _draws(law, ends) if _may_hide_spikes(law) else np.empty(0)
    grid = finest * np.sinh(np.linspace(-1, 1, _GRID - drawn.size) * np.arcsinh(reach / finest))
    free = np.sort(np.append(grid, np.nan_to_num(drawn)))
    _, heights = _profile(law, free, ends)
    if not np.isfinite(heights).any():
        return None
    log_mass, tops = _log_mass(distribution, ends, free, heights), _summits(heights)
    if not len(tops):
        return Survey(ends[0], ends[1], log_mass, np.empty(0), heights.max() - log_mass)

    # A peak may be far narrower than the grid, so look again between its neighbours.
    close = np.linspace(free[tops - 1], free[tops + 1], _GRID // len(tops), axis=1)
    values, heights = (
        found[: close.size].reshape(close.shape)
        for found in _profile(law, np.resize(close, _GRID), ends)
    )
    order = np.argsort(-heights.max(axis=1))
    peaks = values[order, heights.argmax(axis=1)[order]]
    return Survey(ends[0], ends[1], log_mass, peaks, heights.max() - log_mass)
