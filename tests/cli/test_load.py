"""What `headrace load` puts in a table, and what it says when it puts nothing."""

import datetime
import gzip
import json
import os
import pty
import random
import socket
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

TO_LAKE = ("--table", "t", "--lake", "lake")


@pytest.fixture(scope="module")
def orders():
    generator = random.Random(1)
    ids = generator.sample(range(60_000), 60_000)
    notes = ["plain", 'a "quote", a comma', "two\nlines", "Zürich 東京", "", None]
    start = datetime.datetime(2026, 1, 1)
    return pa.table(
        {
            "id": ids,
            "price": [None if key % 11 == 0 else generator.random() for key in ids],
            "at": [start + datetime.timedelta(milliseconds=key * 1001) for key in ids],
            "zip": [f"{key:05}" for key in ids],
            "note": [generator.choice(notes) for _ in ids],
        }
    )


def save(table, path, form):
    if form == "csv":
        pyarrow.csv.write_csv(table, path)
    elif form == "jsonl":
        path.write_text("".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist()))
    elif form == "parquet":
        pq.write_table(table, path, row_group_size=7000)
    else:
        with (pa.ipc.new_file if form == "ipc-file" else pa.ipc.new_stream)(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=7000)
    return path


def scan(headrace, table="t"):
    command = ["headrace", "scan", table, "--lake", "lake", "--format", "parquet"]
    return pq.read_table(pa.BufferReader(subprocess.check_output(command, cwd=headrace.folder)))


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "ipc-file", "ipc-stream"])
def test_a_file_scans_back_in_source_order(headrace, where, orders, form):
    receipt = headrace.load(save(orders, headrace.folder / "orders", form), "--threads", 4, *where)
    assert receipt.keys() == {"label", "rows", "bytes", "snapshot", "bad_rows", "duplicate", "visible"}
    assert (receipt["rows"], receipt["duplicate"]) == (orders.num_rows, False)
    assert scan(headrace) == orders


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "ipc-file", "ipc-stream"])
def test_standard_input_may_be_compressed(headrace, orders, form):
    plain = save(orders, headrace.folder / "orders", form).read_bytes()
    headrace.load("-", stdin=gzip.compress(plain, 1))
    assert scan(headrace) == orders


def test_an_independent_reader_sees_the_same_rows(headrace, where, orders, read_lake):
    headrace.load(save(orders, headrace.folder / "a", "csv"), *where, "--compression", "lz4")
    headrace.load(save(orders, headrace.folder / "b", "parquet"), *where, "--compression", "zstd")
    read_lake("--check")
    read_lake("t", "--parquet", "seen.parquet")
    assert pq.read_table(headrace.folder / "seen.parquet") == pa.concat_tables([orders, orders])


def test_an_unordered_load_has_every_row_once(headrace, orders):
    headrace.load(save(orders, headrace.folder / "orders", "csv"), "--unordered", "--memory", "32MB")
    assert scan(headrace).sort_by("id") == orders.sort_by("id")


def test_a_late_value_widens_a_new_table(headrace, where):
    rows = [[str(n), str(n), str(n), str(n)] for n in range(100_000)]
    rows[80_000][1], rows[90_000][2], rows[-1][3] = "1.5", "00501", "12345678901234567890"
    text = "a,b,c,d\n" + "".join(",".join(row) + "\n" for row in rows)
    message = headrace.fails("load", "-", "--table", "t", *where, stdin=text.encode())
    assert 'standard input line 80002, column "b": "1.5" is not a BIGINT' in message
    assert headrace.tables() == []

    assert headrace.load(headrace.write("late.csv", text), "--label", "late", *where)["label"] == "late"
    expected = {"a": list(range(100_000)), "b": [float(row[1]) for row in rows]}
    expected |= {"c": [row[2] for row in rows], "d": [row[3] for row in rows]}
    assert scan(headrace) == pa.table(expected)


def test_columns_match_an_existing_table_by_name(headrace):
    headrace.run(
        "table", "create", "t", "--lake", "lake", "--columns", "id INTEGER, code VARCHAR, p DECIMAL(6,2)"
    )
    headrace.load(headrace.write("a.csv", "P;Code;ID\n1.5;7;007\n"))
    headrace.load(headrace.write("b.csv", "id\n8\n"))
    headrace.load(
        headrace.write("c.csv", "9:x:NA\n"), "-o", "header=false", "-o", "delimiter=:", "-o", "null=NA"
    )
    headrace.load("--columns", "code,id", headrace.write("d.csv", "y,10\n"))
    assert headrace.rows() == [["7", "7", "1.50"], ["8", "", ""], ["9", "x", ""], ["10", "y", ""]]


