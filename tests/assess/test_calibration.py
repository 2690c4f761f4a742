import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import simplax as sx
from simplax.results.calibration import Calibration

PRIORS = {"mu.Intercept": "Normal(0, 1)", "mu.x": "Normal(0, 1)", "phi": "Gamma(20, 1)"}


def test_uniform_ranks_leave_the_band_as_often_as_its_level_says():
    ranks = pd.DataFrame(np.random.default_rng(1).integers(100, size=(300, 4000)))
    found = Calibration(ranks, 0)
    curves = (ranks.to_numpy()[..., None] <= np.arange(99)).mean(axis=0)
    lower, upper = found.band(0.9).to_numpy().T
    assert ((curves < lower) | (curves > upper)).any(axis=1).mean() == pytest.approx(0.1, abs=0.02)
    assert (found.summary()["p_value"] < 0.1).mean() == pytest.approx(0.1, abs=0.02)


def test_a_model_of_formulas_is_calibrated(frame):
    model = sx.Model("I(100 * y) ~ x", family="beta", priors=PRIORS, bounds=(0, 100))
    found = model.calibrate(frame, 300, seed=1)
    assert found.used == 300 and found.summary()["p_value"].min() > 1e-3
    assert len(found.plot().axes) == 3
    with pytest.raises(sx.ModelError, match="fixed beforehand.*'mu.x'"):
        sx.Model("y ~ x", family="beta").calibrate(frame)


@pytest.mark.slow
def test_a_log_density_is_calibrated_with_its_simulator():
    def simulate(key, p, data):
        return {"y": p["m"] + jax.random.normal(key, data["y"].shape)}

    arguments = lambda p, data: -((data["y"] - p["m"]) ** 2) / 2, {"m": "Normal(0, 1)"}
    found = sx.DensityModel(*arguments, simulate=simulate).calibrate({"y": np.zeros(5)}, seed=1)
    assert found.summary().loc["m", "p_value"] > 1e-3
    with pytest.raises(sx.ModelError, match="simulate"):
        sx.DensityModel(*arguments).calibrate({"y": np.zeros(5)})


@pytest.mark.slow
def test_a_density_that_is_not_that_of_its_draws_is_found_out():
    class Overconfident(dist.Normal):
        def log_prob(self, value):
            return 3 * super().log_prob(value)

    def model(y):
        numpyro.sample("y", Overconfident(numpyro.sample("m", dist.Normal()), 1), obs=y)

    found = sx.NumPyroModel(model).calibrate({"y": np.zeros(5)}, 300, seed=1)
    assert found.summary().loc["m", "p_value"] < 1e-3
