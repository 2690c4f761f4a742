import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from simplax.assess.criteria import over_draws
from simplax.assess.psis import leave_one_out, pareto_limit


def assert_equals_arviz(log_likelihood, efficiency=1.0):
    found = leave_one_out(log_likelihood, efficiency)
    with np.errstate(all="ignore"):
        log_weights, pareto_k = array_stats.psislw(log_likelihood, efficiency)
    assert np.isfinite(pareto_k).all()
    assert_allclose(found.pareto_k, pareto_k, rtol=1e-10, atol=1e-10)
    elpd = logsumexp(log_weights + log_likelihood, axis=1)
    assert_allclose(found.elpd, elpd, rtol=1e-10, atol=1e-10)


def harmonic_mean(log_likelihood):
    return np.log(log_likelihood.shape[1]) - logsumexp(-log_likelihood, axis=1)


@given(
    seed=st.integers(0, 10**6),
    # ArviZ 1 fits no tail of five draws, whose first quartile is its minimum.
    draws=st.integers(30, 4000),
    efficiency=st.sampled_from([0.03, 0.3, 1, 1.7]),
    spread=st.sampled_from([1e-3, 0.1, 1, 4]),
)
def test_equals_arviz(seed, draws, efficiency, spread):
    rng = np.random.default_rng(seed)
    means = rng.normal(0, spread, (6, draws))
    assert_equals_arviz(stats.norm.logpdf(rng.normal(size=(6, 1)), means), efficiency)


@pytest.mark.parametrize("stickiness", [0.3, 0.75])
def test_equals_arviz_with_the_ties_of_a_metropolis_chain(stickiness):
    rng = np.random.default_rng(0)
    moves = np.maximum.accumulate(np.arange(2000) * (rng.random(2000) >= stickiness))
    means = rng.normal(0, 0.3, 2000)[moves]
    assert_equals_arviz(stats.norm.logpdf(np.linspace(-4, 4, 30)[:, None], means), 0.2)


@pytest.mark.parametrize("spread", [10, 50, 100])
def test_equals_arviz_where_products_overflow(spread):
    assert_equals_arviz(np.random.default_rng(0).normal(-1e4, spread, (20, 1000)))


def test_equals_arviz_where_smoothing_raises_a_weight_beyond_floating_point():
    log_likelihood = np.random.default_rng(0).normal(size=(3, 1000))
    log_likelihood[:, 85:] += 5000
    assert_equals_arviz(log_likelihood)


def test_a_slope_of_zero_is_the_limit_of_its_neighbours():
    # With 40 grid points and the quartile at the maximum, the third slope is 0.
    log_likelihood = np.concatenate([np.zeros(100), np.linspace(1, 2, 1436)])[None]
    nearby = log_likelihood.copy()
    nearby[0, 0] = -1e-7
    with np.errstate(all="ignore"):
        _, pareto_k = array_stats.psislw(nearby, 1.0)
    assert_allclose(leave_one_out(log_likelihood, 1.0).pareto_k, pareto_k, atol=1e-4)


def test_matches_exact_cross_validation_of_a_normal_mean():
    rng = np.random.default_rng(0)
    y, draws = rng.normal(size=20), 40_000
    means = rng.normal(y.mean(), 20**-0.5, draws)
    found = leave_one_out(stats.norm.logpdf(y[:, None], means), 1.0)
    exact = stats.norm.logpdf(y, (y.sum() - y) / 19, np.sqrt(1 + 1 / 19))
    weights = 1 / stats.norm.pdf(y[:, None], means)
    assert (np.abs(found.elpd - exact) < 4 * stats.variation(weights, axis=1) / draws**0.5).all()


@pytest.mark.parametrize("shape", [0.2, 0.5, 0.9])
def test_recovers_the_shape_of_pareto_weights(shape):
    log_likelihood = shape * np.log((np.arange(100_000) + 0.5) / 100_000)
    assert_allclose(leave_one_out(log_likelihood[None], 1.0).pareto_k, shape, atol=0.01)


def test_a_constant_row_is_exact_and_leaves_the_others_alone():
    log_likelihood = np.random.default_rng(0).normal(size=(3, 1000))
    log_likelihood[0] = -1.25
    log_likelihood[1] = -1.25 + 2e-16 * log_likelihood[1]
    found = leave_one_out(log_likelihood, 1.0)
    assert_allclose(found.elpd[:2], -1.25, rtol=1e-14)
    assert np.isnan(found.pareto_k[:2]).all()
    assert_allclose(np.array(found)[:, 2:], leave_one_out(log_likelihood[2:], 1.0), rtol=1e-12)


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(np.linspace(-1, 0, 24), id="short"),
        pytest.param(np.array([-1.0, 0]), id="no tail"),
        pytest.param(np.repeat([-3.0, -2, -1], [10, 200, 790]), id="tied with the threshold"),
        pytest.param(np.repeat([-2.0, -1], [200, 800]), id="flat tail"),
        pytest.param(np.linspace(-1e6, 0, 1000), id="wide"),
        pytest.param(np.linspace(-1e300, 1e300, 1000), id="widest"),
    ],
)
def test_a_tail_that_cannot_be_fitted_keeps_its_raw_weights(row):
    found = leave_one_out(row[None], 1.0)
    assert found.pareto_k == np.inf
    assert_allclose(found.elpd, harmonic_mean(row[None]), rtol=1e-13)


def test_impossible_and_missing_draws():
    log_likelihood = np.random.default_rng(0).normal(size=(3, 500))
    log_likelihood[0, 7], log_likelihood[1], log_likelihood[2, 7] = -np.inf, -np.inf, np.nan
    found = leave_one_out(log_likelihood, 1.0)
    assert_array_equal(found.elpd, [-np.inf, -np.inf, np.nan])
    assert_array_equal(found.pareto_k, [np.inf, np.inf, np.nan])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reads_a_transposed_array_without_writing_to_it(dtype):
    log_likelihood = np.random.default_rng(0).normal(size=(500, 4)).astype(dtype).T
    log_likelihood.flags.writeable = False
    expected = leave_one_out(np.array(log_likelihood, float, order="C"), 1.0)
    assert_array_equal(leave_one_out(log_likelihood, 1.0), expected)


@pytest.mark.parametrize("efficiency", [0, -1, np.nan])
def test_refuses_an_efficiency_that_is_not_positive(efficiency):
    with pytest.raises(ValueError, match=f"efficiency is {efficiency}"):
        leave_one_out(np.zeros((1, 100)), efficiency)


def test_pareto_limit():
    limits = [pareto_limit(draws) for draws in (1, 10, 100, 1000, 2200)]
    assert_allclose(limits, [-np.inf, 0, 1 / 2, 2 / 3, 0.7])


@pytest.mark.parametrize("loo", [True, False])
def test_the_density_given_all_rows_holds_however_far_apart_the_draws_are(loo):
    spreads = np.array([1e-9, 1, 50, 110, 120, 1e4, 1])[:, None]
    logs = spreads * np.random.default_rng(0).normal(size=(7, 1000)) - 3
    logs[-1, 5] = -np.inf
    expected = logsumexp(logs, axis=1) - np.log(1000)
    assert_allclose(over_draws(logs, 1000, loo)[2], expected, rtol=1e-12)
