"""Partitions, sort expressions, deletes, renames and restores, beside DuckDB's own."""

import json
import os

import pytest
from id_table import EXPIRE_ALL, LAKE, assert_same, create, load, scan
from job_model import LAYOUTS, JobModel, read_rows

pytestmark = pytest.mark.catalogs("sqlite", "postgres")
COLUMNS = "id BIGINT, ts TIMESTAMP, tag VARCHAR, day DATE, ok BOOLEAN, price DECIMAL(9,2)"
ROWS = """SELECT n AS id, TIMESTAMP '2025-12-31 22:00' + to_hours(n % 4) AS ts,
    ['a/b', '..', '', NULL, '雪 x'][n % 5 + 1] AS tag, DATE '2026-01-01' + (n % 2)::INTEGER AS day,
    n % 3 = 0 AS ok, (n % 2 / 4)::DECIMAL(9,2) AS price FROM range({}, {}) AS r(n)"""
PARTITIONINGS = [
    "tag",
    "year(ts), month(ts), day(ts), hour(ts)",
    "bucket(3, id), bucket(2, tag)",
    "day, ok, price",
    "ts",
]


def load_from_duckdb(headrace, duck, first, end):
    duck.run(f"COPY ({ROWS.format(first, end)}) TO 'rows.parquet'")
    headrace.load("rows.parquet")


def assert_both_have(headrace, duck, query):
    wanted = list(map(repr, duck.run(query)))
    assert_same(map(repr, duck.run("FROM t")), wanted, "DuckDB")
    assert_same(map(repr, read_rows(headrace, "t")), wanted, "Headrace")


@pytest.mark.parametrize("creator", ["headrace", "duckdb"])
@pytest.mark.parametrize("sql", PARTITIONINGS)
def test_both_put_a_row_in_the_same_partition_and_folder(headrace, attach, sql, creator):
    create(headrace, *(("--partitioned-by", sql) if creator == "headrace" else ()), columns=COLUMNS)
    duck = attach()
    if creator == "duckdb":
        duck.run(f"ALTER TABLE t SET PARTITIONED BY ({sql})")
    load_from_duckdb(headrace, duck, 0, 600)
    duck.run(f"INSERT INTO t {ROWS.format(0, 600)}")
    files = duck.catalog(
        """SELECT regexp_replace(path, '[^/]*$', ''), record_count,
               list(partition_value ORDER BY partition_key_index)
           FROM ducklake_data_file JOIN ducklake_file_partition_value USING (data_file_id) GROUP BY path, 2"""
    )
    assert len(files) > 2 and all(files.count(file) == 2 for file in files), files
    headrace.run("compact", "t", *LAKE)
    assert len(duck.files()) == len(files) / 2
    assert_both_have(headrace, duck, f"{ROWS.format(0, 600)} UNION ALL {ROWS.format(0, 600)}")
    assert duck.value("SELECT count(DISTINCT rowid) FROM t") == 1200


@pytest.mark.parametrize("sql", ["day", "year(ts), month(ts)"])
def test_duckdb_prunes_and_merges_our_partitions(headrace, attach, sql):
    create(headrace, "--partitioned-by", sql, columns=COLUMNS)
    duck = attach()
    for first in (0, 1000):
        load_from_duckdb(headrace, duck, first, first + 1000)
    duck.run("CALL ducklake_merge_adjacent_files('lake')")
    assert duck.run("SELECT id FROM t ORDER BY rowid") == [(n,) for n in range(2000)]
    assert_both_have(headrace, duck, ROWS.format(0, 2000))
    for path in duck.files():
        if "2026-01-01" in str(path) or "2025" in str(path):
            path.unlink()
    condition = "day = '2026-01-02'" if sql == "day" else "ts >= '2026-01-01'"
    assert duck.value(f"SELECT count(id) FROM t WHERE {condition}") == 1000


@pytest.mark.parametrize("key", [(), ("--key", "id")], ids=["plain", "keyed"])
@pytest.mark.parametrize("sql", PARTITIONINGS)
def test_duckdbs_flush_keeps_the_rows_that_we_have_not_deleted(headrace, attach, sql, key):
    create(headrace, "--partitioned-by", sql, *key, columns=COLUMNS)
    duck = attach()
    load_from_duckdb(headrace, duck, 0, 60)
    headrace.run("delete", "t", *LAKE, "--where", "id % 7 = 3")
    duck.run("CALL ducklake_flush_inlined_data('lake')")
    assert_both_have(headrace, duck, ROWS.format(0, 60) + " WHERE n % 7 <> 3")


