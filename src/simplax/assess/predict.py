"""Predictions: a quantity with its interval, or the range of a new response."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from simplax import intervals
from simplax.assess.averaging import tail_point
from simplax.assess.fitted import Designs, Scene, some_rows
from simplax.assess.propagation import Uncertainty
from simplax.assess.quantities import Quantity, evaluate
from simplax.errors import DataError, check_names, number

COLUMNS = ["estimate", "sd", "lower", "upper"]
_SETTLED = 1e-4
"""A predictive quantile is found once its probability is this close, as a normal score."""


def on_response_scale(quantity: Quantity, columns: np.ndarray) -> np.ndarray:
    return columns * quantity.unit + quantity.shift * np.array([[1], [0], [1], [1]])


def _whole(table: Float[np.ndarray, "rows 4"]) -> np.ndarray:
    """A row that some draws put outside a parameter's range has no interval either."""
    table[np.isnan(table[:, 0])] = np.nan
    return table


def predict(scene: Scene, quantity: Quantity, level: float) -> pd.DataFrame:
    def describe(designs: Designs) -> np.ndarray:
        found = Uncertainty(scene.fitted, designs).describe(quantity, level)
        return _whole(on_response_scale(quantity, found).T)

    return scene.labelled(scene.table(COLUMNS, scene.alike(describe)))


def predict_response(scene: Scene, level: float) -> pd.DataFrame:
    """The mean, sd and equal-tailed interval of a new response, the coefficients integrated out."""
    fitted, specification = scene.fitted, scene.fitted.specification
    quantity, tail = Quantity.named(specification, "mean"), (1 - level) / 2

    def describe(designs: Designs) -> np.ndarray:
        uncertainty = Uncertainty(fitted, designs)

        def average(kind: str, argument: Any, rows: np.ndarray) -> np.ndarray:
            own = Uncertainty(fitted, some_rows(designs, rows))
            own.large = uncertainty.large
            return own.expectation(kind, argument, 0.02 * tail)

        mean, error = uncertainty.describe(quantity, level)[:2]
        typical = evaluate(fitted.layout, "variance", uncertainty.centre)
        sd = np.sqrt(uncertainty.expectation("variance", 0.0, 0.01 * typical) + error**2)
        ends = [
            tail_point(average, fitted.layout, uncertainty.centre, tail, s, _SETTLED)
            for s in (-1, 1)
        ]
        moments = quantity.shift + quantity.unit * mean, quantity.unit * sd
        return _whole(np.column_stack([*moments, *map(specification.from_working, ends)]))

    return scene.labelled(scene.table(COLUMNS, scene.alike(describe)))


def predictive(scene: Scene, at: Any, what: str, level: float) -> pd.DataFrame:
    """The density or a tail probability at each value, averaged over the rows."""
    check_names("quantity", [what], ("density", "cdf", "exceedance"))
    fitted, specification = scene.fitted, scene.fitted.specification
    values = np.array([number("at", value) for value in np.ravel(np.array(at, object))])
    if not len(scene.frame):
        raise DataError("The data have no complete rows.")
    uncertainty = Uncertainty(fitted, fitted.distinct(scene.code(scene.frame)))
    weights, table = np.full(uncertainty.rows, 1 / uncertainty.rows), np.empty((len(values), 4))
    for row, value in zip(table, values, strict=True):
        quantity = Quantity.named(specification, "exceedance", threshold=value)
        if what != "exceedance":
            quantity = replace(quantity, kind=what)
        row[:] = intervals.describe(uncertainty.total(quantity, weights)[None], level)[:, 0]
        if not fitted.bayesian and fitted.settled(uncertainty.designs).all():
            row[0] = weights @ uncertainty.at_centre(quantity)
    table /= specification.width if what == "density" else 1
    return pd.DataFrame(table, pd.Index(values, name=specification.response.text), COLUMNS)
