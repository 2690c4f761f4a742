import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import gammaln

from simplax import stable
from simplax.programs import Program
from simplax.stable import table
from validation import stable as reference


@pytest.fixture(scope="module")
def log_density(in_blocks):
    return in_blocks(stable.log_density)


@pytest.fixture(scope="module")
def derivatives(in_blocks):
    """The gradient and the Hessian in (x, alpha, beta), by reverse mode and forward over that."""
    gradient = jax.grad(lambda point: stable.log_density(*point))

    def both(*point):
        hessian, slope = jax.jacfwd(lambda at: (gradient(at),) * 2, has_aux=True)(
            jax.numpy.stack(point)
        )
        return jax.numpy.vstack([slope, hessian])

    stacked = in_blocks(Program(jax.vmap(both)), 32)

    def apart(*point):
        rows = stacked(*point)
        return rows[..., 0, :], rows[..., 1:, :]

    return apart


def assert_on_target(ours, truth):
    body, beyond = reference.errors(ours, truth)
    assert body.max() < 1e-6
    assert beyond.max() < 1e-4


def test_the_three_closed_forms(log_density):
    x, z = np.sinh(np.linspace(-9, 9, 255)), np.geomspace(1e-5, 1e10, 255)
    assert_on_target(log_density(x, 2, 0.7), stats.norm(0, 2**0.5).logpdf(x))
    assert_on_target(log_density(x, 1, 0), stats.cauchy.logpdf(x))
    assert_on_target(log_density(z - 1, 0.5, 1), -1.5 * np.log(z) - 0.5 / z - np.log(2 * np.pi) / 2)


def test_nolans_table(log_density):
    x, value, alpha, beta = reference.nolan("pdf")
    assert_on_target(log_density(x, alpha, beta), np.log(value))


def test_each_hard_region_against_mpmath(log_density):
    for _, *point in reference.regions(np.random.default_rng(0), 2):
        assert_on_target(log_density(*point), list(map(reference.log_density, *point, strict=True)))


def test_alpha_is_not_rounded_to_one(log_density):
    ours = np.exp(log_density([0, 0, 0, 0, 25], [0.999, 1, 1.001, 1.004, 1.02], 0))
    assert_allclose(ours, [0.318444729, 0.318309886, 0.318175575, 0.317775804, 4.818643e-4], 2e-7)


def test_light_tails(log_density):
    assert_allclose(log_density(30, [1.999, 2], 0), [-17.095382, -226.265512], 0, 1e-6)
    x = np.array([-8.0, -12.0, -20.0])
    assert_allclose(log_density(x, 1.6, 1), [reference.log_density(at, 1.6, 1) for at in x], 1e-9)


@pytest.mark.parametrize("alpha", [0.1, 0.3, 0.5, 1, 1.5, 1.999])
def test_the_peak_and_the_farthest_tails(log_density, alpha):
    assert_on_target(log_density(0, alpha, 0), gammaln(1 + 1 / alpha) - np.log(np.pi))
    x = np.array([-1e307, -1e160, 1e120, 1e300])
    weight = np.sin(np.pi * alpha / 2) * (1 + 0.5 * np.sign(x)) / np.pi
    power_law = np.log(weight) + gammaln(alpha + 1) - (alpha + 1) * np.log(np.abs(x))
    assert_allclose(log_density(x, alpha, 0.5), power_law, 0, 1e-6)


def test_the_doubles_around_the_s1_origin(log_density):
    """Rounding may put these on either side of z = 0, where the density has a closed form."""
    alpha, beta = np.linspace(0.3, 0.49, 20)[:, None], 0.6
    slope = beta * np.tan(np.pi * alpha / 2)
    height = np.cos(np.arctan(slope) / alpha) / np.pi / np.hypot(1, slope) ** (1 / alpha)
    ours = log_density(-slope + np.arange(-6, 6) * np.spacing(slope), alpha, beta)
    assert_on_target(ours, gammaln(1 + 1 / alpha) + np.log(height) + 0 * ours)


def test_what_has_no_density(log_density, derivatives):
    outside = [-1.01, 2.0, -0.6, np.inf, -np.inf], [0.5, 0.7, 0.3, 1.5, 0.3], [1, -1, 1, 0, 0]
    assert (log_density(*outside) == -np.inf).all()
    assert all((each == 0).all() for each in derivatives(*outside))
    no_law = [np.nan, 0, 0, 0, 0, 0], [1.5, 2.01, 0, 1.5, np.nan, 1], [0, 0, 0, -1.01, 0, np.nan]
    assert np.isnan(log_density(*no_law)).all()
    assert stable.log_density(np.zeros((0, 2)), 1.5, np.zeros(2)).shape == (0, 2)


