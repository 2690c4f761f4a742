"""The garlic paper (Ciencia Rural, 2024): growth curves with four error laws and empirical priors.

Neither its data nor its priors are printed. So the accessions are simulated around its Gompertz
curve, and only the pattern of its Table 1 is judged.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import simplax as sx
from experiments.common import SEED, Run, fit
from experiments.tables import NONE
from experiments.tables.garlic import BAYES_FACTORS, NU, TABLE_1

CURVES = {"logistic": sx.curves.Logistic("day"), "Gompertz": sx.curves.Gompertz("day")}
ERRORS = ["normal", "logistic", "laplace", "student_t"]
NAMES = ["alpha", "log beta", "gamma", "tau", "DIC"]
NU_PRIOR_MEAN, NU_PRIOR_SD = 51, 98 / np.sqrt(12)


def accessions() -> pd.DataFrame:
    """Accession 0 has the printed curve. The spread of the 50 others around it is a guess."""
    rng, (alpha, beta, gamma, tau, _) = np.random.default_rng(SEED), TABLE_1["Gompertz"][0]
    curves = rng.normal([alpha, gamma, np.log(beta) / gamma], [2, 0.007, 3], (51, 3))
    curves[0] = alpha, gamma, np.log(beta) / gamma
    accession, day = np.arange(51).repeat(4), np.tile([60, 90, 120, 150], 51)
    top, rate, turn = curves[accession].T
    weight = rng.normal(top * np.exp(-np.exp(-rate * (day - turn))), tau**-0.5)
    return pd.DataFrame({"accession": accession, "day": day, "weight": weight})


def fits_of(curve, data: pd.DataFrame) -> dict[str, sx.Fit]:
    """Of accession 0 with each of the errors, under priors matched to the other accessions."""
    model = sx.Model("weight", family="normal", curve=curve)
    others = model.fit_many(data, "ml", by="accession", progress=False)
    laws = {"asymptote": "Normal", "rate": "Gamma", "inflection": "Normal"}
    matched = others.empirical_priors(laws | {"sigma": "GammaPrecision"}, leave_out=0)
    fits = {}
    for errors in ERRORS:
        priors = matched | ({} if errors == "normal" else {"sigma": "InverseUniform(0.1, 100)"})
        priors |= {"nu": "Uniform(2, 100)"} if errors == "student_t" else {}
        model = sx.Model("weight", family=errors, curve=curve, priors=priors)
        fits[errors] = fit(model, data.query("accession == 0"))
    return fits


def as_printed(found: sx.Fit, errors: str) -> pd.Series:
    """Posterior means. Four points leave beta so skewed that only its log has a useful one."""
    quantities = {
        "alpha": lambda p: p["asymptote"],
        "log beta": lambda p: p["rate"] * p["inflection"],
        "gamma": lambda p: p["rate"],
        "tau": lambda p: p["sigma"] ** (-2 if errors == "normal" else -1),
    }
    return found.derive(quantities)["estimate"]


def table_1(run: Run) -> None:
    data, days = accessions(), np.linspace(60, 150, 46)
    fits = {name: fits_of(curve, data) for name, curve in CURVES.items()}
    figure = Figure((9, 3.8), layout="constrained")
    for name, axes in zip(CURVES, figure.subplots(1, 2, sharey=True), strict=True):
        normal = fits[name]["normal"].summary().loc["curve.alpha"]
        for (errors, found), printed in zip(fits[name].items(), TABLE_1[name], strict=True):
            case, estimate = f"{name} curve, {errors}", found.summary()["estimate"]
            ours = [*as_printed(found, errors), found.criteria("dic")["value"].item()]
            figures = [printed[0], np.log(printed[1]), *printed[2:]]
            run.record("1", case, NAMES, ours, figures, simulated=True)
            if errors != "normal":
                shift, paper = ours[0] - normal["estimate"], printed[0] - TABLE_1[name][0][0]
                label = "alpha less that of normal errors"
                run.record("1", case, label, shift, paper, within=normal["sd"], simulated=True)
            if errors == "student_t":
                figures = estimate["nu"], NU[name], NU_PRIOR_MEAN
                label, within = "nu, beside its prior mean", NU_PRIOR_SD / 4
                run.record("1", case, label, *figures, within=within, simulated=True)
            axes.plot(days, found.predict({"day": days}, "mu")["estimate"], label=errors)
        axes.plot("day", "weight", "ko", data=data.query("accession == 0"), label="simulated")
        axes.set(title=f"{name.capitalize()} curve", xlabel="Day", ylabel="Dry matter")
        axes.legend(frameon=False)
    run.save("simulated_curves", figure)

    for errors, printed in zip(ERRORS, BAYES_FACTORS, strict=True):
        first, second = (own[errors] for own in fits.values())
        harmonic = np.exp(first.harmonic_mean().log - second.harmonic_mean().log)
        ours = [harmonic, sx.bayes_factor(first, second)["bayes_factor"]]
        names = ["by harmonic means", "by bridge sampling"]
        case = f"Bayes factor of logistic to Gompertz, {errors}"
        run.record("1", case, names, ours, [printed, NONE], simulated=True)


PARTS = (table_1,)
