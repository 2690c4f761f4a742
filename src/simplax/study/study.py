"""The `Study` class."""

import contextlib
import os
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simplax.errors import ModelError, check_names, listed, probability, whole_number
from simplax.report.files import write_csv, write_whole
from simplax.study import cluster, manifest, running, stopping
from simplax.study import settings as flat
from simplax.study.plan import Condition, Plan, where
from simplax.study.results import StudyResults, checked_measures
from simplax.study.scoring import Measure
from simplax.study.simulating import numbered
from simplax.study.store import Store
from simplax.study.writing import WritableStore

_KEYS = ("seed", "replicates", "truth", "fits", "grid", "scenarios", "level", "criteria", "until")
MAX_REPLICATES = 10**8


class Replay(NamedTuple):
    """One replicate."""

    data: pd.DataFrame
    fits: dict[str, Any]
    """Whole fits by name. For a plain estimator, what it returned."""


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
        until: Mapping[str, float] | None = None,
        measures: Mapping[str, Measure] | None = None,
    ) -> None:
        given = seed, replicates, truth, fits, grid, scenarios, level, criteria, until
        self._arguments = flat.as_json(dict(zip(_KEYS, given, strict=True)))
        self.seed = whole_number("seed", seed, 0)
        self.replicates = whole_number("replicates", replicates, 1)
        if self.replicates > MAX_REPLICATES:
            raise ModelError(f"replicates is {replicates:,}, and the limit is {MAX_REPLICATES:,}.")
        self.level = probability("level", level)
        self.criteria = list(dict.fromkeys(map(str, flat.as_list(criteria))))
        self.until = {} if until is None else stopping.checked(until)
        self._measures = checked_measures(measures)
        rows = flat.expand({} if grid is None else grid, scenarios)
        self._plan = Plan(self.seed, truth, fits, rows, self.level, self.criteria)
        self._conditions: dict[str, dict[str, Any]] = {}
        for row in range(len(rows)):
            own = self._plan[row].description
            if self._conditions.setdefault(own["id"], own) is not own:
                raise ModelError(
                    f"The grid has one condition twice. Remove the repeat.{where(own['grid'])}"
                )

        stopping.require_measured(self.until, self._conditions.values())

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

    @classmethod
    def from_folder(cls, folder: str | os.PathLike[str]) -> "Study":
        """The study that a folder holds, unless it was made of Python functions."""
        stored = Store(Path(folder)).manifest
        with contextlib.suppress(manifest.Changed):
            if stored["arguments"] is not None:
                check_names("key of a study", stored["arguments"], _KEYS)
                study = cls(**stored["arguments"] | {"replicates": stored["study"]["replicates"]})
                manifest.extended(stored["study"], flat.as_json(study._definition()))
                return study
        raise ModelError(
            f"{folder} lacks part of its study's definition. A folder never holds Python code: "
            "make the Study again, and call its replay method. In format 1, rerun its command."
        )

    @property
    def size(self) -> int:
        """The number of fits in the whole study; with `until`, the most that it may take."""
        return len(self._plan) * self.replicates * len(self._plan.fits)

    def _condition(self, row: int) -> Condition:
        if not hasattr(row, "__index__") or not -len(self._plan) <= row < len(self._plan):
            raise ModelError(
                f"condition is {row!r}. Give a number from 0 to {len(self._plan) - 1}."
            )
        return self._plan[row % len(self._plan)]

    def simulate(self, condition: int = 0, replicates: Sequence[int] = (0,)) -> pd.DataFrame:
        """Some of the data sets that `run` fits, under the condition in that row of the grid."""
        return numbered(self._condition(condition).truth, np.asarray(replicates, int))

    def replay(self, condition: int = 0, replicate: int = 0, fit: str | None = None) -> Replay:
        """One replicate's data and its whole fits, or the named one, just as `run` makes them."""
        own = self._condition(condition)
        number = np.array([whole_number("replicate", replicate, 0)])
        if replicate >= self.replicates:
            raise ModelError(
                f"replicate is {replicate}. The study's are from 0 to {self.replicates - 1}."
            )
        names = list(own.analyses) if fit is None else [fit]
        check_names("fit", names, own.analyses)
        sample = own.truth.simulate(number)
        fits = {name: own.analyses[name].replay(sample, number, self.seed) for name in names}
        return Replay(self.simulate(condition, [replicate]).iloc[:, 1:], fits)

    def run(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        progress: bool = True,
        client: Any = None,
        shard: str | tuple[int, int] | None = None,
    ) -> StudyResults:
        """Run on all local cores or devices, and write the results to the folder `out`.

        If the folder holds this study or a part of it, only what is missing is run. Without a
        folder, the results last as long as the returned object.

        Args:
            client: a Dask client, or its scheduler's address, whose workers are to do the fits.
            shard: "2/4" runs the second quarter of each condition's replicates.
        """
        share = running.Shard.of(shard)
        if share.parts > 1 and self.until:
            raise ModelError("A shard cannot tell when to stop. Leave out until, or use a cluster.")
        scratch = tempfile.TemporaryDirectory(prefix="simplax-") if out is None else None
        with contextlib.ExitStack() as stack:
            executor: running.Executor = running.InProcess(self._plan)
            if client is not None:
                executor = cluster.Cluster(
                    self._plan, stack.enter_context(cluster.connected(client))
                )
            folder = Path(scratch.name if scratch else out)  # type: ignore[arg-type]
            store = stack.enter_context(
                WritableStore.for_run(folder, self._definition(), self._arguments, str(share))
            )
            running.fill(self._plan, store, executor, share, self.replicates, progress)
        results = StudyResults(folder, self._measures)
        results._keep_alive = scratch
        if scratch is None and results.finished:
            write_csv(folder / "summary.csv", results.summary())
            if self.criteria:
                write_csv(folder / "selection.csv", results.selection())
            if results._jumping:
                write_csv(folder / "components.csv", results.components())
            write_whole(folder / "summary.png", results.plot().savefig)
        return results

    def _definition(self) -> dict[str, Any]:
        optional = {"criteria": self.criteria, "until": self.until}
        return {
            "seed": self.seed,
            "replicates": self.replicates,
            "level": self.level,
            **{key: value for key, value in optional.items() if value},
            "conditions": list(self._conditions.values()),
        }

    def __repr__(self) -> str:
        return (
            f"<Study: {len(self._plan)} conditions x {self.replicates:,} replicates, "
            f"fitted by {', '.join(self._plan.fits)}>"
        )
