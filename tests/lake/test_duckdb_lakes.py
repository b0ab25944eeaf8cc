"""Lakes that DuckDB wrote are read right, and stay right when we add to them."""

import contextlib
import csv
import io
import shutil
import sqlite3

import postgres_catalog
import pytest

LAKE = ("--lake", "lake")


@pytest.fixture
def copy_lake(shared, headrace):
    def copy(name):
        source = shared / "ducklake/lakes" / name
        shutil.copytree(source / "data", headrace.folder / "lake/data", copy_function=shutil.copyfile)
        with contextlib.closing(sqlite3.connect(headrace.folder / "lake/catalog.sqlite")) as db:
            db.executescript("PRAGMA synchronous = OFF;" + (source / "catalog.sql").read_text())
            if headrace.catalog:
                data = f"{headrace.folder.resolve()}/lake/data/"
                db.execute("UPDATE ducklake_metadata SET value = ? WHERE key = 'data_path'", [data])
                postgres_catalog.copy_from_sqlite(db, headrace.catalog)
        return source

    return copy


# We print nested values as JSON, and DuckDB in a way of its own.
NESTED = [
    ["[1,null,3]", """{"a":1,"b":"x, 'y'"}""", '{"k":1.5}', '[{"tags":["NULL",null,""],"day":"2026-01-02"}]'],
    ["[]", '{"a":null,"b":null}', "{}", "[]"],
    ["", "", "", ""],
]


def assert_reads_as_duckdb_did(headrace, oracle, source):
    for path in sorted((source / "expected").iterdir()):
        table, snapshot, _ = path.name.split(".")
        table = 'sales.Odd "name", really' if table == "odd" else table
        text = headrace.run("scan", table, *LAKE, "--snapshot", snapshot, "--format", "csv").stdout
        ours = [row or [""] for row in csv.reader(io.StringIO(text, newline=""))]
        expected = [row[1:] for row in csv.reader(io.StringIO(path.read_text(), newline=""))]
        if table == "nested":
            expected[1:] = NESTED * (len(expected) // 3)
        in_force = f"{snapshot} BETWEEN begin_snapshot AND coalesce(end_snapshot - 1, {snapshot})"
        if oracle.catalog(f"SELECT 1 FROM ducklake_sort_info WHERE {in_force}"):
            ours[1:], expected[1:] = sorted(ours[1:]), sorted(expected[1:])
        assert ours == expected, path


@pytest.mark.parametrize("name", ["append", "schema", "types", "sorted", "buckets", "deletes", "inlined"])
def test_every_snapshot_is_read_right_and_reading_writes_nothing(headrace, oracle, copy_lake, name):
    source = copy_lake(name)
    before = (headrace.folder / "lake/catalog.sqlite").read_bytes()
    assert_reads_as_duckdb_did(headrace, oracle, source)
    assert headrace.run("check", *LAKE).stdout == "ok\n"
    assert (headrace.folder / "lake/catalog.sqlite").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "table", "column"),
    [
        ("append", "events", "id"),
        ("schema", "renamed", "id"),
        ("types", "scalars", "i32"),
        ("sorted", "t", "id"),
        ("deletes", "t", "id"),
        ("inlined", "t", "id"),
    ],
)
def test_every_snapshot_stays_right_after_loads_a_flush_and_a_compaction(
    headrace, oracle, copy_lake, name, table, column
):
    def by_row_id():
        lake = oracle.module.Lake(oracle.folder)
        source = lake.rows(lake.find(table, lake.snapshots[-1]), lake.snapshots[-1])
        return lake.duck.execute(
            f"SELECT COLUMNS(*)::VARCHAR FROM {source} ORDER BY {source}.rowid"
        ).fetchall()

    source = copy_lake(name)
    had = len(headrace.rows(table))
    headrace.run("table", "alter", table, *LAKE, "--set", "data_inlining_row_limit=2")
    for rows in ("-5\n", "4\n-7\n3\n", "2\n"):
        headrace.load(headrace.write("in.csv", f"{column}\n{rows}"), table=table)
    before = by_row_id()
    headrace.run("flush", *LAKE)
    if name == "sorted":
        headrace.run("compact", table, *LAKE)
        assert "(id % 3) ASC" in headrace.run("table", "show", table, *LAKE).stdout
    headrace.run("table", "alter", table, *LAKE, "--sorted-by", f"{column} DESC")
    headrace.run("compact", *LAKE)
    assert_reads_as_duckdb_did(headrace, oracle, source)
    headrace.run("expire", *LAKE, "--retain", "0", "--keep-files", "0")
    assert by_row_id() == before and len(before) == had + 5
    assert oracle.problems() == []


