"""Lakes that DuckDB wrote are read right or refused by name, and stay right when we add to them."""

import contextlib
import csv
import io
import shutil
import sqlite3

import pytest


@pytest.fixture
def copy_lake(shared, headrace):
    def copy(name):
        source = shared / "ducklake/lakes" / name
        shutil.copytree(source / "data", headrace.folder / "lake/data", copy_function=shutil.copyfile)
        with contextlib.closing(sqlite3.connect(headrace.folder / "lake/catalog.sqlite")) as db:
            db.executescript("PRAGMA synchronous = OFF;" + (source / "catalog.sql").read_text())
        return source

    return copy


@pytest.mark.parametrize(
    ("name", "features"),
    [
        ("append", set()),
        ("schema", set()),
        ("types", {"inlined rows"}),
        ("sorted", {"partial files"}),
        ("buckets", {"delete files"}),
        ("deletes", {"delete files", "rewritten file"}),
        ("inlined", {"inlined rows", "partial files", "delete files", "rewritten file"}),
    ],
)
def test_every_snapshot_is_read_right_or_refused_by_name(headrace, copy_lake, name, features):
    read = 0
    source = copy_lake(name)
    before = (headrace.folder / "lake/catalog.sqlite").read_bytes()
    for path in sorted((source / "expected").iterdir()):
        table, snapshot, _ = path.name.split(".")
        table = 'sales.Odd "name", really' if table == "odd" else table
        result = headrace.run(
            "scan", table, "--lake", "lake", "--snapshot", snapshot, "--format", "csv", code=None
        )
        if table == "nested":
            continue
        if result.returncode != 0:
            assert any(feature in result.stderr for feature in features), result.stderr
            continue
        expected = [row[1:] for row in csv.reader(io.StringIO(path.read_text(), newline=""))]
        assert [row or [""] for row in csv.reader(io.StringIO(result.stdout, newline=""))] == expected, path
        read += 1
    assert read > 0
    assert (headrace.folder / "lake/catalog.sqlite").read_bytes() == before


def test_duckdbs_parquet_files_give_duckdbs_text_for_every_type(headrace, oracle, copy_lake):
    source = copy_lake("types")
    oracle.catalog("DELETE FROM ducklake_inlined_data_tables")
    expected = list(csv.reader(io.StringIO((source / "expected/scalars.7.csv").read_text(), newline="")))
    assert headrace.rows("scalars") == [row[1:] for row in expected[4:]]
    assert headrace.rows("nested")[0] == [
        "[1,null,3]", """{"a":1,"b":"x, 'y'"}""", '{"k":1.5}',
        '[{"tags":["NULL",null,""],"day":"2026-01-02"}]',
    ]  # fmt: skip


def test_a_load_follows_renames_and_defaults(headrace, oracle, copy_lake):
    copy_lake("schema")
    before = headrace.rows("renamed")
    headrace.load(headrace.write("in.csv", "B,id\nnew,-6000000000\n"), table="renamed")
    assert headrace.rows("renamed") == [*before, ["-6000000000", "new", "42", ""]]
    assert oracle.problems() == []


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


@pytest.mark.parametrize(("name", "feature"), [("sorted", "a sort order"), ("buckets", "partitioning")])
def test_a_table_with_a_layout_that_we_do_not_write_is_refused(headrace, copy_lake, name, feature):
    copy_lake(name)
    assert feature in headrace.fails(
        "load", headrace.write("in.csv", "id\n1\n"), "--table", "t", "--lake", "lake"
    )


def test_a_type_that_arrow_lacks_is_refused_by_name(headrace, oracle, copy_lake):
    copy_lake("append")
    oracle.catalog("UPDATE ducklake_column SET column_type = 'int128' WHERE column_name = 'id'")
    assert 'column "id" has the type "int128"' in headrace.fails("scan", "events", "--lake", "lake")
