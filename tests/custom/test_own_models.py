import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy.special
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import simplax as sx
from examples.own_models import SCHOOLS, glm, poisson, schools
from simplax import runtime
from simplax.model import quickening

POISSON = sx.NumPyroModel(poisson)


def counts(seed=0, n=40):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": rng.poisson(np.exp(0.5 + 0.3 * x))})


def assert_means(fit, expected):
    found = fit.summary().loc[list(expected)]
    assert (np.abs(found["estimate"] - list(expected.values())) < 4 * found["mcse"]).all(), found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "data"),
    [(POISSON, counts()), (sx.NumPyroModel(schools), SCHOOLS)],
    ids=["poisson", "schools"],
)
def test_the_posterior_is_that_of_a_long_nuts_run(model, data):
    fit = model.fit(data, sx.MCMC(ess=3000), seed=1)
    kernel = numpyro.infer.NUTS(model._model, target_accept_prob=0.95)
    with runtime.float64():
        run = numpyro.infer.MCMC(kernel, num_warmup=1000, num_samples=40_000, progress_bar=False)
        run.run(jax.random.key(0), **{name: np.asarray(data[name]) for name in data})
        long = jax.tree.map(np.asarray, run.get_samples(group_by_chain=True))
    for name, theirs in long.items():
        ours = fit.idata["posterior"][name].to_numpy()
        tails = np.quantile(theirs, [0.05, 0.95], axis=(0, 1))
        for summary in (lambda x: x, *(lambda x, end=end: 1.0 * (x < end) for end in tails)):
            a, b = summary(ours), summary(theirs)
            errors = (array_stats.mcse(x, chain_axis=0, draw_axis=1, method="mean") for x in (a, b))
            assert (np.abs(a.mean(axis=(0, 1)) - b.mean(axis=(0, 1))) < 4 * np.hypot(*errors)).all()


def test_ml_is_that_of_statsmodels():
    data = counts()
    fit = POISSON.fit(data, "ml")
    assert_allclose(fit.summary()[["estimate", "sd"]], list(glm(data).values()), rtol=1e-5)
    b = fit.summary()["estimate"].to_numpy()
    assert fit.loglik == pytest.approx(
        stats.poisson.logpmf(data.y, np.exp(b[0] + b[1] * data.x)).sum()
    )
    assert fit.criteria()["bic"] == pytest.approx(2 * np.log(40) - 2 * fit.loglik)
    ratio = fit.derive({"ratio": lambda p: np.exp(p["b[1]"])}).loc["ratio"]
    assert_allclose(
        ratio[["estimate", "sd"]], np.exp(b[1]) * np.array([1, glm(data)["b[1]"][1]]), rtol=1e-5
    )


def test_criteria_and_derived_quantities_follow_from_the_draws():
    data = counts()
    fit = POISSON.fit(data, seed=1)
    b = fit.idata["posterior"]["b"].to_numpy()
    logs = stats.poisson.logpmf(
        data.y.to_numpy(), np.exp(b[..., :1] + b[..., 1:] * data.x.to_numpy())
    )
    assert_allclose(fit.idata["log_likelihood"]["y"], logs)
    lppd = np.log(np.exp(logs).mean(axis=(0, 1))).sum()
    assert fit.criteria()["elpd_waic"] == pytest.approx(lppd - logs.var(axis=(0, 1), ddof=1).sum())
    found = fit.derive({"sum": lambda p: p["b[0]"] + p["b[1]"]}, 0.9).loc["sum"]
    assert_allclose(found[["lower", "upper"]], np.quantile(b.sum(axis=-1), [0.05, 0.95]))
    same = fit.derive({"b[1]": lambda p: p["b[1]"]}, interval="hpd")
    assert_allclose(same.loc["b[1]"], fit.summary(interval="hpd").loc["b[1]"])
    with pytest.raises(sx.ModelError, match="Did you mean 'b\\[1\\]'"):
        fit.derive({"wrong": lambda p: p["b[11]"]})


def test_many_data_sets_of_two_sizes_and_two_bad_ones():
    tables = [counts(seed, 30 if seed % 2 else 40) for seed in range(5)]
    tables[2].loc[3, "x"], tables[4].loc[0, "y"] = np.nan, -1
    frame = pd.concat(tables, keys=list("edcba"), names=["set", None]).reset_index(level=0)
    fits = POISSON.fit_many(frame, "ml", by="set")
    assert fits.status.tolist() == ["invalid_data", "ok", "invalid_data", "ok", "ok"]
    assert "does not allow" in fits["a"].reason and "'x' has missing" in fits["c"].reason
    summary = fits.summary().set_index("replicate")
    for label, table in zip("edb", [tables[k] for k in (0, 1, 3)], strict=True):
        assert_allclose(
            summary.loc[label, "estimate"], [own[0] for own in glm(table).values()], rtol=1e-6
        )
    with pytest.raises(sx.DataError, match="missing"):
        POISSON.fit(tables[2], "ml")


