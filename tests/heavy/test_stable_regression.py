"""The stable family in models, and Buckle's sampler."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import simplax as sx
from simplax import runtime
from simplax.buckle import log_joint
from simplax.inference.modes import summits
from validation import heavy


@pytest.mark.parametrize(("alpha", "skewness"), [(1.5, 0.5), (1.9, -0.8), (0.7, 0.3)])
def test_buckles_angle_integrates_to_the_stable_density(alpha, skewness, float64):
    z, latent = np.array([-3, -0.01, 0.4, 1, 12.0]), np.linspace(-30, 30, 6001)[:, None]
    found = integrate.trapezoid(np.exp(log_joint(z, latent, alpha, skewness)), latent, axis=0)
    eta = skewness * min(alpha, 2 - alpha) * np.pi / 2
    beta, scale = np.tan(eta) / np.tan(np.pi * alpha / 2), np.cos(eta) ** (1 / alpha)
    assert_allclose(found, stats.levy_stable.pdf(z, alpha, beta, scale=scale), 1e-5)


@pytest.mark.usefixtures("papers")
@pytest.mark.slow
@pytest.mark.parametrize("bound", [2, 10])
def test_table_2_and_its_pile(bound):
    fit, gap = heavy.table_2(bound)
    assert gap < 0.5
    assert any("mu is piled against its prior's bound of 2" in n for n in fit.notes) == (bound == 2)
    assert "form=buckle" in repr(fit)
    assert fit.probability("alpha", above=1.95)["probability"] < 0.01


@pytest.fixture(scope="module")
def skewed():
    return stats.levy_stable.rvs(1.5, 0.5, 1, 2, size=60, random_state=1)


@pytest.mark.slow
def test_ml_mirrors_and_its_likelihood_is_scipys(skewed):
    model = sx.Model("y", family="stable")
    normal = stats.norm.ppf((np.arange(60) + 0.5) / 60)
    fit, mirror, light = model.fit_many([{"y": y} for y in (skewed, -skewed, normal)], "ml")
    mu, sigma, alpha, beta = estimate = fit.summary()["estimate"].to_numpy()
    assert_allclose(mirror.summary()["estimate"], estimate * [-1, 1, 1, -1], 1e-5)
    s1 = mu - beta * sigma * np.tan(np.pi * alpha / 2)
    assert_allclose(
        fit.loglik, stats.levy_stable.logpdf(skewed, alpha, beta, s1, sigma).sum(), 1e-6
    )
    assert_allclose(fit.predict()["estimate"], s1)
    assert light.status == "boundary" and "beta is weakly identified" in light.notes[0]
    assert_allclose(light.loglik, stats.norm.logpdf(normal, 0, normal.std()).sum(), 1e-6)


@pytest.mark.slow
def test_no_climb_is_lost_in_a_small_alpha():
    model = sx.Model("y", family="stable")
    samples = stats.levy_stable.rvs(1.5, 0.3, size=(40, 60), random_state=2)
    outcomes = model.fit_many([{"y": y} for y in samples], "ml")._outcomes
    _, targets, _ = next(outcomes.targets(np.arange(len(samples))))
    for chunk in runtime.chunks(targets):
        for summit in summits(chunk.load(targets), chunk.active, posterior=False):
            assert (summit.values[np.isfinite(summit.peak.height), 2] > 0.5).all()


@pytest.mark.slow
def test_buckles_sampler_agrees_with_the_default(skewed):
    model = sx.Model("y", family="stable", priors={"alpha": "Uniform(1.3, 2)"})
    first, second = (
        model.fit({"y": skewed[:20]}, sx.MCMC(600, sampler=name), seed=1).summary()
        for name in ("auto", "buckle")
    )
    errors = np.hypot(first["mcse"], second["mcse"])
    assert (np.abs(first["estimate"] - second["estimate"]) < 4 * errors).all()
    assert_allclose(first["sd"], second["sd"], 0.15)


def test_buckles_sampler_is_for_stable_errors(frame):
    with pytest.raises(sx.ModelError, match="for the stable family"):
        sx.Model("y", family="normal").fit(frame, sx.MCMC(sampler="buckle"))
