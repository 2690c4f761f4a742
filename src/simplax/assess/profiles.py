"""Profile likelihoods of a fit's parameters: the ends of their intervals, and whole curves."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from simplax import runtime
from simplax.assess.fitted import Fitted
from simplax.families.links import CORRELATION
from simplax.inference.profile import Crossings, Requests, profile
from simplax.model.layout import Layout

_ROOTS = np.linspace(0.3, 3.3, 11)
_LONG = 2**13
"""With more rows each point is costly, and every third root is enough to draw the curve."""


def _profile(targets: Any, places: np.ndarray, roots: np.ndarray, tolerance: float) -> Crossings:
    layout = targets.layout
    scales = [layout.scales[place] for place in places]
    lower, upper = np.array([(scale.lower, scale.upper) for scale in scales]).T
    is_correlation = np.array([scale == CORRELATION for scale in scales])
    is_sd = (places >= len(layout.owners)) & ~is_correlation
    # A correlation is pulled past its end, which is how it gets there.
    limit = np.sign(roots) * np.select([is_correlation, is_sd & (roots < 0)], [1.5, 0], np.inf)
    found = profile(targets, Requests(places, roots, limit, 0.05 * is_correlation), tolerance)
    return found._replace(value=np.clip(found.value, lower, upper))


def correlations_of(layout: Layout) -> dict[int, np.ndarray]:
    """The place of each correlation, and those of its two sds."""
    return {
        place: where.start + np.array(pair)
        for term, where in zip(layout.terms, layout.term_slices, strict=True)
        for place, pair in enumerate(term.pairs, where.start + term.size)
    }


def ends(targets: Any, level: float) -> np.ndarray:
    """As (2, data sets, parameters)."""
    size, correlations = targets.layout.dimension, correlations_of(targets.layout)
    found = np.empty((2, runtime.batch_size(targets), size))

    def search(own: Any, places: np.ndarray) -> np.ndarray:
        roots = ndtri((1 + level) / 2) * np.repeat([-1, 1], len(places))
        return np.array(np.split(_profile(own, np.tile(places, 2), roots, 1e-6).value, 2, axis=1))

    others = np.setdiff1d(np.arange(size), np.array([*correlations], int))
    found[..., others] = search(targets, others)
    for place, sds in correlations.items():
        # If an sd may be 0, then its correlations may be anything.
        found[..., place] = [[-1], [1]]
        if (held := (found[0][:, sds] != 0).all(axis=1)).any():
            found[:, held, place] = search(runtime.take(targets, held), np.array([place]))[..., 0]
    return found


def curves(fitted: Fitted, names: list[str]) -> pd.DataFrame:
    """Each parameter's profile deviance, out to where a 99.9% interval ends."""
    fitted.require(False, "A profile likelihood")
    places = np.array([fitted.coder.names.index(name) for name in names], int)
    correlations, reach = correlations_of(fitted.layout), np.full(len(places), np.inf)
    for row in np.flatnonzero(np.isin(places, [*correlations])):
        # A correlation can cost no more than it does to set one of its sds to 0.
        found = _profile(fitted.target, correlations[places[row]], -_ROOTS[[-1, -1]], 0.15)
        reach[row] = np.where(found.value == 0, np.abs(found.root), np.inf).min()
    roots = np.outer([-1, 1], _ROOTS[1::3] if len(fitted.working) > _LONG else _ROOTS).ravel()
    value, root = np.full((2, len(places), len(roots)), np.nan)
    rows, steps = np.nonzero(np.abs(roots) < reach[:, None])
    if len(rows):
        found = _profile(fitted.target, places[rows], roots[steps], 0.15)
        value[rows, steps], root[rows, steps] = found.value[0], found.root[0]
    void = np.isnan(fitted.estimate[places])
    value[void, :2], root[void, :2] = (-1, 1), 0
    tables = [
        pd.DataFrame(
            {
                "parameter": name,
                "value": [*value[row], fitted.estimate[place]],
                "deviance": [*root[row] ** 2, 0],
            }
        ).sort_values("value")
        for row, (name, place) in enumerate(zip(names, places, strict=True))
    ]
    return pd.concat(tables).dropna().drop_duplicates(["parameter", "value"], ignore_index=True)
