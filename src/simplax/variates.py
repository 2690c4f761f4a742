"""Random variates, written so that XLA turns them into vector code."""

import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from simplax import special

_TABLE_ROWS = 16


def open_uniform(key: PRNGKeyArray, shape: Sequence[int], dtype: jnp.dtype | type) -> Array:
    """Uniform draws that are never 0 or 1: the midpoints of JAX's grid."""
    draws = jax.random.uniform(key, shape, dtype)
    return draws + jnp.finfo(draws.dtype).eps / 2


def category(logs: Array, luck: Array) -> Array:
    """A place along the first axis, drawn in proportion to exp(logs) from a uniform number."""
    *sums, total = itertools.accumulate(special.relative_odds(logs)[1])
    return sum(((each < luck * total) * 1 for each in sums), jnp.zeros(total.shape, int))


def log_gamma_attempt(uniforms: Array, shape: Array) -> Array:
    """Marsaglia and Tsang's method for shape + 1, times U^(1/shape); NaN where it rejects."""
    for_normal, for_test = uniforms
    normal, third_less = math.sqrt(2) * lax.erf_inv(2 * for_normal - 1), shape + 2 / 3
    step = normal / jnp.sqrt(9 * third_less)
    log_cube = 3 * special.log1p(step)
    excess = log_cube - step * (3 + step * (3 + step))
    # Given acceptance, the test's uniform over its bound is uniform again, and serves as U.
    slack = special.log(for_test) - (normal**2 / 2 + third_less * excess)
    return jnp.where(slack < 0, special.log(third_less) + log_cube + slack / shape, jnp.nan)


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
