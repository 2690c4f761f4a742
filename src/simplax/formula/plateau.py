"""Whether a fitted growth curve has been seen to level off."""

import numpy as np
from scipy.special import ndtri

from simplax import intervals
from simplax.model.layout import Design, Layout

UNBOUNDED = "the data do not bound the asymptote"
_LOOSE, _FAR = 0.35, 4.0
"""The sd of a log asymptote that is not known to a factor of 2, and one's ratio to the data."""


@np.errstate(all="ignore")
def is_unbounded(
    layout: Layout,
    designs: tuple[Design, ...],
    y: np.ndarray,
    estimate: np.ndarray,
    covariance: np.ndarray,
) -> bool:
    """Whether, in some row, the inflection may lie past the data and the asymptote is loose.

    `estimate` and `covariance` are of the coefficients, each constant on the real line.
    """
    found = []
    for part in (0, 2):
        columns, where = np.asarray(designs[part].columns), layout.slices[part]
        variance = (covariance[where, where] @ columns * columns).sum(axis=0)
        found.append((estimate[where] @ columns + designs[part].shift, np.sqrt(np.abs(variance))))
    (top, top_sd), (turn, turn_sd) = found
    if layout.parts[0].canonical:
        top = intervals.from_line(layout.parts[0].parameter.scale, top)
    else:
        top_sd = top_sd / top
    late = turn + ndtri(0.9) * np.nan_to_num(turn_sd) > np.max(designs[-1].shift)
    return bool((late & (~(top_sd < _LOOSE) | (top > _FAR * y.max()))).any())
