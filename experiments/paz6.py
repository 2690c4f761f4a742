"""Paz (2017), chapter 6: L-logistic regressions with group effects, and mixtures of them."""

import numpy as np
import pandas as pd

import simplax as sx
from experiments.common import NONE, SEED, Run, fit

VARIANCE_PRIOR = "GammaPrecision(0.05, 0.05)"
COEFFICIENTS = ["mu.Intercept", "mu.poverty", "phi.Intercept"]
CRITERIA = ["lppd", "eaic", "ebic", "dic"]
STUCK = "The printed state effects are all within 0.0004 of zero, and D is its prior's floor."


def table_17(run: Run) -> None:
    data, priors = run.municipalities(), dict.fromkeys(COEFFICIENTS, "Normal(0, 10)")
    model = sx.Model("hdi ~ poverty", "phi ~ 1", family="llogistic", priors=priors)
    plain = fit(model, data, sx.MCMC(ess=4000))
    summary, printed = plain.summary(interval="hpd"), [1.35, -1.47, 2.77]
    ends = {"estimate": printed, "lower": [1.34, -1.49, 2.73], "upper": [1.36, -1.45, 2.80]}
    for end, figures in ends.items():
        run.record("17", f"no effects, {end}", COEFFICIENTS, summary[end], figures, within=0.02)
    criteria = [5530.48, -11051.84, -11034.44, -11054.81]
    run.record("17", "no effects", CRITERIA, plain.criteria(CRITERIA)["value"], criteria, within=1)

    sd = "mu.sd(Intercept|state)"
    priors |= {sd: VARIANCE_PRIOR}
    model = sx.Model("hdi ~ poverty + (1|state)", "phi ~ 1", family="llogistic", priors=priors)
    ml, bayes = fit(model, data, "ml"), fit(model, data)
    estimate, effects = ml.summary()["estimate"], ml.group_effects()["estimate"]
    names = [*COEFFICIENTS, "D", "loglik", "lowest effect", "highest effect"]
    ours = [*estimate[COEFFICIENTS], estimate[sd] ** 2, ml.loglik, effects.min(), effects.max()]
    figures = [*printed, 0.012, NONE, 0, 0], [1.405, -1.550, 2.860, 0.00239, 5720.6, -0.04, 0.12]
    last_digits = [1e-3, 1e-3, 1e-3, 1e-5, 0.1, 0.01, 0.01]
    run.record("17", "state effects by ML", names, ours, *figures, within=last_digits, note=STUCK)
    ours = [
        *bayes.summary()["estimate"][COEFFICIENTS],
        bayes.derive({"D": lambda p: p[sd] ** 2}).at["D", "estimate"],
        bayes.criteria("dic")["value"].item(),
    ]
    names, printed = [*COEFFICIENTS, "D", "conditional dic"], [*printed, 0.012, -11040.41]
    run.record("17", "state effects by MCMC", names, ours, printed, note=STUCK)
    run.save("state_effects", ml.plot.group_effects())


class Panel:
    """Units seen at times 1, 2, ..., with a value of each coefficient for each component."""

    def __init__(self, units: int, coefficients: dict, weights: list, variance: float) -> None:
        self.units, self.coefficients, self.variance = units, coefficients, variance
        self.weights = np.array(weights)

    def simulate(self, rng: np.random.Generator) -> pd.DataFrame:
        """The response is on the logit scale, as many values would round to 1."""
        unit, time = np.divmod(np.arange(self.units * len(self.weights)), len(self.weights))
        chosen = rng.multinomial(1, self.weights[time]).argmax(axis=1)
        own = {name: np.array(values)[chosen] for name, values in self.coefficients.items()}
        x, t = rng.normal(size=len(unit)), time + 1
        effect = rng.normal(0, self.variance**0.5, self.units)[unit]
        median = own["mu.Intercept"] + own.get("mu.x", 0) * x + own["mu.t"] * t + effect
        y = median + rng.logistic(size=len(unit)) / np.exp(own["phi.Intercept"])
        return pd.DataFrame({"y": y, "x": x, "t": t, "unit": unit})

    def model(self) -> sx.Model:
        active = dict(enumerate((self.weights > 0).sum(axis=1).tolist(), 1))
        priors = dict.fromkeys(self.coefficients, "Normal(0, 10)")
        return sx.Model(
            "y ~ x + t + (1|unit)" if "mu.x" in priors else "y ~ t + (1|unit)",
            "phi ~ 1",
            family=sx.Mixture("llogistic", self.weights.shape[1], active={"t": active}),
            priors=priors | {"mu.sd(Intercept|unit)": VARIANCE_PRIOR},
            response="logit",
        )

    def truth(self) -> pd.Series:
        values = by_name(self.coefficients) | {"mu.sd(Intercept|unit)": self.variance**0.5}
        for (time, component), weight in np.ndenumerate(self.weights):
            if 0 < weight < 1:
                values[f"weight[{component + 1}].t[{time + 1}]"] = weight
        return pd.Series(values)


