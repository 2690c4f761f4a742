"""A file as people save it gives the frame of a clean one, or an error that names the cause."""

import csv
import datetime
import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import simplax as sx
from simplax.errors import DataError
from simplax.formula.files import read_table

HEADER = ["site", "cover", "pH água"]
ROWS = [["São João", 0.25, 6.5], ["Évora", 0.5, -7.25], ["Köln", 0.125, 1234.5]]
CLEAN = "site,cover,pH água\nSão João,0.25,6.5\nÉvora,0.5,-7.25\nKöln,0.125,1234.5\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FOUR = "site,cover,depth\nA,0.1,10\nB,0.2,30\nC,0.6,20\nD,0.3,60\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


def workbook(corner="A1", hidden=(), **sheets):
    stream = io.BytesIO()
    top, left = xlsxwriter.utility.xl_cell_to_rowcol(corner)
    with xlsxwriter.Workbook(stream, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(top + place, left, row)
            if name in hidden:
                sheet.hide()
    return stream.getvalue()


def assert_clean(frame):
    assert_frame_equal(frame.reset_index(drop=True), pd.DataFrame(ROWS, columns=HEADER))


def values(column):
    return [None if pd.isna(value) else value for value in column]


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands": EUROPEAN.replace("1234", "1.234"),
    "spaced thousands": EUROPEAN.replace("1234", "1\N{NO-BREAK SPACE}234"),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "percent": CLEAN.replace("0.25", "25%").replace("0.5", "50 %").replace("0.125", "12.5%"),
    "Windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "spaces": CLEAN.replace(",", " , ").replace("pH ", "pH\N{NO-BREAK SPACE}"),
    "title": "Survey of 2024\n\n" + CLEAN,
    "title with commas": "Cover, by site, in 2024\n" + EUROPEAN,
    "padded title": "Survey;;\nBy:;Ana;\n;;\n" + EUROPEAN,
    "declared delimiter": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing commas": CLEAN.replace("5\n", "5,\n"),
    "no last line end": CLEAN.rstrip(),
}


@pytest.mark.parametrize("form", SAVED)
def test_text_as_people_save_it(read, form):
    assert_clean(read(SAVED[form]))
    assert_clean(read(SAVED[form], columns=HEADER))


def test_the_index_is_the_line_in_the_file(read):
    assert list(read('Title\n\nx,y,z\n1,2,"a\nb"\n\n3,4,c\n').index) == [4, 7]


def test_a_note_of_several_lines_is_one_cell(read):
    assert values(read('y,note\n1,"wet, cold\nno sun, wind"\n2,dry\n').note) == [
        "wet, cold no sun, wind",
        "dry",
    ]


def test_the_only_accent_is_far_down(read):
    text = "site;y\n" + "Porto;0,5\n" * 30_000 + "Évora;0,25\n"
    assert read(text.encode("cp1252")).iloc[-1].tolist() == ["Évora", 0.25]


def test_another_encoding_is_named(read):
    assert read("site;y\nŁódź;0,5\n".encode("cp1250"), encoding="cp1250").site.item() == "Łódź"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2,25", "n/a"], [1.5, 2.25, None]),
        (["1", "", "NA", ".", "-", "#N/A"], [1, *[None] * 5]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2,345.5"], [1234, 2345.5]),
        (["1e-3", "-Inf", ".5", "+2"], [0.001, -np.inf, 0.5, 2]),
        (["7%", "0,7%"], [0.07, 0.007]),
        (["01", "02", "10"], [1, 2, 10]),
        (["01", "1", "001"], ["01", "1", "001"]),
        (["9007199254740993", "9007199254740992"], ["9007199254740993", "9007199254740992"]),
        (["+", "-", "NA"], ["+", "-", None]),
        (["Na", "K", "None", "null"], ["Na", "K", "None", "null"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["0.5", "<0.1", "0.7"], ["0.5", "<0.1", "0.7"]),
        (["01/02/2024", "1.2.2024"], ["01/02/2024", "1.2.2024"]),
        (['5" pipe', "it's"], ['5" pipe', "it's"]),
    ],
)
def test_cells(read, cells, expected):
    assert values(read("id;x\n" + "".join(f"a;{cell}\n" for cell in cells)).x) == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("g;x\na;1,234\n", {"decimal": ","}, 1.234),
        ("g;x\na;1,234\n", {"decimal": "."}, 1234),
        ("y;x\n0,5;1,234\n", {}, 1.234),
        ("g,x\na,1.234\n", {}, 1.234),
        ("x\n1,5\n", {"decimal": ","}, 1.5),
        ("a, cm;x;b, kg\n1,5;2;3,5\n", {"decimal": ","}, 2),
    ],
)
def test_the_decimal_mark(read, text, options, expected):
    assert read(text, **options).x.item() == expected


