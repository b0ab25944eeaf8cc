"""Partitioned tables: their folders, their order of rows, their pruning and their upkeep."""

import datetime
import random

import headrace as hr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from id_table import EXPIRE_ALL, LAKE, create, load_arrow, scan, write_rows
from job_model import read_rows

NO_INLINING = ("--set", "data_inlining_row_limit=0")


def folders(headrace):
    """The folder of each data file, below the table's."""
    table = headrace.folder / "lake/data/main/t"
    return sorted(str(path.parent.relative_to(table)) for path in table.rglob("*.parquet"))


def write_days(headrace, ids, name="days.csv"):
    return headrace.write(name, "id,day\n" + "".join(f"{id},2026-01-{1 + id * 7 % 3:02}\n" for id in ids))


def ids_of(headrace, *options):
    return [row[0] for row in read_rows(headrace, "t", *options)]


def test_a_load_creates_partitions_and_keeps_source_order(headrace, oracle, where):
    ids = random.Random(1).sample(range(30_000), 30_000)
    headrace.load(write_days(headrace, ids), "--partitioned-by", "year(day), day", *where)
    assert folders(headrace) == [f"year=2026/day=2026-01-0{day}" for day in (1, 2, 3)]
    assert ids_of(headrace) == oracle.query("SELECT id FROM rows")["id"].to_pylist() == ids
    assert oracle.problems() == []
    shown = headrace.run("table", "show", "t", *LAKE).stdout
    assert "year(day), day" in shown


def test_values_stay_values_in_folder_names(headrace, oracle):
    values = [
        "a/b",
        "..",
        None,
        "",
        "x=y",
        "%2F",
        "雪",
        "a\0b",
        "'; DROP TABLE ducklake_table; --",
        "é" * 400,
    ]
    create(headrace, "--partitioned-by", '"a/b"', *NO_INLINING, columns='"a/b" VARCHAR')
    load_arrow(headrace, pa.table({"a/b": values}))
    assert read_rows(headrace, "t") == [(value,) for value in values]
    found = folders(headrace)
    assert len(found) == len(values) and all("/" not in folder and len(folder) <= 255 for folder in found)
    assert {f"a%2Fb={name}" for name in ("a%2Fb", "..", "__HIVE_DEFAULT_PARTITION__", "", "%252F")} < set(
        found
    )
    assert oracle.problems() == []


@pytest.mark.parametrize("key", [(), ("--key", "id")])
def test_too_many_partitions_are_refused_before_any_is_written(headrace, key):
    create(headrace, "--partitioned-by", "v", *key)
    name = headrace.write("many.csv", "id,v\n" + "".join(f"{n},{n}\n" for n in range(10_001)))
    assert "more than 10000 partitions by v" in headrace.fails("load", name, "--table", "t", *LAKE)
    assert folders(headrace) == [] and scan(headrace) == []


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("nope", "no such column"),
        ("year(id)", "the column's type is int64"),
        ("lower(id)", "there are year, month, day, hour and bucket"),
        ("bucket(0, id)", "a number of buckets"),
        ("id, ID", "twice"),
    ],
)
def test_a_partitioning_that_cannot_be_is_refused(headrace, sql, cause):
    arguments = ("table", "create", "t", *LAKE, "--columns", "id BIGINT", "--partitioned-by", sql)
    assert cause in headrace.fails(*arguments, code=2)


@pytest.mark.catalogs("sqlite")
@pytest.mark.parametrize(
    ("layout", "condition", "files"),
    [
        ("month(ts)", "month(ts) = 2", 1),
        ("bucket(4, id)", "id = 7", 1),
        ("year(ts), month(ts)", "ts >= '2026-03-01' AND ts::DATE < '2026-05-01'", 2),
    ],
)
def test_a_scan_opens_only_the_partitions_that_may_match(headrace, layout, condition, files):
    start = datetime.datetime(2025, 1, 1)
    rows = pa.table({"id": range(730), "ts": [start + datetime.timedelta(days=n) for n in range(730)]})
    load_arrow(headrace, rows, "--partitioned-by", layout)
    wanted = scan(headrace, "--where", condition)
    holding = [
        path
        for path in (headrace.folder / "lake").rglob("*.parquet")
        if {id for id, _ in wanted} & set(pq.ParquetFile(path).read()["id"].to_pylist()) or path.unlink()
    ]
    assert len(holding) == files and scan(headrace, "--where", condition) == wanted