def by_name(coefficients: dict[str, list]) -> dict:
    return {
        name.replace(".", f"[{component}]."): value
        for name, values in coefficients.items()
        for component, value in enumerate(values, 1)
    }


# A fit numbers exchangeable components by their means, so the printed first two change places.
TABLE_18 = Panel(
    units=100,
    coefficients={
        "mu.Intercept": [-2.5, -1.0, -1.8],
        "mu.x": [1.0, 2.3, 1.6],
        "mu.t": [0.5, 1.0, 1.9],
        "phi.Intercept": [0.2, 0.7, 1.0],
    },
    weights=[
        [0.6, 0.4, 0],
        [0.25, 0.45, 0.3],
        [0.32, 0.35, 0.33],
        [0.2, 0.4, 0.4],
        [0.5, 0.5, 0],
        [0.7, 0.3, 0],
    ],
    variance=1,
)
TABLE_18_WIDTHS = {
    "mu.Intercept": [0.81, 0.59, 1.18],
    "mu.x": [0.36, 0.28, 0.31],
    "mu.t": [0.19, 0.14, 0.36],
    "phi.Intercept": [0.22, 0.29, 0.42],
}
UNCODED = "The thesis does not give its times. With 1 to 6, Fisher's information confirms ours."
SAMPLES = 10
TABLE_19 = Panel(
    units=75,
    coefficients={
        "mu.Intercept": [-1.79, -2.81],
        "mu.t": [0.35, 0.65],
        "phi.Intercept": [1.48, 1.43],
    },
    weights=[[1, 0], *[[0.026, 0.974]] * 3, [1, 0]],
    variance=0.043,
)


def table_18(run: Run) -> None:
    """The thesis has one sample. Its widths stand beside the medians of ours."""
    rng, truth = np.random.default_rng(SEED), TABLE_18.truth()
    samples = [TABLE_18.simulate(rng) for _ in range(SAMPLES)]
    fits = TABLE_18.model().fit_many(samples, sx.MCMC(ess=400), seed=SEED, progress=False)
    table = fits.summary(interval="hpd").query("status == 'ok'").set_index("parameter")
    covered = truth[table.index].between(table["lower"], table["upper"])
    error = np.sqrt(0.95 * 0.05 / len(covered))
    run.record("18", "", "coverage", covered.mean(), NONE, 0.95, within=3 * error, simulated=True)
    run.record("18", "", f"failed of {SAMPLES}", (fits.status != "ok").sum(), simulated=True)

    sd = table.loc["mu.sd(Intercept|unit)"]
    widths = (table["upper"] - table["lower"]).groupby("parameter").median()
    widths["D"] = (sd["upper"] ** 2 - sd["lower"] ** 2).median()
    for name, printed in (by_name(TABLE_18_WIDTHS) | {"D": 0.67}).items():
        # The widths for x and for D hardly depend on how the times are coded.
        note = "" if name.endswith((".x", "D")) else UNCODED
        run.record(
            "18", "width", name, widths[name], printed, factor=1.5, simulated=True, note=note
        )


def table_19(run: Run) -> None:
    """The votes are not to be had, so they are simulated from the printed estimates."""
    data, truth = TABLE_19.simulate(np.random.default_rng(SEED)), TABLE_19.truth()
    found = fit(TABLE_19.model(), data, sx.MCMC(ess=400))
    run.recovery("19", "", found.summary().loc[truth.index], truth)


PARTS = table_17, table_18, table_19
