import re

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logit, logsumexp

import simplax as sx
from simplax import runtime
from simplax.families.links import POSITIVE
from simplax.formula.datasets import Datasets
from simplax.formula.priors import as_distribution
from simplax.model.build import build_batch
from simplax.model.laws import describe
from simplax.model.priors import Prior
from simplax.target import expand, log_base_density
from validation import reference


class Density:
    def __init__(self, logpdf):
        self.logpdf = logpdf


SAMPLE = reference.draw("llogistic", np.random.default_rng(0), np.full(12, 0.3), 2.0)
SHAPE_PRIORS = {
    "Gamma(0.001, 0.001)": stats.gamma(0.001, scale=1000),
    "SquaredUniform(0, 100)": stats.beta(0.5, 1, scale=1e4),
    "LogStudentT(10, 0, 2)": Density(lambda b: stats.t.logpdf(np.log(b), 10, 0, 2) - np.log(b)),
    "Gamma(2.5, 1)": stats.gamma(2.5),
    "Gamma(50, 1)": stats.gamma(50),
}


@pytest.mark.slow
@pytest.mark.parametrize("text", SHAPE_PRIORS)
def test_the_five_shape_priors_match_quadrature(text):
    model = sx.Model(
        "y", family="llogistic", priors={"mu": dist.Uniform(0, 1), "phi": text}, response="logit"
    )
    fit = model.fit({"y": SAMPLE}, sx.MCMC(ess=5000), seed=1)
    exact = reference.two_parameter_posterior(
        "llogistic", SAMPLE, stats.uniform(), SHAPE_PRIORS[text]
    )
    assert np.abs(reference.errors(reference.draws_of(fit), exact)).max() < 4
    assert fit.priors == {"mu": "Uniform(0, 1)", "phi": text}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("weights", "centres", "sds", "unit"),
    [
        ([0.3, 0.7], [-1, 1.2], [0.02, 0.02], 1),
        ([0.3, 0.7], [-1, 1.2], [0.02, 0.02], 1e-7),
        ([0.3, 0.7], [-1, 1.2], [0.02, 0.02], 1e7),
        ([0.3, 0.7], [0.7, 0], [5e-5, 3], 1),
        ([0.2] * 5, [-9, -7, -5, -1, 1.2], [0.01, 0.01, 0.01, 0.03, 0.01], 1),
    ],
)
def test_every_peak_of_a_prior_counts_in_any_units(weights, centres, sds, unit):
    weights, centres, sds = np.array([weights, centres, sds])
    mixture = dist.MixtureSameFamily(
        dist.Categorical(weights), dist.Normal(unit * centres, unit * sds)
    )
    y = np.array([-2.0, -0.5, 0.3, 0.8, 1.9])
    priors = {"mu": mixture, "sigma": dist.LogNormal(np.log(unit), 1)}
    fit = sx.Model("y", family="normal", priors=priors).fit({"y": unit * y}, seed=1)
    mu = np.unique(centres + sds * np.linspace(-6, 6, 1201)[:, None])
    spread = np.linspace(-3, 4, 301)
    logs = (
        sum(reference.log_density("normal", one, mu[:, None], spread) for one in y) - spread**2 / 2
    )
    logs += logsumexp(stats.norm.logpdf(mu[:, None], centres, sds), b=weights, axis=1)[:, None]
    density = np.trapezoid(np.exp(logs), spread, axis=1)
    mean, square = (np.trapezoid(density * mu**k, mu) / np.trapezoid(density, mu) for k in (1, 2))
    found = fit.summary().loc["mu"] / unit
    assert abs(found["estimate"] - mean) < 4 * found["mcse"]
    assert found["sd"] == pytest.approx(np.sqrt(square - mean**2), rel=0.1)
    assert "modes" in fit.notes[0]


