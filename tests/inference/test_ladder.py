"""One contract for every sampler: match the exact posterior, or say that it failed."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import simplax as sx
from simplax import runtime
from simplax.inference import independence
from validation import reference, targets, trials

every_rung = pytest.mark.parametrize("sampler", ["independence", "hmc", "nuts"])
COUNTS = np.random.default_rng(0).poisson([[0.2], [3.0], [40.0]], (3, 6)).astype(float)


@functools.cache
def small_samples(n, mu, phi):
    return trials.sample_of("llogistic", n, mu, phi, 12, (0.001, 0.001))


@every_rung
def test_a_hand_written_target_gives_its_conjugate_posterior(sampler):
    found = sx.inference.sample(targets.Poisson(COUNTS), sx.MCMC(sampler=sampler), seed=1)
    assert list(found.status) == ["ok"] * 3
    assert list(found.sampler) == [sampler] * 3
    assert (found.statistics.ess_bulk >= 1000).all()
    for draws, counts in zip(found.draws, COUNTS, strict=True):
        law = stats.gamma(2 + counts.sum(), scale=1 / 7)
        exact = reference.Exact(np.array([law.mean()]), law.ppf(reference.PROBABILITIES)[None])
        assert np.abs(reference.errors(draws, exact)).max() < 4


def test_a_hand_written_target_by_maximum_likelihood():
    counts = COUNTS[1:]
    found = sx.inference.maximize(targets.Poisson(counts))
    rate = counts.mean(axis=1)
    assert_allclose(found.estimate[:, 0], rate, rtol=1e-9)
    assert_allclose(found.covariance[:, 0, 0], rate / 6, rtol=1e-5)
    assert_allclose(found.loglik, stats.poisson.logpmf(counts, rate[:, None]).sum(axis=1))


@pytest.mark.slow
@every_rung
@pytest.mark.parametrize("condition", [(5, 0.2, 2.0), (5, 0.9, 0.3), (50, 0.9, 0.3)])
def test_each_rung_alone_matches_quadrature(sampler, condition):
    verdict = trials.judge(small_samples(*condition), sampler)
    assert verdict.right
    assert len(verdict.errors) >= 9


@pytest.mark.slow
@pytest.mark.parametrize("make", [trials.prior_conflict, trials.either_end, trials.clusters])
def test_every_mode_is_found_and_weighted(make):
    verdict = trials.judge(make(12), "auto")
    assert verdict.right
    assert len(verdict.errors) >= 9


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["hmc", "nuts"])
def test_chains_that_cannot_cross_between_modes_are_marked(sampler):
    y = np.repeat([[-9.0, 9.0]], 4, axis=1) + np.linspace(-0.2, 0.2, 8)
    found = sx.inference.sample(targets.Cauchy(y), sx.MCMC(sampler=sampler))
    assert (found.status[0], found.modes[0]) == ("unconverged", 2)
    assert "R-hat" in found.reason[0]


@pytest.mark.slow
def test_a_curved_posterior_climbs_the_ladder_and_holds_up_no_other(monkeypatch):
    bends = np.append(np.zeros(40), 1.5)[::-1]
    work, advance = [], independence._advance
    counted = staticmethod(lambda *a: work.append(a[1].sum()) or advance(*a))
    monkeypatch.setattr(independence.IndependenceChains, "_program", counted)
    reported = []
    found = sx.inference.sample(targets.Banana(bends), progress=reported.append)
    assert set(found.sampler[1:]) == {"independence"}
    assert found.sampler[0] != "independence"
    assert found.status[0] == "ok"
    assert np.abs(reference.errors(found.draws[0], targets.Banana.exact(1.5))).max() < 4
    # The easy ones got their six or seven blocks each, and no more.
    assert 5 * 40 < sum(work) < 8 * 40 + 100
    assert sum(reported) == pytest.approx(41)


def test_a_broken_replicate_is_marked_and_changes_no_other():
    broken = COUNTS.copy()
    broken[1, 0] = np.nan
    clean, found = (
        sx.inference.sample(targets.Poisson(counts), seed=3) for counts in (COUNTS, broken)
    )
    assert list(found.status) == ["ok", "unconverged", "ok"]
    assert "not finite" in found.reason[1]
    for place in (0, 2):
        assert_array_equal(found.draws[place], clean.draws[place])
    assert list(sx.inference.maximize(targets.Poisson(broken[1:])).status) == ["unconverged", "ok"]


@pytest.mark.parametrize("method", [sx.MCMC(ess=6000), sx.MCMC(ess=50, chains=3)])
def test_ess_and_chains_are_as_asked(method):
    found = sx.inference.sample(targets.Poisson(COUNTS), method)
    assert (found.statistics.ess_bulk >= method.ess).all()
    assert {draws.shape[1] for draws in found.draws} == {method.chains}


@pytest.mark.slow
def test_the_accelerator_path_agrees_with_the_cpu_path(monkeypatch):
    class Fresh(targets.Poisson):
        """A new type, so that its programs are traced again."""

    expected = sx.inference.sample(targets.Poisson(COUNTS), seed=1)
    monkeypatch.setattr(runtime, "on_cpu", lambda: False)
    found = sx.inference.sample(Fresh(COUNTS), seed=1)
    assert_allclose(found.statistics, expected.statistics, rtol=1e-6)
    upper = sx.inference.sample(Fresh(COUNTS), sx.MCMC(sampler="hmc"))
    assert (
        np.abs(upper.statistics.estimate - found.statistics.estimate) < 6 * found.statistics.mcse
    ).all()


@pytest.mark.slow
def test_a_large_target_is_maximised():
    class Means(targets.Poisson):
        def log_likelihood(self, position):
            return self.counts * position - jnp.exp(position)

        def constrain(self, position):
            return jnp.exp(position), position.sum()

        def start(self, index):
            return 0 * self.counts

    counts = np.arange(1.0, 251)[None]
    found = sx.inference.maximize(Means(counts))
    assert found.status[0] == "ok"
    assert_allclose(found.estimate, counts, rtol=1e-8)
