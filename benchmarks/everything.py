"""What each family costs, and what each way into simplax costs, cold and warm."""

import json
import tempfile

import numpy as np

from benchmarks import workloads
from benchmarks.processes import OURS, run
from validation.precision import FAMILIES


def _table(headings, rows):
    print(f"| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    print()


def families(names=tuple(FAMILIES)):
    done = {name: run(OURS, "benchmarks.run_family", name) for name in names}
    found = {name: json.loads(process.output) for name, process in done.items()}
    print("CPU microseconds a row, and seconds to compile the smaller size.\n")
    headings = ["Family", "ML, n = 170", "1,700", "compile", "MCMC, n = 170", "1,700", "compile"]

    def cells(fits):
        for method in ("ml", "mcmc"):
            yield from (f"{1e6 * fits[f'{method} {n}'][1]:.3g}" for n in (170, 1700))
            yield f"{fits[f'{method} 170'][0]:.0f}"
        yield f"{min(own[2] for own in fits.values()):.0%}"

    _table(
        [*headings, "ok", "Peak memory, MB"],
        ([name, *cells(found[name]["fits"]), f"{done[name].megabytes:.0f}"] for name in names),
    )
    print("CPU seconds for each step after an MCMC fit of 1,700 rows, over the families.\n")

    def spread(step):
        first, warm = np.transpose([found[name]["steps"][step] for name in names])
        worst = [f"{names[k]} {warm[k]:.2f}" for k in np.argsort(-np.nan_to_num(warm))[:3]]
        return [step, f"{np.nanmedian(first):.2f}", f"{np.nanmedian(warm):.2f}", ", ".join(worst)]

    headings = ["Step", "First time, median", "Again, median", "Again, the slowest"]
    _table(headings, map(spread, found[names[0]]["steps"]))


def commands():
    def timed(*arguments, rounds=None):
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (run(OURS, *arguments, *more, cache=cache) for more in rounds or ((), ()))
        return [f"{cold.seconds:.1f}", f"{warm.seconds:.1f}", f"{cold.megabytes:.0f}"]

    def rows(folder):
        yield ["import simplax", *timed("timeit", "-n1", "-r1", "import simplax")]
        yield ["its `Model`", *timed("timeit", "-n1", "-r1", "from simplax import Model")]
        yield ["simplax --help", *timed("simplax", "--help")]
        for n in (170, 1700):
            data, file = workloads.beta_regression(314, n), f"{folder}/{n}.csv"
            np.savetxt(
                file,
                np.transpose([*data.values()]),
                "%.17g",
                ",",
                header=",".join(data),
                comments="",
            )
            fit = "simplax", "fit", file, *workloads.W2_FORMULAS, "--family", "beta"
            for method in ("ml", "mcmc"):
                yield [
                    f"simplax fit, {method.upper()}, n = {n:,}",
                    *timed(*fit, "--method", method),
                ]
        yield ["the last with --out", *timed(*fit, "--out", f"{folder}/fit")]
        study, out = ("simplax", "study", "examples/recovery.toml", "--out"), f"{folder}/study"
        shards = [["--shard", f"{number}/20"] for number in (1, 2)]
        yield ["simplax study, a shard of 2,250 fits", *timed(*study, out, rounds=shards)]
        yield ["simplax status", *timed("simplax", "status", out)]
        yield ["simplax report", *timed("simplax", "report", out)]
        yield ["simplax replay", *timed("simplax", "replay", out, "--replicate", 3)]

    with tempfile.TemporaryDirectory() as folder:
        _table(["Whole process", "Empty cache, s", "Warm, s", "Peak memory, MB"], rows(folder))
