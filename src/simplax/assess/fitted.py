"""One fit, as every later step sees it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from simplax import intervals, runtime
from simplax.assess import quantities
from simplax.errors import DataError, ModelError, Status, check_names, whole_number
from simplax.families.links import IDENTITY, Scale
from simplax.formula import checks, frames
from simplax.model.layout import Design, Layout
from simplax.outcomes import Outcomes

Designs = tuple[Design, ...]
MAX_CELLS = 2**28
"""The most rows times draws in one table of simulated values: 2 GB."""
_NORMAL_DRAWS = 1024
WILD = 100.0
"""At an edge, a coefficient whose standard error moves its predictor this far has run off."""


def check_size(draws: int, rows: int) -> int:
    if whole_number("draws", draws, 1) * rows > MAX_CELLS:
        raise ModelError(
            f"{draws:,} draws of {rows:,} rows are more than the limit of {MAX_CELLS:,} values. "
            "Ask for fewer draws."
        )
    return int(draws)


def normal_steps(covariance: np.ndarray, count: int) -> Float[np.ndarray, "dimension count"]:
    """Fixed draws from a centred normal law, in pairs of opposite sign."""
    sd = np.sqrt(np.diagonal(covariance))
    unit = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
    values, vectors = np.linalg.eigh(covariance * unit * unit[:, None])
    normal = np.random.default_rng(0).standard_normal((len(sd), count // 2))
    normal /= np.sqrt((normal**2).mean(axis=1, keepdims=True))
    steps = (sd[:, None] * vectors * np.sqrt(np.maximum(values, 0))) @ normal
    return np.hstack([steps, -steps])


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
        for column, places in zip(*design.varying or ((), ()), strict=True):
            out += column[:, None] * coefficients[places.astype(int)]
    return result


def some_rows(designs: Designs, rows: slice | np.ndarray) -> Designs:
    return runtime.take(designs, (..., rows))


class Scene(NamedTuple):
    """Some rows to predict, and the view of a fit that predicts them."""

    fitted: "Fitted"
    frame: pd.DataFrame
    """The complete rows."""
    mask: Any
    index: pd.Index
    """Of all the rows."""
    code: Callable[[pd.DataFrame], Designs]
    """The designs of `frame`, or of a version of it in which each row keeps its groups."""
    labels: Any = None
    """For a fit with group terms, whose prediction each row is."""

    def table(self, columns: Any, function: Callable[[Designs], np.ndarray]) -> pd.DataFrame:
        """A function of the designs, with NaN in incomplete rows."""
        result = np.full((len(self.index), len(columns)), np.nan)
        if len(self.frame):
            result[self.mask] = function(self.code(self.frame))
        return pd.DataFrame(result, self.index, columns, copy=False)

    def alike(self, function: Callable[[Designs], np.ndarray]) -> Callable[[Designs], np.ndarray]:
        """A function of each row's law, computed once if that law is the same in every row."""
        return lambda designs: function(self.fitted.distinct(designs))

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        if self.labels is None:
            return table
        labels = np.full(len(table), None, object)
        labels[self.mask] = self.labels
        return table.assign(groups=labels)