def test_replace_swaps_the_rows_or_leaves_them(headrace, where):
    headrace.load(headrace.write("old.csv", "n\n1\n2\n"), *where)
    for text in ("n\n3\nx\n", ""):
        headrace.fails("load", headrace.write("bad.csv", text), "--replace", "--table", "t", *where)
    assert headrace.rows() == [["1"], ["2"]]
    headrace.load(headrace.write("new.csv", "n\n3\n"), "--replace", *where)
    assert headrace.rows() == [["3"]]


def test_bad_input_gives_one_message_and_loads_nothing(headrace, where):
    good = headrace.write("good.csv", "id,price\n1,2.5\n")
    headrace.load(good, *where)
    late = "id,price\n" + "2,3.5\n" * 400_000 + '3,"12,50"\n' + "x,y\n" * 400_000
    for files, text in [
        ([good, "missing.csv"], "missing.csv: No such file"),
        ([headrace.write("extra.csv", "id,colour\n2,red\n")], '"colour"'),
        (
            [good, headrace.write("late.csv", late)],
            'late.csv line 400002, column "price": "12,50" is not a DOUBLE',
        ),
        ([headrace.write("cut.csv.gz", gzip.compress(late[:2_000_000].encode())[:-20])], "cut.csv.gz"),
    ]:
        assert text in headrace.fails("load", *files, "--table", "t", "--threads", 8, *where)
    assert headrace.rows() == [["1", "2.5"]]


def test_a_missing_file_creates_no_lake(headrace):
    assert "missing.csv" in headrace.fails("load", "missing.csv", *TO_LAKE)
    assert not (headrace.folder / "lake").exists()


def test_no_server_is_one_message(headrace):
    with socket.socket() as bound:  # Holds the port, and does not listen.
        bound.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound.getsockname()[1]}"
        message = headrace.fails(
            "load", headrace.write("a.csv", "n\n1\n"), "--table", "t", "--server", address
        )
    assert address in message


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["--lake", "lake"], "--table is required"),
        (["--table", "t"], "either --lake"),
        ([*TO_LAKE, "--server", "127.0.0.1:0"], "either --lake"),
        ([*TO_LAKE, "-o", "sheet=x"], 'no reader option "sheet"'),
        ([*TO_LAKE, "-o", "delimiter=ab"], '"ab" is not'),
        ([*TO_LAKE, "-o", "quote=<>"], "is not a single byte"),
        ([*TO_LAKE, "-o", "delimiter=;;", "-o", "escape=;"], "cannot be part of the delimiter"),
        ([*TO_LAKE, "-o", "date_format=%d/%m"], "a day, a month and a year"),
        ([*TO_LAKE, "-o", "timezone=Mars/Olympus"], "is not a zone"),
        ([*TO_LAKE, "--rejects", "a.csv"], "among the files to load"),
        ([*TO_LAKE, "--max-bad-rows", "some"], "--max-bad-rows"),
        ([*TO_LAKE, "--format", "xml"], 'no format "xml"'),
        ([*TO_LAKE, "--memory", "lots"], "--memory"),
        ([*TO_LAKE, "--threads", "0"], "--threads"),
        ([*TO_LAKE, "--label", ""], "--label"),
        ([*TO_LAKE, "--fast"], 'there is no option "--fast"'),
        ([*TO_LAKE, "--token=secret"], 'there is no option "--token" ('),
        (["--tabel", "t", "--lake", "lake"], 'there is no option "--tabel"'),
        ([*TO_LAKE, "--delimiter", ";"], "write --delimiter as -o delimiter=VALUE"),
        (["--table", "", "--lake", "lake"], "--table is required"),
        (["--table", "t", "--server", "127.0.0.1:0,db2"], '--server: "db2" is not an address'),
        ([*TO_LAKE, "--timeout", "30"], "is not a time"),
    ],
)
def test_a_wrong_call_exits_with_2(headrace, arguments, text):
    assert text in headrace.fails("load", headrace.write("a.csv", "n\n1\n"), *arguments, code=2)
    assert not (headrace.folder / "lake").exists()


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["serve", "--listen", "0"], "--listen"),
        (["serve", "--listen", "127.0.0.1:0", "--http", "0"], "--http"),
        (["serve", "--listen", "127.0.0.1:0", "--lease", "0"], "--lease must be more than 0"),
        (["scan", "--table", "t"], "without --table"),
        (["snapshots", "t"], '"t" was not expected'),
        (["table", "create", "t", "--columns", "id INT PRIMARY KEY"], "--key"),
    ],
)
def test_a_wrong_call_of_another_command_says_what_to_write(headrace, arguments, text):
    assert text in headrace.fails(*arguments, "--lake", "lake", code=2)
    assert not (headrace.folder / "lake").exists()


