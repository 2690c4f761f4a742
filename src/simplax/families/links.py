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
    logit: Elementwise = field(compare=False, repr=False)
    """logit(inverse(eta)), which stays exact where the inverse rounds to 0 or 1."""


def _symmetric(name: str, forward: Elementwise, tail: Elementwise) -> Link:
    """The link of a symmetric law, from its upper tail probability at a distance of 0 or more."""

    def smaller(eta: Array) -> Array:
        return tail(jnp.where(eta < 0, -eta, eta))

    def inverse(eta: Array) -> Array:
        return jnp.where(eta < 0, smaller(eta), 1 - smaller(eta))

    return Link(
        name, forward, inverse, lambda eta: jnp.where(eta < 0, 1, -1) * special.logit(smaller(eta))
    )


def _cauchy_tail(distance: Array) -> Array:
    near = distance < 1
    angle = jnp.arctan(jnp.where(near, distance, 1) / jnp.where(near, 1, distance)) / math.pi
    return jnp.where(near, 0.5 - angle, angle)


def _cloglog_logit(eta: Array) -> Array:
    hazard = jnp.exp(eta)
    return hazard + special.log(-jnp.expm1(-hazard))


def _square(eta: Array) -> Array:
    # A negative predictor would give every posterior a mirror image.
    return jnp.where(eta >= 0, eta * eta, jnp.nan)


def _same(value: Array) -> Array:
    return value


LOGIT = Link("logit", special.logit, special.expit, _same)
LOG = Link("log", special.log, jnp.exp, lambda eta: eta - special.log(-jnp.expm1(eta)))
IDENTITY = Link("identity", _same, _same, special.logit)
LINKS = {
    link.name: link
    for link in (
        LOGIT,
        _symmetric("probit", ndtri, lambda distance: erfc(distance / math.sqrt(2)) / 2),
        Link(
            "cloglog",
            lambda p: jnp.log(-jnp.log1p(-p)),
            lambda eta: -jnp.expm1(-jnp.exp(eta)),
            _cloglog_logit,
        ),
        Link(
            "loglog",
            lambda p: -jnp.log(-jnp.log(p)),
            lambda eta: jnp.exp(-jnp.exp(-eta)),
            lambda eta: -_cloglog_logit(-eta),
        ),
        _symmetric("cauchit", lambda p: -1 / jnp.tan(math.pi * p), _cauchy_tail),
        LOG,
        Link("sqrt", jnp.sqrt, _square, lambda eta: special.logit(_square(eta))),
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
        if self in (STABILITY, SKEWNESS):
            return (self.link.name,)
        return ("log", "sqrt", "identity") if self == POSITIVE else tuple(LINKS)

    def coordinate(self, link: Link, eta: Array) -> Array:
        """The coordinate for a linear predictor; NaN where the link leaves the range."""
        if link == self.link:
            return eta
        if self == UNIT:
            return link.logit(eta)
        return self.link.forward(link.inverse(eta))

    def predictor(self, link: Link, coordinate: Array) -> Array:
        """The inverse of `coordinate`."""
        return coordinate if link == self.link else link.forward(self.link.inverse(coordinate))


REAL = Scale(-math.inf, math.inf, IDENTITY)
POSITIVE = Scale(0.0, math.inf, LOG)
UNIT = Scale(0.0, 1.0, LOGIT)
CORRELATION = Scale(-1.0, 1.0, Link("atanh", jnp.arctanh, jnp.tanh, lambda eta: eta * jnp.nan))


def _between(lower: float, upper: float) -> Scale:
    def forward(value: Array) -> Array:
        return special.log((value - lower) / (upper - value))

    def inverse(eta: Array) -> Array:
        return upper - (upper - lower) * special.expit(-eta)

    return Scale(lower, upper, Link("scaled_logit", forward, inverse, lambda eta: eta * jnp.nan))


STABILITY, SKEWNESS = _between(0.1, 2.0), _between(-1.0, 1.0)
