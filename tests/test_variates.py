import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from simplax import variates

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize("shape", [1e-3, 0.3, 1.0, 7.0, 1e6])
def test_log_gamma_variates(shape):
    draws = jax.jit(variates.log_gamma_variates)(jax.random.key(0), jnp.full(50_000, shape))
    assert stats.kstest(draws, stats.loggamma(shape).cdf).pvalue > 1e-3


def test_log_gamma_variates_keep_their_places_and_skip_impossible_shapes():
    shapes = np.tile([0.01, 1.0, 50.0, 0.0, np.nan, np.inf, -1.0], (20_001, 1))
    draws = np.asarray(jax.jit(variates.log_gamma_variates)(jax.random.key(0), shapes))
    assert not np.isfinite(draws[:, 3:]).any()
    for column, shape in zip(draws.T[:3], shapes[0], strict=False):
        assert stats.kstest(column, stats.loggamma(shape).cdf).pvalue > 1e-3
