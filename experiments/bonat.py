"""Bonat, Ribeiro and Zeviani (2015): beta mixed models by likelihood. Each tau^2 is a precision."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import simplax as sx
from experiments.common import NONE, SEED, Run, fit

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
MODEL_4 = [0.40, -0.0723, -0.1325, 0.4703, 94.19, 62.36]
TABLE_1 = [
    [0.35, 53.97],
    [0.45, -0.11, -0.16, 56.80],
    [0.43, -0.09, -0.14, 0.42, 72.86],
    MODEL_4,
    [0.40, -0.07, -0.13, 0.47, 94.19, 62.35],
]
TABLE_1_LOGLIK = {
    "beta": [472.20, 481.51, 526.94, 561.79, 561.80],
    "linear": [470.42, 479.96, 523.85, 558.89, 558.90],
    "nonlinear": [470.42, 479.96, 523.77, 558.96, 558.96],
}
TABLES_2_AND_3 = {
    "error": [0.05, 0.03, 0.03, 0.04, 7.03, 32.00],
    "cloning error": [0.05, 0.03, 0.03, 0.04, 6.98, 32.08],
    "Wald lower": [0.30, -0.13, -0.19, 0.39, 80.49, -0.85],
    "Wald upper": [0.50, -0.02, -0.07, 0.55, 107.84, 124.91],
    "profile lower": [0.29, -0.13, -0.19, 0.39, 81.09, 19.74],
    "profile upper": [0.50, -0.02, -0.07, 0.55, 108.65, 156.48],
}
TABLE_4 = pd.Series(
    [52.91, 54.48, 46.50, 50.82, 54.22, 56.91, 53.83, 49.17, 50.11],
    ["AM", "CE", "DF", "MT", "MS", "PB", "PR", "RO", "RR"],
)
"""The predicted index, in percent, of a large company at an income of 500."""
STATE_LOGITS = logit(TABLE_4 / 100)
INCOME_500 = (STATE_LOGITS.mean() - MODEL_4[0]) / MODEL_4[3]
"""The centred log income at which the states' effects in Table 4 average zero."""


def companies() -> pd.DataFrame:
    """From model 4, with Table 4's states. The mix of sizes and the incomes' spread are guesses."""
    rng, (_, medium, small, slope, phi, _) = np.random.default_rng(SEED), MODEL_4
    sizes = pd.Series({"large": 0, "medium": medium, "small": small})
    state, size = rng.choice(TABLE_4.index, 365), rng.choice(sizes.index, 365)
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
    for number, (formula, printed) in enumerate(zip(LIFE, TABLE_1, strict=True), 1):
        found, case = fit(sx.Model(formula, family="beta"), data, "ml"), f"model {number}"
        ours = as_printed(found).iloc[: len(printed)]
        if number == 4:
            run.recovery("1", case, ours, printed)
        else:
            run.record("1", case, ours.index, ours["estimate"], printed, simulated=True)
        names = [f"loglik, {name}" for name in TABLE_1_LOGLIK]
        ours = [
            found.loglik,
            *(fit(baseline(formula, own), data, "ml").loglik for own in BASELINES),
        ]
        printed = [row[number - 1] for row in TABLE_1_LOGLIK.values()]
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
    for (case, printed), column in zip(TABLES_2_AND_3.items(), columns, strict=True):
        run.record("2" if "error" in case else "3", case, ml.index, column, printed, simulated=True)
    run.save("simulated_profiles", found.plot.profile())

    rows = pd.DataFrame({"state": TABLE_4.index, "size": "large", "income": INCOME_500})
    predicted = 100 * found.predict(rows)[["estimate", "sd"]].set_axis(TABLE_4.index)
    run.recovery("4", "large, income 500", predicted, TABLE_4)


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
TABLE_5 = [
    [1.40, 23.36],
    [1.27, 0.23, 0.15, 24.25],
    [1.14, 0.23, 0.15, 0.21, 0.29, 0.05, 25.78],
    [1.14, 0.24, 0.16, 0.22, 0.31, 0.05, 30.47, 28.97],
    [1.15, 0.24, 0.15, 0.22, 0.32, 0.06, 42.19, 11.19],
    [1.15, 0.24, 0.16, 0.22, 0.32, 0.06, 42.20, 43.54, 15.04],
]
TABLE_5_LOGLIK = {
    "beta": [215.38, 218.90, 224.62, 231.04, 237.08, 238.19],
    "linear": [198.23, 202.12, 208.68, 213.68, 220.39, 225.01],
    "nonlinear": [198.23, 202.12, 208.72, 214.88, 223.12, 223.91],
}
LINEARISED = "The printed figure is that of Lindstrom and Bates's linearisation."
KNOWN_GAPS = {
    ("linear", 6): "The printed figure lies above this model's exact maximum.",
    ("nonlinear", 5): LINEARISED,
    ("nonlinear", 6): LINEARISED,
}


def water(run: Run) -> pd.DataFrame:
    table = run.read("water_quality_parana.csv")
    order = ["upstream", "reservoir", "downstream"]
    return table.assign(location=pd.Categorical(table["location"], order))


def table_5(run: Run) -> None:
    data = water(run)
    for number, (formula, printed) in enumerate(zip(WATER, TABLE_5, strict=True), 1):
        fits = {"beta": fit(sx.Model(formula, family="beta"), data, "ml")}
        fits |= {name: fit(baseline(formula, name), data, "ml") for name in BASELINES}
        ours, case = as_printed(fits["beta"])["estimate"], f"model {number}"
        run.record("5", case, ours.index, ours, printed, within=tolerances(ours, printed))
        for name, found in fits.items():
            printed, note = TABLE_5_LOGLIK[name][number - 1], KNOWN_GAPS.get((name, number), "")
            run.record("5", case, f"loglik, {name}", found.loglik, printed, within=0.05, note=note)


def table_6(run: Run) -> None:
    data, model = water(run), sx.Model(WATER[4], family="beta")
    found, cloned = fit(model, data, "ml"), fit(model, data, CLONING)
    ours, printed = as_printed(cloned), [*TABLE_5[4][:6], 42.30, 10.99]
    within = tolerances(ours["estimate"], printed)
    run.record("6", "cloning", ours.index, ours["estimate"], printed, within=within)
    printed = np.array([0.10, 0.07, 0.07, 0.13, 0.13, 0.13, 5.32, 3.12])
    run.record("6", "cloning error", ours.index, ours["sd"], printed, within=0.05 * printed)
    run.record(
        "6",
        "ML error",
        ours.index,
        as_printed(found)["sd"],
        [0.09, 0.05, 0.01, 0.01, 0.03, 0.01, 4.14, 3.31],
        hessian := np.array([0.099, 0.068, 0.067, 0.131, 0.132, 0.130, 5.31, 3.17]),
        within=0.05 * hessian,
        note="The printed errors come from a faulty Hessian.",
    )
    run.save("water_cloning", cloned.plot.cloning())
    run.save("water_profiles", found.plot.profile())


PARTS = table_1, tables_2_to_4, table_5, table_6
