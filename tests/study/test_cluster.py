"""A real scheduler and worker processes, on loopback."""

import os
import signal
import threading
import time

import pytest
from pandas.testing import assert_frame_equal

import simplax as sx
from simplax.cli import main
from simplax.study import cluster

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow
STUDY = f"""
seed = 3
replicates = 40
truth = {{ formula = "y", family = "llogistic", n = 30, values.mu = 0.3 }}
grid.phi = {list(range(1, 41))}
fits = {{ ml.method = "ml", bayes.method = "mcmc" }}
"""


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options) as local, distributed.Client(local) as own:
        yield own


def test_a_worker_is_killed_and_the_study_is_the_same(client, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    folder, stored = tmp_path / "run", []
    victim = next(iter(client.run(os.getpid).values()))

    def kill():
        while not list(folder.glob("replicates/[!.]*")):
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)
        stored.extend(folder.glob("replicates/[!.]*"))

    threading.Thread(target=kill, daemon=True).start()
    command = ["study", str(tmp_path / "study.toml"), "--out", str(folder)]
    assert main([*command, "--scheduler", client.scheduler.address]) == 0
    assert 0 < len(stored) < 40
    expected = sx.Study.from_toml(tmp_path / "study.toml").run().replicates()
    assert_frame_equal(sx.StudyResults(folder).replicates(), expected, check_exact=True)


def test_users_functions_travel_to_the_workers(client):
    def estimator(data):
        return {"mu": data["y"].mean(), "process": os.getpid()}

    def generator(rng, n, values):
        return {"y": rng.normal(size=n)}

    def log_density(p, data):
        return -((data["y"] - p["mu"]) ** 2)

    # Pytest's name for this module means nothing to a worker.
    estimator.__module__ = generator.__module__ = log_density.__module__ = "__main__"
    truth, fits = {"generator": generator, "n": 5}, {"own": {"estimator": estimator}}
    fits["density"] = {"model": sx.DensityModel(log_density, {"mu": ()}), "method": "ml"}
    study = sx.Study(seed=1, replicates=300, truth=truth, fits=fits)
    there, here = (
        own.replicates().set_index("parameter") for own in (study.run(client=client), study.run())
    )
    assert_frame_equal(there.loc["mu"], here.loc["mu"])
    assert os.getpid() not in there.loc["process", "estimate"].tolist()


def test_a_scheduler_that_has_gone_is_named(tmp_path, capsys, monkeypatch):
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as gone:
        address = gone.scheduler_address
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 1)
    (tmp_path / "study.toml").write_text(STUDY)
    command = ["study", str(tmp_path / "study.toml"), "--out", str(tmp_path / "run")]
    assert main([*command, "--scheduler", address]) == 2
    assert f"No Dask scheduler answers at {address}" in capsys.readouterr().err
