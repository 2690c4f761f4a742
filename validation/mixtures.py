"""Mixtures against exact sums, published figures and simulation-based calibration.

Each check returns what it measured, so that the tests can run a few of them. `main` runs them all.
"""

import itertools
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit, logsumexp, softmax

import simplax as sx
from validation import allocations, importance, moves, reference, ridge
from validation.allocations import Priors
from validation.calibration import rank_of_truth, uniformity

DATA = Path(__file__).parents[2] / "shared" / "data"
FALSE_ALARM = 1e-4
"""The least p-value that passes. The whole script makes a few hundred tests."""
FARTHEST = 4
"""The most Monte Carlo standard errors that pass."""
LEAST_MOVED = 0.1
"""A move that is always refused would keep the prior too, so this share of draws must change k."""

# Eight points, few enough to sum over their allocations.

EIGHT = np.array([0.10, 0.15, 0.22, 0.48, 0.55, 0.80, 0.86, 0.90])
EIGHT_LOG_MARGINALS = np.array([-6.4898, -5.9726, -4.4541, -3.6016, -3.0314])
EIGHT_POSTERIOR = np.array([0.0166, 0.0279, 0.1275, 0.2990, 0.5289])
THESIS = {"mu": "Uniform(0, 1)", "sigma2": "InverseGamma(2, 0.5)"}


def _shaped(family, shape, rate):
    text = {"mu": "Beta(2, 2)", "phi": f"Gamma({shape}, {rate})"}
    return Priors(family, stats.beta(2, 2), stats.gamma(shape, scale=1 / rate), text)


PRIORS = {
    "simplex": Priors("simplex", stats.uniform(), stats.invgamma(2, scale=0.5), THESIS),
    "normal": allocations.richardson_green(EIGHT),
    "beta": _shaped("beta", 3, 0.1),
    "llogistic": _shaped("llogistic", 4, 1),
    "kumaraswamy": _shaped("kumaraswamy", 4, 1),
    "unit_weibull": _shaped("unit_weibull", 4, 1),
    "weibull": Priors(
        "weibull",
        stats.gamma(3, scale=0.2),
        stats.gamma(5),
        {"mu": "Gamma(3, 5)", "shape": "Gamma(5, 1)"},
    ),
}
for _name, _text, _changes in (
    ("simplex", {"weight": "Dirichlet(2.5)"}, {"concentration": 2.5}),
    ("beta", {"k": "Poisson(2)"}, {"counts": stats.poisson(2)}),
):
    PRIORS[f"{_name}, {next(iter(_text.values()))}"] = PRIORS[_name]._replace(
        text=PRIORS[_name].text | _text, **_changes
    )
PRIORS["beta, shared phi"] = PRIORS["beta"]._replace(shared=("phi",))
PRIORS["normal, all options"] = allocations.richardson_green(
    EIGHT, concentration=2.5, counts=stats.poisson(2), shared=("sigma",)
)._replace(text={"weight": "Dirichlet(2.5)", "k": "Poisson(2)"})


def plain_model(priors, k=None):
    family = sx.Mixture(priors.family, k or range(1, priors.most + 1), shared=priors.shared)
    text = {name: law for name, law in priors.text.items() if not (k and name == "k")}
    return sx.Model("y", family=family, priors=text)


def invariance(name, move, count, steps=200):
    """Draws from the prior must still follow it after any number of moves without the likelihood.

    Gives P(k), the p-values of k and of a random component's three numbers, and the share of draws
    whose k has changed. The draws are independent, so the tests are exact.
    """
    priors, rng = PRIORS[name], np.random.default_rng(0)
    start, *drawn = priors.draw(rng, count)
    after = moves.moved(plain_model(priors), {"y": EIGHT}, move, *drawn, steps)
    k = (after[2] > 0).sum(axis=1)
    counts = np.bincount(k, minlength=priors.most + 1)[1:]

    def picked(mixtures):
        chosen = (rng.random(mixtures[2].shape) * (mixtures[2] > 0)).argmax(axis=1)
        return [own[np.arange(len(own)), chosen].round(9) for own in mixtures]

    pairs = zip(picked(after), picked(priors.draw(rng, 5 * count)[1:]), strict=True)
    p_values = [stats.chisquare(counts, count * priors.chances).pvalue]
    p_values += [stats.ks_2samp(*pair, method="asymp").pvalue for pair in pairs]
    return counts / count, np.array(p_values), (k != start).mean()


