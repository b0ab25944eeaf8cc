"""DuckDB reads and maintains what Headrace wrote, and finds the values that it would have written itself."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import headrace as hr
import pyarrow as pa
import pytest
from duck import assert_both_read
from id_table import LAKE, assert_same, create, delete_keys, load, load_arrow, pairs

pytestmark = pytest.mark.catalogs("sqlite", "postgres")
INFINITY = 2**31 - 1  # As a date, in days.


def bounds(duck):
    """The stored bounds of the first column of the only table."""
    (row,) = duck.catalog("SELECT min_value, max_value FROM ducklake_table_column_stats WHERE column_id = 1")
    return row


@pytest.mark.parametrize("counts", [(700, 3, 700), (3, 700, 3), (700, 700, 3)], ids=str)
def test_duckdbs_flush_of_our_deletes_changes_no_snapshot(headrace, attach, read_lake, counts):
    create(headrace, "--key", "id")
    history = {load(headrace, range(3000)): pairs(range(3000))}
    first = 0
    for count in counts:
        snapshot = delete_keys(headrace, range(first, first + count))
        first += count
        history[snapshot] = pairs(range(first, 3000))
    duck = attach()
    for snapshot, rows in history.items():
        assert_both_read(headrace, duck, rows, snapshot)
    duck.run("CALL ducklake_flush_inlined_data('lake')")
    for snapshot, rows in history.items():
        assert_both_read(headrace, duck, rows, snapshot)
    assert read_lake("--check", "--strict") == "ok\n"


@pytest.mark.parametrize("buckets", [1, 4])
def test_duckdbs_checkpoints_alternate_with_keyed_loads(headrace, attach, read_lake, buckets):
    create(headrace, "--key", "id", "--buckets", buckets)
    duck = attach()
    load(headrace, range(100))
    duck.run("CHECKPOINT")
    load(headrace, range(100, 3000))
    duck.run("CHECKPOINT")
    assert len(duck.files()) == buckets
    load(headrace, range(50, 150), 1)
    duck.run("CHECKPOINT")
    assert_both_read(headrace, duck, [(id, int(50 <= id < 150)) for id in range(3000)])
    assert read_lake("--check", "--strict") == "ok\n"


@pytest.mark.parametrize("compacts", [False, True], ids=["loads_alone", "with_compactions"])
def test_the_change_feed_has_each_change_once_and_none_for_a_compaction(headrace, attach, compacts):
    create(headrace, "--key", "id")
    rows, changes = {}, []

    def change(ids, v):
        """Upserts the keys, or with `v` None deletes them."""
        snapshot = delete_keys(headrace, ids) if v is None else load(headrace, ids, v)
        changes.extend((snapshot, "delete", id, rows.pop(id)) for id in ids if id in rows)
        if v is not None:
            rows.update(pairs(ids, v))
            changes.extend((snapshot, "insert", id, v) for id in ids)

    change(range(4000), 0)
    for v, first in enumerate([0, 1500], 1):
        change(range(first, first + 700), v)
        change(range(first + 700, first + 703), v)
        change(range(first + 702, first + 1400), None)
        change(range(first + 1400, first + 1403), None)
        if compacts:
            headrace.run("compact", "t", *LAKE)
    change(range(3), 3)

    duck = attach()
    snapshots = duck.snapshots()[2:]
    for first, last in [(snapshots[0], snapshots[-1]), *zip(snapshots, snapshots, strict=True)]:
        # DuckDB labels deletes with the wrong snapshot_id even in its own lakes, and so mistakes some for
        # updates. The ranges of one snapshot check when each change happened.
        kind = "if(change_type IN ('insert', 'update_postimage'), 'insert', 'delete')"
        feed = f"ducklake_table_changes('lake', 'main', 't', {first}, {last})"
        wanted = [change for snapshot, *change in changes if first <= snapshot <= last]
        assert_same(duck.run(f"SELECT {kind}, id, v FROM {feed}"), map(tuple, wanted), feed)


@pytest.mark.parametrize("copies", [1, 300], ids=["small", "large"])
@pytest.mark.parametrize(
    ("days", "wanted"),
    [([0, INFINITY], ("1970-01-01", "infinity")), ([-INFINITY, 0], ("-infinity", "1970-01-01"))],
    ids=["infinity", "minus_infinity"],
)
def test_infinite_dates_give_both_bounds(headrace, attach, days, wanted, copies):
    load_arrow(headrace, pa.table({"day": pa.array(days * copies, pa.date32())}))
    duck = attach()
    assert bounds(duck) == wanted
    for day in wanted:
        assert duck.value(f"SELECT count(*) FROM t WHERE day = DATE '{day}'") == copies


def test_a_load_that_a_merged_commit_leaves_out_does_not_widen_the_bounds(headrace, attach):
    create(headrace)
    duck = attach()
    with hr.Client(headrace.serve().address) as client, ThreadPoolExecutor(8) as pool:

        def race(turn, racer):
            """All racers move one position from the same value, so all but one are refused."""
            move = hr.PositionMove("turn", expected=str(turn - 1) if turn else None, value=str(turn))
            with suppress(hr.FailedError, hr.RefusedError):
                client.load_small(pa.table({"id": [turn * 100 + racer]}), "t", position=move)

        for turn in range(20):
            list(pool.map(race, [turn] * 8, range(8)))
            ids = [id for id, _ in duck.rows()]
            assert len(ids) == turn + 1
            assert bounds(duck) == (str(min(ids)), str(max(ids)))


def test_a_null_list_of_structs_with_a_uuid_loads(headrace, attach):
    create(headrace, columns="id BIGINT, items STRUCT(tag UUID)[]")
    load_arrow(headrace, pa.table({"id": [1]}))
    load_arrow(headrace, pa.table({"id": [2], "items": pa.nulls(1)}))
    duck = attach()
    tag = uuid.UUID(int=7)
    duck.run(f"INSERT INTO t VALUES (3, [{{'tag': '{tag}'}}])")
    assert duck.rows() == [(1, None), (2, None), (3, [{"tag": tag}])]


def test_a_snapshot_is_found_by_its_own_time_when_that_ends_in_zero(headrace, attach):
    create(headrace)
    with hr.Client(headrace.serve().address) as client:
        for id in range(200):  # One time in ten ends in a zero.
            client.load(pa.table({"id": [id]}), "t")
    duck = attach()
    times = duck.run(
        "SELECT snapshot_id, snapshot_time::VARCHAR FROM ducklake_snapshots('lake') "
        "WHERE snapshot_id > 1 AND microsecond(snapshot_time) % 10 = 0 LIMIT 5"
    )
    assert times
    for snapshot, time in times:
        assert duck.run(f"FROM t AT (TIMESTAMP => TIMESTAMPTZ '{time}')") == duck.rows(snapshot=snapshot)


@pytest.mark.parametrize(("digits", "scale"), [(20, 20), (20, 2), (18, 18)])
def test_decimal_keys_go_into_duckdbs_buckets(headrace, attach, digits, scale):
    columns = f"id DECIMAL({digits},{scale})"
    create(headrace, "--key", "id", "--buckets", 8, "--set", "data_inlining_row_limit=0", columns=columns)
    ids = [Decimal(hundredths) / 100 for hundredths in range(-20, 21)]
    load_arrow(headrace, pa.table({"id": pa.array(ids, pa.decimal128(digits, scale))}))
    duck = attach()
    duck.run(f"CREATE TABLE theirs ({columns}); ALTER TABLE theirs SET PARTITIONED BY (bucket(8, id))")
    duck.run("INSERT INTO theirs FROM t")
    files = "ducklake_data_file JOIN ducklake_file_partition_value USING (data_file_id)"
    buckets = dict(duck.catalog(f"SELECT parse_filename(path), partition_value FROM {files}"))

    def placement(table):
        return [
            (id, buckets[file]) for id, file in duck.run(f"SELECT id, parse_filename(filename) FROM {table}")
        ]

    assert_same(placement("t"), placement("theirs"))


@pytest.mark.parametrize("buckets", [1, 3])
def test_duckdbs_flush_of_keys_that_were_upserted_twice_keeps_the_newer_rows(headrace, attach, buckets):
    """If the table has a sort order, DuckDB's flush mixes up live and deleted rows that tie in it."""
    create(headrace, "--key", "id", "--buckets", buckets)
    rows, history = {}, {}
    for v, ids in enumerate([range(30), range(0, 30, 4), range(0, 30, 3)]):
        rows.update(pairs(ids, v))
        history[load(headrace, ids, v)] = list(rows.items())
    duck = attach()
    duck.run("CALL ducklake_flush_inlined_data('lake')")
    for snapshot, rows in reversed(history.items()):
        assert_both_read(headrace, duck, rows, snapshot)


