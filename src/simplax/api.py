"""The `Model` class, which ties the stages together: frame, arrays, log-density, draws, fit."""

import secrets
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simplax import runtime
from simplax.assess.prior_draws import prior_predictive
from simplax.curves import Curve
from simplax.errors import DataError, ModelError, Status, listed, whole_number
from simplax.families import Family
from simplax.formula import frames
from simplax.formula.datasets import Datasets
from simplax.formula.specification import Specification
from simplax.inference.methods import MCMC, Method, as_method
from simplax.outcomes import Outcomes
from simplax.report.progress import progress_bar
from simplax.results.fit import Fit
from simplax.results.fits import Fits

if TYPE_CHECKING:
    import xarray


class Model:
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

    def fit(
        self,
        data: frames.Table,
        method: Method | str = "mcmc",
        *,
        seed: int | None = None,
        progress: bool = True,
    ) -> Fit:
        """Fit one data set. Raises `DataError` for bad data, and warns of any status but `ok`.

        Without a `seed`, a fresh one is drawn and kept as `fit.seed`.
        """
        frame = frames.select(data, self._specification.columns)
        fit = self._fit(frame, np.array([len(frame)]), pd.RangeIndex(1), method, seed, progress)[0]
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
    ) -> Fits:
        """Fit each of a list of data sets, or each part of one frame that shares a value of `by`.

        Sizes may differ. All share one coding of levels and knots. A data set that cannot be
        fitted gets a status that says so, and the rest go on.
        """
        columns = self._specification.columns
        if not isinstance(by, Hashable):
            raise ModelError(f"by is {by!r}. Name one column; to use several, join them into one.")
        if by is not None:
            frame, counts, labels = _split(
                frames.select(data, list(dict.fromkeys([*columns, by]))), by
            )
            frame = frame[columns]
        elif (
            isinstance(data, Mapping) or hasattr(data, "columns") or not isinstance(data, Iterable)
        ):
            raise ModelError(
                'fit_many needs a list of data sets, or one frame and by="its label column".'
            )
        else:
            tables = list(data)
            frame, counts = frames.stack(tables, columns) if tables else (None, np.empty(0))
            labels = pd.RangeIndex(len(tables))
        if not len(labels):
            raise DataError("There are no data sets to fit.")
        return self._fit(frame, counts, labels, method, seed, progress)

    def prior_predictive(
        self, data: frames.Table, *, draws: int = 500, seed: int | None = None
    ) -> "xarray.DataTree":
        """Parameters drawn from the priors, and a response for each, as a tree for ArviZ.

        The data give the covariates, and the scale of any default priors.
        """
        from simplax.results.idata import prior_tree

        frame = frames.select(data, self.columns)
        datasets = Datasets.code(self._specification, frame, np.array([len(frame)]))
        stream = runtime.streams(np.zeros(1), _seed(seed), "prior")
        drawn = prior_predictive(Outcomes(datasets, MCMC(), stream), draws)
        return prior_tree(datasets.coder, datasets.frame, *drawn)

    def _fit(
        self,
        frame: pd.DataFrame,
        counts: np.ndarray,
        labels: pd.Index,
        method: Method | str,
        seed: int | None,
        progress: bool,
    ) -> Fits:
        method, seed = as_method(method), _seed(seed)
        datasets = Datasets.code(self._specification, frame, counts)
        streams = runtime.streams(np.arange(len(counts)), seed)
        with progress_bar(len(counts), progress) as report:
            return Fits(Outcomes(datasets, method, streams).run(report), labels, seed)

    def __repr__(self) -> str:
        formulas = ", ".join(map(repr, self._specification.formulas))
        return f"Model({formulas}, family={self._specification.family})"


def _seed(seed: int | None) -> int:
    return secrets.randbits(32) if seed is None else whole_number("seed", seed, 0)


def _split(frame: pd.DataFrame, by: str) -> tuple[pd.DataFrame, np.ndarray, pd.Index]:
    """The frame in order of its `by` column, with each value's count and the values."""
    codes, labels = pd.factorize(frame[by], sort=True)
    if (codes < 0).any():
        rows = listed(frame.index[codes < 0].tolist())
        raise DataError(f"Column {by!r} is missing in rows {rows}. Say which data set each is in.")
    if (np.diff(codes) < 0).any():
        frame = frame.iloc[np.argsort(codes, kind="stable")]
    return frame, np.bincount(codes), pd.Index(labels, name=by)