def eight_points(name, sampler="auto", ess=20_000):
    """The fit with an unknown k, and the exact P(k | y). At this ESS, 0.01 is over four errors."""
    priors, method = PRIORS[name], sx.MCMC(ess=ess, sampler=sampler)
    fit = plain_model(priors).fit({"y": EIGHT}, method, seed=1, progress=False)
    return fit, allocations.posterior_of_k(priors, priors.coordinate(EIGHT))


def by_evidence(fit, counts):
    """Among some k, P(k | y) by reversible jump and from fits of each k, and the gap's error.

    The prior of k must be uniform.
    """
    chances, errors = fit.components().loc[counts].to_numpy().T
    logs, own = np.transpose([fit.given(k).marginal_likelihood() for k in counts])
    jumped, bridged = chances / chances.sum(), softmax(logs)
    slopes = np.diag(bridged) - np.outer(bridged, bridged)
    return jumped, bridged, np.hypot(errors / chances.sum(), np.linalg.norm(slopes * own, axis=1))


# Richardson and Green (1997), Table 1, as quoted by the R package sBIC.

GALAXY = [0, 0, 0.061, 0.128, 0.182, 0.199, 0.16, 0.109, 0.071, 0.04, 0.023, 0.013, 0.006, 0.003]


def galaxy(ess=6000):
    """At this ESS, the largest P(k) has a Monte Carlo error of about a quarter of 0.02."""
    model = sx.Model("velocity_1000_km_per_s", family=sx.Mixture("normal", range(1, 31)))
    data = pd.read_csv(DATA / "galaxy_velocities.csv")
    return model.fit(data, sx.MCMC(ess=ess), seed=1, progress=False)


# Paz (2017). Figures marked as recomputed replace printed ones that are wrong.

VOTES = {1: -273.26, 2: -268.10, 3: -265.46}
"""Table 1, recomputed: the log marginal likelihoods of the 1994 votes."""


def votes(k):
    priors = {"mu": "Gamma(4, 0.1)", "shape": "Gamma(49, 7)"}
    table = pd.read_csv(DATA / "sergipe_pt_votes_1994.csv")
    data = {"y": 100 * table["pt_votes"] / table["ballots_cast"]}
    model = sx.Model("y", family=sx.Mixture("weibull", k), priors=priors)
    return model.fit(data, seed=1, progress=False)


# The true means, dispersions and weights, and the posterior sds of Table 4 where it prints them.
TABLE_4 = {
    "M1": ([0.34, 0.72], [0.8, 1.5], [0.5, 0.5], [0.005, 0.006, 0.061, 0.134, 0.019, 0.016]),
    "M2": ([0.08, 0.4], [2, 1], [0.65, 0.35], [0.001, 0.006, 0.118, 0.092, 0.015, 0.015]),
    "M3": ([0.23, 0.58], [1.8, 0.8], [0.3, 0.7], [0.009, 0.005, 0.239, 0.066, 0.018, 0.018]),
    "M4": ([0.3, 0.55, 0.8], [0.2, 0.1, 0.2], [0.2, 0.3, 0.5], np.nan),
    "M5": ([0.15, 0.47, 0.75], [5, 0.2, 0.8], [0.25, 0.45, 0.3], np.nan),
    "M6": ([0.1, 0.5, 0.9], [6, 0.5, 8], [0.3, 0.5, 0.2], np.nan),
}


def simplex_sample(name, rng, n):
    mu, sigma2, weights = map(np.array, TABLE_4[name][:3])
    chosen = rng.choice(len(mu), n, p=weights)
    return {"y": expit(reference.draw("simplex", rng, mu[chosen], sigma2[chosen]))}


def table_4(name, count):
    """Each sample's errors in posterior sds, the median sds over the printed, and the failures."""
    *truth, printed = TABLE_4[name]
    rng = np.random.default_rng(int(name[1]))
    model = sx.Model("y", family=sx.Mixture("simplex", len(truth[0])), priors=THESIS)
    tables = [simplex_sample(name, rng, 1000) for _ in range(count)]
    fits = model.fit_many(tables, seed=1, progress=False)
    estimate, sd = fits.summary()[["estimate", "sd"]].to_numpy().T.reshape(2, count, -1)
    failed = (fits.status != "ok").sum()
    return (estimate - np.ravel(truth)) / sd, np.median(sd, axis=0) / printed, failed


