"""Turning the text of cells into numbers, levels and missing values."""

import datetime
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from simplax.errors import DataError

_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "#NV", "#N/D", "<NA>", "NaN", "nan", "NULL")
_MISSING_NUMBER: tuple[str, ...] = (*_MISSING, "na", "Na", "n.a.", "N.A.", "NAN", "null", ".")
_MISSING_NUMBER += ("-", "--", "?", "\N{EN DASH}", "\N{EM DASH}")
"""Among words these may be levels: sodium, a null mutant, a negative test."""
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_GROUPING = f"{_SPACES}'\N{RIGHT SINGLE QUOTATION MARK}"
_MINUS = "\N{MINUS SIGN}"
_OTHER = {".": ",", ",": "."}
_PATTERNS = {
    mark: rf"^[-+{_MINUS}]?(((\d+|[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+)([{mark}]\d*)?"
    rf"|[{mark}]\d+)([eE][-+]?\d+|[{_SPACES}]?%)?|[iI]nf)$"
    for mark, other in _OTHER.items()
}
"""For each decimal mark, the numbers written with it."""
_NUMBER = re.compile("|".join(_PATTERNS.values()))
_MASK = pa.scalar(None, pa.string())


class Stored(str):
    """A number that a workbook holds as one, so that its decimal mark is not in doubt."""


