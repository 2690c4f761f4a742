"""Finding the table among the rows of a text file or a worksheet."""

import re
from array import array
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median_high

import numpy as np
import pandas as pd
import pyarrow as pa

from simplax.errors import DataError, listed, unknown
from simplax.formula import cells, limits

Row = tuple[int, list[str]]
"""A line number and its cells. There are millions, so it is no record."""

SAMPLE = 100
"""How many rows are looked at to find the delimiter, the header and any footer."""
_TOTAL = re.compile(r"(?i)(grand |sub-? ?)?total[es]?( geral| g[eé]n[eé]ral)?:?")
_SUMMARY = re.compile(r"(?i)(sum|summe|s[ou]ma|somme|mean|average|m[eé]dia|moyenne|mittelwert):?")
"""These also name places and levels, so the numbers must bear them out."""
_NOTE = re.compile(r"[*#]|\w+ ?: ")
_FRACTION = re.compile(r"\d[.,]\d")
_SPLIT_NUMBER = re.compile(r"(^|,)-?\d+,\d+(\.\d+)?(,|$)")


def locate(header: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """The place in the header of each of the names, or of every column if there are none."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(header):
        places.setdefault(name or f"column_{place + 1}", []).append(place)
    for name in names or places:
        found = places.get(cells.tidy(name), [])
        if not found:
            raise DataError(unknown("column", name, filter(None, header)))
        if len(found) > 1:
            raise DataError(
                f"Columns {listed(place + 1 for place in found)} of the header are each named "
                f"{name!r}. Rename all but one."
            )
    return {name: places[cells.tidy(name)][0] for name in names or places}


def _filled(row: Sequence[str]) -> list[int]:
    return [place for place, cell in enumerate(row) if cell.strip()]


class Sheet:
    """Rows that hold a table, perhaps below a title. They can be read once."""

    def __init__(self, rows: Iterable[Row], delimiter: str | None) -> None:
        """The delimiter is None for a worksheet."""
        self._rows, self._delimiter = iter(rows), delimiter
        self._unit = "row" if delimiter is None else "line"
        self.head = list(islice((row for row in self._rows if _filled(row[1])), SAMPLE))
        self._tail: deque[Row] = deque(maxlen=SAMPLE)

    def holds(self, names: Sequence[str]) -> bool:
        """Whether it has the named columns or, with none named, any number, unlike a read-me."""
        if not names:
            return any(cells.is_number(cell) for _, row in self.head for cell in row)
        return self._naming(names) is not None

    def _naming(self, names: Sequence[str]) -> int | None:
        wanted = set(map(cells.tidy, names))
        found = (at for at, (_, row) in enumerate(self.head) if wanted <= set(map(cells.tidy, row)))
        return next(found, None)

    def _header(self, names: Sequence[str]) -> int:
        """The first row that has the names, or else the first that is as wide as the table."""
        if names and (named := self._naming(names)) is not None:
            return named
        filled = [_filled(row) for _, row in self.head]
        count, reach = median_high(map(len, filled)), median_high(row[-1] for row in filled)
        wide = (at for at, row in enumerate(filled) if 2 * len(row) >= count and row[-1] >= reach)
        at = next(wide, 0)
        line, row = self.head[at]
        numbers = [*filter(cells.is_number, row)]
        # Years can name columns, but measurements do not.
        if len(numbers) == len(filled[at]) or any(map(_FRACTION.search, numbers)):
            if at and (len(filled[at - 1]) > 1 or count <= 2):
                return at - 1  # A header that is too short for its data.
            raise DataError(
                f"It has no header, as {self._unit} {line} looks like data ({listed(row, 4)}). "
                "Add a row that names the columns, or, if these are names, give them as columns=."
            )
        if len(below := self.head[at + 1 :]) > 2:
            (second, words), *rest = below
            numeric = [
                word
                for place, word in enumerate(words)
                if all(place < len(each) and cells.is_number(each[place]) for _, each in rest)
            ]
            if not any(map(cells.is_number, words)) and not all(map(cells.is_missing, numeric)):
                raise DataError(
                    f"Both {self._unit} {line} ({listed(row, 4)}) and {self._unit} {second} "
                    f"({listed(words, 4)}) could be the header. Delete any title or row of units."
                )
        return at

    def read(self, names: Sequence[str], decimal: str | None) -> pd.DataFrame:
        if not self.head:
            raise DataError("It is empty. Check that it was saved.")
        at = self._header(names)
        header, body = [*map(cells.tidy, self.head[at][1])], self.head[at + 1 :]
        for other in ";\t" if self._delimiter == "," else "":
            if all(other in "".join(row) for _, row in self.head[at:]):
                raise DataError(
                    f"Every line holds both commas and {other!r}, so its delimiter is unclear. If "
                    'the commas set off decimals, pass decimal=",".'
                )
        places = locate(header, names)
        if not body:
            raise DataError(
                f"It has no rows below its header in {self._unit} {self.head[at][0]}. Check that "
                "the data were saved."
            )
        lines, columns = self._collect(self._body(body, len(header)), places)
        frame = cells.to_frame(columns, lines, decimal, self._delimiter == ",", self._unit)
        self._refuse_footer(dict([*body, *self._tail]), frame)
        unused = [
            name for name, place in places.items() if not header[place] and frame[name].isna().all()
        ]
        return frame.drop(columns=unused) if unused else frame

    def _body(self, first: list[Row], width: int) -> Iterator[Row]:
        """The rows that hold anything, each with at least `width` cells."""
        usual = min(len(row) for _, row in first)
        for line, row in chain(first, self._rows):
            if not (row and (row[0].strip() or "".join(row).strip())):
                continue
            if len(row) < width:
                row += [""] * (width - len(row))
            elif len(row) > width:
                commas = self._delimiter == ","
                # A decimal comma can push an empty last cell out, to look like a trailing comma.
                shifted = commas and len(row) > usual and _SPLIT_NUMBER.search(",".join(row))
                if shifted or "".join(row[width:]).strip():
                    raise DataError(
                        f"Line {line} has {len(row)} cells ({listed(row)}), but the header has "
                        f"{width}. Name every column, and put quotes around any cell that holds "
                        f"{self._delimiter!r}."
                        + ' If no comma separates columns, pass decimal=",".'
                        * commas
                    )
            yield line, row

    def _collect(
        self, rows: Iterator[Row], places: dict[str, int]
    ) -> tuple[np.ndarray, dict[str, cells.Column]]:
        lines = array("q")
        texts: dict[str, list[pa.Array]] = {name: [] for name in places}
        stored: dict[str, list[bool]] = {name: [] for name in places}
        # Small blocks stay in the cache, and die before the garbage collector looks at them.
        while block := list(islice(rows, 256)):
            numbers, records = zip(*block, strict=True)
            lines.extend(numbers)
            limits.require_table(len(lines), len(places))
            self._tail.extend(block)
            columns = list(zip(*records, strict=False))
            for name, place in places.items():
                texts[name].append(pa.array(columns[place], pa.string()))
                if self._delimiter is None:
                    stored[name] += [isinstance(cell, cells.Stored) for cell in columns[place]]
        return np.array(lines), {
            name: cells.Column(
                pa.chunked_array(texts.pop(name)).combine_chunks(), np.array(stored[name], bool)
            )
            for name in places
        }

    def _refuse_footer(self, rows: dict[int, list[str]], frame: pd.DataFrame) -> None:
        """Totals and notes below the table must not pass for observations."""
        counts = Counter(cell.strip() for row in rows.values() for cell in row)
        numeric = [frame[name].to_numpy() for name in frame if frame[name].dtype == np.float64]
        lines = list(rows)
        for back in range(min(5, len(lines) - 1), 0, -1):
            line, previous = lines[-back], lines[-back - 1]
            first, *others = (rows[line][place].strip() for place in _filled(rows[line]))
            # A label that other rows share, such as "Average" among "Good" and "Poor", is a level.
            label = first if counts[first] == 1 and not cells.is_number(first) else ""
            sums, means = _summarises(numeric, len(frame) - back)
            apart = line > previous + 1 and previous - 1 in rows
            alone = label and not others and len(_filled(rows[previous])) > 1
            if (
                _TOTAL.fullmatch(label)
                or (_SUMMARY.fullmatch(label) and 2 * sum(sums | means) > len(sums))
                or (len(sums) > 1 and sums.all())
                or (alone and (apart or _NOTE.match(label)))
            ):
                raise DataError(
                    f"{self._unit.capitalize()} {line} looks like totals, means or a note "
                    f"({listed([first[:60], *others], 4)}). Delete it, or, if it is an "
                    "observation, move it to the top of the table."
                )


def _summarises(columns: list[np.ndarray], at: int) -> tuple[np.ndarray, np.ndarray]:
    """For each number in a row, whether it is the sum of those above, and whether their mean."""
    sums, means = [], []
    with np.errstate(all="ignore"):
        for column in columns:
            above = column[:at][~np.isnan(column[:at])]
            if not np.isnan(column[at]):
                # Among very few numbers, one is often the sum or mean of the rest by chance.
                enough = np.count_nonzero(above) > 2
                sums.append(enough and np.isclose(column[at], above.sum(), rtol=1e-4, atol=0))
                means.append(enough and np.isclose(column[at], above.mean(), rtol=0.02, atol=0))
    return np.array(sums, bool), np.array(means, bool)
