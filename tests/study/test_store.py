"""Case 21, and what may befall a study's folder."""

import errno
import json
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import simplax as sx
from simplax.cli import main
from simplax.study import writing

SAVED = Path(__file__).with_name("saved")
TRUTH = {"formula": "y ~ x", "family": "beta", "n": 30, "covariates": {"x": "Normal(0, 1)"}}
TRUTH["values"] = {"mu.Intercept": -1, "mu.x": 0.5, "phi": 30}
FITS = {"ml": {"method": "ml"}, "bayes": {}}
LONG = f"""
seed = 3
replicates = 40
truth.formula = "y ~ x"
truth.family = "beta"
truth.n = 30
truth.covariates.x = "Normal(0, 1)"
truth.values.mu = {{ Intercept = -1, x = 0.5 }}
grid.phi = {list(range(10, 110))}
fits.ml.method = "ml"
fits.bayes.method = "mcmc"
"""


def study(phi=(10, 30, 90), replicates=100, fits=FITS, truth=TRUTH, **rest):
    arguments = {"seed": 1, "truth": truth, "grid": {"phi": list(phi)}} | rest
    return sx.Study(replicates=replicates, fits=fits, **arguments)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in (folder / "replicates").glob("[!.]*")}


def assert_same(folder, expected):
    """To the last bit, and with no row stored twice."""
    found = sx.StudyResults(folder).replicates()
    assert_frame_equal(*(t.drop(columns="condition") for t in (found, expected)), check_exact=True)
    assert len(pd.read_parquet(folder / "replicates")) == len(expected)


@pytest.fixture(scope="module")
def whole():
    return study().run().replicates()


@pytest.fixture
def stored(tmp_path):
    study().run(tmp_path / "run")
    return tmp_path / "run"


def test_replicates_conditions_and_fits_are_added(whole, tmp_path):
    for step in (
        study([30], 37, {"ml": FITS["ml"]}),
        study([30], 60),
        study([90, 30], 60),
        study(),
    ):
        before = stamps(tmp_path)
        step.run(tmp_path)
        assert before.items() < stamps(tmp_path).items()
    assert_same(tmp_path, whole)
    before = stamps(tmp_path)
    assert (study(replicates=50).run(tmp_path).summary()["replicates"] == 100).all()
    study(grid={"phi": [10, 30, 90], "n": [30]}).run(tmp_path)
    assert stamps(tmp_path) == before


def test_four_shards_in_one_folder_or_in_their_own(whole, tmp_path):
    for number in (3, 1, 4):
        assert not study().run(tmp_path / "a", shard=f"{number}/4").finished
    assert not (tmp_path / "a" / "summary.csv").exists()
    assert sx.StudyResults(tmp_path / "a").status()["done"].tolist() == [75] * 6
    study().run(tmp_path / "b", shard=(2, 4))
    shutil.copytree(
        tmp_path / "b" / "replicates", tmp_path / "a" / "replicates", dirs_exist_ok=True
    )
    assert_same(tmp_path / "a", whole)
    with pytest.raises(sx.ModelError, match="from 1 to n"):
        study().run(tmp_path / "a", shard="0/4")


def test_files_copied_in_from_another_study_are_not_counted(tmp_path):
    study().run(tmp_path / "a", shard="1/2")
    study(level=0.9).run(tmp_path / "b", shard="2/2")
    shutil.copytree(tmp_path / "b/replicates", tmp_path / "a/replicates", dirs_exist_ok=True)
    assert sx.StudyResults(tmp_path / "a").status()["done"].tolist() == [50] * 6


def test_work_that_was_done_twice_counts_once(whole, stored, tmp_path):
    study().run(tmp_path / "b", shard="2/3")
    shutil.copytree(tmp_path / "b" / "replicates", stored / "replicates", dirs_exist_ok=True)
    assert_frame_equal(sx.StudyResults(stored).replicates(), whole)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 2}, "seed was 1 and is now 2"),
        ({"level": 0.9}, "level was 0.95"),
        ({"truth": TRUTH | {"n": 31}}, "truth.n was 30 and is now 31, in the condition phi = 10"),
        ({"phi": [10, 30]}, "the condition phi = 90 is gone"),
        ({"fits": {"ml": FITS["ml"]}}, "the fit 'bayes' is gone"),
        ({"fits": FITS | {"bayes": {"family": "simplex"}}}, "fits.bayes.family was"),
        ({"fits": FITS | {"bayes": {"priors": {"phi": "Gamma(2, 1)"}}}}, "priors.phi was None"),
        ({"fits": FITS | {"ml": {"method": sx.ML(precision="float32")}}}, "now 'float32'"),
    ],
)
def test_a_changed_definition_is_refused_and_named(changes, message, tmp_path):
    study(replicates=2).run(tmp_path, shard="1/2")
    before = (tmp_path / "manifest.json").read_bytes()
    with pytest.raises(sx.ModelError, match=message):
        study(**changes).run(tmp_path)
    assert (tmp_path / "manifest.json").read_bytes() == before


def test_damaged_files_are_named_and_remade(whole, stored, capsys):
    cut, flipped, _ = sorted(stamps(stored))
    cut.write_bytes(cut.read_bytes()[:-100])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    with pytest.warns(UserWarning, match="is damaged"):
        assert main(["status", str(stored)]) == 0
    assert "200 of 600 fits are done, and 0 of them failed. 2 of its" in capsys.readouterr().out
    study().run(stored)
    assert f"{cut} was damaged" in capsys.readouterr().err
    assert_same(stored, whole)


