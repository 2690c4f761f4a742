"""The options of each way to fit a model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from simplax.devices import PRECISIONS
from simplax.errors import ModelError, check_names, from_table, unknown, whole_number

SAMPLERS = ("auto", "independence", "gibbs", "hmc", "nuts", "buckle")
INTEGRATIONS = ("laplace", "quadrature", "qmc")
CLONE_SPAN, MAX_CLONES = 4, 1000


@dataclass(frozen=True)
class MCMC:
    """Sample the posterior until every parameter has a bulk effective sample size of `ess`.

    `sampler="auto"` climbs from independence Metropolis to HMC to NUTS, each replicate only as
    far as it needs. For a mixture, Gibbs allocation ("gibbs") is the second rung. Naming one of
    them uses it alone. Stable errors also have "buckle", which "auto" never needs.
    `precision="float32"` is for TPUs, which have no float64.

    >>> MCMC(ess=4000)
    MCMC(ess=4000, chains=4, sampler='auto', precision='float64')
    """

    ess: int = 1000
    chains: int = 4
    sampler: str = "auto"
    precision: str = "float64"

    name: ClassVar[str] = "mcmc"

    def __post_init__(self) -> None:
        object.__setattr__(self, "ess", whole_number("ess", self.ess, 1))
        object.__setattr__(self, "chains", whole_number("chains", self.chains, 2))
        if self.sampler not in SAMPLERS:
            raise ModelError(unknown("sampler", self.sampler, SAMPLERS))
        check_names("precision", [self.precision], PRECISIONS)


@dataclass(frozen=True)
class ML:
    """Maximise the likelihood. Standard errors come from the observed information.

    `integration` says how group effects are integrated out: by "laplace", adaptive Gauss-Hermite
    "quadrature", or adaptive quasi Monte Carlo, "qmc". `points` sets the nodes of the last two.

    >>> ML("quadrature", points=15)
    ML(integration='quadrature', points=15, precision='float64')
    """

    integration: str = "laplace"
    points: int | None = None
    precision: str = "float64"

    name: ClassVar[str] = "ml"

    def __post_init__(self) -> None:
        if self.integration not in INTEGRATIONS:
            raise ModelError(unknown("integration", self.integration, INTEGRATIONS))
        check_names("precision", [self.precision], PRECISIONS)
        if self.points is not None:
            if self.integration == "laplace":
                raise ModelError('points needs integration="quadrature" or integration="qmc".')
            object.__setattr__(self, "points", whole_number("points", self.points, 2))
            if self.integration == "quadrature" and self.points > 200:
                raise ModelError(f"points is {self.points}, and the limit for quadrature is 200.")


@dataclass(frozen=True)
class DataCloning:
    """Maximum likelihood from MCMC on copies of the data, with a check that it is identified.

    The fit is run with each number of `clones`. The last gives the estimates, with a bulk
    effective sample size of `ess`.

    >>> DataCloning(clones=[1, 10, 100]).clones
    (1, 10, 100)
    """

    clones: Any = (1, 5, 10, 20, 30, 40, 50)
    ess: int = 4000
    chains: int = 4

    name: ClassVar[str] = "cloning"
    precision: ClassVar[str] = "float64"

    def __post_init__(self) -> None:
        given = self.clones
        if isinstance(given, str) or not isinstance(given, Iterable):
            most = whole_number("clones", given, CLONE_SPAN)
            given = 1, max(1, most // 5), max(1, most // 2), most
        clones = tuple(sorted({whole_number("clones", count, 1) for count in given}))
        if not clones or CLONE_SPAN * clones[0] > clones[-1] or clones[-1] > MAX_CLONES:
            raise ModelError(
                f"clones is {self.clones!r}. The largest must be at least {CLONE_SPAN} times the "
                f"smallest, to show whether variances fall, and at most {MAX_CLONES:,}."
            )
        sampler = MCMC(self.ess, self.chains)
        for name, value in (("clones", clones), ("ess", sampler.ess), ("chains", sampler.chains)):
            object.__setattr__(self, name, value)


Method = MCMC | ML | DataCloning
METHODS: dict[str, Any] = {method.name: method for method in (MCMC, ML, DataCloning)}


def as_method(method: Method | str | Mapping[str, Any]) -> Method:
    """A method from itself, its name, or a table of its name and options."""
    return method if isinstance(method, Method) else from_table("method", method, METHODS)
