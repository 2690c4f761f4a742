"""Two normal lines with group effects, whose likelihood has a closed form."""

import itertools

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit, logsumexp

import simplax as sx
from validation import importance, reference
from validation.mixtures.limits import FARTHEST


def sample(slopes):
    """Fifteen groups of four rows, with an intercept each and perhaps a correlated slope."""
    rng, g = np.random.default_rng(7), np.arange(60) // 4
    x, b = rng.normal(size=60), rng.multivariate_normal([0, 0], [[0.5, 0.2], [0.2, 0.3]], 15)[g]
    mean = np.where(rng.random(60) < 0.4, -2, 2) + 0.5 * x + b[:, 0] + slopes * b[:, 1] * x
    return pd.DataFrame({"g": g, "x": x, "y": rng.normal(mean, 0.4)})


def model(slopes):
    priors = {"mu.Intercept": "Normal(0, 3)", "mu.x": "Normal(0, 1)", "sigma": "LogNormal(-1, 0.5)"}
    priors |= {f"mu.sd({c}|g)": "LogNormal(-0.5, 0.5)" for c in ["Intercept", "x"][: 1 + slopes]}
    family = sx.Mixture("normal", shared=["mu.x", "sigma"])
    return sx.Model(f"y ~ x + (1{' + x' * slopes}|g)", family=family, priors=priors)


def loglik(data, at):
    """At the slope, sigma, the intercepts, the first weight, the sds and any correlation."""
    y, x = data[["y", "x"]].to_numpy().T.reshape(2, 15, 4)
    sd = at[5:7].T
    covariance = sd[:, None] * sd[..., None]
    if len(at) > 6:
        covariance[:, [0, 1], [1, 0]] *= at[7, :, None]
    means = at[2:4].T[..., None, None] + at[0, :, None, None, None] * x
    return _normals(y, x, means, at[1], at[4], covariance)


def _normals(y, x, means, sigma, weight, covariance):
    """The log-likelihood of two normals with a common sigma and group effects, at many points.

    Given its allocation, a group is multivariate normal. `y` and `x` are (groups, rows), `means`
    (points, 2, groups, rows), and `covariance` (points, q, q) for an intercept and perhaps a slope.
    """
    rows = y.shape[1]
    z = np.stack([x**0, x], axis=-1)[..., : covariance.shape[-1]]
    joint = z @ covariance[:, None] @ z.mT + sigma[:, None, None, None] ** 2 * np.eye(rows)
    second = np.array(list(itertools.product([False, True], repeat=rows))).T
    gaps = y[..., None] - np.where(second, means[:, 1, ..., None], means[:, 0, ..., None])
    logs = (gaps * (np.linalg.inv(joint) @ gaps)).sum(axis=-2)
    logs = -(logs + np.linalg.slogdet(2 * np.pi * joint)[1][..., None]) / 2
    shares = np.log(np.where(second, 1 - weight[:, None, None], weight[:, None, None])).sum(axis=1)
    return logsumexp(logs + shares[:, None], axis=-1).sum(axis=-1)


def errors(fit):
    """Of the posterior's moments and its marginal likelihood, in Monte Carlo standard errors."""
    found = reference.pooled_draws(fit)
    columns = [found["mu_shared"], np.log(found["sigma"]), found["mu"]]
    columns += [logit(found["weight"][:, 0]), np.log(found["mu_sd"])]
    columns += [2 * np.arctanh(found["mu_cor"])] if "mu_cor" in found else []
    draws = np.hstack([own.reshape(found["sigma"].size, -1) for own in columns])

    def log_posterior(line):
        at = np.vstack([line[0], np.exp(line[1]), line[2:4], expit(line[4]), np.exp(line[5:7])])
        at = np.vstack([at, np.tanh(line[7:] / 2)])
        prior = stats.norm.logpdf(line[:4].T, [0, -1, 0, 0], [1, 0.5, 3, 3]).sum(axis=1)
        prior += stats.logistic.logpdf(line[4])
        prior += stats.norm.logpdf(line[5:7], -0.5, 0.5).sum(axis=0)
        # Under LKJ(2), (1 + correlation) / 2 is Beta(2, 2).
        prior += (np.log(6) + 2 * stats.logistic.logpdf(line[7:])).sum(axis=0)
        return loglik(fit.data, at) + prior + np.where(at[2] < at[3], np.log(2), -np.inf)

    exact = importance.weigh(log_posterior, draws, 20_000)
    return exact.errors(draws, fit.method.chains), exact.evidence_error(fit.marginal_likelihood())


def checks(kinds=(False, True)):
    for slopes in kinds:
        data = sample(slopes)
        bayes = model(slopes).fit(data, sx.MCMC(ess=4000), seed=1, progress=False)
        moments, evidence = errors(bayes)
        ml, worst = model(slopes).fit(data, "ml", progress=False), np.abs(moments).max()
        estimates = ml.summary()["estimate"].drop("weight[2]").to_numpy()
        gap = ml.loglik - loglik(data, estimates[:, None])[0]
        yield (
            f"group intercepts{' and slopes' * slopes}: moments within {worst:.1f} errors, log m "
            f"within {abs(evidence):.1f}; the grid is off by {gap:.1e}",
            max(worst, abs(evidence)) < FARTHEST and abs(gap) < 0.01,
        )