def test_a_maximum_at_an_edge_is_reported_as_such():
    data = counts()
    apart = data.assign(x=1.0 * (data["y"] == 0))
    fits = POISSON.fit_many([data.assign(y=0), apart, data.assign(x=0.0), data], "ml")
    assert fits.status.tolist() == ["boundary", "boundary", "unidentified", "ok"]


@pytest.mark.slow
def test_a_log_density_with_two_modes_has_both():
    y = np.array([-0.3, 0.1, 0.4, 19.6, 20.0, 20.5])
    model = sx.DensityModel(lambda p, d: -jnp.log1p((d["y"] - p["m"]) ** 2), {"m": "Normal(0, 50)"})
    grid = np.linspace(-100, 120, 200_001)
    density = stats.cauchy.pdf(y[:, None], grid).prod(axis=0) * stats.norm.pdf(grid, 0, 50)
    assert_means(model.fit({"y": y}, seed=1), {"m": grid @ density / density.sum()})


@pytest.mark.slow
def test_corners_flat_priors_moving_supports_and_fixed_values():
    def model(y, z):
        centre = numpyro.sample("centre", dist.ImproperUniform(dist.constraints.real, (), ()))
        top = numpyro.sample("top", dist.Uniform(1, 3))
        share = numpyro.sample("share", dist.Uniform(0, top))
        numpyro.deterministic("one", 1 + 0 * top)
        numpyro.sample("y", dist.Laplace(centre, 1), obs=y)
        numpyro.sample("z", dist.Normal(share, 1), obs=z)

    y, grid = np.array([499.0, 500.2, 500.5, 503, 504]), np.linspace(470, 530, 60_001)
    density = stats.laplace.pdf(y[:, None], grid).prod(axis=0)
    top = np.linspace(1, 3, 2001)
    marginal = (stats.norm.cdf(top - 2.5) - stats.norm.cdf(-2.5)) / top
    fit = sx.NumPyroModel(model).fit({"y": y, "z": 2.5}, seed=1)
    assert_means(
        fit, {"centre": grid @ density / density.sum(), "top": top @ marginal / marginal.sum()}
    )


@pytest.mark.slow
def test_a_centred_hierarchy_is_right_where_its_data_are_strong():
    def centred(se, y):
        tau = numpyro.sample("tau", dist.HalfCauchy(5))
        theta = numpyro.sample("theta", dist.Normal(0, tau).expand([len(y)]))
        numpyro.sample("y", dist.Normal(theta, se), obs=y)

    y, tau = np.array(SCHOOLS["y"]), np.linspace(1e-3, 200, 100_000)
    density = stats.norm.pdf(y[:, None], 0, np.hypot(tau, 2)).prod(axis=0) * stats.cauchy.pdf(
        tau, 0, 5
    )
    fit = sx.NumPyroModel(centred).fit({"y": y, "se": 2.0}, seed=1)
    assert_means(fit, {"tau": tau @ density / density.sum()})


def _discrete(y):
    numpyro.sample("y", dist.Normal(numpyro.sample("k", dist.Poisson(2.0))), obs=y)


def _counting(y):
    numpyro.sample("y", dist.Normal(numpyro.sample("m", dist.Normal()), len(np.unique(y))), obs=y)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (poisson, {"X": [1.0], "y": [1]}, "Unknown column 'x'"),
        (poisson, {"x": [1.0], "Y": [1]}, "'y' is discrete and not observed"),
        (schools, {"se": [1.0]}, "observes nothing"),
        (poisson, {"x": ["a"], "y": [1]}, "'x' holds"),
        (poisson, [1, 2], "a list"),
        (_discrete, {"y": [1.0]}, "sum it out"),
        (_counting, {"y": [1.0]}, "pass a size"),
    ],
)
def test_mistakes_are_named(model, data, message):
    with pytest.raises((sx.ModelError, sx.DataError), match=message):
        sx.NumPyroModel(model).fit(data)


@jax.jit
def _gammas(x):
    special = jax.scipy.special
    slopes = jax.vmap(jax.grad(special.digamma))
    return quickening.quickened(
        lambda at: (special.gammaln(at), special.digamma(at), slopes(at)), x
    )


@given(st.integers(0, 10**6))
def test_the_quick_gamma_functions_are_scipys(seed):
    rng = np.random.default_rng(seed)
    x = np.hstack([10 ** rng.uniform(-30, 30, 40), rng.uniform(-30, 30, 40), 1, 2])
    with runtime.float64():
        found = _gammas(x)
    expected = scipy.special.gammaln(x), scipy.special.digamma(x), scipy.special.polygamma(1, x)
    assert_allclose(found, expected, rtol=1e-10, atol=1e-11)