class Fitted:
    """The data and the estimates of one fit.

    *Coefficients* are the reported parameters, with each constant moved to the real line.
    """

    simple = True
    """Whether each predictor is linear in a few coefficients, as the shortcuts need."""

    def __init__(self, outcomes: Outcomes, index: int, layout: Layout | None = None) -> None:
        """With a `layout` that has no group terms, a fit that has some sees them as zero."""
        if np.isnan(outcomes.columns["estimate"][index]).all():
            reason = outcomes.message[index] or outcomes.reason[index]
            raise DataError(
                f"This fit has no estimates. Its status is {outcomes.status[index]}: {reason}"
            )
        self.outcomes, self.index, self.bayesian = outcomes, index, outcomes.bayesian
        self.coder, self.layout = outcomes.coder, layout or outcomes.coder.layout
        self.specification = self.coder.specification
        self.rows = outcomes.datasets.rows(index)
        self.working = outcomes.datasets.working[self.rows]
        self.designs = self.layout.part_designs(some_rows(outcomes.datasets.designs, self.rows))
        self.estimate = outcomes.columns["estimate"][index, : self.layout.dimension]
        self._remembered: dict[Any, Any] = {}

    def remember[Result](self, function: Callable[..., Result], *options: str) -> Result:
        """A costly function of this fit, computed once."""
        key = function, *map(str, options)
        if key not in self._remembered:
            self._remembered[key] = function(self, *options)
        return self._remembered[key]

    def chosen(self, parameters: str | Sequence[str] | None) -> list[str]:
        """Check the names of some parameters. By default, all."""
        usual = list(self.coder.names)
        del usual[self.coder.indicators]
        names = [parameters] if isinstance(parameters, str) else list(parameters or usual)
        check_names("parameter", names, self.coder.names)
        return list(dict.fromkeys(names))

    def require(self, bayesian: bool, what: str) -> None:
        require_method(self.outcomes, bayesian, what)

    @property
    def uniform(self) -> bool:
        """Whether all rows have the same law."""
        return not (self.specification.covariates or self.layout.terms)

    def distinct(self, designs: Designs) -> Designs:
        """The designs, or only their first row if it stands for all."""
        return some_rows(designs, slice(1)) if self.uniform else designs

    def spaced_draws(self, count: int) -> Float[np.ndarray, "dimension count"]:
        return self.draws[:, np.arange(count) * self.draws.shape[1] // count]

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.outcomes.datasets.frame.iloc[self.rows]

    @property
    def response(self) -> np.ndarray:
        return self.outcomes.datasets.response[self.rows]

    @property
    def values(self) -> Float[np.ndarray, "dimension draws"]:
        """The posterior draws as they are reported, chain after chain."""
        return self.outcomes.draws[self.index][: len(self.estimate)].reshape(len(self.estimate), -1)

    @cached_property
    def draws(self) -> Float[np.ndarray, "dimension draws"]:
        """Coefficients from the posterior, chain after chain, or from the MLE's normal law."""
        if self.bayesian:
            return by_scale(intervals.to_line, self.layout, self.values)
        free = ~self.run_off
        covariance = np.nan_to_num(self.covariance) * free * free[:, None]
        return self.centre[:, None] + normal_steps(covariance, _NORMAL_DRAWS)

    @property
    def run_off(self) -> np.ndarray:
        """Which coefficients of an ML fit are at an edge, where their values are arbitrary."""
        sizes = np.concatenate([np.abs(design.columns).max(axis=1) for design in self.designs])
        wild = np.sqrt(np.diagonal(self.covariance)) * sizes >= WILD
        wild &= self.outcomes.status[self.index] != Status.OK
        if not self.coder.layout.terms:
            return wild
        # The edge may be a group term's, and an error large only from its units or its origin.
        layout = self.layout
        for part, design, where in zip(layout.parts, self.designs, layout.slices, strict=True):
            columns = np.asarray(design.columns)
            variance = (self.covariance[where, where] @ columns * columns).sum(axis=0).max()
            in_units = not layout.family.bounded and part.link == IDENTITY and where.start == 0
            wild[where] &= variance >= WILD**2 and not in_units
        return wild

    @cached_property
    def centre(self) -> np.ndarray:
        """The coefficients' posterior mean, or their MLE."""
        return self.draws.mean(axis=1) if self.bayesian else self.at_estimate

    @cached_property
    def covariance(self) -> np.ndarray:
        if self.bayesian:
            return np.cov(self.draws, ddof=0)
        slopes = by_scale(intervals.line_slope, self.layout, self.estimate)
        own = self.outcomes.covariance[self.index, : len(slopes), : len(slopes)]
        return own * slopes * slopes[:, None]

    @property
    def at_estimate(self) -> np.ndarray:
        """The coefficients at the reported estimates, which for MCMC are not `centre`."""
        return by_scale(intervals.to_line, self.layout, self.estimate)

    @property
    def clusters(self) -> np.ndarray:
        """Numbers the sets of rows that are independent of each other."""
        return np.arange(len(self.working))

    def predictors(self, designs: Designs, coefficients: np.ndarray) -> np.ndarray:
        return predictors(self.layout, designs, coefficients)

    def evaluate(
        self, kind: str, designs: Designs, coefficients: np.ndarray, argument: Any
    ) -> Float[np.ndarray, "rows draws"]:
        at = self.predictors(designs, coefficients)
        return quantities.evaluate(self.layout, kind, at, argument)

    def settled(self, designs: Designs) -> np.ndarray:
        """Which rows have an estimate at `centre`. One in a new group has only draws."""
        return np.ones(designs[0].columns.shape[1], bool)

    @cached_property
    def target(self) -> Any:
        """A batch of one."""
        return next(self.outcomes.targets(np.array([self.index])))[1]

    def stream(self, seed: int | None, purpose: str) -> runtime.Streams:
        """One stream, which without a seed follows from the fit's own."""
        if seed is None:
            return runtime.streams(self.outcomes.streams[self.index : self.index + 1], purpose)
        return runtime.streams(np.zeros(1), whole_number("seed", seed, 0), purpose)

    def new_rows(
        self, table: frames.Table, further: Sequence[str] = ()
    ) -> tuple[pd.DataFrame, Any, pd.Index]:
        """The complete rows of a table of covariates, their mask, and the whole table's index."""
        specification = self.specification
        columns = list(dict.fromkeys([*specification.covariates, *further]))
        if table is None:
            return self.frame[columns], slice(None), self.frame.index
        frame = frames.select(table, columns)
        absent = checks.missing_values(frame)
        complete = frames.plain(frame[~absent.rows], specification.labels)
        checks.require_none([] if specification.missing == "drop" else [absent])
        checks.require_none(checks.covariate_faults(specification, complete))
        return complete, ~absent.rows, frame.index

    def scene(self, table: frames.Table, groups: str | None = None) -> Scene:
        """The rows of a table, or the fitted ones."""
        if groups is not None:
            raise ModelError(
                f"groups is {groups!r}, but the model has no group terms. Leave it out."
            )
        frame, mask, index = self.new_rows(table)

        def code(rows: pd.DataFrame) -> Designs:
            return self.designs if table is None and rows is frame else self.coder.designs(rows)

        return Scene(self, frame, mask, index, code)


def require_method(outcomes: Outcomes, bayesian: bool, what: str) -> None:
    if outcomes.bayesian != bayesian:
        raise ModelError(f'{what} needs a fit with method="{"mcmc" if bayesian else "ml"}".')
