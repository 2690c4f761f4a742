"""Predictions: a quantity with its interval, or the range of a new response."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtri

from simplax.assess.fitted import Designs, Fitted, some_rows
from simplax.assess.propagation import Spread
from simplax.assess.quantities import Quantity, evaluate
from simplax.formula import frames

COLUMNS = ["estimate", "sd", "lower", "upper"]
_SETTLED = 1e-4
"""A predictive quantile is found once its probability is this close, as a normal score."""


def on_response_scale(quantity: Quantity, columns: np.ndarray) -> np.ndarray:
    return columns * quantity.unit + quantity.shift * np.array([[1], [0], [1], [1]])


def _whole(table: Float[np.ndarray, "rows 4"]) -> np.ndarray:
    """A row that some draws put outside a parameter's range has no interval either."""
    table[np.isnan(table[:, 0])] = np.nan
    return table


def predict(fitted: Fitted, table: frames.Table, quantity: Quantity, level: float) -> pd.DataFrame:
    def describe(designs: Designs) -> np.ndarray:
        found = Spread(fitted, designs).describe(quantity, level)
        return _whole(on_response_scale(quantity, found).T)

    return fitted.for_rows(table, COLUMNS, describe)


def predict_response(fitted: Fitted, table: frames.Table, level: float) -> pd.DataFrame:
    """The mean, sd and equal-tailed interval of a new response, the coefficients integrated out."""
    specification = fitted.specification
    quantity = Quantity.named(specification, "mean")

    def describe(designs: Designs) -> np.ndarray:
        spread = Spread(fitted, designs)
        mean, error = spread.describe(quantity, level)[:2]
        typical = evaluate(fitted.layout, "variance", spread.centre)
        sd = np.sqrt(spread.expectation("variance", 0.0, 0.01 * typical) + error**2)
        ends = [_predictive_end(spread, (1 - level) / 2, side) for side in (-1, 1)]
        moments = quantity.shift + quantity.unit * mean, quantity.unit * sd
        return _whole(np.column_stack([*moments, *map(specification.from_working, ends)]))

    return fitted.for_rows(table, COLUMNS, describe)


def _predictive_end(spread: Spread, tail: float, side: int) -> Float[np.ndarray, " rows"]:
    """The working response beyond which the predictive law leaves `tail`, on side -1 or 1."""
    from scipy.optimize.elementwise import bracket_root, find_root

    fitted, layout = spread.fitted, spread.layout
    result = np.full(spread.rows, np.nan)
    if layout.family.masses:
        masses = [spread.expectation("mass", end * np.inf, 0.01 * tail) for end in (side, -side)]
        result[masses[0] >= tail] = side * np.inf
        result[masses[1] >= 1 - tail] = -side * np.inf
    rows = np.flatnonzero(np.isnan(result) & np.isfinite(spread.centre).all(axis=0))

    def excess(
        step: np.ndarray, start: np.ndarray, unit: np.ndarray, row: np.ndarray
    ) -> np.ndarray:
        own = Spread(fitted, some_rows(spread.designs, row.astype(int)))
        own.large = spread.large
        found = own.expectation("cdf" if side < 0 else "sf", start + step * unit, 0.02 * tail)
        return ndtri(np.clip(found, 1e-300, 1 - 1e-16)) - ndtri(tail)

    if not len(rows):
        return result
    # The interior's own quantiles at the centre set the start and the scale of the search.
    interior = layout.interior
    centre = spread.centre[: len(interior.parts), rows]
    start, beyond = (
        evaluate(interior, "icdf", centre, (side > 0) - side * share) for share in (tail, tail / 2)
    )
    arguments = start, beyond - start, rows
    bracket = bracket_root(excess, -0.02, 0.3, args=arguments, maxiter=60).bracket
    found = find_root(excess, bracket, args=arguments, tolerances={"fatol": _SETTLED})
    result[rows] = np.where(found.success, start + found.x * (beyond - start), np.nan)
    return result
