"""Heavy tails and growth curves: the stable paper's tables, and calibration of each error law."""

import numpy as np
from scipy import stats

import simplax as sx
from experiments import stable
from experiments.tables.stable import TABLE_2, TABLE_3
from validation import ranks, reference
from validation.published import DATA


def _fit_and_gap(model, means, sds):
    """The fit to the children, and its largest distance from the recomputed means, in their sds."""
    fit = model.fit(DATA.children(), seed=1, progress=False)
    return fit, (np.abs(fit.summary()["estimate"] - means) / sds).max()


def table_2(bound):
    return _fit_and_gap(stable.constant("fev", bound), *TABLE_2[bound][1:])


def table_3():
    _, means, sds = np.transpose(list(TABLE_3.values()))
    return _fit_and_gap(stable.regression("fev", stable.COVARIATES, 10), means, sds)


def _standard_variates(family, rng, shape, truth):
    """From SciPy. `truth` holds each parameter's column of values."""
    if family == "stable":
        alpha, beta = (np.broadcast_to(truth[name], shape) for name in ("alpha", "beta"))
        s1 = stats.levy_stable.rvs(alpha, beta, size=shape, random_state=rng)
        return s1 - beta * np.tan(np.pi * alpha / 2)
    law = {"normal": stats.norm, "logistic": stats.logistic, "laplace": stats.laplace}.get(family)
    return (law or stats.t(truth["nu"])).rvs(size=shape, random_state=rng)


_SHAPES = {
    "student_t": {"nu": ("Uniform", 2, 30)},
    "stable": {"alpha": ("Uniform", 0.8, 2), "beta": ("Uniform", -1, 1)},
}


def rank_tests(family, curved, n, count):
    """Of a line, or of a curve with priors on the garlic paper's parameters."""
    rng = np.random.default_rng(n)
    laws = {"mu.Intercept": ("Normal", 0, 1), "mu.x": ("Normal", 0, 1)}
    if curved:
        laws = {
            "curve.alpha": ("LogNormal", 3, 0.15),
            "curve.beta": ("LogNormal", 6, 0.5),
            "curve.gamma": ("LogNormal", -2.66, 0.1),
        }
    laws |= {"sigma": ("LogNormal", -0.5, 0.4), **_SHAPES.get(family, {})}
    truth = {name: getattr(rng, law.lower())(*at, (count, 1)) for name, (law, *at) in laws.items()}
    x = np.linspace(60, 150, n) if curved else np.linspace(-1, 1, n)
    if curved:
        alpha, beta, gamma = (truth[f"curve.{name}"] for name in ("alpha", "beta", "gamma"))
        mean = alpha * np.exp(-beta * np.exp(-gamma * x))
    else:
        mean = truth["mu.Intercept"] + truth["mu.x"] * x
    y = mean + truth["sigma"] * _standard_variates(family, rng, mean.shape, truth)
    model = sx.Model(
        "y" if curved else "y ~ x",
        family=family,
        curve=sx.curves.Gompertz("x") if curved else None,
        priors={name: f"{law}{tuple(at)}" for name, (law, *at) in laws.items()},
    )
    tables = [{"x": x, "y": own} for own in y]
    fits = model.fit_many(tables, seed=1, progress=False)
    names = list(fits[0].summary().index)
    places, values = [names.index(name) for name in laws], np.hstack(list(truth.values()))
    return ranks.of_fits(fits, lambda row, fit: (values[row], reference.draws_of(fit)[places]))


def checks(count=600):
    if DATA.folder.exists():
        found = {f"Table 2, |mu| < {bound}": (table_2(bound)[1], 0.5) for bound in TABLE_2}
        found["Table 3"] = table_3()[1], 1
        for name, (gap, limit) in found.items():
            yield f"{name}: within {gap:.2f} sds, against a limit of {limit}", gap < limit
    families = "normal", "logistic", "laplace", "student_t", "stable"
    runs = [(family, True, n) for family in families for n in (4, 16)]
    runs += [(family, False, n) for family in families[1:] for n in (6, 40)]
    for family, curved, n in runs:
        # Few rows leave a stable posterior to the upper rungs, at about a second a fit.
        tests = rank_tests(family, curved, n, count // 3 if family == "stable" else count)
        line = f"{family:10}{'curve' if curved else 'line':6}n = {n:<3}{tests}"
        yield line, tests.right_among(len(runs))