@pytest.mark.slow
def test_a_prior_against_the_data_wins_in_any_units():
    x = np.linspace(-1, 1, 20)
    y = 2 * x + 0.3 * np.random.default_rng(0).normal(size=20)

    def slope(unit):
        priors = {"mu.x": dist.Normal(30 / unit, 2.1 / unit), "sigma": dist.HalfCauchy(2.0)}
        fit = sx.Model("y ~ x", family="normal", priors=priors).fit({"x": unit * x, "y": y}, seed=1)
        return unit * fit.summary().loc["mu.x", "estimate"]

    assert slope(1) > 20
    assert_allclose([slope(1e-9), slope(1e9)], slope(1), atol=0.4)


@pytest.mark.parametrize(
    ("text", "log_mass"),
    [("Normal(-10, 1)", stats.norm.logsf(10)), ("Laplace(1, 1)", stats.laplace.logsf(-1))],
)
def test_the_mass_that_a_cut_leaves(text, log_mass):
    survey = Prior("sigma", as_distribution(text, "a prior")).survey(POSITIVE)
    assert survey.log_mass == pytest.approx(log_mass, abs=1e-4)
    assert len(survey.peaks) == 1


def test_more_peaks_than_can_be_searched_are_refused():
    comb = dist.MixtureSameFamily(
        dist.Categorical(np.full(20, 0.05)), dist.Normal(np.arange(1.0, 21), 0.01)
    )
    with pytest.raises(sx.ModelError, match="so many peaks"):
        sx.Model("y", family="normal", priors={"mu": comb, "sigma": comb}).fit(
            {"y": [1.0, 2.0, 4.0]}
        )


def target_of(model, frame):
    datasets = Datasets.code(model._specification, frame, np.array([len(frame)]))
    coder = datasets.coder
    return runtime.take(
        build_batch(coder.layout, coder.priors, *datasets.batch(np.array([0])))[0], 0
    )


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    "priors",
    [
        {
            "mu.Intercept": ("Uniform(-9, 2)", stats.uniform(-9, 11)),
            "mu.x": ("Normal(1, 2)", stats.norm(1, 2)),
            "phi": ("Normal(3, 10)", stats.truncnorm(-0.3, np.inf, 3, 10)),
        },
        {
            "mu.Intercept": ("StudentT(3, 0, 2)", stats.t(3, 0, 2)),
            "mu.x": ("HalfNormal(2)", stats.halfnorm(0, 2)),
            "phi": ("Uniform(1, 100)", stats.uniform(1, 99)),
        },
    ],
)
def test_the_target_keeps_the_protocol(priors, frame):
    frame = frame.assign(x=3 + 2 * frame["x"])
    model = sx.Model(
        "y ~ x", family="beta", priors={name: pair[0] for name, pair in priors.items()}
    )

    @jax.jit
    def facts(target, at):
        slow = expand(lambda position: target.log_likelihood(position).sum(), at)
        jacobian = jax.jacfwd(lambda position: target.constrain(position)[0])(at)
        likelihoods = target.log_likelihood(at), target.total_log_likelihood(at[:, None])
        return (
            target.constrain(at),
            target.log_prior(at),
            jacobian,
            likelihoods,
            slow,
            target.expand_log_likelihood(at),
        )

    (values, log_jacobian), log_prior, jacobian, (rows, total), slow, fast = facts(
        target_of(model, frame), jnp.array([0.3, -0.4, 1.1])
    )
    # Priors are on the reported, uncentred parameters, and are normalised after any cut.
    assert_allclose(
        log_prior,
        sum(law.logpdf(value) for (_, law), value in zip(priors.values(), values, strict=True)),
    )
    assert_allclose(log_jacobian, np.linalg.slogdet(jacobian)[1])
    location = float(values[0]) + float(values[1]) * frame["x"]
    assert_allclose(
        rows[:40], reference.log_density("beta", logit(frame["y"]), location, np.log(values[2]))
    )
    assert not rows[40:].any()
    assert_allclose(total, rows.sum())
    for ours, plain in zip(fast, slow, strict=True):
        assert_allclose(ours, plain, rtol=1e-9)


