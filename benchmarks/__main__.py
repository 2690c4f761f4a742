"""Time simplax and its tuned peers side by side. Each runs in its own process, on one pinned core.

On an accelerator the peer is vmapped NumPyro on the same device, and times are wall seconds.
"""

import argparse
import itertools
import json
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.everything import commands, families, steps, structures
from benchmarks.processes import CORES, DEVICE, DEVICE_NAME, LEVY, OURS, PEERS, RSCRIPT, run

WATER = Path("../shared/data/water_quality_parana.csv")


def compare(workload, method, count, target, peers, own=None, python=PEERS):
    """One row for each peer, after checking that it found what simplax did."""

    def measure(python, runner, *arguments):
        # An ML run lasts about a second, so both sides get the best of three.
        command = python, f"benchmarks.run_{runner}", workload, *arguments
        if runner == "glmmTMB":
            command = RSCRIPT, "benchmarks/run_glmmtmb.R", *arguments
        outputs = [run(*command).output for _ in range(3 if method == "ml" else 1)]
        return min(
            (json.loads(text.splitlines()[-1]) for text in outputs), key=lambda row: row["cost"]
        )

    def cells(result):
        return f"{1e3 * result['cost']:.4g} | {result['passed']:.0%} | {result['compile']:.1f}"

    ours = measure(OURS, *(own or ("simplax", method)), count)
    for peer in peers:
        theirs = measure(python, *peer)
        gap = np.abs(np.subtract(ours["estimate"], theirs["estimate"])) / ours["sd"]
        if gap.max() > (0.25 if method == "mcmc" else 0.01):
            sys.exit(f"{peer[0]} and simplax disagree on {workload}: {theirs} and {ours}")
        name = peer[peer[0] == "fev"] + ", vmapped" * ("vmap" in peer)
        ratio = theirs["cost"] / ours["cost"]
        row = f"{workload}, {method.upper()}", cells(ours), name, cells(theirs), f"{ratio:.1f}x"
        print(f"| {' | '.join(row)} | {target} |")


def heading():
    print("Milliseconds per 1,000 of minimum bulk ESS, or per ML fit. Compiling is in seconds.\n")
    print("| Work | simplax | passed | compile | Peer | time | passed | compile | Ratio | Target |")
    print("|---|--:|--:|--:|---|--:|--:|--:|--:|--:|")


def fits():
    heading()
    if DEVICE != "cpu":
        for workload in ("W1", "W2"):
            compare(workload, "mcmc", 8192, "10x", [("numpyro", "vmap", 8192)])
        return
    compare("W1", "mcmc", 2000, "6x", [("numpyro", "loop", 200), ("nutpie", 200)])
    compare("W2", "mcmc", 500, "15x", [("nutpie", 40), ("numpyro", "loop", 20)])
    compare("W3", "mcmc", 1, "10x", [("nutpie", 1)])
    compare("W4", "mcmc", 100, "6x", [("nutpie", 30)])
    compare("W2", "ml", 5000, "15x", [("statsmodels", 500)])
    if not RSCRIPT:
        print("\nPEERS_RSCRIPT is not set, so glmmTMB is left out.")
        return
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        tables = enumerate(workloads.replicates("W4", 20))
        rows = [np.column_stack([*table.values(), 0 * table["g"] + k]) for k, table in tables]
        np.savetxt(file.name, np.vstack(rows), "%.17g", ",", header="y,x,g,replicate", comments="")
        compare("W4", "ml", 500, "30x", [("glmmTMB", file.name)])


