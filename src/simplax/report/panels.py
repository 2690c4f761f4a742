"""Drawing one panel of a fit's pictures, from numbers that are ready."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

FIT, DATA, OUTSIDE = "#0b61a4", "0.35", "#c8401e"
MOST_POINTS = 4000
"""More rows than this are thinned evenly, as they would only hide each other."""

# Users' names and levels are text, never TeX.
style = matplotlib.rc_context({"text.parse_math": False, "font.size": 9})


def grid(count: int, width: float = 4.2, height: float = 3.2) -> tuple[Figure, list[Axes]]:
    """A figure that belongs to no pyplot window, and its panels."""
    columns = count if count < 4 else 2 if count == 4 else 3
    rows = -(-count // columns)
    figure = Figure((width * columns, height * rows), dpi=130, layout="constrained")
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def legend(figure: Figure, looks: Mapping[str, Mapping[str, Any]]) -> None:
    """On the right. The figure grows to hold it."""
    if texts := list(looks)[:40]:
        handles = [Line2D([], [], markersize=4, **looks[text]) for text in texts]
        lines = [textwrap.fill(text, 60) for text in texts]
        key = figure.legend(handles, lines, loc="outside right upper", frameon=False)
        width, height = np.divide(key.get_window_extent().size, figure.dpi) + 0.2
        figure.set_size_inches(figure.get_figwidth() + width, max(figure.get_figheight(), height))


def spaced(count: int, most: int = MOST_POINTS) -> np.ndarray:
    """Up to `most` evenly spaced positions, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def points(axes: Axes, x: np.ndarray, y: np.ndarray, colour: Any = DATA) -> None:
    kept = np.argsort(y, kind="stable")[spaced(len(y))]
    size, alpha = (3.5, 0.55) if len(kept) < 400 else (2, 0.3)
    axes.plot(x[kept], y[kept], "o", color=colour, markersize=size, alpha=alpha, mew=0, zorder=1)


def band(axes: Axes, x: np.ndarray, table: pd.DataFrame, colour: Any = FIT, **line: Any) -> None:
    axes.fill_between(x, table["lower"], table["upper"], color=colour, alpha=0.22, linewidth=0)
    axes.plot(x, table["estimate"], color=colour, **line)


def level_ticks(axes: Axes, names: Sequence[str]) -> None:
    places = spaced(len(names), 30)
    shown = [names[place][:24] for place in places]
    crowded = sum(map(len, shown)) > 45
    axes.set_xticks(places, shown, rotation=40 * crowded, ha="right" if crowded else "center")
    axes.set_xlim(-0.5, len(names) - 0.5)


def sorted_beside(axes: Axes, table: pd.DataFrame, level: float) -> None:
    """Sorted values against the means of their order statistics, inside the envelope."""
    outside = (table["observed"] < table["lower"]) | (table["observed"] > table["upper"])
    ends = np.arange(min(len(table), 100))
    kept = np.unique([*spaced(len(table), 800), *ends, *(len(table) - 1 - ends)])
    shown, out = table.iloc[kept], outside.to_numpy()[kept]
    x, y = shown["expected"].to_numpy(), shown["observed"].to_numpy()
    band(axes, x, shown.assign(estimate=x), linewidth=0.9)
    points(axes, x[~out], y[~out])
    axes.plot(x[out], y[out], "o", color=OUTSIDE, markersize=3, mew=0)
    text = f"{outside.sum():,} of {len(table):,} outside the pointwise {100 * level:g}% envelope"
    axes.text(0.02, 0.98, text, transform=axes.transAxes, va="top", fontsize=8)


def masses(axes: Axes, bounds: Sequence[float], observed: Any, fitted: Any) -> None:
    """Probabilities are not densities, so they get an axis of their own."""
    twin = axes.twinx()
    twin.spines["top"].set_visible(False)
    twin.vlines(bounds, 0, observed, color=DATA, linewidth=5, label="share on a bound")
    twin.plot(bounds, fitted, "o", color=FIT, label="fitted probability", clip_on=False)
    twin.set(ylabel="Probability of a bound", ylim=(0, 1.4 * max(*observed, *fitted)))
    twin.legend(frameon=False, fontsize=8, loc="upper center", ncols=2)


@style
def calibration_figure(
    curves: pd.DataFrame, ends: pd.DataFrame, p_values: pd.Series, level: float
) -> Figure:
    """Rank ECDFs, one in each column, less the uniform one."""
    figure, panels = grid(curves.shape[1], 3.4, 2.4)
    share = curves.index.to_numpy()
    lower, upper = (ends[name].to_numpy() - share for name in ("lower", "upper"))
    for axes, name in zip(panels, curves, strict=True):
        gap = curves[name].to_numpy() - share
        colour = OUTSIDE if ((gap < lower - 1e-12) | (gap > upper + 1e-12)).any() else FIT
        axes.fill_between(share, lower, upper, color="0.88", step="mid", linewidth=0)
        axes.step(share, gap, where="mid", color=colour, linewidth=1)
        axes.set(title=f"{name}, p = {p_values[name]:.2g}", xlim=(0, 1))
    figure.supxlabel(
        f"Rank of the truth, as a share. Grey is the simultaneous {100 * level:g}% band."
    )
    figure.supylabel("ECDF less the uniform")
    return figure
