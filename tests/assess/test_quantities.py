"""Kernels give the same however their inputs are cut into tiles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from simplax.assess.quantities import evaluate
from simplax.families import Mixture, StudentT
from simplax.model.layout import Layout, Part

FAMILY = StudentT()
LAYOUT = Layout(
    FAMILY, tuple(Part(each, each.scale.link, 1, True, False) for each in FAMILY.parameters)
)


@pytest.mark.parametrize("varies", [(1, 70), (131, 1), (1, 1), (131, 70)])
def test_shapes_that_are_shared_along_either_axis_or_none(varies):
    rng = np.random.default_rng(0)
    mu, sigma, y = rng.normal(size=(3, 131, 70))
    nu = np.broadcast_to(rng.uniform(0, 3, varies), mu.shape)
    at, law = np.array([mu, sigma, nu]), stats.t(np.exp(nu), mu, np.exp(sigma))
    assert_allclose(evaluate(LAYOUT, "sf", at, y), law.sf(y), 1e-9)
    assert_allclose(evaluate(LAYOUT, "quantile", at, 0.9), law.ppf(0.9), 1e-7, 1e-7)


def test_a_mixtures_quantiles_across_a_wide_gap(float64):
    family, p = Mixture("normal"), np.array([1e-12, 0.1, 0.3 - 1e-9, 0.3 + 1e-9, 0.9, 1 - 1e-9])
    x = np.array(family.icdf(p, -20.0, 20.0, 0.0, -3.0, np.log(0.3), np.log(0.7)))
    first, second = stats.norm(-20, 1), stats.norm(20, np.exp(-3))
    assert_allclose(0.3 * first.cdf(x) + 0.7 * second.cdf(x), p, 1e-10)
    assert_allclose(0.3 * first.sf(x) + 0.7 * second.sf(x), 1 - p, 1e-10)
