import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from simplax import stable
from simplax.programs import Program
from validation import stable as reference


@pytest.fixture(scope="module")
def cdf(in_blocks):
    return in_blocks(stable.cdf)


@pytest.fixture(scope="module")
def sf(in_blocks):
    return in_blocks(stable.sf)


@pytest.fixture(scope="module")
def quantile_jet(in_blocks):
    """The quantile, and its derivatives in (p, alpha, beta)."""

    def jet(*point):
        value, slopes = jax.value_and_grad(stable.quantile, (0, 1, 2))(*point)
        return jax.numpy.stack([value, *slopes])

    return in_blocks(Program(jax.vmap(jet)), 16)


@pytest.fixture(scope="module")
def quantile(quantile_jet):
    return lambda *point: quantile_jet(*point)[..., 0]


def test_both_tails_of_the_closed_forms(cdf, sf):
    x, z = np.sinh(np.linspace(-4.5, 4.5, 41)), 2.0 ** np.arange(-10, 200, 5)
    for ours, theirs in [(cdf, "cdf"), (sf, "sf")]:
        assert_allclose(ours(x, 2, -0.3), getattr(stats.norm(0, 2**0.5), theirs)(x), 1e-9)
        assert_allclose(ours(x**9, 1, 0), getattr(stats.cauchy, theirs)(x**9), 1e-8)
        assert_allclose(ours(z - 1, 0.5, 1), getattr(stats.levy, theirs)(z), 1e-9)


def test_nolans_table(cdf):
    x, value, alpha, beta = reference.nolan("cdf")
    ours = cdf(x, alpha, beta)
    disputed = np.flatnonzero(np.abs(ours / value - 1) > 1e-8)
    assert disputed.size < 10
    value[disputed] = [np.exp(reference.log_sf(-x[i], alpha[i], -beta[i])) for i in disputed]
    assert_allclose(ours, value, 1e-8)


def test_each_hard_region_against_mpmath(sf):
    for _, *point in reference.regions(np.random.default_rng(1), 1):
        assert_allclose(
            sf(*point), np.exp(list(map(reference.log_sf, *point, strict=True))), 1e-7, 1e-300
        )


def test_the_ends_of_the_line_and_of_the_support(cdf, quantile):
    ours = cdf(
        [-np.inf, np.inf, -1.5, 1.5, np.nan, 0], [1.5, 1.5, 0.5, 0.5, 1, 3], [0, 0, 1, -1, 0, 0]
    )
    assert_allclose(ours, [0, 1, 0, 1, np.nan, np.nan], 1e-14)
    ends = quantile([0, 1, 0, 1, 1.1, 1e-200], [1.5, 0.5, 0.5, 0.5, 1, 0.2], [1, 1, 1, -1, 0, 0])
    assert_allclose(ends, [-np.inf, np.inf, -1, 1, np.nan, -np.inf])


@given(st.floats(-1e9, 1e9), st.floats(0.1, 2), st.floats(-1, 1))
def test_the_tails_sum_to_one(cdf, sf, x, alpha, beta):
    assert cdf(x, alpha, beta) + sf(x, alpha, beta) == pytest.approx(1, abs=1e-9)


def test_quantiles_of_the_closed_forms(quantile):
    p = np.array([1e-200, 1e-30, 1e-6, 0.1, 0.5, 0.8, 1 - 1e-6])
    assert_allclose(quantile(p, 2, 0), stats.norm(0, 2**0.5).ppf(p), 1e-9, 1e-10)
    assert_allclose(quantile(p, 1, 0), stats.cauchy.ppf(p), 1e-8, 1e-9)
    assert_allclose(quantile(p, 0.5, 1) + 1, stats.levy.ppf(p), 1e-9)


@given(st.floats(-40, -1e-3), st.floats(0.1, 2), st.floats(-1, 1))
def test_the_quantile_inverts_the_cdf(cdf, quantile, log_p, alpha, beta):
    p = np.exp(log_p)
    x = quantile(p, alpha, beta)
    # For a small alpha, neighbouring doubles can differ by much of the probability.
    below, above = cdf(x + np.array([-8, 8]) * np.spacing(abs(x)), alpha, beta)
    assert below * (1 - 1e-8) <= p <= above * (1 + 1e-8)


@pytest.mark.parametrize("point", [(0.1, 1.5, 0.4), (0.9, 0.4, -0.5)])
def test_derivatives_of_the_quantile(quantile_jet, point):
    (x, *slopes), law = quantile_jet(*point), np.array(point[1:])
    density = np.exp(reference.log_density(x, *law))
    changes = [
        np.exp(reference.log_sf(x, *(law + step))) - np.exp(reference.log_sf(x, *(law - step)))
        for step in 1e-5 * np.eye(2)
    ]
    assert_allclose(slopes, np.r_[1, np.divide(changes, 2e-5)] / density, 1e-6)