def test_a_load_follows_renames_and_defaults(headrace, oracle, copy_lake):
    copy_lake("schema")
    before = headrace.rows("renamed")
    headrace.load(headrace.write("in.csv", "B,id\nnew,-6000000000\n"), table="renamed")
    assert headrace.rows("renamed") == [*before, ["-6000000000", "new", "42", ""]]
    assert oracle.problems() == []


@pytest.mark.catalogs("sqlite", "postgres")
def test_a_load_widens_duckdbs_bounds_and_replace_ends_inlined_rows(headrace, oracle, copy_lake):
    copy_lake("types")
    headrace.write("in.csv", "f32,d18,day,tstz,text\n7.5,123.5,2000-01-01,2030-01-01 00:00:00Z,zz\n")
    headrace.load("in.csv", table="scalars")
    assert oracle.problems() == []
    assert oracle.query("FROM rows", "scalars").num_rows == 7
    replaced = headrace.load("in.csv", "--replace", table="scalars")["snapshot"]
    assert oracle.problems() == []
    assert len(headrace.rows("scalars")) == oracle.query("FROM rows", "scalars").num_rows == 1
    assert oracle.query("FROM rows", "scalars", replaced - 1).num_rows == 7


def test_a_table_that_duckdb_partitioned_takes_loads(headrace, oracle, copy_lake):
    copy_lake("buckets")
    had = len(headrace.rows())
    headrace.load(headrace.write("in.csv", "id\n" + "".join(f"{n}\n" for n in range(1000))))
    headrace.run("compact", "t", *LAKE)
    assert len(headrace.rows()) == had + 1000
    assert oracle.catalog("SELECT count(*) FROM ducklake_data_file WHERE end_snapshot IS NULL") == [(4,)]
    assert oracle.problems(only_headrace=False) == []


@pytest.mark.catalogs("sqlite")
def test_duckdbs_text_for_rare_inlined_values_is_read_or_named(headrace, oracle, copy_lake):
    copy_lake("types")
    values = [
        "0044-03-15 (BC)",
        "-infinity",
        "12000-01-01 00:00:00.25",
        "-1 year -2 months 3 days -100:00:00.5",
    ]
    oracle.catalog("UPDATE ducklake_column SET column_type = 'interval' WHERE column_name = 'text'")
    oracle.catalog(f"UPDATE ducklake_inlined_data_1_1 SET (day, ts, ts_ms, text) = {tuple(values)}")
    scan = ("scan", "scalars", *LAKE, "--snapshot", "3", "--columns", "day,ts,ts_ms,text", "--format", "csv")
    assert headrace.run(*scan).stdout.splitlines()[1] == ",".join(values)
    oracle.catalog("UPDATE ducklake_inlined_data_1_1 SET day = '2026-02-30'")
    assert '"2026-02-30" is not a DATE' in headrace.fails(*scan)


def test_a_type_that_arrow_lacks_is_refused_by_name(headrace, oracle, copy_lake):
    copy_lake("append")
    oracle.catalog("UPDATE ducklake_column SET column_type = 'int128' WHERE column_name = 'id'")
    assert 'column "id" has the type "int128"' in headrace.fails("scan", "events", "--lake", "lake")
