"""Draws of the coefficients from their priors, and of new responses."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from simplax import runtime
from simplax.assess import quantities
from simplax.assess.fitted import Designs, Fitted, Scene, check_size, predictors, some_rows
from simplax.assess.propagation import row_blocks
from simplax.model.layout import Layout


def generator(stream: runtime.Streams) -> np.random.Generator:
    return np.random.default_rng(stream.item())


def responses(
    layout: Layout, designs: Designs, coefficients: np.ndarray, stream: runtime.Streams
) -> Float[np.ndarray, "rows draws"]:
    """A new data set for each column of coefficients, on the working scale."""
    result = np.empty((designs[0].columns.shape[1], coefficients.shape[1]))

    def block(rows: slice) -> None:
        at = predictors(layout, some_rows(designs, rows), coefficients)
        result[rows] = quantities.sample(layout, at, runtime.streams(stream, "rows", rows.start))

    list(runtime.parallel(block, row_blocks(*result.shape)))
    return result


def fitted_coefficients(fitted: Fitted, count: int) -> Float[np.ndarray, "dimension count"]:
    """Evenly spaced posterior draws, or the MLE again and again. Group effects always vary."""
    if fitted.simple and not fitted.bayesian:
        return fitted.centre[:, None].repeat(count, axis=1)
    return fitted.spaced_draws(count)


def replicates(fitted: Fitted, draws: int, stream: runtime.Streams) -> np.ndarray:
    """`responses` for the fitted rows."""
    return responses(fitted.layout, fitted.designs, fitted_coefficients(fitted, draws), stream)


def simulate(scene: Scene, draws: int, seed: int | None) -> pd.DataFrame:
    fitted, count = scene.fitted, check_size(draws, len(scene.index))

    def draw(designs: Designs) -> np.ndarray:
        coefficients, stream = fitted_coefficients(fitted, count), fitted.stream(seed, "simulate")
        return fitted.specification.as_column(
            responses(fitted.layout, designs, coefficients, stream)
        )

    return scene.table(pd.RangeIndex(count, name="draw"), draw)
