import pandas as pd
import pytest

import simplax as sx
from simplax.cli import main

STUDY = """
seed = 2
replicates = 10

[truth]
formula = ["y ~ x"]
family = "beta"
values = { mu.Intercept = -1, phi = 30 }
covariates = { x = "Normal(0, 1)" }

[grid]
mu.x = [0, 0.5]

[[scenarios]]
n = 30
[[scenarios]]
n = 60
contamination = { share = 0.05, from = "Uniform(0.999, 1)" }

[fits.beta]
method = "ml"
[fits.robust]
method = "ml"
family = "llogistic"
targets = { mu.x = "mu.x" }
"""


def test_a_study_file_as_windows_saves_it(tmp_path, capsys):
    file = tmp_path / "study.toml"
    file.write_text(STUDY, encoding="utf-8-sig", newline="\r\n")
    assert main(["study", str(file), "--out", str(tmp_path / "out")]) == 0
    assert "Fit robust, parameter mu.x" in capsys.readouterr().out
    summary = pd.read_csv(tmp_path / "out" / "summary.csv").query("fit == 'robust'")
    slopes = summary.query("parameter == 'mu.x'")
    assert slopes[["n", "mu.x", "truth"]].values.tolist() == [
        [30, 0, 0],
        [30, 0.5, 0.5],
        [60, 0, 0],
        [60, 0.5, 0.5],
    ]
    assert summary.query("parameter == 'phi'")["truth"].isna().all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"seed = ", "not valid TOML"),
        (STUDY.encode("utf-16"), "UTF-8"),
        (STUDY.replace("seed", "sead").encode(), "Did you mean 'seed'"),
        (STUDY.replace("seed = 2", "").encode(), "lacks 'seed'"),
        (STUDY.replace("y ~ x", "y ~ open('marker', 'w')").encode(), "not allowed"),
    ],
)
def test_a_mistake_gets_a_message_and_no_folder(content, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if content is not None:
        (tmp_path / "study.toml").write_bytes(content)
    assert main(["study", "study.toml"]) == 2
    assert message in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} <= {"study.toml"}


def test_the_example_is_written_out_and_replaces_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["example"]) == 0
    assert sx.Study.from_toml("recovery.toml").size == 45_000
    (tmp_path / "recovery.toml").write_text("mine")
    assert main(["example"]) == 2
    assert (tmp_path / "recovery.toml").read_text() == "mine"