def few_beyond_three(errors):
    """Whether no more samples miss a truth by 3 sds than normal errors would explain."""
    chance = 2 * stats.norm.sf(3) * errors.shape[1]
    missed = (np.abs(errors) > 3).any(axis=1).sum()
    return stats.binom.sf(missed - 1, len(errors), chance) > FALSE_ALARM


TABLE_5 = np.array([0, 0.31, 0.55, 0.13, 0.02])
"""Recomputed, to within 0.05."""
TABLE_6 = np.array([0.59, 0.73, 0.09, 0.21, 0.69, 0.31])
# Recomputed: the highest log-likelihood, the DIC and the log marginal likelihood.
TABLE_7 = {
    "M0": (3267.5, -6525.0, 3239.1),
    "M1": (5568.9, -11123.7, 5529.4),
    "M2": (3799.6, -7585.1, 3763.7),
    "M3": (5584.0, -11151.5, 5538.9),
}
# Model M1, in the order of a summary: the printed 95% interval, and the recomputed estimate.
TABLE_9 = np.array(
    [
        (1.279, 1.318, 1.296),
        (-1.426, -1.360, -1.390),
        (1.537, 1.653, 1.590),
        (-1.924, -1.734, -1.812),
        (-3.092, -2.993, -3.103),
        (-3.473, -2.948, -3.073),
        (0.714, 0.877, 0.792),
    ]
)


def municipalities():
    table = pd.read_csv(DATA / "brazil_municipal_hdi.csv")
    table = table.query("year == 2010 and (region == 'Northeast' or state == 'SP')")
    return table.assign(poverty=table["percent_vulnerable_to_poverty"] / 100)


def hdi(components, ess=1000):
    """The fit of Table 5, or with two components of Table 6."""
    model = sx.Model("hdi", family=sx.Mixture("simplex", components), priors=THESIS)
    return model.fit(municipalities(), sx.MCMC(ess=ess), seed=1, progress=False)


def hdi_regression(name, method="mcmc"):
    location, spread = ("poverty" if name[1] in digits else "1" for digits in ("13", "23"))
    terms = ["mu.Intercept", "sigma2.Intercept"]
    terms += [f"{p}.poverty" for p, side in (("mu", location), ("sigma2", spread)) if side != "1"]
    model = sx.Model(
        f"hdi ~ {location}",
        f"sigma2 ~ {spread}",
        family=sx.Mixture("simplex", 2),
        priors=dict.fromkeys(terms, "Normal(0, 10)"),
    )
    return model.fit(municipalities(), method, seed=1, progress=False)


def table_7_gaps(name, fit):
    """The DIC and the log marginal likelihood less the right ones, in units of their tolerances.

    M3's recomputed row rests on one proposal about the mode, which misses most of a long ridge.
    """
    found = np.array([fit.criteria("dic")["value"].item(), fit.marginal_likelihood().log])
    right = np.array(TABLE_7[name][1:])
    if name == "M3":
        right = np.array(ridge.m3(*fit.data[["hdi", "poverty"]].to_numpy().T)[:2])
    return found, right, (found - right) / [2, 0.5]


# Fits number exchangeable components by their means, so the table's first two change places.
_WEIGHTS_18 = np.array(
    [
        [0.6, 0.4, 0],
        [0.25, 0.45, 0.3],
        [0.32, 0.35, 0.33],
        [0.2, 0.4, 0.4],
        [0.5, 0.5, 0],
        [0.7, 0.3, 0],
    ]
)
# For each component, the truth and the width of the printed 95% HPD interval.
TABLE_18 = {
    "mu.Intercept": [(-2.5, 0.81), (-1.0, 0.59), (-1.8, 1.18)],
    "mu.x": [(1.0, 0.36), (2.3, 0.28), (1.6, 0.31)],
    "mu.t": [(0.5, 0.19), (1.0, 0.14), (1.9, 0.36)],
    "phi.Intercept": [(0.2, 0.22), (0.7, 0.29), (1.0, 0.42)],
}
_VARIANCE_WIDTH_18 = 0.67


