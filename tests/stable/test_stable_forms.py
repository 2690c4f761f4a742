"""The generator, the forms and the NumPyro distribution, held to characteristic functions."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from simplax import stable
from simplax.distributions import Stable
from simplax.stable import sampling

DRAWS = 100_000


def characteristic(t, alpha, beta, loc, scale, form):
    """Nolan's characteristic functions, for t > 0."""
    if alpha == 1:
        skew = 2 / np.pi * np.log(t * scale if form == "S0" else t)
    else:
        skew = np.tan(np.pi * alpha / 2) * ((form == "S0") * (scale * t) ** (1 - alpha) - 1)
    return np.exp(1j * loc * t - (scale * t) ** alpha * (1 + 1j * beta * skew))


@pytest.mark.parametrize("form", ["S0", "S1"])
@pytest.mark.parametrize(
    ("alpha", "beta"), [(0.1, 0.5), (0.5, 1), (0.8, -0.6), (1, 0.7), (1.2, -1), (1.5, 0.5), (2, 1)]
)
def test_draws_have_the_characteristic_function(alpha, beta, form):
    law = float(alpha), float(beta), 0.5, 2.0, form
    x, t = np.asarray(Stable(*law).sample(jax.random.key(0), (DRAWS,))), np.array([0.05, 0.3, 0.9])
    assert_allclose(np.exp(1j * t * x[:, None]).mean(0), characteristic(t, *law), 0, 4 / DRAWS**0.5)


def test_draws_are_smooth_through_alpha_one():
    rng = np.random.default_rng(0)
    uniform, exponential, beta = rng.random(50), rng.exponential(size=50), rng.uniform(-1, 1, 50)
    v = np.pi * (uniform - 0.5)
    lever = np.pi / 2 + beta * v
    at_one = lever * np.tan(v) - beta * np.log(np.pi / 2 * exponential * np.cos(v) / lever)

    def draws(alpha):
        return sampling.transform(uniform, exponential, alpha, beta)

    difference = (draws(1 + 1e-6) - draws(1 - 1e-6)) / 2e-6
    for alpha in (1 - 1e-13, 1.0, 1 + 1e-13):
        value, slope = jax.jvp(draws, (alpha,), (1.0,))
        assert_allclose(value, 2 / np.pi * at_one, 1e-10)
        assert_allclose(slope, difference, 1e-6, 1e-8)


def test_draws_stay_in_the_support():
    alpha = np.resize([0.1, 0.5, 0.9], DRAWS)
    x = stable.sample(jax.random.key(0), alpha, 1.0)
    assert np.isfinite(x).all()
    assert (x >= -np.tan(np.pi * alpha / 2) * (1 + 1e-14)).all()


def test_the_locations_of_the_two_forms():
    assert Stable(1.5, 0.5, 0, 2).s1_loc == pytest.approx(1)
    assert Stable(1.5, 0.5, 1, 2, form="S1").s0_loc == pytest.approx(0, abs=1e-14)
    assert stable.s1_shift(1, 0.5, 3) == pytest.approx(3 * np.log(3) / np.pi)


def test_density_and_tails_share_the_form(monkeypatch, in_blocks):
    for name in ("log_density", "sf", "cdf"):
        monkeypatch.setattr(stable, name, in_blocks(getattr(stable, name)))
    x, levy = np.array([3.2, 5, 40]), stats.levy(3, 2)
    for law in (Stable(0.5, 1, 3, 2, form="S1"), Stable(0.5, 1, 5, 2)):
        assert_allclose(law.log_prob(x), levy.logpdf(x), 0, 1e-6)
        assert_allclose([law.cdf(x), law.sf(x)], [levy.cdf(x), levy.sf(x)], 1e-9)
    buckle = Stable.from_buckle(1.5, 0.5)
    assert np.exp(buckle.log_prob(1.0)) == pytest.approx(0.267560572, 1e-7)


def test_buckles_form():
    assert_allclose(stable.from_buckle(1.5, 0.5, 1), [-0.414214, 0.948586], 0, 1e-6)
    assert_allclose(stable.to_buckle(0.5, 1, 1), [1, 2])
    assert_allclose(stable.to_buckle(2, 0.3, 1.5), [-0.3, 1.5])
    assert np.isnan([stable.to_buckle(1, 0.3, 1), stable.from_buckle(1, 0.3, 1)]).all()


@given(st.floats(0.1, 0.999) | st.floats(1.001, 2), st.floats(-1, 1), st.floats(1e-3, 1e3))
def test_buckles_form_goes_there_and_back(alpha, beta, scale):
    there = stable.to_buckle(alpha, beta, scale)
    back = stable.from_buckle(alpha, *there)
    assert max(abs(there[0]), abs(back[0])) <= 1
    assert_allclose(back, [beta, scale], 1e-9, 1e-12)


def test_shapes_moments_and_mistakes():
    law = Stable(np.array([0.5, 0.5, 1.5, 2]), np.array([0, -1, 0.5, 0]), 1, np.ones((3, 1)), "S1")
    law = jax.tree.map(lambda leaf: leaf, law)
    assert (law.form, law.batch_shape) == ("S1", (3, 4))
    assert jax.eval_shape(lambda key: law.sample(key, (5,)), jax.random.key(0)).shape == (5, 3, 4)
    assert jax.eval_shape(law.icdf, 0.5).shape == jax.eval_shape(law.log_prob, 0.5).shape == (3, 4)
    assert_allclose(law.mean[0], [np.nan, -np.inf, 1, 1])
    assert_allclose(law.variance[0], [np.inf, np.inf, np.inf, 2])
    with pytest.raises(ValueError, match="form must be"):
        Stable(1.5, form="S2")
    with pytest.raises(ValueError, match="alpha"):
        Stable(2.5, validate_args=True)
