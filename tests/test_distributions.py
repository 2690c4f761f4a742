import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, logit

from experiments.tables.paz import TABLE_10
from simplax.distributions import (
    Beta,
    InverseUniform,
    Kumaraswamy,
    LLogistic,
    Simplex,
    SquaredUniform,
    UnitWeibull,
)
from simplax.formula.priors import as_distribution

pytestmark = pytest.mark.usefixtures("float64")


def test_beta_at_huge_precision():
    found = Beta(0.5, np.array([1e4, 1e8, 1e12, 1e16])).log_prob(0.5)
    assert_allclose(found, [4.379353833, 8.984549017, 13.589719205, 18.194889391], atol=1e-9)


def test_beta_cdf_and_quantile_match_scipy_at_any_precision():
    mu = np.array([0.001, 0.3, 0.5, 0.95])[:, None, None]
    phi = np.array([0.5e2, 1e3, 1e5, 3e5, 1e6, 1e7, 1e10])[:, None]
    p = np.array([1e-6, 0.02, 0.4999, 0.5, 0.8, 0.999])
    law, exact = Beta(mu, phi), stats.beta(mu * phi, (1 - mu) * phi)
    assert_allclose(law.cdf(exact.ppf(p)) / p, 1, rtol=2e-6)
    assert_allclose(exact.cdf(law.icdf(p)) / p, 1, rtol=2e-6)


def test_beta_draws_that_round_to_one_keep_their_logits():
    law, key = Beta(0.95, 2.0), jax.random.key(0)
    logits = law.sample_logit(key, (50_000,))
    assert np.isfinite(logits).all()
    assert_allclose((logits > 37).mean(), stats.beta(0.1, 1.9).cdf(expit(-37)), atol=0.003)
    assert np.isfinite(Beta(0.5, 2e-3).sample_logit(key, (50_000,))).all()


def test_beta_cdf_has_derivatives():
    def exact(mu):
        return stats.beta(20 * mu, 20 * (1 - mu))

    assert_allclose(jax.grad(Beta(0.3, 20.0).cdf)(0.4), exact(0.3).pdf(0.4), rtol=1e-12)
    by_mu = jax.jacfwd(lambda mu: Beta(mu, 20.0).cdf(0.4))(0.3)
    difference = exact(0.3 + 1e-6).cdf(0.4) - exact(0.3 - 1e-6).cdf(0.4)
    assert_allclose(by_mu, difference / 2e-6, rtol=1e-7)


def test_kumaraswamy_is_numpyros_law_which_keeps_its_name_in_text():
    y, b = np.array([0.05, 0.3, 0.8]), np.log(0.1) / np.log1p(-(0.4**2.5))
    law, peer = Kumaraswamy(0.4, 2.5, quantile=0.9), numpyro.distributions.Kumaraswamy(2.5, b)
    assert_allclose(law.log_prob(y), peer.log_prob(y))
    assert_allclose([law.mean, law.variance], [peer.mean, peer.variance])
    assert type(as_distribution("Kumaraswamy(2, 3)", "a prior")) is type(peer)


def test_unit_weibull_is_the_exponential_of_minus_a_weibull():
    y, law = np.array([0.05, 0.3, 0.8]), UnitWeibull(0.4, 2.5, quantile=0.1)
    peer = stats.weibull_min(2.5, scale=-np.log(0.4) / np.log(10) ** (1 / 2.5))
    assert_allclose(law.cdf(y), peer.sf(-np.log(y)))
    assert_allclose(law.log_prob(y), peer.logpdf(-np.log(y)) - np.log(y))
    assert_allclose(law.median, np.exp(-peer.median()))


def test_simplex_density_cdf_and_variance():
    law = Simplex(0.34, 0.8)
    found = np.exp(law.log_prob(0.3)), law.cdf(0.3), law.variance
    assert_allclose(found, [4.216641125, 0.355351052, 0.008121149], atol=1e-9)
    assert_allclose(Simplex(0.34, 1e-12).variance, 1e-12 * (0.34 * 0.66) ** 3, rtol=1e-9)


