"""The commands that work on a lake."""

import json
import random
import struct

import headrace as hr
import pyarrow as pa
import pytest
from scenes import wait_until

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
        (("scan", "t", "--where", "a 1"), 2, "--where: expected"),
        (("compact",), 1, "there is no lake"),
        (("expire", "--retain", "week"), 2, "--retain"),
        (("table", "alter", "t"), 2, "say what to change"),
        (("table", "create", "t", "--columns", "a INT", "--sorted-by", "b"), 2, 'cannot sort by "b"'),
        (("table", "create", "t", "--columns", "a NUMBER"), 2, '"NUMBER" is not a type'),
        (("table", "create", "t", "--columns", "a INT", "--set", "size=1"), 2, 'no option "size"'),
        (("table", "create", "t", "--columns", "a INT", "--set", "parquet_compression=zip"), 2, "must be"),
    ],
)
@pytest.mark.catalogs("sqlite")
def test_a_mistake_is_named_and_creates_no_lake(headrace, arguments, code, message):
    assert message in headrace.fails(*arguments, *LAKE, code=code)
    assert not (headrace.folder / "lake").exists()


def test_each_format_keeps_null_and_odd_text_apart(headrace):
    text = 'n,s\n1,""\n"",\n3,"a,""b""\n\x1b[2J雪"\n'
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


def test_a_filter_says_what_it_skipped_and_show_tells_the_overlap(headrace):
    headrace.run(
        "table",
        "create",
        "t",
        *LAKE,
        "--columns",
        "n INT, s VARCHAR",
        "--sorted-by",
        "n",
        "--set",
        "data_inlining_row_limit=0",
    )
    for rows in ("5,a\n1,b\n", "3,c\n7,d\n", "9,e\n"):
        headrace.load(headrace.write("in.csv", "n,s\n" + rows))
    for where in ("n>=7", "n IN (7, 9) AND s <> ''"):
        result = headrace.run("scan", "t", *LAKE, "--where", where, "--columns", "s", "--format", "csv")
        assert result.stdout == "s\nd\ne\n" and "skipped 1 of 3 files" in result.stderr
    assert (
        "skipped 2 of 3 files, and 0 of 1 row" in headrace.run("scan", "t", *LAKE, "--where", "n < 2").stderr
    )
    shown = [line.split() for line in headrace.run("table", "show", "t", *LAKE).stdout.splitlines()]
    for line in ("sorted by n ASC NULLS LAST", "overlapping files 2", "overlap depth 2", "unsorted files 0"):
        assert line.split() in shown
    assert "replaced 3 files (3 already in order)" in headrace.run("compact", *LAKE).stderr
    assert headrace.run("snapshots", *LAKE).stdout.split()[-3::2] == [
        "5",
        "merge_adjacent:1,inlined_delete:1",
    ]


def test_check_finds_a_missing_a_cut_and_a_miscounted_file(headrace, oracle):
    headrace.run("table", "create", "t", *LAKE, "--columns", "n INT", "--set", "data_inlining_row_limit=0")
    for _ in range(4):
        headrace.load(headrace.write("in.csv", "n\n1\n"))
    files = [
        oracle.folder / "data/main/t" / name
        for (name,) in oracle.catalog("SELECT path FROM ducklake_data_file ORDER BY data_file_id")
    ]
    files[0].unlink()
    files[1].write_bytes(files[1].read_bytes()[:50])
    oracle.catalog("UPDATE ducklake_data_file SET record_count = 2 WHERE data_file_id = 2")
    faults = headrace.run("check", *LAKE, code=1).stdout.splitlines()
    for fault, file, what in zip(
        faults, files[:3], ["is missing", "has 50 bytes", "has 1 rows"], strict=True
    ):
        assert f"{file.name} {what}" in fault
    assert files[0].name in headrace.fails("compact", "t", *LAKE)


@pytest.mark.catalogs("sqlite", "postgres")
def test_check_finds_a_prepared_load_whose_file_is_lost(headrace):
    server = headrace.serve()
    with hr.Client(server.address) as client, client.stream("t", "n INT", label="mine") as stream:
        stream.append(pa.table({"n": [1]}))
        stream.prepare()
    server.kill()  # Or its upkeep would move the file back.
    server.wait()
    assert headrace.run("check", *LAKE).stdout == "ok\n"
    (staged,) = (headrace.folder / "lake/data").rglob("*.staged")
    moved = headrace.folder / "lake/data/main/t" / f"{staged.stem}.parquet"  # As by a commit that was killed.
    moved.parent.mkdir(parents=True, exist_ok=True)
    staged.rename(moved)
    assert headrace.run("check", *LAKE).stdout == "ok\n"
    moved.unlink()
    fault = headrace.run("check", *LAKE, code=1).stdout
    assert fault.startswith('the prepared load "mine" cannot be committed: ') and staged.name in fault


@pytest.mark.catalogs("sqlite")
def test_serve_says_how_to_attach_and_flushes_and_expires_by_itself(headrace, oracle):
    server = headrace.serve("--flush-after", "0", "--retain", "0")
    catalog = oracle.folder.resolve() / "catalog.sqlite"
    assert server.stdout.readline().decode() == f"ATTACH 'ducklake:sqlite:{catalog}' AS lake;\n"
    headrace.load(headrace.write("in.csv", "n\n1\n2\n"), "--server", server.address)
    kept = "SELECT changes_made FROM ducklake_snapshot JOIN ducklake_snapshot_changes USING (snapshot_id)"
    wait_until(lambda: oracle.catalog(kept) == [("inline_flush:1",)])
    assert headrace.rows() == [["1"], ["2"]]
