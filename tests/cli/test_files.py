"""Bad rows, dry runs, and what `scan` writes loading back."""

import bz2
import csv
import os
import pty
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TO_LAKE = ("--table", "t", "--lake", "lake")

EVERY_TYPE = """b BOOLEAN, i TINYINT, u UBIGINT, f FLOAT, d DOUBLE, n DECIMAL(38,3), s VARCHAR, x BLOB,
    id UUID, j JSON, day DATE, t TIME, ns TIMESTAMP_NS, tz TIMESTAMPTZ, span INTERVAL, l DOUBLE[],
    o STRUCT(a VARCHAR, w TIMESTAMP, x BLOB), m MAP(INTEGER, VARCHAR[])"""

EVERY_VALUE = r"""
{"b": true, "i": -128, "u": 18446744073709551615, "f": 0.1, "d": 1.234, "s": " a;\"b\"\r\n",
 "x": "\\x00\\x5C",
 "n": -12345678901234567890123456789012345.678, "id": "123e4567-e89b-12d3-a456-426614174000",
 "j": {"k": [1, "x"]}, "day": "0044-03-15 (BC)", "t": "23:59:59.999999",
 "ns": "1969-12-31 23:59:59.000000001",
 "tz": "2026-06-01 12:00:00+05:30", "span": "1 year 2 months 3 days 100:05:06.5", "l": [1.5, null, NaN],
 "o": {"a": "", "w": "12345-01-01 00:00:00", "x": "\\xFF"}, "m": {"1": ["x", null], "2": null}}
{}
{"s": "", "x": "", "j": "text", "l": [], "o": {}, "m": {}, "d": -Infinity, "day": "infinity",
 "span": "00:00:00"}
{"s": "\\N"} {"s": "NULL", "d": 1e300, "f": NaN} {"s": " "}
"""


def scan_bytes(headrace, table, form, *more):
    command = ["headrace", "scan", table, "--lake", "lake", "--format", form, *more]
    return subprocess.check_output(command, cwd=headrace.folder)


def rejects(headrace):
    with open(headrace.folder / "bad.csv", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        (EVERY_TYPE, EVERY_VALUE),
        ("a VARCHAR, b VARCHAR", '{} {"a": ""} {"a": "1", "b": "x"} {"b": " "} {}'),
        ('"2024" VARCHAR', '{} {"2024": "a;b"} {"2024": "1;2"} {"2024": "3;4"} {}'),
    ],
    ids=["every type", "text", "one column"],
)
def test_what_scan_writes_loads_back_to_the_same_table(headrace, form, columns, rows):
    for table in ("t", "copy"):
        headrace.run("table", "create", table, "--lake", "lake", "--columns", columns)
    count = headrace.load(headrace.write("rows.json", rows))["rows"]
    assert count == len(scan_bytes(headrace, "t", "jsonl").splitlines()) >= 5
    headrace.load("-", table="copy", stdin=scan_bytes(headrace, "t", form))
    assert scan_bytes(headrace, "copy", "jsonl") == scan_bytes(headrace, "t", "jsonl")


def test_bad_rows_are_counted_and_kept_in_order(headrace, where):
    headrace.run("table", "create", "t", "--lake", "lake", "--columns", "n INTEGER, s VARCHAR")
    lines = [f'x{n},"a ""b"""' if n % 40_000 == 7 else f"{n},text" for n in range(200_000)]
    name = headrace.write("a.csv", "n,s\n" + "\n".join(lines))
    message = headrace.fails("load", name, "--table", "t", "--max-bad-rows", 4, *where)
    assert 'a.csv line 160009, column "n": "x160007" is not an INTEGER' in message and "limit of 4" in message
    assert headrace.rows() == []

    for _ in range(2):  # The retry reads nothing, and leaves the file as it is.
        receipt = headrace.load(name, "--rejects", "bad.csv", "--label", "once", "--threads", 4, *where)
        assert (receipt["rows"], receipt["bad_rows"]) == (199_995, 0 if receipt["duplicate"] else 5)
        assert [(row["line"], row["column"], row["value"], row["text"]) for row in rejects(headrace)] == [
            (str(n + 2), "n", f"x{n}", lines[n]) for n in range(7, 200_000, 40_000)
        ]
    assert [row[0] for row in headrace.rows()] == [str(n) for n in range(200_000) if n % 40_000 != 7]


def test_a_late_type_is_no_bad_row_and_rejects_are_listed_once(headrace):
    text = '{"n": 1}\n{"n": \n' + '{"n": 2}\n' * 200_000 + '{"n": 0.5}\n'
    receipt = headrace.load(headrace.write("a.jsonl", text), "--rejects", "bad.csv")
    assert (receipt["rows"], receipt["bad_rows"]) == (200_002, 1)
    assert [(row["file"], row["line"], row["text"]) for row in rejects(headrace)] == [
        ("a.jsonl", "2", '{"n":')
    ]


def test_rows_are_not_left_out_if_they_cannot_be_kept(headrace):
    name = headrace.write("a.csv", "a,b\n1,2\n3\n4,5\n")
    assert "/dev/full" in headrace.fails("load", name, *TO_LAKE, "--rejects", "/dev/full")
    assert headrace.tables() == []


