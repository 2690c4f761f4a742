"""The ordered beta family, in which one predictor moves the interior and both masses."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from simplax import special
from simplax.families.base import Family, Parameter
from simplax.families.beta import Beta
from simplax.families.links import LOGIT, REAL
from simplax.families.masses import MassFamily, Shares

_CUTS = ("cut0", "cut1")


@dataclass(frozen=True)
class OrderedBeta(MassFamily):
    """P(Y = 0) = expit(cut0 - logit mu), P(Y = 1) = expit(logit mu - cut1), with cut0 < cut1.

    Otherwise Y is beta with mean `mu` and precision `phi`. The model is Kubinec's.
    """

    _constant_cuts: bool = field(default=False, repr=False, kw_only=True)

    name = "ordered_beta"
    location_moves_masses = True

    @property
    def interior(self) -> Family:
        return Beta()

    @property
    def masses(self) -> dict[int, str]:
        return dict(enumerate(_CUTS))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return *Beta().parameters, *(Parameter(name, REAL, "cut point") for name in _CUTS)

    def with_constants(self, names: Collection[str]) -> "OrderedBeta":
        return replace(self, _constant_cuts=all(name in names for name in _CUTS))

    @property
    def coupled(self) -> tuple[str, ...]:
        return _CUTS if self._constant_cuts else ()

    def admits(self, cut0: Any, cut1: Any) -> Any:
        return cut0 < cut1

    def log_shares(self, mu: Array, phi: Array, cut0: Array, cut1: Array) -> Shares:
        above, below = -special.softplus(cut0 - mu), -special.softplus(mu - cut1)
        # The difference of the two logistic probabilities, as a product that cannot cancel.
        inside = above + below + special.log(-jnp.expm1(cut0 - cut1))
        return Shares(above + (cut0 - mu), inside, below + (mu - cut1))

    def guess_masses(self, zero: Array, one: Array, mu: Array) -> tuple[Array, ...]:
        return mu + LOGIT.forward(zero), mu - LOGIT.forward(one)
