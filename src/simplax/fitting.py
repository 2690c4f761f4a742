"""The ways to fit that every model has, be it made of formulas or the user's own."""

import abc
import secrets
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from simplax import runtime
from simplax.assess.calibration import LEAST_ESS, Trials
from simplax.errors import DataError, ModelError, Status, whole_number
from simplax.formula import frames
from simplax.inference.methods import MCMC, Method, as_method
from simplax.report.progress import progress_bar
from simplax.results.base import BaseFit, BaseFits
from simplax.results.calibration import Calibration

_CALIBRATED_AT_ONCE = 256


def fresh_seed(seed: int | None) -> int:
    return secrets.randbits(32) if seed is None else whole_number("seed", seed, 0)


class Fittable[One: BaseFit, Many: BaseFits](abc.ABC):
    """A subclass keeps data sets in any form that its `_fit` takes."""

    @abc.abstractmethod
    def _one(self, data: frames.Table) -> Any: ...

    @abc.abstractmethod
    def _several(self, tables: list[frames.Table]) -> Any: ...

    @abc.abstractmethod
    def _split(self, data: frames.Table, by: str) -> tuple[Any, pd.Index]: ...

    @abc.abstractmethod
    def _fit(
        self, data: Any, labels: pd.Index, method: Method, seed: int, progress: runtime.Progress
    ) -> Many: ...

    @abc.abstractmethod
    def _from_priors(
        self, data: frames.Table, streams: runtime.Streams, method: MCMC, progress: runtime.Progress
    ) -> Trials:
        """For each stream, draw parameters from the priors and responses from them, and fit."""

    def fit(
        self,
        data: frames.Table,
        method: Method | str = "mcmc",
        *,
        seed: int | None = None,
        progress: bool = True,
    ) -> One:
        """Fit one data set. Raises `DataError` for bad data, and warns of any status but `ok`.

        Without a `seed`, a fresh one is drawn and kept as `fit.seed`.
        """
        fit = self._with_bar(self._one(data), pd.RangeIndex(1), method, seed, progress)[0]
        if fit.status == Status.INVALID_DATA:
            raise DataError(fit.reason)
        return fit._warned()

    def fit_many(
        self,
        data: frames.Table | Iterable[frames.Table],
        method: Method | str = "mcmc",
        *,
        by: str | None = None,
        seed: int | None = None,
        progress: bool = True,
    ) -> Many:
        """Fit each of a list of data sets, or each part of one frame that shares a value of `by`.

        Sizes may differ. All share one coding of levels and knots. A data set that cannot be
        fitted gets a status that says so, and the rest go on.
        """
        if not isinstance(by, Hashable):
            raise ModelError(f"by is {by!r}. Name one column; to use several, join them into one.")
        if by is not None:
            sets, labels = self._split(data, by)
        elif (
            isinstance(data, Mapping) or hasattr(data, "columns") or not isinstance(data, Iterable)
        ):
            raise ModelError(
                'fit_many needs a list of data sets, or one frame and by="its label column".'
            )
        else:
            tables = list(data)
            sets, labels = tables and self._several(tables), pd.RangeIndex(len(tables))
        if not len(labels):
            raise DataError("There are no data sets to fit.")
        return self._with_bar(sets, labels, method, seed, progress)

    def _with_bar(
        self, data: Any, labels: pd.Index, method: Method | str, seed: int | None, progress: bool
    ) -> Many:
        with progress_bar(len(labels), progress) as report:
            return self._fit(data, labels, as_method(method), fresh_seed(seed), report)

    def calibrate(
        self,
        data: frames.Table,
        replicates: int = 500,
        method: MCMC | str = "mcmc",
        *,
        seed: int | None = None,
        progress: bool = True,
    ) -> Calibration:
        """Simulation-based calibration (Talts and others 2018), on the covariates of `data`.

        Each replicate draws parameters from the priors and a response from them, and is fitted.
        If the fits are right, each true value has a uniform rank among its posterior draws.
        """
        chosen, seed = as_method(method), fresh_seed(seed)
        if not isinstance(chosen, MCMC):
            raise ModelError('Calibration ranks posterior draws, so it needs method="mcmc".')
        chosen = replace(chosen, ess=max(chosen.ess, LEAST_ESS))
        numbers = np.arange(whole_number("replicates", replicates, 2))
        parts = np.array_split(
            runtime.streams(numbers, seed), -(-replicates // _CALIBRATED_AT_ONCE)
        )
        with progress_bar(replicates, progress) as report:
            found = [self._from_priors(data, own, chosen, report).ranks(own) for own in parts]
        return Calibration(pd.concat(found, ignore_index=True).rename_axis("replicate"), seed)
