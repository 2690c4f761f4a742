"""What every fit has, be its model made of formulas or the user's own."""

import abc
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd

from simplax.assess import functions
from simplax.assess.summaries import interval_name
from simplax.errors import FitWarning, Status, check_names, listed
from simplax.outcomes import BaseOutcomes
from simplax.report import tables
from simplax.results import description

Columns = tuple[list[str], dict[str, np.ndarray]]
"""The parameters' names, and each column of the summary as (data sets, parameters)."""


class BaseFit(abc.ABC):
    def __init__(self, outcomes: BaseOutcomes, index: int, seed: int) -> None:
        self._outcomes, self._index = outcomes, index
        self.method = outcomes.method
        self.seed = seed
        self.status: Status = outcomes.status[index]
        self.reason: str = outcomes.message[index] or outcomes.reason[index]
        """Why the status is not `ok`."""
        self.sampler: str | None = outcomes.sampler[index] or None
        """The rung of the ladder that made the draws."""

    @abc.abstractmethod
    def _columns(self, level: float, interval: str | None) -> Columns: ...

    @abc.abstractmethod
    def _draws(self) -> np.ndarray:
        """As (parameters, chains, draws), or an error that says why there are none."""

    @abc.abstractmethod
    def _report(self) -> tables.FitReport: ...

    def _require(self, bayesian: bool, name: str) -> None:
        if self._outcomes.bayesian != bayesian:
            method = "mcmc" if bayesian else "ml"
            raise AttributeError(f'Only a fit with method="{method}" has {name}.')

    def _warned(self) -> Self:
        """Itself, after a warning of any status but `ok`."""
        if self.status != Status.OK:
            message = description.warning(self.status, self.reason, self._outcomes.bayesian)
            warnings.warn(message, FitWarning, stacklevel=3)
        return self

    def summary(self, level: float = 0.95, interval: str | None = None) -> pd.DataFrame:
        """Estimates, intervals and, for MCMC, diagnostics: one row for each parameter.

        `interval` is "equal_tailed" (the default) or "hpd" for MCMC, and "wald" (the default),
        "profile" or "bootstrap" for ML.
        """
        return _wide(*self._columns(level, interval))

    def derive(
        self, quantities: functions.Quantities, level: float = 0.95, interval: str | None = None
    ) -> pd.DataFrame:
        """The summary of functions of the parameters, as in `{"odds": lambda p: p["a"] / p["b"]}`.

        MCMC applies them to the draws. ML uses the delta method.
        """
        index = np.array([self._index])
        return _wide(*_derived(quantities, self._outcomes, index, level, interval))

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood, on the scale of the response."""
        self._require(False, "loglik")
        return float(self._outcomes.loglik[self._index])

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the estimates, or of the posterior."""
        names = self._outcomes.names
        if self._outcomes.bayesian:
            matrix = np.atleast_2d(np.cov(self._draws().reshape(len(names), -1)))
        else:
            matrix = self._outcomes.covariance[self._index]
        return pd.DataFrame(matrix, names, names, copy=True)

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()


def _derived(
    quantities: functions.Quantities,
    outcomes: BaseOutcomes,
    index: np.ndarray,
    level: float,
    interval: str | None,
) -> Columns:
    name = interval_name(interval, outcomes.bayesian)
    if not outcomes.bayesian:
        check_names("interval of a derived quantity by ML", [name], ["wald"])
    columns = functions.columns(quantities, outcomes, index, level, name == "hpd")
    return list(quantities), columns


def _wide(names: list[str], columns: dict[str, np.ndarray]) -> pd.DataFrame:
    index = pd.Index(names, name="parameter")
    return pd.DataFrame({name: values[0] for name, values in columns.items()}, index)


class BaseFits[One: BaseFit](abc.ABC):
    """`fits[label]` is an ordinary fit. Labels are values of the `by` column, or list positions."""

    def __init__(self, batches: list[tuple[np.ndarray, Any]], labels: pd.Index, seed: int) -> None:
        """Each batch is the positions of some data sets, and their outcomes."""
        self._batches, self.labels, self.seed = batches, labels, seed
        self._order = np.argsort(np.concatenate([index for index, _ in batches]))
        self._starts = np.cumsum([0, *(len(index) for index, _ in batches)])

    @abc.abstractmethod
    def _fit(self, outcomes: Any, row: int) -> One: ...

    @abc.abstractmethod
    def _columns(self, outcomes: Any, level: float, interval: str | None) -> Columns: ...

    def _at(self, position: int) -> One:
        place = self._order[position]
        batch = np.searchsorted(self._starts, place, "right") - 1
        return self._fit(self._batches[batch][1], int(place - self._starts[batch]))

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[One]:
        return map(self._at, range(len(self)))

    def __getitem__(self, label: Any) -> One:
        if isinstance(self.labels, pd.RangeIndex) and label in range(-len(self), 0):
            label += len(self)
        if label not in self.labels:
            raise KeyError(
                f"No data set has the label {label!r}. Labels are {listed(self.labels)}."
            )
        return self._at(self.labels.get_loc(label))

    def _series(self, name: str) -> pd.Series:
        values = np.concatenate([getattr(outcomes, name) for _, outcomes in self._batches])
        return pd.Series(values[self._order].astype(str), self.labels, name=name)

    @property
    def status(self) -> pd.Series:
        return self._series("status")

    @property
    def reason(self) -> pd.Series:
        """In a few words, why each status is not `ok`."""
        return self._series("reason")

    def _long(self, found: list[Columns]) -> pd.DataFrame:
        status, parts = self.status.array, []
        for (index, _), (names, columns) in zip(self._batches, found, strict=True):
            rows = index.repeat(len(names))
            table = {
                "replicate": self.labels[rows],
                "parameter": np.tile(names, len(index)),
                **{name: values.ravel() for name, values in columns.items()},
                "status": status[rows],
            }
            parts.append(pd.DataFrame(table, rows))
        return pd.concat(parts).sort_index(kind="stable", ignore_index=True)

    def summary(self, level: float = 0.95, interval: str | None = None) -> pd.DataFrame:
        """A long table: `replicate`, `parameter`, the columns of a fit's summary, and `status`."""
        return self._long([self._columns(own, level, interval) for _, own in self._batches])

    def derive(
        self, quantities: functions.Quantities, level: float = 0.95, interval: str | None = None
    ) -> pd.DataFrame:
        """The long table of functions of the parameters, as each fit's `derive` gives them."""
        batches = ((own, np.arange(len(index))) for index, own in self._batches)
        return self._long([_derived(quantities, *each, level, interval) for each in batches])

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in Counter(self.status).items())
        return f"<{len(self)} fits by {self._batches[0][1].method.name.upper()}: {counts}>"
