"""Laws that are averages of the family's: over group effects, or over draws."""

import functools
import itertools
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float
from scipy.special import expit, ndtri

from simplax.assess.quantities import evaluate
from simplax.model.layout import Layout

_REACH, _FIRST_STEP, _MOST_NODES = 6.5, 1.5, 20_000
_SETTLED = 1e-3
"""Halving the trapezoid rule's step about squares its error, so this change leaves far less."""


class Average(Protocol):
    def __call__(self, kind: str, argument: Any, items: np.ndarray, /) -> np.ndarray:
        """A method of the family, averaged in each of some items."""


def tail_point(
    average: Average, layout: Layout, centre: np.ndarray, tail: float, side: int, tolerance: float
) -> Float[np.ndarray, " items"]:
    """The working response beyond which each average law leaves `tail`, on side -1 or 1.

    `centre` holds typical predictors. `tolerance` is on the probability, as a normal score.
    """
    from scipy.optimize.elementwise import bracket_root, find_root

    result, items = np.full(centre.shape[1], np.nan), np.arange(centre.shape[1])
    if layout.family.masses:
        masses = [average("mass", end * np.inf, items) for end in (side, -side)]
        result[masses[0] >= tail] = side * np.inf
        result[masses[1] >= 1 - tail] = -side * np.inf
    items = items[np.isnan(result) & np.isfinite(centre).all(axis=0)]
    if not len(items):
        return result

    def excess(
        step: np.ndarray, start: np.ndarray, unit: np.ndarray, own: np.ndarray
    ) -> np.ndarray:
        found = average("cdf" if side < 0 else "sf", start + step * unit, own.astype(int))
        return ndtri(np.clip(found, 1e-300, 1 - 1e-16)) - ndtri(tail)

    # The interior's own quantiles at the centre set the start and the scale of the search.
    inner = centre[layout.interior_parts][:, items]
    start, beyond = (
        evaluate(layout.interior, "icdf", inner, (side > 0) - side * share)
        for share in (tail, tail / 2)
    )
    arguments = start, beyond - start, items
    bracket = bracket_root(excess, -0.02, 0.3, args=arguments, maxiter=60).bracket
    found = find_root(excess, bracket, args=arguments, tolerances={"fatol": tolerance})
    result[items] = np.where(found.success, start + found.x * (beyond - start), np.nan)
    return result


@functools.cache
def _grid(dimension: int, halvings: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that a halving adds to the trapezoid rule, and the normal density at them."""
    step = _FIRST_STEP / 2**halvings
    line = range(-int(_REACH / step), int(_REACH / step) + 1)
    places = np.array(list(itertools.product(line, repeat=dimension)))
    square = (places**2).sum(axis=1) * step**2
    new = (square <= _REACH**2) & ((places % 2).any(axis=1) | (halvings == 0))
    return places[new] * step, np.exp(-square[new] / 2)


class Population:
    """The law of the response when each predictor is normal around its centre.

    The trapezoid rule is refined for each item until it settles, as the effects may be far wider
    than the noise. Arrays are (parts, items).
    """

    def __init__(self, layout: Layout, centre: np.ndarray, sd: np.ndarray) -> None:
        self.layout, self.centre, self.sd = layout, centre, sd
        self.varying = sorted({term.part for term in layout.terms})

    def _integrate(self, function: Any, items: np.ndarray) -> np.ndarray:
        """`function` takes predictors, and the places among `items` that they belong to."""
        total, result = np.zeros((2, len(items)))
        open_, mass = np.arange(len(items)), 0.0
        for halvings in itertools.count():
            nodes, weights = _grid(len(self.varying), halvings)
            centre, sd = self.centre[:, None, items[open_]], self.sd[:, None, items[open_]]
            step = max(1, 2**17 // len(open_))
            for first in range(0, len(nodes), step):
                shift = np.zeros((len(centre), len(nodes[first : first + step]), 1))
                shift[self.varying, :, 0] = nodes[first : first + step].T
                total[open_] += weights[first : first + step] @ function(centre + sd * shift, open_)
            mass += weights.sum()
            before, result[open_] = result[open_], total[open_] / mass
            scale = np.abs(result[open_]) + 1e-12
            if halvings:
                open_ = open_[np.abs(result[open_] - before) > _SETTLED * scale]
            if not len(open_) or len(nodes) << len(self.varying) > _MOST_NODES:
                break
        return result

    def _average(self, kind: str, argument: Any, items: np.ndarray) -> np.ndarray:
        argument = np.broadcast_to(argument, len(items))
        return self._integrate(
            lambda at, own: evaluate(self.layout, kind, at, argument[own]), items
        )

    def evaluate(self, kind: str, argument: np.ndarray) -> Float[np.ndarray, " items"]:
        layout, items = self.layout, np.arange(self.centre.shape[1])
        if kind == "variance":
            mean = self._average("mean", 0.0, items)
            return self._integrate(
                lambda at, own: (
                    evaluate(layout, kind, at) + (evaluate(layout, "mean", at) - mean[own]) ** 2
                ),
                items,
            )
        if kind == "quantile":
            p = float(argument[0])
            found = tail_point(
                self._average, layout, self.centre, min(p, 1 - p), 1 if p > 0.5 else -1, 1e-9
            )
            return expit(found) if layout.family.bounded else found
        return self._average(kind, argument, items)
