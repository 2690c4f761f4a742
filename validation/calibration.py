"""Calibration of regression in the light-tailed families without masses."""

import numpy as np

import simplax as sx
from simplax.families import FAMILIES
from validation import ranks, reference

_ELSEWHERE = ("mixture", "logistic", "laplace", "student_t", "stable")
CONTINUOUS = [name for name, kind in FAMILIES.items() if not (name in _ELSEWHERE or kind().masses)]


def rank_tests(family, link, n, count, sampler="auto"):
    """Of each parameter, and of the log-likelihood, which alone notices ignored data."""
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
    z = reference.draw(family, rng, mu, np.exp(truths[2, :, None] + truths[3, :, None] * x))
    model = sx.Model(
        "y ~ x",
        f"{other} ~ x",
        family=family,
        links={"mu": link},
        priors={name: f"Normal{law}" for name, law in laws.items()},
        response=reference.form(family),
    )
    tables = [{"y": y, "x": own} for y, own in zip(reference.as_column(family, z), x, strict=True)]
    fits = model.fit_many(tables, sx.MCMC(sampler=sampler), seed=1, progress=False)

    def quantities(number, fit):
        draws = reference.draws_of(fit).reshape(len(laws), -1)
        values = np.column_stack([truths[:, number], draws])
        eta = values[::2, None] + values[1::2, None] * x[number, :, None]
        with np.errstate(divide="ignore"):
            location = eta[0] if link != "cloglog" else np.log(np.expm1(np.exp(eta[0])))
        logs = reference.log_density(family, z[number, :, None], location, eta[1])
        values = np.vstack([values, logs.sum(axis=0)])
        return values[:, 0], values[:, 1:]

    return ranks.of_fits(fits, quantities)


def checks(count=2000):
    cases = [(family, reference.default_link(family)) for family in CONTINUOUS]
    runs = [(*case, n, count, "auto") for case in [*cases, ("beta", "cloglog")] for n in (6, 60)]
    runs += [(*case, 12, count // 4, sampler) for case in cases for sampler in ("hmc", "nuts")]
    for family, link, n, replicates, sampler in runs:
        tests = rank_tests(family, link, n, replicates, sampler)
        yield f"{family:13}{link:9}n = {n:<3} {sampler:5}{tests}", tests.right_among(len(runs))
