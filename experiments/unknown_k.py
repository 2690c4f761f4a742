"""Past the thesis: the design of its Table 3 with 100 data sets in each cell, where it has one."""

from matplotlib.figure import Figure

import simplax as sx
from experiments.common import SEED, Run
from experiments.paz3 import FAULTY, PRIORS, UNKNOWN, truth_of
from experiments.tables.paz import DESIGNS

REPLICATES = 100
ESS = 200
"""One fit's P(k) then has an error of at most 0.035, and a cell's mean a tenth of that."""
CELLS = [(name, n) for name, design in DESIGNS.items() for n in design.printed]


def study() -> sx.Study:
    return sx.Study(
        seed=SEED,
        replicates=REPLICATES,
        truth={"formula": "y"},
        scenarios=[truth_of(DESIGNS[name], n) for name, n in CELLS],
        fits={"jump": {"family": UNKNOWN, "priors": PRIORS, "method": sx.MCMC(ess=ESS)}},
    )


def table_3(run: Run) -> None:
    results = study().run(run.out / "study", progress=False)
    components, status = results.components(), results.status()
    figure = Figure((11, 6), layout="constrained")
    panels = dict(zip(DESIGNS, figure.subplots(2, 3, sharey=True).flat, strict=True))
    for row, (name, n) in enumerate(CELLS):
        # Each condition has a row for each k, in the order of the scenarios.
        cell = components.iloc[5 * row : 5 * row + 5].set_index("k")
        design, case = DESIGNS[name], f"{name}, n = {n}"
        k = len(design.mu)
        ours, printed = cell.at[k, "probability"], design.printed[n]
        run.record("3", case, "mean P(true k)", ours, printed, simulated=True, note=FAULTY)
        measures = {
            "its Monte Carlo error": cell.at[k, "probability_mcse"],
            "true k is the likeliest": cell.at[k, "likeliest"],
            "mean P(k < true k)": cell.loc[: k - 1, "probability"].sum(),
            "fits": status.at[row, "done"],
            "failed": status.at[row, "failed"],
        }
        run.record("3", case, measures, list(measures.values()), simulated=True)
        (line,) = panels[name].plot(cell.index, cell["probability"], "o-", label=f"n = {n}")
        panels[name].plot(k, printed, "x", color=line.get_color())
        panels[name].set(title=f"{name}, true k = {k}", xlabel="k", xticks=cell.index)
        panels[name].legend(frameon=False)
    figure.supylabel("Mean P(k); crosses are the printed P(true k)")
    run.save("posterior_of_k", figure)


PARTS = (table_3,)