def spell(cell: Any) -> str:
    """A workbook's cell as text that loses nothing."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, int | float):
        return Stored(repr(cell).removesuffix(".0"))
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
        return str(cell)
    return str(cell.value)  # An error, such as #DIV/0!


def tidy(text: str) -> str:
    """One spelling for names that look the same."""
    visible = text.replace("\N{ZERO WIDTH NO-BREAK SPACE}", "").replace("\N{ZERO WIDTH SPACE}", "")
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def is_number(cell: str) -> bool:
    return _NUMBER.match(cell.strip()) is not None


def is_missing(cell: str) -> bool:
    return cell.strip() in _MISSING_NUMBER


def _flags(result: pa.Array) -> np.ndarray:
    return np.asarray(result, bool)


@dataclass
class Column:
    """The cells below one name."""

    text: pa.Array
    stored: np.ndarray
    """Which cells are `Stored`. It is empty for a text file."""

    def __post_init__(self) -> None:
        self.text = pc.utf8_trim_whitespace(self.text)
        self.present = ~_flags(pc.is_in(self.text, pa.array(_MISSING_NUMBER)))
        self.typed = self.present & ~self.stored if len(self.stored) else self.present
        """The cells whose spelling has to be interpreted."""

    def matching(self, pattern: str) -> np.ndarray:
        return _flags(pc.match_substring_regex(self.text, pattern)) & self.typed

    @cached_property
    def fits(self) -> dict[str, np.ndarray]:
        """For each decimal mark, the cells that are numbers if it is the one."""
        return {mark: self.matching(pattern) | ~self.typed for mark, pattern in _PATTERNS.items()}

    @cached_property
    def is_numeric(self) -> bool:
        return bool((self.fits["."] | self.fits[","]).all())

    @cached_property
    def marks(self) -> list[str]:
        """The decimal marks with which every cell is a number."""
        return [mark for mark, fits in self.fits.items() if fits.all()]


class _Reader:
    """Reads one column, and words its errors."""

    def __init__(self, name: str, column: Column, lines: np.ndarray, unit: str) -> None:
        self._name, self._column, self._lines, self._unit = name, column, lines, unit

    def _first(self, where: np.ndarray) -> str:
        at = int(where.argmax())
        return f"{self._column.text[at].as_py()!r} in {self._unit} {self._lines[at]}"

    def mark(self, decimal: str | None, usual: set[str]) -> str:
        """The column's decimal mark, given the one asked for and those that the file uses."""
        column, start = self._column, f"Column {self._name!r} holds"
        if not column.marks:
            raise DataError(
                f"{start} {self._first(~column.fits[','])} and {self._first(~column.fits['.'])}, "
                "so it has two decimal marks. Write every number with the same one."
            )
        if decimal is not None:
            if decimal not in column.marks:
                raise DataError(
                    f"{start} {self._first(~column.fits[decimal])}, which is no number with "
                    f'decimal="{decimal}". Correct it, or leave the option out.'
                )
            return decimal
        for mark in column.marks:
            # Reading 1,234 as thousands takes proof, such as 1,234.5 in the same column.
            grouped = column.matching(f"[{_OTHER[mark]}]")
            if grouped.any():
                if column.matching(f"[{_OTHER[mark]}].*[.,]").any():
                    return mark
            elif len(column.marks) == 1 or usual == {mark} or not column.matching("[.,]").any():
                return mark
        doubtful = column.matching("[.,]") & column.fits["."] & column.fits[","]
        raise DataError(
            f"{start} {self._first(doubtful)}, where the mark could set off decimals or "
            'thousands. Say which mark sets off decimals: decimal="," or decimal=".".'
        )

    def numbers(self, mark: str) -> Any:
        column, text = self._column, self._column.text
        if column.matching("[^-+0-9.e]" if mark == "." else "[^-+0-9e]").any():
            percent = column.matching("%")
            bare = column.present & ~percent
            if percent.any() and bare.any():
                raise DataError(
                    f"Column {self._name!r} holds {self._first(percent)} and {self._first(bare)}, "
                    "so its scale is unclear. Give every number a percent sign, or none."
                )
            if column.matching(f"[{_OTHER[mark]}{_GROUPING}]").any():
                text = pc.replace_substring_regex(text, f"[{_OTHER[mark]}{_GROUPING}]", "")
            # An exponent moves the point exactly, which dividing by 100 would not.
            for old, new in ((",", "."), (_MINUS, "-"), ("%", "e-2")):
                text = pc.replace_substring(text, old, new)
            text = pc.if_else(column.typed, text, column.text)
        values = pc.cast(pc.if_else(column.present, text, _MASK), pa.float64())
        values = values.to_numpy(zero_copy_only=False, writable=True)
        if column.matching(r"^(0\d|\d{16})").any() and not column.matching(r"\D").any():
            # As floats, long identifiers would lose digits, and 01 would merge with 1.
            spellings = pc.count_distinct(column.text.filter(column.present)).as_py()
            if (values >= 2**53).any() or spellings > len(np.unique(values[column.present])):
                return self.words()
        return values

    def words(self) -> Any:
        column, text = self._column, self._column.text
        commas = column.fits[","] & ~column.fits["."]
        if commas.any() and (column.fits[","] & column.present).mean() > 0.5:
            # The stray word is the fault, so the check that finds it must not blame the commas.
            text = pc.if_else(column.fits[","], pc.replace_substring(text, ",", "."), text)
        coded = text.dictionary_encode()
        levels = [None if each in _MISSING else tidy(each) for each in coded.dictionary.to_pylist()]
        if {level.lower() for level in levels if level is not None} <= {"true", "false"}:
            truths = [None if level is None else level.lower() == "true" for level in levels]
            return pd.array(truths, "boolean").take(np.asarray(coded.indices))
        return pa.array(levels, pa.string()).take(coded.indices).to_pandas().array


def to_frame(
    columns: dict[str, Column], lines: np.ndarray, decimal: str | None, commas: bool, unit: str
) -> pd.DataFrame:
    """Each column as numbers if every cell is one, and otherwise as text.

    `commas` says whether they separate the cells, and `unit` is what a message calls a row.
    """
    usual = {column.marks[0] for column in columns.values() if len(column.marks) == 1}
    if commas and not usual:
        usual = {"."}
    values = {}
    for name in list(columns):
        column = columns.pop(name)  # The text takes several times the room of its numbers.
        reader = _Reader(name, column, lines, unit)
        numeric = column.is_numeric
        values[name] = reader.numbers(reader.mark(decimal, usual)) if numeric else reader.words()
    return pd.DataFrame(values, index=lines, copy=False)
