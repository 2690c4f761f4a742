"""The command that reproduces the papers, on its cheapest parts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from experiments.__main__ import main
from experiments.common import verdict
from experiments.tables import paz

pytestmark = pytest.mark.slow


def test_least_squares_on_the_fev_data(papers, tmp_path, capsys):
    assert main(["stable.table_1", "--data", str(papers.folder), "--out", str(tmp_path)]) == 0
    rows = pd.read_csv(tmp_path / "stable" / "table_1.csv", index_col="quantity")
    assert_allclose(rows["ours"][["mu.height", "S"]], [0.016819, 0.145882], atol=1e-6)
    assert (rows["verdict"] == "agrees").all()
    assert "7 agrees" in capsys.readouterr().out


def test_absent_data_are_explained_and_the_rest_go_on(tmp_path, capsys):
    names = ["stable.table_1", "paz5.table_10"]
    assert main([*names, "--data", str(tmp_path), "--out", str(tmp_path)]) == 0
    text = capsys.readouterr().out
    assert "fev_children.csv is absent. The set is published in the R package GLMsData" in text
    assert "Skipped for lack of data: stable.table_1" in text
    rows = pd.read_csv(tmp_path / "paz5" / "table_10.csv")
    # With m = 0.5 and b = 1, the law is uniform.
    uniform = rows[rows["quantity"].str.startswith("m = 0.5, b = 1")]
    assert_allclose(uniform["ours"], [1 / 2, 1 / 3, 1 / 12], atol=1e-8)
    assert (tmp_path / "paz5" / "densities.png").read_bytes().startswith(b"\x89PNG")


def test_an_unexplained_gap_fails_the_command(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(paz, "TABLE_10", {(0.5, 1): [0.5, 0.3, 1 / 12]})
    assert main(["paz5.table_10", "--out", str(tmp_path)]) == 1
    assert "no known reason: table 10, m = 0.5, b = 1: E[Y^2]" in capsys.readouterr().out


@pytest.mark.parametrize(("name", "choice"), [("paz7", "bonat"), ("paz5.table_9", "paz5.table_10")])
def test_an_unknown_name_lists_the_choices(name, choice, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([name])
    assert choice in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("ours", "printed", "recomputed", "tolerance", "expected"),
    [
        (1.05, 1, np.nan, 0.1, "agrees"),
        (1.05, np.nan, 1, 0.1, "agrees"),
        (1.05, 2, 1, 0.1, "recomputed only"),
        (2, 2, 1, 0.1, "DIFFERS"),
        (np.nan, 1, np.nan, 0.1, "DIFFERS"),
        (2, 1, np.nan, np.nan, "not judged"),
    ],
)
def test_verdicts(ours, printed, recomputed, tolerance, expected):
    assert verdict(ours, printed, recomputed, tolerance) == expected
