"""The marginal likelihood of fits, on the scale of the response."""

import numpy as np
from numpyro.distributions import ImproperUniform
from scipy.special import logsumexp

from simplax.assess.fitted import Fitted, require_method
from simplax.assess.prior_draws import admitted_share
from simplax.diagnostics import summarize
from simplax.errors import ModelError
from simplax.inference.bridge import Evidence, bridge
from simplax.inference.methods import MCMC
from simplax.outcomes import Outcomes


def marginal_likelihood(outcomes: Outcomes, index: np.ndarray) -> Evidence:
    """By bridge sampling, for the given data sets; NaN for one with no draws."""
    require_method(outcomes, True, "A marginal likelihood")
    assert isinstance(outcomes.method, MCMC)
    for name, prior in outcomes.coder.specification.priors.items():
        if isinstance(prior.distribution, ImproperUniform):
            raise ModelError(
                f"The prior for {name!r} is improper, so the model has no marginal likelihood. "
                "Give it a proper one."
            )
    log, mcse = np.full((2, len(outcomes.status)), np.nan)
    for some, targets, _ in outcomes.targets(index[outcomes.estimated[index]]):
        streams = outcomes.streams[some]
        log[some], mcse[some] = bridge(targets, outcomes.draws[some], outcomes.method, streams)
        if outcomes.coder.layout.family.coupled:
            share, error = admitted_share(outcomes.coder, targets, streams)
            log[some], mcse[some] = log[some] - np.log(share), np.hypot(mcse[some], error / share)
    return Evidence((log - outcomes.datasets.log_stretch)[index], mcse[index])


def of_one(fitted: Fitted) -> Evidence:
    found = marginal_likelihood(fitted.outcomes, np.array([fitted.index]))
    return Evidence(float(found.log[0]), float(found.mcse[0]))


def harmonic_mean(log_likelihood: np.ndarray) -> Evidence:
    """From the log-likelihood of all rows at each draw, as (chains, draws).

    Its variance is usually infinite, so the error that the draws suggest is far too small.
    """
    inverse = summarize(np.exp(log_likelihood.min() - log_likelihood))
    log = np.log(log_likelihood.size) - logsumexp(-log_likelihood)
    return Evidence(float(log), float(inverse.mcse / inverse.estimate))
