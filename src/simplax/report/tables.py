"""Fits and studies as text."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd


def _decimals(scale: float, digits: int) -> int:
    """How many decimals show `scale` to the given significant digits."""
    return digits - 1 - math.floor(math.log10(scale)) if 0 < scale < math.inf else 3


def _number(value: float, decimals: int) -> str:
    if math.isnan(value):
        return "-"
    if decimals > 7 or abs(value) >= 1e9:
        return f"{value:.4g}"
    return f"{value:z.{max(decimals, 0)}f}"


def _aligned(pairs: Mapping[str, str], indent: str = "") -> str:
    width = max(map(len, pairs))
    return "\n".join(f"{indent}{name:<{width}}  {text}" for name, text in pairs.items())


def fit_report(
    facts: Mapping[str, str], summary: pd.DataFrame, priors: Mapping[str, str], notes: Sequence[str]
) -> str:
    """A fit, with each parameter shown to the third digit of its sd."""
    fixed = {"ess_bulk": 0, "ess_tail": 0, "rhat": 3}
    cells = [
        [
            _number(value, fixed.get(str(name), _decimals(row["sd"], 3)))
            for name, value in row.items()
        ]
        for _, row in summary.iterrows()
    ]
    blocks = [
        _aligned(facts),
        pd.DataFrame(cells, list(summary.index), summary.columns).to_string(),
    ]
    if priors:
        blocks.append("Priors\n" + _aligned(priors, "  "))
    return "\n\n".join([*blocks, *(f"Note: {note}" for note in notes)])


_MEASURES = {
    "bias": "bias",
    "empirical_se": "emp. SE",
    "rmse": "RMSE",
    "coverage": "coverage",
    "width": "width",
    "rejection_rate": "rejection",
}


def _with_error(values: pd.Series, errors: pd.Series, decimals: int) -> list[str]:
    return [
        "-" if math.isnan(value) else f"{_number(value, decimals)} ({_number(error, decimals)})"
        for value, error in zip(values, errors, strict=True)
    ]


def study_report(summary: pd.DataFrame, grid: Sequence[str]) -> str:
    """A study, as one table for each fit and parameter, followed by any failures."""
    blocks = []
    for (fit, parameter), rows in summary.groupby(["fit", "parameter"], sort=False):
        table = {name: rows[name].map(label) for name in grid}
        if rows["truth"].notna().any() and not (
            parameter in grid and (rows["truth"] == rows[parameter]).all()
        ):
            table["truth"] = rows["truth"].map(label)
        table |= {"used": rows["used"], "failed": rows["failed"]}
        decimals = _decimals(rows["empirical_se"].median(), 3)
        measures = _MEASURES if rows["truth"].notna().all() else {"mean": "mean", **_MEASURES}
        for name, heading in measures.items():
            if rows[name].notna().any():
                places = 3 if name in ("coverage", "rejection_rate") else decimals
                table[heading] = _with_error(rows[name], rows[f"{name}_mcse"], places)
        blocks.append(
            f"Fit {fit}, parameter {parameter}\n{pd.DataFrame(table).to_string(index=False)}"
        )

    failed = summary[summary["failed"] > 0].drop_duplicates([*grid, "fit"])
    lines = []
    for _, row in failed.iterrows():
        where = ", ".join([row["fit"], *(f"{name} = {label(row[name])}" for name in grid)])
        lines.append(f"  {where}: {row['failures']}")
    blocks.append("Monte Carlo standard errors are in brackets.")
    blocks.append("\n".join(["Failures", *lines]) if lines else "No fit failed.")
    return "\n\n".join(blocks)


def label(value: object) -> str:
    """A setting of the grid, in short."""
    if value is None or value != value:
        return "-"
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def as_spreadsheet(table: pd.DataFrame) -> pd.DataFrame:
    """Quote any text that a spreadsheet would run as a formula."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    return table.map(inert).rename(columns=inert)
