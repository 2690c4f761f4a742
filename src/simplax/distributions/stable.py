"""The stable law as a NumPyro distribution."""

from typing import Any, Literal

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import promote_shapes, validate_sample

from simplax import stable
from simplax.distributions.bounded import as_float


class Stable(Distribution):
    """The stable law with tail index `alpha` in [0.1, 2] and skewness `beta` in [-1, 1].

    `form` says what `loc` means. Nolan's "S0" is continuous in every parameter. In his "S1", `loc`
    is the mean when alpha > 1, and the law runs off to infinity as alpha nears 1 unless beta is 0.
    At alpha = 2 the law is normal, with variance 2 scale^2.

    >>> round(float(Stable(1.5, 0.5, 0.0, 2.0).mean), 4)
    1.0
    """

    arg_constraints = {  # noqa: RUF012
        "alpha": constraints.interval(0.1, 2.0),
        "beta": constraints.interval(-1.0, 1.0),
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.real
    reparametrized_params = ["alpha", "beta", "loc", "scale"]  # noqa: RUF012
    pytree_aux_fields = ("form",)

    def __init__(
        self,
        alpha: ArrayLike,
        beta: ArrayLike = 0.0,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        form: Literal["S0", "S1"] = "S0",
        *,
        validate_args: bool | None = None,
    ) -> None:
        if form not in ("S0", "S1"):
            raise ValueError(f'form must be "S0" or "S1", not {form!r}')
        values = promote_shapes(*map(as_float, (alpha, beta, loc, scale)))
        self.alpha, self.beta, self.loc, self.scale = map(jnp.asarray, values)
        self.form = form
        shape = jnp.broadcast_shapes(*map(jnp.shape, values))
        super().__init__(batch_shape=shape, validate_args=validate_args)

    @classmethod
    def from_buckle(
        cls, alpha: ArrayLike, beta: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0
    ) -> "Stable":
        """The law with these parameters in Buckle's (1995) form, which needs alpha != 1."""
        beta, scale = stable.from_buckle(alpha, beta, scale)
        return cls(alpha, beta, loc, scale, form="S1")

    @property
    def s0_loc(self) -> Array:
        return self.loc if self.form == "S0" else self.loc + self._shift

    @property
    def s1_loc(self) -> Array:
        return self.loc if self.form == "S1" else self.loc - self._shift

    @property
    def _shift(self) -> Array:
        return stable.s1_shift(self.alpha, self.beta, self.scale)

    def _standard(self, value: ArrayLike) -> Array:
        return (as_float(value) - self.s0_loc) / self.scale

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        standard = stable.log_density(self._standard(value), self.alpha, self.beta)
        return standard - jnp.log(self.scale)

    def cdf(self, value: ArrayLike) -> Array:
        return stable.cdf(self._standard(value), self.alpha, self.beta)

    def sf(self, value: ArrayLike) -> Array:
        """1 - cdf, with relative precision in the upper tail."""
        return stable.sf(self._standard(value), self.alpha, self.beta)

    def icdf(self, q: ArrayLike) -> Array:
        return self.s0_loc + self.scale * stable.quantile(q, self.alpha, self.beta)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        alpha = jnp.broadcast_to(self.alpha, sample_shape + self.batch_shape)
        return self.s0_loc + self.scale * stable.sample(key, alpha, self.beta)

    @property
    def mean(self) -> Array:
        """The S1 location for alpha > 1. Below, it is infinite if |beta| = 1, and else NaN."""
        lacking = jnp.where(jnp.abs(self.beta) == 1, jnp.copysign(jnp.inf, self.beta), jnp.nan)
        return jnp.broadcast_to(jnp.where(self.alpha > 1, self.s1_loc, lacking), self.batch_shape)

    @property
    def variance(self) -> Array:
        variance = jnp.where(self.alpha == 2, 2 * self.scale**2, jnp.inf)
        return jnp.broadcast_to(variance, self.batch_shape)
