"""Data that the tests of mixtures share. Tests must not change them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="session")
def two():
    """120 rows: `y` mixes two betas, and `r` two beta regressions whose weights follow `w`."""
    rng = np.random.default_rng(0)
    x, w, o = rng.normal(3, 2, 120), rng.uniform(0, 4, 120), rng.normal(0, 0.2, 120)
    y = np.where(rng.random(120) < 0.35, rng.beta(42, 18, 120), rng.beta(12, 24, 120))
    upper = rng.random(120) < expit(w - 2.5)
    mu, phi = expit(0.3 * x + o + np.where(upper, -0.2, -1.8)), np.where(upper, 80, 30)
    columns = {"y": y, "r": rng.beta(mu * phi, (1 - mu) * phi), "x": x, "w": w, "o": o}
    return pd.DataFrame(columns | {"s": rng.choice(["dry", "wet"], 120)}, index=range(300, 420))
