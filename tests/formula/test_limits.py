"""Inputs past a limit are refused at once, before the memory that they would take is used."""

import math
import time
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from simplax.errors import DataError, ModelError
from simplax.formula import frames, limits, terms
from simplax.formula.coder import Coder
from simplax.formula.files import read_table
from simplax.formula.specification import Specification


@contextmanager
def refused_at_once(error, message):
    start = time.process_time()
    tracemalloc.start()
    try:
        with pytest.raises(error, match=message):
            yield
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    # Tracing slows Python several times. Without a limit, these take minutes or never end.
    assert time.process_time() - start < 15


def code(formula, frame):
    specification = Specification([formula], "beta")
    return Coder(specification, frames.plain(frame, specification.labels))


def names(count):
    return [f"x{place}" for place in range(count)]


def plus(count):
    return "+".join(names(count))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        pytest.param(f"({plus(26)})**20", "2,000 terms", id="power"),
        pytest.param(f"({plus(26)})^20", "2,000 terms", id="caret"),
        pytest.param("*".join(names(40)), "2,000 terms", id="product"),
        pytest.param(f"({plus(1000)}):({plus(1000)})", "2,000 terms", id="interaction"),
        pytest.param(plus(2100), "2,000 terms", id="sum"),
        pytest.param("x + " * 10**6 + "x", "limit is 20,000", id="length"),
        pytest.param("I(" + "x+" * 300 + "x)", "more than 200 operations", id="nesting"),
        pytest.param("I(" + "-" * 9000 + "x)", "nest|Cannot read", id="signs"),
        ("bs(x, df=1000000000)", "limit is 1,000"),
        ("poly(x, 1001)", "limit is 1,000"),
        ("(a + b)**1.5", "whole number"),
        ("(a + b)**c", "whole number"),
    ],
)
def test_a_huge_formula(right, message):
    with refused_at_once(ModelError, message):
        terms.read(f"y ~ {right}")


@pytest.mark.parametrize(("count", "power"), [(3, 2), (5, 3), (4, 20), (3, 10**9), (60, 2)])
def test_a_power_gives_every_interaction_up_to_its_order(count, power):
    _, right = terms.read(f"y ~ ({plus(count)})**{power}")
    assert len(right.formula) == sum(math.comb(count, k) for k in range(min(power, count) + 1))


def test_the_longest_sum_is_accepted():
    assert len(terms.read(f"y ~ {plus(2000)}")[1].formula) == 2001


@pytest.mark.parametrize("term", ["id", "C(number)", "x:id", "C(x)"])
@pytest.mark.parametrize("rows", [50, 100_000])
def test_an_id_column_as_a_factor(term, rows):
    number = np.arange(rows)
    frame = pd.DataFrame({"id": number.astype(str), "number": number, "x": number / 7})
    with refused_at_once(ModelError, f"have {rows} levels.*ID column"):
        code(f"y ~ {term}", frame)


@pytest.mark.parametrize(
    ("right", "error", "message"),
    [
        ("C(person)", ModelError, "50,000 coefficients.*limit is 2,000"),
        ("C(a) * C(b)", ModelError, r"The term C\(a\):C\(b\) spans 10,000"),
        ("bs(x, df=100):poly(x, 100)", ModelError, "10,000 coefficients"),
        ("bs(x, df=1000) + C(a)", ModelError, "200,000 rows by 1,100 coefficients"),
    ],
)
def test_a_huge_design(right, error, message):
    row = np.arange(200_000)
    frame = pd.DataFrame({"person": row // 4, "a": row % 100, "b": row // 2000, "x": row / 7})
    with refused_at_once(error, message):
        code(f"y ~ {right}", frame)


@pytest.mark.parametrize(
    ("right", "count"),
    [
        ("g * h", 12),
        ("g:h", 12),
        ("0 + g + x:h", 7),
        ("g * poly(x, 2) + offset(x)", 9),
        ("bs(x) + cr(x, df=4) + bs(x, knots=[3, 5], degree=2)", 12),
        ("C(x > 5) + I(x > 3)", 3),
    ],
)
def test_coefficients_are_counted_exactly(right, count, monkeypatch):
    frame = pd.DataFrame({"g": list("abc") * 20, "h": list("stuv") * 15, "x": np.arange(60) / 6})
    monkeypatch.setattr(limits, "MAX_DESIGN_CELLS", 60 * count)
    assert len(code(f"y ~ {right}", frame).terms["mu"]) == count
    monkeypatch.setattr(limits, "MAX_DESIGN_CELLS", 60 * count - 1)
    with pytest.raises(ModelError, match=f"60 rows by {count} coefficients"):
        code(f"y ~ {right}", frame)


def test_too_many_rows():
    table = {"y": np.broadcast_to(0.5, 10**9)}
    with refused_at_once(DataError, "1,000,000,000 rows.*limit is 10,000,000"):
        frames.select(table, ["y"])
    with refused_at_once(DataError, "Data set 1 .*1,000,000,000 rows"):
        frames.stack([{"y": np.ones(3)}, table], ["y"])


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_FILE_BYTES", 20, "bytes, and the limit is 20"),
        ("MAX_ROWS", 9, "10 rows, and the limit is 9"),
        ("MAX_FILE_CELLS", 19, "10 rows of 2 columns, and the limit is 19"),
    ],
)
def test_a_huge_file(suffix, limit, value, message, tmp_path, monkeypatch):
    frame, path = pd.DataFrame({"x": range(10), "y": 0.5}), tmp_path / f"data{suffix}"
    writers = {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}
    writers[suffix](path, index=False)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(DataError, match=message):
        read_table(path)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_a_small_file_that_unpacks_to_a_huge_one(suffix, tmp_path, monkeypatch):
    frame, path = pd.DataFrame({"note": ["a" * 1000] * 5000}), tmp_path / f"data{suffix}"
    (frame.to_excel if suffix == ".xlsx" else frame.to_parquet)(path, index=False)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100_000)
    with pytest.raises(DataError, match="Unpacked"):
        read_table(path)


def test_a_stray_cell_in_the_far_corner_of_a_sheet(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "data.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["y", 0.5])
        sheet.write("XFD1048576", 1)
    with refused_at_once(DataError, "row 1,048,576 and column 16,384"):
        read_table(tmp_path / "data.xlsx")
