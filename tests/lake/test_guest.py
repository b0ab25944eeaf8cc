"""Lakes that are laid out and set up as only DuckDB would do it. tests/ducklake has DuckDB make them."""

import contextlib
import shutil
import sqlite3
from datetime import UTC, datetime, timedelta

import duckdb
import headrace as hr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from id_table import EXPIRE_ALL, LAKE, create, load, load_arrow, pairs, scan, write_rows
from scenes import wait_until

sqlite_only = pytest.mark.catalogs("sqlite")


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, autocommit=True)) as db:
        return db.execute(statement).fetchall()


def make_theirs(headrace, catalog, data_path):
    """A lake with 600 rows, of which Headrace knows nothing."""
    load(headrace, range(600))
    ours, theirs = headrace.folder / "lake", headrace.folder / catalog
    theirs.parent.mkdir(exist_ok=True)
    (ours / "catalog.sqlite").rename(theirs)
    shutil.copytree(ours / "data/main", headrace.folder / data_path / "main")
    shutil.rmtree(ours)
    for kind, name in sql(theirs, "SELECT type, name FROM sqlite_master WHERE name LIKE 'headrace%'"):
        sql(theirs, f"DROP {kind} IF EXISTS {name}")
    sql(theirs, f"UPDATE ducklake_metadata SET value = '{data_path}' WHERE key = 'data_path'")
    sql(theirs, "PRAGMA journal_mode = DELETE")
    return theirs


@sqlite_only
@pytest.mark.parametrize("data_path", ["{folder}/elsewhere/", "files/", "theirs/metadata.sqlite.files/"])
@pytest.mark.parametrize("location", ["theirs", "theirs/metadata.sqlite"])
def test_a_catalog_of_any_name_with_any_data_path_takes_loads(headrace, location, data_path):
    data_path = data_path.format(folder=headrace.folder)
    catalog = make_theirs(headrace, "theirs/metadata.sqlite", data_path)
    lake = ("--lake", location)
    load(headrace, range(600, 1200), 0, *lake)
    headrace.run("compact", *lake)
    headrace.run(*EXPIRE_ALL, *lake)
    assert scan(headrace, lake=lake) == pairs(range(1200))
    assert hr.Lake(headrace.folder / location).count("t") == 1200  # From another working folder.
    (file,) = headrace.folder.rglob("*.parquet")
    assert file.parent == headrace.folder / data_path / "main/t"
    assert sql(catalog, "SELECT value FROM ducklake_metadata WHERE key = 'data_path'") == [(data_path,)]
    assert list(headrace.folder.rglob("*.sqlite")) == [catalog]


@sqlite_only
def test_what_we_cannot_share_is_refused_with_the_way_forward_and_no_second_lake(headrace):
    catalog = make_theirs(headrace, "theirs/a.sqlite", "files/")
    command = ("load", write_rows(headrace, [1]), "--table", "t", "--lake")
    sql(catalog, "UPDATE ducklake_metadata SET value = '1.1' WHERE key = 'version'")
    assert "DUCKLAKE_VERSION '1.0'" in headrace.fails(*command, "theirs")
    shutil.copy(catalog, catalog.with_name("b.sqlite"))
    assert "several catalogs" in headrace.fails(*command, "theirs")

    (headrace.folder / "duck").mkdir()
    duckdb.connect(headrace.folder / "duck/metadata.ducklake").close()
    for location in ("duck", "duck/metadata.ducklake"):
        assert "COPY FROM DATABASE" in headrace.fails(*command, location)
    assert list(headrace.folder.rglob("catalog.sqlite")) == []


def test_a_file_that_was_added_from_outside_is_read_by_its_name_mapping(headrace, oracle):
    create(
        headrace, "--set", "data_inlining_row_limit=0", columns="id BIGINT, year INT, p STRUCT(x INT, y INT)"
    )
    load_arrow(headrace, pa.table({"id": [1, 2]}))
    added = headrace.folder / "year=2026/added.parquet"
    added.parent.mkdir()
    pq.write_table(pa.table({"unused": ["a", "b"], "point": [{"b": 4, "a": 3}, None], "n": [1, 2]}), added)
    footer = int.from_bytes(added.read_bytes()[-8:-4], "little")
    for statement in [
        f"UPDATE ducklake_data_file SET path = '{added}', path_is_relative = false, mapping_id = 7, "
        f"file_size_bytes = {added.stat().st_size}, footer_size = {footer}",
        "DELETE FROM ducklake_file_column_stats",
        "DELETE FROM headrace_file",
        "INSERT INTO ducklake_column_mapping VALUES (7, 1, 'map_by_name')",
        "INSERT INTO ducklake_name_mapping VALUES (7, 0, 'n', 1, NULL, false), "
        "(7, 1, 'year', 2, NULL, true), (7, 2, 'point', 3, NULL, false), "
        "(7, 3, 'a', 4, 2, false), (7, 4, 'b', 5, 2, false)",
    ]:
        oracle.catalog(statement)
    rows = [(1, 2026, {"x": 3, "y": 4}), (2, 2026, None)]
    assert scan(headrace) == rows
    load_arrow(headrace, pa.table({"id": [3]}))
    headrace.run("compact", *LAKE)
    headrace.run(*EXPIRE_ALL, *LAKE)
    assert scan(headrace) == [*rows, (3, None, None)]
    assert added.exists()


