"""An unknown number of components: the maps, each move alone, and whole fits."""

import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit, logit, logsumexp, softmax

import simplax as sx
from experiments.tables.paz import EIGHT, EIGHT_LOG_MARGINALS, EIGHT_POSTERIOR
from validation import allocations, reference
from validation.calibration import CONTINUOUS
from validation.mixtures import moves
from validation.mixtures.exact import PRIORS, eight_points, invariance, plain_model
from validation.mixtures.limits import FALSE_ALARM, FARTHEST, LEAST_MOVED

shares = st.floats(0.02, 0.98)
logs = st.floats(-3, 3)


@functools.cache
def kernel(name, method):
    return jax.jit(getattr(moves.splitter(name), method))


@pytest.mark.usefixtures("float64")
@given(w=shares, mu=shares, s=st.floats(0.01, 20), u1=shares, u2=shares, u3=shares)
def test_the_thesis_map_and_its_jacobian(w, mu, s, u1, u2, u3):
    v, u = mu * (1 - mu), np.array([u1, u2, u3])
    means = mu + np.array([-u1, 1 - u1]) * u2 * v
    dispersions = s * (1 - u2**2) * np.array([u3 / u1, (1 - u3) / (1 - u1)])
    whole, free = [logit(mu), np.log(s)], list(logit(u))
    halves = np.column_stack([logit(means), np.log(dispersions)])
    assert_allclose(kernel("thesis", "split")(whole, free), halves, atol=1e-10)

    # The code's coordinates are the logits of mu and u, and the log of s.
    jacobian = w * v * s * (1 - u2**2) ** 2 / (u1 * (1 - u1))
    jacobian *= v * s * np.prod(u * (1 - u)) / np.prod(means * (1 - means) * dispersions)
    found = kernel("thesis", "log_jacobian")(whole, np.log(w), free)
    assert_allclose(found, np.log(jacobian), atol=1e-9)
    proposal = stats.beta(2, 2).logpdf([u1, u3]).sum() + np.log(u * (1 - u)).sum()
    assert_allclose(kernel("thesis", "log_proposal")(free), proposal, atol=1e-10)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("name", ["thesis", *CONTINUOUS])
@given(whole=st.lists(logs, min_size=2, max_size=2), free=st.lists(logs, min_size=3, max_size=3))
def test_a_merge_undoes_a_split(name, whole, free):
    low, high = kernel(name, "split")(whole, free)
    assert low[0] < high[0]
    merged, numbers = kernel(name, "merge")(low, high, free[0])
    assert_allclose([*merged, *numbers], whole + free, atol=1e-7)


@pytest.mark.usefixtures("float64")
def test_no_split_of_the_thesis_gives_means_too_far_apart():
    _, free = kernel("thesis", "merge")([logit(0.3), 0.0], [logit(0.56), 0.0], 0.0)
    assert np.isnan(free[1])


@pytest.mark.usefixtures("float64")
def test_a_normal_split_keeps_the_mean_and_the_variance():
    mu, spread = np.transpose(kernel("normal", "split")([1.5, np.log(2)], [0.7, -0.3, 1.1]))
    weights = expit([0.7, -0.7])
    assert_allclose([weights @ mu, weights @ (mu**2 + np.exp(2 * spread))], [1.5, 1.5**2 + 4])


def test_the_sum_over_allocations_gives_the_recomputed_exact_case():
    found = allocations.log_marginals(PRIORS["simplex"], logit(EIGHT))
    assert_allclose(found, EIGHT_LOG_MARGINALS, atol=1e-3)
    assert_allclose(softmax(found), EIGHT_POSTERIOR, atol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "move"),
    [
        ("simplex, Dirichlet(2.5)", "published"),
        ("normal, all options", "published"),
        ("weibull", "regroup"),
        ("beta, Poisson(2)", "regroup"),
        ("beta, shared phi", "renew"),
        ("normal", "renew"),
    ],
)
def test_each_move_alone_keeps_the_prior(name, move):
    _, p_values, changed = invariance(name, move, 4000)
    assert changed > LEAST_MOVED
    assert p_values.min() > FALSE_ALARM


@functools.cache
def eight(k=None):
    return plain_model(PRIORS["simplex"], k).fit({"y": EIGHT}, sx.MCMC(ess=3000), seed=1)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["auto", "gibbs"])
def test_the_exact_eight_points(sampler):
    fit, _ = eight_points("simplex", sampler)
    chances, errors = fit.components().to_numpy().T
    assert_allclose(chances, EIGHT_POSTERIOR, atol=0.01)
    assert (np.abs(chances - EIGHT_POSTERIOR) < FARTHEST * errors).all()
    assert fit.summary().loc["k", "ess_bulk"] >= fit.method.ess


@pytest.mark.slow
def test_priors_on_k_and_on_the_weights_with_and_without_the_likelihood():
    priors = PRIORS["simplex, Dirichlet(2.5)"].changed({"k": "Poisson(2)"}, counts=stats.poisson(2))
    model, method = plain_model(priors), sx.MCMC(ess=10_000)
    chances, errors = model.fit({"y": EIGHT}, method, seed=1).components().to_numpy().T
    exact = allocations.posterior_of_k(priors, logit(EIGHT))
    assert (np.abs(chances - exact) < FARTHEST * errors).all()
    chances, errors = moves.prior_of_k(model, {"y": EIGHT}, "auto", 100)
    assert (np.abs(chances - priors.chances) < FARTHEST * errors).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["bridge", "chib"])
