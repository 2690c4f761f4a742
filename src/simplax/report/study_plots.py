"""Nested-loop plots, zip plots and power curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simplax.report import panels
from simplax.report.overview import TITLES, joined, telling
from simplax.report.tables import label

MOST_ZIPS, _MOST_LINES, _MOST_PARAMETERS = 12, 500, 12


def _colours(names: Sequence[str]) -> dict[str, np.ndarray]:
    if len(names) <= 10:
        return dict(zip(names, matplotlib.colormaps["tab10"](range(10)), strict=False))
    return dict(
        zip(names, matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(names))), strict=True)
    )


def _steps(axes: Axes, values: np.ndarray, **look: Any) -> None:
    axes.step(np.arange(len(values) + 1), np.append(values, values[-1]), where="post", **look)


@panels.style
def nested_loop_figure(
    summary: pd.DataFrame, grid: Sequence[str], measure: str, level: float
) -> Figure:
    """Rücker and Schwarzer's (2014): all conditions in a row, with their settings underneath."""
    codes = pd.DataFrame(
        {
            name: pd.factorize(summary[name], summary[name].dtype.kind in "fi", False)[0]
            for name in grid
        },
        summary.index,
    )
    varying = [name for name in grid if codes[name].nunique() > 1]
    place = codes.groupby(varying).ngroup() if varying else pd.Series(0, summary.index)
    parameters = summary.loc[summary[measure].notna(), "parameter"].unique()[:_MOST_PARAMETERS]
    heights = [2.1] * len(parameters) + [0.5 * len(varying)] * bool(varying)
    figure = Figure((8, sum(heights) + 0.5), dpi=120, layout="constrained")
    column = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    colours, every = _colours(list(summary["fit"].unique())), np.arange(place.max() + 1)
    for parameter, axes in zip(parameters, column, strict=False):
        for fit, rows in summary[summary["parameter"] == parameter].groupby("fit", sort=False):
            own = rows[[measure, f"{measure}_mcse"]].groupby(place).first().reindex(every)
            value, error = own.to_numpy().T
            _steps(axes, value, color=colours[fit], linewidth=1.2)
            ends = (np.append(end, end[-1]) for end in (value - 1.96 * error, value + 1.96 * error))
            axes.fill_between(
                [*every, len(every)], *ends, step="post", color=colours[fit], alpha=0.18, lw=0
            )
        if measure in ("bias", "coverage"):
            axes.axhline(level * (measure == "coverage"), color="0.6", linewidth=0.8, zorder=0)
        axes.set(title=f"{TITLES.get(measure, measure)} of {parameter}", xticks=[])
        axes.spines[["top", "right"]].set_visible(False)
    for row, name in enumerate(varying):
        own = codes[name].groupby(place).first().to_numpy()
        _steps(column[-1], 0.5 * own / own.max() - row, color="0.35", linewidth=0.9)
        values = summary[name].groupby(codes[name]).first().map(label)
        column[-1].text(0, 0.58 - row, f"{name}: {', '.join(values)}"[:130], fontsize=8)
        column[-1].set(ylim=(0.9 - len(varying), 0.95), xlim=(0, len(every)))
        column[-1].set_axis_off()
    panels.legend(figure, {name: {"color": colour} for name, colour in colours.items()})
    figure.supxlabel("Each step is a condition. Bands are 95% Monte Carlo intervals.", fontsize=8)
    return figure


@panels.style
def zip_figure(cells: Mapping[str, pd.DataFrame], level: float, title: str) -> Figure:
    """Morris, White and Crowther's (2019): intervals less the truth, the worst at the top."""
    figure, axes_of = panels.grid(len(cells), 3.2, 2.5)
    for axes, (cell, rows) in zip(axes_of, cells.items(), strict=True):
        lower, centre, upper = (rows[key].to_numpy() for key in ("lower", "estimate", "upper"))
        with np.errstate(all="ignore"):
            # How much of its side of the interval it takes to reach the truth.
            reach = np.nan_to_num(centre / (centre - np.where(centre > 0, lower, upper)), nan=1e300)
        covers = (lower <= 0) & (upper >= 0)
        order = np.lexsort((reach, ~covers))[panels.spaced(len(rows), _MOST_LINES)]
        colours = np.where(covers[order], panels.FIT, panels.OUTSIDE).tolist()
        heights = 100 * (np.arange(len(order)) + 0.5) / max(len(order), 1)
        width = np.clip(130 / max(len(order), 1), 0.35, 2)
        axes.hlines(heights, lower[order], upper[order], colours, linewidth=width, alpha=0.75)
        axes.axvline(0, color="0.1", linewidth=0.8)
        axes.axhline(100 * level, color="0.1", linewidth=0.8, linestyle="--")
        covered = f"\ncovers {covers.mean():.1%} of {len(rows):,}" if len(rows) else ""
        axes.set_title(f"{cell[:60]}{covered}", fontsize=8)
        axes.set_ylim(0, 100)
    figure.suptitle(title)
    figure.supxlabel("Interval less the truth. Those that miss it are red.", fontsize=8)
    figure.supylabel("Centile of the error, in interval widths", fontsize=8)
    return figure


@panels.style
def power_figure(rows: pd.DataFrame, grid: Sequence[str], along: str, level: float) -> Figure:
    series = joined(rows, telling(rows, [name for name in [*grid, "fit"] if name != along]))
    colours, parameters = _colours(list(series.unique())), rows["parameter"].unique()
    figure, axes_of = panels.grid(min(len(parameters), _MOST_PARAMETERS))
    for axes, parameter in zip(axes_of, parameters, strict=False):
        for name, own in rows[rows["parameter"] == parameter].groupby(series, sort=False):
            x, rate, error = own[[along, "rejection_rate", "rejection_rate_mcse"]].to_numpy().T
            axes.errorbar(x, rate, 1.96 * error, fmt="o-", color=colours[name], ms=3, lw=1)
        axes.axhline(1 - level, color="0.6", linewidth=0.8, zorder=0)
        axes.set(title=f"Rejection rate of {parameter}", xlabel=along, ylim=(-0.02, 1.02))
    panels.legend(figure, {name: {"color": colour} for name, colour in colours.items() if name})
    figure.supxlabel("Bars are 95% Monte Carlo intervals.", fontsize=8)
    return figure