def test_a_dry_run_shows_format_types_and_rows_and_loads_nothing(headrace):
    rows = "".join(f"{n};24.12.2025;Zürich\n" for n in range(60_000))
    name = headrace.write("a.csv", f"Export\n\nn;day;city\n{rows}1,5;;\n".encode("cp1252"))
    shown = headrace.run("load", name, *TO_LAKE, "--dry-run", "-o", "encoding=cp1252").stdout.splitlines()
    assert shown[:2] == ['format: CSV, cp1252, delimiter ";", header on line 3', "table: t (new)"]
    assert [shown[line].split() for line in (3, 4, 6)] == [
        ["n", "day", "city"],
        ["DOUBLE", "DATE", "VARCHAR"],
        ["0.0", "2025-12-24", "Zürich"],
    ]
    assert shown[-1] == "(60001 rows, the first 10 shown)"
    assert not (headrace.folder / "lake").exists()

    headrace.run("table", "create", "t", "--lake", "lake", "--columns", "n FLOAT, day DATE, city VARCHAR")
    assert "FLOAT" in headrace.run("load", name, *TO_LAKE, "--dry-run", "-o", "encoding=cp1252").stdout
    assert headrace.rows() == []


def test_a_zone_places_times_that_name_none(headrace):
    headrace.run("table", "create", "t", "--lake", "lake", "--columns", "at TIMESTAMPTZ, wall TIMESTAMP")
    name = headrace.write("a.csv", "at,wall\n2026-07-01 12:00,2026-07-01 12:00Z\n")
    assert "-o timezone=" in headrace.fails("load", name, *TO_LAKE)
    headrace.load(name, "-o", "timezone=+02:00")
    assert headrace.rows() == [["2026-07-01 10:00:00+00", "2026-07-01 14:00:00"]]


def test_formulas_stay_text_for_a_spreadsheet(headrace):
    headrace.load(headrace.write("a.csv", '=h,n\n=1+1,-1\n@a,2\n" +b",3\n-c,4\nd=e,5\n'))
    assert (
        scan_bytes(headrace, "t", "csv", "--for-spreadsheet")
        == b"'=h,n\n'=1+1,-1\n'@a,2\n' +b,3\n'-c,4\nd=e,5\n"
    )
    assert headrace.rows()[0] == ["=1+1", "-1"]


@pytest.mark.parametrize(
    "command",
    [("scan", "t", "--format", form) for form in ("table", "csv", "jsonl")]
    + [("load", "a.csv", "--table", "t", "--dry-run")],
)
def test_control_characters_never_reach_a_terminal(headrace, command):
    headrace.load(headrace.write("a.csv", "na\x1bme,n\n\x1b[2J\x07\u009b\x7fend,1\n"))
    screen, terminal = pty.openpty()
    assert headrace.start(*command, "--lake", "lake", stdout=terminal).wait(60) == 0
    shown = ""
    while "end" not in shown:
        shown += os.read(screen, 4096).decode()
    assert not set(shown) & set("\x1b\x07\u009b\x7f")
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("store_schema", [False, True])
def test_parquet_strings_load_alike_with_small_large_and_abandoned_dictionaries(headrace, store_schema):
    rows = range(9000)
    table = pa.table(
        {
            "nested": [{"a": i, "b": "xy"[i % 2]} for i in rows],
            "few": [None if i % 7 == 0 or 3000 <= i < 6000 else ["", "é", "abc"][i % 3] for i in rows],
            "bytes": [bytes([i % 5]) for i in rows],
            "late": ["same" if i % 3000 < 2800 else f"{i:08}" for i in rows],
            "many": [f"{i % 2000:08}" for i in rows],
        }
    )
    options = {"row_group_size": 3000, "dictionary_pagesize_limit": 512, "write_batch_size": 50}
    pq.write_table(table, headrace.folder / "in.parquet", store_schema=store_schema, **options)
    headrace.load("in.parquet")
    loaded = pq.read_table(pa.BufferReader(scan_bytes(headrace, "t", "parquet")))
    assert loaded.to_pylist() == table.to_pylist()


@pytest.mark.parametrize(("name", "text"), [("b.csv", "id,more\n2,3\n"), ("b.json", '{"id": 2, "more": 3}')])
def test_the_refusal_of_a_new_column_names_the_flag_that_loads_it(headrace, name, text):
    headrace.load(headrace.write("a.csv", "id\n1\n"))
    message = headrace.fails("load", headrace.write(name, text), *TO_LAKE)
    assert 'no column "more"' in message and "--on-new-column ignore or add" in message
    headrace.load(name, "--on-new-column", "add")
    assert headrace.rows() == [["1", ""], ["2", "3"]]


def test_a_file_takes_the_dialects_and_codecs_of_stream_load(headrace):
    text = b"id\x01\x02name##1\x01\x02'a##b'##2\x01\x02c\\##d##"
    dialect = ["delimiter=\\x0102", "row_delimiter=##", "quote='", "escape=\\"]
    options = [word for option in dialect for word in ("-o", option)]
    (headrace.folder / "a.csv.bz2").write_bytes(bz2.compress(text))
    (headrace.folder / "b.csv.lz4").write_bytes(pa.compress(text, "lz4", asbytes=True))
    headrace.run("load", "a.csv.bz2", "b.csv.lz4", *TO_LAKE, *options)
    assert headrace.rows() == [["1", "a##b"], ["2", "c##d"]] * 2