def _longitudinal(rng, units=100):
    unit, time = np.divmod(np.arange(6 * units), 6)
    chosen = (rng.random((len(unit), 1)) > _WEIGHTS_18.cumsum(axis=1)[time, :2]).sum(axis=1)
    b = np.array(list(TABLE_18.values()))[:, chosen, 0]
    x, t = rng.normal(size=len(unit)), time + 1
    eta = b[0] + b[1] * x + b[2] * t + rng.normal(size=units)[unit]
    return {"y": eta + rng.logistic(size=len(unit)) / np.exp(b[3]), "x": x, "t": t, "unit": unit}


def _information_widths(units=5000):
    """The widths of 95% intervals on 100 units that Fisher's information gives, by quadrature."""
    data = _longitudinal(np.random.default_rng(0), units)
    y, x, t = (data[name].reshape(units, 6, 1) for name in "yxt")
    b, u = np.array(list(TABLE_18.values()))[..., 0], np.linspace(-5, 5, 41)
    variate = np.exp(b[3]) * (y - b[0] - b[1] * x - b[2] * t - u[:, None, None, None])
    pull = np.tanh(variate / 2)
    joint = _WEIGHTS_18 * np.exp(b[3]) * expit(variate) * expit(-variate)
    chances = softmax(np.log(joint.sum(axis=3)).sum(axis=2).T - u**2 / 2, axis=1)
    shares = chances.T[..., None, None] * joint / joint.sum(axis=3, keepdims=True)
    slopes = (shares * pull).sum(axis=0) * np.exp(b[3])
    scores = [(slopes * column).sum(axis=1) for column in (1, x, t)]
    scores += [(shares * (1 - variate * pull)).sum(axis=(0, 2)), chances @ (u[:, None] ** 2 - 1)]
    odds = (shares.sum(axis=0) - _WEIGHTS_18)[..., 1:][:, _WEIGHTS_18[:, 1:] > 0]
    scores = np.hstack([*scores, odds])
    return 2 * 1.96 * np.sqrt(np.diag(np.linalg.inv(100 * scores.T @ scores / units)))[:13]


def table_18(count, ess=400):
    """By parameter, the coverage of 95% HPD intervals, and their median width over the printed
    one and over the one that Fisher's information gives. Also the number of fits that failed.

    The printed widths are up to 1.8 times narrower than the information allows with t = 1, ..., 6,
    which is a guess. Only those of x and of the variance hardly depend on it.
    """
    active = {"t": dict(enumerate((_WEIGHTS_18 > 0).sum(axis=1).tolist(), 1))}
    priors = dict.fromkeys(TABLE_18, "Normal(0, 10)")
    model = sx.Model(
        "y ~ x + t + (1|unit)",
        "phi ~ 1",
        family=sx.Mixture("llogistic", 3, active=active),
        priors=priors | {"mu.sd(Intercept|unit)": "GammaPrecision(0.05, 0.05)"},
        response="logit",
    )
    rng = np.random.default_rng(18)
    tables = [_longitudinal(rng) for _ in range(count)]
    fits = model.fit_many(tables, sx.MCMC(ess=ess), seed=1, progress=False)
    known = {
        name.replace(".", f"[{j}]."): pair
        for name, pairs in TABLE_18.items()
        for j, pair in enumerate(pairs, 1)
    }
    # Around an sd of 1, the interval of the variance is twice as wide.
    known["mu.sd(Intercept|unit)"] = 1, _VARIANCE_WIDTH_18 / 2
    bounds = pd.Series(_information_widths(), list(known))
    for time, j in zip(*np.nonzero(_WEIGHTS_18), strict=True):
        known[f"weight[{j + 1}].t[{time + 1}]"] = _WEIGHTS_18[time, j], np.nan
    table = fits.summary(interval="hpd").query("status == 'ok'").set_index("parameter")
    truth, printed = np.transpose([known[name] for name in table.index])
    table["covered"] = (table["lower"] < truth) & (truth < table["upper"])
    table["width"] = table["upper"] - table["lower"]
    table["over_printed"] = table["width"] / printed
    rules = {"covered": "mean", "width": "median", "over_printed": "median"}
    measures = table.groupby("parameter").agg(rules)
    return measures.assign(over_bound=measures["width"] / bounds), (fits.status != "ok").sum()


def widths_agree(measures):
    """Within a factor of 1.5: all with the information, and those free of t with the printed."""
    ratios = measures["over_bound"].dropna(), measures["over_printed"].filter(regex=r"\.x|\.sd")
    return all(own.between(1 / 1.5, 1.5).all() for own in ratios)


