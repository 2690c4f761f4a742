"""Exact posteriors by quadrature, from textbook densities in NumPy and SciPy.

Nothing here uses simplax. Responses of the bounded families are given as logits, and Weibull
responses as logs.
"""

from typing import NamedTuple

import numpy as np
from scipy import integrate, stats
from scipy.special import betaln, expit, log_expit, logit

PROBABILITIES = np.array([0.05, 0.5, 0.95])
INVERSE_LINKS = {
    "logit": expit,
    "cloglog": stats.gumbel_l.cdf,
    "identity": np.asarray,
    "log": np.exp,
}


def log_depth(z):
    """log(-log y), for the y whose logit is z."""
    return np.where(z > 50, -z, np.log(-log_expit(np.minimum(z, 50))))


def logit_at_depth(s):
    """The inverse of `log_depth`."""
    depth = np.exp(np.maximum(s, -50))
    near = np.log(-np.expm1(-depth))
    rest = np.where(depth < 1, near, np.log1p(-np.exp(-np.maximum(depth, 1))))
    return np.where(s < -50, -s, -depth - rest)


def power_logit(z, power):
    """The logit of y^power."""
    return logit_at_depth(log_depth(z) + np.log(power))


def kumaraswamy_log_b(location, phi, quantile):
    return np.log(-np.log1p(-quantile)) - log_depth(-power_logit(location, phi))


def default_link(family):
    return {"normal": "identity", "weibull": "log"}.get(family, "logit")


def as_column(family, z):
    """The column for a model with `response=form(family)`."""
    return np.exp(z) if family == "weibull" else z


def form(family):
    return "logit" if default_link(family) == "logit" else "value"


def log_density(family, z, location, spread, quantile=0.5):
    """The log-density at z, given the location on z's scale and the log of the other parameter."""
    if family == "normal":
        return -spread - np.log(2 * np.pi) / 2 - ((z - location) / np.exp(spread)) ** 2 / 2
    if family == "weibull":
        return stats.gumbel_l.logpdf(z, location, np.exp(-spread)) - z
    log_y, log1m_y, other = log_expit(z), log_expit(-z), np.exp(spread)
    if family == "beta":
        a, b = expit(location) * other, expit(-location) * other
        return (a - 1) * log_y + (b - 1) * log1m_y - betaln(a, b)
    if family == "simplex":
        gap = expit(z) * expit(-location) - expit(-z) * expit(location)
        deviance = gap**2 / np.exp(log_y + log1m_y) / (expit(location) * expit(-location)) ** 2
        return -(np.log(2 * np.pi) + spread + 3 * (log_y + log1m_y) + deviance / other) / 2
    if family == "kumaraswamy":
        log_b, power = kumaraswamy_log_b(location, other, quantile), power_logit(z, other)
        return spread + log_b + power - log_y - np.exp(log_b + log_depth(-power))
    if family == "unit_weibull":
        log_scale = log_depth(location) - np.log(-np.log(quantile)) / other
        variate = other * (log_depth(z) - log_scale)
        return spread + variate - np.exp(variate) - log_depth(z) - log_y
    variate = logit(quantile) + other * (z - location)
    return spread + log_expit(variate) + log_expit(-variate) - log_y - log1m_y


def draw(family, rng, mu, other, quantile=0.5):
    """One response for each element of `mu`, on the scale that `log_density` takes."""
    if family == "normal":
        return rng.normal(mu, other)
    if family == "weibull":
        return np.log(mu * rng.weibull(other, mu.shape))
    if family == "beta":
        shapes = np.array([mu * other, (1 - mu) * other])
        logs = np.log(rng.gamma(shapes + 1)) + np.log(rng.random(shapes.shape)) / shapes
        return logs[0] - logs[1]
    if family == "simplex":
        odds = rng.wald(mu / (1 - mu), 1 / (other * (1 - mu) ** 2))
        extra = (rng.random(mu.shape) < mu) * other * mu**2 * rng.chisquare(1, mu.shape)
        return np.log(odds + extra)
    if family == "kumaraswamy":
        # 1 - Y^phi is the 1 / b power of a uniform variable.
        log_b = kumaraswamy_log_b(logit(mu), other, quantile)
        rest = logit_at_depth(np.log(rng.exponential(size=mu.shape)) - log_b)
        return power_logit(-rest, 1 / other)
    if family == "unit_weibull":
        scale = -np.log(mu) / (-np.log(quantile)) ** (1 / other)
        return logit_at_depth(np.log(scale * rng.weibull(other, mu.shape)))
    return np.log(mu / (1 - mu)) + (rng.logistic(size=mu.shape) - logit(quantile)) / other


