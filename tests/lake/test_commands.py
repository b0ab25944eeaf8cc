"""`headrace scan` and `headrace table`."""

import json
import random
import struct

import pytest

LAKE = ("--lake", "lake")


def test_a_table_is_created_shown_listed_and_dropped(headrace):
    columns = 'id BIGINT NOT NULL, "a b" DECIMAL(9,2)[]'
    headrace.run(
        "table", "create", "shop.Orders", *LAKE, "--columns", columns, "--set", "target_file_size=1MiB"
    )
    assert "already exists" in headrace.fails("table", "create", "SHOP.orders", *LAKE, "--columns", "a INT")
    snapshot = headrace.load(headrace.write("in.csv", "id\n1\n2\n"), table="shop.orders")["snapshot"]
    shown = [line.split() for line in headrace.run("table", "show", "shop.orders", *LAKE).stdout.splitlines()]
    for line in ("rows 2", "target_file_size 1048576", "id BIGINT NOT NULL", "a b DECIMAL(9,2)[]"):
        assert line.split() in shown
    assert headrace.tables() == ["shop.Orders"]
    headrace.run("table", "drop", "shop.orders", *LAKE)
    assert headrace.tables() == []
    assert 'no table "shop.orders"' in headrace.fails("scan", "shop.orders", *LAKE)
    assert headrace.run("scan", "shop.orders", *LAKE, "--count", "--snapshot", snapshot).stdout == "2\n"
    assert "no snapshot 99" in headrace.fails("scan", "shop.orders", *LAKE, "--snapshot", 99)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (("scan", "t"), 1, "there is no lake at lake"),
        (("table", "list"), 1, "there is no lake"),
        (("table", "drop", "t"), 1, "there is no lake"),
        (("scan", "t", "--format", "xml"), 2, "--format must be"),
        (("scan", "t", "--snapshot", "x"), 2, "--snapshot"),
        (("table", "create", "t", "--columns", "a NUMBER"), 2, '"NUMBER" is not a type'),
        (("table", "create", "t", "--columns", "a INT", "--set", "size=1"), 2, 'no option "size"'),
        (("table", "create", "t", "--columns", "a INT", "--set", "parquet_compression=zip"), 2, "must be"),
    ],
)
def test_a_mistake_is_named_and_creates_no_lake(headrace, arguments, code, message):
    assert message in headrace.fails(*arguments, *LAKE, code=code)
    assert not (headrace.folder / "lake").exists()


def test_each_format_keeps_null_and_odd_text_apart(headrace):
    text = 'n,s\n1,""\n,\n3,"a,""b""\n\x1b[2J雪"\n'
    headrace.load(headrace.write("in.csv", text))
    assert headrace.run("scan", "t", *LAKE, "--format", "csv").stdout == text
    lines = headrace.run("scan", "t", *LAKE, "--format", "jsonl").stdout.splitlines()
    assert [json.loads(line) for line in lines] == [
        {"n": 1, "s": ""}, {"n": None, "s": None}, {"n": 3, "s": 'a,"b"\n\x1b[2J雪'},
    ]  # fmt: skip
    assert headrace.run("scan", "t", *LAKE).stdout.splitlines() == [
        "     n  s",
        "BIGINT  VARCHAR",
        "------  ----------------",
        "     1",
        "  NULL  NULL",
        '     3  a,"b"\\n\\x1b[2J雪',
        "(3 rows)",
    ]


def test_doubles_come_back_exactly(headrace):
    numbers = [x for (x,) in struct.iter_unpack("d", random.Random(1).randbytes(8 * 5000)) if x == x]
    numbers += [0.1, -0.0, 1e15, 1e16, 1e-4, 1e-5, 5e-324]
    headrace.run("table", "create", "t", *LAKE, "--columns", "x DOUBLE")
    headrace.load(headrace.write("in.csv", "\n".join(["x", *map(repr, numbers)])))
    assert headrace.rows() == [[repr(x)] for x in numbers]


def test_a_closed_pipe_is_quiet_and_a_failed_write_is_not(headrace):
    headrace.load(headrace.write("in.csv", "n\n" + "".join(f"{i}\n" for i in range(200_000))))
    assert "(200000 rows, the first 40 shown" in headrace.run("scan", "t", *LAKE).stdout
    scan = headrace.start("scan", "t", *LAKE, "--format", "csv")
    assert scan.stdout.readline() == b"n\n"
    scan.stdout.close()
    assert (scan.wait(), scan.stderr.read()) == (0, b"")
    with open("/dev/full", "wb") as full:
        scan = headrace.start("scan", "t", *LAKE, "--format", "csv", stdout=full)
    assert scan.wait() == 1
    assert b"cannot write to standard output" in scan.stderr.read()
