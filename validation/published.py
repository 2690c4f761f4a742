"""Where the papers' data are, and the main job against Table 12 of Paz (2017)."""

from pathlib import Path

import numpy as np

import simplax as sx
from experiments.data import Data
from experiments.tables import paz

DATA = Data(Path(__file__).parents[2] / "shared" / "data")


def table_12_errors(summary):
    """Each bias and RMSE's distance from the table beyond rounding, in combined standard errors."""
    errors = []
    for row in summary.itertuples():
        recomputed = paz.table_12(row.n, row.mu, row.phi, row.parameter)
        gaps = np.abs([row.bias, row.rmse] - recomputed.figures) - recomputed.rounding
        combined = np.hypot([row.bias_mcse, row.rmse_mcse], recomputed.errors)
        errors.extend(np.maximum(gaps, 0) / combined)
    return np.array(errors)


def checks():
    study = sx.Study.from_toml(Path(__file__).parents[1] / "examples" / "recovery.toml")
    summary = study.run().summary()
    errors, failed = table_12_errors(summary), summary["failed"].sum()
    yield (
        f"Table 12: {errors.size} figures, the worst {errors.max():.2f} standard errors away; "
        f"{failed} fits failed",
        errors.max() < 4 and failed == 0,
    )
