"""Opening text files, workbooks and Parquet files."""

import csv
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pandas as pd

from simplax.errors import DataError, listed, unknown
from simplax.formula import cells, limits, sheets

_TEXT = (".csv", ".tsv", ".txt")
_WORKBOOK = (".xlsx", ".xlsm", ".xls")
_PARQUET = (".parquet", ".pq")
# A short file says too little to tell one 8-bit code page from another, so only one is offered.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_NOT_TEXT = (
    "It is not text in {}. Save it as CSV UTF-8, name its encoding with encoding=, or, if it is a "
    "workbook, give it the extension .xlsx."
)
_FILLED_CELL = re.compile(rb"""[<:]c\s[^<>]*?\br=["']([A-Z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>""")


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    columns: Iterable[str] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file, as people save them.

    The encoding, the delimiter, the header and the decimal mark are found from the file. Where it
    could mean two things, a `DataError` says why. 12% is read as 0.12.

    Args:
        path: The file. Its extension gives its format.
        sheet: The name of a workbook's sheet. It is needed only if several could be meant.
        decimal: "." or ",". It is needed only if the numbers leave it open, as 1,234 does.
        encoding: That of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
        columns: The columns to read. By default, all that have a name or a value.

    Returns:
        A frame whose index is each row's line in the file, or its row in the sheet, from 1.
    """
    file, suffix = Path(path), Path(path).suffix.lower()
    if decimal not in (None, ".", ","):
        raise DataError(f'decimal is {decimal!r}. Give decimal="." or decimal=",".')
    names = [columns] if isinstance(columns, str) else list(dict.fromkeys(columns or ()))
    size = file.stat().st_size
    try:
        if not file.is_file():
            raise DataError("It is a folder or a device. Give the path of a file.")
        if suffix not in (kinds := _TEXT + _WORKBOOK + _PARQUET):
            raise DataError(unknown("file extension", suffix, kinds))
        if sheet is not None and suffix not in _WORKBOOK:
            raise DataError(f'Only a workbook has sheets. Leave out sheet="{sheet}".')
        if not size:
            raise DataError("It is empty. Check that it was saved.")
        limits.require_bytes(size, "The file")
        if suffix in _TEXT:
            return _read_text(file, names, decimal, encoding or _encoding(file))
        with file.open("rb") as stream:
            if suffix in _WORKBOOK:
                return _read_workbook(stream, names, decimal, sheet)
            return _read_parquet(stream, names)
    except DataError as error:
        raise DataError(f"Cannot read {file.name!r}. {error}") from None


def _encoding(file: Path) -> str:
    import chardet

    content = file.read_bytes()
    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content))
    if found["encoding"] is None:
        raise DataError(_NOT_TEXT.format("UTF-8, UTF-16 or Windows-1252"))
    return found["encoding"]


def _read_text(
    file: Path, names: Sequence[str], decimal: str | None, encoding: str
) -> pd.DataFrame:
    try:
        stream = file.open(encoding=encoding)
    except LookupError:
        raise DataError(f'Unknown encoding {encoding!r}. Give one such as "cp1250".') from None
    not_text = DataError(_NOT_TEXT.format(encoding))
    try:
        with stream:
            head = list(islice(stream, sheets.SAMPLE))
            if not head or "\0" in "".join(head):
                raise not_text
            if declared := re.fullmatch(r'"?sep=([^"\n])\W*', head[0], re.IGNORECASE):
                delimiter, head[0] = declared[1], "\n"
            else:
                delimiter = _delimiter("".join(head)[:20_000], decimal)
            rows = _records(chain(head, stream), delimiter)
            return sheets.Sheet(rows, delimiter).read(names, decimal)
    except UnicodeError:
        raise not_text from None


def _delimiter(sample: str, decimal: str | None) -> str:
    import clevercsv

    # Decimal commas can lie between delimiting commas only inside quotes.
    choices = ";\t|" if decimal == "," and '"' not in sample else ",;\t|"
    # It would weigh apostrophes as quotes, which no spreadsheet writes.
    dialect = clevercsv.Detector().detect(sample.replace("'", ""), delimiters=list(choices))
    if dialect is None:
        raise DataError(
            "Its delimiter is unclear. Add a first line that names it, such as sep=; or sep=,"
        )
    # A file of one column has none, and no text holds this one.
    return dialect.delimiter or "\0"


def _records(lines: Iterable[str], delimiter: str) -> Iterator[sheets.Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
    line = 1
    try:
        for record in reader:
            if reader.line_num > line and any(
                cell.startswith((delimiter, "\n")) for cell in record
            ):
                # Two stray quotes, such as ditto marks, would swallow the rows between them.
                pieces = delimiter.join(record).split("\n")
                if all(piece.count(delimiter) >= len(record) - 1 > 0 for piece in pieces if piece):
                    raise csv.Error(f"it runs on to line {reader.line_num}")
            yield line, record
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f'A cell in line {line} opens a quote (") and does not end with one ({error}). '
            "Remove the quote, or close it at the end of the cell."
        ) from None


def _read_workbook(
    stream: IO[bytes], names: Sequence[str], decimal: str | None, sheet: str | None
) -> pd.DataFrame:
    import python_calamine as calamine

    try:
        if zipfile.is_zipfile(stream):
            _require_small_workbook(stream)
        stream.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(stream)
        if sheet is not None and sheet not in book.sheet_names:
            raise DataError(unknown("sheet", sheet, book.sheet_names))
        visible = [
            each.name
            for each in book.sheets_metadata
            if each.typ == calamine.SheetTypeEnum.WorkSheet
            and each.visible == calamine.SheetVisibleEnum.Visible
        ]
        return _choose(book, visible if sheet is None else [sheet], names).read(names, decimal)
    except calamine.PasswordError:
        raise DataError("It is protected by a password. Save a copy without one.") from None
    except DataError, KeyboardInterrupt, SystemExit, MemoryError:
        raise
    # Damage surfaces as errors of zipfile, zlib or calamine, or as a Rust panic: no `Exception`.
    except BaseException as error:
        raise DataError(
            f"It is damaged, or is not an Excel workbook ({error}). Open it in a spreadsheet "
            "program and save it again as .xlsx or CSV."
        ) from None


def _require_small_workbook(stream: IO[bytes]) -> None:
    """calamine ends the whole process if a sheet does not fit in memory, so look first."""
    with zipfile.ZipFile(stream) as archive:
        limits.require_bytes(sum(part.file_size for part in archive.infolist()), "Unpacked, it")
        for part in archive.infolist():
            height, width, chunk = 0, 0, b""
            # Reading to the end also proves the size that the archive declares.
            with archive.open(part) as content:
                while more := content.read(1 << 20):
                    chunk = chunk[-500:] + more
                    if places := _FILLED_CELL.findall(chunk):
                        height = max(height, *(int(row) for _, row in places))
                        width = max(width, *map(_column_number, {column for column, _ in places}))
            if height * width > limits.MAX_SHEET_CELLS:
                raise DataError(
                    f"A sheet reaches row {height:,} and column {width:,}, and the limit is "
                    f"{limits.MAX_SHEET_CELLS:,} cells. Delete any stray cell far from the table "
                    "(Ctrl+End finds it), or save the table as CSV."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _choose(book: Any, titles: Sequence[str], names: Sequence[str]) -> sheets.Sheet:
    """The only sheet that could be meant."""
    filled, holding, chosen = [], [], None
    for title in titles:
        content = book.get_sheet_by_name(title, load_merged_cells=False)
        rows = content.iter_rows(preserve_errors=True) if content.start is not None else ()
        sheet = sheets.Sheet(enumerate(([*map(cells.spell, row)] for row in rows), 1), None)
        if sheet.head:
            filled.append(title)
            holding += [title] * sheet.holds(names)
            chosen = sheet if chosen is None or sheet.holds(names) else chosen
    if chosen is None:
        raise DataError(f"The sheets {listed(titles)} are empty. Check that it was saved.")
    if not names:
        holding = holding or filled
    if len(holding) > 1:
        raise DataError(
            f"The sheets {listed(holding)} could each be the table. Choose one, as in "
            f'sheet="{holding[0]}".'
        )
    if not holding and len(filled) > 1:
        raise DataError(
            f"None of the sheets {listed(filled)} has all of the columns {listed(names)}. To see "
            f'the columns of one, choose it, as in sheet="{filled[0]}".'
        )
    return chosen


def _read_parquet(stream: IO[bytes], names: Sequence[str]) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(stream)
        fields = [each for each in file.schema_arrow if not each.name.startswith("__index_level_")]
        places = sheets.locate([cells.tidy(field.name) for field in fields], names)
        schema = pa.schema([fields[place] for place in places.values()])
        groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
        limits.require_table(sum(group.num_rows for group in groups), len(places))
        limits.require_bytes(sum(group.total_byte_size for group in groups), "Unpacked, it")
        # A long text that is repeated is stored once, so it is measured before it is spelt out.
        kinds = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
        texts = [field.name for field in schema if field.type in kinds]
        table = pq.ParquetFile(stream, read_dictionary=texts).read(schema.names)
        lengths = (
            pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
            for name in texts
            for chunk in table[name].chunks
        )
        limits.require_bytes(sum(lengths), "Unpacked, it")
        frame = table.cast(schema).to_pandas(ignore_metadata=True)
    except DataError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError) as error:
        raise DataError(
            f"It is damaged, or is not a Parquet file ({error}). Write it again."
        ) from None
    frame.columns, frame.index = list(places), pd.RangeIndex(1, len(frame) + 1)
    return frame
