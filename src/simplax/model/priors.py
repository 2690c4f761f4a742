"""Users' priors: their support, their peaks, and their joint density."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpyro.distributions import Distribution, MixtureGeneral, TransformedDistribution

from simplax import runtime, special
from simplax.errors import ModelError
from simplax.families.links import Scale
from simplax.model.laws import Law, describe
from simplax.programs import Program

MAX_PEAKS = 4
_GRID = 2**15 + 1


def constrain(free: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Map the real line into (lower, upper), which may be infinite; also the log-derivative."""
    below, above = jnp.isfinite(lower), jnp.isfinite(upper)
    both, one = below & above, below ^ above
    low, high = jnp.where(below, lower, 0), jnp.where(above, upper, 0)
    width = jnp.where(both, high - low, 1)
    gap = jnp.exp(jnp.where(one, free, 0))
    value = jnp.where(one, jnp.where(below, low + gap, high - gap), free)
    value = jnp.where(both, low + width * special.expit(free), value)
    interval = jnp.log(width) + special.logistic_log_density(free)
    return value, jnp.where(both, interval, jnp.where(one, free, 0))


def unconstrain(value: Array, lower: Array, upper: Array, step: Array) -> Array:
    """The inverse of `constrain`. A value out of range comes in by `step`, or half the width."""
    below, above = jnp.isfinite(lower), jnp.isfinite(upper)
    step = jnp.minimum(step, (upper - lower) / 2)
    value = jnp.where(value <= lower, lower + step, jnp.where(value >= upper, upper - step, value))
    left, right = (jnp.where(*pair, 1) for pair in ((below, value - lower), (above, upper - value)))
    return jnp.where(below | above, jnp.log(left / right) * jnp.where(below, 1, -1), value)


def _support(distribution: Distribution) -> tuple[float, float]:
    if isinstance(distribution, MixtureGeneral):
        lows, highs = zip(*map(_support, distribution.component_distributions), strict=True)
        return min(lows), max(highs)
    support = distribution.support
    lower = float(np.min(getattr(support, "lower_bound", -math.inf)))
    upper = float(np.max(getattr(support, "upper_bound", math.inf)))
    if isinstance(distribution, TransformedDistribution):
        # NumPyro reports the transform's whole range, even where the base fills only part of it.
        ends = np.array(_support(distribution.base_dist))
        if np.isfinite(ends).any():
            for transform in distribution.transforms:
                ends = np.asarray(transform(jnp.asarray(ends)))
            lower, upper = max(lower, ends.min()), min(upper, ends.max())
    return lower, upper


@Program
def _profile(law: Law, free: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    values, log_slope = constrain(free, lower, upper)
    return values, law.build().log_prob(values) + log_slope


class Survey(NamedTuple):
    """A prior, cut to its parameter's range. In `Priors`, each field gains a leading axis."""

    lower: Any
    upper: Any
    log_mass: float
    """What the cut leaves of it."""
    peaks: Float[np.ndarray, " MAX_PEAKS"]
    """Its local maxima on the unconstrained scale, as values, the highest first; NaN for none."""
    height: float


class Prior:
    """One scalar prior, for the parameter `name`."""

    def __init__(self, name: str, distribution: Distribution) -> None:
        self.name, self.distribution, self.text = name, distribution, describe(distribution)
        if distribution.shape() != () or distribution.support.is_discrete:
            raise ModelError(
                f"The prior for {name!r} is {self.text}, which is discrete or has a shape. "
                "Give each parameter one continuous scalar distribution, such as Normal(0, 10)."
            )
        self.law = Law.of(distribution)
        self.survey = functools.cache(self._survey)

    @runtime.float64()
    def _survey(self, scale: Scale) -> Survey:
        own = _support(self.distribution)
        lower, upper = max(own[0], scale.lower), min(own[1], scale.upper)
        # The grid's spacing is relative, so it serves any units; it stops short of rounding.
        reach = (1e15, 100, 25)[math.isfinite(lower) + math.isfinite(upper)]
        free = np.sinh(np.linspace(-1, 1, _GRID) * np.arcsinh(reach))
        values, heights = _profile(self.law, free, np.float64(lower), np.float64(upper))
        heights = np.where(np.isfinite(heights) & (lower < upper), heights, -np.inf)
        mass = 1.0
        if (lower, upper) != own and lower < upper:
            try:
                ends = self.distribution.cdf(jnp.array([lower, upper]))
                mass = float(ends[1] if upper < own[1] else 1) - float(
                    ends[0] if lower > own[0] else 0
                )
            except NotImplementedError:
                mass = float(np.trapezoid(np.exp(heights), free))
        if not (mass > 0 and np.isfinite(heights).any()):
            raise ModelError(
                f"The prior for {self.name!r} is {self.text}, which puts no mass on that "
                f"parameter's range ({scale.lower:g}, {scale.upper:g}). Choose one that does."
            )
        inner = heights[1:-1]
        top = 1 + np.flatnonzero((inner > heights[:-2]) & (inner >= heights[2:]))
        top = top[np.argsort(-heights[top])][:MAX_PEAKS]
        peaks = np.pad(values[top], (0, MAX_PEAKS - len(top)), constant_values=np.nan)
        return Survey(lower, upper, math.log(mass), peaks, heights.max() - math.log(mass))


class Priors(eqx.Module):
    """The priors that a user gave, arranged by parameter. The others get defaults from the data."""

    laws: tuple[Law, ...]
    """Priors of one kind are stacked, so that each kind is compiled once."""
    members: tuple[tuple[int, ...], ...] = eqx.field(static=True)
    narrowed: tuple[bool, ...] = eqx.field(static=True)
    """Whether the prior's support is narrower than the parameter's range."""
    survey: Survey | None
    """Arrays over all parameters; None where there is no prior at all."""

    @classmethod
    def arrange(cls, priors: Mapping[int, Prior], scales: Sequence[Scale]) -> "Priors":
        surveys = [
            priors[index].survey(scale)
            if index in priors
            else Survey(scale.lower, scale.upper, 0.0, np.full(MAX_PEAKS, np.nan), -math.inf)
            for index, scale in enumerate(scales)
        ]
        kinds: dict[object, list[int]] = {}
        for index in sorted(priors):
            leaves, structure = jax.tree.flatten(priors[index].law)
            kinds.setdefault((structure, *map(np.shape, leaves)), []).append(index)

        def stack(items: list) -> Any:
            return jax.tree.map(lambda *leaves: np.stack(leaves), *items)

        return cls(
            tuple(stack([priors[index].law for index in kind]) for kind in kinds.values()),
            tuple(map(tuple, kinds.values())),
            tuple(
                (a.lower, a.upper) != (b.lower, b.upper)
                for a, b in zip(surveys, scales, strict=True)
            ),
            stack(surveys) if priors else None,
        )

    @property
    def given(self) -> np.ndarray:
        return np.isin(np.arange(len(self.narrowed)), sum(self.members, ()))

    def log_densities(self, values: Float[Array, " parameters"]) -> Float[Array, " parameters"]:
        """Each given prior's normalised log-density, and 0 for the other parameters."""
        logs = jnp.zeros_like(values)
        for law, members in zip(self.laws, self.members, strict=True):
            index = np.array(members)
            stacked = jax.vmap(lambda one, value: one.build().log_prob(value))(law, values[index])
            logs = logs.at[index].set(stacked)
        return logs if self.survey is None else logs - self.survey.log_mass
