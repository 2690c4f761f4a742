"""The clock and the scoring that every runner shares. A runner prints one line of JSON."""

import json
import os
import time

import numpy as np

ON_ACCELERATOR = os.environ.get("BENCHMARK_DEVICE", "cpu") != "cpu"


def timed(function, *arguments):
    """The result and its cost: CPU seconds of all threads, or wall seconds on an accelerator."""
    clock = time.perf_counter if ON_ACCELERATOR else time.process_time
    start = clock()
    result = function(*arguments)
    return result, clock() - start


def report_draws(compile_seconds, seconds, fits):
    """Score fits, each an array of shape (chains, draws, parameters), as ArviZ does."""
    from arviz_stats.base import array_stats

    scored, axes = fits[:200], {"chain_axis": 0, "draw_axis": 1}
    ess = np.array([array_stats.ess(fit, method="bulk", **axes).min() for fit in scored])
    rhat = np.array([array_stats.rhat(fit, method="rank", **axes).max() for fit in scored])
    report(
        compile_seconds,
        seconds / len(fits) * 1000 / ess.mean(),
        passed=np.mean((ess >= 1000) & (rhat < 1.01)),
        estimate=fits[0].mean(axis=(0, 1)),
        sd=fits[0].std(axis=(0, 1)),
    )


def report(compile_seconds, cost, *, passed, estimate, sd):
    """The first replicate's estimates let the driver check that all fit the same model."""
    row = {"compile": compile_seconds, "cost": cost, "passed": float(passed)}
    print(json.dumps({**row, "estimate": list(estimate), "sd": list(sd)}))
