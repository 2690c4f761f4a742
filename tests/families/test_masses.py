"""The families with masses on their bounds, against their definitions written with SciPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit, softmax

import simplax as sx
from simplax.families.ordered_beta import OrderedBeta

BOTH = sx.Inflated("beta", at=[0, 1])


def one_constant(mu, a, b):
    return expit(a), expit(-a) * expit(b)


# Each family, how many of (a, b) it takes, and the masses on 0 and 1 that they give.
KINDS = {
    "zero": (sx.Inflated(at=0), 1, lambda mu, a, b: (expit(a), 0)),
    "one": (sx.Inflated(at=1), 1, lambda mu, a, b: (0, expit(a))),
    "odds": (BOTH, 2, lambda mu, a, b: softmax([a, b, 0])[:2]),
    "constants": (BOTH.with_constants(["zero", "one"]), 2, lambda mu, a, b: expit([a, b])),
    "one constant": (BOTH.with_constants(["zero"]), 2, one_constant),
    "ordered": (OrderedBeta(), 2, lambda mu, a, b: (expit(a - mu), expit(mu - b))),
}


@functools.cache
def methods(kind):
    family = KINDS[kind][0]

    def everything(working, p, *at):
        names = "log_density", "cdf", "sf", "mass"
        found = {name: getattr(family, name)(family.encode(working), *at) for name in names}
        moments = {"mean": family.mean(*at), "variance": family.variance(*at)}
        return found | moments | {"icdf": family.icdf(p, *at)}

    return jax.jit(everything)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("kind", KINDS)
@given(
    y=st.floats(0.01, 0.99),
    mu=st.floats(-2, 2),
    phi=st.floats(1, 5),
    a=st.floats(-6, -0.3),
    b=st.floats(-6, -0.3),
)
def test_the_law_is_a_mixture_of_masses_and_a_beta(kind, y, mu, phi, a, b):
    _, count, masses = KINDS[kind]
    b = -b if kind == "ordered" else b
    zero, one = masses(mu, a, b)
    inside, law = 1 - zero - one, stats.beta(np.exp(phi) * expit(mu), np.exp(phi) * expit(-mu))
    levels = np.array([zero / 2, zero + inside * y, 1 - one / 2])
    found = methods(kind)(logit([0, y, 1]), levels, mu, phi, *(a, b)[:count])
    mean = one + inside * law.mean()
    assert_allclose(np.exp(found["log_density"]), [zero, inside * law.pdf(y), one], rtol=1e-9)
    assert_allclose(found["cdf"], [zero, zero + inside * law.cdf(y), 1], rtol=1e-8)
    assert_allclose(found["sf"], [1 - zero, one + inside * law.sf(y), 0], rtol=1e-8)
    assert_allclose(found["mass"], [zero, 0, one], rtol=1e-9)
    assert_allclose(found["mean"], mean, rtol=1e-9)
    assert_allclose(found["variance"], one + inside * law.moment(2) - mean**2, rtol=1e-8)
    assert_allclose(expit(found["icdf"]), [0, law.ppf(y), 1], rtol=1e-7, atol=1e-12)


@pytest.mark.usefixtures("float64")
def test_ordered_beta_at_predictor_1_with_cuts_at_minus_1_and_1_5():
    found = methods("ordered")(logit([0, 0.5, 1]), np.full(3, 0.5), 1.0, 2.0, -1.0, 1.5)
    assert_allclose(found["mass"], [0.1192, 0, 0.3775], atol=5e-5)
    assert found["mean"] == pytest.approx(0.7455, abs=5e-5)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(("kind", "a", "b"), [("constants", 0.5, 0.5), ("ordered", 1.0, -1.0)])
def test_masses_that_leave_no_interior_have_no_density(kind, a, b):
    found = methods(kind)(logit([0, 0.5, 1]), np.full(3, 0.5), 1.0, 2.0, a, b)
    assert np.isnan([*found["log_density"], found["mean"], *found["icdf"]]).all()


@pytest.mark.usefixtures("float64")
def test_draws_follow_the_law():
    at = [jnp.full(20_000, value) for value in (1.0, 2.0, -1.0, 1.5)]
    y = expit(jax.jit(OrderedBeta().sample)(jax.random.key(0), *at))
    masses = np.array([expit(-2), expit(-0.5)])
    counts = [(y == 0).sum(), (y == 1).sum(), ((y > 0) & (y < 1)).sum()]
    assert stats.chisquare(counts, len(y) * np.append(masses, 1 - masses.sum())).pvalue > 0.001
    law = stats.beta(np.exp(2) * expit(1), np.exp(2) * expit(-1))
    assert stats.kstest(y[(y > 0) & (y < 1)], law.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("normal",), "cannot be inflated"),
        (("ordered_beta",), "cannot be inflated"),
        (("beta", 100), "0 stands for the response's lower bound"),
        (("beta", []), "Give 0, 1 or"),
    ],
)
def test_what_cannot_be_inflated(arguments, message):
    with pytest.raises(sx.ModelError, match=message):
        sx.Inflated(*arguments)


@pytest.fixture
def closed(frame):
    """Percentages with six zeros and four hundreds."""
    return frame.assign(y=np.r_[[0] * 6, [100] * 4, 100 * frame["y"][10:]])


INFLATED = sx.Model("y ~ x", family=BOTH, bounds=(0, 100))


def test_an_inflated_fit_is_a_multinomial_beside_the_interior_fit(closed):
    fit = INFLATED.fit(closed, "ml")
    interior = sx.Model("y ~ x", family="beta", bounds=(0, 100)).fit(closed[10:], "ml")
    assert_allclose(fit.summary()[:3], interior.summary(), rtol=1e-6)
    shares = np.array([0.15, 0.1, 0.75])
    expected = np.column_stack([shares, np.sqrt(shares * (1 - shares) / 40)])[:2]
    assert_allclose(fit.summary().loc[["zero", "one"], ["estimate", "sd"]], expected, rtol=1e-5)
    assert fit.loglik == pytest.approx(interior.loglik + 40 * shares @ np.log(shares))
    assert fit.pointwise()["loglik"].sum() == pytest.approx(fit.loglik)

    new = {"x": [0.5]}
    mean = 10 + 0.75 * interior.predict(new)["estimate"][0]
    assert fit.predict(new)["estimate"][0] == pytest.approx(mean)
    assert_allclose(fit.predict(new, "zero").iloc[0], fit.summary().loc["zero"], rtol=1e-5)
    assert fit.predict(new, "exceedance", threshold=0)["estimate"][0] == pytest.approx(0.85)
    assert fit.predict(new, "quantile", p=0.1)["estimate"][0] == 0
    assert fit.predict(new, "response")[["lower", "upper"]].values.tolist() == [[0, 100]]


def test_a_quantile_residual_on_a_mass_is_uniform_over_its_step(closed):
    fit = INFLATED.fit(closed, "ml")
    levels = stats.norm.cdf([fit.residuals(seed=seed) for seed in range(50)])
    assert stats.kstest(levels[:, :6].ravel(), stats.uniform(0, 0.15).cdf).pvalue > 0.001
    assert stats.kstest(levels[:, 6:10].ravel(), stats.uniform(0.9, 0.1).cdf).pvalue > 0.001
    assert not np.ptp(levels[:, 10:], axis=0).any()


def test_a_mass_with_no_responses_is_on_the_boundary(closed):
    with pytest.warns(sx.FitWarning, match="no response equals 100"):
        fit = INFLATED.fit(closed.query("y < 100"), "ml")
    assert fit.status == "boundary"
    one = fit.summary(interval="profile").loc["one"]
    assert one["estimate"] < 1e-6
    assert one["lower"] == 0
    # The deviance of a probability p with no cases in n rows is -2 n log(1 - p).
    assert one["upper"] == pytest.approx(-np.expm1(-stats.chi2.ppf(0.95, 1) / 72), rel=1e-4)
    resampled = fit.summary(interval="bootstrap").loc[:, "sd":].isna()
    assert resampled.all(axis=1).tolist() == [False] * 4 + [True]


def test_a_bound_without_a_mass_is_refused(closed):
    with pytest.raises(sx.DataError, match=r'4 equal to 100 .*Inflated\("beta", at=\[0, 1\]\)'):
        sx.Model("y ~ x", family=sx.Inflated(at=0), bounds=(0, 100)).fit(closed)
