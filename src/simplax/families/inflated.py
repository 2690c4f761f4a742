"""Any bounded family, with masses on exactly 0 or 1."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from simplax import special
from simplax.errors import ModelError
from simplax.families.base import Family, Parameter
from simplax.families.links import UNIT
from simplax.families.masses import MassFamily, Shares

_NAMES = ("zero", "one")


@dataclass(frozen=True)
class Inflated(MassFamily):
    """Y is 0 with probability `zero`, 1 with probability `one`, and otherwise follows `family`.

    `at` says which of the two bounds has a mass. With no formula, `zero` is one probability for
    all rows. With one, its coefficients are log odds against the interior:
    log(P(Y = 0) / P(0 < Y < 1)). The same holds for `one`.

    >>> [parameter.name for parameter in Inflated("simplex", at=0).parameters]
    ['mu', 'sigma2', 'zero']
    """

    family: Any = "beta"
    at: Any = (0, 1)
    _constants: tuple[str, ...] = field(default=(), repr=False, kw_only=True)

    name = "inflated"

    def __post_init__(self) -> None:
        from simplax.families import as_family

        family, at = as_family(self.family), np.ravel(np.array(self.at, object)).tolist()
        if family.component is not family:
            raise ModelError('Put the mixture outside: sx.Mixture(sx.Inflated("beta")).')
        if not family.bounded or family.masses:
            raise ModelError(
                f"The {family.name} family cannot be inflated. Choose a bounded one that has no "
                'masses of its own, such as "beta".'
            )
        if not at or any(bound not in (0, 1) for bound in at):
            raise ModelError(
                f"at is {self.at!r}. Give 0, 1 or [0, 1], where 0 stands for the response's lower "
                "bound and 1 for its upper."
            )
        object.__setattr__(self, "family", family)
        object.__setattr__(self, "at", tuple(sorted(set(map(int, at)))))

    @property
    def interior(self) -> Family:
        return self.family

    @property
    def masses(self) -> dict[int, str]:
        return {bound: _NAMES[bound] for bound in self.at}

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        added = (
            Parameter(name, UNIT, "probability" if name in self._constants else "odds")
            for name in self.masses.values()
        )
        return *self.family.parameters, *added

    def with_constants(self, names: Collection[str]) -> "Inflated":
        # Beside no other mass, a probability's logit is its log odds against the interior.
        constants = tuple(name for name in _NAMES if name in names and len(self.at) > 1)
        return replace(self, _constants=constants)

    @property
    def coupled(self) -> tuple[str, ...]:
        return _NAMES if self._constants == _NAMES else ()

    def admits(self, zero: Any, one: Any) -> Any:
        return zero + one < 1

    def log_shares(self, *coordinates: Any) -> Shares:
        own = dict(zip(self.masses.values(), coordinates[-len(self.at) :], strict=True))
        fixed = {name: own.pop(name) for name in self._constants}
        # The constants take their shares first, and the odds divide what is left.
        inside = special.log1p(-sum(map(special.expit, fixed.values()))) if fixed else 0
        log_total: Any = 0
        for odds in own.values():
            log_total += special.softplus(odds - log_total)
        inside -= log_total
        logs = {name: inside + odds for name, odds in own.items()}
        logs |= {name: -special.softplus(-logit) for name, logit in fixed.items()}
        return Shares(logs.get("zero", -jnp.inf), inside, logs.get("one", -jnp.inf))

    def value(self, name: str, *coordinates: Any) -> Array:
        if name in _NAMES:
            return jnp.exp(getattr(self.log_shares(*coordinates), name))
        return super().value(name, *coordinates)

    def guess_masses(self, zero: Array, one: Array, mu: Array) -> tuple[Array, ...]:
        shares = {name: (zero, one)[bound] for bound, name in self.masses.items()}
        return tuple(
            special.log(share / (1 - (share if name in self._constants else sum(shares.values()))))
            for name, share in shares.items()
        )
