"""`simplax fit`."""

import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simplax as sx
from simplax.cli import main

COVER = ["cover ~ x + soil", "phi ~ x", "--family", "beta", "--bounds", "0", "100"]
ML = ["--method", "ml"]
SHARED = {"summary.txt", "fit.nc", ".simplax-fit"}
SHARED |= {f"{name}.csv" for name in ("summary", "criteria", "effects", "rows")}
SHARED |= {f"{name}.png" for name in ("density", "effects", "residuals", "predictive_check")}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Save a frame and fit it. Gives the exit status, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def run(data, *arguments):
        data.to_csv("data.csv", index=False)
        return main(["fit", "data.csv", *arguments]), *capsys.readouterr()

    return run


def names(folder):
    return {path.name for path in folder.iterdir()}


def test_the_folder_holds_the_fit_and_a_second_run_replaces_only_that(run, survey, cover, tmp_path):
    out = tmp_path / "out"
    status, printed, errors = run(survey, *COVER, "--out", "out")
    assert (status, errors) == (0, "")
    assert names(out) == SHARED | {"convergence.csv", "trace.png"}
    assert printed.startswith((out / "summary.txt").read_text())
    fit = cover["mcmc"]
    assert_allclose(pd.read_csv(out / "summary.csv", index_col=0), fit.summary(), rtol=1e-6)
    assert_allclose(pd.read_csv(out / "effects.csv", index_col=[0, 1]), fit.effects(), rtol=1e-6)
    assert_allclose(sx.load(out / "fit.nc").predict(), fit.predict(), rtol=1e-6)
    rows = pd.read_csv(out / "rows.csv")
    assert rows["line"].tolist() == list(range(2, 62))
    assert_allclose(rows["quantile_residual"], fit.residuals(), rtol=1e-6)

    (out / "notes.txt").write_text("mine")
    assert run(survey, *COVER, *ML, "--interval", "profile", "--out", "out")[0] == 0
    assert names(out) == SHARED | {"notes.txt", "profile.png"}
    expected = cover["ml"].summary(interval="profile")
    assert_allclose(pd.read_csv(out / "summary.csv", index_col=0), expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["summary.csv", "fit.nc"])
def test_other_peoples_files_are_not_replaced(name, run, survey, tmp_path):
    (tmp_path / name).write_text("mine")
    status, printed, errors = run(survey, *COVER, "--out", ".")
    assert (status, printed) == (2, "")
    assert f"{name}', which simplax fit did not write" in errors
    assert (tmp_path / name).read_text() == "mine"
    assert "is a file" in run(survey, *COVER, "--out", name)[2]


def test_no_cell_is_one_that_a_spreadsheet_would_run(run, survey, tmp_path):
    data = survey.replace({"clay": "+clay", "loam": "=1+1", "sand": "@sé"})
    formulas = "cover ~ `=x` + soil", "phi ~ `=x`"
    assert run(data.rename(columns={"x": "=x"}), *formulas, *COVER[2:], *ML, "--out", "o")[0] == 0
    cells = {
        cell
        for path in (tmp_path / "o").glob("*.csv")
        for row in csv.reader(path.read_text("utf-8-sig").splitlines())
        for cell in row
    }
    assert {"'=x", "'=1+1", "'@sé", "'+clay"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_the_options_reach_the_model(run, frame):
    frame["y"] = np.r_[0, 0, 1, np.nan, frame["y"][4:]]
    options = ["--family", "beta", "--inflate", "0", "1", "--missing", "drop", "--level", "0.8"]
    status, printed, _ = run(frame, "y ~ x", *options, *ML, "--prior", "mu.x=Normal(0, scale=1)")
    assert status == 0
    for words in ("at=(0, 1)", "1 of 40 rows", "80%, Wald", "does not use the model's priors"):
        assert words in printed


def test_a_boundary_fit_succeeds_and_a_failed_one_does_not(run, frame, tmp_path, monkeypatch):
    status, _, errors = run(frame, "y ~ x", "--family", "beta", "--inflate", "0", "1", *ML)
    assert status == 0
    assert "The fit is boundary" in errors

    maximize = sx.inference.maximize

    def failing(*arguments, **options):
        found = maximize(*arguments, **options)
        found.status[:] = sx.errors.Status.UNCONVERGED
        return found

    monkeypatch.setattr(sx.inference, "maximize", failing)
    status, _, errors = run(frame, "y ~ x", "--family", "beta", *ML, "--out", "out")
    assert status == 1
    assert "Do not use these estimates" in errors
    assert names(tmp_path / "out") == {"summary.txt", "summary.csv", "fit.nc", ".simplax-fit"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cover ~ x"], "pass --bounds 0 100"),
        (["gaps ~ x"], """'gaps' in row 3. Fill them in, or pass --missing "drop" to leave"""),
        (["zeros ~ x"], '"beta" with --inflate 0,'),
        (["y ~ sol"], "Did you mean 'soil'"),
        (["y", "~", "x"], "Put each formula in quotes"),
        (["y ~ x +"], "y ~ x +"),
        (["y ~ text"], "n.d"),
        (["y ~ open('marker', 'w')"], "not allowed"),
        (["y ~ x", "--prior", "phi=open('marker', 'w')"], "Unknown distribution 'open'"),
        (["y ~ x", "--prior", "mu.z=Normal(0, 1)"], "Did you mean 'mu.x'"),
        (["y ~ x", "--link", "mu=logti"], "Did you mean 'logit'"),
        (["y ~ x", "--family", "bta"], "Did you mean 'beta'"),
        (["y ~ x", "--quantile", "0.9"], "quantile"),
        (["y ~ x", "--bounds", "1", "0"], "the lower first"),
        (["y ~ x", "--method", "ml", "--ess", "100"], "ess"),
        (["y ~ x", "--interval", "profile"], "'equal_tailed', 'hpd'"),
        (["y ~ x", "--level", "95"], "between 0 and 1"),
        (["y ~ x", "--seed", "-1"], "seed is -1"),
    ],
)
def test_a_mistake_gets_a_message_and_no_folder(arguments, message, run, frame, tmp_path):
    y = frame["y"]
    data = frame.assign(cover=y + 50, gaps=y.where(y.index != 101), zeros=y * (y.index != 101))
    data = data.assign(soil=["clay", "sand"] * 20, text=["n.d", *range(39)])
    status, printed, errors = run(data, "--family", "beta", "--out", "out", *arguments)
    assert (status, printed) == (2, "")
    assert message in errors
    assert names(tmp_path) == {"data.csv"}


def test_a_file_that_is_not_there(tmp_path, capsys):
    assert main(["fit", str(tmp_path / "absent.csv"), "y ~ x", "--family", "beta"]) == 2
    assert "absent.csv" in capsys.readouterr().err
