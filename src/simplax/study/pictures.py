"""The pictures of a study, `results.plot`."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from simplax.errors import ModelError, check_names
from simplax.report import overview, study_plots
from simplax.report.tables import label
from simplax.study import power, scoring
from simplax.study.measures import MEASURES

if TYPE_CHECKING:
    from simplax.study.results import StudyResults


class Pictures:
    """Each method returns a Matplotlib figure."""

    def __init__(self, results: "StudyResults") -> None:
        self._results, self._summary = results, results._shown()
        self._grid, self._level = results._settings(self._summary), results._study["level"]

    def __call__(self) -> Figure:
        """Bias, RMSE, coverage and rejection rate by condition, with 95% Monte Carlo intervals."""
        return overview.study_figure(self._summary, self._grid, self._level)

    def nested_loop(self, measure: str = "bias") -> Figure:
        """One measure over all conditions in a row, with a line for each fit."""
        check_names("measure", [measure], [*MEASURES, *self._results._measures])
        if self._summary[measure].isna().all():
            raise ModelError(f"No parameter of this study has a {measure}.")
        return study_plots.nested_loop_figure(self._summary, self._grid, measure, self._level)

    def power(self, along: str = "n") -> Figure:
        """Rejection rates along a numeric setting, such as the sample size or an effect."""
        rows = power.tested(self._summary, self._grid, along)
        return study_plots.power_figure(rows, self._grid, along, self._level)

    @property
    def covered(self) -> list[str]:
        """The parameters that have a truth and intervals."""
        return list(self._summary.loc[self._summary["coverage"].notna(), "parameter"].unique())

    def zip(self, parameter: str | None = None) -> Figure:
        """One parameter's intervals, for each condition and fit; beyond 12, the worst covered."""
        if not self.covered:
            raise ModelError("A zip plot needs a parameter with a true value and intervals.")
        parameter = self.covered[0] if parameter is None else parameter
        check_names("parameter with a coverage", [parameter], self.covered)
        conditions, store = self._results._study["conditions"], self._results._store
        sizes = [
            sum(len(fit["parameters"]) for fit in each["fits"].values()) for each in conditions
        ]
        owner = np.repeat(np.arange(len(conditions)), sizes)
        rows = self._summary[self._summary["parameter"] == parameter].dropna(subset="coverage")
        farthest = (rows["coverage"] - self._level).abs().nlargest(study_plots.MOST_ZIPS)
        worst = rows.loc[farthest.index].sort_index()
        cells, named = {}, overview.telling(rows, self._grid)
        for number, own in worst.groupby(owner[worst.index]):
            condition = conditions[number]
            settings = [f"{key} = {label(own[key].iloc[0])}" for key in named]
            used = scoring.used(store, condition)
            for fit, truth in zip(own["fit"], own["truth"], strict=True):
                place = scoring.names(condition["fits"][fit]).index(parameter)
                ends = {
                    key: used[fit][key][place] - truth for key in ("lower", "estimate", "upper")
                }
                cells[", ".join([fit, *settings])] = pd.DataFrame(ends)
        title = f"Intervals for {parameter}"
        if len(worst) < len(rows):
            title += f": the {len(worst)} of {len(rows)} cells whose coverage is farthest off"
        return study_plots.zip_figure(cells, self._level, title)