def test_calls_that_a_newcomer_tries_first_work(headrace):
    assert headrace.run("help", "table", "drop").stdout == headrace.run("table", "drop", "--help").stdout
    assert "BIGINT" in headrace.run("load", headrace.write("a.csv", "n\n1\n"), "--dry-run").stdout
    server = headrace.serve("--grace", "0")
    assert headrace.load("a.csv", "--server", server.address, "--timeout", "1d")["rows"] == 1


def test_progress_shows_only_on_a_terminal(headrace):
    name = headrace.write("a.csv", "n\n1\n")
    assert "%" not in headrace.run("load", name, *TO_LAKE).stderr
    screen, terminal = pty.openpty()
    assert (
        headrace.start("load", name, *TO_LAKE, stderr=terminal, env=os.environ | {"TERM": "xterm"}).wait()
        == 0
    )
    assert b"100%  1 row" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


def test_csv_spectrum_loads_as_it_is_described(headrace, shared):
    samples = sorted((shared / "data/csv-spectrum").glob("*.csv"))
    assert samples
    for sample in samples:
        description = sample.with_suffix(".json").read_text()
        # A checkout may have turned the sample's CRLFs into LFs, the quoted ones too.
        expected = json.loads(description if b"\r" in sample.read_bytes() else description.replace("\\r", ""))
        columns = ", ".join(f'"{name}" VARCHAR' for name in expected[0])
        headrace.run("table", "create", sample.stem, "--lake", "lake", "--columns", columns)
        headrace.load(sample, table=sample.stem)
        assert scan(headrace, sample.stem).to_pylist() == expected, sample.name


def test_parquet_samples_load_as_pyarrow_reads_them(headrace, shared):
    samples = sorted((shared / "data/parquet").glob("*.parquet"))
    assert samples
    for number, sample in enumerate(samples):
        headrace.load(sample, table=f"t{number}")
        expected = pq.read_table(sample, coerce_int96_timestamp_unit="us")
        # By their text, in which NaN equals NaN.
        assert repr(scan(headrace, f"t{number}").to_pylist()) == repr(expected.to_pylist()), sample.name


def plain(value):
    """Takes out what differs between equal values: map entries as tuples, a NaN, the name of a zone."""
    if isinstance(value, dict):
        return [plain(member) for member in value.values()]
    if isinstance(value, list | tuple):
        return [plain(element) for element in value]
    return "nan" if value != value else value


def ticks(column):
    """Times as numbers, since Python's own cannot hold them all."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.date32()).cast(pa.int32())
    elif pa.types.is_timestamp(column.type) or pa.types.is_time(column.type):
        scale = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}[column.type.unit]
        numbers = column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64()).to_pylist()
        return [number and number * scale for number in numbers]
    return plain(column.to_pylist())


def test_arrow_samples_load_as_pyarrow_reads_them_or_are_refused_by_type(headrace, shared):
    refused = {}
    for sample in sorted((shared / "data/arrow-ipc").glob("*.stream")):
        result = headrace.run("load", sample, "--table", sample.stem, "--lake", "lake", code=None)
        if result.returncode != 0:
            refused[sample.stem.removeprefix("generated_")] = result.stderr
            continue
        loaded, expected = scan(headrace, sample.stem), pa.ipc.open_stream(sample).read_all()
        if "duplicate_fieldnames" in sample.name:  # Python's dictionaries cannot hold its struct.
            assert loaded.flatten().column_names == ["ints", "ints_2", "struct.column1", "struct.column2"]
            loaded, expected = loaded.flatten(), expected.flatten()
        assert list(map(ticks, loaded.columns)) == list(map(ticks, expected.columns)), sample.name
    types = {"datetime": "TIME", "decimal256": "decimal256(39, 5)", "union": "sparse_union"}
    types |= dict.fromkeys(["duration", "interval", "interval_mdn"], "INTERVAL")
    assert refused.keys() <= types.keys()
    assert all(types[name] in message and "column" in message for name, message in refused.items())


def test_the_demo_runs():
    demo = Path(__file__).parents[2] / "examples/demo.py"
    assert "once, in source order" in subprocess.check_output([sys.executable, demo], text=True, timeout=120)
