"""A study's results, finished or not, read from its folder."""

import os
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simplax.errors import ModelError, check_names, probability
from simplax.report import tables
from simplax.report.files import write_table
from simplax.study import choices, scoring, stopping
from simplax.study.measures import MEASURES
from simplax.study.scoring import Measure
from simplax.study.store import STATISTICS, Store, StoredCondition

if TYPE_CHECKING:
    from simplax.study.pictures import Pictures

TABLES = ("summary", "comparison", "selection", "components", "sample_size", "status")
_TAKEN = (*MEASURES, "fit", "parameter", "truth", "replicates", "used", "failed", "failures")


def checked_measures(measures: Any) -> dict[str, Measure]:
    measures = {} if measures is None else measures
    if not isinstance(measures, Mapping) or not all(map(callable, measures.values())):
        raise ModelError("Give measures by name, each a Python function of a table of replicates.")
    for name in measures.keys() & _TAKEN:
        raise ModelError(f"The summary already has a column {name!r}. Rename your measure.")
    return dict(measures)


class StudyResults:
    """The result of `Study.run`. `StudyResults(folder)` opens one that ran, or is still running.

    `measures` are functions by name, which add columns to the summary.
    """

    def __init__(
        self, folder: str | os.PathLike[str], measures: Mapping[str, Measure] | None = None
    ) -> None:
        self.folder, self._measures = Path(folder), checked_measures(measures)
        self._store = Store(self.folder)
        self._study = self._store.manifest["study"]
        self._summaries: dict[bool, pd.DataFrame] = {}
        self._status: pd.DataFrame | None = None
        self._keep_alive: object = None

    @property
    def grid(self) -> pd.DataFrame:
        """One row for each condition, with the settings that vary."""
        conditions = self._study["conditions"]
        index = pd.Index([condition["id"] for condition in conditions], name="condition")
        return pd.DataFrame([condition["grid"] for condition in conditions], index)

    @property
    def provenance(self) -> pd.DataFrame:
        """Each set of library versions and devices that has made some of the replicates."""
        return pd.DataFrame(self._store.manifest["environments"])

    def _by_condition(
        self, table: Callable[[Store, StoredCondition], pd.DataFrame]
    ) -> pd.DataFrame:
        known = len(self._store.damaged)
        parts = [table(self._store, each) for each in self._study["conditions"]]
        for path in list(self._store.damaged)[known:]:
            warnings.warn(
                f"{path} is damaged, so its replicates are left out. Run the study again to remake "
                "them.",
                stacklevel=3,
            )
        rows = self.grid.iloc[np.repeat(np.arange(len(parts)), list(map(len, parts)))]
        found = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
        # A true value in the grid may be called "mean" or "rate", as a column of the table is.
        rows = rows.rename(columns={key: f"values.{key}" for key in found})
        return pd.concat([rows.reset_index(drop=True), found], axis=1)

    def _settings(self, table: pd.DataFrame) -> list[str]:
        """The grid's columns in one of these tables."""
        return list(table.columns[: len(self.grid.columns)])

    def status(self) -> pd.DataFrame:
        """By condition, numbered from 0, and by fit: the replicates planned, done and failed."""
        numbers = {each["id"]: row for row, each in enumerate(self._study["conditions"])}

        def counts(store: Store, condition: StoredCondition) -> pd.DataFrame:
            table = scoring.progress(store, condition, stopping.wanted(store, condition))
            return table.assign(condition=numbers[condition["id"]])

        if self._status is None:
            self._status = self._by_condition(counts)
        return self._status[["condition", *self._status.columns.drop("condition")]].copy()

    @property
    def finished(self) -> bool:
        status = self.status()
        return bool((status["done"] == status["planned"]).all())

    def summary(self, common: bool = False) -> pd.DataFrame:
        """One row for each condition, fit and parameter, with each measure's Monte Carlo error.

        Measures are over the replicates that a fit could use. With `common`, they are over those
        that every fit could use, so that the fits are compared on the same data.
        """
        if common not in self._summaries:
            self._summaries[common] = self._by_condition(
                partial(scoring.summary, common=common, measures=self._measures)
            )
        return self._summaries[common].copy()

    def comparison(self, baseline: str | None = None) -> pd.DataFrame:
        """Each fit's measures less those of the first, or of the named, for parameters of one name.

        Both are taken over the replicates that both could use, and the errors allow for that.
        """
        fits = list(self._study["conditions"][0]["fits"])
        baseline = fits[0] if baseline is None else baseline
        check_names("fit", [baseline], fits)
        table = self._by_condition(partial(scoring.comparison, baseline=baseline))
        if table.empty:
            raise ModelError(
                f"No other fit has a parameter of the same name as one of {baseline!r}."
            )
        return table

    def sample_size(self, target: float = 0.8, along: str = "n") -> pd.DataFrame:
        """The size at which each test has this power; NaN where the grid does not span it."""
        from simplax.study.power import sample_sizes

        summary = self.summary()
        return sample_sizes(summary, self._settings(summary), along, probability("power", target))

    def selection(self) -> pd.DataFrame:
        """How often each criterion picks each fit, over the replicates that every fit could use.

        Fits that tie share the replicate.
        """
        if "criteria" not in self._study:
            raise ModelError('The study has no criteria. Set some, as in criteria = ["aic"].')
        return self._by_condition(choices.selection)

    def components(self) -> pd.DataFrame:
        """Where k is unknown: each k's mean probability, and how often it is the likeliest."""
        if not self._jumping:
            raise ModelError("No fit of the study leaves the number of components unknown.")
        return self._by_condition(choices.components)

    @property
    def _jumping(self) -> bool:
        return any(map(choices.jumping, self._study["conditions"]))

    def replicates(self) -> pd.DataFrame:
        """Every fit's summary: one row for each condition, fit, replicate and parameter."""
        names = self._study.get("criteria", [])
        doubtful = ["high_pareto_k"] * any("loo" in name for name in names)
        columns = ["condition", "replicate", "parameter", *STATISTICS]
        columns += ["status", "reason", "sampler", *names, *doubtful]

        def stored(store: Store, condition: StoredCondition) -> pd.DataFrame:
            parts: dict[str, list[pd.DataFrame]] = {name: [] for name in condition["fits"]}
            for batch in store.rows(condition, columns):
                for name, rows in batch.items():
                    parts[name].append(pd.DataFrame({key: rows[key].T.ravel() for key in columns}))
                    parts[name][-1].insert(1, "fit", name)
            found = [table for own in parts.values() for table in own if len(table)]
            return pd.concat(found) if found else pd.DataFrame(columns=["fit", *columns])

        return self._by_condition(stored)

    def _shown(self) -> pd.DataFrame:
        """The summary, without the rows that `components` shows better."""
        table = self.summary()
        return table[~table["parameter"].str.fullmatch(f"{choices.CHANCE.pattern}|loglik")]

    @property
    def plot(self) -> "Pictures":
        """`results.plot()` gives an overview, and `results.plot.zip()` and the like one picture."""
        from simplax.study.pictures import Pictures

        return Pictures(self)

    def report(self, path: str | os.PathLike[str], table: str | None = None) -> None:
        """Write a self-contained .html report, or one table as .csv, .md or .tex.

        `table` names the method that gives it, and is "summary" by default.
        """
        path = Path(path)
        if path.suffix.lower() in (".html", ".htm") and table is None:
            from simplax.study.page import write_page

            return write_page(self, path)
        check_names("table", [table or "summary"], TABLES)
        write_table(path, getattr(self, table or "summary")())

    def __repr__(self) -> str:
        table = self._shown()
        blocks = [tables.study_report(table, self._settings(table), list(self._measures))]
        if self._jumping:
            table = self.components()
            blocks.append(tables.components_report(table, self._settings(table)))
        if "criteria" in self._study:
            table = self.selection()
            blocks.append(tables.selection_report(table, self._settings(table)))
        if not self.finished:
            blocks.append("The study is not finished. These are the replicates so far.")
        return "\n\n".join(blocks)
