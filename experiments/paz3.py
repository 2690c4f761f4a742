"""Paz (2017), chapter 3: mixtures of simplex laws. `unknown_k` repeats Table 3 as a study."""

import simplax as sx
from experiments.common import SEED, Run, fit, sample
from experiments.tables import paz

PRIORS = {"mu": "Uniform(0, 1)", "sigma2": "InverseGamma(2, 0.5)"}
UNKNOWN = sx.Mixture("simplex", range(1, 6))
CHANCES = [f"P(k={k})" for k in range(1, 6)]
FAULTY = "The thesis's acceptance ratio for a split is wrong."
UNLUCKY = {"M6": "One sample's chance miss: table_4_repeated shows how seldom this design has one."}


def truth_of(design: paz.Design, n: int) -> dict:
    return {"family": sx.Mixture("simplex", len(design.mu)), "n": n, "values": design.values}


def eight_points(run: Run) -> None:
    """The sampler of Table 3, on a sample small enough to sum over all its allocations."""
    found = fit(sx.Model("y", family=UNKNOWN, priors=PRIORS), {"y": paz.EIGHT}, sx.MCMC(ess=20_000))
    ours, exact = found.components()["probability"], paz.EIGHT_POSTERIOR
    run.record("3", "eight points", CHANCES, ours, recomputed=exact, within=0.01, simulated=True)


def table_4(run: Run) -> None:
    """The printed means are of other samples, so ours are judged against the truth."""
    for name, design in paz.DESIGNS.items():
        truth = truth_of(design, 1000)
        model = sx.Model("y", family=truth["family"], priors=PRIORS)
        found = fit(model, sample(formula="y", **truth))
        summary, values = found.summary(), list(truth["values"].values())
        names, estimate, sd = summary.index, summary["estimate"], summary["sd"]
        printed, printed_sds = paz.TABLE_4[name], paz.TABLE_4_SDS.get(name)
        run.record("4", f"{name}, another sample", names, estimate, printed, simulated=True)
        run.recovery("4", f"{name}, against the truth", summary, values, UNLUCKY.get(name, ""))
        if printed_sds:
            run.record("4", f"{name}, sd", names, sd, printed_sds, factor=2, simulated=True)
        run.save(f"simulated_{name}", found.plot.density())


def table_4_repeated(run: Run) -> None:
    """One sample can miss by chance, so this counts the misses in 100. Normal errors give 0.27%."""
    for name, design in paz.DESIGNS.items():
        truth = truth_of(design, 1000) | {"formula": "y"}
        study = sx.Study(seed=SEED, replicates=100, truth=truth, fits={"k": {"priors": PRIORS}})
        results = study.run(progress=False)
        rows = results.replicates().query("status == 'ok'")
        errors = (rows["estimate"] - rows["parameter"].map(truth["values"])) / rows["sd"]
        measures = {
            "truths beyond 3 sds": (errors.abs() > 3).mean(),
            "coverage": results.summary()["coverage"].mean(),
            "failed": results.status()["failed"].sum(),
        }
        run.record("4", name, measures, list(measures.values()), simulated=True)


def tables_5_and_6(run: Run) -> None:
    model = sx.Model("hdi", family=UNKNOWN, priors=PRIORS)
    found = fit(model, run.data.municipalities(), sx.MCMC(ess=4000))
    printed, recomputed = paz.TABLE_5, paz.TABLE_5_RECOMPUTED
    ours = found.components()["probability"]
    run.record("5", "", CHANCES, ours, printed, recomputed, within=0.05, note=FAULTY)
    run.save("hdi_unknown_k", found.plot.components())

    two = found.given(k=2)
    ours = two.summary()["estimate"]
    run.record("6", "", ours.index, ours, paz.TABLE_6, within=0.02)
    run.save("hdi_two_components", two.plot.components())


PARTS = eight_points, table_4, table_4_repeated, tables_5_and_6
