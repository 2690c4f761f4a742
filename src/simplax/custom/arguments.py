"""A table as the arguments of a user's model."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from simplax.errors import DataError, listed, unknown
from simplax.formula import frames

Data = dict[str, Any]
"""One data set: arrays, and any whole numbers, text or None, which are part of the structure."""


def columns_of(table: frames.Table) -> Mapping[str, Any]:
    table = table.to_pandas() if hasattr(table, "to_pandas") else table
    if not isinstance(table, Mapping | pd.DataFrame):
        raise DataError(f"The data are a {type(table).__name__}. Give a frame or a dict of arrays.")
    return table


def _argument(name: str, value: Any) -> Any:
    if value is None or isinstance(value, int | str | np.integer | np.bool_):
        return value.item() if isinstance(value, np.generic) else value
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        try:
            if any(isinstance(cell, str) for cell in array.flat):
                raise ValueError
            array = np.where(pd.isna(array), np.nan, array).astype(float)
        except TypeError, ValueError:
            raise DataError(
                f"{name!r} holds {array.flat[0]!r}, and your own model takes only numbers. Code "
                "levels as 0, 1, 2 and so on, as pandas.factorize does."
            ) from None
    kinds = {"f": np.float64, "b": np.bool_}
    return array.astype(kinds.get(array.dtype.kind, np.int64), copy=False)


def taken(table: frames.Table, wanted: Mapping[str, inspect.Parameter]) -> Data:
    """The arguments that a model takes from a table. One called `n` may be its rows."""
    columns, arguments = columns_of(table), wanted.values()
    takes_all = any(each.kind == each.VAR_KEYWORD for each in arguments)
    names = [name for name in columns if takes_all or name in wanted]
    data = {name: _argument(name, columns[name]) for name in names}
    for each in arguments:
        named = each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        if named and each.default is each.empty and each.name not in data:
            lengths = [len(own) for own in data.values() if np.ndim(own)]
            if each.name != "n" or not lengths:
                raise DataError(unknown("column", each.name, columns))
            data["n"] = lengths[0]
    if not any(isinstance(own, np.ndarray) for own in data.values()):
        raise DataError(
            f"The model takes {listed(wanted)}, and the data have no such array. "
            f"They have {listed(columns)}."
        )
    return data
