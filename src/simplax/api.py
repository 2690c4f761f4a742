"""The `Model` class, which ties the stages together: frame, arrays, log-density, draws, fit."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simplax import runtime
from simplax.assess.calibration import Trials, refitted
from simplax.assess.prior_draws import prior_predictive
from simplax.curves import Curve
from simplax.families import Family
from simplax.fitting import Fittable, fresh_seed
from simplax.formula import frames
from simplax.formula.datasets import Datasets
from simplax.formula.specification import Specification
from simplax.inference.methods import MCMC, Method
from simplax.outcomes import Outcomes
from simplax.results.fit import Fit
from simplax.results.fits import Fits

if TYPE_CHECKING:
    import xarray

Stacked = tuple[pd.DataFrame, np.ndarray]
"""Data sets one below the other, and the rows of each."""


class Model(Fittable[Fit, Fits]):
    """A regression model, to be fitted by MCMC or by maximum likelihood.

    The first formula names the response and models `mu`; each further one models another
    parameter of the family. A parameter with no formula is a constant on its own scale.

    Args:
        family: a name, such as "beta", or an object from `simplax.families`.
        curve: a growth curve from `simplax.curves`, which then takes the place of `mu`.
        links: link names by parameter. The defaults are logit, log and identity, for parameters
            in (0, 1), positive ones and real ones.
        priors: NumPyro distributions, or their text, by parameter name.
        bounds: the interval that a bounded response lies in, if not (0, 1).
        missing: "drop" leaves out incomplete rows, where "raise" refuses them.
        response: "logit" says that the column holds the logits of a bounded response.

    >>> data = {"x": [0, 1, 2, 3, 4, 5, 6, 7], "y": [.21, .30, .28, .45, .52, .49, .66, .71]}
    >>> fit = Model("y ~ x", family="beta").fit(data, method="ml")
    >>> fit.status, round(float(fit.summary().loc["mu.x", "estimate"]), 2)
    ('ok', 0.31)
    """

    def __init__(
        self,
        *formulas: str,
        family: Family | str | Mapping[str, Any],
        curve: Curve | Mapping[str, Any] | None = None,
        links: Mapping[str, str] | None = None,
        priors: Mapping[str, Any] | None = None,
        bounds: Sequence[float] | None = None,
        missing: str = "raise",
        response: str = "value",
    ) -> None:
        self._specification = Specification(
            formulas, family, links, priors, bounds, missing, response, curve
        )

    @property
    def columns(self) -> list[str]:
        """The columns of the data that the formulas use."""
        return self._specification.columns

    def _one(self, data: frames.Table) -> Stacked:
        frame = frames.select(data, self.columns)
        return frame, np.array([len(frame)])

    def _several(self, tables: list[frames.Table]) -> Stacked:
        return frames.stack(tables, self.columns)

    def _split(self, data: frames.Table, by: str) -> tuple[Stacked, pd.Index]:
        frame = frames.select(data, list(dict.fromkeys([*self.columns, by])))
        frame, counts, labels = frames.split(frame, by)
        return (frame[self.columns], counts), labels

    def _fit(
        self, data: Stacked, labels: pd.Index, method: Method, seed: int, progress: runtime.Progress
    ) -> Fits:
        streams = runtime.streams(np.arange(len(labels)), seed)
        outcomes = Outcomes(Datasets.code(self._specification, *data), method, streams)
        return Fits(outcomes.run(progress), labels, seed)

    def _from_priors(
        self, data: frames.Table, streams: runtime.Streams, method: MCMC, progress: runtime.Progress
    ) -> Trials:
        return refitted(self._specification, self._one(data)[0], streams, method, progress)

    def prior_predictive(
        self, data: frames.Table, *, draws: int = 500, seed: int | None = None
    ) -> "xarray.DataTree":
        """Parameters drawn from the priors, and a response for each, as a tree for ArviZ.

        The data give the covariates, and the scale of any default priors.
        """
        from simplax.results.idata import prior_tree

        datasets = Datasets.code(self._specification, *self._one(data))
        stream = runtime.streams(np.zeros(1), fresh_seed(seed), "prior")
        drawn = prior_predictive(Outcomes(datasets, MCMC(), stream), draws)
        return prior_tree(datasets.coder, datasets.frame, *drawn)

    def __repr__(self) -> str:
        formulas = ", ".join(map(repr, self._specification.formulas))
        return f"Model({formulas}, family={self._specification.family})"
