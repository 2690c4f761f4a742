"""Special functions, written without branches so that XLA turns them into vector code."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, PRNGKeyArray

LOG_2PI = math.log(2 * math.pi)

# Gamma functions are evaluated at x + SHIFT, where six Stirling terms are good to 1e-14.
SHIFT = 8
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """`coefficients[0] + coefficients[1] x + ...`, by Horner's rule."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total


def _log_shifted(x: Array, shift: float) -> Array:
    """log(x + shift), as k log 2 + 2 atanh(s) with 2^k the power of two nearest the argument.

    JAX 0.10 calls the C library once per element for a float64 log on a CPU, which also stops
    the surrounding loop from being vectorised. This is five times faster, and good to 2 ulp.
    """
    argument = x + shift
    exponent = (lax.bitcast_convert_type(argument, jnp.int64) - _SQRT_HALF_BITS) >> 52
    unit = lax.bitcast_convert_type((1023 - exponent) << 52, jnp.float64)
    s = (x * unit + (shift * unit - 1)) / (x * unit + (shift * unit + 1))
    square = s * s
    series = [2 / (2 * k + 1) for k in range(10)]
    # Two half-length chains of multiplications overlap in the processor.
    even, odd = (polynomial(square * square, series[start::2]) for start in (0, 1))
    regular = exponent.astype(x.dtype) * math.log(2) + s * (even + square * odd)
    # Past 2^1022 the unit underflows, so such an argument counts as infinite.
    edge = jnp.where(argument == 0, -jnp.inf, jnp.where(argument > 0, jnp.inf, jnp.nan))
    return jnp.where((argument > 0) & (argument < 2.0**1022), regular, edge)


@jax.custom_jvp
@jax.jit
def log(x: Array) -> Array:
    """The natural logarithm, for inner loops."""
    return _log_shifted(x, 0.0) if x.dtype == jnp.float64 else jnp.log(x)


@jax.custom_jvp
@jax.jit
def log1p(x: Array) -> Array:
    """log(1 + x), for inner loops."""
    return _log_shifted(x, 1.0) if x.dtype == jnp.float64 else jnp.log1p(x)


log.defjvps(lambda tangent, _, x: tangent / x)
log1p.defjvps(lambda tangent, _, x: tangent / (1 + x))


def expit(x: ArrayLike) -> Array:
    """1 / (1 + exp(-x)), with full relative precision near 0."""
    return jax.nn.sigmoid(x)


@jax.custom_jvp
def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    return jnp.maximum(x, 0) + log1p(jnp.exp(-jnp.abs(x)))


softplus.defjvps(lambda tangent, _, x: tangent * expit(x))


@jax.custom_jvp
def logistic_log_density(z: Array) -> Array:
    """The log-density of the standard logistic law."""
    return -jnp.abs(z) - 2 * log1p(jnp.exp(-jnp.abs(z)))


logistic_log_density.defjvps(lambda tangent, _, z: tangent * (2 * expit(-z) - 1))


def stirling_error(x: Array) -> Array:
    """log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2, for x of at least `SHIFT`."""
    series = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, series)


def rising_factorial(x: Array, length: int, unit: Array) -> Array:
    """x (x + 1) ... (x + length - 1) unit^length, for an even length.

    Factors are paired from both ends, which halves the work. `unit` keeps the product in range.
    """
    outer = (x * unit) * ((x + (length - 1)) * unit)
    product = outer
    for i in range(1, length // 2):
        product = product * (outer + i * (length - 1 - i) * (unit * unit))
    return product


def _ratio(x: Array, numerator: Sequence[float], denominator: Sequence[float]) -> Array:
    return polynomial(x, numerator) / polynomial(x, denominator)


@jax.custom_jvp
@jax.jit
def digamma_remainder(x: Array) -> Array:
    """x (digamma(x) - log x), which runs from -1 at 0 to -1/2 at infinity without cancelling."""
    near, far = 1 / (x + 4), 1 / (x + SHIFT)
    # The sum of 1 / (x + i) for i = 1..7, over one denominator.
    steps = near * _ratio(near**2, (7, -70, 147, -36), (1, -14, 49, -36))
    series = polynomial(far**2, [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)])
    return x * (log1p(SHIFT / x) - far / 2 - far**2 * series - steps) - 1


