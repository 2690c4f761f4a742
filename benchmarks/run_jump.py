"""Reversible jump beside the thesis's sweep in the same engine, each for a fixed time."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import simplax as sx
from benchmarks import clock, workloads
from simplax import runtime
from simplax.diagnostics import summarize
from simplax.formula.datasets import Datasets
from simplax.inference.rung import Job
from simplax.mixture.chains import Gibbs
from simplax.outcomes import Outcomes

DATA, SECONDS = Path("../shared/data"), 25
if not DATA.exists():
    print(f"Reversible jump is left out. It needs {DATA}.")
    sys.exit()


def measure(name, model, y, rung):
    """The draws of k after warm-up, and their ESS a second."""
    datasets = Datasets.code(model._specification, pd.DataFrame({"y": y}), np.array([len(y)]))
    outcomes = Outcomes(datasets, sx.MCMC(), np.zeros(1, np.uint64))
    targets = next(outcomes.targets(np.zeros(1, int)))[1]
    (chunk,) = runtime.chunks(targets)
    chains = rung.warm_up(
        Job(chunk.load(targets), chunk.active, None, chunk.select(outcomes.streams), 4)
    )
    blocks, sweeps, seconds = [], 0, 0.0
    while seconds < SECONDS:
        thin = chains.thin[0]
        block, cost = clock.timed(chains.advance, chunk.active)
        blocks.append(block[0, 0])
        sweeps, seconds = sweeps + thin * blocks[-1].size, seconds + cost
    k = np.hstack(blocks)
    rate = summarize(k).ess_bulk / seconds
    print(f"| {name} | {sweeps / seconds:,.0f} | {rate:,.0f} |")
    return k, rate


hdi = pd.read_csv(DATA / "brazil_municipal_hdi.csv").query(
    "year == 2010 and (region == 'Northeast' or state == 'SP')"
)["hdi"]
galaxy = pd.read_csv(DATA / "galaxy_velocities.csv").iloc[:, 0]
simplex = sx.Model("y", family=sx.Mixture("simplex", range(1, 6)), priors=workloads.W5_PRIORS)
normal = sx.Model("y", family=sx.Mixture("normal", range(1, 31)))
print("| Unknown k | Sweeps a second | ESS of k a second |\n|---|--:|--:|")
k, ours = measure("HDI, kmax = 5", simplex, hdi, Gibbs())
_, theirs = measure("The same, split and merge alone", simplex, hdi, Gibbs(leaps=()))
measure("Galaxies, kmax = 30", normal, galaxy, Gibbs())
measure("The same, split and merge alone", normal, galaxy, Gibbs(leaps=()))
# The first chain starts at the largest k, and the last at the smallest.
shares = (k[[0, -1], :, None] == np.arange(1, 6)).mean(axis=1)
print(
    f"\nOn the HDI data that is {ours / theirs:.0f}x (target 10x). The chains from k = 5 and k = 1 "
    f"differ in P(k) by at most {np.abs(shares[0] - shares[1]).max():.3f} (target 0.02)."
)
