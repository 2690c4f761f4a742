"""A study's conditions, and the work of one task. A plan is all that a worker needs."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from simplax import runtime
from simplax.errors import DataError, ModelError, listed
from simplax.study import settings as flat
from simplax.study.analysis import Analysis, Setup
from simplax.study.formula_fits import FormulaAnalysis, require_comparable
from simplax.study.manifest import without_probes
from simplax.study.own_fits import EstimatorAnalysis, ModelAnalysis
from simplax.study.own_truths import Generated, Modelled, OwnTruth
from simplax.study.truth import KEYS, Truth

_TRUTH_KEYS = (*KEYS, "generator", "model")
_CPU_ROWS, _ACCELERATOR_ROWS = 2**18, 2**20
_lock = threading.RLock()


class Condition(NamedTuple):
    grid: dict[str, Any]
    setup: Setup
    analyses: dict[str, Analysis]

    @property
    def truth(self) -> Truth | OwnTruth:
        return self.setup.truth

    @property
    def description(self) -> dict[str, Any]:
        fits = {name: each.description for name, each in self.analyses.items()}
        identifier = runtime.fingerprint(
            self.truth.id, without_probes(fits), self.grid, self.setup.level, self.setup.criteria
        )
        return {"id": identifier, "grid": self.grid, "truth": self.truth.description, "fits": fits}

    def batch(self, accelerators: int) -> int:
        """The replicates in one task, and so in one file. It bounds the memory of a run."""
        most = min(_CPU_ROWS // self.truth.n, *(each.batch for each in self.analyses.values()))
        if accelerators:
            most = accelerators * min(_ACCELERATOR_ROWS // self.truth.n, 16 * most)
        return runtime.power_of_two_below(max(most, 1))


class Task(NamedTuple):
    condition: int
    fits: tuple[str, ...]
    replicates: range


class Plan:
    def __init__(
        self,
        seed: int,
        truth: Mapping[str, Any],
        fits: Mapping[str, Mapping[str, Any]],
        rows: Sequence[flat.Settings],
        level: float,
        criteria: list[str],
    ) -> None:
        self.seed, self.level, self.criteria, self._rows = seed, level, criteria, rows
        self._truth = flat.flatten(truth, "truth")
        if not isinstance(fits, Mapping) or not fits:
            raise ModelError(
                'A study needs at least one fit, such as [fits.bayes] with method = "mcmc".'
            )
        self.fits = {str(name): flat.flatten(fit, f"fits.{name}") for name, fit in fits.items()}
        # Where a scenario is silent, its row shows what the truth says.
        self._usual = {key: self._truth.get(_truth_key(key)) for row in rows for key in row}
        self._built: dict[int, Condition] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_built": {}}

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: int) -> Condition:
        changes = self._rows[row]
        with _lock:
            if row not in self._built:
                given = (self._usual | changes).items()
                shown = {key: flat.shown(value) for key, value in given if value is not None}
                try:
                    self._built[row] = self._condition(changes, shown)
                except (ModelError, DataError) as error:
                    raise ModelError(f"{error}{where(shown)}") from error.__cause__
            return self._built[row]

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
            elif not key.startswith(tuple(f"fits.{name}." for name in self.fits)):
                raise ModelError(
                    f"{key!r} names no fit's setting. The fits are {listed(self.fits)}."
                )
        truth = as_truth(flat.override(self._truth, for_truth), self.seed)
        setup = Setup(truth, self.level, self.criteria)
        analyses: dict[str, Analysis] = {}
        for name, fit in self.fits.items():
            own = flat.override(fit, flat.section(changes, f"fits.{name}"))
            if "estimator" in own:
                analyses[name] = EstimatorAnalysis(name, own, setup)
            elif "model" in own or (isinstance(truth, Modelled) and "formula" not in own):
                analyses[name] = ModelAnalysis(name, own, setup)
            else:
                own = flat.override(fit, for_all | flat.section(changes, f"fits.{name}"))
                analyses[name] = FormulaAnalysis(name, own, setup)
        if for_all and not any(isinstance(each, FormulaAnalysis) for each in analyses.values()):
            raise ModelError(f"{listed(for_all)} is for fits with a formula, and there are none.")
        if self.criteria:
            require_comparable(list(analyses.values()))
        return Condition(shown, setup, analyses)

    def work(self, task: Task, progress: runtime.Progress = lambda done: None) -> pa.Table:
        """Simulate and fit. Rows run through the fits, the replicates and the parameters."""
        condition, numbers = self[task.condition], np.array(task.replicates)
        sample = condition.truth.simulate(numbers)
        tables = [condition.analyses[name].table(sample, numbers, progress) for name in task.fits]
        return pa.concat_tables(tables, promote_options="default")


def as_truth(settings: flat.Settings, seed: int) -> Truth | OwnTruth:
    kind = Generated if "generator" in settings else Modelled if "model" in settings else Truth
    return kind(settings, seed)


def where(shown: Mapping[str, Any]) -> str:
    return f" (In the condition {flat.shown(shown)}.)" if shown else ""


def _truth_key(key: str) -> str:
    """A key of the grid that names no setting names a true value."""
    return key if key.partition(".")[0] in _TRUTH_KEYS else f"values.{key}"
