"""Intervals from standard errors or from draws, in NumPy."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float
from scipy.special import expit, logit, ndtri

from simplax.diagnostics import sorted_quantile
from simplax.families.links import CORRELATION, POSITIVE

Ends = tuple[np.ndarray, np.ndarray]


def _between(low: float, high: float) -> tuple[Callable[..., np.ndarray], ...]:
    return (
        lambda value: np.log((value - low) / (high - value)),
        lambda line: high - (high - low) * expit(-line),
        lambda value: 1 / (value - low) + 1 / (high - value),
    )


def _beyond(end: float, sign: int) -> tuple[Callable[..., np.ndarray], ...]:
    return (
        lambda value: sign * np.log(sign * (value - end)),
        lambda line: end + sign * np.exp(sign * line),
        lambda value: sign / (value - end),
    )


class Range(Protocol):
    @property
    def lower(self) -> float: ...

    @property
    def upper(self) -> float: ...


_USUAL: dict[tuple[float, float], tuple[Callable[..., np.ndarray], ...]] = {
    (-math.inf, math.inf): (np.asarray, np.asarray, np.ones_like),
    (0, math.inf): (np.log, np.exp, np.reciprocal),
    (0, 1): (logit, expit, lambda value: 1 / (value * (1 - value))),
}


def _maps(scale: Range) -> tuple[Callable[..., np.ndarray], ...]:
    """To the line, from it, and the slope of the first."""
    low, high = scale.lower, scale.upper
    if scale == CORRELATION:
        return np.arctanh, np.tanh, lambda value: 1 / (1 - value**2)
    if (low, high) in _USUAL:
        return _USUAL[low, high]
    if math.isfinite(high - low):
        return _between(low, high)
    return _beyond(low, 1) if math.isfinite(low) else _beyond(high, -1)


@np.errstate(all="ignore")
def to_line(scale: Range, value: np.ndarray) -> np.ndarray:
    """A scale's own link, on the host."""
    return _maps(scale)[0](value)


@np.errstate(all="ignore")
def from_line(scale: Range, line: np.ndarray) -> np.ndarray:
    return _maps(scale)[1](line)


@np.errstate(all="ignore")
def line_slope(scale: Range, value: np.ndarray) -> np.ndarray:
    """The derivative of `to_line`."""
    return _maps(scale)[2](value)


@np.errstate(all="ignore")
def wald(estimate: np.ndarray, sd: np.ndarray, scale: Range, level: float) -> Ends:
    """The Wald interval on the unconstrained scale, mapped back."""
    margin = ndtri((1 + level) / 2) * sd * line_slope(scale, estimate)
    ends = from_line(scale, to_line(scale, estimate) + np.array([-margin, margin]))
    # An estimate that has rounded to the end of its range has no place on the line.
    lower, upper = np.where((sd == 0) | np.isinf(margin), estimate, ends)
    if scale == POSITIVE:
        # A group sd of 0 is a smooth maximum in the sd itself, so the interval is formed there.
        edge = (estimate == 0) & (sd > 0)
        lower, upper = np.where(edge, 0, lower), np.where(edge, ndtri((1 + level) / 2) * sd, upper)
    return lower, upper


def wald_each(estimate: np.ndarray, sd: np.ndarray, scales: Iterable[Range], level: float) -> Any:
    """The lower and the upper ends, where the last axis has a scale for each parameter."""
    ends = [wald(estimate[..., k], sd[..., k], scale, level) for k, scale in enumerate(scales)]
    return np.moveaxis(np.array(ends), 0, -1)


def equal_tailed(ordered: Float[np.ndarray, "sets draws"], level: float) -> Ends:
    return sorted_quantile(ordered, (1 - level) / 2), sorted_quantile(ordered, (1 + level) / 2)


def highest_density(ordered: Float[np.ndarray, "sets draws"], level: float) -> Ends:
    """The shortest window that holds `level` of each row's sorted draws."""
    count = ordered.shape[1]
    span = min(math.floor(level * count), count - 1)
    first = (ordered[:, span:] - ordered[:, : count - span]).argmin(axis=1)
    rows = np.arange(len(ordered))
    return ordered[rows, first], ordered[rows, first + span]


def of_draws(draws: Float[np.ndarray, "sets *draws"], level: float, hpd: bool) -> Ends:
    ordered = np.sort(draws.reshape(len(draws), -1), axis=1)
    return (highest_density if hpd else equal_tailed)(ordered, level)


def describe(draws: Float[np.ndarray, "sets draws"], level: float) -> Float[np.ndarray, "4 sets"]:
    """The mean, the sd and the equal-tailed interval of each row."""
    ordered = np.sort(draws, axis=1)
    mean, ends = ordered.mean(axis=1), equal_tailed(ordered, level)
    ordered -= mean[:, None]
    return np.array([mean, np.sqrt(np.vecdot(ordered, ordered) / (draws.shape[1] - 1)), *ends])
