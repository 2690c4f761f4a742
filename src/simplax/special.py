"""Special functions, written without branches so that XLA turns them into vector code."""

import functools
import itertools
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
_TERMS_PER_TURN = 8
_TABLE_ROWS = 16
_MOST_UNROLLED = 6


def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """`coefficients[0] + coefficients[1] x + ...`, by Horner's rule."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total


def _log_shifted(x: Array, shift: Array | float) -> Array:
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


def category(logs: Array, luck: Array) -> Array:
    """A place along the first axis, drawn in proportion to exp(logs) from a uniform number."""
    *sums, total = itertools.accumulate(relative_odds(logs)[1])
    return sum(((each < luck * total) * 1 for each in sums), jnp.zeros(total.shape, int))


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


def log_gamma_attempt(uniforms: Array, shape: Array) -> Array:
    """Marsaglia and Tsang's method for shape + 1, times U^(1/shape); NaN where it rejects."""
    for_normal, for_test = uniforms
    normal, third_less = math.sqrt(2) * lax.erf_inv(2 * for_normal - 1), shape + 2 / 3
    step = normal / jnp.sqrt(9 * third_less)
    log_cube = 3 * log1p(step)
    excess = log_cube - step * (3 + step * (3 + step))
    # Given acceptance, the test's uniform over its bound is uniform again, and serves as U.
    slack = log(for_test) - (normal**2 / 2 + third_less * excess)
    return jnp.where(slack < 0, log(third_less) + log_cube + slack / shape, jnp.nan)


def log_gamma_variates(key: PRNGKeyArray, shape: Array) -> Array:
    """The logs of independent Gamma(shape, 1) draws, finite however small the shape.

    At most one attempt in twenty is rejected. The draws are laid out as a table, and each further
    round tries again for only the first gap in each column.
    """
    table = jnp.pad(shape.ravel(), (0, -shape.size % _TABLE_ROWS)).reshape(_TABLE_ROWS, -1)
    possible = (table > 0) & (table < jnp.finfo(table.dtype).max / 16)
    rows = jnp.arange(_TABLE_ROWS)[:, None]

    def attempt(round_: ArrayLike, shapes: Array) -> Array:
        own = jax.random.fold_in(key, round_)
        return log_gamma_attempt(open_uniform(own, (2, *shapes.shape), shapes.dtype), shapes)

    def first_gaps(logs: Array) -> Array:
        return jnp.where(jnp.isnan(logs) & possible, rows, _TABLE_ROWS).min(axis=0, keepdims=True)

    def retry(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        round_, logs, gaps = state
        shapes = jnp.take_along_axis(table, gaps, axis=0, mode="clip")
        fresh = attempt(round_, shapes)
        logs = jnp.where(rows == gaps, fresh, logs)
        return round_ + 1, logs, first_gaps(logs)

    logs = attempt(0, table)
    start = jnp.array(1), logs, first_gaps(logs)
    logs = lax.while_loop(lambda state: (state[2] < _TABLE_ROWS).any(), retry, start)[1]
    return jnp.where(possible, logs, jnp.nan).ravel()[: shape.size].reshape(shape.shape)


def open_uniform(key: PRNGKeyArray, shape: Sequence[int], dtype: jnp.dtype | type) -> Array:
    """Uniform draws that are never 0 or 1: the midpoints of JAX's grid."""
    draws = jax.random.uniform(key, shape, dtype)
    return draws + jnp.finfo(draws.dtype).eps / 2


class Increasing(Protocol):
    """An increasing function, applied elementwise."""

    def __call__(self, x: Array, /) -> tuple[Array, Array, Array]:
        """The value, the slope, and the slope of the log of the slope at `x`."""


def increasing_root(function: Increasing, start: Array, limit: float) -> Array:
    """Where `function` crosses zero in [-limit, limit]: Halley steps inside a shrinking bracket.

    An element that starts at NaN stays there, and does not prolong the search.
    """
    eps = jnp.finfo(start.dtype).eps

    def step(state: Any) -> Any:
        count, x, low, high, moving = state
        value, slope, bend = function(x)
        low, high = jnp.where(value < 0, x, low), jnp.where(value < 0, high, x)
        newton = value / slope
        halley = x - newton / jnp.maximum(1 - newton * bend / 2, 0.25)
        # A step cubes the error, so one this short needs no further pass to confirm it.
        last = jnp.abs(newton) * (1 + slope + jnp.abs(bend)) < eps**0.25
        last |= jnp.abs(newton) < eps**0.75 * jnp.abs(x)
        # Every eighth step bisects, so that slow steps cannot stall the search.
        trusted = (halley >= low) & (halley <= high) & ((count % 8 != 7) | last)
        trusted &= jnp.isfinite(slope)
        # The midpoint in x / (1 + |x|), which keeps a wide bracket from flinging x far out.
        for_low, for_high = 1 / (1 + jnp.abs(low)), 1 / (1 + jnp.abs(high))
        middle = (low * for_low + high * for_high) / (for_low + for_high)
        following = jnp.where(moving, jnp.where(trusted, halley, middle), x)
        moving = ~(last & trusted) & (jnp.abs(following - x) > 8 * eps * (1 + jnp.abs(x)))
        return count + 1, following, low, high, moving

    bound = jnp.full_like(start, limit)
    first = jnp.array(0), jnp.clip(start, -limit, limit), -bound, bound, ~jnp.isnan(start)
    return lax.while_loop(lambda state: state[4].any() & (state[0] < 400), step, first)[1]
