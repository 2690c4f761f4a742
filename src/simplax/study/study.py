"""The `Study` class."""

import os
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from simplax import runtime
from simplax.assess import criteria as assess
from simplax.assess import summaries
from simplax.diagnostics import Statistics
from simplax.errors import DataError, ModelError, check_names, listed, probability, whole_number
from simplax.model.layout import padded_length
from simplax.outcomes import Outcomes
from simplax.report.files import write_csv, write_whole
from simplax.report.progress import progress_bar
from simplax.study import settings as flat
from simplax.study.analysis import Analysis, require_comparable
from simplax.study.results import StudyResults
from simplax.study.store import Store
from simplax.study.truth import KEYS as TRUTH_KEYS
from simplax.study.truth import Truth, as_list

_KEYS = ("seed", "replicates", "truth", "fits", "grid", "scenarios", "level", "criteria")
MAX_REPLICATES = 10**8


class Condition(NamedTuple):
    id: str
    grid: dict[str, Any]
    truth: Truth
    analyses: list[Analysis]

    @property
    def batch(self) -> int:
        """The replicates in one task, and so in one file. It bounds the memory of a run."""
        grouped = any(each.coder.layout.terms for each in self.analyses)
        # A mixture's chains may be long, and a smaller task shares the cores out better.
        most = 32 if any(each.coder.components for each in self.analyses) else 512
        return int(np.clip(2**18 // (8 if grouped else 1) // self.truth.n, 1, most))


class Study:
    """A Monte Carlo study: simulate data sets under each condition, fit them, and score the fits.

    The arguments are the top-level keys of a study file, which docs/studies.md describes.

    >>> study = Study(
    ...     seed=1,
    ...     replicates=200,
    ...     truth={"formula": "y", "family": "llogistic", "values": {"mu": 0.2, "phi": 2}},
    ...     grid={"n": [30, 60]},
    ...     fits={"ml": {"method": "ml"}},
    ... )
    >>> study.run().summary()[["n", "parameter", "used"]].values.tolist()
    [[30, 'mu', 200], [30, 'phi', 200], [60, 'mu', 200], [60, 'phi', 200]]
    """

    def __init__(
        self,
        *,
        seed: int,
        replicates: int,
        truth: Mapping[str, Any],
        fits: Mapping[str, Mapping[str, Any]],
        grid: Mapping[str, Any] | None = None,
        scenarios: Sequence[Mapping[str, Any]] = (),
        level: float = 0.95,
        criteria: str | Sequence[str] = (),
    ) -> None:
        self.seed = whole_number("seed", seed, 0)
        self.replicates = whole_number("replicates", replicates, 1)
        if self.replicates > MAX_REPLICATES:
            raise ModelError(f"replicates is {replicates:,}, and the limit is {MAX_REPLICATES:,}.")
        self.level = probability("level", level)
        self.criteria = list(dict.fromkeys(map(str, as_list(criteria))))
        self._truth = flat.flatten(truth, "truth")
        if not isinstance(fits, Mapping) or not fits:
            raise ModelError(
                'A study needs at least one fit, such as [fits.bayes] with method = "mcmc".'
            )
        self._fits = {str(name): flat.flatten(fit, f"fits.{name}") for name, fit in fits.items()}
        conditions: dict[str, Condition] = {}
        rows = flat.expand({} if grid is None else grid, scenarios)
        # Where a scenario is silent, its row shows what the truth says.
        usual = {key: self._truth.get(_truth_key(key)) for row in rows for key in row}
        for changes in rows:
            shown = {
                key: flat.shown(value)
                for key, value in (usual | changes).items()
                if value is not None
            }
            where = f" (In the condition {flat.shown(shown)}.)" if shown else ""
            try:
                condition = self._condition(changes, shown)
            except (ModelError, DataError) as error:
                raise ModelError(f"{error}{where}") from None
            if condition.id in conditions:
                raise ModelError(f"The grid has one condition twice. Remove the repeat.{where}")
            conditions[condition.id] = condition
        self._conditions = list(conditions.values())

    @classmethod
    def from_toml(cls, path: str | os.PathLike[str]) -> "Study":
        """Read a study file. Nothing in it is ever run as code."""
        try:
            table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            raise ModelError(
                f"{path} is not in UTF-8, as TOML must be. Save it as UTF-8."
            ) from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ModelError(f"{path} is not valid TOML: {error}.") from None
        check_names("key of a study", table, _KEYS)
        if absent := [key for key in _KEYS[:4] if key not in table]:
            raise ModelError(
                f"{path} lacks {listed(absent)}. The seed and replicates go above any [table]."
            )
        return cls(**table)

    @property
    def size(self) -> int:
        """The number of fits in the whole study."""
        return len(self._conditions) * self.replicates * len(self._fits)

    def _condition(self, changes: flat.Settings, shown: dict[str, Any]) -> Condition:
        """Apply one row of the grid."""
        for_truth, for_all = {}, {}
        for key, value in changes.items():
            head = key.partition(".")[0]
            if head == "priors":
                for_all[key] = value
            elif head in ("truth", "method", "targets", "null"):
                raise ModelError(
                    f"{key!r} cannot stand in the grid. Name a setting of the truth without a "
                    "prefix, as in n, and one of a fit in full, as in fits.NAME.method."
                )
            elif head != "fits":
                if _truth_key(key) in for_truth:
                    raise ModelError(f"The grid and scenarios set {key!r} twice. Keep one.")
                for_truth[_truth_key(key)] = value
            elif not key.startswith(tuple(f"fits.{name}." for name in self._fits)):
                raise ModelError(
                    f"{key!r} names no fit's setting. The fits are {listed(self._fits)}."
                )
        truth = Truth(flat.override(self._truth, for_truth), self.seed)
        analyses = [
            Analysis(
                name, flat.override(fit, for_all | flat.section(changes, f"fits.{name}")), truth
            )
            for name, fit in self._fits.items()
        ]
        if self.criteria:
            require_comparable(analyses, self.criteria)
        fits = {analysis.name: analysis.description for analysis in analyses}
        return Condition(runtime.fingerprint(truth.id, fits, shown), shown, truth, analyses)

    def simulate(self, condition: int = 0, replicates: Sequence[int] = (0,)) -> pd.DataFrame:
        """Some of the data sets that `run` fits, under the condition in that row of the grid."""
        truth, numbers = self._conditions[condition].truth, np.asarray(replicates, int)
        frame, working = truth.simulate(numbers)
        if truth.specification.family.bounded:
            frame[f"logit_{truth.response}"] = working
        frame.insert(0, "replicate", numbers.repeat(truth.n), allow_duplicates=True)
        return frame

    def run(
        self, out: str | os.PathLike[str] | None = None, *, progress: bool = True
    ) -> StudyResults:
        """Run on all cores, and write the results to the folder `out`.

        If the folder holds this same study, only what is missing is run. Without a folder, the
        results last as long as the returned object.
        """
        scratch = tempfile.TemporaryDirectory(prefix="simplax-") if out is None else None
        store = Store.create(Path(scratch.name if scratch else out), self._definition())  # type: ignore[arg-type]
        tasks = [
            (condition, range(first, min(first + condition.batch, self.replicates)))
            for condition in sorted(self._conditions, key=lambda each: -each.truth.n)
            for first in range(0, self.replicates, condition.batch)
            if not store.path(condition.id, first).exists()
        ]
        # One task of each size goes first, so that the sizes compile side by side. Then the
        # largest go, so that the cores finish together.
        leaders = {padded_length(task[0].truth.n): task for task in reversed(tasks)}
        tasks.sort(key=lambda task: task is not leaders[padded_length(task[0].truth.n)])
        total = len(self._fits) * sum(len(numbers) for _, numbers in tasks)
        with progress_bar(total, progress) as report:

            def work(task: tuple[Condition, range]) -> None:
                condition, numbers = task[0], np.array(task[1])
                frame, working = condition.truth.simulate(numbers)
                tables = []
                for each in condition.analyses:
                    outcomes = each.run(
                        frame, working, numbers, self.level, report, bool(self.criteria)
                    )
                    tables.append(self._table(condition, each, numbers, outcomes))
                store.write(condition.id, numbers[0], pa.concat_tables(tables))

            list(runtime.parallel(work, tasks))

        results = StudyResults(store.folder)
        results._keep_alive = scratch
        if scratch is None:
            write_csv(store.folder / "summary.csv", results.summary())
            if self.criteria:
                write_csv(store.folder / "selection.csv", results.selection())
            if any(each.coder.jumps for own in self._conditions for each in own.analyses):
                write_csv(store.folder / "components.csv", results.components())
            write_whole(store.folder / "summary.png", results.plot().savefig)
        return results

    def _definition(self) -> dict[str, Any]:
        conditions = [
            {
                "id": condition.id,
                "grid": condition.grid,
                "truth": condition.truth.description,
                "fits": {analysis.name: analysis.description for analysis in condition.analyses},
            }
            for condition in self._conditions
        ]
        return {
            "seed": self.seed,
            "replicates": self.replicates,
            "level": self.level,
            "conditions": conditions,
        } | ({"criteria": self.criteria} if self.criteria else {})

    def _table(
        self, condition: Condition, fit: Analysis, replicates: np.ndarray, outcomes: Outcomes
    ) -> pa.Table:
        """One row for each replicate and parameter."""
        names = outcomes.coder.reported
        rows = len(replicates) * len(names)
        absent = np.full(rows, np.nan)
        columns = summaries.columns(outcomes, np.arange(len(replicates)), self.level, fit.interval)
        labels = {"status": outcomes.status, "reason": outcomes.reason, "sampler": outcomes.sampler}
        each = {name: values.astype(str) for name, values in labels.items()}
        if self.criteria:
            totals = assess.totals(outcomes, self.criteria)
            each |= {name: totals[name].to_numpy() for name in totals}
        return pa.table(
            {
                "condition": pa.repeat(condition.id, rows),
                "fit": pa.repeat(fit.name, rows),
                "replicate": replicates.repeat(len(names)),
                "parameter": np.tile(names, len(replicates)),
                **{name: columns.get(name, absent).ravel() for name in Statistics._fields},
                **{name: values.repeat(len(names)) for name, values in each.items()},
            }
        )

    def __repr__(self) -> str:
        return (
            f"<Study: {len(self._conditions)} conditions x {self.replicates:,} replicates, "
            f"fitted by {', '.join(self._fits)}>"
        )


def _truth_key(key: str) -> str:
    """A key of the grid that names no setting names a true value."""
    return key if key.partition(".")[0] in TRUTH_KEYS else f"values.{key}"
