"""The fits of one model to many data sets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simplax.assess import criteria, evidence, summaries
from simplax.assess.empirical_priors import match
from simplax.errors import Status
from simplax.outcomes import Outcomes
from simplax.results.base import BaseFits, Columns
from simplax.results.fit import Fit


class Fits(BaseFits[Fit]):
    """The result of `Model.fit_many`. `fits[label]` is an ordinary fit.

    Labels are the values of the `by` column, or positions in a list of frames.
    """

    def __init__(self, outcomes: Outcomes, labels: pd.Index, seed: int) -> None:
        super().__init__([(np.arange(len(labels)), outcomes)], labels, seed)
        self._outcomes = outcomes

    def _fit(self, outcomes: Outcomes, row: int) -> Fit:
        return Fit(outcomes, row, self.seed)

    def _columns(self, outcomes: Outcomes, level: float, interval: str | None) -> Columns:
        index = np.arange(len(self))
        return outcomes.coder.reported, summaries.columns(outcomes, index, level, interval)

    def criteria(
        self, names: str | Sequence[str] | None = None, *, likelihood: str | None = None
    ) -> pd.DataFrame:
        """One row for each data set, and one column for each criterion."""
        chosen = criteria.chosen(names, self._outcomes.bayesian, self._outcomes.coder.jumps)
        table = criteria.totals(self._outcomes, chosen, likelihood).set_axis(self.labels)
        if self._outcomes.coder.layout.terms:
            marginal = criteria.is_marginal([self._outcomes], likelihood)
            table["likelihood"] = "marginal" if marginal else "conditional"
        return table

    def marginal_likelihood(self, method: str = "bridge") -> pd.DataFrame:
        """For each data set, its log and Monte Carlo error, as `Fit` gives them."""
        found = evidence.marginal_likelihood(self._outcomes, np.arange(len(self)), method)
        return pd.DataFrame(found._asdict(), self.labels)

    def empirical_priors(self, laws: Mapping[str, str], *, leave_out: Any = None) -> dict[str, str]:
        """Priors with the mean and variance of these fits' estimates, for `Model(priors=...)`.

        `laws` gives each parameter "Normal", "LogNormal", "Gamma", "InverseGamma" or, for an sd
        whose square is to be inverse gamma, "GammaPrecision". Only `ok` fits count. `leave_out`
        is the label, or a list of them, of the data that the priors will be used on.
        """
        if not isinstance(leave_out, list):
            leave_out = [] if leave_out is None else [leave_out]
        kept = self._outcomes.status == Status.OK
        kept[[self[label]._index for label in leave_out]] = False
        found = summaries.columns(self._outcomes, np.flatnonzero(kept), self._outcomes.level, None)
        return match(pd.DataFrame(found["estimate"], columns=self._outcomes.coder.reported), laws)