@pytest.mark.usefixtures("float64")
def test_default_priors_are_proper_and_as_printed(frame):
    frame = frame.assign(x=100 + 7 * frame["x"])
    model = sx.Model("y ~ x", family="beta")
    printed = [
        re.findall(r"Normal\((.*), (.*?)\)", text)[0]
        for text in model.fit(frame, seed=1).priors.values()
    ]
    laws = stats.norm(*np.array(printed, float).T)
    target, at = target_of(model, frame), jnp.array([0.3, -0.4, 1.1])
    intercept, slope, phi = target.constrain(at)[0]
    centred = [intercept + slope * frame["x"].mean(), slope, np.log(phi)]
    expected = laws.logpdf(centred).sum() - np.log(phi)
    assert_allclose(target.log_prior(at), expected, atol=2e-3)
    assert_allclose(log_base_density(target, at), stats.norm(*target.defaults).logpdf(at).sum())


def test_default_priors_do_not_shrink_an_interaction_with_a_year():
    rng = np.random.default_rng(1)
    year, treated = rng.uniform(2000, 2010, 60), np.arange(60) % 2
    data = {
        "year": year,
        "t": treated,
        "y": 1e5 + 40 * treated * (year - 2005) + rng.normal(0, 30, 60),
    }
    model = sx.Model("y ~ year * t", family="normal")
    maximum, posterior = (
        model.fit(data, method, seed=1).summary()[:4] for method in ("ml", "mcmc")
    )
    assert (abs(posterior["estimate"] - maximum["estimate"]) < 0.15 * maximum["sd"]).all()


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"mu.z": "Normal(0, 1)"}, "'mu.z'.*'mu.Intercept', 'mu.x', 'phi'"),
        ({"phi": "Uniform(-2, -1)"}, "no mass"),
        ({"phi": "Poisson(3)"}, "discrete"),
        ({"phi": dist.Normal(np.zeros(2), 1)}, "shape"),
        ({"phi": "Gamma(-1, 1)"}, "not valid"),
        ({"phi": "Gama(1, 1)"}, "Did you mean 'Gamma'"),
        ({"phi": "Distribution()"}, "NumPyro distribution"),
        ({"phi": 3}, "NumPyro distribution"),
        ({"phi": "__import__('os').getcwd()"}, "not allowed"),
        ({"phi": "Gamma(1, 9**9**9)"}, "not a finite number"),
        ({"phi": "Gamma(*[1, 1])"}, "not allowed"),
        ({"phi": "Gamma(1, 1).sample"}, "not allowed"),
    ],
)
def test_bad_priors(priors, message, frame):
    with pytest.raises(sx.ModelError, match=message):
        sx.Model("y ~ x", family="beta", priors=priors).fit(frame)


def test_text_and_objects_describe_the_same_prior():
    for text, same in [
        ("Gamma(2, rate=1/2)", dist.Gamma(2.0, 0.5)),
        ("Beta(2, 3)", dist.Beta(2, 3)),
    ]:
        assert describe(as_distribution(text, "")) == describe(same)
    assert describe(dist.TruncatedNormal(0, 1, low=0.5)) != describe(
        dist.TruncatedNormal(0, 1, low=0.6)
    )


@pytest.mark.usefixtures("float64")
def test_a_target_simulates_from_its_reported_parameters(frame):
    target = target_of(sx.Model("y ~ x", family="beta"), frame)
    at, keys = jnp.array([0.3, -0.4, 2.0]), jax.random.split(jax.random.key(0), 200)
    logits = np.asarray(jax.jit(jax.vmap(lambda key: target.simulate(key, at)))(keys))[:, :40]
    intercept, slope, phi = np.asarray(target.constrain(at)[0])
    mu = stats.logistic.cdf(intercept + slope * frame["x"].to_numpy())
    uniforms = stats.beta.cdf(stats.logistic.cdf(logits), mu * phi, (1 - mu) * phi)
    assert stats.kstest(uniforms.ravel(), "uniform").pvalue > 1e-3
