"""The garlic paper's parameters, as functions of a fitted curve's own."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import ndtri

from simplax.assess import functions
from simplax.curves import Sigmoid
from simplax.families.links import POSITIVE
from simplax.formula.coder import Coder
from simplax.inference.profile import Requests, profile
from simplax.outcomes import Outcomes
from simplax.target import Expansion, Position, Scalar, Wrapper

_ALPHA, _GAMMA = 0, 1
"""The places of the asymptote and the rate."""


def _coordinates(curve: Sigmoid, values: Any, xp: Any = np) -> list[Any]:
    pairs = zip(curve.parameters, values, strict=False)
    return [xp.log(value) if each.scale == POSITIVE else value for each, value in pairs]


@np.errstate(all="ignore")
def extended(coder: Coder, values: np.ndarray) -> np.ndarray:
    """Parameters along the first axis, followed by any derived ones."""
    if not (curve := coder.derived):
        return values
    beta = np.exp(curve.paper(_coordinates(curve, values), np)[1])
    return np.concatenate([values, np.stack([values[_ALPHA], beta, values[_GAMMA]])])


def with_beta(own: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """A column of the summary, whose last axis is the parameters, with the derived ones."""
    return np.concatenate([own, np.stack([own[..., _ALPHA], beta, own[..., _GAMMA]], -1)], -1)


def beta_columns(outcomes: Outcomes, index: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """From the draws, or by the delta method on the log scale."""

    def beta(parameters: Mapping[str, np.ndarray]) -> np.ndarray:
        return extended(outcomes.coder, np.array([*parameters.values()]))[-2]

    found = functions.columns({"beta": beta}, outcomes, index, level, scale=POSITIVE)
    return {name: values[:, 0] for name, values in found.items()}


class _LogBeta(Wrapper):
    """A curve's target, whose one parameter is log beta."""

    curve: Sigmoid = eqx.field(static=True)

    def constrain(self, position: Position) -> tuple[Array, Scalar]:
        values, log_slope = self.inner.constrain(position)
        return self.curve.paper(_coordinates(self.curve, values, jnp))[1:2], log_slope

    def expand_log_likelihood(self, position: Position) -> Expansion:
        return self.inner.expand_log_likelihood(position)

    def start_count(self) -> Any:
        return self.inner.start_count()


@np.errstate(over="ignore")
def beta_profile(targets: Any, curve: Sigmoid, level: float) -> np.ndarray:
    """The ends of its profile interval, as (2, data sets)."""
    sides = np.array([-1, 1])
    requests = Requests(0 * sides, sides * ndtri((1 + level) / 2), sides * np.inf, 0.0 * sides)
    return np.exp(profile(_LogBeta(targets, curve), requests).value.T)
