"""Mixtures against the figures of Richardson and Green (1997) and of Paz (2017)."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, softmax

import simplax as sx
from experiments import paz2, paz3, paz4, paz6
from experiments.tables import paz
from validation import reference, ridge
from validation.mixtures.limits import FALSE_ALARM
from validation.published import DATA

GALAXY = [0, 0, 0.061, 0.128, 0.182, 0.199, 0.16, 0.109, 0.071, 0.04, 0.023, 0.013, 0.006, 0.003]
"""P(k) in Richardson and Green's Table 1, as quoted by the R package sBIC."""


def galaxy(ess=6000):
    """At this ESS, the largest P(k) has a Monte Carlo error of about a quarter of 0.02."""
    model = sx.Model("velocity_1000_km_per_s", family=sx.Mixture("normal", range(1, 31)))
    data = pd.read_csv(DATA.folder / "galaxy_velocities.csv")
    return model.fit(data, sx.MCMC(ess=ess), seed=1, progress=False)


def votes(k):
    return paz2.weibulls(paz.ELECTIONS[1994], k).fit(DATA.votes(), seed=1, progress=False)


def simplex_sample(name, rng, n):
    mu, sigma2, weights = map(np.array, paz.DESIGNS[name][:3])
    chosen = rng.choice(len(mu), n, p=weights)
    return {"y": expit(reference.draw("simplex", rng, mu[chosen], sigma2[chosen]))}


def table_4(name, count):
    """Each sample's errors in posterior sds, the median sds over the printed, and the failures."""
    truth, printed = paz.DESIGNS[name][:3], paz.TABLE_4_SDS.get(name, np.nan)
    rng = np.random.default_rng(int(name[1]))
    model = sx.Model("y", family=sx.Mixture("simplex", len(truth[0])), priors=paz3.PRIORS)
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


def hdi(components, ess=1000):
    """The fit of Table 5, or with two components of Table 6."""
    model = sx.Model("hdi", family=sx.Mixture("simplex", components), priors=paz3.PRIORS)
    return model.fit(DATA.municipalities(), sx.MCMC(ess=ess), seed=1, progress=False)


def hdi_regression(number, method="mcmc"):
    return paz4.regression(number).fit(DATA.municipalities(), method, seed=1, progress=False)


def table_7_gaps(number, fit):
    """The DIC and the log marginal likelihood, the right ones, and the gaps in tolerances."""
    found = np.array([fit.criteria("dic")["value"].item(), fit.marginal_likelihood().log])
    right = np.array(paz.TABLE_7_RECOMPUTED[number][:2])
    if number == 3:
        # Its recorded figures come from this integral, which is here taken afresh.
        right = np.array(ridge.m3(*fit.data[["hdi", "poverty"]].to_numpy().T)[:2])
    return found, right, (found - right) / [2, 0.5]


def table_9_gaps(fit):
    """How far M1's estimates are from the recomputed, in half-widths of the printed intervals."""
    _, lower, upper, recomputed = np.transpose(list(paz.TABLE_9_M1.values()))
    return (fit.summary()["estimate"].to_numpy()[:-1] - recomputed) / (upper - lower) * 2


_WEIGHTS_18 = paz.TABLE_18.weights
_COEFFICIENTS_18 = np.array(list(paz.TABLE_18.coefficients.values()))


def _longitudinal(rng, units=100):
    unit, time = np.divmod(np.arange(6 * units), 6)
    chosen = (rng.random((len(unit), 1)) > _WEIGHTS_18.cumsum(axis=1)[time, :2]).sum(axis=1)
    b = _COEFFICIENTS_18[:, chosen]
    x, t = rng.normal(size=len(unit)), time + 1
    eta = b[0] + b[1] * x + b[2] * t + rng.normal(size=units)[unit]
    return {"y": eta + rng.logistic(size=len(unit)) / np.exp(b[3]), "x": x, "t": t, "unit": unit}