@pytest.mark.parametrize("layout", [(), ("--sorted-by", "id DESC"), ("--key", "id")])
def test_flush_and_compaction_leave_a_file_in_each_partition_and_follow_a_change(headrace, oracle, layout):
    create(headrace, "--partitioned-by", "day", *layout, columns="id BIGINT, day DATE")
    for ids in (range(10), range(10, 2000), range(2000, 2020)):
        headrace.load(write_days(headrace, ids))
    for change, wanted in [
        ((), [f"day=2026-01-0{day}" for day in (1, 2, 3)]),
        (("--partitioned-by", "month(day)"), ["month=1"]),
        (("--reset-partitions",), ["bucket=0" if "--key" in layout else "month=1"]),
    ]:
        if change:
            headrace.run("table", "alter", "t", *LAKE, *change)
        headrace.run("compact", "t", *LAKE)
        headrace.run(*EXPIRE_ALL, *LAKE)
        assert folders(headrace) == wanted
        assert (sorted if layout else list)(ids_of(headrace)) == list(range(2020))
        assert oracle.problems() == []


def test_a_partition_column_can_be_renamed_but_not_dropped(headrace):
    create(headrace, "--partitioned-by", "v")
    for change in (("--drop-column", "v"), ("--retype-column", "v VARCHAR")):
        assert 'partitioned by column "v"' in headrace.fails("table", "alter", "t", *LAKE, *change)
    headrace.run("table", "alter", "t", *LAKE, "--rename-column", "v=w")
    headrace.load(headrace.write("a.csv", "id,w\n" + "1,2\n" * 600))
    assert folders(headrace) == ["w=2"]


def test_an_upsert_moves_a_row_to_its_new_partition(headrace, oracle):
    create(headrace, "--key", "id", "--buckets", 2, "--partitioned-by", "v", *NO_INLINING)
    headrace.load(write_rows(headrace, range(100), 1))
    headrace.load(write_rows(headrace, range(50), 2))
    assert scan(headrace) == [(id, 2 if id < 50 else 1) for id in range(100)]
    assert {folder for folder in folders(headrace) if folder != "."} == {
        f"v={v}/bucket={bucket}" for v in (1, 2) for bucket in (0, 1)
    }
    assert oracle.problems() == []


@pytest.mark.catalogs("sqlite")
def test_loads_that_overlap_get_row_ids_of_their_own(headrace, oracle):
    create(headrace, "--partitioned-by", "v")
    batches = [
        pa.table({"id": range(first, first + 1000), "v": [0, 1] * 500}) for first in (0, 1000, 2000, 3000)
    ]
    with hr.Client(lake=headrace.folder / "lake") as client:
        streams = [client.stream("t", batches[0].schema, label=f"l{n}") for n in range(4)]
        for stream, rows in zip(streams, batches, strict=True):
            stream.append(rows)
        streams[3].prepare()
        streams[2].prepare()
        streams[0].commit()
        streams[1].commit()
        client.commit_prepared("t", ["l2", "l3"])
    assert ids_of(headrace) == list(range(4000))
    assert set(folders(headrace)) == {"v=0", "v=1"} and len(folders(headrace)) == 6
    assert oracle.problems() == []


def test_a_shape_describes_a_new_table_and_is_checked_against_an_old_one(headrace, where):
    name = headrace.write("a.csv", "id,name,__op\n1,b,0\n2,A,0\n1,c,0\n3,d,0\n3,,1\n")
    shape = {"--key": "id", "--partitioned-by": "bucket(2, name)", "--sorted-by": "lower(name) DESC"}
    headrace.load(name, *(word for pair in shape.items() for word in pair), *where)
    assert scan(headrace) == [(1, "c"), (2, "A")]
    headrace.load(name, "--key", "ID", "--sorted-by", 'LOWER( "name" ) desc', *where)
    for option, value, cause in [
        ("--key", "name", 'has the primary key "id", and the load asks for "name"'),
        ("--partitioned-by", "name", 'has the partitioning "bucket(2, name)"'),
        ("--sorted-by", "lower(name)", "has the sort order"),
    ]:
        assert cause in headrace.fails("load", name, "--table", "t", option, value, *where)
    assert "no such column" in headrace.fails("load", name, "--table", "u", "--key", "nope", *where)
    assert headrace.tables() == ["t"]


def test_a_sort_order_may_be_an_expression(headrace):
    create(headrace, "--sorted-by", "lower(name) DESC, id % 2", columns="id BIGINT, name VARCHAR")
    rows = [(id, random.Random(id).choice("aAbBcC")) for id in range(2000)]
    for part in (rows[:900], rows[900:910], rows[910:]):
        headrace.load(headrace.write("a.csv", "id,name\n" + "".join(f"{id},{name}\n" for id, name in part)))
    headrace.run("compact", "t", *LAKE)
    assert read_rows(headrace, "t") == sorted(rows, key=lambda row: (-ord(row[1].lower()), row[0] % 2))
    assert "nothing to do" in headrace.run("compact", "t", *LAKE).stderr
    assert "sort order" in headrace.fails("table", "alter", "t", *LAKE, "--drop-column", "name")
    assert "now" in headrace.fails("table", "alter", "t", *LAKE, "--sorted-by", "name || now()")