def test_the_exact_marginal_likelihood_given_k(method):
    log, error = eight(3).marginal_likelihood(method)
    assert abs(log - EIGHT_LOG_MARGINALS[2]) < FARTHEST * error < 0.25


@pytest.mark.slow
def test_the_marginal_likelihood_averages_over_k():
    priors = PRIORS["simplex"].changed({"k": "Binomial(5, 0.35)"}, counts=stats.binom(5, 0.35))
    log, error = plain_model(priors).fit({"y": EIGHT}, seed=1).marginal_likelihood()
    exact = logsumexp(EIGHT_LOG_MARGINALS, b=priors.chances)
    assert abs(log - exact) < FARTHEST * error < 0.4


@pytest.mark.slow
@pytest.mark.parametrize("k", [None, 3])
def test_the_predictive_density_is_a_ratio_of_exact_marginal_likelihoods(k):
    fit, at = eight(k), [0.03, 0.35, 0.85]
    exact = [
        allocations.predictive_density(PRIORS["simplex"], logit(EIGHT), z, k) for z in logit(at)
    ]
    found = fit.predictive(at)
    assert (np.abs(found["estimate"] - exact) < FARTHEST * found["sd"] / fit.method.ess**0.5).all()


@pytest.mark.slow
def test_the_summary_holds_only_what_needs_no_labels(tmp_path):
    fit = eight()
    assert list(fit.summary().index) == ["k", *(f"P(k={k})" for k in range(1, 6)), "loglik"]
    k = fit.idata["posterior"]["k"].to_numpy()
    assert_allclose(
        np.bincount(k.ravel().astype(int))[1:] / k.size, fit.components()["probability"]
    )
    by_row = fit.idata["log_likelihood"]["y"]
    assert_allclose(by_row.sum("row"), fit.idata["posterior"]["loglik"], atol=1e-8)
    assert any("P(k=5) is" in note for note in fit.notes)
    bars = fit.plot.components().axes[1].patches
    assert_allclose([bar.get_height() for bar in bars], fit.components()["probability"])

    fit.save(tmp_path / "fit.nc")
    loaded = sx.load(tmp_path / "fit.nc")
    assert_frame_equal(loaded.components(), fit.components())
    assert_frame_equal(loaded.predictive(0.5, "cdf"), fit.predictive(0.5, "cdf"))
    assert_frame_equal(loaded.given(3).summary(), fit.given(3).summary())
    for call, message in (
        (fit.membership, "fit.given"),
        (lambda: fit.criteria("dic"), "dic"),
        (lambda: fit.given(6), "k is 6"),
    ):
        with pytest.raises(sx.ModelError, match=f"(?i){message}"):
            call()


@pytest.mark.slow
def test_a_study_of_how_often_k_is_recovered(tmp_path):
    values = {"mu[1]": 0.2, "mu[2]": 0.8, "sigma2[1]": 0.3, "sigma2[2]": 0.3, "weight[1]": 0.5}
    truth = {"formula": "y", "family": sx.Mixture("simplex"), "n": 60, "values": values}
    fit = {"family": sx.Mixture("simplex", range(1, 6)), "priors": PRIORS["simplex"].text}
    results = sx.Study(seed=1, replicates=6, truth=truth, fits={"open": fit}).run(tmp_path)
    table, each = results.components(), results.replicates()
    chances = each[each["parameter"].str.startswith("P(")]["estimate"].to_numpy().reshape(6, 5)
    assert table["k"].tolist() == [1, 2, 3, 4, 5]
    assert_allclose(table["probability"], chances.mean(axis=0))
    assert_allclose(table["likeliest"], np.bincount(chances.argmax(axis=1), minlength=5) / 6)
    assert table["probability"][0] < 0.01
    assert results.summary().set_index("parameter").loc["k", "truth"] == 2
    assert (tmp_path / "components.csv").exists()


@pytest.mark.slow
def test_points_that_stand_for_many_rows_leave_the_posterior_of_k_exact():
    """With 250 rows from one component, against quadrature at k = 1 and a bridge at k = 2."""
    z = reference.draw("simplex", np.random.default_rng(0), np.full(250, 0.4), 1.0)
    priors = PRIORS["simplex"]._replace(most=2)
    fit = plain_model(priors).fit({"y": expit(z)}, seed=1)
    mu, s = np.linspace(0.3, 0.5, 101)[:, None], np.linspace(0.4, 2.2, 101)
    heights = sum(reference.log_density("simplex", one, logit(mu), np.log(s)) for one in z)
    one = logsumexp(heights + priors.spread.logpdf(s), b=0.002 * 0.018)
    two, error = fit.given(2).marginal_likelihood()
    chance, mcse = fit.components().loc[2]
    error = np.hypot(error, mcse / chance / (1 - chance))
    assert abs(logit(chance) - (two - one)) < FARTHEST * error < 0.7
