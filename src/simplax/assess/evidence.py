"""The marginal likelihood of fits, on the scale of the response."""

import numpy as np
from numpyro.distributions import ImproperUniform
from scipy.special import logsumexp

from simplax.assess import mixtures
from simplax.assess.fitted import Fitted, require_method
from simplax.assess.prior_draws import admitted_share
from simplax.diagnostics import summarize
from simplax.errors import ModelError, check_names
from simplax.inference.bridge import ESTIMATORS, Evidence, bridge
from simplax.inference.methods import MCMC
from simplax.outcomes import Outcomes


def marginal_likelihood(outcomes: Outcomes, index: np.ndarray, method: str = "bridge") -> Evidence:
    """For the given data sets; NaN for one with no draws."""
    check_names("method for a marginal likelihood", [method], ESTIMATORS)
    require_method(outcomes, True, "A marginal likelihood")
    assert isinstance(outcomes.method, MCMC)
    for name, prior in outcomes.coder.specification.priors.items():
        if isinstance(prior.distribution, ImproperUniform):
            raise ModelError(
                f"The prior for {name!r} is improper, so the model has no marginal likelihood. "
                "Give it a proper one."
            )
    log, mcse = np.full((2, len(outcomes.status)), np.nan)
    if outcomes.coder.jumps:
        for number in index[outcomes.estimated[index]]:
            log[number], mcse[number] = _over_counts(outcomes, number, method)
        return Evidence(log[index], mcse[index])
    for some, targets, _ in outcomes.targets(index[outcomes.estimated[index]]):
        streams = outcomes.streams[some]
        draws = outcomes.draws[some]
        log[some], mcse[some] = bridge(targets, draws, outcomes.method, streams, method)
        if outcomes.coder.layout.family.coupled:
            share, error = admitted_share(outcomes.coder, targets, streams)
            log[some], mcse[some] = log[some] - np.log(share), np.hypot(mcse[some], error / share)
    return Evidence((log - outcomes.datasets.log_stretch)[index], mcse[index])


def _over_counts(outcomes: Outcomes, index: int, method: str) -> tuple[float, float]:
    """At any k, the evidence is that given k, times the prior of k over its posterior."""
    k = mixtures.likeliest(outcomes, index)
    chance, error = mixtures.counts_table(outcomes, index).loc[k]
    own = marginal_likelihood(mixtures.given(outcomes, index, k), np.zeros(1, int), method)
    prior = mixtures.components_of(outcomes, "", True).log_counts()[k]
    return own.log[0] + prior - np.log(chance), np.hypot(own.mcse[0], error / chance)


def of_one(fitted: Fitted, method: str) -> Evidence:
    found = marginal_likelihood(fitted.outcomes, np.array([fitted.index]), method)
    return Evidence(float(found.log[0]), float(found.mcse[0]))


def harmonic_mean(log_likelihood: np.ndarray) -> Evidence:
    """From the log-likelihood of all rows at each draw, as (chains, draws).

    Its variance is usually infinite, so the error that the draws suggest is far too small.
    """
    inverse = summarize(np.exp(log_likelihood.min() - log_likelihood))
    log = np.log(log_likelihood.size) - logsumexp(-log_likelihood)
    return Evidence(float(log), float(inverse.mcse / inverse.estimate))