@given(st.floats(-1e6, 1e6), st.floats(0.1, 2), st.floats(-1, 1))
def test_reversing_beta_mirrors_the_law(log_density, x, alpha, beta):
    one, other = log_density([x, -x], alpha, [beta, -beta])
    assert not np.isnan(one)
    assert_allclose(one, other, 1e-9, 1e-6)


@given(st.floats(0.7, 2), st.floats(-1, 1))
def test_the_density_integrates_to_one(log_density, alpha, beta):
    u, step = np.linspace(-30, 30, 6144, retstep=True)
    assert np.exp(log_density(np.sinh(u), alpha, beta)) @ np.cosh(u) * step == pytest.approx(
        1, 1e-6
    )


@pytest.mark.parametrize(
    "point",
    [
        (1, 1.5, 0.3),
        (-7, 1.3, -0.6),
        (0, 1.7, 0),
        (2, 0.7, -0.4),
        (-0.9, 0.55, 0.9),
        (3, 2, 0.3),
        (-3, 0.4, 0.5),
        (-8, 1.6, 0.99999),
        (-8, 1.6, 1),
        (9, 2, 0.3),
        (2, 0.3, 1),
        (2, 0.3, 1 - 1e-14),
    ],
)
def test_derivatives_against_the_series(derivatives, point):
    (slope, bend), (true_slope, true_bend) = derivatives(*point), reference.series_jet(*point)
    size = 1 + np.abs(true_slope)
    assert (np.abs(slope - true_slope) < 1e-6 * size).all()
    assert (np.abs(bend - true_bend) < 1e-4 * (np.abs(true_bend) + np.outer(size, size))).all()


def test_derivatives_at_the_peak_of_a_small_alpha(derivatives):
    slope, bend = derivatives(0, 0.4, 0)
    assert slope[0] == pytest.approx(0, abs=1e-5)
    assert bend[0, 0] == pytest.approx(-np.exp(gammaln(3 / 0.4) - gammaln(1 / 0.4)), 1e-4)


@pytest.mark.parametrize(("x", "beta"), [(1.5, 0.7), (-3.5, 1)])
def test_smooth_through_alpha_one(log_density, derivatives, x, beta):
    low, middle, high = (reference.log_density(x, 1 + k * 1e-4, beta) for k in (-1, 0, 1))
    alpha = 1 + np.array([-1e-9, -1e-16, 0, 3e-16, 1e-9])
    slope, bend = derivatives(x, alpha, beta)
    assert_allclose(log_density(x, alpha, beta), middle, 0, 1e-6)
    assert_allclose(slope[:, 1], (high - low) / 2e-4, 1e-5)
    assert_allclose(bend[:, 1, 1], (high - 2 * middle + low) / 1e-8, 1e-3)


def test_shared_laws_under_vmap_in_float32(log_density):
    x = np.float32(np.sinh(np.linspace(-4, 4, 24)))
    alpha = np.float32([0.3, 0.5, 0.75, 1, 1.38, 1.6, 2])
    beta = np.float32([0.5, -0.4, 0.9, 0, -0.75, 1, 0])
    with jax.enable_x64(False):
        ours = jax.vmap(lambda x: jax.vmap(stable.log_density, (None, 0, 0))(x, alpha, beta))(x)
    assert ours.dtype == np.float32
    assert_allclose(ours, log_density(x[:, None], alpha, beta), 2e-5, 2e-5)


def test_both_ways_of_reading_the_table_agree():
    """Laws that share their points take another path than the one that the other tests hold."""
    rng = np.random.default_rng(0)
    x, alpha = np.sinh(rng.normal(0, 3, (20, 64))), rng.uniform(0.5, 2, (1, 64))
    beta = rng.uniform(-1, 1, (1, 64))
    read = jax.jit(table.log_density, static_argnums=0)
    (shared, good), (apart, also_good) = read(1, x, alpha, beta), read(1, x, alpha + 0 * x, beta)
    assert good.all()
    assert also_good.all()
    assert_allclose(shared, apart, 1e-9, 1e-9)


def test_programs_keep_their_wide_vectors():
    gradient = jax.jit(jax.grad(stable.log_density, (0, 1, 2)))
    assert "atan" not in gradient.lower(0.0, 1.5, 0.0).as_text()


def test_the_table_is_under_five_megabytes():
    assert sum(each.nbytes for each in table.load()) < 5e6
