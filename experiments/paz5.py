"""Paz (2017), chapter 5: the L-logistic law, whose median m and shape b are mu and phi here."""

import itertools

import jax
import numpy as np
from matplotlib.figure import Figure

import simplax as sx
from experiments.common import SEED, Run, fit, sample, vague_regression
from experiments.tables import NONE, paz
from experiments.tables.paz import CRITERIA

SHAPE_PRIORS = {
    "A": "Gamma(0.001, 0.001)",
    "B": "SquaredUniform(0, 100)",
    "C": "LogStudentT(10, 0, 2)",
    "D": "Gamma(2.5, 1)",
    "E": "Gamma(50, 1)",
}
PRIORS = {"mu": "Uniform(0, 1)", "phi": SHAPE_PRIORS["A"]}
PRECISE = sx.MCMC(ess=20_000)
REUSED = "Every printed bias is as large as its RMSE, so one data set was reused."


def table_10(run: Run) -> None:
    figure, y = Figure((6, 4), layout="constrained"), np.linspace(0.01, 0.99, 197)
    axes = figure.subplots()
    for (m, b), recomputed in paz.TABLE_10.items():
        with jax.enable_x64(True):
            law = sx.distributions.LLogistic(m, float(b))
            ours, density = [law.mean, law.moment(2), law.variance], np.exp(law.log_prob(y))
        case, names = f"m = {m}, b = {b}", ["E[Y]", "E[Y^2]", "Var"]
        run.record("10", case, names, ours, recomputed=recomputed, within=1e-5)
        axes.plot(y, density, label=case)
    axes.set(xlabel="y", ylabel="Density")
    axes.legend(frameon=False, ncols=2, loc="upper center").set_in_layout(False)
    axes.set_ylim(0, 6.5)
    run.save("densities", figure)


def table_11(run: Run) -> None:
    """The thesis has one sample in each cell, and these are means over 100."""
    results = sx.Study(
        seed=SEED,
        replicates=100,
        truth={"formula": "y", "family": "llogistic", "n": 100},
        grid={"mu": [0.2, 0.5, 0.9], "phi": [0.5, 1, 5]},
        fits={name: {"priors": PRIORS | {"phi": law}} for name, law in SHAPE_PRIORS.items()},
    ).run(progress=False)
    shapes = results.summary().query("parameter == 'phi'")
    means = shapes.pivot(index=["mu", "phi"], columns="fit", values="mean")
    printed, recomputed = {0.5: 0.78 / 0.58, 5: 7.51 / 5.77}, {0.5: 1.34, 5: 1.30}
    for (m, b), mean in means.iterrows():
        case, ratio = f"m = {m}, b = {b}", mean / mean["A"]
        run.record("11", case, [f"b, prior {name}" for name in mean.index], mean, simulated=True)
        figures = [1, printed.get(b, NONE)], [NONE, recomputed.get(b, NONE)]
        names = ["C over A", "E over A"]
        run.record("11", case, names, ratio[["C", "E"]], *figures, within=0.05, simulated=True)

    data = sample(formula="y", family="llogistic", n=100, values={"mu": 0.2, "phi": 0.5})
    found = fit(sx.Model("y", family="llogistic", priors=PRIORS), data)
    gap, note = np.diff(found.criteria(["eaic", "ebic"])["value"]), "It must be 2 (log 100 - 2)."
    run.record(
        "appendix", "", "EBIC - EAIC", gap, 88.1, 5.2, within=0.05, simulated=True, note=note
    )


def table_12(run: Run) -> None:
    """The tolerance is four errors of the difference of two simulations, plus the rounding."""
    results = sx.Study(
        seed=SEED,
        replicates=1000,
        truth={"formula": "y", "family": "llogistic"},
        grid={"n": [50, 100, 500], "mu": [0.2, 0.5, 0.9], "phi": [0.3, 0.5, 1, 2, 4]},
        fits={"bayes": {"priors": PRIORS}},
    ).run(progress=False)
    for row in results.summary().itertuples():
        recomputed = paz.table_12(row.n, row.mu, row.phi, row.parameter)
        errors = np.hypot([row.bias_mcse, row.rmse_mcse], recomputed.errors)
        quoted = (row.n, row.mu, row.phi, row.parameter) == (50, 0.5, 0.5, "mu")
        run.record(
            "12",
            f"n = {row.n}, m = {row.mu}, b = {row.phi}",
            [f"bias of {row.parameter}", f"RMSE of {row.parameter}"],
            [row.bias, row.rmse],
            [-0.13, 0.13] if quoted else NONE,
            recomputed.figures,
            within=4 * errors + recomputed.rounding,
            simulated=True,
            note=REUSED if quoted else "",
        )
    failed = results.status()["failed"].sum()
    run.record("12", "", "failed fits", failed, recomputed=0, within=0, simulated=True)
    run.save("recovery", results.plot())


