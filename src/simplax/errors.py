"""How simplax reports that something is wrong, and the checks of options that many parts share."""

import enum
import math
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from numbers import Real
from typing import Any


class ModelError(ValueError):
    """A formula, prior, option or study definition cannot be used."""


class DataError(ValueError):
    """The data cannot be fitted by this model."""


class FitWarning(UserWarning):
    """A fit ended with a status other than `ok`."""


class Status(enum.StrEnum):
    """How a fit ended. Each member equals its string, so `fit.status == "ok"` works."""

    OK = "ok"
    BOUNDARY = "boundary"
    UNIDENTIFIED = "unidentified"
    UNCONVERGED = "unconverged"
    INVALID_DATA = "invalid_data"

    def __repr__(self) -> str:
        return repr(self.value)


USABLE = (Status.OK.value, Status.BOUNDARY.value)
"""The statuses of fits whose estimates count, in a study or a bootstrap."""


def listed(items: Iterable[object], most: int = 12) -> str:
    """Join items for a message, cutting a long list short."""
    texts = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def unknown(kind: str, value: object, choices: Iterable[object]) -> str:
    """The message for a name that is not among the valid ones."""
    names = [str(choice) for choice in choices]
    close = get_close_matches(str(value), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"Unknown {kind} {value!r}.{hint} Choose from: {listed(names, 40)}."


def whole_number(name: str, value: object, least: int) -> int:
    """Check an option that counts something."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise ModelError(f"{name} is {value!r}. Give a whole number of at least {least}.")
    return int(value.__index__())


def number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ModelError(f"{name} is {value!r}. Give a finite number.")
    return float(value) + 0.0


def probability(name: str, value: object) -> float:
    """Check an option that lies strictly between 0 and 1."""
    if not isinstance(value, float) or not 0 < value < 1:
        raise ModelError(f"{name} is {value!r}. Give a number between 0 and 1, such as 0.9.")
    return float(value)


def check_names(kind: str, given: Iterable[object], valid: Iterable[str]) -> None:
    """Refuse the first of the given names that is not valid."""
    choices = list(valid)
    for name in given:
        if name not in choices:
            raise ModelError(unknown(kind, name, choices))


def options_of(choice: Any) -> dict[str, Any]:
    """The options of a family or a method."""
    return {each.name: getattr(choice, each.name) for each in fields(choice) if each.repr}


def to_table(choice: Any) -> dict[str, Any]:
    """The inverse of `from_table`."""
    options = options_of(choice).items()
    return {"name": choice.name} | {k: to_table(v) if is_dataclass(v) else v for k, v in options}


def from_table(kind: str, table: object, classes: Mapping[str, Any]) -> Any:
    """Build one of some dataclasses from its name, or from a table of its name and options."""
    options = dict(table) if isinstance(table, Mapping) else {"name": table}
    name = options.pop("name", None)
    check_names(kind, [name], classes)
    valid = ["name", *(each.name for each in fields(classes[str(name)]) if each.repr)]
    check_names(f"option of the {name} {kind}", options, valid)
    return classes[str(name)](**options)
