"""The fits of a user's own model."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simplax.custom.outcomes import CustomOutcomes, require_criteria
from simplax.errors import DataError
from simplax.model.outline import split
from simplax.report import tables
from simplax.results import description
from simplax.results.base import BaseFit, BaseFits, Columns

if TYPE_CHECKING:
    import xarray


class CustomFit(BaseFit):
    """The result of `fit` for a `NumPyroModel` or a `DensityModel`."""

    _outcomes: CustomOutcomes

    def _columns(self, level: float, interval: str | None) -> Columns:
        index = np.array([self._index])
        return self._outcomes.names, self._outcomes.summary(index, level, interval)

    def _draws(self) -> np.ndarray:
        if (draws := self._outcomes.draws[self._index]) is None:
            raise DataError(f"This fit has no draws: {self.reason}.")
        return draws

    def criteria(self, names: str | Sequence[str] | None = None) -> pd.Series:
        """Information criteria, with a term for each element of each observed site."""
        chosen = require_criteria(names, self._outcomes.bayesian)
        found = self._outcomes.criteria(chosen, np.array([self._index]))
        return pd.DataFrame(found).iloc[0].rename("value")

    @cached_property
    def idata(self) -> "xarray.DataTree":
        """The draws and each observed site's log-likelihood, for ArviZ."""
        self._require(True, "idata")
        from arviz_base import from_dict

        outcomes, draws = self._outcomes, self._draws()
        outline, data = outcomes.outline, outcomes.targets.data
        logs = outcomes.log_likelihood(self._index, draws.reshape(len(draws), -1))
        groups = {
            "posterior": split(outline.reported, np.moveaxis(draws, 0, -1)),
            "log_likelihood": split(outline.observed, logs.T.reshape(*draws.shape[1:], -1)),
            "observed_data": {
                site: data[own][self._index] for site, own in outline.responses.items()
            },
        }
        return from_dict({name: group for name, group in groups.items() if group})

    def _report(self) -> tables.FitReport:
        title = self.method.name.upper()
        facts = description.run_facts(self._outcomes, self._index, self.seed, title)
        return tables.FitReport(facts, self.summary(), {}, [])


class CustomFits(BaseFits[CustomFit]):
    """The result of `fit_many` for a `NumPyroModel` or a `DensityModel`."""

    def _fit(self, outcomes: CustomOutcomes, row: int) -> CustomFit:
        return CustomFit(outcomes, row, self.seed)

    def _columns(self, outcomes: CustomOutcomes, level: float, interval: str | None) -> Columns:
        return outcomes.names, outcomes.summary(np.arange(len(outcomes.status)), level, interval)

    def criteria(self, names: str | Sequence[str] | None = None) -> pd.DataFrame:
        """One row for each data set, and one column for each criterion."""
        chosen = require_criteria(names, self._batches[0][1].bayesian)
        parts = [
            pd.DataFrame(outcomes.criteria(chosen, np.arange(len(index))), index)
            for index, outcomes in self._batches
        ]
        return pd.concat(parts).sort_index().set_axis(self.labels)
