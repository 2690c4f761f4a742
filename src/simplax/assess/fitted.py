"""One fit, as every later step sees it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from jaxtyping import Float

from simplax import intervals, runtime
from simplax.errors import DataError, ModelError, Status, check_names, whole_number
from simplax.families.links import Scale
from simplax.formula import checks, frames
from simplax.model.layout import Design, Layout
from simplax.model.regression import Regression
from simplax.outcomes import Outcomes

Designs = tuple[Design, ...]
Result = TypeVar("Result")
_NORMAL_DRAWS = 1024
_WILD = 100.0
"""At an edge, a coefficient whose standard error moves its predictor this far has run off."""


def by_scale(
    function: Callable[[Scale, np.ndarray], np.ndarray], layout: Layout, numbers: np.ndarray
) -> np.ndarray:
    """Apply a function to each parameter's row of `numbers`, with that parameter's scale."""
    return np.array([function(*pair) for pair in zip(layout.scales, numbers, strict=True)])


def predictors(
    layout: Layout, designs: Designs, coefficients: Float[np.ndarray, "dimension draws"]
) -> Float[np.ndarray, "parts rows draws"]:
    result = np.empty((len(designs), designs[0].columns.shape[1], coefficients.shape[1]))
    for out, design, where in zip(result, designs, layout.slices, strict=True):
        if len(design.columns) == 1:
            np.multiply(design.columns.T, coefficients[where], out=out)
        else:
            np.matmul(design.columns.T, coefficients[where], out=out)
        if design.offset is not None:
            out += np.asarray(design.offset)[:, None]
    return result


def some_rows(designs: Designs, rows: slice | np.ndarray) -> Designs:
    return runtime.take(designs, (..., rows))


class Fitted:
    """The data and the estimates of one fit.

    *Coefficients* are the reported parameters, with each constant moved to the real line.
    """

    def __init__(self, outcomes: Outcomes, index: int) -> None:
        if not outcomes.estimated[index]:
            reason = outcomes.message[index] or outcomes.reason[index]
            raise DataError(
                f"This fit has no estimates. Its status is {outcomes.status[index]}: {reason}"
            )
        self.outcomes, self.index, self.bayesian = outcomes, index, outcomes.bayesian
        self.coder, self.layout = outcomes.coder, outcomes.coder.layout
        self.specification = self.coder.specification
        self.rows = outcomes.datasets.rows(index)
        self.working = outcomes.datasets.working[self.rows]
        self.designs = some_rows(outcomes.datasets.designs, self.rows)
        self.estimate = outcomes.columns["estimate"][index]
        self._remembered: dict[Any, Any] = {}

    def remember(self, function: Callable[["Fitted"], Result]) -> Result:
        """A costly function of this fit, computed once."""
        if function not in self._remembered:
            self._remembered[function] = function(self)
        return self._remembered[function]

    def chosen(self, parameters: str | Sequence[str] | None) -> list[str]:
        """Check the names of some parameters. By default, all."""
        names = (
            [parameters] if isinstance(parameters, str) else list(parameters or self.coder.names)
        )
        check_names("parameter", names, self.coder.names)
        return list(dict.fromkeys(names))

    def require(self, bayesian: bool, what: str) -> None:
        require_method(self.outcomes, bayesian, what)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.outcomes.datasets.frame.iloc[self.rows]

    @property
    def response(self) -> np.ndarray:
        return self.outcomes.datasets.response[self.rows]

    @property
    def values(self) -> Float[np.ndarray, "dimension draws"]:
        """The posterior draws as they are reported, chain after chain."""
        return self.outcomes.draws[self.index].reshape(len(self.estimate), -1)

    @cached_property
    def draws(self) -> Float[np.ndarray, "dimension draws"]:
        """Coefficients from the posterior, chain after chain, or from the MLE's normal law."""
        if self.bayesian:
            return by_scale(intervals.to_line, self.layout, self.values)
        centre, covariance = self.centre, np.nan_to_num(self.covariance)
        sd = np.sqrt(np.diagonal(covariance)) * ~self.run_off
        unit = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
        values, vectors = np.linalg.eigh(covariance * unit * unit[:, None])
        normal = np.random.default_rng(0).standard_normal((len(sd), _NORMAL_DRAWS // 2))
        normal /= np.sqrt((normal**2).mean(axis=1, keepdims=True))
        steps = (sd[:, None] * vectors * np.sqrt(np.maximum(values, 0))) @ normal
        return centre[:, None] + np.hstack([steps, -steps])

    @property
    def run_off(self) -> np.ndarray:
        """Which coefficients of an ML fit are at an edge, where their values are arbitrary."""
        sizes = np.concatenate([np.abs(design.columns).max(axis=1) for design in self.designs])
        wild = np.sqrt(np.diagonal(self.covariance)) * sizes >= _WILD
        return wild & (self.outcomes.status[self.index] != Status.OK)

    @cached_property
    def centre(self) -> np.ndarray:
        """The coefficients' posterior mean, or their MLE."""
        if self.bayesian:
            return self.draws.mean(axis=1)
        return by_scale(intervals.to_line, self.layout, self.estimate)

    @cached_property
    def covariance(self) -> np.ndarray:
        if self.bayesian:
            return np.cov(self.draws, ddof=0)
        slopes = by_scale(intervals.line_slope, self.layout, self.estimate)
        return self.outcomes.covariance[self.index] * slopes * slopes[:, None]

    @cached_property
    def target(self) -> Regression:
        """A batch of one."""
        return next(self.outcomes.targets(np.array([self.index])))[1]

    def stream(self, seed: int | None, purpose: str) -> runtime.Streams:
        """One stream, which without a seed follows from the fit's own."""
        if seed is None:
            return runtime.streams(self.outcomes.streams[self.index : self.index + 1], purpose)
        return runtime.streams(np.zeros(1), whole_number("seed", seed, 0), purpose)

    def new_rows(self, table: frames.Table) -> tuple[pd.DataFrame, Any, pd.Index]:
        """The complete rows of a table of covariates, their mask, and the whole table's index."""
        specification = self.specification
        if table is None:
            return self.frame[specification.covariates], slice(None), self.frame.index
        frame = frames.select(table, specification.covariates)
        absent = checks.missing_values(frame)
        complete = frames.plain(frame[~absent.rows], specification.labels)
        checks.require_none([] if specification.missing == "drop" else [absent])
        checks.require_none(checks.covariate_faults(specification, complete))
        return complete, ~absent.rows, frame.index

    def for_rows(
        self, table: frames.Table, columns: Any, function: Callable[[Designs], np.ndarray]
    ) -> pd.DataFrame:
        """A function of the designs as a frame like `table`, with NaN in incomplete rows."""
        complete, mask, index = self.new_rows(table)
        result = np.full((len(index), len(columns)), np.nan)
        if len(complete):
            result[mask] = function(self.designs if table is None else self.coder.designs(complete))
        return pd.DataFrame(result, index, columns, copy=False)


def require_method(outcomes: Outcomes, bayesian: bool, what: str) -> None:
    if outcomes.bayesian != bayesian:
        raise ModelError(f'{what} needs a fit with method="{"mcmc" if bayesian else "ml"}".')
