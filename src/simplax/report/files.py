"""Writing files whole."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from simplax.errors import check_names
from simplax.report import tables


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Write beside `path` and rename, so that no reader ever sees half a file.

    The content reaches the disk before the name does, so that holds after a power cut too.
    """
    partial = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        write(partial)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        if not error.errno:
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Without the index. Text that a spreadsheet would run as a formula starts with a quote."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    safe = table.apply(lambda column: column if column.dtype.kind in "fiub" else column.map(inert))
    # Without the byte-order mark, Excel misreads accents.
    text = safe.rename(columns=inert).to_csv(index=False)
    content = text.encode("utf-8" if text.isascii() else "utf-8-sig")
    write_whole(path, lambda partial: partial.write_bytes(content))


def write_table(path: Path, table: pd.DataFrame) -> None:
    """By the file's ending: CSV in full, or Markdown or LaTeX rounded for reading."""
    suffix = path.suffix.lower()
    check_names("ending for a table's file", [suffix], (".csv", ".md", ".tex"))
    if suffix == ".csv":
        return write_csv(path, table)
    text = (tables.markdown if suffix == ".md" else tables.latex)(tables.readable(table))
    write_whole(path, lambda partial: partial.write_text(f"{text}\n", "utf-8"))
