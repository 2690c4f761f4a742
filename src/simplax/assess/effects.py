"""Average predictions, marginal effects and contrasts, on the scale of the response."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from simplax import intervals
from simplax.assess.fitted import Designs, Fitted, some_rows
from simplax.assess.predict import COLUMNS
from simplax.assess.propagation import Uncertainty, delta_sd
from simplax.assess.quantities import Quantity
from simplax.errors import DataError, ModelError, check_names, listed
from simplax.families.links import REAL, Scale
from simplax.formula import checks, frames
from simplax.report.tables import label

MAX_AVERAGES = 5000
Variables = str | Sequence[str] | Mapping[str, Sequence[Any] | None] | None


class _Average(NamedTuple):
    """A weighted sum of a quantity over some versions of the same rows."""

    name: str
    versions: list[Designs]
    weights: list[Any]


def levels_of(fitted: Fitted, variable: str) -> list[Any] | None:
    """The values of a factor or of a number that takes only two; None for other numbers."""
    column = fitted.frame[variable]
    if column.dtype == "category":
        return list(column.cat.remove_unused_categories().cat.categories)
    values = np.unique(column).tolist()
    return values if variable in fitted.specification.levelled or len(values) <= 2 else None


def quartiles(fitted: Fitted, variable: str) -> list[float]:
    return np.unique(fitted.frame[variable].quantile([0.25, 0.5, 0.75])).tolist()


def typical(fitted: Fitted, variable: str) -> Any:
    """A factor's commonest level, or a number's median."""
    column = fitted.frame[variable]
    return column.mode().iloc[0] if levels_of(fitted, variable) else float(column.median())


class _Rows:
    """The rows to average over, and versions of them in which one variable is changed."""

    def __init__(
        self, fitted: Fitted, table: frames.Table, by: str | None, groups: str | None
    ) -> None:
        self.scene, self.by = fitted.scene(table, groups), by
        self.fitted, self.frame, mask = self.scene[:3]
        self.seen = self.fitted.designs if self.fitted.simple else fitted.designs
        if not len(self.frame):
            raise DataError("The data have no complete rows to average over.")
        self.groups: dict[Any, Any] = {None: slice(None)}
        if table is None and by is not None and by not in list(fitted.frame):
            raise ModelError(
                f"by is {by!r}, and the fit keeps only the columns {listed(fitted.frame)}. Name "
                "one of them, or pass a table that has the column as data=."
            )
        if by is not None:
            column = frames.select(fitted.frame if table is None else table, [by])[by][mask]
            column = column.reset_index(drop=True)
            self.groups = column.groupby(column, observed=True, sort=True).indices

    def changed(self, variable: str, values: Any) -> Designs:
        specification = self.fitted.specification
        column = pd.Series(values, self.frame.index)
        frame = frames.plain(self.frame.assign(**{variable: column}), specification.labels)
        checks.require_none([checks.missing_values(frame[[variable]])])
        checks.require_none(checks.covariate_faults(specification, frame))
        return self.scene.code(frame)

    def contrasts(self, variable: str, values: Sequence[Any], pairwise: bool) -> Iterator[_Average]:
        places = range(len(values))
        pairs = (
            list(itertools.combinations(places, 2)) if pairwise else [(0, k) for k in places[1:]]
        )
        held: dict[int, Designs] = {}
        for first, second in pairs:
            held = held if first in held else {first: self.changed(variable, values[first])}
            name = f"{label(values[second])} - {label(values[first])}"
            yield _Average(name, [self.changed(variable, values[second]), held[first]], [1, -1])

    def slope(self, variable: str) -> _Average | None:
        """The derivative in a number, or None where some term jumps or is infinitely steep."""
        if variable in self.fitted.specification.stepped:
            return None
        x, seen = self.frame[variable].to_numpy(float), self.fitted.frame[variable].to_numpy(float)
        # A number that is never negative may be under a log, which bends on the scale of x itself.
        reach = np.where(x > 0, x, seen[seen > 0].min()) if seen.min() >= 0 else np.inf
        step = 1e-6 * np.minimum(seen.std(), reach)
        here = self.changed(variable, x)
        sizes = jax.tree.map(lambda leaf: leaf.std(axis=-1, keepdims=True), self.seen)

        def across(step: np.ndarray) -> tuple[Designs, np.ndarray, np.ndarray]:
            """The columns' change, its largest in sds of a column, and the number's own."""
            # Terms such as splines are defined only over the range of the data.
            high = np.minimum(x + step, max(x.max(), seen.max()))
            low = np.maximum(x - step, min(x.min(), seen.min()))
            change = jax.tree.map(np.subtract, *(self.changed(variable, at) for at in (high, low)))
            moves = jax.tree.map(lambda a, b: np.abs(a) / np.where(b > 0, b, np.inf), change, sizes)
            return change, np.vstack(jax.tree.leaves(moves)).max(axis=0), high - low

        change, largest, width = across(step)
        steepness, wider = largest / width, np.divide(*across(10 * step)[1:])
        if (np.abs(steepness - wider) > 0.1 * (steepness + 1 / seen.std())).any():
            return None
        # The columns' own slopes are carried far enough for the quantity to rise above rounding.
        stretch = 1e-3 / np.where(largest > 0, largest, 1)
        versions = [
            jax.tree.map(lambda a, b, sign=sign: a + sign * stretch * b, here, change)
            for sign in (1, -1)
        ]
        weight = (largest > 0) / (2 * stretch * width)
        return _Average("slope", versions, [weight, -weight])

    def table(
        self,
        averages: Iterator[tuple[str, _Average]],
        names: list[str],
        quantity: Quantity,
        scale: Scale,
        level: float,
    ) -> pd.DataFrame:
        keys, rows = [], []
        for variable, average in averages:
            for group, members in self.groups.items():
                keys.append((variable, average.name, *[group] * (self.by is not None)))
                rows.append(self._describe(average, members, quantity, scale, level))
        names = [*names, *[self.by] * (self.by is not None)]  # type: ignore[list-item]
        index = pd.MultiIndex.from_tuples(keys, names=names)
        table = pd.DataFrame(np.reshape(rows, (-1, 4)) * quantity.unit, index, COLUMNS)
        table += quantity.shift * np.array([1, 0, 1, 1]) * (names[1] == "value")
        if self.scene.labels is None:
            return table
        return table.assign(groups=" and ".join(np.unique(self.scene.labels)))

    def _describe(
        self, average: _Average, members: Any, quantity: Quantity, scale: Scale, level: float
    ) -> np.ndarray:
        versions = [some_rows(designs, members) for designs in average.versions]
        uncertainty = Uncertainty(
            self.fitted, jax.tree.map(lambda *all_: np.concatenate(all_, -1), *versions)
        )
        weights = np.concatenate(
            [np.broadcast_to(weight, len(self.frame))[members] for weight in average.weights]
        ) * (len(versions) / uncertainty.rows)
        if self.fitted.bayesian or not self.fitted.simple:
            values = uncertainty.at_centre(quantity)
            found = intervals.describe(uncertainty.total(quantity, weights)[None], level)[:, 0]
            if not self.fitted.bayesian and self.fitted.settled(uncertainty.designs).all():
                found[0] = values @ weights
        else:
            values, gradient = uncertainty.linear(quantity)
            value, sd = values @ weights, delta_sd(self.fitted, gradient @ weights)
            found = np.array([value, sd, *intervals.wald(value, sd, scale, level)])
        # Where a variable has no bearing on the quantity, rounding must not pass for an effect.
        rounding = 1e-14 * np.abs(values) @ np.abs(weights)
        return np.zeros(4) if np.abs(found).max() < rounding else found


def _chosen(fitted: Fitted, variables: Variables) -> dict[str, Any]:
    """Each variable, with the values to set it to; None for a number with none given."""
    known = fitted.specification.covariates
    variables = fitted.specification.explanatory if variables is None else variables
    if not isinstance(variables, Mapping):
        variables = dict.fromkeys([variables] if isinstance(variables, str) else variables)
    check_names("variable", variables, known)
    for name, values in variables.items():
        if values is not None and (np.ndim(values) != 1 or not len(values)):
            raise ModelError(
                f"The values for {name!r} are {values!r}. Give a list, such as [0, 1]."
            )
    return {
        name: levels_of(fitted, name) if values is None else list(values)
        for name, values in variables.items()
    }


def _limit(count: int) -> None:
    if count > MAX_AVERAGES:
        raise ModelError(
            f"That is a table of {count:,} averages, and the limit is {MAX_AVERAGES:,}. Name fewer "
            "variables or values, or group by a column with fewer levels."
        )


def effects(
    fitted: Fitted,
    variables: Variables,
    table: frames.Table,
    by: str | None,
    groups: str | None,
    pairwise: bool,
    quantity: Quantity,
    level: float,
) -> pd.DataFrame:
    rows, chosen = _Rows(fitted, table, by, groups), _chosen(fitted, variables)
    if lone := [name for name, values in chosen.items() if values and len(values) < 2]:
        raise ModelError(
            f"A contrast needs two values, and {listed(lone)} has one. Give more, or use margins."
        )
    sizes = [2 if values is None else len(values) for values in chosen.values()]
    _limit(len(rows.groups) * sum((k - 1) * (k if pairwise else 2) // 2 for k in sizes))

    def averages() -> Iterator[tuple[str, _Average]]:
        for variable, values in chosen.items():
            if values is None and (slope := rows.slope(variable)):
                yield variable, slope
                continue
            values = values or fitted.frame[variable].agg(["min", "max"]).tolist()
            yield from ((variable, each) for each in rows.contrasts(variable, values, pairwise))

    return rows.table(averages(), ["variable", "contrast"], quantity, REAL, level)


def margins(
    fitted: Fitted,
    variables: Variables,
    table: frames.Table,
    by: str | None,
    groups: str | None,
    quantity: Quantity,
    level: float,
) -> pd.DataFrame:
    rows = _Rows(fitted, table, by, groups)
    chosen = {
        name: values or quartiles(fitted, name)
        for name, values in _chosen(fitted, variables).items()
    }
    _limit(len(rows.groups) * sum(map(len, chosen.values())))
    averages = (
        (variable, _Average(label(value), [rows.changed(variable, value)], [1]))
        for variable, values in chosen.items()
        for value in values
    )
    return rows.table(averages, ["variable", "value"], quantity, quantity.scale, level)
