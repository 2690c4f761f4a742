"""Paz (2017), chapter 3: mixtures of simplex laws. `unknown_k` repeats Table 3 as a study."""

from typing import NamedTuple

import simplax as sx
from experiments.common import SEED, Run, by_component, fit, sample

PRIORS = {"mu": "Uniform(0, 1)", "sigma2": "InverseGamma(2, 0.5)"}
UNKNOWN = sx.Mixture("simplex", range(1, 6))
CHANCES = [f"P(k={k})" for k in range(1, 6)]
FAULTY = "The thesis's acceptance ratio for a split is wrong."


class Design(NamedTuple):
    mu: list[float]
    sigma2: list[float]
    weight: list[float]
    printed: dict[int, float]
    """Table 3: P(true k) by sample size, from one data set each."""

    def truth(self, n: int) -> dict:
        values = by_component(mu=self.mu, sigma2=self.sigma2, weight=self.weight)
        return {"family": sx.Mixture("simplex", len(self.mu)), "n": n, "values": values}


DESIGNS = {
    "M1": Design([0.34, 0.72], [0.8, 1.5], [0.5, 0.5], {100: 0.687, 500: 0.98, 1000: 0.987}),
    "M2": Design([0.08, 0.4], [2, 1], [0.65, 0.35], {100: 0.853, 500: 0.985, 1000: 0.994}),
    "M3": Design([0.23, 0.58], [1.8, 0.8], [0.3, 0.7], {100: 0.771, 500: 0.984, 1000: 0.988}),
    "M4": Design(
        [0.3, 0.55, 0.8], [0.2, 0.1, 0.2], [0.2, 0.3, 0.5], {300: 0.632, 500: 0.939, 1000: 0.937}
    ),
    "M5": Design(
        [0.15, 0.47, 0.75], [5, 0.2, 0.8], [0.25, 0.45, 0.3], {400: 0.591, 500: 0.816, 1000: 0.867}
    ),
    "M6": Design(
        [0.1, 0.5, 0.9], [6, 0.5, 8], [0.3, 0.5, 0.2], {400: 0.793, 500: 0.898, 1000: 0.952}
    ),
}
# Posterior means of the means, dispersions and weights, and where they are printed their sds.
TABLE_4 = {
    "M1": [0.33, 0.71, 0.69, 1.57, 0.46, 0.54],
    "M2": [0.082, 0.40, 1.99, 0.98, 0.70, 0.30],
    "M3": [0.21, 0.61, 1.86, 0.91, 0.29, 0.71],
    "M4": [0.30, 0.55, 0.80, 0.20, 0.12, 0.18, 0.18, 0.31, 0.51],
    "M5": [0.16, 0.47, 0.76, 5.25, 0.21, 0.77, 0.24, 0.45, 0.31],
    "M6": [0.10, 0.50, 0.89, 7.34, 0.58, 7.50, 0.31, 0.51, 0.18],
}
TABLE_4_SDS = {
    "M1": [0.005, 0.006, 0.061, 0.134, 0.019, 0.016],
    "M2": [0.001, 0.006, 0.118, 0.092, 0.015, 0.015],
    "M3": [0.009, 0.005, 0.239, 0.066, 0.018, 0.018],
}
UNLUCKY = {"M6": "One sample's chance miss: table_4_repeated shows how seldom this design has one."}


def eight_points(run: Run) -> None:
    """The sampler of Table 3, on a sample small enough to sum over all its allocations."""
    data = {"y": [0.10, 0.15, 0.22, 0.48, 0.55, 0.80, 0.86, 0.90]}
    found = fit(sx.Model("y", family=UNKNOWN, priors=PRIORS), data, sx.MCMC(ess=20_000))
    ours, exact = found.components()["probability"], [0.0166, 0.0279, 0.1275, 0.2990, 0.5289]
    run.record("3", "eight points", CHANCES, ours, recomputed=exact, within=0.01, simulated=True)


def table_4(run: Run) -> None:
    """The printed means are of other samples, so ours are judged against the truth."""
    for name, design in DESIGNS.items():
        truth = design.truth(1000)
        model = sx.Model("y", family=truth["family"], priors=PRIORS)
        found = fit(model, sample(formula="y", **truth))
        summary, values = found.summary(), list(truth["values"].values())
        names, estimate, sd = summary.index, summary["estimate"], summary["sd"]
        run.record("4", f"{name}, another sample", names, estimate, TABLE_4[name], simulated=True)
        run.recovery("4", f"{name}, against the truth", summary, values, UNLUCKY.get(name, ""))
        if name in TABLE_4_SDS:
            run.record("4", f"{name}, sd", names, sd, TABLE_4_SDS[name], factor=2, simulated=True)
        run.save(f"simulated_{name}", found.plot.density())


def table_4_repeated(run: Run) -> None:
    """One sample can miss by chance, so this counts the misses in 100. Normal errors give 0.27%."""
    for name, design in DESIGNS.items():
        truth = design.truth(1000) | {"formula": "y"}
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
    found = fit(model, run.municipalities(), sx.MCMC(ess=4000))
    printed, recomputed = [0.073, 0.923, 0.005, 0.0004, 0], [0, 0.31, 0.55, 0.13, 0.02]
    ours = found.components()["probability"]
    run.record("5", "", CHANCES, ours, printed, recomputed, within=0.05, note=FAULTY)
    run.save("hdi_unknown_k", found.plot.components())

    two = found.given(k=2)
    ours = two.summary()["estimate"]
    run.record("6", "", ours.index, ours, [0.59, 0.73, 0.09, 0.21, 0.69, 0.31], within=0.02)
    run.save("hdi_two_components", two.plot.components())


PARTS = eight_points, table_4, table_4_repeated, tables_5_and_6
