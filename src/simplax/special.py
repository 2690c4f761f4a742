"""Special functions, written without branches so that XLA turns them into vector code."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

LOG_2PI = math.log(2 * math.pi)

# Gamma functions are evaluated at x + SHIFT, where six Stirling terms are good to 1e-14.
SHIFT = 8
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_TERMS_PER_TURN = 8
_MOST_UNROLLED = 6


def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """`coefficients[0] + coefficients[1] x + ...`, by Horner's rule."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total


def _log_shifted(x: Array, shift: Array | float) -> Array:
    """log(x + shift), as k log 2 + 2 atanh(s) with 2^k the power of two nearest the argument.

    It is good to 2 ulp. On a CPU it is as fast as XLA's log, and 1.4 times as fast as its log1p.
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


def exp_complement(x: Array) -> Array:
    """1 - exp(-x) for x >= 0. Unlike `expm1`, it shares its exponential with the code around it."""
    small = jnp.minimum(x, 1 / 16)
    series = [(-1) ** k / math.factorial(k + 1) for k in range(9)]
    return jnp.where(x < 1 / 16, small * polynomial(small, series), 1 - jnp.exp(-x))


@jax.custom_jvp
@jax.jit
def log1mexp(x: Array) -> Array:
    """log(1 - exp(-x)) for x >= 0, with full relative precision at both ends."""
    near, complement, rest = x < math.log(2), exp_complement(x), -jnp.exp(-x)
    if x.dtype != jnp.float64:
        return jnp.where(near, log(complement), log1p(rest))
    return _log_shifted(jnp.where(near, complement, rest), jnp.where(near, 0.0, 1.0))


log1mexp.defjvps(lambda tangent, _, x: tangent * (jnp.exp(-x) / exp_complement(x)))


def logit(p: Array) -> Array:
    return log(p / (1 - p))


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


def log_sum_exp(logs: Array) -> Array:
    """Over the first axis, written out: XLA's own reduction along it runs without vectors."""
    if len(logs) == 2:
        gap = jnp.where(logs[0] == logs[1], 0, logs[0] - logs[1])
        return jnp.where(gap > 0, logs[0], logs[1]) + log1p(jnp.exp(jnp.where(gap > 0, -gap, gap)))
    top, odds = relative_odds(logs)
    return top + log(functools.reduce(jnp.add, odds))


def relative_odds(logs: Array) -> tuple[Array, Sequence[Array]]:
    """The largest along the first axis, and the exponential of each less that."""
    # Fusing a long axis would compile each term's kernel over again.
    long = len(logs) > _MOST_UNROLLED
    logs = lax.optimization_barrier(logs) if long else logs
    top = lax.stop_gradient(functools.reduce(jnp.maximum, logs))
    top = jnp.where(jnp.isinf(top), 0, top)
    if long:
        return top, list(lax.optimization_barrier(jnp.exp(logs - lax.optimization_barrier(top))))
    return top, [jnp.exp(each - top) for each in logs]


def ndtr(x: Array) -> Array:
    """The standard normal distribution function. JAX's calls erf, which is not vectorised."""
    return lax.erfc(-x / math.sqrt(2)) / 2


def rough_ndtri(p: Array) -> Array:
    """The standard normal quantile to within 5e-4, by Hastings's rational approximation."""
    t = jnp.sqrt(-2 * log(jnp.minimum(p, 1 - p)))
    size = t - _ratio(t, (2.515517, 0.802853, 0.010328), (1, 1.432788, 0.189269, 0.001308))
    return jnp.where(p < 0.5, -size, size)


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
    steps = near * polynomial(near**2, (7, -70, 147, -36))
    denominator = polynomial(near**2, (1, -14, 49, -36))
    series = polynomial(far**2, [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)])
    rest = x * (log1p(SHIFT / x) - far / 2 - far**2 * series) - 1
    # XLA keeps the result of a division, and would compute any other again for each use.
    return (rest * denominator - x * steps) / denominator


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


def log_gamma_step(x: Array, step: Array) -> Array:
    """log Gamma(x + step) - log Gamma(x), which does not cancel however large x is."""
    low, high = x + SHIFT, x + SHIFT + step
    unit = 1 / high
    step_down = rising_factorial(x, SHIFT, unit) / rising_factorial(x + step, SHIFT, unit)
    stirling = (low - 0.5) * log1p(step / low) + step * (log(high) - 1)
    return stirling + (stirling_error(high) - stirling_error(low)) + log(step_down)


def log_gamma_bend(x: Array, step: Array) -> Array:
    """log Gamma(x + 2 step) - 2 log Gamma(x + step) + log Gamma(x), however small the step."""

    def excess(z: Array) -> Array:
        """(z + step)^2 / (z (z + 2 step)) - 1."""
        return step**2 / (z * (z + 2 * step))

    # The product of 1 + excess over the steps down from x + SHIFT, less its leading 1.
    step_down = excess(x)
    for i in range(1, SHIFT):
        step_down = step_down + excess(x + i) * (1 + step_down)
    low, middle, high = (x + SHIFT + i * step for i in range(3))
    stirling = step * log1p(2 * step / low) - (middle - 0.5) * log1p(excess(low))
    curvature = polynomial(1 / middle**2, _BERNOULLI) / middle**3
    difference = stirling_error(low) - 2 * stirling_error(middle) + stirling_error(high)
    errors = jnp.where(step < 1e-4 * low, step**2 * curvature, difference)
    return stirling + errors + log1p(step_down)


def beta_fraction(a: Array, b: Array, x: Array, gap: Array) -> Array:
    """I_x(a, b) B(a, b) / (x^a (1 - x)^b), for x up to (a + 1) / (a + b + 2).

    `gap` is a - (a + b) x, which the caller can find without cancelling. This is the even part of
    the usual continued fraction. Summed from its far end, it carries one array from turn to turn,
    which XLA needs to make each turn a single loop. So its length is settled beforehand.
    """
    # A bound on the terms that an error of 2e-14 needs at the largest x, fitted over all shapes.
    needed = (
        6
        + (5.3 + 3 * (a / (a + b)) ** 2) * jnp.exp(log(jnp.minimum(a, b)) / 3)
        + jnp.minimum(68, 5.5 * jnp.sqrt(a)) / (1 + b)
    )
    longest = jnp.max(jnp.where(jnp.isfinite(needed), needed, 0), initial=0)
    turns = jnp.ceil(lax.stop_gradient(longest) / _TERMS_PER_TURN).astype(int)

    def turn(done: Array, tail: Array) -> Array:
        last = ((turns - done) * _TERMS_PER_TURN).astype(x.dtype)
        for back in range(_TERMS_PER_TURN):
            m = last - back
            low, high, shared = a + (2 * m - 1), a + (2 * m + 1), m * (b - m) * x
            numerator = (a + (m - 1)) * (a + b + (m - 1)) * x * shared * high
            rest = (a + m) * (gap + 1 + m * (2 - x)) + tail
            tail = numerator / ((m * low + shared) * high + low * rest)
        return tail

    return (a + 1) / (a * (gap + 1) + lax.fori_loop(0, turns, turn, jnp.zeros_like(gap)))
