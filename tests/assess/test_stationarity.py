import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.signal import lfilter

from simplax.assess.stationarity import cramer_von_mises_cdf, geweke, heidelberger_welch
from validation import peers

# coda's series for the cdf breaks down on the last of these chains.
*CODA, HUGE_TRANSIENT = peers.load()["coda"]["chains"]
each_coda_chain = pytest.mark.parametrize("case", CODA, ids=lambda case: case["seed"])
CHAINS, DRAWS = 1000, 5000


def rebuild(case):
    modulus, times = 2**31 - 1, np.arange(case["draws"])
    states = [case["seed"] * pow(48271, t + 1, modulus) % modulus for t in range(case["draws"])]
    noise = lfilter([1], [1, *np.negative(case["ar"])], np.array(states) / modulus - 0.5)
    return case["level"] + noise + case["transient"] * np.exp(-times / case["decay"])


def autoregressions(correlation):
    """Stationary chains whose spectral density at zero is 1."""
    noise = np.random.default_rng(0).normal(size=(CHAINS, DRAWS + 200))
    return lfilter([1 - correlation], [1, -correlation], noise)[:, 200:]


def assert_rate(events, probability):
    low, high = stats.binom.interval(0.999, len(events), probability)
    assert low <= events.sum() <= high


@each_coda_chain
def test_geweke_equals_coda(case):
    assert_allclose(geweke(rebuild(case)), case["geweke"], rtol=1e-10)


@each_coda_chain
def test_heidelberger_welch_equals_coda(case):
    found = heidelberger_welch(rebuild(case))
    if not case["stationary"]:
        # coda gives up after dropping 40%, one step early.
        assert found.start == math.ceil(case["draws"] / 2)
        return
    assert found.stationary
    assert (found.start, found.precise) == (case["start"] - 1, case["precise"])
    assert_allclose(found.halfwidth, case["halfwidth"], rtol=1e-10)
    # coda omits the terms of the cdf that are below about 1e-10.
    assert_allclose(found.p_value, case["p_value"], rtol=0, atol=1e-9)


def test_a_huge_transient_is_dropped_although_coda_keeps_it():
    assert (HUGE_TRANSIENT["stationary"], HUGE_TRANSIENT["start"]) == (True, 1)
    assert heidelberger_welch(rebuild(HUGE_TRANSIENT)).start >= 100


def test_cdf_at_the_published_critical_values():
    found = cramer_von_mises_cdf(np.array([0.46136, 0.74346]))
    assert_allclose(found, [0.95, 0.99], rtol=0, atol=2e-6)


@pytest.mark.parametrize("x", [0.05, 0.2, 1, 2, 4, 7.9, 30, 1e6])
def test_cdf_equals_smirnovs_integrals(x):
    def integrand(t):
        return mpmath.exp(-x * t**2 / 2) / mpmath.sqrt(abs(t * mpmath.sin(t)))

    with mpmath.workdps(35):
        pi = mpmath.pi
        arcs = [mpmath.quad(integrand, [(2 * k + 1) * pi, (2 * k + 2) * pi]) for k in range(7)]
        expected = 1 - 2 / pi * (sum(arcs[::2]) - sum(arcs[1::2]))
    assert_allclose(cramer_von_mises_cdf(np.array(x)), float(expected), rtol=0, atol=1e-13)


def test_cdf_at_its_ends():
    found = cramer_von_mises_cdf(np.array([0, np.inf, np.nan]))
    assert_allclose(found, [0, 1, np.nan], rtol=0, atol=1e-13)


@pytest.mark.parametrize("correlation", [-0.5, 0, 0.7])
def test_size_and_coverage_on_stationary_chains(correlation):
    chains = 1 + autoregressions(correlation)
    found = heidelberger_welch(chains)
    assert_rate(np.abs(geweke(chains)) > 1.96, 0.05)
    assert_rate(found.start > 0, 0.05)
    whole = found.start == 0
    assert_rate((np.abs(chains.mean(axis=1) - 1) > found.halfwidth)[whole], 0.05)
    assert_array_equal(found.precise, found.stationary)


def test_geweke_has_the_power_of_a_z_test_against_a_drift():
    # The centres of the two windows are 70% of the chain apart.
    drift = 2.5 * np.sqrt(10 / DRAWS + 2 / DRAWS) / 0.7
    z = geweke(autoregressions(0.5) + np.linspace(drift, 0, DRAWS))
    assert_rate(z > 1.96, stats.norm.sf(1.96 - 2.5))


def test_heidelberger_welch_rejects_a_drift():
    # Over the second half alone, this drift adds about 5 to a statistic whose limit is 0.46.
    found = heidelberger_welch(10 + autoregressions(0.5) + np.linspace(1, 0, DRAWS))
    assert not found.stationary.any()
    assert not found.precise.any()
    assert np.isnan(found.halfwidth).all()
    assert (found.start == DRAWS // 2).all()


@pytest.mark.parametrize("tenths", [1, 3, 5])
def test_heidelberger_welch_drops_a_transient(tenths):
    chains, length = autoregressions(0.5), tenths * DRAWS // 10
    chains[:, : length - 10] += 2
    found = heidelberger_welch(chains)
    assert (found.start >= length).all()
    assert_rate(found.stationary & (found.start == length), 0.95)


@pytest.mark.parametrize("value", [0, 0.1, 1e9 / 7, np.nan, np.inf])
def test_a_frozen_or_missing_chain_is_undefined(value):
    chain = np.full(777, value)
    found = heidelberger_welch(chain)
    assert np.isnan([geweke(chain), found.p_value, found.halfwidth]).all()
    assert not found.stationary
    assert not found.precise


def test_a_chain_that_freezes_is_not_stationary():
    chain = np.random.default_rng(0).normal(size=1000)
    chain[300:] = 0.1
    assert not heidelberger_welch(chain).stationary


def test_leading_axes_hold_separate_chains():
    chains = np.random.default_rng(0).normal(1, 1, (2, 3, 400))
    chains[0, 1] = 3
    chains[1, 0, :70] += 2
    chains[1, 2] += np.linspace(0, 3, 400)
    chains.flags.writeable = False
    z, found = geweke(chains), np.array(heidelberger_welch(chains))
    for row, column in np.ndindex(2, 3):
        assert_allclose(z[row, column], geweke(chains[row, column]), rtol=1e-12)
        assert_allclose(found[:, row, column], heidelberger_welch(chains[row, column]), rtol=1e-12)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_units_do_not_matter(scale):
    case = CODA[0]
    chain = scale * rebuild(case)
    assert_allclose(geweke(chain), case["geweke"], rtol=1e-10)
    assert_allclose(heidelberger_welch(chain).halfwidth, scale * case["halfwidth"], rtol=1e-10)


@pytest.mark.parametrize("test", [geweke, heidelberger_welch])
def test_twenty_draws_are_the_fewest(test):
    chain = np.random.default_rng(0).normal(size=20)
    assert np.isfinite(test(chain)).all()
    with pytest.raises(ValueError, match="19 draws"):
        test(chain[1:])