# Two normal lines with group effects, whose likelihood has a closed form.


def grouped_sample(slopes):
    """Fifteen groups of four rows, with an intercept each and perhaps a correlated slope."""
    rng, g = np.random.default_rng(7), np.arange(60) // 4
    x, b = rng.normal(size=60), rng.multivariate_normal([0, 0], [[0.5, 0.2], [0.2, 0.3]], 15)[g]
    mean = np.where(rng.random(60) < 0.4, -2, 2) + 0.5 * x + b[:, 0] + slopes * b[:, 1] * x
    return pd.DataFrame({"g": g, "x": x, "y": rng.normal(mean, 0.4)})


def grouped_model(slopes):
    priors = {"mu.Intercept": "Normal(0, 3)", "mu.x": "Normal(0, 1)", "sigma": "LogNormal(-1, 0.5)"}
    priors |= {f"mu.sd({c}|g)": "LogNormal(-0.5, 0.5)" for c in ["Intercept", "x"][: 1 + slopes]}
    family = sx.Mixture("normal", shared=["mu.x", "sigma"])
    return sx.Model(f"y ~ x + (1{' + x' * slopes}|g)", family=family, priors=priors)


def grouped_loglik(data, at):
    """At the slope, sigma, the intercepts, the first weight, the sds and any correlation."""
    y, x = data[["y", "x"]].to_numpy().T.reshape(2, 15, 4)
    sd = at[5:7].T
    covariance = sd[:, None] * sd[..., None]
    if len(at) > 6:
        covariance[:, [0, 1], [1, 0]] *= at[7, :, None]
    means = at[2:4].T[..., None, None] + at[0, :, None, None, None] * x
    return importance.grouped_normals(y, x, means, at[1], at[4], covariance)


def grouped_errors(fit):
    """Of the posterior's moments and its marginal likelihood, in Monte Carlo standard errors."""
    found = {name: own.to_numpy() for name, own in fit.idata["posterior"].data_vars.items()}
    columns = [
        found["mu_shared"],
        np.log(found["sigma"]),
        found["mu"],
        logit(found["weight"][..., 0]),
    ]
    columns += [
        np.log(found["mu_sd"]),
        *([2 * np.arctanh(found["mu_cor"])] if "mu_cor" in found else []),
    ]
    draws = np.hstack([own.reshape(found["sigma"].size, -1) for own in columns])

    def log_posterior(line):
        at = np.vstack([line[0], np.exp(line[1]), line[2:4], expit(line[4]), np.exp(line[5:7])])
        at = np.vstack([at, np.tanh(line[7:] / 2)])
        prior = stats.norm.logpdf(line[:4].T, [0, -1, 0, 0], [1, 0.5, 3, 3]).sum(axis=1)
        prior += stats.logistic.logpdf(line[4]) + stats.norm.logpdf(line[5:7], -0.5, 0.5).sum(
            axis=0
        )
        # Under LKJ(2), (1 + correlation) / 2 is Beta(2, 2).
        prior += (np.log(6) + 2 * stats.logistic.logpdf(line[7:])).sum(axis=0)
        return grouped_loglik(fit.data, at) + prior + np.where(at[2] < at[3], np.log(2), -np.inf)

    exact = importance.weigh(log_posterior, draws, 20_000)
    return exact.errors(draws, fit.method.chains), exact.evidence_error(fit.marginal_likelihood())


def grouped_gap(fit):
    """An ML fit's log-likelihood less the exact one at its estimates."""
    at = fit.summary()["estimate"].drop("weight[2]").to_numpy()
    return fit.loglik - grouped_loglik(fit.data, at[:, None])[0]


# Simulation-based calibration: the family, k, the rows, the groups and the sampler.

CALIBRATED = {
    "two betas": ("beta", 2, 40, 0, "auto"),
    "three simplex": ("simplex", 3, 30, 0, "gibbs"),
    "two Weibulls": ("weibull", 2, 200, 0, "auto"),
    "groups": ("llogistic", 2, 48, 8, "auto"),
}