def test_we_compact_by_the_expression_that_duckdb_stored(headrace, attach):
    create(headrace, columns=COLUMNS)
    duck = attach()
    order = "upper(tag) DESC NULLS LAST, date_trunc('day', ts) ASC, id % 10 DESC, id ASC"
    duck.run(f"ALTER TABLE t SET SORTED BY ({order})")
    for first in (0, 1000):
        duck.run(f"INSERT INTO t {ROWS.format(first, first + 1000)}")
    headrace.run("compact", "t", *LAKE)
    assert read_rows(headrace, "t") == duck.run(f"FROM t ORDER BY {order}")


def test_duckdb_goes_on_after_an_erasure(headrace, attach):
    create(headrace)
    duck = attach()
    load(headrace, range(1000))
    assert duck.value("SELECT max(id) FROM t") == 999
    headrace.run("delete", "t", *LAKE, "--where", "id = 999")
    headrace.run("compact", "t", *LAKE, "--purge")
    assert duck.value("SELECT max(id) FROM t") == 998
    headrace.run(*EXPIRE_ALL, *LAKE)
    duck.run("INSERT INTO t SELECT -range, 0 FROM range(1, 1000)")
    assert duck.catalog(
        "SELECT min_value, max_value FROM ducklake_table_column_stats WHERE column_id = 1"
    ) == [("-999", "998")]
    assert duck.rows() == scan(headrace) == [(id, 0) for id in range(-999, 999)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEADRACE_MODEL_SEEDS", "1"))))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_duckdb_reads_every_snapshot_of_the_job_model(headrace, attach, layout, seed):
    model = JobModel(headrace, layout, seed)
    duck = attach()

    def read_newest():
        assert_same(map(repr, duck.run(f"FROM {model.state.name}")), map(repr, model.state.rows), "DuckDB")
        lowest = min((row[0] for row in model.state.rows), default=None)
        assert duck.run(f"SELECT count(*), min(id) FROM {model.state.name}") == [
            (len(model.state.rows), lowest)
        ]

    def flush():
        duck.run("CALL ducklake_flush_inlined_data('lake')")

    for _ in range(2):
        model.run(read_newest, read_newest, read_newest, flush)
        for snapshot, state in model.snapshots.items():
            rows = duck.run(f"FROM {state.name} AT (VERSION => {snapshot})")
            assert_same(map(repr, rows), map(repr, state.rows), f"DuckDB at {snapshot}")
        model.verify()
        duck.run("SELECT count(*) FROM ducklake_expire_snapshots('lake', older_than => now())")
        duck.run("SELECT count(*) FROM ducklake_cleanup_old_files('lake', cleanup_all => true)")
        read_newest()
        model.expire()


VALUES = {
    "VARCHAR": ["a", "it's", "雪", "b\\c"],
    "BLOB": ["a", "b"],
    "JSON": ['{"a": 1}', "2"],
    "UUID": ["00000000-0000-0000-0000-000000000007", "ffffffff-0000-0000-0000-000000000007"],
    "UBIGINT": ["1", "18446744073709551615"],
    "UINTEGER": ["1", "4294967295"],
    "FLOAT": ["0.1", "nan", "-0.0", "1e30"],
    "DOUBLE": ["0.1", "nan", "0", "-0.0", "inf"],
    "DECIMAL(38,2)": ["0.10", "-5"],
    "BOOLEAN": ["true", "false"],
    "DATE": ["2026-01-31", "1900-01-01"],
    "TIME": ["10:00:00.5", "00:00:00"],
    "TIMESTAMP_NS": ["2026-01-31 10:00:00.123456789", "2026-01-31"],
    "TIMESTAMP_MS": ["2026-01-31 10:00:00.12", "2026-01-31"],
    "TIMESTAMPTZ": ["2026-01-31 10:00:00.5+00", "2026-01-31 00:00:00+00"],
    "INTERVAL": ["1 month", "30 days", "1 day"],
}


@pytest.mark.parametrize("sql", ["v", "bucket(3, v)"])
def test_duckdbs_flush_keeps_our_deletes_whatever_the_type_of_the_partitions(headrace, attach, sql):
    wrong, duck = [], None
    for number, (kind, values) in enumerate(VALUES.items()):
        table = f"t{number}"
        create(headrace, "--partitioned-by", sql, table=table, columns=f"id BIGINT, v {kind}")
        rows = [json.dumps({"id": id, "v": [None, *values][id % (len(values) + 1)]}) for id in range(60)]
        headrace.load(headrace.write("rows.json", "\n".join(rows)), table=table)
        headrace.run("delete", table, *LAKE, "--where", "id % 7 = 3")
        duck = duck or attach()
        duck.run(f"CALL ducklake_flush_inlined_data('lake', table_name => '{table}')")
        if duck.run(f"SELECT id FROM {table} ORDER BY id") != [(id,) for id in range(60) if id % 7 != 3]:
            wrong.append(kind)
    assert wrong == []