@digamma_remainder.defjvp
def _digamma_remainder_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,), (tangent,) = primals, tangents
    value, near, far = digamma_remainder(x), 1 / (x + 4), 1 / (x + SHIFT)
    # The sum of (x / (x + i))^2 for i = 1..7, likewise.
    steps = (x * near) ** 2 * _ratio(
        near**2, (7, -112, 686, -1736, 2163, 0, 1296), (1, -28, 294, -1444, 3409, -3528, 1296)
    )
    series = (x * far) ** 2 * (0.5 + far * polynomial(far**2, _BERNOULLI))
    return value, (value + 1 + steps + series - SHIFT * x * far) / x * tangent


def log_gamma_variates(key: PRNGKeyArray, shape: Array) -> Array:
    """The logs of independent Gamma(shape, 1) draws, finite however small the shape.

    Marsaglia and Tsang's rejection method for shape + 1, times U^(1/shape). Each round redraws
    the whole array, which on a CPU is far cheaper than the per-element loop of `jax.random`.
    """
    third_less = shape + 2 / 3

    def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        round_, logs, waiting = state
        uniforms = open_uniform(jax.random.fold_in(key, round_), (*shape.shape, 3), shape.dtype)
        normal = jax.scipy.special.ndtri(uniforms[..., 0])
        step = normal / jnp.sqrt(9 * third_less)
        log_cube = 3 * log1p(step)
        excess = log_cube - step * (3 + step * (3 + step))
        accept = log(uniforms[..., 1]) < normal**2 / 2 + third_less * excess
        draw = log(third_less) + log_cube + log(uniforms[..., 2]) / shape
        return round_ + 1, jnp.where(waiting & accept, draw, logs), waiting & ~accept

    start = jnp.array(0), jnp.full_like(shape, jnp.nan), (shape > 0) & jnp.isfinite(shape)
    return lax.while_loop(lambda state: state[2].any(), attempt, start)[1]


def open_uniform(key: PRNGKeyArray, shape: Sequence[int], dtype: jnp.dtype | type) -> Array:
    """Uniform draws that are never 0 or 1: the midpoints of JAX's grid."""
    draws = jax.random.uniform(key, shape, dtype)
    return draws + jnp.finfo(draws.dtype).eps / 2


class Increasing(Protocol):
    """An increasing function, applied elementwise."""

    def __call__(self, x: Array, /) -> tuple[Array, Array]:
        """The value and the slope at `x`."""


def increasing_root(function: Increasing, start: Array, limit: float) -> Array:
    """Where `function` crosses zero in [-limit, limit]: Newton steps inside a shrinking bracket."""
    tolerance = 8 * jnp.finfo(start.dtype).eps

    def step(state: Any) -> Any:
        count, x, low, high, moving = state
        value, slope = function(x)
        low, high = jnp.where(value < 0, x, low), jnp.where(value < 0, high, x)
        newton = x - value / slope
        # Every eighth step bisects, so that slow Newton steps cannot stall the search.
        trusted = (newton >= low) & (newton <= high) & jnp.isfinite(slope) & (count % 8 != 7)
        middle = jnp.sinh((jnp.arcsinh(low) + jnp.arcsinh(high)) / 2)
        following = jnp.where(moving, jnp.where(trusted, newton, middle), x)
        moving = jnp.abs(following - x) > tolerance * (1 + jnp.abs(x))
        return count + 1, following, low, high, moving

    bound = jnp.full_like(start, limit)
    first = jnp.array(0), jnp.clip(start, -limit, limit), -bound, bound, ~jnp.isnan(start)
    return lax.while_loop(lambda state: state[4].any() & (state[0] < 400), step, first)[1]
