"""A study's fit by a user's own model, or by a plain Python function."""

import inspect
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd

from simplax import intervals, runtime
from simplax.custom.outcomes import require_criteria, require_interval
from simplax.custom.results import CustomFit
from simplax.errors import ModelError, Status, check_names
from simplax.families.links import REAL
from simplax.formula import frames
from simplax.inference.methods import MCMC, Method, as_method
from simplax.study.analysis import SCORING, Analysis, Estimates, Setup, labels
from simplax.study.own_truths import TRIED, as_model, users_turn
from simplax.study.sample import Sample
from simplax.study.settings import Settings, check_keys, named
from simplax.study.store import STATISTICS

_COLUMNS = list(STATISTICS[:4])


class ModelAnalysis(Analysis):
    """A parameter is scored by the true value of its name."""

    method: Method

    def __init__(self, name: str, settings: Settings, setup: Setup) -> None:
        tables = "derived", *SCORING
        check_keys(settings, f"[fits.{name}]", ("model", "interval"), tables, ["method"])
        super().__init__(name, settings, setup)
        self._model = as_model(settings.get("model", getattr(setup.truth, "model", None)))
        self.method = as_method(named(settings, "method", "mcmc"))
        require_interval(self.interval, isinstance(self.method, MCMC))
        if setup.criteria:
            require_criteria(setup.criteria, isinstance(self.method, MCMC))
        first = self.truth.simulate(np.zeros(1, int)).arrays()
        names, probe = self._model._probe(first[0])
        self._describe({"model": {"probe": probe}}, names, self.truth.values, {})

    def _run(self, sample: Sample, replicates: np.ndarray, progress: runtime.Progress) -> Any:
        streams = self._streams(replicates)
        return self._model._run(sample.arrays(), self.method, streams, self.setup.level, progress)

    def estimates(
        self, sample: Sample, replicates: np.ndarray, progress: runtime.Progress
    ) -> Estimates:
        parts, order = [], []
        for index, outcomes in self._run(sample, replicates, progress):
            every = np.arange(len(index))
            columns = outcomes.summary(every, self.setup.level, self.interval)
            # Data of another size may have other parameters. Those of the first data set count.
            places = pd.Index([*outcomes.names, *self._derived]).get_indexer(self.names)
            columns = {
                name: np.where(places < 0, np.nan, own[:, places])
                for name, own in self._with_derived(outcomes, columns).items()
            }
            each = labels(outcomes)
            if self.setup.criteria:
                each |= outcomes.criteria(self.setup.criteria, every)
            parts.append(Estimates(columns, each))
            order.append(index)
        return runtime.take(runtime.join(parts), np.argsort(np.concatenate(order)))

    def replay(self, sample: Sample, replicate: np.ndarray, seed: int) -> CustomFit:
        return CustomFit(self._run(sample, replicate, lambda done: None)[0][1], 0, seed)


class Estimator(Protocol):
    def __call__(self, data: frames.Table, /, **options: Any) -> Any:
        """By parameter: an estimate, with its sd and the ends of its interval if there are any."""


def _as_table(result: Any) -> dict[str, np.ndarray]:
    """For each name, the `_COLUMNS`."""
    if isinstance(result, pd.DataFrame):
        check_names("column of an estimator's table", result.columns, STATISTICS)
        rows = result.reindex(columns=_COLUMNS).to_numpy(float)
        return dict(zip(map(str, result.index), rows, strict=True))
    if isinstance(result, Mapping | pd.Series):
        given = {str(name): np.ravel(np.asarray(own, float)) for name, own in result.items()}
        if given and all(len(own) in (1, 2, 4) for own in given.values()):
            return {name: np.append(own, [np.nan] * (4 - len(own))) for name, own in given.items()}
    raise ModelError(
        f"The estimator returned {result!r:.80}. Return a frame with a row for each parameter and "
        "the columns estimate, sd, lower and upper, or a dict of estimates or of (estimate, sd)."
    )


class EstimatorAnalysis(Analysis):
    """An exception fails the one replicate. A parameter is scored by the true value of its name."""

    batch = 64

    def __init__(self, name: str, settings: Settings, setup: Setup) -> None:
        check_keys(settings, f"[fits.{name}]", ("estimator",), SCORING, ())
        super().__init__(name, settings, setup)
        self._estimator: Estimator = settings["estimator"]
        if not callable(self._estimator):
            raise ModelError(
                f"estimator is {self._estimator!r}. Give a Python function of a data frame. A "
                "study file cannot hold one, as nothing in it is run as code."
            )
        if setup.criteria:
            raise ModelError(f"Criteria need a likelihood, which the estimator {name!r} lacks.")
        self._random = "rng" in inspect.signature(self._estimator).parameters
        tried = np.arange(TRIED)
        sample, streams = self.truth.simulate(tried), self._streams(tried)
        for place in range(TRIED):
            found = self._attempt(sample, place, streams[place])
            if not isinstance(found, Exception):
                break
        else:
            raise ModelError(
                f"The estimator {name!r} failed on each of the first {TRIED} data sets, at last "
                f"with {_reason(found)}"
            ) from found
        # One with randomness of its own cannot be known by its results.
        again = self._attempt(sample, place, streams[place])
        probe, other = (
            isinstance(own, dict) and {k: np.nan_to_num(v).tolist() for k, v in own.items()}
            for own in (found, again)
        )
        description = {"estimator": {"probe": probe if probe == other else None}}
        self._describe(description, list(found), self.truth.values, {})

    def _call(self, data: frames.Table, stream: np.uint64) -> Any:
        options = {"rng": np.random.default_rng(int(stream))} if self._random else {}
        with users_turn:
            return self._estimator(data, **options)

    def _attempt(self, sample: Sample, place: int, stream: np.uint64) -> Any:
        try:
            result = self._call(sample.table(place), stream)
        except MemoryError:
            raise
        except Exception as error:
            return error
        return _as_table(result)

    def estimates(
        self, sample: Sample, replicates: np.ndarray, progress: runtime.Progress
    ) -> Estimates:
        values = np.full((len(replicates), len(self.names), len(_COLUMNS)), np.nan)
        reason = np.full(len(replicates), "", object)
        for place, stream in enumerate(self._streams(replicates)):
            found = self._attempt(sample, place, stream)
            if isinstance(found, Exception):
                reason[place] = _reason(found)
            else:
                values[place] = [found.get(name, [np.nan] * len(_COLUMNS)) for name in self.names]
                if not np.isfinite(values[place, :, 0]).all():
                    reason[place] = "an estimate is missing or not finite"
            progress(1)
        estimate, sd = values[..., 0], values[..., 1]
        given = np.moveaxis(values[..., 2:], -1, 0)
        wald = intervals.wald(estimate, sd, REAL, self.setup.level)
        ends = np.where(np.isnan(given).all(axis=0), wald, given)
        status = np.where(reason == "", Status.OK.value, Status.UNCONVERGED.value)
        each = {"status": status, "reason": reason, "sampler": np.full(len(reason), "")}
        return Estimates(dict(zip(_COLUMNS, (estimate, sd, *ends), strict=True)), each)

    def replay(self, sample: Sample, replicate: np.ndarray, seed: int) -> Any:
        """What the estimator returns. An exception is raised here, to be looked into."""
        return self._call(sample.table(0), self._streams(replicate)[0])


def _reason(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]:.120}"
