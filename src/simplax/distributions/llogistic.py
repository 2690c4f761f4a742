"""The L-logistic distribution, with its measures of shape and its other parameterisations."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike
from numpyro.distributions import TransformedDistribution, transforms

from simplax import families, special
from simplax.distributions.bounded import ByQuantile, as_float
from simplax.families.links import LOGIT
from simplax.roots import increasing_root


class LLogistic(ByQuantile):
    """F(y) = expit(logit quantile + phi (logit y - logit mu)).

    `mu` is the median, or the given quantile, and `phi` the shape. They are the m and b of
    Paz (2017), chapter 5.

    >>> law = LLogistic(0.2, 3.0)
    >>> round(float(law.cdf(0.3)), 4), round(float(law.mode), 4)
    (0.8344, 0.1777)
    """

    family_type = families.LLogistic

    @classmethod
    def from_delta(cls, delta: ArrayLike, phi: ArrayLike) -> "LLogistic":
        """The law with F(y) = expit(delta + phi logit y)."""
        return cls(special.expit(-as_float(delta) / phi), phi)

    @classmethod
    def from_alpha(cls, alpha: ArrayLike, phi: ArrayLike) -> "LLogistic":
        """The law with F(1/2) = alpha, so that alpha = expit(delta)."""
        return cls.from_delta(LOGIT.forward(as_float(alpha)), phi)

    def on(self, lower: float, upper: float) -> TransformedDistribution:
        """The law of lower + (upper - lower) Y."""
        stretch = transforms.AffineTransform(lower, upper - lower, domain=self.support)
        return TransformedDistribution(self, stretch)

    @property
    def delta(self) -> Array:
        return self.family.standardize(0.0, *self.coordinates)

    @property
    def alpha(self) -> Array:
        return special.expit(self.delta)

    def moment(self, order: float) -> Array:
        """E[Y^order], for a positive order."""
        return self.family.moment(order, *self.coordinates)

    @property
    def mode(self) -> Array:
        """The interior mode, which exists for phi > 1; NaN otherwise."""
        phi, delta = jnp.broadcast_arrays(self.phi, self.delta)

        def descent(logit: Array) -> tuple[Array, Array, Array]:
            # Minus the slope of the log-density in logit y is phi (2F - 1) - (2y - 1).
            lean = jnp.tanh(logit / 2)
            slope = phi - phi * (1 - lean**2) / (phi**2 - lean**2)
            bend = lean * (1 - lean**2) * phi * (phi**2 - 1) / (phi**2 - lean**2) ** 2 / slope
            return delta + phi * logit - 2 * jnp.arctanh(lean / phi), slope, bend

        start = jnp.where(phi > 1, -delta / phi, jnp.nan)
        return special.expit(increasing_root(descent, start, 700.0))

    @property
    def mode_skewness(self) -> Array:
        """1 - 2 F(mode)."""
        return (1 - 2 * self.mode) / self.phi

    def quantile_skewness(self, p: float = 0.25) -> Array:
        """(Q(1 - p) + Q(p) - 2 Q(1/2)) / (Q(1 - p) - Q(p))."""
        low, high = self.icdf(p), self.icdf(1 - p)
        return (high + low - 2 * self.median) / jnp.abs(high - low)

    @property
    def octile_skewness(self) -> Array:
        return self.quantile_skewness(1 / 8)

    @property
    def interquartile_range(self) -> Array:
        return self.icdf(3 / 4) - self.icdf(1 / 4)

    @property
    def moors_kurtosis(self) -> Array:
        """(Q(7/8) - Q(5/8) + Q(3/8) - Q(1/8)) / (Q(3/4) - Q(1/4)), which is 1 for the uniform."""
        shoulders = self.icdf(7 / 8) - self.icdf(5 / 8) + self.icdf(3 / 8) - self.icdf(1 / 8)
        return shoulders / self.interquartile_range
