"""NumPyro distributions on (0, 1), each a thin wrapper around its family's kernels."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import promote_shapes, validate_sample

from simplax import families, special
from simplax.families.base import Proportion
from simplax.families.quantile import QuantileFamily

OPEN_UNIT_INTERVAL = constraints.open_interval(0.0, 1.0)


def as_float(value: ArrayLike) -> Array:
    return jnp.asarray(value, dtype=jnp.result_type(value, float))


def log_density(family: Any, value: ArrayLike, coordinates: list[Array]) -> Array:
    value = as_float(value)
    inside = (value > 0) & (value < 1)
    y = Proportion.from_value(jnp.where(inside, value, 0.5))
    outside = jnp.where(jnp.isnan(value), jnp.nan, -jnp.inf)
    return jnp.where(inside, family.log_density(y, *coordinates), outside)


class Bounded(Distribution):
    """A bounded family as a distribution. Arguments are named as the family's parameters."""

    support = constraints.unit_interval
    family: Any

    def __init__(self, *values: ArrayLike, validate_args: bool | None = None) -> None:
        promoted = promote_shapes(*map(as_float, values))
        for parameter, value in zip(self.family.parameters, promoted, strict=True):
            setattr(self, parameter.name, value)
        shape = jnp.broadcast_shapes(*(value.shape for value in promoted))
        super().__init__(batch_shape=shape, validate_args=validate_args)

    @property
    def coordinates(self) -> list[Array]:
        """The parameters on the real line, as the family's kernels take them."""
        return [p.scale.link.forward(getattr(self, p.name)) for p in self.family.parameters]

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        return log_density(self.family, value, self.coordinates)

    def cdf(self, value: ArrayLike) -> Array:
        value = as_float(value)
        outside = (value <= 0) | (value >= 1)
        y = Proportion.from_value(jnp.where(outside, 0.5, value))
        return jnp.where(outside, value >= 1, self.family.cdf(y, *self.coordinates))

    def icdf(self, q: ArrayLike) -> Array:
        return special.expit(self.family.icdf(as_float(q), *self.coordinates))

    def sample_logit(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draws of logit Y, which stay exact where Y itself would round to 0 or 1."""
        shape = sample_shape + self.batch_shape
        return self.family.sample(key, *(jnp.broadcast_to(c, shape) for c in self.coordinates))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return special.expit(self.sample_logit(key, sample_shape))

    @property
    def mean(self) -> Array:
        return jnp.broadcast_to(self.family.mean(*self.coordinates), self.batch_shape)

    @property
    def variance(self) -> Array:
        return jnp.broadcast_to(self.family.variance(*self.coordinates), self.batch_shape)


class Beta(Bounded):
    """The beta law by mean `mu` and precision `phi`: shapes mu phi and (1 - mu) phi.

    Its log-density stays accurate at any precision. Source: Bonat, Ribeiro and Zeviani (2015).

    >>> round(float(Beta(0.5, 1e4).log_prob(0.5)), 4)
    4.3794
    """

    arg_constraints = {"mu": OPEN_UNIT_INTERVAL, "phi": constraints.positive}  # noqa: RUF012
    family = families.Beta()

    def __init__(self, mu: ArrayLike, phi: ArrayLike, *, validate_args: bool | None = None) -> None:
        super().__init__(mu, phi, validate_args=validate_args)


class Simplex(Bounded):
    """The simplex law with mean `mu` and dispersion `sigma2`.

    f(y) = [2 pi sigma2 (y (1 - y))^3]^(-1/2) exp(-d / (2 sigma2)), where
    d = (y - mu)^2 / (y (1 - y) mu^2 (1 - mu)^2). Source: Paz (2017), chapter 3.

    >>> round(float(Simplex(0.34, 0.8).cdf(0.3)), 4)
    0.3554
    """

    arg_constraints = {"mu": OPEN_UNIT_INTERVAL, "sigma2": constraints.positive}  # noqa: RUF012
    family = families.Simplex()

    def __init__(
        self, mu: ArrayLike, sigma2: ArrayLike, *, validate_args: bool | None = None
    ) -> None:
        super().__init__(mu, sigma2, validate_args=validate_args)


class ByQuantile(Bounded):
    """A law whose `mu` is the median, or the given quantile, and whose `phi` is a shape."""

    arg_constraints = {"mu": OPEN_UNIT_INTERVAL, "phi": constraints.positive}  # noqa: RUF012
    pytree_aux_fields = ("family",)
    family_type: ClassVar[type[QuantileFamily]]
    phi: Array

    def __init__(
        self,
        mu: ArrayLike,
        phi: ArrayLike,
        quantile: float = 0.5,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self.family = self.family_type(quantile)
        super().__init__(mu, phi, validate_args=validate_args)

    @property
    def median(self) -> Array:
        return self.icdf(0.5)


class Kumaraswamy(ByQuantile):
    """F(y) = 1 - (1 - y^phi)^b, with b = log(1 - quantile) / log(1 - mu^phi).

    `mu` is the median, or the given quantile. NumPyro's `Kumaraswamy(phi, b)` is the same law.

    >>> round(float(Kumaraswamy(0.5, 1.0).cdf(0.3)), 4)
    0.3
    """

    family_type = families.Kumaraswamy


class UnitWeibull(ByQuantile):
    """F(y) = quantile^((log y / log mu)^phi), so that -log Y is Weibull with shape phi.

    `mu` is the median, or the given quantile.

    >>> round(float(UnitWeibull(0.5, 2.0).cdf(0.25)), 4)
    0.0625
    """

    family_type = families.UnitWeibull
