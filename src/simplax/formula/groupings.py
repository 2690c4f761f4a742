"""The levels of each grouping in each data set, and which groupings are nested in which."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from simplax.errors import ModelError, listed
from simplax.families.mixture import level_text
from simplax.formula import limits
from simplax.model.groups import Groups
from simplax.model.layout import Layout, padded_length

Columns = tuple[str, ...]
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?: 00:00:00(?:\.0+)?|( [\d:]{8})(?:\.0+|(\.\d*[1-9])0*))")


def spelt(column: pd.Series) -> np.ndarray:
    """Text for each value, the same for 3, 3.0 and "3", and for a day and its midnight."""
    codes, values = pd.factorize(column)
    texts = [level_text(value) for value in values]
    # pandas gives a time as many digits as any other in its column needs.
    texts = ["".join(m.groups("")) if (m := _MOMENT.fullmatch(t)) else t for t in texts]
    return np.array(texts, object)[codes]


def keys(frame: pd.DataFrame, columns: Columns) -> pd.MultiIndex:
    """Each row's level, in a form that can be matched between frames."""
    return pd.MultiIndex.from_arrays([spelt(frame[name]) for name in columns], names=columns)


def names(levels: pd.MultiIndex) -> list[str]:
    return [":".join(level) for level in levels]


class Membership:
    """For data sets that lie one below the other, each row's level of each grouping.

    Levels are numbered from 0 within each data set, in the order of their values.
    """

    def __init__(
        self, groupings: Sequence[Columns], frame: pd.DataFrame, counts: np.ndarray
    ) -> None:
        self.groupings = groupings
        owner = np.repeat(np.arange(len(counts)), counts)
        self.counts = np.zeros((len(groupings), len(counts)), int)
        self.level: list[np.ndarray] = []
        self._overall: list[np.ndarray] = []
        self._firsts: list[np.ndarray] = []
        """A row of each level."""
        for columns, own in zip(groupings, self.counts, strict=True):
            overall = owner
            for name in columns:
                codes, values = pd.factorize(frame[name], sort=True)
                _, firsts, overall = np.unique(overall * len(values) + codes, True, True)
            own[:] = np.bincount(owner[firsts], minlength=len(counts))
            self.level.append((overall - (own.cumsum() - own)[owner]).astype(np.int32))
            self._overall.append(overall)
            self._firsts.append(firsts)

    def first_rows(self, grouping: int, dataset: int) -> np.ndarray:
        """A row of the stacked frame for each level of one data set."""
        own = self.counts[grouping]
        return self._firsts[grouping][own[:dataset].sum() : own[: dataset + 1].sum()]

    @cached_property
    def chain(self) -> tuple[int, ...]:
        """The grouping with the most levels, then each that the last is nested in."""
        order = np.argsort(-self.counts.sum(axis=1), kind="stable").tolist()
        chain = order[:1]
        for each in order[1:]:
            inner, outer = chain[-1], self._overall[each]
            if (outer[self._firsts[inner]][self._overall[inner]] == outer).all():
                chain.append(each)
        return tuple(chain)

    @property
    def crossed(self) -> bool:
        return len(self.chain) < len(self.groupings)

    def clusters(self, rows: slice) -> np.ndarray:
        top = self.level[self.chain[-1]][rows]
        return 0 * top if self.crossed else top

    def padded_counts(self, index: np.ndarray) -> np.ndarray:
        """For each grouping and data set, a bucket with room for a spare level."""
        sizes, which = np.unique(self.counts[:, index], return_inverse=True)
        return np.array([padded_length(size + 1, 16) for size in sizes], int)[which]

    def require_small_border(self, layout: Layout) -> None:
        widths = [len(parts) for parts in layout.varying_parts]
        sizes = self.counts.max(axis=1) * widths
        border = [each for each in range(len(sizes)) if each not in self.chain]
        dense = sizes[border].sum()
        if dense > limits.MAX_CROSSED or dense * sizes[self.chain[0]] > limits.MAX_CROSSED_PAIRS:
            raise ModelError(
                f"The groupings {listed(':'.join(self.groupings[each]) for each in border)} are "
                f"crossed with the largest, and have {dense:,} effects to its "
                f"{sizes[self.chain[0]]:,}. The limits are {limits.MAX_CROSSED:,}, and "
                f"{limits.MAX_CROSSED_PAIRS:,} for the product. Drop a term, or if the groupings "
                "are nested, write (1|a/b)."
            )

    def batch(
        self, layout: Layout, columns: Sequence[np.ndarray], index: np.ndarray, rows: np.ndarray
    ) -> Groups:
        """For data sets that share their buckets, and their padded rows."""
        sizes, owner = self.padded_counts(index[:1])[:, 0], np.arange(len(index))[:, None]
        level = [own[rows] for own in self.level]
        parents = []
        for inner, outer in zip(self.chain, self.chain[1:], strict=False):
            parents.append(np.full((len(index), sizes[inner]), sizes[outer] - 1, np.int32))
            parents[-1][owner, level[inner]] = level[outer]
        fields: Any = (
            [np.moveaxis(own.take(rows, axis=-1), -2, 0) for own in columns],
            level,
            [
                np.arange(size) < own[index, None]
                for size, own in zip(sizes, self.counts, strict=True)
            ],
            parents,
        )
        return Groups(*map(tuple, fields), layout.varying_parts, self.chain)  # type: ignore[call-arg]
