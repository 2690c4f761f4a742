"""Whole studies, in wall seconds. Arguments: store, dask or device, and the replicates."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from unittest import mock

import simplax as sx
from benchmarks import workloads
from simplax.study.store import Store
from simplax.study.writing import WritableStore

W1 = {"formula": "y", "family": "llogistic", "n": 100, "values": {"mu": 0.2, "phi": 2}}
W1_PRIORS = {"mu": "Uniform(0, 1)", "phi": "Gamma(0.001, 0.001)"}
W2 = {"formula": workloads.W2_FORMULAS, "family": "beta", "n": 200}
W2["values"] = dict(zip(workloads.W2_TERMS, [-0.5, 0.8, -0.4, 0.3, 3, 0.5], strict=True))
W2["covariates"] = dict.fromkeys(["x1", "x2", "x3"], "Normal(0, 1)")


def seconds(truth, fit, count, **options):
    """From the definition to the summary and its picture, in a new folder."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        study = sx.Study(seed=1, replicates=count, truth=truth, fits={"fit": fit})
        used = study.run(folder, progress=False, **options).summary()["used"]
        assert (used > 0.999 * count).all()
        return time.perf_counter() - start


def store(count):
    """Also the shares of the time that go to writing the store, and to reading it."""
    spent, write, rows = Counter(), WritableStore.write, Store.rows

    @contextlib.contextmanager
    def charged(name):
        start = time.perf_counter()
        yield
        spent[name] += time.perf_counter() - start

    def read(*arguments):
        batches = rows(*arguments)
        while True:
            with charged("reading"):
                batch = next(batches, None)
            if batch is None:
                return
            yield batch

    writing = mock.patch.object(WritableStore, "write", charged("writing")(write))
    with writing, mock.patch.object(Store, "rows", read):
        total = seconds(W1, {"method": "ml"}, count)
    return total, spent["writing"] / total, spent["reading"] / total


def dask(count):
    """Each worker has one core. The scheduler and the client have no core of their own."""
    from distributed import Client, LocalCluster

    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
        contextlib.ExitStack() as stack,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        for number, core in enumerate(sorted(os.sched_getaffinity(0))[:2], 1):
            stack.callback(subprocess.Popen(["taskset", "-c", str(core), *command]).kill)
            client.wait_for_workers(number)
            seconds(W1, {"priors": W1_PRIORS}, 4096, client=client)
            yield seconds(W1, {"priors": W1_PRIORS}, count, client=client)


def device(count):
    """Fits a second, once all is compiled."""
    fit = {"priors": dict.fromkeys(workloads.W2_TERMS, "Normal(0, 10)")}
    return [count / min(seconds(W2, fit, count) for _ in range(2))]


print(*{"store": store, "dask": dask, "device": device}[sys.argv[1]](int(sys.argv[2])))