def rank_p_values(name, count):
    """The tests of uniform ranks, and how many fits each sampler passed or failed.

    The truth and each draw are sorted by their intercepts, so no relabelling can matter.
    """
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

    def quantities(table, intercept, spread, weight, slope, effects, sd):
        eta = intercept[..., None] + slope[..., None] * table["x"] + effects[:, None, g]
        with np.errstate(over="ignore"):
            logs = reference.log_density(family, table["z"], eta, spread[..., None])
        loglik = logsumexp(logs, axis=1, b=weight[..., None]).sum(axis=1)
        own = np.stack([intercept, spread, weight, slope][: 3 + bool(groups)])
        own = np.take_along_axis(own, intercept.argsort(axis=1)[None], axis=2)
        return np.column_stack([*own, loglik, *([effects[:, 0], sd] if groups else [])]).T

    fits = model.fit_many(tables, sx.MCMC(ess=400, sampler=sampler), seed=1, progress=False)
    ranks = []
    for fit, truth, table in zip(fits, truths, tables, strict=True):
        if fit.status == "ok":
            found = {
                key: own.to_numpy().reshape(-1, *own.shape[2:])
                for key, own in fit.idata["posterior"].data_vars.items()
            }
            mu, none = found["mu"], np.zeros((len(found["mu"]), 1))
            rest = (mu[..., 1], found["g_effect"][:, 0], found["mu_sd"]) if groups else [none] * 3
            drawn = quantities(table, mu[..., 0], found[other][..., 0], found["weight"], *rest)
            ranks.append(rank_of_truth(quantities(table, *truth)[:, 0], drawn))
    passed = Counter(fit.sampler if fit.status == "ok" else "failed" for fit in fits)
    return uniformity(ranks), passed


# The parts of the script. Each yields lines, and whether they are right.


def _moves(names=tuple(PRIORS)):
    for name, move in itertools.product(names, moves.MOVES):
        chances, p_values, changed = invariance(name, move, 10_000)
        yield (
            f"{name:24}{move:10}P(k) = {chances.round(3)}, p = {p_values.round(3)}, "
            f"{changed:.0%} moved",
            p_values.min() > FALSE_ALARM and changed > LEAST_MOVED,
        )


def _exact(names=tuple(PRIORS), alone=("simplex", "normal", "weibull", "beta, shared phi")):
    for name, sampler in [
        *((name, "auto") for name in names),
        *((name, "gibbs") for name in alone),
    ]:
        (fit, exact), priors = eight_points(name, sampler), PRIORS[name]
        chances, errors = fit.components().to_numpy().T
        gap, worst = np.abs(chances - exact).max(), np.abs((chances - exact) / errors).max()
        prior, errors = moves.prior_of_k(plain_model(priors), {"y": EIGHT}, sampler, 100)
        off = np.abs((prior - priors.chances) / errors).max()
        yield (
            f"{name:24}{sampler:6}P(k | y) within {gap:.4f} ({worst:.1f} errors); with the "
            f"likelihood off, within {np.abs(prior - priors.chances).max():.4f} ({off:.1f})",
            fit.status == "ok" and gap < 0.01 and max(worst, off) < FARTHEST,
        )


def _evidence(counts=range(1, 6)):
    for k in counts:
        fit = plain_model(PRIORS["simplex"], k).fit({"y": EIGHT}, seed=1, progress=False)
        for method in ("bridge", "chib"):
            (log, error), exact = fit.marginal_likelihood(method), EIGHT_LOG_MARGINALS[k - 1]
            yield (
                f"eight points, k = {k}, {method:7}{log:.3f} ({error:.3f}) for {exact}",
                abs(log - exact) < FARTHEST * error,
            )


def _agreement(sizes=(100, 250)):
    for n in sizes:
        data = simplex_sample("M1", np.random.default_rng(n), n)
        fit = plain_model(PRIORS["simplex"]).fit(data, sx.MCMC(ess=10_000), seed=1, progress=False)
        jumped, bridged, errors = by_evidence(fit, [2, 3, 4, 5])
        yield (
            f"n = {n}: P(k = 2, ..., 5) {jumped.round(3)} by jumps, {bridged.round(3)} by bridges",
            (np.abs(jumped - bridged) < FARTHEST * errors).all(),
        )


def _grouped(kinds=(False, True)):
    for slopes in kinds:
        model, data = grouped_model(slopes), grouped_sample(slopes)
        moments, evidence = grouped_errors(
            model.fit(data, sx.MCMC(ess=4000), seed=1, progress=False)
        )
        gap, worst = grouped_gap(model.fit(data, "ml", progress=False)), np.abs(moments).max()
        yield (
            f"group intercepts{' and slopes' * slopes}: moments within {worst:.1f} errors, log m "
            f"within {abs(evidence):.1f}; the grid is off by {gap:.1e}",
            max(worst, abs(evidence)) < FARTHEST and abs(gap) < 0.01,
        )


