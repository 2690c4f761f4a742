"""What every family provides."""

import abc
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from simplax import special
from simplax.errors import options_of
from simplax.families.links import Scale
from simplax.roots import increasing_root

CLOSE = -40.0
"""Where log(1 - y) is below this, -log y and 1 - y are the same float."""
_LARGEST_LOGIT = 1e30
INPUT = "a column of the data"
"""The meaning of a `Parameter` that is given, not fitted."""


class Proportion(NamedTuple):
    """A number in (0, 1), held as two logs so that it never rounds to either end."""

    log: Array
    log1m: Array

    @classmethod
    def from_logit(cls, logit: Array) -> "Proportion":
        return cls(-special.softplus(-logit), -special.softplus(logit))

    @classmethod
    def from_value(cls, value: Array) -> "Proportion":
        return cls(jnp.log(value), jnp.log1p(-value))

    @classmethod
    def from_loglog(cls, loglog: Array) -> "Proportion":
        """The inverse of `loglog`."""
        close = loglog < CLOSE
        depth = jnp.exp(loglog)
        return cls(-depth, jnp.where(close, loglog, special.log1mexp(jnp.where(close, 1, depth))))

    @property
    def logit(self) -> Array:
        return self.log - self.log1m

    @property
    def loglog(self) -> Array:
        """log(-log y), even where log y underflows."""
        close = self.log1m < CLOSE
        return jnp.where(close, self.log1m, special.log(jnp.where(close, 1, -self.log)))

    @property
    def mirror(self) -> "Proportion":
        """1 - y."""
        return Proportion(self.log1m, self.log)


@dataclass(frozen=True)
class Parameter:
    """One parameter of a family."""

    name: str
    scale: Scale
    meaning: str
    sharpness: float = 0.0
    """The change in log(1 / variance) per unit of the coordinate; 0 for a location."""
    prior_sd: float | None = None
    """For a shape that data say little about, the sd of its coordinate's default prior."""


@dataclass(frozen=True)
class Family(abc.ABC):
    """A law for the response. The first parameter is its location `mu`.

    Methods take the parameters as *coordinates*, on the real line (logit mu, log phi), in the
    order of `parameters`. Responses are drawn on the *working scale*, which is the logit for a
    bounded family and the response itself otherwise.
    """

    name: ClassVar[str]
    bounded: ClassVar[bool] = False
    positive: ClassVar[bool] = False
    location_moves_masses: ClassVar[bool] = False
    redescends: ClassVar[bool] = False
    """Whether far rows stop pulling on the location, so that each cluster may hold a mode."""
    kinked: ClassVar[bool] = False
    """Whether the log-density has a corner, and so needs `blurred` for Newton's steps."""
    tabulated: ClassVar[bool] = False
    """Whether its kernel is fast only where many responses share its shapes."""

    @property
    @abc.abstractmethod
    def parameters(self) -> tuple[Parameter, ...]: ...

    @abc.abstractmethod
    def log_density(self, y: Any, *coordinates: Any, **_: Any) -> Array:
        """The log-density at a response that `encode` has prepared."""

    @abc.abstractmethod
    def cdf(self, y: Any, *coordinates: Any, **_: Any) -> Array:
        """P(Y <= y) at a response that `encode` has prepared."""

    @abc.abstractmethod
    def sf(self, y: Any, *coordinates: Any, **_: Any) -> Array:
        """P(Y > y), with full relative precision in the upper tail."""

    @abc.abstractmethod
    def icdf(self, p: Array, *coordinates: Any, **_: Any) -> Array:
        """The p-quantile, on the working scale."""

    @abc.abstractmethod
    def sample(self, key: PRNGKeyArray, *coordinates: Any, **_: Any) -> Array:
        """One exact draw per element of the coordinates, which share a shape."""

    @abc.abstractmethod
    def variance(self, *coordinates: Any, **_: Any) -> Array: ...

    @abc.abstractmethod
    def guess_spread(
        self, working: Float[Array, " rows"], mu: Float[Array, " rows"], weights: Array
    ) -> tuple[Array, ...]:
        """Rough coordinates for all parameters but `mu`, given `mu`'s. Weights sum to 1."""

    def mean(self, *coordinates: Any, **_: Any) -> Array:
        return self.parameters[0].scale.link.inverse(coordinates[0])

    def guess_location(self, working: Float[Array, " rows"], weights: Array) -> Array:
        """For each row, a rough coordinate of `mu` that least squares can smooth."""
        return working

    def refine_location(self, working: Array, mu: Float[Array, " rows"]) -> tuple[Array, Array]:
        """A better `guess_location`, and each row's precision, once `mu` is roughly known."""
        return working, jnp.ones_like(working)

    def encode(self, working: Array) -> Any:
        """The form in which `log_density` wants a response."""
        return Proportion.from_logit(working) if self.bounded else working

    def value(self, name: str, *coordinates: Any) -> Array:
        """One parameter, on its own scale."""
        place = [parameter.name for parameter in self.parameters].index(name)
        return self.parameters[place].scale.link.inverse(coordinates[place])

    def log_density_apart(self, y: Any, *coordinates: Any) -> Array:
        """`log_density`, perhaps faster, where responses and parameters vary along other axes."""
        return self.log_density(y, *coordinates)

    def log_width(self, mu: Array) -> Array:
        """For a sharp law, log sd on the scale of `mu`'s coordinate, plus half the log-precision.

        It only sizes the moves of mixtures, so it may be rough.
        """
        return jnp.zeros_like(mu)

    def blurred(self, width: Any) -> "Family":
        """With any corner of its log-density rounded over `width` scales."""
        return self

    @property
    def locations(self) -> int:
        """How many of the first parameters make up `mu`."""
        return 1

    def plain(self, *coordinates: Any) -> tuple[Any, ...]:
        """The coordinates of `mu` and of the parameters after it."""
        return coordinates

    @property
    def quantities(self) -> tuple[Parameter, ...]:
        """What `value` can give."""
        return self.parameters

    @property
    def stated(self) -> tuple[Parameter, ...]:
        """The parameters that a formula may name."""
        return self.parameters

    @property
    def component(self) -> "Family":
        """Itself, unless it is a mixture."""
        return self

    # A family with masses on its bounds overrides the rest.

    @property
    def masses(self) -> dict[int, str]:
        """For each bound with a mass, 0 or 1, the parameter that sets it."""
        return {}

    @property
    def interior(self) -> "Family":
        """The law between the bounds."""
        return self

    def mass(self, y: Any, *coordinates: Any) -> Array:
        """P(Y = y) at a response that `encode` has prepared."""
        return jnp.zeros_like(coordinates[0])

    def with_constants(self, names: Collection[str]) -> "Family":
        """This family in a model where the named parameters have no formula."""
        return self

    @property
    def coupled(self) -> tuple[str, ...]:
        """The constants that limit each other's range."""
        return ()

    def admits(self, *values: Any, **_: Any) -> Any:
        """Whether the `coupled` constants may take these values together."""
        return True

    def __str__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in options_of(self).items())
        return f"{self.name}({options})" if options else self.name


