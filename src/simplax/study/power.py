"""Where a study's rejection rates reach a given power."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from simplax.errors import ModelError, check_names


def tested(summary: pd.DataFrame, grid: Sequence[str], along: str) -> pd.DataFrame:
    """The rows that have a rejection rate, in the order of a numeric setting."""
    check_names("setting of the grid", [along], grid)
    if summary[along].dtype.kind not in "fi":
        raise ModelError(f"A power curve runs along numbers, and {along} has other values.")
    rows = summary[summary["rejection_rate"].notna() & summary[along].notna()]
    if rows.empty:
        raise ModelError("No parameter has a rejection rate. Give one a null, in its fit.")
    return rows.sort_values(along, kind="stable")


def sample_sizes(
    summary: pd.DataFrame, grid: Sequence[str], along: str, power: float
) -> pd.DataFrame:
    keys = [*(name for name in grid if name != along), "fit", "parameter"]
    curves = tested(summary, grid, along).groupby(keys, sort=False, dropna=False)
    rows = [(*key, power, *_crossing(own, along, power)) for key, own in curves]
    return pd.DataFrame(rows, columns=[*keys, "power", along, f"{along}_mcse"])


def _crossing(curve: pd.DataFrame, along: str, power: float) -> tuple[float, float]:
    """Between the two sizes around it, a test's probit is nearly linear in the root of the size."""
    size, rate, count = curve[[along, "rejection_rate", "used"]].to_numpy(float).T
    below = np.flatnonzero(rate < power)
    if not len(below) or below[-1] == len(rate) - 1 or size[0] <= 0:
        return np.nan, np.nan
    pair = slice(below[-1], below[-1] + 2)
    root, count = np.sqrt(size[pair]), count[pair]
    rate = np.clip(rate[pair], 0.5 / count, 1 - 0.5 / count)
    z = ndtri(rate)
    z_error = np.sqrt(2 * np.pi * rate * (1 - rate) / count) * np.exp(z**2 / 2)
    share, slope = (ndtri(power) - z[0]) / (z[1] - z[0]), (root[1] - root[0]) / (z[1] - z[0])
    found = root[0] + share * (root[1] - root[0])
    return found**2, 2 * found * slope * np.hypot((1 - share) * z_error[0], share * z_error[1])
