"""Simulation-based calibration (Talts et al. 2018) of the light-tailed families without masses.

Parameters come from the prior and data from NumPy's generators. If the posteriors are right,
the rank of each true value among its posterior draws is uniform.
"""

import numpy as np
from scipy import stats

import simplax as sx
from simplax.families import FAMILIES
from validation import reference

_ELSEWHERE = ("mixture", "logistic", "laplace", "student_t", "stable")
CONTINUOUS = [name for name, kind in FAMILIES.items() if not (name in _ELSEWHERE or kind().masses)]
_THINNED = 99


def rank_of_truth(truth, draws):
    """For each quantity, how many of 99 evenly spaced draws lie below its true value."""
    flat = draws.reshape(len(draws), -1)
    return (flat[:, :: flat.shape[1] // _THINNED][:, :_THINNED] < np.c_[truth]).sum(axis=1)


def uniformity(ranks):
    """For each quantity, the p-value of a chi-squared test that its ranks are uniform."""
    bins = [np.bincount(column // 5, minlength=20) for column in np.transpose(ranks)]
    return stats.chisquare(bins, axis=1).pvalue


def rank_p_values(family, link, n, count, sampler="auto"):
    """A chi-squared test of uniform ranks for each parameter, and the share of fits that failed.

    Ranks of the log-likelihood are tested too: unlike the others, they notice ignored data.
    """
    rng = np.random.default_rng(n)
    other = FAMILIES[family]().parameters[1].name
    laws = {
        "mu.Intercept": (-0.5, 0.6),
        "mu.x": (0, 0.4),
        f"{other}.Intercept": (2 if family == "beta" else 0.5, 0.6),
        f"{other}.x": (0, 0.4),
    }
    truths = np.array([rng.normal(*law, count) for law in laws.values()])
    x = rng.uniform(-1, 2, (count, n))
    mu = reference.INVERSE_LINKS[link](truths[0, :, None] + truths[1, :, None] * x)
    y = reference.draw(family, rng, mu, np.exp(truths[2, :, None] + truths[3, :, None] * x))
    model = sx.Model(
        "y ~ x",
        f"{other} ~ x",
        family=family,
        links={"mu": link},
        priors={name: f"Normal{law}" for name, law in laws.items()},
        response=reference.form(family),
    )
    tables = [
        {"y": reference.as_column(family, a), "z": a, "x": b} for a, b in zip(y, x, strict=True)
    ]
    fits = model.fit_many(tables, sx.MCMC(sampler=sampler), seed=1, progress=False)

    ranks = []
    for fit, truth, table in zip(fits, truths.T, tables, strict=True):
        if fit.status == "ok":
            draws = reference.draws_of(fit).reshape(len(laws), -1)
            values = np.column_stack([truth, draws])
            eta = values[::2, None] + values[1::2, None] * table["x"][:, None]
            with np.errstate(divide="ignore"):
                location = eta[0] if link != "cloglog" else np.log(np.expm1(np.exp(eta[0])))
            loglik = reference.log_density(family, table["z"][:, None], location, eta[1]).sum(
                axis=0
            )
            values = np.vstack([values, loglik])
            ranks.append(rank_of_truth(values[:, 0], values[:, 1:]))
    return uniformity(ranks), 1 - len(ranks) / count


def main(count=2000):
    cases = [(family, reference.default_link(family)) for family in CONTINUOUS]
    runs = [(*case, n, count, "auto") for case in [*cases, ("beta", "cloglog")] for n in (6, 60)]
    runs += [(*case, 12, count // 4, sampler) for case in cases for sampler in ("hmc", "nuts")]
    right = True
    for family, link, n, replicates, sampler in runs:
        p_values, failed = rank_p_values(family, link, n, replicates, sampler)
        # One false alarm in a hundred runs of this whole script.
        uniform = p_values.min() > 0.01 / (len(runs) * len(p_values)) and failed < 0.05
        print(
            f"{family:10}{link:9}n = {n:<3} {sampler:5}{replicates:5} fits, {failed:5.1%} failed, "
            f"p = {p_values.round(3)}{'' if uniform else '  WRONG'}",
            flush=True,
        )
        right &= uniform
    return right