def _galaxy():
    chances = galaxy().components()["probability"].to_numpy()[: len(GALAXY)]
    gap = np.abs(chances - GALAXY).max()
    yield f"galaxy: P(k) = {chances.round(3)}, within {gap:.3f}", gap < 0.02


def _votes():
    for k, expected in VOTES.items():
        fit = votes(k)
        logs = np.array([fit.marginal_likelihood(method).log for method in ("bridge", "chib")])
        right = (np.abs(logs - expected) < 0.3).all()
        yield f"votes, k = {k}: bridge and Chib {logs.round(2)} for {expected}", right


def _table_4(count=20):
    for name in TABLE_4:
        errors, ratios, failed = table_4(name, count)
        yield (
            f"Table 4, {name}: {(np.abs(errors) < 3).mean():.1%} of truths within 3 sds, sds over "
            f"the printed {ratios.round(2)}, {failed} of {count} failed",
            few_beyond_three(errors) and not (np.abs(np.log2(ratios)) > 1).any() and not failed,
        )


def _tables_5_and_6():
    chances = hdi(range(1, 6), ess=4000).components()["probability"].to_numpy()
    yield f"Table 5: P(k) = {chances.round(3)}", np.abs(chances - TABLE_5).max() < 0.05
    found = hdi(2).summary()["estimate"].to_numpy()
    yield f"Table 6: {found.round(3)}", np.abs(found - TABLE_6).max() < 0.02


def table_9_gaps(fit):
    """How far M1's estimates are from the recomputed, in half-widths of the printed intervals."""
    lower, upper, recomputed = TABLE_9.T
    return (fit.summary()["estimate"].to_numpy()[:-1] - recomputed) / (upper - lower) * 2


def _tables_7_and_9(names=tuple(TABLE_7)):
    for name in names:
        fit, highest = hdi_regression(name), hdi_regression(name, "ml").loglik
        found, right, gaps = table_7_gaps(name, fit)
        yield (
            f"Table 7, {name}: log-likelihood {highest:.1f} for {TABLE_7[name][0]}, DIC and log m "
            f"{found.round(1)} for {right.round(1)}",
            np.abs(gaps).max() < 1 and abs(highest - TABLE_7[name][0]) < 0.1,
        )
        estimates = fit.summary()["estimate"].to_numpy()[:-1]
        if name == "M0":
            right = np.abs(estimates - [0.341, 1.005, -2.416, -1.622, 0.691]).max() < 0.02
            yield f"Table 9, M0: {estimates.round(3)}", right
        if name == "M1":
            yield f"Table 9, M1: {estimates.round(3)}", np.abs(table_9_gaps(fit)).max() < 1


def _table_18(count=20):
    measures, failed = table_18(count)
    covered, used = measures["covered"], count - failed
    printed, bound = measures[["over_printed", "over_bound"]].agg(["min", "max"]).to_numpy().T
    least = stats.binom.ppf(FALSE_ALARM, used, 0.95) / used
    yield (
        f"Table 18: {failed} of {count} failed; coverage {covered.mean():.3f}, at least "
        f"{covered.min():.2f}; widths {printed.round(2)} of the printed, and "
        f"{bound.round(2)} of the information's",
        covered.min() >= least and widths_agree(measures) and failed <= 0.05 * count,
    )


def _calibration(names=tuple(CALIBRATED), count=200):
    for name in names:
        p_values, passed = rank_p_values(name, count)
        right = p_values.min() > FALSE_ALARM and passed["failed"] < 0.05 * count
        yield f"{name:16}{dict(passed)} p = {p_values.round(3)}", right


SIMULATED = _moves, _exact, _evidence, _agreement, _grouped, _table_4, _table_18, _calibration
PUBLISHED = _galaxy, _votes, _tables_5_and_6, _tables_7_and_9


def report(lines):
    right = True
    for text, good in lines:
        print(f"{text}{'' if good else '  WRONG'}", flush=True)
        right &= bool(good)
    return right


def main():
    if not DATA.exists():
        print("The papers' data are not at ../shared/data, so their tables are left out.")
    parts = SIMULATED + PUBLISHED * DATA.exists()
    return report(line for part in parts for line in part())
