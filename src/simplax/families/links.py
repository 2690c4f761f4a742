"""Links, and the scales (real, positive, unit interval) on which parameters live."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import jax.numpy as jnp
from jax.scipy.special import erfc, ndtri
from jaxtyping import Array

from simplax import special

Elementwise = Callable[[Array], Array]


@dataclass(frozen=True)
class Link:
    """A link g between a parameter and its linear predictor eta = g(parameter)."""

    name: str
    forward: Elementwise = field(compare=False, repr=False)
    inverse: Elementwise = field(compare=False, repr=False)
    complement: Elementwise = field(compare=False, repr=False)
    """1 - inverse(eta), without the cancellation."""


def _normal_cdf(eta: Array) -> Array:
    return erfc(-eta / math.sqrt(2)) / 2


def _cauchy_cdf(eta: Array) -> Array:
    return jnp.arctan2(1.0, -eta) / math.pi


def _square(eta: Array) -> Array:
    # A negative predictor would give every posterior a mirror image.
    return jnp.where(eta >= 0, eta * eta, jnp.nan)


def _gumbel_cdf(eta: Array) -> Array:
    return jnp.exp(-jnp.exp(-eta))


def _gumbel_survival(eta: Array) -> Array:
    return -jnp.expm1(-jnp.exp(-eta))


def _mirrored(function: Elementwise) -> Elementwise:
    return lambda eta: function(-eta)


LOGIT = Link("logit", lambda p: special.log(p / (1 - p)), special.expit, _mirrored(special.expit))
LOG = Link("log", special.log, jnp.exp, lambda eta: -jnp.expm1(eta))
IDENTITY = Link("identity", lambda value: value, lambda eta: eta, lambda eta: 1 - eta)
LINKS = {
    link.name: link
    for link in (
        LOGIT,
        Link("probit", ndtri, _normal_cdf, _mirrored(_normal_cdf)),
        Link(
            "cloglog",
            lambda p: jnp.log(-jnp.log1p(-p)),
            _mirrored(_gumbel_survival),
            _mirrored(_gumbel_cdf),
        ),
        Link("loglog", lambda p: -jnp.log(-jnp.log(p)), _gumbel_cdf, _gumbel_survival),
        Link("cauchit", lambda p: -1 / jnp.tan(math.pi * p), _cauchy_cdf, _mirrored(_cauchy_cdf)),
        LOG,
        Link("sqrt", jnp.sqrt, _square, lambda eta: 1 - eta * eta),
        IDENTITY,
    )
}


@dataclass(frozen=True)
class Scale:
    """The range of a parameter, and the link that maps it onto the whole real line.

    Kernels take every parameter on that line, as its *coordinate*: logit(mu), log(phi).
    """

    lower: float
    upper: float
    link: Link

    @property
    def links(self) -> tuple[str, ...]:
        """The links that a parameter on this scale may have."""
        return ("log", "sqrt", "identity") if self == POSITIVE else tuple(LINKS)

    def coordinate(self, link: Link, eta: Array) -> Array:
        """The coordinate for a linear predictor; NaN where the link leaves the range."""
        if link == self.link:
            return eta
        if self == UNIT:
            return special.log(link.inverse(eta) / link.complement(eta))
        return self.link.forward(link.inverse(eta))

    def predictor(self, link: Link, coordinate: Array) -> Array:
        """The inverse of `coordinate`."""
        return coordinate if link == self.link else link.forward(self.link.inverse(coordinate))


REAL = Scale(-math.inf, math.inf, IDENTITY)
POSITIVE = Scale(0.0, math.inf, LOG)
UNIT = Scale(0.0, 1.0, LOGIT)
