"""A study's nested tables as flat, dotted settings, and its grid as a list of conditions."""

import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from numpyro.distributions import Distribution

from simplax.errors import ModelError, check_names, to_table
from simplax.model.laws import describe

Settings = dict[str, Any]
MAX_CONDITIONS = 10_000


def flatten(table: Any, name: str, prefix: str = "") -> Settings:
    """Join nested keys with dots. TOML reads `mu.x = 1` as a table inside a table."""
    if not isinstance(table, Mapping):
        raise ModelError(f"{name} is {table!r}. It must be a table of settings.")
    flat: Settings = {}
    for key, value in table.items():
        dotted = f"{prefix}{key}"
        inner = (
            flatten(value, name, f"{dotted}.")
            if isinstance(value, Mapping) and value
            else {dotted: value}
        )
        for twice in inner.keys() & flat.keys():
            raise ModelError(f"{name} sets {twice!r} twice. Keep one.")
        flat |= inner
    return flat


def section(settings: Settings, name: str) -> Settings:
    """The settings below a dotted name, without it."""
    prefix = f"{name}."
    return {
        key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)
    }


def named(settings: Settings, name: str, default: Any = None) -> Any:
    """A setting that is a name, an object, or a table of a name and options."""
    value, options = settings.get(name, default), section(settings, name)
    if not options:
        return value
    base = to_table(value) if is_dataclass(value) else value
    base = base if isinstance(base, Mapping) else {"name": base}
    heads = dict.fromkeys(key.partition(".")[0] for key in options)
    return {**base, **{head: named(options, head, base.get(head)) for head in heads}}


def override(settings: Settings, changes: Settings) -> Settings:
    """`settings`, with each change replacing the setting of its name and all below it."""
    # A new name for a family or a method also ends the old one's options.
    replaced = [re.sub(r"(family|method)\.name$", r"\1", key) for key in changes]
    below = tuple(f"{key}." for key in replaced)
    kept = {key: value for key, value in settings.items() if not f"{key}.".startswith(below)}
    merged = kept | flatten(changes, "The grid")
    return {key: value for key, value in merged.items() if not isinstance(value, Mapping)}


def check_keys(
    settings: Settings,
    owner: str,
    values: Sequence[str],
    tables: Sequence[str],
    either: Sequence[str],
) -> None:
    """Refuse an unknown key, a table in the place of a value, and a value in that of a table."""
    for key, value in settings.items():
        head, dot, _ = key.partition(".")
        check_names(f"setting of {owner}", [head], [*values, *tables, *either])
        if head in values and dot:
            raise ModelError(
                f"{owner} has {key} = {value!r}, but {head} takes a value or a list, not a table."
            )
        if head in tables and not dot:
            raise ModelError(f"{owner} has {key} = {value!r}, but {head} takes a table by name.")


def is_list(value: Any) -> bool:
    return isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)


def as_list(value: Any) -> list[str]:
    return list(value) if is_list(value) else [value]


def as_json(settings: Any) -> Any:
    """Settings as JSON holds them, with objects as their tables or text; None if some are code."""

    def plain(value: Any) -> Any:
        if isinstance(value, Distribution):
            return describe(value)
        if is_dataclass(value):
            return to_table(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        return dict(value) if isinstance(value, Mapping) else list(value)

    try:
        return json.loads(json.dumps(settings, default=plain))
    except TypeError, AttributeError:
        return None


def expand(grid: Any, scenarios: Any) -> list[Settings]:
    """Each scenario crossed with every combination of the grid."""
    axes = flatten(grid, "grid")
    for key, values in axes.items():
        if not is_list(values) or not len(values):
            raise ModelError(f"grid.{key} is {values!r}. Give a list of values, as in [50, 100].")
    if not is_list(scenarios):
        raise ModelError("scenarios must be a list of tables. In TOML, write [[scenarios]].")
    rows = [flatten(row, "A scenario") for row in scenarios] or [{}]
    for key in axes.keys() & itertools.chain(*rows):
        raise ModelError(f"{key!r} is in both the grid and a scenario. Keep it in one.")
    count = len(rows) * math.prod(map(len, axes.values()))
    if count > MAX_CONDITIONS:
        raise ModelError(f"The grid has {count:,} conditions, and the limit is {MAX_CONDITIONS:,}.")
    return [
        row | dict(zip(axes, values, strict=True))
        for row in rows
        for values in itertools.product(*axes.values())
    ]


def shown(value: Any) -> Any:
    """A setting as one cell of a table."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Distribution):
        return describe(value)
    if isinstance(value, Mapping) and not value:
        return "none"
    if isinstance(value, Mapping):
        return ", ".join(
            f"{key} = {shown(inner)}" for key, inner in flatten(value, "A table").items()
        )
    if is_list(value):
        return "; ".join(str(shown(inner)) for inner in value)
    return getattr(value, "__name__", None) or str(value)
