import csv
import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom import InputError
from elbowroom.io import workbooks
from elbowroom.io.tables import read_table, write_csv

ROWS = [{"port": "a", "size": 1.5}, {"port": "b, c", "size": 2000}]


@pytest.fixture
def read(tmp_path):
    def saved(text, name="table.csv", expected=("port", "size")):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(tmp_path / name, expected)

    return saved


def content(table):
    return table.text("port").to_list(), table.numbers("size").tolist()


@pytest.mark.parametrize(
    "text",
    [
        'port,size\na,1.5\n"b, c",2000\n',
        "\ufeffPort;SIZE\r\na;1,5\r\nb, c;2.000\r\n",
        "Export of ports\n\nport\t Size \n\na\t1.5\n\t\nb, c\t2 000",
        "sep=|\nport|size|\n# a comment\n a |1.5|\nb, c|2,000.0|\n",
        'Made by, someone\nport,size,note\na,150%\n"b, c",2e3,"two\nlines"\n',
        '```csv\nport,size\na,１.５\n"b, c",2000\n```\n',
        'port,size\ra,1.5\r"b, c",2000\r',
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(read, text):
    assert content(read(text)) == (["a", "b, c"], [1.5, 2000])


@pytest.mark.parametrize(
    ("suffix", "writer"),
    [("xlsx", "excel"), ("parquet", "parquet"), ("json", "json"), ("jsonl", "ndjson")],
)
def test_every_format_gives_the_same_table(tmp_path, suffix, writer):
    getattr(pl.DataFrame(ROWS), f"write_{writer}")(path := tmp_path / f"table.{suffix}")
    assert content(read_table(path)) == (["a", "b, c"], [1.5, 2000])


def test_the_sheet_with_the_expected_columns_is_chosen(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["About", "this file"])
        sheet = book.add_worksheet()
        for row, cells in ((1, ["A title"]), (3, ["Port", "Size"]), (4, ["a", "x"])):
            sheet.write_row(row, 0, cells)
    with pytest.raises(InputError, match='row 5, column size: "x" is not a number'):
        read_table(path, ["size"]).numbers("size")


def test_json_rows_are_found_in_a_feed_and_inner_fields_get_dotted_names(read):
    feed = {"page": {}, "issues": [{"key": 1, "fields": {"created": "then", "tags": [1]}}]}
    table = read(json.dumps(feed), "feed.json")
    assert table.names == ("key", "fields.created", "fields.tags")
    assert table.text("Fields Created").to_list() == ["then"]


def test_a_table_without_a_header_has_numbered_columns(read):
    assert read("1;2\n\n3;4\n", expected=None).numbers("2").tolist() == [2, 4]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "t.csv",
            "Title\n\nport,size\na,1\n\nb,big\n",
            'row 6, column size: "big" is not a number',
        ),
        ("t.csv", "port;size\na;1,500\n", 'row 2, column size: "1,500" is ambiguous'),
        ("t.csv", "port,size\na,1\nb, c,2\nd,3\n", "row 3: more than 2 cells"),
        ("t.csv", "port,sizes\na,1\n", 'no column "size"; did you mean "sizes"'),
        ("t.csv", "port,size,Size\na,1,2\n", '2 columns are named "size"'),
        ("t.csv", "port,size\n".encode("utf-16-le"), "save it as CSV UTF-8"),
        ("t.jsonl", '{"size": 1}\n{"size": 2}\n\n{"size"}\n', "line 4"),
        ("t.json", '[\n// ports\n{"size": 1}]', "line 2, column 1: JSON allows no comments"),
        ("t.json", "[1, 2]", "list of objects"),
        ("t.xlsx", "port,size", "not a readable workbook"),
        ("t.parquet", "port,size", "not a readable table"),
    ],
)
def test_a_fault_is_named_with_its_place(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(text, name).numbers("size")


def test_a_workbook_that_fills_the_memory_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "_MEMORY_BYTES", 10_000)
    pl.DataFrame(ROWS).write_excel(path := tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="stray cells"):
        read_table(path)


@pytest.mark.parametrize("far", [False, True])
def test_an_open_document_is_read_unless_a_stray_cell_makes_it_huge(tmp_path, far):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    blank = '<table:table-cell table:number-columns-repeated="60"/>'
    rows = [(1, cell.format("port")), (1, cell.format("a")), (1_000_000, blank)]
    rows += [(1, blank + cell.format("x"))] if far else []
    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'
    sheet = "".join(row.format(*each) for each in rows).replace(
        ' table:number-rows-repeated="1"', ""
    )
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest></manifest:manifest>")
        book.writestr("content.xml", f'<table:table table:name="a">{sheet}</table:table>')
    if far:
        with pytest.raises(InputError, match="stray cells"):
            read_table(path)
    else:
        assert read_table(path).text("port").to_list() == ["a"]


def test_a_binary_workbook_is_read_unless_stray_cells_make_it_huge():
    cases = Path(__file__).parent / "cases"
    for name in ("plain.xls", "plain.xlsb"):
        assert content(read_table(cases / name)) == (["a", "b, c"], [1.5, 2000])
    for name in ("far.xls", "far.xlsb", "far-sheets.xls"):  # the last has too many cells in all
        with pytest.raises(InputError, match="stray cells"):
            read_table(cases / name)


@given(
    text=st.text(',;"\n\r\t#{}[]: 1.size\0é', max_size=60),
    suffix=st.sampled_from(["csv", "json", "jsonl"]),
)
def test_any_text_is_read_or_refused_in_words(tmp_path_factory, text, suffix):
    (path := tmp_path_factory.mktemp("fuzz") / f"t.{suffix}").write_bytes(text.encode())
    try:
        table = read_table(path, ["size"])
        assert all(len(table.numbers(name)) == len(table) for name in table.names)
    except InputError as error:
        assert str(error).startswith(str(path))


def test_written_text_is_never_a_formula(tmp_path):
    write_csv(path := tmp_path / "out.csv", {"=name": ["=1+1", "plain"], "n": np.array([-1, 2])})
    rows = list(csv.reader(path.read_text().splitlines()))
    assert rows == [["'=name", "n"], ["'=1+1", "-1"], ["plain", "2"]]
