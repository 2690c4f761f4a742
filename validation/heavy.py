"""Heavy tails and growth curves: the stable paper's tables, and calibration of each error law."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import simplax as sx
from validation import reference
from validation.calibration import rank_of_truth, uniformity

DATA = Path(__file__).parents[2] / "shared" / "data"
FEV_TERMS = "height + age + male + smoker"
BUCKLE = sx.families.Stable(form="buckle")
TABLE_2 = {
    # The bound on mu, and the recomputed means and sds of mu, sigma, alpha and beta.
    2: ([1.987, 0.769, 1.29, 0.68], [0.014, 0.028, 0.05, 0.04]),
    10: ([2.692, 0.575, 1.754, -0.95], [0.043, 0.018, 0.054, 0.05]),
}
TABLE_3 = (
    [-3.73, 0.0372, 0.053, 0.088, -0.02, -4.28, 0.0177, 0.011, 0.15, 0.17, 1.966, -0.05],
    [0.21, 0.0018, 0.010, 0.028, 0.07, 0.43, 0.0036, 0.018, 0.06, 0.11, 0.028, 0.28],
)


def fev():
    table = pd.read_csv(DATA / "fev_children.csv")
    table = table.set_axis(["age", "fev", "height", "male", "smoker"], axis=1)
    return table.assign(height=2.54 * table["height"])


def table_2(bound):
    priors = {"alpha": "Uniform(1, 2)", "beta": "Uniform(-1, 1)", "sigma": "Uniform(0, 2)"}
    priors["mu"] = f"Uniform({-bound}, {bound})"
    return sx.Model("fev", family=BUCKLE, priors=priors).fit(fev(), seed=1, progress=False)


def table_3_model():
    terms = ["Intercept", *FEV_TERMS.split(" + ")]
    priors = {f"{part}.{term}": "Uniform(-10, 10)" for part in ("mu", "sigma") for term in terms}
    priors |= {"alpha": "Uniform(1.5, 2)", "beta": "Uniform(-0.5, 0.5)"}
    return sx.Model(f"fev ~ {FEV_TERMS}", f"sigma ~ {FEV_TERMS}", family=BUCKLE, priors=priors)


def gap(fit, printed):
    """The largest distance from a table's means, in its sds."""
    return (np.abs(fit.summary()["estimate"] - printed[0]) / printed[1]).max()


def standard_errors(family, rng, shape, truth):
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


def rank_p_values(family, curved, n, count):
    """As `calibration.rank_p_values`. A curve gets priors on the garlic paper's parameters."""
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
    y = mean + truth["sigma"] * standard_errors(family, rng, mean.shape, truth)
    model = sx.Model(
        "y" if curved else "y ~ x",
        family=family,
        curve=sx.curves.Gompertz("x") if curved else None,
        priors={name: f"{law}{tuple(at)}" for name, (law, *at) in laws.items()},
    )
    tables = [{"x": x, "y": own} for own in y]
    fits = model.fit_many(tables, seed=1, progress=False)
    names = list(fits[0].summary().index)
    places, ranks = [names.index(name) for name in laws], []
    for fit, values in zip(fits, np.hstack(list(truth.values())), strict=True):
        if fit.status == "ok":
            ranks.append(rank_of_truth(values, reference.draws_of(fit)[places]))
    return uniformity(ranks), 1 - len(ranks) / count


def main(count=600):
    right = True
    if DATA.exists():
        found = {f"Table 2, |mu| < {b}": (gap(table_2(b), TABLE_2[b]), 0.5) for b in TABLE_2}
        found["Table 3"] = gap(table_3_model().fit(fev(), seed=1, progress=False), TABLE_3), 1
        for name, (distance, limit) in found.items():
            print(f"{name}: within {distance:.2f} sds, against a limit of {limit}", flush=True)
            right &= distance < limit
    families = "normal", "logistic", "laplace", "student_t", "stable"
    runs = [(family, True, n) for family in families for n in (4, 16)]
    runs += [(family, False, n) for family in families[1:] for n in (6, 40)]
    for family, curved, n in runs:
        # Few rows leave a stable posterior to the upper rungs, at about a second a fit.
        fits = count // 3 if family == "stable" else count
        p_values, failed = rank_p_values(family, curved, n, fits)
        uniform = p_values.min() > 0.01 / (len(runs) * len(p_values)) and failed < 0.05
        print(
            f"{family:10}{'curve' if curved else 'line':6}n = {n:<3}{fits:5} fits, "
            f"{failed:5.1%} failed, p = {p_values.round(3)}{'' if uniform else '  WRONG'}",
            flush=True,
        )
        right &= uniform
    return right
