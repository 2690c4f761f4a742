"""The panel that shows a fit's predictions along one covariate."""

import textwrap
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from simplax.assess import effects
from simplax.assess.fitted import Fitted
from simplax.assess.predict import predict
from simplax.assess.quantities import Quantity
from simplax.errors import ModelError
from simplax.report import panels
from simplax.report.tables import label

_MOST_CURVES = 8


def centre_of(fitted: Fitted) -> str:
    """The quantity that stands for a row's response. A stable law may have no mean."""
    return "mu" if fitted.specification.family.name == "stable" else "mean"


def along(
    axes: Axes,
    fitted: Fitted,
    variable: str,
    quantity: Quantity,
    level: float,
    by: str | None = None,
    groups: str | None = None,
) -> None:
    """A curve with its band, or for a factor a point at each level, for each value of `by`."""
    specification, frame = fitted.specification, fitted.frame
    groups = groups or ("typical" if fitted.layout.terms else None)
    ids = specification.grouping_columns if groups == "known" else []
    by_levels = None if by is None else effects.levels_of(fitted, by)
    if by in ids:
        by_levels = frame[by].drop_duplicates().sort_values().tolist()
    curves: Any = [None] if by is None else by_levels or effects.quartiles(fitted, by)
    if len(curves) > _MOST_CURVES:
        raise ModelError(f"{by!r} has {len(curves)} levels, and by shows {_MOST_CURVES}.")
    colours: Any = [panels.FIT] if by is None else matplotlib.color_sequences["tab10"]

    levels, column = effects.levels_of(fitted, variable), frame[variable]
    values: Any
    if levels:
        # Each curve has its own strip of a level's room, and its rows scatter over that.
        values, x = levels, np.arange(len(levels), dtype=float)
        shifts = (np.arange(len(curves)) - (len(curves) - 1) / 2) * 0.6 / len(curves)
        jitter = np.random.default_rng(0).uniform(-1, 1, len(column))
        places = pd.Index(levels).get_indexer(column) + 0.15 * jitter / len(curves)
    else:
        values = x = np.linspace(column.min(), column.max(), 100)
        shifts, places = np.zeros(len(curves)), column.to_numpy(float)

    over_data = quantity.kind in ("mean", "quantile", centre_of(fitted))
    if over_data and not by_levels:
        panels.points(axes, places, fitted.response)
    held = {name: effects.typical(fitted, name) for name in specification.covariates}
    lines, names = [], [f"{by} = {label(value)}" for value in curves]
    for value, colour, shift, name in zip(curves, colours, shifts, names, strict=False):
        if ids:
            own_rows = frame[frame[by] == value] if by in ids else frame
            held |= zip(ids, own_rows[ids].value_counts().index[0], strict=True)
        rows = pd.DataFrame(held | ({} if by is None else {by: value}) | {variable: values})
        table = predict(fitted.scene(rows, groups), quantity, level)
        if over_data and by_levels:
            own = (frame[by] == value).to_numpy()
            panels.points(axes, places[own] + shift, fitted.response[own], colour)
        if levels:
            axes.vlines(x + shift, table["lower"], table["upper"], color=colour, linewidth=2)
            axes.plot(x + shift, table["estimate"], "o", color=colour, mec="white", label=name)
        else:
            panels.band(axes, x, table, colour, label=name)
        lines.append(axes.lines[-1])

    if levels:
        panels.level_ticks(axes, [label(value) for value in levels])
    if by is not None:
        # Left to itself, a legend skips any label that starts with an underscore.
        axes.legend(lines, names, frameon=False, fontsize=8)
    # Curves of several groups may each lie in a different level of another grouping.
    varied = variable, by, *(ids if by in ids else ())
    others = {name: value for name, value in held.items() if name not in varied}
    axes.set(xlabel=variable, ylabel=specification.response.text if over_data else quantity.label)
    axes.set_title(_title(quantity, level, groups, others), fontsize=9)


def _title(quantity: Quantity, level: float, groups: str | None, held: dict[str, Any]) -> str:
    whose = {None: "", "population": " in the population"}.get(groups, f" in a {groups} group")
    title = textwrap.fill(f"{quantity.label}{whose}, {100 * level:g}% interval", 50)
    if not held:
        return title
    where = ", ".join(f"{name} = {label(value, 4)}" for name, value in held.items())
    return f"{title}\nat {where if len(where) < 55 else 'typical values of the other covariates'}"
