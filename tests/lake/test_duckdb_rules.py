"""We write what DuckDB's extension needs, and give way to it. tests/ducklake runs the extension itself."""

import contextlib
import re
from decimal import Decimal

import headrace as hr
import postgres_catalog
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from id_table import EXPIRE_ALL, LAKE, create, delete_keys, load, load_arrow, pairs, scan
from read_lake import murmur3
from scenes import wait_until

both_catalogs = pytest.mark.catalogs("sqlite", "postgres")


def notes(oracle, snapshot="(SELECT max(snapshot_id) FROM ducklake_snapshot)"):
    ((text,),) = oracle.catalog(
        f"SELECT changes_made FROM ducklake_snapshot_changes WHERE snapshot_id = {snapshot}"
    )
    return {note.split(":")[0] for note in text.split(",")}


def stored(oracle, table):
    """The content of each file that the catalog's table lists."""
    paths = oracle.catalog(f"SELECT path FROM {table} ORDER BY begin_snapshot")
    return [pq.ParquetFile(oracle.folder / "data/main/t" / path).read() for (path,) in paths]


@both_catalogs
def test_deletes_and_compactions_are_noted_so_that_duckdb_sees_its_conflicts(headrace, oracle):
    create(headrace, "--key", "id")
    load(headrace, range(1000))
    for ids in (range(3), range(700)):
        assert {"deleted_from_table", "inlined_delete"} <= notes(oracle, load(headrace, ids, 1))
    headrace.run("compact", *LAKE)
    assert notes(oracle) == {"merge_adjacent", "inlined_delete"}


@both_catalogs
def test_a_data_file_has_one_delete_file_that_dates_each_row(headrace, oracle):
    create(headrace, "--key", "id")
    load(headrace, range(3000))
    deleted_at = []
    for count in (700, 3, 700):
        deleted_at += [delete_keys(headrace, range(len(deleted_at), len(deleted_at) + count))] * count
        assert oracle.problems() == []
    (deletes,) = stored(oracle, "ducklake_delete_file")
    assert deletes["_ducklake_internal_snapshot_id"].to_pylist() == deleted_at
    assert oracle.catalog("SELECT * FROM ducklake_inlined_delete_1") == []
    for snapshot in set(deleted_at):
        gone = sum(at <= snapshot for at in deleted_at)
        assert scan(headrace, "--snapshot", snapshot) == pairs(range(gone, 3000))


@pytest.mark.parametrize(("option", "folders"), [("true", {"bucket=0", "bucket=1"}), ("false", {"t"})])
def test_the_files_of_a_bucket_are_in_the_folder_that_duckdb_would_choose(headrace, oracle, option, folders):
    create(headrace, "--key", "id", "--buckets", 2, "--set", f"hive_file_pattern={option}")
    load(headrace, range(2000))
    load(headrace, range(2000, 2100))
    for command in ("flush", "compact"):
        headrace.run(command, *LAKE)
        assert {path.parent.name for path in oracle.folder.rglob("*.parquet")} == folders
        assert oracle.problems() == []


@both_catalogs
def test_a_compaction_keeps_the_snapshots_that_added_and_deleted_each_row(headrace, oracle):
    """DuckDB's change feed is made of those, so it shows each change once, and none for the compaction."""
    create(headrace, "--key", "id")
    added, deleted = [], []
    for v, ids in enumerate([range(2000), range(700), range(700, 703), range(1000, 1800)]):
        snapshot = load(headrace, ids, v)
        added += [(id, v, snapshot) for id in ids]
        deleted += [snapshot] * len(ids) * (v > 0)
        headrace.run("compact", *LAKE)

    found = []
    for path, begin in oracle.catalog("SELECT path, begin_snapshot FROM ducklake_data_file"):
        for row in pq.ParquetFile(oracle.folder / "data/main/t" / path).read().to_pylist():
            found.append((row["id"], row["v"], row.get("_ducklake_internal_snapshot_id", begin)))
    assert sorted(found) == sorted(added)
    found = []
    for path, begin in oracle.catalog("SELECT path, begin_snapshot FROM ducklake_delete_file"):
        for row in pq.ParquetFile(oracle.folder / "data/main/t" / path).read().to_pylist():
            found.append(row.get("_ducklake_internal_snapshot_id", begin))
    assert sorted(found) == deleted


def test_a_compaction_keeps_more_deleted_rows_than_fit_its_memory(headrace):
    create(headrace, "--key", "id")
    model, history = {}, {}
    for v, step in enumerate([1, 2, 3], 1):
        ids = range(0, 200_000, step)
        model |= dict(pairs(ids, v))
        history[load(headrace, ids, v)] = sorted(model.items())
    headrace.run("compact", *LAKE, "--memory", "16MB")
    for snapshot, rows in history.items():
        assert scan(headrace, "--snapshot", snapshot) == rows


