"""The largest inputs that simplax accepts. Each is checked before the work that it would cost."""

from simplax.errors import DataError, ModelError

MAX_FORMULA_LENGTH = 20_000
MAX_NESTING = 200
"""Levels of arithmetic in one term. Python's own tools recurse over them, a few frames each."""
MAX_TERMS = 2_000
MAX_EXPANSION = 1_500_000
"""Factors handled in expanding one formula, as a few terms can be written in a very costly way."""
MAX_BASIS = 1_000
"""The `df` or `degree` of one spline or polynomial."""
MAX_COEFFICIENTS = 2_000
MAX_VARYING = 16
"""Columns of all group terms together. The code that eliminates them grows with each."""
MAX_CROSSED, MAX_CROSSED_PAIRS = 2_000, 5_000_000
"""Effects that are crossed with the largest grouping, which are handled as a dense matrix."""
MAX_ROWS = 10_000_000
MAX_DESIGN_CELLS = 200_000_000
"""Rows times coefficients: 1.6 GB, which leaves room for five copies in 8 GB."""
MAX_FILE_BYTES = 2_000_000_000
"""On disk, and again once unpacked."""
MAX_FILE_CELLS = 100_000_000
MAX_SHEET_CELLS = 25_000_000
"""From A1 to the last cell in use. The Excel reader stores the empty ones too."""


def require_rows(rows: int, source: str) -> None:
    if rows > MAX_ROWS:
        raise DataError(
            f"{source} has at least {rows:,} rows, and the limit is {MAX_ROWS:,}. "
            "Take a sample of them."
        )


def require_design(rows: int, coefficients: int) -> None:
    if rows * coefficients > MAX_DESIGN_CELLS:
        raise ModelError(
            f"{rows:,} rows by {coefficients:,} coefficients make {rows * coefficients:,} numbers, "
            f"and the limit is {MAX_DESIGN_CELLS:,}. Drop some terms, or give fewer rows or fewer "
            "data sets at a time."
        )


def require_bytes(size: int, source: str) -> None:
    if size > MAX_FILE_BYTES:
        raise DataError(
            f"{source} takes {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}. Save only the "
            "rows and columns that the model needs."
        )


def require_table(rows: int, columns: int) -> None:
    require_rows(rows, "The file")
    if rows * columns > MAX_FILE_CELLS:
        raise DataError(
            f"The file has at least {rows:,} rows of {columns:,} columns, and the limit is "
            f"{MAX_FILE_CELLS:,} cells. Read fewer columns, or take a sample of the rows."
        )
