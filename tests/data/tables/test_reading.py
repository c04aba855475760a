import csv
import gzip
import io

import openpyxl
import pandas as pd
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.tables import lines
from shortcut_audit.data.tables.reading import read_metadata

HEADER = ["File", "Finding", "Patient"]
ROWS = [["a.png", "No", "007"], ["b.png", "Ödem; mild", "1.10"], ["c.png", "None", "1e5"]]


def text_of(rows, separator=",", end="\n", quoting=csv.QUOTE_MINIMAL):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, lineterminator=end, quoting=quoting).writerows(rows)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def old_workbook(rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for number, row in enumerate(rows):
        for place, cell in enumerate(row):
            sheet.write(number, place, cell)
    return book


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_metadata(tmp_path / "table", HEADER, **options)

    return read


CLEAN = text_of([HEADER, *ROWS])
SAVED_AS = {
    "utf-8 with a mark": CLEAN.encode("utf-8-sig"),
    "utf-16": text_of([HEADER, *ROWS], "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows": text_of([HEADER, *ROWS], ";", "\r\n").encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "separator hint": "sep=;\n" + text_of([HEADER, *ROWS], ";"),
    "title rows": "Export, December\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "stray spaces": text_of([[f" {cell}\xa0" for cell in row] for row in [HEADER, *ROWS]]),
    "repeated header": text_of([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "text formulas": CLEAN.replace("007", '="007"'),
    "xlsx": saved(workbook(notes=[["Read me"]], data=[["Title"], [], HEADER, *ROWS])),
    "xls": saved(old_workbook([HEADER, *ROWS])),
    "parquet": pd.DataFrame(ROWS, columns=HEADER).to_parquet(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_each_way_of_saving_gives_the_cells_of_the_clean_file(read, form):
    assert read(SAVED_AS[form])[HEADER].to_numpy().tolist() == ROWS


CELLS = st.text("aé0 1,;|\t\"'.\\\n-", max_size=8).map(str.strip)


@given(
    rows=st.lists(st.lists(CELLS, min_size=3, max_size=3).filter(any), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]),
    title=st.sampled_from([[], [["Cohort, 2nd export"], []]]),
    zipped=st.booleans(),
)
def test_any_cells_survive_any_dialect(
    tmp_path_factory, rows, separator, end, encoding, title, zipped
):
    content = text_of([*title, HEADER, *rows], separator, end, csv.QUOTE_ALL).encode(encoding)
    path = tmp_path_factory.mktemp("any") / "table"
    path.write_bytes(gzip.compress(content) if zipped else content)
    table = read_metadata(path, HEADER)
    assert table.to_numpy().tolist() == rows
    assert table.index[0] == len(title) + 2


@given(st.sampled_from([b"", b"PK\x03\x04", b"PAR1", b"\x1f\x8b", b"File,Finding\n"]), st.binary())
def test_any_bytes_give_a_table_or_a_message(tmp_path_factory, start, rest):
    path = tmp_path_factory.mktemp("any") / "table"
    path.write_bytes(start + rest)
    try:
        assert len(read_metadata(path, HEADER)) > 0
    except AuditError as error:
        assert str(path) in str(error)


def test_a_workbook_is_read_as_it_shows(read):
    book = workbook(data=[HEADER, ["a.png", 1.0, 7], ["b.png", 0.5, None]])
    book["data"]["C2"].number_format = "000"
    book["data"].merge_cells("C2:C3")
    assert read(saved(book)).to_numpy().tolist() == [["a.png", "1", "007"], ["b.png", "0.5", "007"]]


def test_one_of_two_fitting_sheets_must_be_named(read):
    content = saved(workbook(old=[HEADER, ROWS[0]], new=[HEADER, *ROWS]))
    with pytest.raises(AuditError, match=r"'old', 'new'.*dataset\.sheet"):
        read(content)
    assert len(read(content, sheet="New")) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("File,Finding,Patient\n", "no rows"),
        (CLEAN + "d.png,No,1,5\n", "row 5: more cells"),
        (CLEAN + 'd.png,"No,1\ne.png,No,2\n', "row 5: a quotation mark"),
        (CLEAN + 'd.png,No,"1\ne.png,No,2\nf.png,No,3"\n', "row 5: .* swallows the next 2"),
        ("b2.png,No,3\n" + CLEAN + "d4.png,No,5\n", "row 1: this looks like a sample"),
        (CLEAN + 'd.png,No,"big, round\n9e.png,No,2\nf7.png,No,3"\n', "swallows the next 2"),
        ("cat.png,,\n" + CLEAN, "row 1: this looks like a sample"),
        (CLEAN + "File,Patient,Finding\nd.png,4,No\n", "row 5: the header stands here again"),
        ("a1.png,No,1\nb2.png,No,2\n", "row 1: .* no header"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged"),
    ],
)
def test_a_broken_table_names_the_cause(read, content, message):
    with pytest.raises(AuditError, match=message):
        read(content)


@pytest.mark.parametrize("form", ["gzip", "xlsx", "parquet"])
def test_a_table_beyond_the_limits_is_refused(read, monkeypatch, form):
    assert lines.LIMITS["rows"] > 5_000_000
    monkeypatch.setitem(lines.LIMITS, "rows", 2)
    with pytest.raises(AuditError, match="too large"):
        read(SAVED_AS[form])


@pytest.mark.parametrize("columns", [[0, 1], [0, 1, 2], [0, 2, 1]])
def test_a_report_of_several_lines_is_one_cell(read, columns):
    report = "Findings:\n1, small effusion\n2, no pneumothorax"
    rows = [[row[n] for n in columns] for row in (HEADER, ["7", report, "1"], ["8", "None", "2"])]
    assert read(text_of(rows)).to_numpy().tolist() == rows[1:]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_one_accent_far_down_a_long_table_is_read(read, encoding):
    content = text_of([HEADER, *[ROWS[0]] * 20_000, ROWS[1], *[ROWS[2]] * 9_000])
    assert read(content.encode(encoding))["Finding"].iloc[20_000] == "Ödem; mild"


@pytest.mark.parametrize(
    ("word", "encoding"), [("Ödem", "utf-8"), ("выпот", "cp1251"), ("胸腔积液", "gbk")]
)
def test_text_that_windows_1252_would_garble_is_refused(read, word, encoding):
    content = SAVED_AS["windows"] + f"d.png;{word};4\r\n".encode(encoding)
    with pytest.raises(AuditError, match=r"line 5 is no Windows-1252.*`encoding`"):
        read(content)
