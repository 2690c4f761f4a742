"""Tail probabilities from the table, for many points of one law."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from simplax import stable
from simplax.programs import Program
from simplax.stable.tails import quick_sf
from validation import stable as reference

X = np.r_[np.sinh(np.linspace(-9, 9, 61)), -np.inf, np.inf, np.nan]
_quick = Program(quick_sf)


def quick(x, alpha, beta):
    return _quick(np.resize(x, 64), np.float64(alpha), np.float64(beta))[: len(x)]


def test_the_closed_forms():
    assert_allclose(quick(X, 1, 0), stats.cauchy.sf(X), 1e-7)
    assert_allclose(quick(X, 2, 0.4), stats.norm(0, 2**0.5).sf(X), 1e-7, 1e-300)
    assert_allclose(quick(X, 0.5, 1), stats.levy.sf(X + 1), 1e-7)


@pytest.mark.parametrize("law", [(1.7, -0.6), (0.8, 0.9)])
def test_against_mpmath(law):
    x = np.array([-3, 0.2, 40])
    assert_allclose(quick(x, *law), np.exp([reference.log_sf(each, *law) for each in x]), 1e-7)


@given(st.floats(0.3, 2), st.floats(-1, 1))
def test_it_and_its_complement_agree_with_the_integral(integral, alpha, beta):
    found, below = quick(X, alpha, beta), integral(-X, alpha, -beta)
    assert_allclose(found, integral(X, alpha, beta), 1e-7, 1e-300)
    assert_allclose(1 - found, below, 1e-7, 1e-9)


@pytest.fixture(scope="module")
def integral(in_blocks):
    return in_blocks(stable.sf)
