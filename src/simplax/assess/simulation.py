"""Draws of the coefficients from their priors, and of new responses."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from simplax import intervals, runtime
from simplax.assess import quantities
from simplax.assess.fitted import Designs, Fitted, by_scale, predictors, some_rows
from simplax.assess.propagation import row_blocks
from simplax.errors import DataError, ModelError, listed, whole_number
from simplax.formula import frames
from simplax.formula.coder import Coder
from simplax.model.layout import Layout
from simplax.model.regression import Regression
from simplax.outcomes import Outcomes

MAX_CELLS = 2**28
"""The most rows times draws in one table of simulated responses: 2 GB."""
_SHARE_DRAWS = 2**15


def check_size(draws: int, rows: int) -> int:
    if whole_number("draws", draws, 1) * rows > MAX_CELLS:
        raise ModelError(
            f"{draws:,} draws of {rows:,} rows are more than the limit of {MAX_CELLS:,} values. "
            "Ask for fewer draws."
        )
    return int(draws)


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
    """Evenly spaced posterior draws, or the MLE again and again."""
    if not fitted.bayesian:
        return fitted.centre[:, None].repeat(count, axis=1)
    return fitted.draws[:, np.arange(count) * fitted.draws.shape[1] // count]


def replicates(fitted: Fitted, draws: int, stream: runtime.Streams) -> np.ndarray:
    """`responses` for the fitted rows."""
    return responses(fitted.layout, fitted.designs, fitted_coefficients(fitted, draws), stream)


def simulate(fitted: Fitted, table: frames.Table, draws: int, seed: int | None) -> pd.DataFrame:
    def draw(designs: Designs) -> np.ndarray:
        coefficients, stream = fitted_coefficients(fitted, draws), fitted.stream(seed, "simulate")
        return fitted.specification.as_column(
            responses(fitted.layout, designs, coefficients, stream)
        )

    count = check_size(draws, len(fitted.new_rows(table)[2]))
    return fitted.for_rows(table, pd.RangeIndex(count, name="draw"), draw)


def _independent(
    coder: Coder, target: Regression, places: Sequence[int], count: int, stream: runtime.Streams
) -> np.ndarray:
    """Coefficients from their own priors. A default intercept is still that of centred columns."""
    result, rng = np.zeros((len(places), count)), generator(stream)
    mean, sd = np.array(target.defaults) / target.coding.scale
    for row, place in zip(result, places, strict=True):
        name, scale = coder.names[place], coder.layout.scales[place]
        if prior := coder.specification.priors.get(name):
            row[:] = intervals.to_line(scale, prior.draw(scale, count, stream))
        else:
            row[:] = rng.normal(mean[place], sd[place], count)
    return result


def _admitted(coder: Coder, coefficients: np.ndarray) -> np.ndarray:
    """Which draws of the coupled constants, one in each row, the family allows."""
    family = coder.layout.family
    scales = [coder.layout.scales[coder.names.index(name)] for name in family.coupled]
    values = map(intervals.from_line, scales, coefficients)
    return np.broadcast_to(family.admits(*values), coefficients.shape[1])


def admitted_share(coder: Coder, targets: Regression, streams: runtime.Streams) -> np.ndarray:
    """For each target, the prior probability that the family allows, and its Monte Carlo error."""
    places = [coder.names.index(name) for name in coder.layout.family.coupled]

    def one(number: int) -> float:
        own = runtime.take(targets, number), places, _SHARE_DRAWS, streams[number : number + 1]
        return float(_admitted(coder, _independent(coder, *own)).mean())

    share = np.array(list(runtime.parallel(one, list(range(len(streams))))))
    return np.array([share, np.sqrt(share * (1 - share) / _SHARE_DRAWS)])


def _prior_coefficients(
    coder: Coder, target: Regression, count: int, stream: runtime.Streams
) -> Float[np.ndarray, "dimension count"]:
    """Draws from the prior of one target, which has no axis of replicates."""
    layout = coder.layout
    result = _independent(coder, target, range(layout.dimension), count, stream)
    if places := [coder.names.index(name) for name in layout.family.coupled]:
        own = runtime.streams(stream, "coupled")
        pairs = _independent(coder, target, places, 100 * max(count, 300), own)
        kept = pairs[:, _admitted(coder, pairs)]
        if kept.shape[1] < count:
            raise ModelError(
                f"The priors for {listed(layout.family.coupled)} hardly ever leave the interior "
                "any probability. Choose others."
            )
        result[places] = kept[:, :count]
    for part, where in zip(layout.parts, layout.slices, strict=True):
        if part.intercept and coder.names[where.start] not in coder.specification.priors:
            result[where.start] -= np.asarray(target.coding.centre)[where] @ result[where]
    return result


def prior_predictive(outcomes: Outcomes, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Parameters from one data set's priors, and working responses. Draws are the last axis."""
    datasets, coder, stream = outcomes.datasets, outcomes.coder, outcomes.streams
    if datasets.reason[0]:
        raise DataError(datasets.message[0])
    count = check_size(draws, len(datasets.working))
    _, targets, dependent = next(outcomes.targets(np.zeros(1, int)))
    if dependent.any():
        raise DataError(datasets.explain_dependence(0, int(dependent[0].argmax())))
    coefficients = _prior_coefficients(coder, runtime.take(targets, 0), count, stream)
    working = responses(coder.layout, datasets.designs, coefficients, stream)
    return by_scale(intervals.from_line, coder.layout, coefficients), working