class Exact(NamedTuple):
    """For each parameter, the posterior mean and the quantiles at `PROBABILITIES`."""

    mean: np.ndarray
    quantiles: np.ndarray


def stretched(centre, scale, reach, points=301):
    """A grid that is fine near its centre and coarse far out."""
    return centre + scale * np.sinh(np.linspace(-1, 1, points) * np.arcsinh(reach / scale))


def from_grid(logs, axes, maps):
    """The posterior of maps[k](axes[k]), from its log-density on the grid of those axes."""
    density = np.exp(np.nan_to_num(logs - np.nanmax(logs), nan=-np.inf))
    means, quantiles = [], []
    for keep, (axis, to_value) in enumerate(zip(axes, maps, strict=True)):
        marginal = density
        for other in reversed(range(len(axes))):
            if other != keep:
                marginal = np.trapezoid(marginal, axes[other], axis=other)
        cdf = integrate.cumulative_simpson(marginal, x=axis, initial=0)
        means.append(integrate.simpson(marginal * to_value(axis), x=axis) / cdf[-1])
        quantiles.append(to_value(np.interp(PROBABILITIES, cdf / cdf[-1], axis)))
    return Exact(np.array(means), np.array(quantiles))


def two_parameter_posterior(family, z, mu_prior, other_prior):
    """The posterior of a sample's two constants, under priors that have SciPy's `logpdf`."""
    bounded = family != "normal"
    scale = min(z.std(), 1 if bounded else np.inf) / np.sqrt(len(z))
    centre = np.log(expit(z).sum() / expit(-z).sum()) if family in ("beta", "simplex") else z.mean()
    centre, reach = (np.clip(centre, -8, 8), 25) if bounded else (centre, 300)
    location = stretched(centre, scale, reach)
    trial = np.linspace(-15, 15, 121)
    with np.errstate(all="ignore"):
        fits = log_density(family, z[:, None], location[150], trial).sum(axis=0)
        spread = stretched(trial[np.nanargmax(fits + other_prior.logpdf(np.exp(trial)))], 0.5, 20)
        logs = sum(log_density(family, one, location[:, None], spread) for one in z)
        logs = logs + other_prior.logpdf(np.exp(spread)) + spread
        to_mu = expit if bounded else np.asarray
        jacobian = stats.logistic.logpdf(location) if bounded else 0
        logs += (mu_prior.logpdf(to_mu(location)) + jacobian)[:, None]
    return from_grid(logs, [location, spread], [to_mu, np.exp])


def errors(draws, exact):
    """How far draws of shape (parameters, chains, draws) are from a posterior, in Monte Carlo
    standard errors as ArviZ computes them: for each mean, and for the mass below each quantile.
    """
    from arviz_stats.base import array_stats

    def ess(series):
        return array_stats.ess(series, chain_axis=-2, draw_axis=-1, method="mean")

    means = (draws.mean(axis=(1, 2)) - exact.mean) / draws.std(axis=(1, 2)) * np.sqrt(ess(draws))
    below = (draws[:, None] <= exact.quantiles[..., None, None]).astype(float)
    error = np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / ess(below))
    return np.column_stack([means, (below.mean(axis=(2, 3)) - PROBABILITIES) / error])


def draws_of(fit):
    """A fit's draws through its public interface, as (parameters, chains, draws)."""
    variables = [each for each in fit.idata["posterior"].data_vars.values() if each.ndim < 4]
    draws = np.concatenate([np.atleast_3d(each.values) for each in variables], axis=2)
    return draws.transpose(2, 0, 1)


def pooled_draws(fit):
    """Each variable of a fit's posterior, with its chains end to end."""
    variables = fit.idata["posterior"].data_vars
    return {name: own.to_numpy().reshape(-1, *own.shape[2:]) for name, own in variables.items()}
