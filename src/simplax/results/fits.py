"""The fits of one model to many data sets."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simplax.assess import criteria, evidence, summaries
from simplax.assess.empirical_priors import match
from simplax.errors import Status, listed
from simplax.outcomes import Outcomes
from simplax.results.fit import Fit


class Fits:
    """The result of `Model.fit_many`. `fits[label]` is an ordinary fit.

    Labels are the values of the `by` column, or positions in a list of frames.
    """

    def __init__(self, outcomes: Outcomes, labels: pd.Index, seed: int) -> None:
        self._outcomes, self.labels, self.seed = outcomes, labels, seed

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Fit]:
        return (Fit(self._outcomes, index, self.seed) for index in range(len(self)))

    def __getitem__(self, label: Any) -> Fit:
        if isinstance(self.labels, pd.RangeIndex) and label in range(-len(self), 0):
            label += len(self)
        if label not in self.labels:
            raise KeyError(
                f"No data set has the label {label!r}. Labels are {listed(self.labels)}."
            )
        return Fit(self._outcomes, self.labels.get_loc(label), self.seed)

    @property
    def status(self) -> pd.Series:
        return pd.Series(self._outcomes.status.astype(str), self.labels, name="status")

    @property
    def reason(self) -> pd.Series:
        """In a few words, why each status is not `ok`."""
        return pd.Series(self._outcomes.reason.astype(str), self.labels, name="reason")

    def summary(self, level: float = 0.95, interval: str | None = None) -> pd.DataFrame:
        """A long table: `replicate`, `parameter`, the columns of `Fit.summary`, and `status`."""
        names = self._outcomes.coder.reported
        columns = summaries.columns(self._outcomes, np.arange(len(self)), level, interval)
        return pd.DataFrame(
            {
                "replicate": self.labels.repeat(len(names)),
                "parameter": np.tile(names, len(self)),
                **{name: values.ravel() for name, values in columns.items()},
                "status": self.status.array.repeat(len(names)),
            }
        )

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
        left = (
            [] if leave_out is None else leave_out if isinstance(leave_out, list) else [leave_out]
        )
        kept = self._outcomes.status == Status.OK
        kept[[self[label]._index for label in left]] = False
        found = summaries.columns(self._outcomes, np.flatnonzero(kept), self._outcomes.level, None)
        return match(pd.DataFrame(found["estimate"], columns=self._outcomes.coder.reported), laws)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in Counter(self.status).items())
        return f"<{len(self)} fits by {self._outcomes.method.name.upper()}: {counts}>"
