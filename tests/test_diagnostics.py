import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from simplax.diagnostics import summarize


@given(
    seed=st.integers(0, 10**6),
    chains=st.integers(2, 5),
    half=st.integers(20, 300),
    correlation=st.sampled_from([-0.8, 0, 0.5, 0.9, 0.995]),
    stickiness=st.sampled_from([0, 0.3, 0.7]),
    drift=st.sampled_from([0, 2]),
)
def test_statistics_equal_arviz(seed, chains, half, correlation, stickiness, drift):
    rng = np.random.default_rng(seed)
    shape = 3, chains, 2 * half
    draws = lfilter([1], [1, -correlation], rng.standard_t(5, shape)) + drift * rng.random(
        (chains, 1)
    )
    # Rejections repeat a draw, as in a Metropolis chain.
    moves = np.maximum.accumulate(np.arange(2 * half) * (rng.random(shape) >= stickiness), axis=-1)
    draws = np.take_along_axis(draws, moves, axis=-1)

    found, axes = summarize(draws, 0.9), {"chain_axis": 1, "draw_axis": 2}
    assert_allclose(found.estimate, draws.mean(axis=(1, 2)))
    assert_allclose(found.sd, draws.std(axis=(1, 2), ddof=1))
    assert_allclose([found.lower, found.upper], np.quantile(draws, [0.05, 0.95], axis=(1, 2)))
    assert_allclose(found.rhat, array_stats.rhat(draws, method="rank", **axes))
    assert_allclose(found.ess_bulk, array_stats.ess(draws, method="bulk", **axes))
    assert_allclose(found.mcse, array_stats.mcse(draws, method="mean", **axes))
    # Where the largest value holds a twentieth of the draws, the tail ESS is undefined.
    defined = found.upper < draws.max(axis=(1, 2))
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    assert_allclose(found.ess_tail[defined], tail[defined])


@pytest.mark.parametrize("value", [0.1, np.nan, np.inf])
def test_frozen_or_broken_chains_have_no_diagnostics_and_spoil_no_others(value):
    draws = np.random.default_rng(0).normal(size=(2, 4, 100))
    draws[0] = value
    found = summarize(draws)
    assert np.isnan([found.rhat[0], found.ess_bulk[0], found.ess_tail[0]]).all()
    assert_allclose(np.array(found)[:, 1], summarize(draws[1]))
