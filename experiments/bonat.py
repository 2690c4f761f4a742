"""Bonat, Ribeiro and Zeviani (2015): beta mixed models by likelihood. Each tau^2 is a precision."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import simplax as sx
from experiments.common import SEED, Run, fit
from experiments.tables import NONE, bonat

BASELINES = {"linear": "identity", "nonlinear": "logit"}
CLONING = sx.DataCloning([1, 10, 50], ess=10_000)


def as_printed(found: sx.Fit) -> pd.DataFrame:
    """The summary with each sd as a precision, whose error is by the delta method."""
    table = found.summary()[["estimate", "sd"]].copy()
    sds = table.index.str.contains(".sd(", regex=False)
    estimate, error = table[sds].to_numpy().T
    table.loc[sds] = np.column_stack([estimate**-2, 2 * error / estimate**3])
    return table.rename(lambda name: name.replace("mu.sd(", "tau^2("))


def tolerances(estimate: pd.Series, target) -> np.ndarray:
    """0.01 for a coefficient, and 2% for phi and the precisions."""
    return np.where(estimate.index.str.startswith("mu."), 0.01, 0.02 * np.abs(target))


def baseline(formula: str, name: str) -> sx.Model:
    return sx.Model(formula, family="normal", links={"mu": BASELINES[name]})


# The workers' quality of life (IQVT). The data are not to be had, so they are simulated.

LIFE = [
    "y ~ 1",
    "y ~ size",
    "y ~ size + income",
    "y ~ size + income + (1|state)",
    "y ~ size + income + (1 + income|state)",
]
STATE_LOGITS = logit(bonat.TABLE_4 / 100)
INCOME_500 = (STATE_LOGITS.mean() - bonat.MODEL_4[0]) / bonat.MODEL_4[3]
"""The centred log income at which the states' effects in Table 4 average zero."""


def companies() -> pd.DataFrame:
    """From model 4, with Table 4's states. The mix of sizes and the incomes' spread are guesses."""
    rng, (_, medium, small, slope, phi, _) = np.random.default_rng(SEED), bonat.MODEL_4
    sizes = pd.Series({"large": 0, "medium": medium, "small": small})
    state, size = rng.choice(bonat.TABLE_4.index, 365), rng.choice(sizes.index, 365)
    income = rng.normal(0, 0.3, 365)
    shift = sizes[size].to_numpy() + slope * (income - INCOME_500)
    mu = expit(STATE_LOGITS[state].to_numpy() + shift)
    y = rng.beta(mu * phi, (1 - mu) * phi)
    return pd.DataFrame({"y": y, "size": size, "income": income, "state": state})


def table_1(run: Run) -> None:
    """Only model 4 is judged, as the others' figures depend on the real covariates.

    The slopes of model 5 do not vary, so its fits warn of a boundary.
    """
    data = companies()
    for number, (formula, printed) in enumerate(zip(LIFE, bonat.TABLE_1, strict=True), 1):
        found, case = fit(sx.Model(formula, family="beta"), data, "ml"), f"model {number}"
        ours = as_printed(found).iloc[: len(printed)]
        if number == 4:
            run.recovery("1", case, ours, printed)
        else:
            run.record("1", case, ours.index, ours["estimate"], printed, simulated=True)
        names = [f"loglik, {name}" for name in bonat.TABLE_1_LOGLIK]
        baselines = [fit(baseline(formula, name), data, "ml") for name in BASELINES]
        ours = [each.loglik for each in (found, *baselines)]
        printed = [row[number - 1] for row in bonat.TABLE_1_LOGLIK.values()]
        run.record("1", case, names, ours, printed, simulated=True)


def tables_2_to_4(run: Run) -> None:
    data, model = companies(), sx.Model(LIFE[3], family="beta")
    found = fit(model, data, "ml")
    ml, cloned = as_printed(found), as_printed(fit(model, data, CLONING))
    ours, target = cloned["estimate"], ml["estimate"]
    case, within = "cloning against our ML", tolerances(target, target)
    run.record("2", case, ml.index, ours, NONE, target, within=within, simulated=True)

    profile = found.summary(interval="profile")[["lower", "upper"]].to_numpy(copy=True)
    profile[-1] = profile[-1, ::-1] ** -2
    wald = [ours + sign * 1.96 * cloned["sd"] for sign in (-1, 1)]
    columns = [ml["sd"], cloned["sd"], *wald, *profile.T]
    for (case, printed), column in zip(bonat.TABLES_2_AND_3.items(), columns, strict=True):
        run.record("2" if "error" in case else "3", case, ml.index, column, printed, simulated=True)
    run.save("simulated_profiles", found.plot.profile())

    rows = pd.DataFrame({"state": bonat.TABLE_4.index, "size": "large", "income": INCOME_500})
    predicted = 100 * found.predict(rows)[["estimate", "sd"]].set_axis(bonat.TABLE_4.index)
    run.recovery("4", "large, income 500", predicted, bonat.TABLE_4)


# Water quality (IQA).

FIXED = "water_quality_index ~ location + C(quarter)"
WATER = [
    "water_quality_index ~ 1",
    "water_quality_index ~ location",
    FIXED,
    f"{FIXED} + (1|power_plant)",
    f"{FIXED} + (1|power_plant:quarter)",
    f"{FIXED} + (1|power_plant/quarter)",
]
FAULTY = "The printed errors come from a faulty Hessian."
LINEARISED = "The printed figure is that of Lindstrom and Bates's linearisation."
KNOWN_GAPS = {
    ("linear", 6): "The printed figure lies above this model's exact maximum.",
    ("nonlinear", 5): LINEARISED,
    ("nonlinear", 6): LINEARISED,
}


def table_5(run: Run) -> None:
    data = run.data.water()
    for number, (formula, printed) in enumerate(zip(WATER, bonat.TABLE_5, strict=True), 1):
        fits = {"beta": fit(sx.Model(formula, family="beta"), data, "ml")}
        fits |= {name: fit(baseline(formula, name), data, "ml") for name in BASELINES}
        ours, case = as_printed(fits["beta"])["estimate"], f"model {number}"
        run.record("5", case, ours.index, ours, printed, within=tolerances(ours, printed))
        for name, found in fits.items():
            printed = bonat.TABLE_5_LOGLIK[name][number - 1]
            note = KNOWN_GAPS.get((name, number), "")
            run.record("5", case, f"loglik, {name}", found.loglik, printed, within=0.05, note=note)


def table_6(run: Run) -> None:
    data, model = run.data.water(), sx.Model(WATER[4], family="beta")
    found, cloned = fit(model, data, "ml"), fit(model, data, CLONING)
    ours, printed = as_printed(cloned), bonat.TABLE_6
    within = tolerances(ours["estimate"], printed)
    run.record("6", "cloning", ours.index, ours["estimate"], printed, within=within)
    printed = np.array(bonat.TABLE_6_CLONING_ERRORS)
    run.record("6", "cloning error", ours.index, ours["sd"], printed, within=0.05 * printed)
    errors, recomputed = as_printed(found)["sd"], np.array(bonat.TABLE_6_ML_ERRORS_RECOMPUTED)
    figures = errors, bonat.TABLE_6_ML_ERRORS, recomputed
    run.record("6", "ML error", ours.index, *figures, within=0.05 * recomputed, note=FAULTY)
    run.save("water_cloning", cloned.plot.cloning())
    run.save("water_profiles", found.plot.profile())


PARTS = table_1, tables_2_to_4, table_5, table_6
