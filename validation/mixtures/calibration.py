"""Calibration of mixtures with a known number of components."""

import numpy as np
from scipy.special import logsumexp

import simplax as sx
from validation import ranks, reference
from validation.mixtures.limits import FALSE_ALARM

# The family, k, the rows, the groups and the sampler.
CALIBRATED = {
    "two betas": ("beta", 2, 40, 0, "auto"),
    "three simplex": ("simplex", 3, 30, 0, "gibbs"),
    "two Weibulls": ("weibull", 2, 200, 0, "auto"),
    "groups": ("llogistic", 2, 48, 8, "auto"),
}


def rank_tests(name, count):
    """The truth and each draw are sorted by their intercepts, so no relabelling can matter."""
    family, k, n, groups, sampler = CALIBRATED[name]
    rng, other = np.random.default_rng(n), sx.families.as_family(family).parameters[1].name
    centre = {"beta": 3.5, "simplex": -0.5}.get(family, 1.3)
    laws = {"mu.Intercept": (0, 1), f"{other}.Intercept": (centre, 0.5)}
    laws |= {"mu.x": (0, 0.5)} if groups else {}
    priors = {key: f"Normal{law}" for key, law in laws.items()} | {"weight": "Dirichlet(2)"}
    priors |= {"mu.sd(Intercept|g)": "HalfNormal(0.7)"} if groups else {}
    model = sx.Model(
        "y ~ x + (1|g)" if groups else "y ~ 1",
        f"{other} ~ 1",
        family=sx.Mixture(family, k),
        priors=priors,
        response=reference.form(family),
    )
    g, inverse = np.arange(n) % max(groups, 1), reference.INVERSE_LINKS
    truths, tables = [], []
    for _ in range(count):
        intercept, spread = (rng.normal(*law, k) for law in list(laws.values())[:2])
        slope, sd = rng.normal(0, 0.5, k) * bool(groups), abs(rng.normal(0, 0.7)) * bool(groups)
        weight, effects = rng.dirichlet([2] * k), rng.normal(0, sd, g.max() + 1)
        x, j = rng.normal(size=n), rng.choice(k, n, p=weight)
        mu = inverse[reference.default_link(family)](intercept[j] + slope[j] * x + effects[g])
        z = reference.draw(family, rng, mu, np.exp(spread[j]))
        tables.append({"y": reference.as_column(family, z), "z": z, "x": x, "g": g})
        truths.append([own[None] for own in (intercept, spread, weight, slope, effects, np.r_[sd])])

    def in_order(table, intercept, spread, weight, slope, effects, sd):
        eta = intercept[..., None] + slope[..., None] * table["x"] + effects[:, None, g]
        with np.errstate(over="ignore"):
            logs = reference.log_density(family, table["z"], eta, spread[..., None])
        loglik = logsumexp(logs, axis=1, b=weight[..., None]).sum(axis=1)
        own = np.stack([intercept, spread, weight, slope][: 3 + bool(groups)])
        own = np.take_along_axis(own, intercept.argsort(axis=1)[None], axis=2)
        return np.column_stack([*own, loglik, *([effects[:, 0], sd] if groups else [])]).T

    def quantities(number, fit):
        found, table = reference.pooled_draws(fit), tables[number]
        mu, none = found["mu"], np.zeros((len(found["mu"]), 1))
        rest = (mu[..., 1], found["g_effect"][:, 0], found["mu_sd"]) if groups else [none] * 3
        drawn = in_order(table, mu[..., 0], found[other][..., 0], found["weight"], *rest)
        return in_order(table, *truths[number])[:, 0], drawn

    fits = model.fit_many(tables, sx.MCMC(ess=400, sampler=sampler), seed=1, progress=False)
    return ranks.of_fits(fits, quantities)


def checks(names=tuple(CALIBRATED), count=200):
    for name in names:
        tests = rank_tests(name, count)
        yield f"{name:16}{tests}", tests.right(FALSE_ALARM)