def test_status_counts_only_the_failures_among_the_planned(tmp_path):
    def generator(rng, n, values):
        return {"y": rng.normal(size=n)}

    def estimator(data):
        return {"centre": data["y"][0] if data["y"][1] > -1 else np.nan}

    own = {"seed": 1, "replicates": 400, "truth": {"generator": generator, "n": 2}}
    own["fits"] = {"first": {"estimator": estimator}}
    rows = sx.Study(**own).run(tmp_path).replicates()
    status = sx.Study(**own, until={"mean": 1}).run(tmp_path).status()
    failed = len(rows.query("replicate < 200 and status != 'ok'"))
    assert status[["planned", "done", "failed"]].to_numpy().tolist() == [[200, 200, failed]]


@pytest.mark.slow
def test_status_does_not_load_jax():
    code = "import sys; from simplax.cli import main; sys.exit(main() or 'jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "status", SAVED / "format2"], check=True)


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, capsys):
    write, room = writing.pq.write_table, [1]

    def full(table, path, **options):
        if not room:
            path.write_bytes(b"PAR1")
            raise OSError(errno.ENOSPC, "failed")
        room.pop()
        write(table, path, **options)

    command = ["study", str(SAVED / "study.toml"), "--out", str(tmp_path)]
    with monkeypatch.context() as patch:
        patch.setattr(writing.pq, "write_table", full)
        assert main(command) == 2
    message = capsys.readouterr().err
    assert "No space left on device" in message and "same command" in message
    (kept,) = (tmp_path / "replicates").iterdir()
    assert main(command) == 0 and kept.exists()
    assert sx.StudyResults(tmp_path).finished


def test_a_second_run_of_the_same_work_is_turned_away(stored):
    before = (stored / "manifest.json").read_bytes()
    first = writing.WritableStore.for_run(
        stored, study()._definition(), study()._arguments, "shard-1-of-1"
    )
    with first, pytest.raises(sx.ModelError, match="Another run"):
        study(replicates=200).run(stored)
    assert (stored / "manifest.json").read_bytes() == before


def test_two_runs_at_once_that_overlap_leave_one_study(whole, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda shard: study().run(tmp_path, shard=shard), ["1/2", "2/2", None]))
    assert_frame_equal(sx.StudyResults(tmp_path).replicates(), whole)


def test_replay_gives_the_stored_fit_even_of_a_partial_store(whole, tmp_path, capsys):
    folder, out = tmp_path / "run", tmp_path / "replay"
    study().run(folder, shard="1/4")
    data, fits = sx.Study.from_folder(folder).replay(2, 83)
    for name, fit in fits.items():
        rows = whole.query(f"phi == 90 and replicate == 83 and fit == '{name}'")
        assert fit.summary()["estimate"].tolist() == rows["estimate"].tolist()
    command = ["replay", str(folder), "--condition", "2", "--replicate", "83", "--fit", "ml"]
    assert main([*command, "--out", str(out)]) == 0
    assert "Replicate 83 of condition 2 (phi = 90)" in capsys.readouterr().out
    assert_allclose(pd.read_csv(out / "data.csv")["y"], data["y"])
    assert_frame_equal(sx.load(out / "ml" / "fit.nc").summary(), fits["ml"].summary())
    assert main([*command[:3], "3", *command[4:]]) == 2
    assert main(["report", str(folder)]) == 0
    assert "150 of 600 fits" in (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_opens_and_grows(version, tmp_path):
    folder = shutil.copytree(SAVED / f"format{version}", tmp_path / "run")
    results = sx.StudyResults(folder)
    for name in ("summary", "selection"):
        recorded = (
            pd.read_csv(folder / f"{name}.csv").select_dtypes("number").dropna(axis=1, how="all")
        )
        assert_allclose(getattr(results, name)()[list(recorded)], recorded, atol=1e-12)
    before, text = stamps(folder), (SAVED / "study.toml").read_text()
    (tmp_path / "more.toml").write_text(text.replace("replicates = 6", "replicates = 9"))
    more = sx.Study.from_toml(tmp_path / "more.toml")
    assert_allclose(
        more.run(folder).replicates()["estimate"], more.run().replicates()["estimate"], atol=1e-8
    )
    assert before.items() < stamps(folder).items()
    manifest = json.loads((folder / "manifest.json").read_text())
    assert {"jax", "device"} < manifest["environments"][0].keys()
    (folder / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(sx.DataError, match="Upgrade"):
        sx.StudyResults(folder)


@pytest.mark.slow
def test_a_run_that_is_killed_ten_times_equals_one_that_is_not(tmp_path):
    file, folder, rng = tmp_path / "study.toml", tmp_path / "run", np.random.default_rng(0)
    file.write_text(LONG)
    expected = sx.Study.from_toml(file).run().replicates()
    command = [sys.executable, "-m", "simplax", "study", str(file), "--out", str(folder), "--quiet"]
    for number in [signal.SIGKILL] * 10 + [signal.SIGINT, signal.SIGTERM]:
        before = stamps(folder)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while stamps(folder) == before and process.poll() is None:
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.03))
            process.send_signal(number)
            message = process.communicate()[1]
        assert before.items() < stamps(folder).items()
        if number == signal.SIGKILL:
            assert process.returncode == -number
        else:
            assert process.returncode == 130 and "same command" in message
    assert not sx.StudyResults(folder).finished
    sx.Study.from_toml(file).run(folder)
    assert_same(folder, expected)
