"""The priors of the source papers that NumPyro lacks."""

from operator import attrgetter

import jax.numpy as jnp
from jaxtyping import ArrayLike
from numpyro.distributions import (
    Gamma,
    StudentT,
    TransformedDistribution,
    Uniform,
    constraints,
    transforms,
)


class _PowerOfUniform(TransformedDistribution):
    def __init__(self, low: float, high: float, power: float, validate_args: bool | None) -> None:
        base = Uniform(float(low), float(high))
        super().__init__(base, transforms.PowerTransform(power), validate_args=validate_args)

    low = property(attrgetter("base_dist.low"))
    high = property(attrgetter("base_dist.high"))

    @property
    def support(self) -> constraints.Constraint:
        """NumPyro would report every positive number, and its samplers would then step outside."""
        ends = self.transforms[0](self.low), self.transforms[0](self.high)
        return constraints.interval(jnp.minimum(*ends), jnp.maximum(*ends))


class SquaredUniform(_PowerOfUniform):
    """The law of U^2 for U ~ Uniform(low, high), with low >= 0. Paz's prior B is (0, 100).

    >>> round(float(SquaredUniform(0, 100).cdf(2500.0)), 4)
    0.5
    """

    def __init__(self, low: float, high: float, *, validate_args: bool | None = None) -> None:
        if not 0 <= low < high:
            raise ValueError(f"SquaredUniform needs 0 <= low < high, not {low} and {high}.")
        super().__init__(low, high, 2.0, validate_args)


class InverseUniform(_PowerOfUniform):
    """The law of 1 / U for U ~ Uniform(low, high). The garlic paper gives its scale (0.1, 100).

    >>> round(float(InverseUniform(1, 3).log_prob(0.5)), 4)  # log(2)
    0.6931
    """

    def __init__(self, low: float, high: float, *, validate_args: bool | None = None) -> None:
        if not 0 < low < high:
            raise ValueError(f"InverseUniform needs 0 < low < high, not {low} and {high}.")
        super().__init__(low, high, -1.0, validate_args)


class LogStudentT(TransformedDistribution):
    """The law of exp(T) for T ~ StudentT(df, loc, scale). Paz's prior C is (10, 0, 2).

    >>> round(float(LogStudentT(10, 0, 2).cdf(1.0)), 4)
    0.5
    """

    def __init__(
        self,
        df: ArrayLike,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        base = StudentT(df, loc, scale)
        super().__init__(base, transforms.ExpTransform(), validate_args=validate_args)

    df = property(attrgetter("base_dist.df"))
    loc = property(attrgetter("base_dist.loc"))
    scale = property(attrgetter("base_dist.scale"))


class GammaPrecision(TransformedDistribution):
    """The law of an sd whose precision 1 / sd^2 is Gamma(concentration, rate).

    Its variance is then inverse gamma. Bonat et al. use (1, 0.001), and Paz (0.05, 0.05).

    >>> round(float(GammaPrecision(1, 1).log_prob(1.0)), 4)  # log(2) - 1
    -0.3069
    """

    def __init__(
        self, concentration: ArrayLike, rate: ArrayLike, *, validate_args: bool | None = None
    ) -> None:
        base = Gamma(concentration, rate)
        super().__init__(base, transforms.PowerTransform(-0.5), validate_args=validate_args)

    concentration = property(attrgetter("base_dist.concentration"))
    rate = property(attrgetter("base_dist.rate"))