def table_13(run: Run) -> None:
    truth = {"formula": "y", "family": "beta", "values": {"mu": 0.2}}
    names = ["beta bias", "beta RMSE", "L-logistic bias", "L-logistic RMSE"]
    for method, sizes, criteria in (("mcmc", [50, 100, 200], CRITERIA), ("ml", [100], ["loglik"])):
        beta = {"method": method} | ({"priors": PRIORS} if method == "mcmc" else {})
        grid = {"n": sizes, "phi": [10, 30], "contamination.share": [0.02, 0.05, 0.08]}
        results = sx.Study(
            seed=SEED,
            replicates=100,
            truth=truth | {"contamination": {"from": "Uniform(0.999, 1)"}},
            grid=grid,
            fits={"beta": beta, "robust": beta | {"family": "llogistic", "targets": {"mu": "mu"}}},
            criteria=criteria,
        ).run(progress=False)
        errors = results.summary().query("parameter == 'mu'").groupby(list(grid))
        chosen = results.selection().query("fit == 'robust'").groupby(list(grid))
        for cell in itertools.product(*grid.values()):
            n, phi, share = cell
            case = f"{method}, n = {n}, phi = {phi}, {share:.0%}"
            ours = errors.get_group(cell)[["bias", "rmse"]]
            figures = {"recomputed": paz.TABLE_13_BY_ML[phi, share]}
            if method == "mcmc":
                figures = {"printed": paz.TABLE_13.get((phi, share), NONE) if n == 100 else NONE}
            run.record("13", case, names, ours, **figures, within=0.01, simulated=True)
            for row in chosen.get_group(cell).itertuples():
                # The printed column for DIC, 3.9 to 5.4, is not a proportion.
                always = {"dic": {}, "loglik": {"recomputed": 1}}.get(row.criterion, {"printed": 1})
                name = f"{row.criterion} picks L-logistic"
                run.record("13", case, name, row.rate, **always, within=0.01, simulated=True)


def table_14(run: Run) -> None:
    alagoas = run.data.municipalities().query("state == 'AL'")
    names = [f"{name}{end}" for name in ("mu", "phi") for end in ("", " lower", " upper")]
    for family, (printed, criteria) in paz.TABLE_14.items():
        found = fit(sx.Model("child_poverty", family=family, priors=PRIORS), alagoas, PRECISE)
        ours = found.summary(interval="hpd")[["estimate", "lower", "upper"]]
        run.record("14", family, names, ours, printed, within=0.02 * np.array(printed))
        run.record("14", family, CRITERIA, found.criteria(CRITERIA)["value"], criteria, within=0.5)
        run.save(f"alagoas_{family}", found.plot.density())
        run.save(f"alagoas_{family}_order_statistics", found.plot.order_statistics())


def anxiety_model(name: str) -> sx.Model:
    family = "llogistic" if name[0] == "L" else "beta"
    return vague_regression("anxiety", "stress", "phi", int(name[1]), family)


def tables_15_and_16(run: Run) -> None:
    data = run.data.anxiety()
    for name, (printed, maximum) in paz.TABLE_16.items():
        model = anxiety_model(name)
        found, (criteria, (dic, elpd)) = fit(model, data, PRECISE), paz.TABLE_15[name]
        ours = found.criteria([*CRITERIA, "elpd_waic"])["value"]
        recomputed = [NONE, NONE, NONE, dic, elpd]
        run.record("15", name, ours.index, ours, [*criteria, NONE], recomputed, within=0.3)

        summary, ml = found.summary(interval="hpd"), fit(model, data, "ml")
        run.record("16", name, summary.index, summary["estimate"], printed, within=0.05)
        names, ours = [*summary.index, "loglik"], [*ml.summary()["estimate"], ml.loglik]
        run.record("16", f"{name} by ML", names, ours, recomputed=maximum, within=0.002)
        if name == "L3":
            for end, figures in paz.HPD_L3.items():
                run.record("16", f"L3, HPD {end}", summary.index, summary[end], figures)
        if name[1] == "3":
            run.save(f"anxiety_{name}", found.plot())


PARTS = table_10, table_11, table_12, table_13, table_14, tables_15_and_16
