"""Running one timed process, on pinned cores."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

OURS, PEERS = sys.executable, os.environ.get("PEERS_PYTHON", sys.executable)
RSCRIPT, LEVY = os.environ.get("PEERS_RSCRIPT"), os.environ.get("LEVY_PYTHON")
CORES = sorted(os.sched_getaffinity(0))
DEVICE, DEVICE_NAME = (
    subprocess.check_output(
        [OURS, "-c", "import jax; print(jax.default_backend(), jax.devices()[0].device_kind)"],
        text=True,
    )
    .strip()
    .split(maxsplit=1)
)


class Process(NamedTuple):
    output: str
    seconds: float
    megabytes: float


def run(python, *arguments, cache=None, cores=1):
    """Run a module to its end. Without a `cache` folder, every compilation cache starts empty."""
    pinned = CORES[-cores:] if DEVICE == "cpu" else CORES
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as errors:
        environment = os.environ | {
            "BENCHMARK_DEVICE": DEVICE,
            "SIMPLAX_CACHE_DIR": cache or scratch,
            "PYTENSOR_FLAGS": f"base_compiledir={scratch}",
            "NUMBA_CACHE_DIR": scratch,
        }
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        start = time.perf_counter()
        process = subprocess.Popen(
            [python, *["-m"] * (python != RSCRIPT), *map(str, arguments)],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            preexec_fn=lambda: os.sched_setaffinity(0, pinned),
        )
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(f"{arguments} failed:\n{errors.read()}")
    return Process(output, time.perf_counter() - start, usage.ru_maxrss / 1024)