def _information_widths(units=5000):
    """The widths of 95% intervals on 100 units that Fisher's information gives, by quadrature."""
    data = _longitudinal(np.random.default_rng(0), units)
    y, x, t = (data[name].reshape(units, 6, 1) for name in "yxt")
    b, u = _COEFFICIENTS_18, np.linspace(-5, 5, 41)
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
    model = paz6.panel_model(paz.TABLE_18)
    rng = np.random.default_rng(18)
    tables = [_longitudinal(rng) for _ in range(count)]
    fits = model.fit_many(tables, sx.MCMC(ess=ess), seed=1, progress=False)
    widths = paz.by_component(paz.TABLE_18_WIDTHS)
    # Around an sd of 1, the interval of the variance is twice as wide.
    widths["mu.sd(Intercept|unit)"] = paz.TABLE_18_VARIANCE_WIDTH / 2
    bounds = pd.Series(_information_widths(), list(widths))
    table = fits.summary(interval="hpd").query("status == 'ok'").set_index("parameter")
    truth = pd.Series(paz.TABLE_18.values)[table.index].to_numpy()
    printed = table.index.map(widths).to_numpy()
    table["covered"] = (table["lower"] < truth) & (truth < table["upper"])
    table["width"] = table["upper"] - table["lower"]
    table["over_printed"] = table["width"] / printed
    rules = {"covered": "mean", "width": "median", "over_printed": "median"}
    measures = table.groupby("parameter").agg(rules)
    return measures.assign(over_bound=measures["width"] / bounds), (fits.status != "ok").sum()


def _widths_agree(measures):
    """Within a factor of 1.5: all with the information, and those free of t with the printed."""
    ratios = measures["over_bound"].dropna(), measures["over_printed"].filter(regex=r"\.x|\.sd")
    return all(own.between(1 / 1.5, 1.5).all() for own in ratios)


def _galaxy():
    chances = galaxy().components()["probability"].to_numpy()[: len(GALAXY)]
    gap = np.abs(chances - GALAXY).max()
    yield f"galaxy: P(k) = {chances.round(3)}, within {gap:.3f}", gap < 0.02


def _votes():
    for k, expected in paz.LOG_MARGINALS_1994.items():
        fit = votes(k)
        logs = np.array([fit.marginal_likelihood(method).log for method in ("bridge", "chib")])
        right = (np.abs(logs - expected) < 0.3).all()
        yield f"votes, k = {k}: bridge and Chib {logs.round(2)} for {expected}", right


def _table_4(count=20):
    for name in paz.DESIGNS:
        errors, ratios, failed = table_4(name, count)
        yield (
            f"Table 4, {name}: {(np.abs(errors) < 3).mean():.1%} of truths within 3 sds, sds over "
            f"the printed {ratios.round(2)}, {failed} of {count} failed",
            few_beyond_three(errors) and not (np.abs(np.log2(ratios)) > 1).any() and not failed,
        )


def _tables_5_and_6():
    chances = hdi(range(1, 6), ess=4000).components()["probability"].to_numpy()
    gap = np.abs(chances - paz.TABLE_5_RECOMPUTED).max()
    yield f"Table 5: P(k) = {chances.round(3)}", gap < 0.05
    found = hdi(2).summary()["estimate"].to_numpy()
    yield f"Table 6: {found.round(3)}", np.abs(found - paz.TABLE_6).max() < 0.02


def _tables_7_and_9(numbers=range(4)):
    for number in numbers:
        fit, highest = hdi_regression(number), hdi_regression(number, "ml").loglik
        found, right, gaps = table_7_gaps(number, fit)
        recomputed = paz.TABLE_7_RECOMPUTED[number][2]
        yield (
            f"Table 7, M{number}: log-likelihood {highest:.1f} for {recomputed}, DIC and log m "
            f"{found.round(1)} for {right.round(1)}",
            np.abs(gaps).max() < 1 and abs(highest - recomputed) < 0.1,
        )
        estimates = fit.summary()["estimate"].to_numpy()[:-1]
        if number == 0:
            gap = np.abs(estimates - paz.TABLE_9_M0_RECOMPUTED).max()
            yield f"Table 9, M0: {estimates.round(3)}", gap < 0.02
        if number == 1:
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
        covered.min() >= least and _widths_agree(measures) and failed <= 0.05 * count,
    )


def checks():
    yield from _table_4()
    yield from _table_18()
    if not DATA.folder.exists():
        yield "The papers' data are not at ../shared/data, so their tables are left out.", True
        return
    for part in (_galaxy, _votes, _tables_5_and_6, _tables_7_and_9):
        yield from part()
