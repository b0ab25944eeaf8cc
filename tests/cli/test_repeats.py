"""A label never hides different data, and a source that dies commits nothing."""

import gzip
import io
import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from proxy import Proxy
from v1_frames import Frame

TO_LAKE = ("--table", "t", "--lake", "lake")
ROWS = b"id,name\n1,a\n2,b\n"


def refused(headrace, *arguments, stdin=b""):
    return "different data" in headrace.fails("load", *arguments, "--table", "t", "--label", "L", stdin=stdin)


def test_any_edit_of_a_large_file_is_noticed(headrace, where):
    text = bytearray(b"id,name\n" + (b"1," + b"x" * 997 + b"\n") * 40_000)
    name = headrace.write("a.csv", text)
    headrace.load(name, "--label", "L", *where)
    for row in (100, 20_011, 39_900):
        text[8 + 1000 * row] = ord("2")
        assert refused(headrace, headrace.write(name, text), *where)
        text[8 + 1000 * row] = ord("1")
    assert headrace.load(headrace.write("copy.csv", text), "--label", "L", *where)["duplicate"]


def test_the_same_data_is_a_duplicate_by_any_route_and_other_data_is_not(headrace, where):
    headrace.load("-", "--label", "L", *where, stdin=ROWS)
    name = headrace.write("a.csv.gz", gzip.compress(ROWS))
    for source in (["-"], [name], ["--from-command", f"zcat {name}"]):
        assert headrace.load(*source, "--label", "L", *where, stdin=ROWS)["duplicate"]
    assert refused(headrace, "-", *where, stdin=ROWS + b"3,c\n")
    assert refused(headrace, name, name, *where)
    for option in (["-o", "null=a"], ["--replace"], ["--on-new-column", "ignore"], ["--columns", "id,name"]):
        assert refused(headrace, name, *option, *where)
    assert headrace.rows() == [["1", "a"], ["2", "b"]]


def test_files_are_compared_through_a_server_of_wire_version_1(headrace):
    def offer_only_version_1(kind, frame):
        if kind != "hello":
            return frame
        return bytes(Frame(frame[24:].replace(b"\x08\x01\x10\x02", b"\x08\x01\x10\x01", 1)))

    with Proxy(headrace.serve().address, offer_only_version_1) as proxy:
        where = ("--server", proxy.address)
        name = headrace.write("a.csv", ROWS)
        assert "release 0.1.0" in headrace.run("load", name, "--table", "t", "--label", "L", *where).stderr
        assert headrace.load(name, "--label", "L", *where)["duplicate"]
        assert refused(headrace, headrace.write(name, ROWS + b"3,c\n"), *where)
    assert headrace.rows() == [["1", "a"], ["2", "b"]]


def test_parquet_and_the_values_of_folders_are_compared_too(headrace):
    def write(name, value):
        out = io.BytesIO()
        pq.write_table(pa.table({"id": [value]}), out)
        return headrace.write(name, out.getvalue())

    headrace.load(write("k=1/a", 1), "--label", "L")
    assert headrace.load(write("again/k=1/b", 1), "--label", "L")["duplicate"]
    assert refused(headrace, write("k=1/a", 2), "--lake", "lake")
    assert refused(headrace, write("k=2/a", 1), "--lake", "lake")


def test_a_repeat_from_a_pipe_is_a_duplicate_although_it_no_longer_fits_the_table(headrace):
    headrace.load("-", "--label", "L", stdin=ROWS)
    headrace.run("table", "alter", "t", "--lake", "lake", "--drop-column", "name")
    assert headrace.load("-", "--label", "L", stdin=ROWS)["duplicate"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("cat a.csv; exit 3", "exited with 3"),
        ("(cat a.csv; exit 3) | cat", "exited with 3"),
        ("cat a.csv; kill -9 $$", "signal 9"),
        ("cat a.csv; exec >&-; exit 4", "exited with 4"),
        ("exit 5", "exited with 5"),
    ],
)
def test_a_command_that_fails_commits_nothing(headrace, command, cause):
    headrace.write("a.csv", ROWS + b"3,c\n" * 500_000)
    headrace.load("--from-command", "head -n 2 a.csv")
    assert cause in headrace.fails("load", "--from-command", command, *TO_LAKE, "--replace", "--allow-empty")
    assert headrace.rows() == [["1", "a"]]


def test_an_interrupt_ends_the_wait_for_a_command(headrace):
    load = headrace.start("load", "--from-command", "echo id; echo ready >&2; exec cat", *TO_LAKE)
    assert load.stderr.readline() == b"ready\n"
    load.send_signal(signal.SIGINT)
    assert load.wait() != 0
    assert headrace.tables() == []


@pytest.mark.parametrize("nothing", [b"", b"id,name\n"])
def test_replacing_rows_by_none_must_be_meant(headrace, nothing):
    headrace.load("-", stdin=ROWS)
    assert "--allow-empty" in headrace.fails("load", "-", *TO_LAKE, "--replace", stdin=nothing)
    assert len(headrace.rows()) == 2
    headrace.load("-", "--replace", "--allow-empty", stdin=nothing)
    assert headrace.rows() == []
