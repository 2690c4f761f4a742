import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simplax import special

pytestmark = pytest.mark.usefixtures("float64")


def test_logs_match_numpy_over_the_whole_range():
    rng = np.random.default_rng(0)
    x = np.concatenate([10 ** rng.uniform(-307, 307, 5000), 1 + rng.uniform(-0.5, 0.5, 5000)])
    assert_allclose(special.log(jnp.array(x)), np.log(x), rtol=7e-16)
    x = np.concatenate([x, -(10 ** rng.uniform(-300, 0, 5000)), rng.uniform(-1, 1, 5000)])
    assert_allclose(special.log1p(jnp.array(x)), np.log1p(x), rtol=7e-16)


def test_logs_at_the_edges():
    x = jnp.array([0.0, -1.0, np.inf, -np.inf, np.nan, 1.0])
    expected = [-np.inf, np.nan, np.inf, np.nan, np.nan, 0]
    assert_array_equal(special.log(x), expected)
    assert_array_equal(special.log1p(x - 1), expected)


def test_digamma_remainder_and_its_slope_match_mpmath():
    x = np.geomspace(1e-12, 1e12, 49)
    value, slope = jax.jvp(special.digamma_remainder, (jnp.array(x),), (jnp.array(x),))
    with mpmath.workdps(60):
        points = list(map(mpmath.mpf, x))
        exact = [t * (mpmath.digamma(t) - mpmath.log(t)) for t in points]
        slopes = [r + t * t * mpmath.psi(1, t) - t for r, t in zip(exact, points, strict=True)]
    assert_allclose(value, np.array(exact, float), rtol=0, atol=1e-13)
    assert_allclose(slope, np.array(slopes, float), rtol=0, atol=1e-12)


def test_complements_of_the_exponential_match_mpmath():
    x = np.geomspace(1e-30, 600, 300)
    with mpmath.workdps(300):
        exact = np.array([mpmath.log(1 - mpmath.exp(-t)) for t in x], float)
    assert_allclose(special.log1mexp(jnp.array(x)), exact, rtol=4e-15)
    assert_allclose(special.exp_complement(jnp.array(x)), -np.expm1(-x), rtol=4e-15)