def test_a_struct_field_that_duckdb_added_is_read_and_loaded(headrace, oracle):
    create(headrace, columns="id BIGINT, p STRUCT(x BIGINT)")
    headrace.run("table", "alter", "t", *LAKE, "--set", "data_inlining_row_limit=0")
    load_arrow(headrace, pa.table({"id": [1], "p": [{"x": 1}]}))
    headrace.run("table", "alter", "t", *LAKE, "--add-column", "y BIGINT")
    oracle.catalog(
        "UPDATE ducklake_column SET parent_column = 2, nulls_allowed = false WHERE column_name = 'y'"
    )
    load_arrow(headrace, pa.table({"id": [2, 3], "p": [{"x": 2, "y": 5}, {"x": 3, "y": None}]}))
    assert [p for _, p in scan(headrace)] == [{"x": 1, "y": None}, {"x": 2, "y": 5}, {"x": 3, "y": None}]


@pytest.mark.parametrize(
    ("kind", "default", "text"),
    [
        ("BOOLEAN", "CAST(''t'' AS BOOLEAN)", "true"),
        ("DATE", "CAST(''2026-01-02'' AS DATE)", "2026-01-02"),
        ("DATE", "current_date", None),
    ],
)
def test_a_default_is_filled_in_if_it_is_a_constant(headrace, oracle, kind, default, text):
    create(headrace, columns=f"id BIGINT, filled {kind}")
    oracle.catalog(
        f"UPDATE ducklake_column SET default_value = '{default}', default_value_type = 'expression' "
        "WHERE column_name = 'filled'"
    )
    headrace.write("in.csv", "id\n1\n")
    if text is None:
        assert '"filled"' in headrace.fails("load", "in.csv", "--table", "t", *LAKE)
    else:
        headrace.load("in.csv")
        assert headrace.rows() == [["1", text]]


def set_option(oracle, name, value):
    oracle.catalog(f"INSERT INTO ducklake_metadata VALUES ('{name}', '{value}', NULL, NULL)")


def live_files(oracle, table=1):
    return oracle.catalog(
        f"SELECT path FROM ducklake_data_file WHERE end_snapshot IS NULL AND table_id = {table}"
    )


def test_a_table_without_auto_compact_is_compacted_only_by_name(headrace, oracle):
    create(headrace, "--set", "data_inlining_row_limit=1", "--set", "auto_compact=false")
    for ids in [[0], *([id, id + 1] for id in range(1, 17, 2))]:
        load(headrace, ids)
    headrace.run("compact", *LAKE)
    server = headrace.serve("--flush-after", "1ms")
    load(headrace, [0], table="other")
    wait_until(lambda: live_files(oracle, table=2))
    server.terminate()
    assert server.wait() == 0 and len(live_files(oracle)) == 8
    headrace.run("compact", "t", *LAKE)
    assert len(live_files(oracle)) == 1


def test_the_lakes_ages_for_snapshots_and_files_hold_unless_others_are_given(headrace, oracle):
    load(headrace, range(600))
    load(headrace, range(600, 1200))
    headrace.run("compact", *LAKE)
    two_days_ago = f"{datetime.now(UTC) - timedelta(days=2):%F %T}+00"
    oracle.catalog(f"UPDATE ducklake_files_scheduled_for_deletion SET schedule_start = '{two_days_ago}'")
    oracle.catalog(f"UPDATE ducklake_snapshot SET snapshot_time = '{two_days_ago}' WHERE snapshot_id <= 2")
    set_option(oracle, "delete_older_than", "1 week")
    set_option(oracle, "expire_older_than", "1 day")
    assert "expired 0 snapshots, deleted 0 files" in headrace.run("expire", *LAKE, "--retain", "3d").stderr
    assert "expired 2 snapshots, deleted 0 files" in headrace.run("expire", *LAKE).stderr
    assert "deleted 2 files" in headrace.run("expire", *LAKE, "--keep-files", "1h").stderr


@pytest.mark.parametrize(("threshold", "deleted", "compacts"), [(0.9, 500, False), (0.05, 100, True)])
def test_rewrite_delete_threshold_says_which_files_are_compacted(
    headrace, oracle, threshold, deleted, compacts
):
    create(headrace, "--key", "id")
    set_option(oracle, "rewrite_delete_threshold", threshold)
    load(headrace, range(1000))
    load_arrow(headrace, pa.table({"id": range(deleted), "__op": [1] * deleted}))
    before = live_files(oracle)
    headrace.run("compact", *LAKE)
    assert (live_files(oracle) != before) == compacts


@pytest.mark.parametrize("version", ["V1", "V2"])
def test_parquet_version_says_which_encodings_files_may_use(headrace, oracle, version):
    create(headrace, columns="id BIGINT, name VARCHAR")
    set_option(oracle, "parquet_version", version)
    rows = pa.table({"id": range(20_000), "name": map(str, range(20_000))})
    load_arrow(headrace, rows)
    (file,) = oracle.folder.rglob("*.parquet")
    group = pq.read_metadata(file).row_group(0)
    assert ["DELTA" in str(group.column(i).encodings) for i in (0, 1)] == [version == "V2"] * 2
    assert pq.read_table(file).to_pydict() == rows.to_pydict()


@pytest.mark.parametrize("key", [(), ("--key", "id")], ids=["plain", "keyed"])
def test_require_commit_message_refuses_a_commit_without_one(headrace, oracle, key):
    create(headrace, *key)
    set_option(oracle, "require_commit_message", "true")
    assert "--commit-message" in headrace.fails("load", write_rows(headrace, [1]), "--table", "t", *LAKE)
    load(headrace, [2], 0, "--commit-message", "it's a load")
    assert scan(headrace) == pairs([2])
    messages = "SELECT commit_message FROM ducklake_snapshot_changes WHERE snapshot_id > 1"
    assert oracle.catalog(messages) == [("it's a load",)]
