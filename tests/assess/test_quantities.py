"""Kernels give the same however their inputs are cut into tiles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from simplax.assess.quantities import evaluate
from simplax.families import Stable, StudentT
from simplax.model.layout import Layout, Part


def layout_of(family):
    parts = (Part(each, each.scale.link, 1, True, False) for each in family.parameters)
    return Layout(family, tuple(parts))


@pytest.mark.parametrize("varies", [(1, 70), (131, 1), (1, 1), (131, 70)])
def test_shapes_that_are_shared_along_either_axis_or_none(varies):
    rng = np.random.default_rng(0)
    mu, sigma, y = rng.normal(size=(3, 131, 70))
    nu = np.broadcast_to(rng.uniform(0, 3, varies), mu.shape)
    at, law = np.array([mu, sigma, nu]), stats.t(np.exp(nu), mu, np.exp(sigma))
    assert_allclose(evaluate(layout_of(StudentT()), "sf", at, y), law.sf(y), 1e-9)
    assert_allclose(evaluate(layout_of(StudentT()), "quantile", at, 0.9), law.ppf(0.9), 1e-7, 1e-7)


@pytest.mark.slow
def test_stable_laws_that_the_rows_share():
    rng, layout = np.random.default_rng(0), layout_of(Stable("S1"))
    mu, sigma, y = rng.normal(size=(3, 5, 3))
    alpha, beta = np.array([0.7, 1.3, 1.9]), np.array([0.4, -0.8, 0.1])
    shapes = np.log((alpha - 0.1) / (2 - alpha)), np.log((1 + beta) / (1 - beta))
    at = np.array(np.broadcast_arrays(mu, sigma, *shapes))
    law = stats.levy_stable(alpha, beta, mu, np.exp(sigma))
    assert_allclose(evaluate(layout, "cdf", at, y), law.cdf(y), 1e-6)
    assert_allclose(evaluate(layout, "density", at, y), law.pdf(y), 1e-6)
    assert_allclose(law.cdf(evaluate(layout, "quantile", at, 0.9)), 0.9, 1e-6)