def test_duckdbs_flush_of_a_sorted_table_whose_rows_were_replaced_keeps_the_newer_rows(headrace, attach):
    create(headrace, "--sorted-by", "id")
    duck = attach()
    history = {load(headrace, range(200)): pairs(range(200))}
    assert_both_read(headrace, duck, pairs(range(200)))  # DuckDB now has the sort order in its cache.
    for v in (1, 2):
        history[load(headrace, range(200), v, "--replace")] = pairs(range(200), v)
    duck.run("CALL ducklake_flush_inlined_data('lake')")
    for snapshot, rows in history.items():
        assert_both_read(headrace, duck, rows, snapshot)


KEYS = [
    ("VARCHAR", "'key ' || i"),
    ("VARCHAR", "['é', '\\\\', '\"', chr(39), chr(10)][i % 5 + 1] || i"),
    ("BLOB", "encode('é' || i)"),
    ("UUID", "md5(i::VARCHAR)::UUID"),
    ("DATE", "DATE '2026-01-01' + i::INT"),
    ("TIMESTAMPTZ", "TIMESTAMPTZ '2026-01-01' + INTERVAL (i) HOUR"),
    ("TIME", "TIME '00:00' + INTERVAL (i) MINUTE"),
    ("DECIMAL(9,2)", "i / 4"),
    ("DECIMAL(30,2)", "i / 4"),
    ("UBIGINT", "i"),
    ("TINYINT", "i - 30"),
]


