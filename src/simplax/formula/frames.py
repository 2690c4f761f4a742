"""Users' tables, of any kind, as pandas frames with plain column types."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from simplax.errors import DataError, listed, unknown
from simplax.formula import limits

Table = Any
"""A pandas or Polars frame, an Arrow table, or a mapping from names to arrays."""

_NUMBER_LIKE = r"\s*[-+]?(?:(?:R?\$|€|£)\s*)?[.,]*\d[\d.,]*(?:[eE][-+]?\d+)?(?:\s*[%€])?\s*"


def _require(columns: Sequence[str], present: Sequence[Any]) -> None:
    for column in columns:
        if column not in present:
            raise DataError(unknown("column", column, present))
        if present.count(column) > 1:
            raise DataError(f"The data have two columns named {column!r}. Rename one.")


def select(table: Table, columns: Sequence[str]) -> pd.DataFrame:
    """The given columns of a table."""
    frame = _select(table, columns)
    limits.require_rows(len(frame), "The data set")
    return frame


def present(table: Table, columns: Sequence[str]) -> list[str]:
    """Those of the columns that a table has."""
    own = table if isinstance(table, Mapping) else getattr(table, "columns", ())
    own = getattr(table, "column_names", own) if hasattr(table, "to_pandas") else own
    return [name for name in columns if name in own]


def _select(table: Table, columns: Sequence[str]) -> pd.DataFrame:
    if isinstance(table, Mapping):
        _require(columns, list(table))
        arrays = {name: table[name] for name in columns or list(table)[:1]}
        shapes = {name: np.shape(array) for name, array in arrays.items()}
        if len(set(shapes.values())) > 1 or any(len(shape) != 1 for shape in shapes.values()):
            raise DataError(
                f"Columns must be vectors of one length, but their shapes are {shapes}."
            )
        limits.require_rows(max(shapes.values(), default=(0,))[0], "The data set")
        # Rows are matched by position, never by the index that a Series may carry.
        frame = pd.DataFrame({name: pd.Series(array).array for name, array in arrays.items()})
    elif isinstance(table, pd.DataFrame):
        frame = table
    elif hasattr(table, "to_pandas"):
        frame = table.to_pandas()
    else:
        raise DataError(
            f"The data are a {type(table).__name__}. Give a pandas or Polars frame, or a "
            "dict of arrays."
        )
    _require(columns, list(frame.columns))
    return frame[list(columns)]


def stack(tables: Sequence[Table], columns: Sequence[str]) -> tuple[pd.DataFrame, np.ndarray]:
    """The given columns of several tables, one below the other, and each table's length."""
    if all(isinstance(table, pd.DataFrame) for table in tables):
        first = tables[0].columns
        if all(table.columns.equals(first) for table in tables):
            # Selecting from each frame in turn would cost more than its ML fit.
            counts = np.array([len(table) for table in tables])
            _require_rows(counts)
            return _select(pd.concat(tables), columns), counts
    if all(_holds_number_arrays(table, columns) for table in tables):
        counts = np.array([len(table[columns[0]]) for table in tables])
        _require_rows(counts)
        stacked = {name: np.concatenate([table[name] for table in tables]) for name in columns}
        index = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        return pd.DataFrame(stacked, index=index), counts
    frames = []
    for place, table in enumerate(tables):
        try:
            frames.append(select(table, columns))
        except DataError as error:
            raise DataError(f"In data set {place}: {error}") from None
    return stack(frames, columns)


def split(frame: pd.DataFrame, by: str) -> tuple[pd.DataFrame, np.ndarray, pd.Index]:
    """The frame in order of its `by` column, with each value's count and the values."""
    _require([by], list(frame.columns))
    codes, labels = pd.factorize(frame[by], sort=True)
    if (codes < 0).any():
        rows = listed(frame.index[codes < 0].tolist())
        raise DataError(f"Column {by!r} is missing in rows {rows}. Say which data set each is in.")
    if (np.diff(codes) < 0).any():
        frame = frame.iloc[np.argsort(codes, kind="stable")]
    return frame, np.bincount(codes), pd.Index(labels, name=by)


def unstack(frame: pd.DataFrame, counts: np.ndarray) -> list[dict[str, np.ndarray]]:
    """The inverse of `stack`."""
    columns, ends = {name: frame[name].to_numpy() for name in frame}, counts.cumsum().tolist()
    return [
        {name: column[start:end] for name, column in columns.items()}
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def _require_rows(counts: np.ndarray) -> None:
    limits.require_rows(int(counts.max()), f"Data set {counts.argmax()}")


def _holds_number_arrays(table: Table, columns: Sequence[str]) -> bool:
    if not isinstance(table, Mapping):
        return False
    arrays: list[Any] = [table.get(name) for name in columns]
    return all(
        isinstance(array, np.ndarray)
        and array.dtype.kind in "fi"
        and array.shape == (arrays[0].size,)
        for array in arrays
    )


def plain(frame: pd.DataFrame, labels: Collection[str]) -> pd.DataFrame:
    """Every column as float64 or categorical, except that `labels` keep their levels' spelling."""
    columns = {name: _plain(frame[name], name in labels) for name in frame}
    return pd.DataFrame(columns, index=frame.index, copy=False)


def _plain(column: pd.Series, is_label: bool) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories().array
    kind = types.infer_dtype(column)
    if kind == "boolean":
        return column.to_numpy(bool if is_label else np.float64)
    if is_label and kind in ("integer", "floating") and (column % 1 == 0).all():
        # A missing cell turns whole numbers into floats, which must not rename the levels.
        return column.to_numpy(np.int64)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return column.to_numpy(np.float64)
    if kind not in ("string", "mixed", "mixed-integer") and not is_label:
        raise DataError(
            f"Column {column.name!r} holds {kind} values, such as {column.iloc[0]}. Convert it to "
            f"numbers, or write C({column.name}) to treat each value as a level."
        )
    return pd.Categorical(column.astype(str))


def looks_numeric(column: pd.Series) -> bool:
    """Whether a column of text is mostly numbers, as when a file was read wrongly."""
    if types.infer_dtype(column) not in ("string", "mixed", "mixed-integer"):
        return False
    counts = column.value_counts(sort=False)
    numeric = np.asarray(counts.index.astype(str).str.fullmatch(_NUMBER_LIKE), bool)
    # Two stray words are half the values of a 0/1 column, and one can fill most of the rows.
    return bool(2 * numeric.sum() > len(counts) or 2 * counts[numeric].sum() > counts.sum())