def process():
    print("| One W2 fit, as a whole process | simplax, s | NumPyro script, s | Ratio | Target |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as cache:
        for name, seed, n, target in [
            ("Empty cache", 0, 200, "1x"),
            ("Again, with 230 other rows", 1, 230, "3x"),
        ]:
            ours = run(OURS, "benchmarks.script_simplax", seed, n, cache=cache).seconds
            theirs = run(PEERS, "benchmarks.script_numpyro", seed, n).seconds
            print(f"| {name} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.1f}x | {target} |")


def study():
    print("| The main job | 1 core, s | 2 cores, s | Ratio | Target | Peak memory, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("Empty cache", "Warm cache", "Warm cache, again"):
            command = "simplax", "study", "examples/recovery.toml", "--out"
            one, two = (
                run(
                    OURS,
                    *command,
                    f"{folder}/{name}{cores}",
                    cache=f"{folder}/cache{cores}",
                    cores=cores,
                )
                for cores in (1, 2)
            )
            times = f"{one.seconds:.1f} | {two.seconds:.1f} | {one.seconds / two.seconds:.2f}x"
            print(f"| {name} | {times} | 1.7x | {max(one.megabytes, two.megabytes):.0f} |")


def analysis():
    print(run(OURS, "benchmarks.run_steps", cores=2).output)
    ours, theirs = (
        json.loads(run(python, "benchmarks.run_bootstrap", name, 1000).output)
        for python, name in ((OURS, "simplax"), (PEERS, "statsmodels"))
    )
    if not np.allclose(ours["sd"], theirs["sd"], rtol=0.15):
        sys.exit(f"The bootstraps disagree: {ours} and {theirs}")
    print(
        f"A bootstrap of W2 with 1,000 resamples: {ours['cost']:.3f} s, against "
        f"{theirs['cost']:.2f} s for a loop over statsmodels. "
        f"That is {theirs['cost'] / ours['cost']:.1f}x (target 15x)."
    )
    with tempfile.TemporaryDirectory() as folder:
        data = workloads.beta_regression(0, 10**6)
        table, file = np.column_stack(list(data.values())), f"{folder}/data.csv"
        np.savetxt(file, table, "%.17g", ",", header=",".join(data), comments="")
        arguments = *workloads.W2_FORMULAS, "--family", "beta", "--method", "ml"
        done = run(OURS, "simplax", "fit", file, *arguments, cores=2)
    print(
        f"simplax fit by ML on a CSV of 1,000,000 rows, from an empty cache: {done.seconds:.1f} s "
        f"and {done.megabytes:.0f} MB (target: under 2,000)."
    )


def groups():
    print(
        "| Groups | Method | Status | Fit, s | per row, µs | Whole process, s | Peak memory, MB |"
    )
    print("|---|---|---|--:|--:|--:|--:|")
    sizes = [(50, 10, ""), (500, 4, ""), (5000, 20, ""), (500, 4, "nested"), (5000, 20, "nested")]
    with tempfile.TemporaryDirectory() as cache:
        for (count, rows, nested), method in itertools.product(sizes, ("ml", "mcmc")):
            command = OURS, "benchmarks.run_groups", method, count, rows
            first, warm = (run(*command, fits, nested, cache=cache) for fits in (2, 1))
            status, sampler, seconds = first.output.split("|")
            cells = [
                f"{count:,} of {rows}{', in fives' * bool(nested)}",
                f"{method.upper()} {sampler}".strip(),
                status,
                f"{float(seconds):.3g} | {1e6 * float(seconds) / count / rows:.0f}",
                f"{warm.seconds:.1f} | {max(first.megabytes, warm.megabytes):.0f}",
            ]
            print(f"| {' | '.join(cells)} |")
    if not (RSCRIPT and WATER.exists()):
        print(f"\nCloning is left out. It needs PEERS_RSCRIPT, and {WATER}.")
        return
    ours = json.loads(run(OURS, "benchmarks.run_cloning", WATER).output)
    theirs = json.loads(run(RSCRIPT, "benchmarks/run_jags.R", WATER, 4000, 1000).output)
    if (np.abs(np.subtract(ours["estimate"], theirs["estimate"])) / ours["sd"]).max() > 0.25:
        sys.exit(f"JAGS and simplax disagree: {theirs} and {ours}")
    print(
        f"\nCloning the water data: {ours['cost']:.1f} s after compiling for {ours['compile']:.0f} "
        f"s, against {theirs['cost']:.0f} s for JAGS. "
        f"That is {theirs['cost'] / ours['cost']:.0f}x (target 10x)."
    )


def mixtures():
    heading()
    peer = ("numpyro", "loop", 30) if DEVICE == "cpu" else ("numpyro", "vmap", 1024)
    compare("W5", "mcmc", 200 if DEVICE == "cpu" else 1024, "8x", [peer])
    print(f"\n{run(OURS, 'benchmarks.run_jump').output}")
    print("| 100,000 rows | Status | Fit, s | Memberships, s | Peak memory, MB (target: 2,000) |")
    print("|---|---|--:|--:|--:|")
    for case in ("auto", "gibbs", "unknown"):
        done = run(OURS, "benchmarks.run_large_mixture", case)
        print(f"| {done.output.strip()} | {done.megabytes:.0f} |")


def curves():
    heading()
    peers = [("nutpie", 100), ("numpyro", "loop", 100)]
    compare("W7", "mcmc", 1000, "4x", peers if DEVICE == "cpu" else [("numpyro", "vmap", 1000)])


def stable():
    print(run(OURS, "benchmarks.run_stable_paths").output)
    if not (LEVY and WATER.exists()):
        print(f"The peers are left out. They need LEVY_PYTHON, and {WATER.parent}.")
        return
    ours, theirs = (
        json.loads(run(python, "benchmarks.run_stable", name).output)
        for python, name in ((OURS, "simplax"), (LEVY, "levy-stable-jax"))
    )
    if not np.allclose(ours["means"], theirs["means"], atol=1e-2):
        sys.exit(f"The densities disagree: {ours} and {theirs}")
    print("| W6, ns a point | simplax | levy-stable-jax | Ratio | Target |\n|---|--:|--:|--:|--:|")
    for name, mine in ours["ns"].items():
        other, target = theirs["ns"][name], "3x" * (name in ("value", "gradient"))
        print(f"| {name} | {mine:.0f} | {other:.0f} | {other / mine:.1f}x | {target} |")
    print()
    heading()
    compare("FEV", "mcmc", 10, "10x", [("fev", "numpyro", 5)], ("fev", "simplax"), LEVY)


def scale():
    if DEVICE != "cpu":
        rate = float(run(OURS, "benchmarks.run_scale", "device", 2**17).output)
        print(f"A study of W2 at an ESS of 1,000: {rate:,.0f} fits a second (target: 10,000).")
        return
    print("| W1 by ML | Time, s | Writing | Reading | Peak memory, MB |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as cache:
        for count in (1, 10**5, 10**6):
            done = run(OURS, "benchmarks.run_scale", "store", count, cache=cache)
            seconds, *shares = map(float, done.output.split())
            cells = " | ".join(f"{share:.1%}" for share in shares)
            if count > 1:
                print(f"| {count:,} | {seconds:.1f} | {cells} | {done.megabytes:.0f} |")
        one, two = map(
            float,
            run(OURS, "benchmarks.run_scale", "dask", 30_720, cache=cache, cores=2).output.split(),
        )
    print(
        f"\n30,720 W1 fits by MCMC: {one:.1f} s on one Dask worker and {two:.1f} s on two. "
        f"That is {one / two:.2f}x (target 1.7x).\n\nW2 as a user's NumPyro model:"
    )
    heading()
    compare("W2", "mcmc", 500, "4x", [("nutpie", 40)], ("simplax", "own"))


def others():
    for runner in ("others", "straggler"):
        print(run(OURS, f"benchmarks.run_{runner}").output)


SECTIONS = {
    section.__name__: section
    for section in (
        fits,
        process,
        study,
        analysis,
        groups,
        mixtures,
        curves,
        stable,
        scale,
        others,
        families,
        structures,
        steps,
        commands,
    )
}
parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
sys.stdout.reconfigure(line_buffering=True)
chosen = parser.parse_args().only
print(
    f"Python {platform.python_version()}, JAX {version('jax')}, {DEVICE_NAME}, {len(CORES)} cores"
)
for name in chosen:
    print()
    SECTIONS[name]()
