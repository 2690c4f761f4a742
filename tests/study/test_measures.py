import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from simplax.study.measures import Tally


def test_coverage_of_the_survivors():
    tally, lower = (
        Tally(np.zeros(1), np.full(1, np.nan)),
        np.where(np.arange(800) < 760, -1.0, 1.0)[None],
    )
    tally.add(lower + 1, lower, lower + 2)
    measures = tally.measures()
    assert measures["coverage"][0] == pytest.approx(0.95)
    assert measures["coverage_mcse"][0] == pytest.approx(0.0077, abs=5e-5)
    assert np.isnan(measures["rejection_rate"][0])


@given(st.lists(st.integers(0, 50), max_size=5), st.sampled_from([0, 1e8]))
def test_batches_make_no_difference(cuts, offset):
    estimate = offset + np.random.default_rng(0).normal(size=(1, 50))
    tally = Tally(np.array([offset + 0.5]), np.array([offset]))
    for part in np.split(estimate, sorted(cuts), axis=1):
        tally.add(part, part - 1, part + 1)
    found, errors = tally.measures(), estimate[0] - offset - 0.5
    expected = {
        "bias": errors.mean(),
        "bias_mcse": errors.std(ddof=1) / np.sqrt(50),
        "empirical_se": errors.std(ddof=1),
        "empirical_se_mcse": errors.std(ddof=1) / np.sqrt(98),
        "rmse": np.sqrt(np.mean(errors**2)),
        "coverage": np.mean(np.abs(errors) <= 1),
        "width": 2,
        "rejection_rate": np.mean(np.abs(errors + 0.5) > 1),
    }
    assert_allclose([found[name][0] for name in expected], list(expected.values()), atol=1e-6)
