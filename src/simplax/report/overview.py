"""The overview picture of a study."""

import itertools
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simplax.report.panels import legend, style
from simplax.report.tables import label

TITLES = {
    "bias": "Bias",
    "rmse": "RMSE",
    "coverage": "Coverage",
    "rejection_rate": "Rejection rate",
}
_MOST_PARAMETERS = 12
_MARKERS, _DASHES = "os^DvPX", ("-", "--", ":", "-.")


def telling(summary: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """Enough of the columns to tell the rows apart: the fit, then those with the most values.

    In a list of scenarios, one setting often decides all the others.
    """
    kept: list[str] = []
    count = 1
    for name in sorted(columns, key=lambda name: (name != "fit", -summary[name].nunique())):
        if (more := len(summary[[*kept, name]].drop_duplicates())) > count:
            kept, count = [*kept, name], more
    return kept


def joined(summary: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    texts = [
        summary[name].map(lambda v, name=name: v if name == "fit" else f"{name} = {label(v)}")
        for name in columns
    ]
    return pd.Series([", ".join(parts) for parts in zip(*texts, strict=True)] or "", summary.index)


@style
def study_figure(summary: pd.DataFrame, grid: Sequence[str], level: float) -> Figure:
    """One row of panels for each parameter, and one column for each measure.

    The sample size, or else the first setting that varies, runs along the bottom. Colour shows
    the fit, or else the setting with the most values, and the marker shows the rest.
    """
    varying = [name for name in [*grid, "fit"] if summary[name].nunique(dropna=False) > 1]
    across = "n" if "n" in varying else next(iter(varying), "fit")
    others = telling(summary, [name for name in varying if name != across])
    rows = pd.DataFrame(
        {
            "x": summary[across].map(label),
            "colour": joined(summary, others[:1]),
            "style": joined(summary, others[1:]),
        }
    ).join(summary.drop(columns=list(grid)))
    hues, kinds = (list(rows[name].unique()) for name in ("colour", "style"))
    if summary[across].dtype.kind in "fi":
        rows = rows.loc[summary[across].sort_values(kind="stable").index]
    ticks = list(rows["x"].unique())
    shades = matplotlib.colormaps["viridis"](np.linspace(0, 0.85, len(hues)))
    colours = {hue: {"color": shade} for hue, shade in zip(hues, shades, strict=True)}
    cycle = zip(kinds, itertools.cycle(_MARKERS), itertools.cycle(_DASHES), strict=False)
    styles = {kind: {"marker": marker, "linestyle": dash} for kind, marker, dash in cycle}

    measures = {name: title for name, title in TITLES.items() if summary[name].notna().any()}
    if summary["truth"].isna().groupby(summary["parameter"]).all().any() or not measures:
        measures = {"mean": "Mean estimate", **measures}
    parameters = list(summary["parameter"].unique())
    shown = parameters[:_MOST_PARAMETERS]
    figure = Figure((3.3 * len(measures), 2.7 * len(shown) + 0.5), dpi=120, layout="constrained")
    ideal = {"bias": 0.0, "coverage": level}
    panels = figure.subplots(len(shown), len(measures), squeeze=False)
    for parameter, line in zip(shown, panels, strict=True):
        for (measure, title), axes in zip(measures.items(), line, strict=True):
            own = rows[rows["parameter"] == parameter]
            axes.set(title=f"{title} of {parameter}", xlabel=across, xlim=(-0.5, len(ticks) - 0.5))
            axes.set_xticks(range(len(ticks)), ticks, rotation=20 * (sum(map(len, ticks)) > 36))
            _panel(axes, own, measure, ticks, colours, styles)
            if measure in ideal:
                axes.axhline(ideal[measure], color="0.6", linewidth=0.8, zorder=0)

    keys = colours | {text: {"color": "0.3", **look} for text, look in styles.items()}
    legend(figure, {text: look for text, look in keys.items() if text})
    caption = "Bars are 95% Monte Carlo intervals."
    if shown != parameters:
        caption += f" Only the first {len(shown)} of {len(parameters)} parameters are shown."
    figure.supxlabel(caption, fontsize=8)
    return figure


def _panel(
    axes: Axes,
    rows: pd.DataFrame,
    measure: str,
    ticks: list[str],
    colours: dict[str, Any],
    styles: dict[str, Any],
) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_visible(bool(rows[measure].notna().any()))
    series = rows.groupby(["colour", "style"], sort=False)
    shifts = (np.arange(len(series)) - (len(series) - 1) / 2) * min(0.06, 0.45 / len(series))
    for shift, ((colour, kind), points) in zip(shifts, series, strict=True):
        axes.errorbar(
            points["x"].map(ticks.index).to_numpy(float) + shift,
            points[measure].to_numpy(),
            1.96 * points[f"{measure}_mcse"].to_numpy(),
            linewidth=0.9,
            markersize=3.5,
            **colours[colour],
            **styles[kind],
        )
