"""Fits and studies as text."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import NamedTuple

import numpy as np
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


class FitReport(NamedTuple):
    """A fit, with each parameter shown to the third digit of its sd."""

    facts: Mapping[str, str]
    summary: pd.DataFrame
    priors: Mapping[str, str]
    notes: Sequence[str]

    def _cells(self) -> pd.DataFrame:
        fixed = {"ess_bulk": 0, "ess_tail": 0, "rhat": 3}
        # A number of components that no chain visited gets no row.
        shown = self.summary[
            ~self.summary.index.str.startswith("P(k=") | (self.summary["estimate"] != 0)
        ]
        cells = [
            [
                _number(value, fixed.get(str(name), _decimals(row["sd"], 3)))
                for name, value in row.items()
            ]
            for _, row in shown.iterrows()
        ]
        return pd.DataFrame(cells, list(shown.index), shown.columns)

    def text(self) -> str:
        blocks = [_aligned(self.facts), self._cells().to_string()]
        if self.priors:
            blocks.append("Priors\n" + _aligned(self.priors, "  "))
        return "\n\n".join([*blocks, *(f"Note: {note}" for note in self.notes)])

    def html(self) -> str:
        def pairs(table: Mapping[str, str]) -> str:
            cell = '<{0} style="text-align: left">{1}</{0}>'.format
            rows = (cell("th", escape(k)) + cell("td", escape(v)) for k, v in table.items())
            return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"

        blocks = [pairs(self.facts), self._cells().to_html(border=0)]
        if self.priors:
            blocks.append(f"<details><summary>Priors</summary>{pairs(self.priors)}</details>")
        blocks += [f"<p>Note: {escape(note)}</p>" for note in self.notes]
        # These classes keep a notebook from reading a name with dollar signs as TeX.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


_MEASURES = {
    "bias": "bias",
    "empirical_se": "emp. SE",
    "rmse": "RMSE",
    "coverage": "coverage",
    "width": "width",
    "rejection_rate": "rejection",
}


def _with_error(values: Iterable[float], errors: Iterable[float], decimals: int) -> list[str]:
    return [
        "-" if math.isnan(value) else f"{_number(value, decimals)} ({_number(error, decimals)})"
        for value, error in zip(values, errors, strict=True)
    ]


def _by_errors(values: pd.Series, errors: pd.Series) -> list[str]:
    """Each to the second digit of its own error."""
    pairs = zip(values, errors, strict=True)
    return [_with_error([value], [error], _decimals(error, 2))[0] for value, error in pairs]


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """As text, with each Monte Carlo error in brackets beside its value, and no empty column."""
    cells = {}
    for name, column in table.items():
        if str(name).removesuffix("_mcse") in table and str(name).endswith("_mcse"):
            continue
        if f"{name}_mcse" in table:
            cells[name] = _by_errors(column, table[f"{name}_mcse"])
        else:
            cells[name] = list(map(label, column))
    return pd.DataFrame({name: own for name, own in cells.items() if set(own) - {"-", ""}})


def _tabulated(table: pd.DataFrame, style: str) -> str:
    from tabulate import tabulate

    cells = table.map(lambda text: " ".join(text.split())).to_numpy().tolist()
    return tabulate(cells, list(table), style, disable_numparse=True, stralign="right")


def markdown(table: pd.DataFrame) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", text)

    return _tabulated(table.map(plain).rename(columns=plain), "pipe")


def latex(table: pd.DataFrame) -> str:
    """A tabular for the booktabs package."""
    # In LaTeX's default font a bar is a dash, and a bracket that starts a row is an option.
    text = _tabulated(table, "latex_booktabs").replace("|", r"\textbar{}")
    return text.replace("[", "{[}").replace("]", "{]}")


def study_report(summary: pd.DataFrame, grid: Sequence[str], own: Sequence[str] = ()) -> str:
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
        table |= {name: _by_errors(rows[name], rows[f"{name}_mcse"]) for name in own}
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


def progress_line(status: pd.DataFrame, damaged: int = 0) -> str:
    done, planned, failed = (int(status[name].sum()) for name in ("done", "planned", "failed"))
    state = "The study is finished" if done == planned else "The study is not finished"
    lost = f" {damaged:,} of its files are damaged, and the next run will remake them."
    line = f"{state}: {done:,} of {planned:,} fits are done, and {failed:,} of them failed."
    return line + lost if damaged else line


def selection_report(selection: pd.DataFrame, grid: Sequence[str]) -> str:
    """How often each criterion picks each fit."""
    cells = _with_error(selection["rate"], selection["rate_mcse"], 3)
    table = selection[[*grid, "criterion", "used"]].map(label)
    fits = list(selection["fit"].unique())
    # Rows run through the fits of each condition and criterion in turn.
    rates = pd.DataFrame(np.reshape(cells, (-1, len(fits))), columns=fits)
    wide = pd.concat([table[:: len(fits)].reset_index(drop=True), rates], axis=1)
    return f"How often each criterion picks each fit\n{wide.to_string(index=False)}"


def components_report(table: pd.DataFrame, grid: Sequence[str]) -> str:
    shown = table[[*grid, "fit", "k", "used"]].map(label)
    for name in ("probability", "likeliest"):
        shown[name] = _with_error(table[name], table[f"{name}_mcse"], 3)
    title = "The mean probability of each k, and how often it is the likeliest"
    return f"{title}\n{shown.to_string(index=False)}"


def label(value: object, digits: int = 7) -> str:
    """A setting or a level, in short."""
    if value is None or value != value:
        return "-"
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)