@pytest.mark.parametrize(("type", "key"), KEYS)
def test_duckdbs_flush_finds_the_bucket_of_each_replaced_row(headrace, attach, type, key):
    create(headrace, "--key", "id", "--buckets", 3, columns=f"id {type}, v BIGINT")
    duck = attach()
    for v, step in enumerate([1, 4, 3]):
        rows = f"SELECT ({key})::{type} AS id, {v} AS v FROM range(0, 60, {step}) r(i)"
        duck.run(f"COPY ({rows}) TO 'rows.parquet'")
        headrace.load("rows.parquet")
    query = "SELECT id::VARCHAR, v FROM t"
    before = duck.run(query)
    duck.run("CALL ducklake_flush_inlined_data('lake')")
    assert len(before) == 60
    assert_same(duck.run(query), before)


@pytest.mark.parametrize("key", [(), ("--key", "id")], ids=["plain", "keyed"])
def test_duckdbs_flush_after_our_compaction_of_its_deletes_changes_no_snapshot(
    headrace, attach, read_lake, key
):
    """The flush also takes the inlined deletes of files that have ended, and overlooks ended delete files."""
    create(headrace, *key)
    history = {load(headrace, range(1000)): pairs(range(1000))}
    duck = attach()
    for first in (300, 303):  # A delete file, and then inlined deletes.
        duck.run(f"DELETE FROM t WHERE id < {first}")
        history[duck.snapshots()[-1]] = pairs(range(first, 1000))
    headrace.run("compact", "t", *LAKE)
    duck.run("CALL ducklake_flush_inlined_data('lake')")
    for snapshot, rows in history.items():
        assert_both_read(headrace, duck, rows, snapshot)
    assert read_lake("--check", "--strict") == "ok\n"


@pytest.mark.parametrize("count", [3, 700])
def test_partial_updates_keep_the_values_in_files_that_duckdb_wrote(headrace, attach, count):
    values = {
        "small SMALLINT": "-i % 300",
        "unsigned UINTEGER": "4294967295 - i",
        "large UBIGINT": "18446744073709551615 - i",
        "price DECIMAL(9,2)": "nullif(-i, -7) / 4",
        "total DECIMAL(18,3)": "-i * 1000003",
        "day DATE": "DATE '1960-01-01' + i::INTEGER",
        "at TIMESTAMP": "TIMESTAMP '2026-01-01' + to_microseconds(i)",
        "real FLOAT": "i / 8",
        "flag BOOLEAN": "nullif(i % 3, 2) = 1",
        "text VARCHAR": "nullif('text ' || i % 50, 'text 0')",
        "bytes BLOB": "encode(i::VARCHAR)",
    }
    create(headrace, "--key", "id", columns=", ".join(["id BIGINT", "v BIGINT", *values]))
    duck = attach()
    duck.run(f"INSERT INTO lake.t SELECT i, 0, {', '.join(values.values())} FROM range(30000) r(i)")
    headrace.run("reindex", "t", *LAKE)
    kept = "SELECT * EXCLUDE (v) FROM lake.t ORDER BY id"
    before = duck.run(kept)
    load(headrace, range(7, 7 * count + 7, 7), 1)
    assert duck.value("SELECT sum(v) FROM lake.t") == count
    assert duck.run(kept) == before


def test_duckdb_sees_a_transaction_as_one_snapshot(headrace, attach, read_lake):
    create(headrace, "--key", "id")
    headrace.run("table", "create", "u", *LAKE, "--columns", "id BIGINT, v BIGINT")
    duck = attach()
    with hr.Client(headrace.serve().address) as client:
        snapshots = {}
        for count in (3, 700, 3):
            rows = pa.table({"id": range(count), "v": [len(snapshots)] * count})
            snapshots[client.load_tables({"t": rows, "u": rows}).snapshot] = count
    duck.run("CHECKPOINT lake")
    for value, (snapshot, count) in enumerate(snapshots.items()):
        for table in ("t", "u"):
            found = [sum(row[1] == value for row in duck.rows(table, at)) for at in (snapshot - 1, snapshot)]
            assert found == [0, count]
    assert read_lake("--check", "--strict") == "ok\n"
