"""Edges that the engines cannot see or name, as they show only beside the data and the model."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from simplax import intervals, runtime
from simplax.curves import Sigmoid
from simplax.errors import USABLE, Status
from simplax.formula.coder import Coder
from simplax.formula.datasets import Datasets
from simplax.inference import Maxima
from simplax.mixture import collapse
from simplax.model.layout import Design, Layout

UNBOUNDED = "the data do not bound the asymptote"
_LOOSE, _FAR = 0.35, 4.0
"""The sd of a log asymptote that is not known to a factor of 2, and one's ratio to the data."""


class Findings(NamedTuple):
    """Arrays with a row for each data set. The first three are changed in place."""

    status: np.ndarray
    reason: np.ndarray
    message: np.ndarray
    estimate: np.ndarray
    covariance: np.ndarray
    draws: np.ndarray

    @property
    def estimated(self) -> list[int]:
        return np.flatnonzero(~np.isnan(self.estimate).all(axis=1)).tolist()

    def blame(self, number: int, reason: str) -> None:
        """Chains that have not converged are of no use, whatever the cause."""
        if self.draws[number] is None or self.status[number] != Status.UNCONVERGED:
            self.status[number] = Status.BOUNDARY
        self.reason[number] = reason


def mark(datasets: Datasets, found: Findings, with_priors: bool) -> None:
    _absent_masses(datasets, found)
    _empty_levels(datasets, found)
    _collapses(datasets, found, with_priors)
    _open_curves(datasets, found, with_priors)


def _absent_masses(datasets: Datasets, found: Findings) -> None:
    specification = datasets.coder.specification
    for bound, name in specification.family.masses.items():
        absent = datasets.total(datasets.working == (2 * bound - 1) * np.inf) == 0
        marked = absent & np.isin(found.status.astype(str), USABLE)
        found.status[marked] = Status.BOUNDARY
        found.reason[marked] = (
            f"no response equals {specification.bounds[bound]:g}, so the data push {name} to "
            "the end of its range"
        )


def _empty_levels(datasets: Datasets, found: Findings) -> None:
    for column, levels in datasets.coder.specification.active.items():
        for level, rows in zip(levels, np.asarray(datasets.designs[-1].columns), strict=True):
            empty = (found.status == Status.UNIDENTIFIED) & (datasets.total(rows) == 0)
            found.message[empty] = f"no row has {column} = {level}, which active lists"


def _collapses(datasets: Datasets, found: Findings, with_priors: bool) -> None:
    """A spike of ties outweighs any proper fit, unless the spread is shared or has a prior."""
    coder = datasets.coder
    if coder.components is None:
        return
    found.status[found.reason == collapse.COLLAPSE] = Status.BOUNDARY
    layout = coder.components.layout
    spread = layout.stated.slices[1].start
    held = with_priors and coder.stated_names[spread] not in coder.defaulted
    if held or layout.size == 1 or layout.shared[spread]:
        return
    for number in found.estimated:
        if spike := collapse.spike(datasets.working[datasets.rows(number)]):
            value = coder.specification.from_working(np.array(spike[0]))
            found.blame(number, collapse.COLLAPSE)
            found.message[number] = f"{collapse.COLLAPSE}: {spike[1]} responses equal {value:g}"


def _open_curves(datasets: Datasets, found: Findings, with_priors: bool) -> None:
    """A user's prior may bound an asymptote where the data do not."""
    coder, layout = datasets.coder, datasets.coder.layout
    if not isinstance(coder.specification.curve, Sigmoid):
        return
    if with_priors and coder.names[0] not in coder.defaulted:
        return
    scales = layout.scales[: layout.slices[2].stop]
    for number in found.estimated:
        sampled, rows = found.draws[number] is not None, datasets.rows(number)
        values = (found.draws if sampled else found.estimate)[number][: len(scales)]
        lines = np.vstack([*map(intervals.to_line, scales, values, strict=True)])
        if sampled:
            covariance = np.cov(lines)
        else:
            slopes = np.array([*map(intervals.line_slope, scales, values, strict=True)])
            own = found.covariance[number, : len(scales), : len(scales)]
            covariance = own * np.outer(slopes, slopes)
        designs, highest = runtime.take(datasets.designs, (..., rows)), datasets.working[rows].max()
        if _is_unbounded(layout, designs, highest, lines.mean(axis=1), covariance):
            found.blame(number, UNBOUNDED)


@np.errstate(all="ignore")
def _is_unbounded(
    layout: Layout,
    designs: tuple[Design, ...],
    highest: float,
    coefficients: np.ndarray,
    covariance: np.ndarray,
) -> bool:
    """Whether, in some row, the inflection may lie past the data and the asymptote is loose."""

    def predictor(part: int) -> tuple[np.ndarray, np.ndarray]:
        columns, where = np.asarray(designs[part].columns), layout.slices[part]
        variance = (covariance[where, where] @ columns * columns).sum(axis=0)
        return coefficients[where] @ columns + designs[part].shift, np.sqrt(np.abs(variance))

    (top, top_sd), (turn, turn_sd) = predictor(0), predictor(2)
    power = {"identity": 1, "sqrt": 2}.get(layout.parts[0].link.name)
    top, top_sd = (top**power, power * top_sd / top) if power else (np.exp(top), top_sd)
    late = turn + ndtri(0.9) * np.nan_to_num(turn_sd) > np.max(designs[-1].shift)
    return bool((late & (~(top_sd < _LOOSE) | (top > _FAR * highest))).any())


def settle(coder: Coder, found: Maxima) -> None:
    """Put an sd that has run to 0, or a correlation to -1 or 1, exactly there, and say so."""
    layout, names = coder.layout, coder.names
    estimate, covariance = found.estimate, found.covariance
    errors = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    edge, said = found.status == Status.BOUNDARY, np.full(len(estimate), "", object)
    for term, where in zip(layout.terms, layout.term_slices, strict=True):
        sds = range(where.start, where.start + term.size)
        for place in sds:
            zero = edge & (estimate[:, place] < 1e-5 * errors[:, place])
            estimate[zero, place] = 0
            said[zero] += f", and {names[place]} is 0"
        for place, (j, k) in enumerate(term.pairs, sds.stop):
            void = (estimate[:, sds[j]] == 0) | (estimate[:, sds[k]] == 0)
            whole = edge & ~void & (np.abs(estimate[:, place]) > 1 - 1e-9)
            estimate[whole, place] = np.sign(estimate[whole, place])
            estimate[void, place] = np.nan
            said[whole] += f", and {names[place]} is -1 or 1"
            covariance[void | whole, place] = covariance[void | whole, :, place] = np.nan
    found.reason[said != ""] = [text.removeprefix(", and ") for text in said if text]
