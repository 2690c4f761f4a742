"""What each family costs, and what each way into simplax costs, cold and warm."""

import json
import tempfile
from collections import defaultdict

import numpy as np

from benchmarks import workloads
from benchmarks.processes import OURS, run
from validation.precision import FAMILIES


def _table(headings, rows):
    print(f"| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    print()


def _measure(name, structure, *options):
    done = run(OURS, "benchmarks.run_family", name, structure, *options)
    return json.loads(done.output), done.megabytes


def _fits(title, found):
    """`found` has, for each label, its results by method and size, and its peak memory."""
    keys = list(dict.fromkeys(key for own, _ in found.values() for key in own))
    print("CPU microseconds a row, with the seconds to compile in brackets.\n")

    def row(label):
        own, megabytes = found[label]
        cells = {key: f"{1e6 * at['row']:.3g} ({at['compile']:.0f})" for key, at in own.items()}
        passed = min(at["ok"] for at in own.values())
        return [label, *(cells.get(key, "") for key in keys), f"{passed:.0%}", f"{megabytes:.0f}"]

    _table([title, *keys, "ok", "Peak memory, MB"], map(row, found))


def families():
    found = {name: _measure(name, "plain", "steps") for name in FAMILIES}
    _fits("Family", found)
    print("CPU seconds for each step after a fit of 1,700 rows, over the families.\n")
    times = defaultdict(lambda: defaultdict(dict))
    for name, (own, _) in found.items():
        for key, at in own.items():
            for step, pair in at["steps"].items():
                times[step][key][name] = pair

    def cells(pairs):
        if not pairs:
            return ["", ""]
        first, warm = np.median([*pairs.values()], axis=0)
        worst = max(pairs, key=lambda name: pairs[name][1])
        return [f"{warm:.2f} ({first:.1f})", f"{pairs[worst][1]:.2f} {worst}"]

    _table(
        ["Step", "MCMC, median (first time)", "slowest", "ML, median (first time)", "slowest"],
        ([step, *cells(own["MCMC 1,700"]), *cells(own["ML 1,700"])] for step, own in times.items()),
    )


def structures():
    for structure in ("groups", "mixture"):
        _fits(f"With {structure}", {name: _measure(name, structure) for name in FAMILIES})


def steps():
    found = {each: _measure("beta", each, "steps") for each in ("groups", "mixture", "unknown k")}
    _fits("Beta", found)
    print("CPU seconds for each step after those fits, at 170 and at 1,700 rows.\n")
    times, columns = defaultdict(lambda: defaultdict(list)), []
    for structure, (own, _) in found.items():
        for key, at in own.items():
            column = f"{structure}, {key.split()[0]}"
            columns += [column] * (column not in columns)
            for step, (_, warm) in at["steps"].items():
                times[step][column].append(f"{warm:.2f}")
    rows = ([step, *(" / ".join(own[each]) for each in columns)] for step, own in times.items())
    _table(["Step", *columns], rows)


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