def test_a_stray_word_among_numbers_never_makes_a_factor(read):
    frame = read("y;x\n0,1;1,5\n0,3;2,25\n0,2;lost\n0,6;4\n0,5;5,5\n")
    with pytest.raises(DataError, match="'x' looks like numbers but holds text, such as 'lost'"):
        sx.Model("y ~ x", family="beta").fit(frame, "ml")


@pytest.mark.parametrize(
    "last",
    [
        "Media Luna,0.4,35",
        "Media,0.7,45",
        "SD,0.4,35",
        "Soma,0.4,35",
        "Average,0.9,5",
        "Total nitrogen,0.4,35",
        "Source: river,0.4,35",
        "E,,",
        "E,0.3,30",
        "E,,120",
        "E,0.4,120",
        ",0.4,35",
    ],
)
def test_a_last_observation_is_no_footer(read, last):
    assert len(read(FOUR + last)) == 5


@pytest.mark.parametrize(
    "footer",
    [
        "Total,1.2,120",
        "TOTAL:,,120",
        "Grand total,0.35,",
        ",1.2,120",
        "Yhteensä,1.2,120",
        "Sum,,120",
        "Mean,0.3,30\nSD,0.22,21.6",
        "Média,0.3,30",
        "Source: field survey",
        "* estimated,,",
        "\nCollected by Ana",
    ],
)
def test_a_footer_is_refused(read, footer):
    with pytest.raises(DataError, match=f"Line {6 + footer.startswith(chr(10))} looks like totals"):
        read(FOUR + footer)


def test_a_footer_below_a_long_table(read):
    with pytest.raises(DataError, match="Line 1002 looks like totals"):
        read("g,x,y\n" + "a,2,0.5\n" * 1000 + ",2000,500\n")


def test_a_level_called_total_is_no_footer(read):
    assert len(read("loss,y\nTotal,0.9\nPartial,0.5\nTotal,0.8\n")) == 3


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("Cover\nsite,2020,2021\nA,0.5,0.6\nB,0.1,0.2\n", ["site", "2020", "2021"]),
        ("site,PM2.5,0-10 cm\nA,0.5,0.6\nB,0.1,0.2\n", ["site", "PM2.5", "0-10 cm"]),
        ('"","x"\n"1",0.5\n"2",0.6\n', ["column_1", "x"]),
        ("g,h,y,,\na,b,0.5,c,d\ne,f,0.6,g,h\n", ["g", "h", "y", "column_4", "column_5"]),
        ("x,y,note\n1,2\n3,4\n", ["x", "y", "note"]),
    ],
)
def test_the_header_is_found(read, text, header):
    frame = read(text)
    assert (list(frame), len(frame)) == (header, 2)


