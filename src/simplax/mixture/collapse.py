"""Tied values, onto which a component can shrink until its density is infinite."""

import numpy as np
from scipy.special import pdtrc

COLLAPSE = "a component collapses onto tied values"
_NEIGHBOURS = 5
_CHANCE = 1e-4


def spike(working: np.ndarray) -> tuple[float, int] | None:
    """A response and its count, if it is tied far more often than rounding ties its neighbours."""
    values, counts = np.unique(working[np.isfinite(working)], return_counts=True)
    if counts.max(initial=0) < 5 or len(values) < 2:
        return None
    window = np.ones(2 * _NEIGHBOURS + 1)
    window[_NEIGHBOURS] = 0
    sums, sizes = (
        np.convolve(own, window)[_NEIGHBOURS:-_NEIGHBOURS] for own in (counts, np.ones(len(counts)))
    )
    # Coarse rounding puts a whole peak of the density into a few values, so the nearest count too.
    padded = np.pad(counts, 1)
    usual = np.maximum(sums / sizes, np.maximum(padded[2:], padded[:-2]))
    chances = np.where(counts > 2 * usual, pdtrc(counts - 1, usual), 1)
    top = chances.argmin()
    return (values[top], counts[top]) if chances[top] * len(values) < _CHANCE else None
