"""The stable paper (Pesquisa Operacional, 2022), in Buckle's skewness and scale as it is."""

import numpy as np

import simplax as sx
from experiments.common import Run, fit, sample
from experiments.tables.stable import TABLE_1, TABLE_2, TABLE_3, TABLE_5, TABLE_5_SDS

BUCKLE = sx.families.Stable(form="buckle")
COVARIATES = ["height", "age", "male", "smoker"]
UNSIGNED = "The paper's likelihood lacks the sign restriction, and its prior holds mu below 2."
CONFINED = "The printed intercepts are piled against the bounds of their priors."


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
    data = run.data.children().round({"height": 0})
    found = fit(sx.Model(f"log(fev) ~ {' + '.join(COVARIATES)}", family="normal"), data, "ml")
    estimate = found.summary()["estimate"]
    slopes, sigma = estimate.drop("sigma"), estimate["sigma"]
    unbiased = sigma * np.sqrt(found.nobs / (found.nobs - len(slopes)))
    explained = 1 - sigma**2 / np.log(data["fev"]).var(ddof=0)
    names, ours = [*slopes.index, "S", "R squared"], [*slopes, unbiased, explained]
    run.record("1", "", names, ours, TABLE_1, within=1e-4)


def table_2(run: Run) -> None:
    for bound, (*figures, sds) in TABLE_2.items():
        found = fit(constant("fev", bound), run.data.children())
        ours, within = found.summary()["estimate"], np.array(sds) / 2
        run.record("2", f"|mu| < {bound}", ours.index, ours, *figures, within=within, note=UNSIGNED)
        run.save(f"fev_mu_within_{bound}", found.plot.density())


def table_3(run: Run) -> None:
    found = fit(regression("fev", COVARIATES, 10), run.data.children())
    *figures, sds = np.transpose(list(TABLE_3.values()))
    ours = found.summary()["estimate"][list(TABLE_3)]
    run.record("3", "", TABLE_3, ours, *figures, within=sds, note=CONFINED)
    run.save("fev_regression", found.plot.effects(["height", "age"]))


def table_5(run: Run) -> None:
    """HbA1c is not to be had. The printed mu lies outside its stated prior, so ours is wider."""
    found = fit(constant("y", 20), sample(formula="y", family=BUCKLE, n=154, values=TABLE_5))
    summary = found.summary().loc[list(TABLE_5)]
    run.recovery("5", "", summary, list(TABLE_5.values()))
    run.record("5", "sd", TABLE_5, summary["sd"], TABLE_5_SDS, simulated=True)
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
