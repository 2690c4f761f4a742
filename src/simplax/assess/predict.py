"""Predictions with intervals, from posterior draws or by the delta method."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from simplax import runtime
from simplax.diagnostics import sorted_quantile
from simplax.errors import check_names
from simplax.families.links import IDENTITY
from simplax.formula import checks, frames
from simplax.formula.coder import Coder
from simplax.model.layout import Design, Layout
from simplax.outcomes import wald_interval
from simplax.programs import Program

COLUMNS = ["estimate", "sd", "lower", "upper"]
_ELEMENTS = 2**15
"""Compiled code sees this many rows times draws at once, so it serves inputs of any size."""


@Program
def _quantity(predictors: Array, layout: Layout, what: str, slopes: bool) -> Array:
    """`what` at each column of predictors, followed if asked by its derivative in each."""

    def value(at: Array) -> Array:
        # A constant is reported on its own scale, as if its link were the identity.
        coordinates = {
            part.parameter: part.parameter.scale.coordinate(
                IDENTITY if part.constant else part.link, eta
            )
            for part, eta in zip(layout.parts, at, strict=True)
        }
        if what == "mean":
            return layout.family.mean(*coordinates.values())
        return next(p.scale.link.inverse(c) for p, c in coordinates.items() if p.name == what)

    if not slopes:
        return value(predictors)[None]
    result, push = jax.linearize(value, predictors)
    units = jnp.eye(len(predictors))[..., None] * jnp.ones_like(predictors)
    return jnp.vstack([result, jax.vmap(push)(units)])


def _evaluate(layout: Layout, what: str, predictors: np.ndarray, slopes: bool) -> np.ndarray:
    flat = predictors.reshape(len(predictors), -1)
    size = flat.shape[1]
    padded = np.pad(flat, ((0, 0), (0, -size % _ELEMENTS)), mode="edge")
    pieces = np.split(padded, padded.shape[1] // _ELEMENTS, axis=1)
    results = [_quantity(piece, layout=layout, what=what, slopes=slopes) for piece in pieces]
    return np.concatenate(results, axis=1)[:, :size].reshape(-1, *predictors.shape[1:])


def _predictors(layout: Layout, designs: Sequence[Design], values: np.ndarray) -> np.ndarray:
    """An array of shape (parts, rows, draws)."""
    shape = designs[0].columns.shape[1], values.shape[1]
    numbers: Any = values
    return np.stack([np.broadcast_to(eta, shape) for eta in layout.predictors(designs, numbers)])


def _from_draws(
    layout: Layout, designs: Sequence[Design], what: str, level: float, draws: np.ndarray
) -> np.ndarray:
    values = draws.reshape(len(draws), -1)
    step = max(1, 8 * _ELEMENTS // values.shape[1])

    def some_rows(first: int) -> np.ndarray:
        own = runtime.take(designs, (..., slice(first, first + step)))
        (found,) = _evaluate(layout, what, _predictors(layout, own, values), slopes=False)
        found.sort(axis=1)
        ends = (sorted_quantile(found, p) for p in ((1 - level) / 2, (1 + level) / 2))
        return np.array([found.mean(axis=1), found.std(axis=1, ddof=1), *ends])

    firsts = list(range(0, designs[0].columns.shape[1], step))
    return np.concatenate(list(runtime.parallel(some_rows, firsts)), axis=1)


def _by_delta_method(
    layout: Layout,
    designs: Sequence[Design],
    what: str,
    level: float,
    estimate: np.ndarray,
    covariance: np.ndarray,
) -> np.ndarray:
    predictors = _predictors(layout, designs, estimate[:, None])[..., 0]
    value, *slopes = _evaluate(layout, what, predictors, slopes=True)
    gradient = np.concatenate([d.columns * slope for d, slope in zip(designs, slopes, strict=True)])
    sd = np.sqrt(np.maximum(((covariance @ gradient) * gradient).sum(axis=0), 0))
    scales = {part.parameter.name: part.parameter.scale for part in layout.parts}
    return np.array([value, sd, *wald_interval(value, sd, scales.get(what, scales["mu"]), level)])


def predict(
    coder: Coder,
    table: frames.Table,
    what: str,
    level: float,
    values: np.ndarray,
    covariance: np.ndarray | None,
) -> pd.DataFrame:
    """Predict from posterior draws, or from an estimate with its covariance."""
    specification = coder.specification
    check_names("quantity to predict", [what], ["mean", *coder.terms])
    frame = frames.select(table, specification.covariates)
    absent = checks.missing_values(frame)
    complete = frames.plain(frame[~absent.rows], specification.labels)
    checks.require_none([] if specification.missing == "drop" else [absent])
    checks.require_none(checks.covariate_faults(specification, complete))

    result = np.full((len(COLUMNS), len(frame)), np.nan)
    if len(complete):
        arguments = coder.layout, coder.designs(complete), what, level, values
        found = (
            _from_draws(*arguments)
            if covariance is None
            else _by_delta_method(*arguments, covariance)
        )
        if what == "mean":
            found = found * specification.width + specification.bounds[0] * np.array(
                [[1], [0], [1], [1]]
            )
        result[:, ~absent.rows] = found
    return pd.DataFrame(result.T, index=frame.index, columns=COLUMNS)