@both_catalogs
@pytest.mark.parametrize(
    ("layout", "how"),
    [(("--key", "id"), ()), (("--sorted-by", "id"), ("--replace",))],
    ids=["upsert", "replace"],
)
def test_a_sort_order_is_hidden_from_duckdb_while_deleted_rows_are_inlined(headrace, oracle, layout, how):
    def dialects():
        return oracle.catalog("SELECT dialect FROM ducklake_sort_expression")

    create(headrace, *layout)
    load(headrace, range(10))
    assert dialects() == [("duckdb",)]
    load(headrace, reversed(range(10)), 1, *how)
    assert dialects() == [("headrace",)] and oracle.problems() == []
    headrace.run("flush", *LAKE)
    assert dialects() == [("duckdb",)]
    (flushed,) = stored(oracle, "ducklake_data_file")
    assert flushed["id"].to_pylist() == sorted(2 * list(range(10)))


@pytest.mark.catalogs("postgres")
@pytest.mark.parametrize(
    ("key", "buckets", "inlined"), [("a b~", 2, 1), ("é", 1, 1), *((key, 2, 0) for key in "é\\'\"\n\x7f")]
)
def test_a_key_that_duckdb_would_hash_in_its_escaped_form_is_not_inlined(headrace, key, buckets, inlined):
    create(headrace, "--key", "id", "--buckets", buckets, columns="id VARCHAR")
    load_arrow(headrace, pa.table({"id": [key]}))
    assert hr.Lake(headrace.catalog).describe_table("t").inlined_rows == inlined
    assert scan(headrace) == [(key,)]


@pytest.mark.parametrize("copies", [1, 300], ids=["small", "large"])
def test_infinite_dates_have_both_bounds(headrace, oracle, copies):
    infinity = 2**31 - 1
    for days, bounds in [
        ([0, infinity], ("1970-01-01", "infinity")),
        ([-infinity], ("-infinity", "infinity")),
    ]:
        load_arrow(headrace, pa.table({"day": pa.array(days * copies, pa.date32())}))
        assert oracle.catalog("SELECT min_value, max_value FROM ducklake_table_column_stats") == [bounds]


@pytest.mark.catalogs("postgres")
@pytest.mark.parametrize("commands", [[("flush",)], [("table", "drop", "t"), EXPIRE_ALL]], ids=str)
def test_loads_go_on_while_upkeep_wants_a_lock_that_another_program_holds(headrace, oracle, commands):
    load(headrace, range(10))
    with contextlib.closing(postgres_catalog.Session(headrace.catalog)) as other:
        other.execute("BEGIN; SELECT * FROM ducklake_inlined_data_1_1 FOR UPDATE")
        for command in commands[:-1]:
            headrace.run(*command, *LAKE)
        upkeep = headrace.start(*commands[-1], *LAKE)
        wait_until(lambda: oracle.catalog("SELECT 1 FROM pg_locks WHERE NOT granted"))
        for id in range(3):
            load(headrace, [id], table="other")
        assert upkeep.poll() is None
    assert upkeep.wait() == 0
    assert scan(headrace, table="other") == pairs(range(3))


def test_a_null_list_of_structs_with_a_uuid_loads(headrace):
    create(headrace, columns="id BIGINT, items STRUCT(tag UUID)[]")
    load_arrow(headrace, pa.table({"id": [1]}))
    load_arrow(headrace, pa.table({"id": [2], "items": pa.nulls(1)}))
    assert headrace.rows() == [["1", ""], ["2", ""]]


@pytest.mark.catalogs("sqlite")
def test_snapshot_times_are_spelled_as_duckdb_compares_them(headrace, oracle):
    with hr.Client(lake=oracle.folder) as client:
        for id in range(200):  # One time in ten ends in a zero.
            client.load(pa.table({"id": [id]}), "t")
    for (time,) in oracle.catalog("SELECT snapshot_time FROM ducklake_snapshot"):
        assert re.fullmatch(r"[-\d]+ [:\d]+(\.\d*[1-9])?\+00", time)


def test_a_wide_decimal_without_whole_digits_is_hashed_by_duckdbs_text(headrace, oracle):
    options = ("--key", "id", "--buckets", 256, "--set", "data_inlining_row_limit=0")
    create(headrace, *options, columns="id DECIMAL(20,20)")
    load_arrow(headrace, pa.table({"id": pa.array([Decimal("-0.5")], pa.decimal128(20, 20))}))
    bucket = murmur3(b"-.50000000000000000000") % 256
    assert oracle.catalog("SELECT partition_value FROM ducklake_file_partition_value") == [(str(bucket),)]
