"""Simulated data sets, in the form that each kind of fit takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from simplax.formula import frames


@dataclass(frozen=True)
class Stacked:
    """Data sets of one size, one below the other."""

    whole: pd.DataFrame
    counts: np.ndarray
    working: np.ndarray | None = None
    """The responses on their family's working scale, where a family made them."""

    def stacked(self, columns: Sequence[str] | None = None) -> tuple[pd.DataFrame, np.ndarray]:
        frame = self.whole if columns is None else frames.stack([self.whole], columns)[0]
        return frame, self.counts

    def arrays(self) -> Sequence[frames.Table]:
        return frames.unstack(self.whole, self.counts)

    def table(self, place: int) -> frames.Table:
        rows = slice(place * self.counts[0], (place + 1) * self.counts[0])
        return self.whole.iloc[rows].reset_index(drop=True)


@dataclass(frozen=True)
class Listed:
    """Data sets as a user's generator returned them. They need not be tables, nor of one size."""

    tables: Sequence[Any]
    working = None

    def stacked(self, columns: Sequence[str] | None = None) -> tuple[pd.DataFrame, np.ndarray]:
        if columns is None:
            flat = list(map(as_frame, self.tables))
            return frames.stack(flat, list(flat[0]))
        return frames.stack(self.tables, columns)

    def arrays(self) -> Sequence[frames.Table]:
        return self.tables

    def table(self, place: int) -> frames.Table:
        """A frame if the arrays are columns, and a copy in any case."""
        own = self.tables[place]
        if not isinstance(own, dict):
            return as_frame(own).copy()
        shapes = {np.shape(column) for column in own.values()}
        if len(shapes) == 1 and len(shapes.pop()) == 1:
            return pd.DataFrame(own, copy=True)
        return {name: np.copy(each) if np.ndim(each) else each for name, each in own.items()}


Sample = Stacked | Listed


def as_frame(table: frames.Table) -> pd.DataFrame:
    """Any data set, to be shown. A matrix becomes several columns, and a number repeats."""
    if not isinstance(table, dict):
        return table.to_pandas() if hasattr(table, "to_pandas") else table
    columns: dict[str, Any] = {}
    for name, value in table.items():
        if np.ndim(value) > 1:
            inner = np.reshape(value, (len(value), -1)).T
            columns |= {f"{name}[{k}]": pd.Series(column) for k, column in enumerate(inner)}
        else:
            columns[name] = pd.Series(value).reset_index(drop=True) if np.ndim(value) else value
    return pd.DataFrame(columns)
