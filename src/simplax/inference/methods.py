"""The options of each way to fit a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from simplax.errors import ModelError, from_table, unknown, whole_number

SAMPLERS = ("auto", "independence", "hmc", "nuts")


@dataclass(frozen=True)
class MCMC:
    """Sample the posterior until every parameter has a bulk effective sample size of `ess`.

    `sampler="auto"` climbs from independence Metropolis to HMC to NUTS, each replicate only as
    far as it needs. Naming one of them uses it alone.

    >>> MCMC(ess=4000)
    MCMC(ess=4000, chains=4, sampler='auto')
    """

    ess: int = 1000
    chains: int = 4
    sampler: str = "auto"

    name: ClassVar[str] = "mcmc"

    def __post_init__(self) -> None:
        object.__setattr__(self, "ess", whole_number("ess", self.ess, 1))
        object.__setattr__(self, "chains", whole_number("chains", self.chains, 2))
        if self.sampler not in SAMPLERS:
            raise ModelError(unknown("sampler", self.sampler, SAMPLERS))


@dataclass(frozen=True)
class ML:
    """Maximise the likelihood. Standard errors come from the observed information.

    `integration` says how group effects are integrated out; a model without them needs none.
    """

    integration: str = "laplace"

    name: ClassVar[str] = "ml"

    def __post_init__(self) -> None:
        if self.integration != "laplace":
            raise ModelError(unknown("integration", self.integration, ["laplace"]))


Method = MCMC | ML
METHODS: dict[str, Any] = {method.name: method for method in (MCMC, ML)}


def as_method(method: Method | str | Mapping[str, Any]) -> Method:
    """A method from itself, its name, or a table of its name and options."""
    return method if isinstance(method, Method) else from_table("method", method, METHODS)
