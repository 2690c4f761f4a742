"""The stable paper (Pesquisa Operacional, 2022), in Buckle's skewness and scale as it is."""

import numpy as np
import pandas as pd

import simplax as sx
from experiments.common import NONE, Run, fit, sample

BUCKLE = sx.families.Stable(form="buckle")
COVARIATES = ["height", "age", "male", "smoker"]
UNSIGNED = "The paper's likelihood lacks the sign restriction, and its prior holds mu below 2."
CONFINED = "The printed intercepts are piled against the bounds of their priors."


def children(run: Run) -> pd.DataFrame:
    table = run.read("fev_children.csv").rename(columns={"age_years": "age", "fev_litres": "fev"})
    return table.assign(height=2.54 * table["height_inches"])


def constant(response: str, bound: float) -> sx.Model:
    priors = {"alpha": "Uniform(1, 2)", "beta": "Uniform(-1, 1)", "sigma": "Uniform(0, 2)"}
    return sx.Model(response, family=BUCKLE, priors=priors | {"mu": f"Uniform({-bound}, {bound})"})


def regression(response: str, covariates: list[str], bound: float) -> sx.Model:
    terms, side = ["Intercept", *covariates], " + ".join(covariates)
    names = [f"{part}.{term}" for part in ("mu", "sigma") for term in terms]
    priors = dict.fromkeys(names, f"Uniform({-bound}, {bound})")
    priors |= {"alpha": "Uniform(1.5, 2)", "beta": "Uniform(-0.5, 0.5)"}
    return sx.Model(f"{response} ~ {side}", f"sigma ~ {side}", family=BUCKLE, priors=priors)


def table_1(run: Run) -> None:
    """Least squares, which matches only with heights rounded to whole centimetres."""
    data = children(run).round({"height": 0})
    found = fit(sx.Model(f"log(fev) ~ {' + '.join(COVARIATES)}", family="normal"), data, "ml")
    estimate = found.summary()["estimate"]
    slopes, sigma = estimate.drop("sigma"), estimate["sigma"]
    unbiased = sigma * np.sqrt(found.nobs / (found.nobs - len(slopes)))
    explained = 1 - sigma**2 / np.log(data["fev"]).var(ddof=0)
    names, ours = [*slopes.index, "S", "R squared"], [*slopes, unbiased, explained]
    printed = [-1.9414, 0.016819, 0.02363, 0.0288, -0.0471, 0.145882, 0.8096]
    run.record("1", "", names, ours, printed, within=1e-4)


# By the bound on mu: the printed means of mu, sigma, alpha and beta, and the recomputed with sds.
TABLE_2 = {
    2: ([1.997, 0.739, 1.912, -0.076], [1.987, 0.769, 1.29, 0.68], [0.014, 0.028, 0.05, 0.04]),
    10: (NONE, [2.692, 0.575, 1.754, -0.95], [0.043, 0.018, 0.054, 0.05]),
}


def table_2(run: Run) -> None:
    for bound, (*figures, sds) in TABLE_2.items():
        found = fit(constant("fev", bound), children(run))
        ours, within = found.summary()["estimate"], np.array(sds) / 2
        run.record("2", f"|mu| < {bound}", ours.index, ours, *figures, within=within, note=UNSIGNED)
        run.save(f"fev_mu_within_{bound}", found.plot.density())


# The printed mean, and the recomputed mean and sd with each coefficient within 10 of zero.
TABLE_3 = {
    "mu.Intercept": (2.015, -3.73, 0.21),
    "mu.height": (-0.0119, 0.0372, 0.0018),
    "mu.age": (0.2394, 0.053, 0.010),
    "mu.male": (0.2355, 0.088, 0.028),
    "mu.smoker": (0.0499, -0.02, 0.07),
    "sigma.Intercept": (-0.8975, -4.28, 0.43),
    "sigma.height": (-0.0066, 0.0177, 0.0036),
    "sigma.age": (0.0854, 0.011, 0.018),
    "sigma.male": (0.3526, 0.15, 0.06),
    "sigma.smoker": (0.1683, 0.17, 0.11),
    "alpha": (1.975, 1.966, 0.028),
    "beta": (-0.014, -0.05, 0.28),
}


def table_3(run: Run) -> None:
    found = fit(regression("fev", COVARIATES, 10), children(run))
    *figures, sds = np.transpose(list(TABLE_3.values()))
    ours = found.summary()["estimate"][list(TABLE_3)]
    run.record("3", "", TABLE_3, ours, *figures, within=sds, note=CONFINED)
    run.save("fev_regression", found.plot.effects(["height", "age"]))


def table_5(run: Run) -> None:
    """HbA1c is not to be had. The printed mu lies outside its stated prior, so ours is wider."""
    values = {"mu": 8.791, "sigma": 1.393, "alpha": 1.65, "beta": -0.23}
    found = fit(constant("y", 20), sample(formula="y", family=BUCKLE, n=154, values=values))
    summary = found.summary().loc[list(values)]
    run.recovery("5", "", summary, list(values.values()))
    run.record("5", "sd", values, summary["sd"], [0.173, 0.103, 0.14, 0.70], simulated=True)
    run.save("simulated_hba1c", found.plot.density())


def table_6(run: Run) -> None:
    """Only the four of nine covariates whose intervals exclude zero. Their spreads are guesses."""
    spreads = {"duration": 100, "knowledge": 2.5, "bmi": 5, "age": 10}
    values = {f"{part}.{term}": 0.0 for part in ("mu", "sigma") for term in ("Intercept", *spreads)}
    values |= {"mu.Intercept": 8.92, "mu.duration": 0.0021, "mu.knowledge": -0.1468}
    values |= {"mu.bmi": 0.0734, "sigma.Intercept": 0.192, "sigma.age": 0.0157}
    values |= {"alpha": 1.82, "beta": 0.02}
    side = " + ".join(spreads)
    data = sample(
        formula=[f"y ~ {side}", f"sigma ~ {side}"],
        family=BUCKLE,
        n=154,
        values=values,
        covariates={name: f"Normal(0, {sd})" for name, sd in spreads.items()},
    )
    summary = fit(regression("y", list(spreads), 20), data).summary()
    printed = {name: value for name, value in values.items() if value}
    run.recovery("6", "", summary.loc[list(printed)], list(printed.values()))


PARTS = table_1, table_2, table_3, table_5, table_6