def test_only_the_columns_asked_for_are_judged(read):
    frame = read("a;a;odd;y;0.5\n1;2;1,5;3;7\n1;2;1.5;4;8\n", columns=["0.5", "y"])
    assert frame.to_dict("list") == {"0.5": [7, 8], "y": [3, 4]}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("\n , \n", {}, "empty"),
        ("x,y\n", {}, "no rows below its header in line 1"),
        ("1,2\n3,4\n", {}, "no header, as line 1 looks like data"),
        ("A,0.5\nB,0.6\n", {}, "no header, as line 1 looks like data"),
        ("Survey, 2024\ng,y\nA,0.5\nB,0.6\n", {}, "line 1 .* and line 2 .* could be the header"),
        ("x,y\ncm,kg\n1,2\n3,4\n", {}, "row of units"),
        ("a, cm;b, kg\n1,5;2,5\n3,5;4,5\n", {}, "delimiter is unclear"),
        ("x,y,x\n1,2,3\n", {}, "Columns 1, 3 of the header are each named 'x'"),
        ("g;x\na;1,234\n", {}, "'1,234' in line 2.*decimals or thousands"),
        ("y;x\n0,5;1.234\n", {}, "'1.234' in line 2.*decimals or thousands"),
        ("g;x\na;1.5\nb;2,5\n", {}, "'1.5' in line 2 and '2,5' in line 3.*two decimal marks"),
        ("g;x\na;1.5\n", {"decimal": ","}, "'1.5' in line 2, which is no number"),
        ("g,x\na,5%\nb,0.5\n", {}, "'5%' in line 2 and '0.5' in line 3.*scale"),
        ("g,x\na,1\nb,2,5\nc,3\n", {}, "Line 3 has 3 cells"),
        ("g,x,note\na,1,\nb,2,5,\nc,3,\n", {}, "Line 3 has 4 cells"),
        ("x\n1,5\n2,5\n", {}, 'decimal=","'),
        ('g,x\na,1\n"b,2\nc,3\n', {}, "line 3 opens a quote"),
        ('g,x,y\na,1,2\n",2,3\n",3,4\nb,5,6\n', {}, "line 3 opens a quote"),
        (workbook(data=[HEADER, *ROWS]), {}, "not text.*xlsx"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "not text in utf-8"),
        (CLEAN, {"encoding": "klingon"}, "Unknown encoding 'klingon'"),
        (CLEAN, {"columns": ["Cover"]}, "Did you mean 'cover'"),
        (CLEAN, {"sheet": "data"}, "Only a workbook has sheets"),
        (CLEAN, {"name": "data.sav"}, "Unknown file extension '.sav'"),
        (CLEAN, {"name": "data.xlsx"}, "not an Excel workbook"),
        (CLEAN, {"name": "data.parquet"}, "not a Parquet file"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_the_error_names_the_cause(read, content, options, message):
    with pytest.raises(DataError, match=f"Cannot read 'data.*{message}"):
        read(content, **options)


def test_a_workbook_with_a_title_and_margins(read):
    frame = read(workbook("C3", data=[["Survey"], [], HEADER, ROWS[0], [], *ROWS[1:]]), "a.xlsx")
    assert_clean(frame)
    assert list(frame.index) == [6, 8, 9]


def test_cells_of_a_workbook(read):
    rows = [
        ["stored", "mixed", "flag", "day", "formula"],
        [1.234, 1.234, True, datetime.date(2024, 2, 1), "#DIV/0!"],
        [1e-20, "2,5", False, None, 3],
    ]
    frame = read(workbook(data=rows), "a.xlsx")
    assert {name: values(frame[name]) for name in frame} == {
        "stored": [1.234, 1e-20],
        "mixed": [1.234, 2.5],
        "flag": [True, False],
        "day": ["2024-02-01", None],
        "formula": ["#DIV/0!", "3"],
    }


def test_an_error_cell_is_not_taken_for_an_empty_one(read):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", 1])
        sheet.write_formula("A3", "=1/0", None, "#DIV/0!")
        sheet.write_formula("A4", "=1/4", None, 0.25)
    assert values(read(stream.getvalue(), "a.xlsx").x) == ["1", "#DIV/0!", "0.25"]


def test_the_sheet_is_chosen_only_if_no_other_could_be_meant(read):
    table, other = [HEADER, *ROWS], [["k"], [1]]
    notes = [["Read me"], ["Collected by Ana"]]
    assert_clean(read(workbook(notes=notes, data=table, empty=[]), "a.xlsx"))
    assert_clean(read(workbook(data=table, old=table, hidden=["old"]), "a.xlsx"))
    both = workbook(other=other, data=table)
    assert_clean(read(both, "a.xlsx", sheet="data"))
    assert_clean(read(both, "a.xlsx", columns=HEADER))
    for options, message in [
        ({}, "'other', 'data' could each be the table"),
        ({"sheet": "Data"}, "Did you mean 'data'"),
        ({"columns": ["k", "site"]}, "None of the sheets"),
    ]:
        with pytest.raises(DataError, match=message):
            read(both, "a.xlsx", **options)


def test_a_workbook_cut_short(read):
    with pytest.raises(DataError, match="damaged"):
        read(workbook(data=[HEADER, *ROWS])[:2000], "a.xlsx")


def test_parquet_keeps_its_types(read):
    assert_clean(read(pd.DataFrame(ROWS, columns=HEADER, index=[7, 3, 5]).to_parquet(), "a.pq"))
    frame = pd.DataFrame({"g": pd.Categorical(["u", "v"], ["v", "u"]), "code": ["NA", "01"]})
    found = read(frame.assign(n=[1, 2]).to_parquet(), "a.parquet", columns=["g", "code"])
    assert_frame_equal(found, frame.set_axis(pd.RangeIndex(1, 3)))


WORDS = st.from_regex(r"[xzéãñü][a-zçö,;|\"'.]{0,6}( [a-z0-9]{1,3})?", fullmatch=True)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-9999, 9999).map(float)


@settings(max_examples=150)
@given(
    rows=st.lists(st.tuples(WORDS, NUMBERS | st.none(), NUMBERS), min_size=1, max_size=8),
    dialect=st.sampled_from([",.", ",,", ";.", ";,", "\t.", "\t,"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["Survey of 2024"], []]]),
)
def test_what_is_written_is_read_back(
    tmp_path_factory, rows, dialect, encoding, ending, quoting, title
):
    # The first row settles the decimal mark, and the counter keeps any from being a total.
    rows = [("Évora", 0.5, 1234.5678), *rows]
    path, (delimiter, mark) = tmp_path_factory.getbasetemp() / "written.csv", dialect
    with path.open("w", encoding=encoding, newline="") as stream:
        writer = csv.writer(stream, delimiter=delimiter, lineterminator=ending, quoting=quoting)
        writer.writerows([*title, [*HEADER, "n"]])
        for count, (word, *numbers) in enumerate(rows, 1):
            spelt = ("" if each is None else repr(each).replace(".", mark) for each in numbers)
            writer.writerow([word, *spelt, count])
    frame = read_table(path)
    assert list(frame) == [*HEADER, "n"]
    assert list(zip(*(values(frame[name]) for name in HEADER), strict=True)) == rows
