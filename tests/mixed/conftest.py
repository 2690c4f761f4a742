"""Data and fits that the tests of group terms share. Tests must not change them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import simplax as sx


@pytest.fixture(scope="session")
def water(papers):
    return papers.water()


@pytest.fixture(scope="session")
def sites():
    """Ten unequal groups: `y` is beta with an intercept for each, and `z` normal with a line."""
    rng = np.random.default_rng(0)
    g = rng.permutation(np.repeat(np.arange(10), [1, 2, 4, 5, 6, 6, 7, 8, 9, 12]))
    x, b = rng.normal(size=60), rng.normal(size=(2, 10))[:, g]
    mu, z = expit(0.6 * x + 0.8 * b[0] - 0.3), 1 + x + b[0] + 0.7 * b[1] * x
    columns = {"y": rng.beta(30 * mu, 30 * (1 - mu)), "z": rng.normal(z, 0.5)}
    return pd.DataFrame({"g": g, "x": x, **columns}, index=range(100, 160))


@pytest.fixture(scope="session")
def intercepts(sites):
    return sx.Model("y ~ x + (1|g)", family="beta").fit(sites, "ml", seed=1)


@pytest.fixture(scope="session")
def lines(sites):
    return sx.Model("z ~ x + (1 + x|g)", family="normal").fit(sites, "ml", seed=1)


@pytest.fixture(scope="session")
def one_way(sites):
    priors = {
        "mu.Intercept": "Normal(0, 5)",
        "sigma": "HalfNormal(2)",
        "mu.sd(Intercept|g)": "HalfNormal(2)",
    }
    return sx.Model("z ~ 1 + (1|g)", family="normal", priors=priors).fit(sites, seed=1)
