"""Users' priors, alone and together."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpyro.distributions import Distribution, ImproperUniform

from simplax import runtime
from simplax.errors import ModelError, listed
from simplax.families.links import Scale
from simplax.model.laws import Law, describe, draw_each
from simplax.model.survey import Survey, survey

MAX_PRIOR_STARTS = 256
_ROUND = 2**12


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

    def draw(self, scale: Scale, count: int, stream: runtime.Streams) -> np.ndarray:
        """Values from the part of the prior that lies in its parameter's range."""
        kept, rounds = np.empty(0), count / _ROUND / math.exp(self.survey(scale).log_mass)
        if isinstance(self.distribution, ImproperUniform) or rounds > 1000 + count:
            raise ModelError(
                f"Cannot draw from {self.text}, the prior for {self.name!r}: it is improper, or "
                "almost all outside that parameter's range."
            )
        while len(kept) < count:
            stream = runtime.streams(stream, "prior", self.name)
            (values,) = draw_each(stream, np.ones(1, bool), self.law, length=_ROUND)
            kept = np.append(kept, values[(values >= scale.lower) & (values <= scale.upper)])
        return kept[:count]

    def _survey(self, scale: Scale) -> Survey:
        found = survey(self.distribution, self.law, scale)
        if found is None:
            raise ModelError(
                f"The prior for {self.name!r} is {self.text}, which puts no mass on that "
                f"parameter's range ({scale.lower:g}, {scale.upper:g}). Choose one that does."
            )
        return found


class Priors(eqx.Module):
    """The priors that a user gave, arranged by parameter. The others get defaults from the data."""

    laws: tuple[Law, ...]
    """Priors of one kind are stacked, so that each kind is compiled once."""
    members: tuple[tuple[int, ...], ...] = eqx.field(static=True)
    narrowed: tuple[bool, ...] = eqx.field(static=True)
    """Whether the prior's support is narrower than the parameter's range."""
    survey: Survey | None
    """Arrays over all parameters, with NaN for spare peaks; None where there is no prior at all."""
    paper: "Priors | None" = None
    """For a growth curve, any prior of `curve.beta`."""

    @classmethod
    def arrange(cls, priors: Mapping[int, Prior], scales: Sequence[Scale]) -> "Priors":
        surveys = [
            priors[index].survey(scale)
            if index in priors
            else Survey(scale.lower, scale.upper, 0.0, np.empty(0), -math.inf)
            for index, scale in enumerate(scales)
        ]
        split = [index for index in priors if len(surveys[index].peaks) > 1]
        if math.prod(len(surveys[index].peaks) + 1 for index in split) > MAX_PRIOR_STARTS:
            raise ModelError(
                f"The priors for {listed(priors[index].name for index in split)} have so many "
                f"peaks between them that {MAX_PRIOR_STARTS} starts would not reach every mode of "
                "the posterior. Give fewer of them several peaks."
            )
        most = max(1, *(len(each.peaks) for each in surveys))
        surveys = [
            each._replace(peaks=np.append(each.peaks, [np.nan] * (most - len(each.peaks))))
            for each in surveys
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