def test_llogistic_measures_of_shape():
    law = LLogistic(0.2, 3.0)
    found = (
        np.exp(law.log_prob(0.3)),
        law.cdf(0.3),
        law.mode,
        law.octile_skewness,
        law.moors_kurtosis,
    )
    assert_allclose(
        found, [1.974147601, 0.834379527, 0.177731703, 0.188043821, 1.308302017], atol=1e-9
    )
    assert_allclose(law.mode_skewness, 1 - 2 * law.cdf(law.mode))
    uniform = LLogistic(0.5, 1.0)
    assert_allclose([uniform.moors_kurtosis, uniform.interquartile_range], [1, 0.5])
    assert np.isnan(uniform.mode)


def test_llogistic_mode_is_the_densest_point():
    mu, phi = np.array([[0.01], [0.5], [0.7], [0.999]]), np.array([1.01, 1.5, 40.0])
    law = LLogistic(mu, phi)
    steps = np.array([-1e-3, 1e-3])[:, None, None]
    assert (law.log_prob(law.mode) > law.log_prob(expit(logit(law.mode) + steps))).all()


def test_llogistic_moments_match_table_10():
    law = LLogistic(*np.transpose(list(TABLE_10)))
    found = np.transpose([law.mean, law.moment(2), law.variance])
    assert_allclose(found, list(TABLE_10.values()), atol=1e-5)


def test_llogistic_parameterisations_describe_one_law():
    law, y = LLogistic(0.2, 3.0), np.array([0.05, 0.3, 0.8])
    upper = LLogistic(law.icdf(0.9), 3.0, quantile=0.9)
    delta = -3 * logit(0.2)
    through_jit = jax.jit(lambda same: same)(upper)
    for same in (
        upper,
        through_jit,
        LLogistic.from_delta(delta, 3.0),
        LLogistic.from_alpha(expit(delta), 3.0),
    ):
        assert_allclose(same.cdf(y), expit(delta + 3 * logit(y)))
        assert_allclose(
            [same.median, same.delta, same.mean, same.mode], [0.2, delta, law.mean, law.mode]
        )
    assert_allclose(law.on(10, 30).log_prob(10 + 20 * y), law.log_prob(y) - np.log(20))


@pytest.mark.parametrize("kind", [Beta, Simplex, LLogistic, Kumaraswamy, UnitWeibull])
def test_edges_shapes_and_use_in_numpyro(kind):
    law = kind(np.array([0.3, 0.6]), 2.0, validate_args=False)
    assert law.sample(jax.random.key(0), (5,)).shape == (5, 2)
    outside = np.array([[-1.0], [0.0], [1.0], [2.0]])
    assert (law.log_prob(outside) == -np.inf).all()
    assert_array_equal(law.cdf(outside)[:, 0], [0, 0, 1, 1])
    assert_array_equal(law.icdf(np.array([0.0, 1.0])), [0, 1])
    with pytest.raises(ValueError, match="mu"):
        kind(1.5, 2.0)

    def model():
        numpyro.sample("y", kind(numpyro.param("mu"), 2.0), obs=jnp.array([0.2, 0.4]))

    def total(mu):
        return numpyro.infer.util.log_density(model, (), {}, {"mu": mu})[0]

    assert_allclose(jax.grad(total)(0.3), (total(0.3 + 1e-6) - total(0.3 - 1e-6)) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize("kind", [Beta, Simplex, LLogistic, Kumaraswamy, UnitWeibull])
def test_float32_stays_float32(kind):
    exact = kind(0.3, 2.0).log_prob(0.2)
    with jax.enable_x64(False):
        law = kind(0.3, 2.0)
        found, draws = law.log_prob(0.2), law.sample(jax.random.key(0), (3,))
    assert found.dtype == draws.dtype == np.float32
    assert_allclose(found, exact, atol=3e-5)


@pytest.mark.parametrize(
    ("kind", "ends"), [(SquaredUniform, [4, 25]), (InverseUniform, [1 / 5, 1 / 2])]
)
def test_a_sampler_keeps_to_the_support_of_a_power_of_a_uniform(kind, ends):
    law = kind(2, 5)
    values = numpyro.distributions.biject_to(law.support)(np.array([-30.0, 30.0]))
    assert_allclose(values, ends)
    assert np.isfinite(law.log_prob(values)).all()
