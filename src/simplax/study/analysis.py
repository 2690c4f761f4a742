"""One way of fitting a condition's data sets, and the truths that its parameters are scored by."""

import abc
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from simplax import runtime
from simplax.assess import functions
from simplax.errors import ModelError, check_names, number, to_table, unknown
from simplax.inference.methods import Method
from simplax.outcomes import BaseOutcomes
from simplax.study.own_truths import OwnTruth
from simplax.study.sample import Sample
from simplax.study.settings import Settings, section
from simplax.study.store import STATISTICS
from simplax.study.truth import Truth

SCORING = ("targets", "null")
"""The tables of settings that every kind of fit takes."""


class Setup(NamedTuple):
    """What a study says to all its fits."""

    truth: Truth | OwnTruth
    level: float
    criteria: list[str]


class Estimates(NamedTuple):
    columns: Mapping[str, np.ndarray]
    """Any of the summary's, as (replicates, parameters)."""
    each: Mapping[str, np.ndarray]
    """The status, the reason, the sampler and any criteria, with one value for each replicate."""


class Analysis(abc.ABC):
    """One entry of a study's `fits`, in one condition."""

    method: Method | None = None
    batch = 512
    """The most replicates in one task on a CPU."""

    def __init__(self, name: str, settings: Settings, setup: Setup) -> None:
        self.name, self.truth, self.setup, self._settings = name, setup.truth, setup, settings
        self.interval = settings.get("interval")
        self._derived = section(settings, "derived")

    def _describe(
        self,
        description: dict[str, Any],
        names: list[str],
        truths: Mapping[str, float],
        nulls: Mapping[str, float],
    ) -> None:
        """Add the settings of `SCORING` and any derived quantities to what the fit itself gives."""
        for twice in self._derived.keys() & names:
            raise ModelError(f"The derived quantity {twice!r} has a parameter's name. Rename it.")
        self.names = [*names, *self._derived]
        targets, given = (section(self._settings, key) for key in SCORING)
        check_names("parameter in targets", targets, self.names)
        check_names("parameter in null", given, self.names)
        stated = {name: self._target(name, target) for name, target in targets.items()}
        truths = {**truths, **stated}
        if self._derived:
            # Any odd values show whether the functions have changed.
            odd = 0.3 + 0.4 * np.cos(np.arange(len(names))) ** 2
            points = np.array([[truths.get(name, np.nan) for name in names], odd]).T
            true, probe = functions.apply(self._derived, names, points).T.tolist()
            pairs = zip(self._derived, true, strict=True)
            truths = {name: value for name, value in pairs if math.isfinite(value)} | truths
            found = dict(zip(self._derived, np.nan_to_num(probe).tolist(), strict=True))
            description = description | {"derived": {"probe": found}}
        nulls = {**nulls, **{name: number(f"null.{name}", value) for name, value in given.items()}}
        self.description = description | {
            "parameters": [
                {"name": name, "truth": truths.get(name), "null": nulls.get(name)}
                for name in self.names
            ]
        }
        if self.method is not None:
            options = to_table(self.method).items()
            self.description["method"] = {k: v for k, v in options if v not in (None, "float64")}
        if self.interval:
            self.description["interval"] = self.interval

    def _target(self, name: str, target: object) -> float:
        values = self.truth.values
        if callable(target):
            target = float(target(dict(values)))
        if isinstance(target, str):
            if target not in values:
                raise ModelError(f"In targets.{name}: {unknown('true value', target, values)}")
            return values[target]
        return number(f"targets.{name}", target)

    def _with_derived(
        self, outcomes: BaseOutcomes, columns: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        if not self._derived:
            return columns
        index, hpd = np.arange(len(outcomes.status)), self.interval == "hpd"
        more = functions.columns(self._derived, outcomes, index, self.setup.level, hpd)
        return {name: np.hstack([own, more[name]]) for name, own in columns.items()}

    def _streams(self, replicates: np.ndarray) -> runtime.Streams:
        return runtime.streams(replicates, self.truth.id, "fit", self.name)

    @abc.abstractmethod
    def estimates(
        self, sample: Sample, replicates: np.ndarray, progress: runtime.Progress
    ) -> Estimates: ...

    @abc.abstractmethod
    def replay(self, sample: Sample, replicate: np.ndarray, seed: int) -> Any:
        """The whole fit of a sample of one data set."""

    def table(self, sample: Sample, replicates: np.ndarray, progress: runtime.Progress) -> pa.Table:
        """One row for each replicate and parameter."""
        columns, each = self.estimates(sample, replicates, progress)
        owner, place = np.divmod(np.arange(len(replicates) * len(self.names)), len(self.names))
        absent = np.full(len(owner), np.nan)
        return pa.table(
            {
                "fit": pa.repeat(self.name, len(owner)),
                "replicate": replicates[owner],
                "parameter": pa.array(self.names).take(place),
                **{name: columns.get(name, absent).ravel() for name in STATISTICS},
                **{name: pa.array(values).take(owner) for name, values in each.items()},
            }
        )


def labels(outcomes: BaseOutcomes) -> dict[str, np.ndarray]:
    return {name: getattr(outcomes, name) for name in ("status", "reason", "sampler")}
