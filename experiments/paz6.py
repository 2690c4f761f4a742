"""Paz (2017), chapter 6: L-logistic regressions with group effects, and mixtures of them."""

import numpy as np
import pandas as pd

import simplax as sx
from experiments.common import SEED, Run, fit
from experiments.tables import NONE, paz

VARIANCE_PRIOR = "GammaPrecision(0.05, 0.05)"
COEFFICIENTS = ["mu.Intercept", "mu.poverty", "phi.Intercept"]
STUCK = "The printed state effects are all within 0.0004 of zero, and D is its prior's floor."
UNCODED = "The thesis does not give its times. With 1 to 6, Fisher's information confirms ours."
SAMPLES = 10


def table_17(run: Run) -> None:
    data, priors = run.data.municipalities(), dict.fromkeys(COEFFICIENTS, "Normal(0, 10)")
    model = sx.Model("hdi ~ poverty", "phi ~ 1", family="llogistic", priors=priors)
    plain = fit(model, data, sx.MCMC(ess=4000))
    summary, printed = plain.summary(interval="hpd"), paz.TABLE_17["estimate"]
    for end, figures in paz.TABLE_17.items():
        run.record("17", f"no effects, {end}", COEFFICIENTS, summary[end], figures, within=0.02)
    ours = plain.criteria(paz.CRITERIA)["value"]
    run.record("17", "no effects", paz.CRITERIA, ours, paz.TABLE_17_CRITERIA, within=1)

    sd = "mu.sd(Intercept|state)"
    priors |= {sd: VARIANCE_PRIOR}
    model = sx.Model("hdi ~ poverty + (1|state)", "phi ~ 1", family="llogistic", priors=priors)
    ml, bayes = fit(model, data, "ml"), fit(model, data)
    estimate, effects = ml.summary()["estimate"], ml.group_effects()["estimate"]
    names = [*COEFFICIENTS, "D", "loglik", "lowest effect", "highest effect"]
    ours = [*estimate[COEFFICIENTS], estimate[sd] ** 2, ml.loglik, effects.min(), effects.max()]
    figures = [*printed, 0.012, NONE, 0, 0], paz.TABLE_17_BY_ML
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


def simulate(panel: paz.Panel, rng: np.random.Generator) -> pd.DataFrame:
    """The response is on the logit scale, as many values would round to 1."""
    unit, time = np.divmod(np.arange(panel.units * len(panel.weights)), len(panel.weights))
    chosen = rng.multinomial(1, panel.weights[time]).argmax(axis=1)
    own = {name: np.array(values)[chosen] for name, values in panel.coefficients.items()}
    x, t = rng.normal(size=len(unit)), time + 1
    effect = rng.normal(0, panel.variance**0.5, panel.units)[unit]
    median = own["mu.Intercept"] + own.get("mu.x", 0) * x + own["mu.t"] * t + effect
    y = median + rng.logistic(size=len(unit)) / np.exp(own["phi.Intercept"])
    return pd.DataFrame({"y": y, "x": x, "t": t, "unit": unit})


def panel_model(panel: paz.Panel) -> sx.Model:
    active = dict(enumerate((panel.weights > 0).sum(axis=1).tolist(), 1))
    priors = dict.fromkeys(panel.coefficients, "Normal(0, 10)")
    return sx.Model(
        "y ~ x + t + (1|unit)" if "mu.x" in priors else "y ~ t + (1|unit)",
        "phi ~ 1",
        family=sx.Mixture("llogistic", panel.weights.shape[1], active={"t": active}),
        priors=priors | {"mu.sd(Intercept|unit)": VARIANCE_PRIOR},
        response="logit",
    )


def table_18(run: Run) -> None:
    """The thesis has one sample. Its widths stand beside the medians of ours."""
    rng, truth = np.random.default_rng(SEED), pd.Series(paz.TABLE_18.values)
    samples = [simulate(paz.TABLE_18, rng) for _ in range(SAMPLES)]
    model = panel_model(paz.TABLE_18)
    fits = model.fit_many(samples, sx.MCMC(ess=400), seed=SEED, progress=False)
    table = fits.summary(interval="hpd").query("status == 'ok'").set_index("parameter")
    covered = truth[table.index].between(table["lower"], table["upper"])
    error = np.sqrt(0.95 * 0.05 / len(covered))
    run.record("18", "", "coverage", covered.mean(), NONE, 0.95, within=3 * error, simulated=True)
    run.record("18", "", f"failed of {SAMPLES}", (fits.status != "ok").sum(), simulated=True)

    sd = table.loc["mu.sd(Intercept|unit)"]
    widths = (table["upper"] - table["lower"]).groupby("parameter").median()
    widths["D"] = (sd["upper"] ** 2 - sd["lower"] ** 2).median()
    printed_widths = paz.by_component(paz.TABLE_18_WIDTHS) | {"D": paz.TABLE_18_VARIANCE_WIDTH}
    for name, printed in printed_widths.items():
        # The widths for x and for D hardly depend on how the times are coded.
        note = "" if name.endswith((".x", "D")) else UNCODED
        run.record(
            "18", "width", name, widths[name], printed, factor=1.5, simulated=True, note=note
        )


def table_19(run: Run) -> None:
    """The votes are not to be had, so they are simulated from the printed estimates."""
    data, truth = (
        simulate(paz.TABLE_19, np.random.default_rng(SEED)),
        pd.Series(paz.TABLE_19.values),
    )
    found = fit(panel_model(paz.TABLE_19), data, sx.MCMC(ess=400))
    run.recovery("19", "", found.summary().loc[truth.index], truth)


PARTS = table_17, table_18, table_19