@dataclass(frozen=True)
class Composite(Family):
    """A family that is built on another, and has its range and its kind of kernel."""

    family: Any

    @property
    def bounded(self) -> bool:  # type: ignore[override]
        return self.family.bounded

    @property
    def positive(self) -> bool:  # type: ignore[override]
        return self.family.positive

    @property
    def kinked(self) -> bool:  # type: ignore[override]
        return self.family.kinked

    @property
    def tabulated(self) -> bool:  # type: ignore[override]
        return self.family.tabulated


@runtime_checkable
class DispersionFamily(Protocol):
    """Its log-density is (log t - t deviance) / 2 and a constant, so a gamma t is conjugate."""

    def deviance(self, y: Any, mu: Array) -> Array: ...


@dataclass(frozen=True)
class MeanFamily(Family):
    """A bounded family whose `mu` is the mean, and whose mirror image has mean 1 - mu."""

    bounded = True

    @abc.abstractmethod
    def logit_score(self, logit: Array, mu: Array, spread: Array) -> Array:
        """The slope of the log-density of logit Y."""

    @abc.abstractmethod
    def guess_quantile(self, p: Array, mu: Array, spread: Array) -> Array:
        """A rough `icdf`, for p in (0, 1/2]."""

    def guess_location(self, working: Float[Array, " rows"], weights: Array) -> Array:
        # A U-shaped law has huge logits, whose average says little about its mean.
        centre = special.log(
            (weights @ special.expit(working)) / (weights @ special.expit(-working))
        )
        return jnp.clip(working, centre - 6, centre + 6)

    def refine_location(self, working: Array, mu: Float[Array, " rows"]) -> tuple[Array, Array]:
        # One step of iteratively reweighted least squares, as logit y is biased for logit mu.
        p, q = special.expit(mu), special.expit(-mu)
        step = special.expit(working) / p - special.expit(-working) / q
        return mu + jnp.clip(step, -6, 6), p * q

    def sf(self, y: Proportion, mu: Array, spread: Array) -> Array:
        return self.cdf(y.mirror, -mu, spread)

    def icdf(self, p: Array, mu: Array, spread: Array) -> Array:
        p, mu, spread = jnp.broadcast_arrays(p, mu, spread)
        # The upper half is found in the mirror image, where its tail probability is exact.
        side = jnp.where(p > 0.5, -1, 1)
        mu, tail = side * mu, jnp.minimum(p, 1 - p)

        def excess(logit: Array) -> tuple[Array, Array, Array]:
            y = Proportion.from_logit(logit)
            log_cdf = special.log(self.cdf(y, mu, spread))
            slope = jnp.exp(self.log_density(y, mu, spread) + y.log + y.log1m - log_cdf)
            return log_cdf - special.log(tail), slope, self.logit_score(logit, mu, spread) - slope

        start = jnp.where(tail > 0, self.guess_quantile(tail, mu, spread), jnp.nan)
        root = increasing_root(excess, start, _LARGEST_LOGIT)
        return side * jnp.where(tail == 0, -jnp.inf, root)
