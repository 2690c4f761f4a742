"""Posteriors with group terms, against exact ones."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simplax as sx
from simplax import runtime
from simplax.formula.datasets import Datasets
from simplax.model.covariance import Covariance, TermPriors, covariance_of
from simplax.model.layout import GroupTerm
from simplax.model.priors import Priors
from simplax.outcomes import Outcomes
from simplax.target import log_density
from validation import mixed

pytestmark = pytest.mark.slow
SD = "mu.sd(Intercept|g)"
MODEL = sx.Model(
    "y ~ 1 + (1|g)",
    family="normal",
    priors={"mu.Intercept": "Normal(0, 5)", "sigma": "HalfNormal(2)", SD: "HalfNormal(2)"},
)


def exact_means(y, g):
    """Of the intercept, sigma, the sd and the first effect, by quadrature over the two scales."""
    line = np.linspace(-9, 3, 400)
    sigma, sd = np.exp(np.meshgrid(line, line))
    sizes, means = np.bincount(g), np.bincount(g, y) / np.bincount(g)
    weights = 1 / (sd[..., None] ** 2 + sigma[..., None] ** 2 / sizes)
    precision = weights.sum(axis=-1) + 1 / 25
    intercept = weights @ means / precision
    log = (np.log(weights) - weights * means**2).sum(axis=-1) / 2
    log += (intercept**2 * precision - np.log(precision)) / 2
    log -= (len(y) - len(sizes)) * np.log(sigma) + ((y - means[g]) ** 2).sum() / (2 * sigma**2)
    log += sum(stats.halfnorm.logpdf(scale, scale=2) + np.log(scale) for scale in (sigma, sd))
    mass = np.exp(log - log.max())
    effect = sd**2 * weights[..., 0] * (means[0] - intercept)
    return [(mass * value).sum() / mass.sum() for value in (intercept, sigma, sd, effect)]


@pytest.mark.parametrize("sampler", ["auto", "hmc"])
def test_the_one_way_model_with_few_groups_and_with_no_variance(sampler):
    rng, tables = np.random.default_rng(0), []
    for sizes, sd in [([6] * 3, 1), ([4] * 12, 0), ([1, 1, 2, 3, 8, 30], 1), ([4] * 15, 3)] * 3:
        g = np.repeat(np.arange(len(sizes)), sizes)
        tables.append(
            {"g": g, "y": 1 + sd * rng.normal(size=len(sizes))[g] + rng.normal(size=len(g))}
        )
    fits = MODEL.fit_many(tables, sx.MCMC(sampler=sampler), seed=1, progress=False)
    errors = []
    for fit, table in zip(fits, tables, strict=True):
        *parameters, effect = exact_means(table["y"], table["g"])
        summary, first = fit.summary(), fit.group_effects().iloc[0]
        errors += list((summary["estimate"] - parameters) / summary["mcse"])
        # The effects have an ESS of at least about 250.
        assert abs(first["estimate"] - effect) < 4 * first["sd"] / np.sqrt(250)
    assert (fits.status == "ok").all()
    assert np.abs(errors).max() < 4
    assert np.sqrt(np.mean(np.square(errors))) < 1.4


def test_calibration_with_three_groups():
    tests = mixed.rank_tests("three groups", 100)
    assert tests.right(0.001 / len(tests.p_values)), str(tests)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_inverse_wishart_prior_is_scipys_with_its_jacobian(size):
    term, scale = GroupTerm(0, 0, size, True, True), np.eye(size) + 0.3
    priors = TermPriors(Priors.arrange({}, term.scales), np.float64(4.5), scale, centred=False)
    own = Covariance(term, priors, np.zeros(size), np.arange(2.0, size + 2), 1.0, np.ones(size))

    def matrix(position):
        return covariance_of(term, own.values(position))

    at = np.random.default_rng(size).normal(size=len(term.scales))
    jacobian = jax.jit(jax.jacfwd(lambda x: matrix(x)[np.tril_indices(size)]))(at)
    expected = stats.invwishart.logpdf(matrix(at), 4.5, scale) + np.linalg.slogdet(jacobian)[1]
    assert float(own.log_prior(at)) == pytest.approx(expected)
    assert np.allclose(own.position_of(own.values(at)), at)


def test_sampling_crossed_effects_batches_no_lapack_call():
    """Two such calls at once can hang a CPU's thread pool, which no timed test would show well."""
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=40), "a": np.arange(40) % 8, "b": np.arange(40) % 5}
    priors = {"mu.cov(Intercept|a)": "InverseWishart(3, [[1]])"}
    model = sx.Model("y ~ (1|a) + (1|b)", family="normal", priors=priors)
    datasets = Datasets.code(model._specification, pd.DataFrame(data), np.array([40]))
    outcomes = Outcomes(datasets, sx.MCMC(), np.zeros(1, np.uint64))
    marginal = runtime.take(next(outcomes.targets(np.zeros(1, int)))[1], 0)

    def slopes(target, anchor):
        exact = target.with_latent(anchor)
        positions = exact.start(0) + np.arange(7.0)[:, None] * anchor[0]
        return jax.vmap(jax.grad(lambda at: log_density(exact, at)))(positions)

    with runtime.float64():
        text = jax.jit(slopes).lower(marginal, np.zeros(4)).as_text()
    calls = [line for line in text.splitlines() if "custom_call @lapack" in line]
    assert calls
    assert not [line for line in calls if "tensor<7x" in line]
