"""Damage is found, named and repaired, whether a disk did it or another program."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import headrace as hr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from id_table import EXPIRE_ALL, LAKE, create, delete_keys, load, load_arrow, pairs, scan, write_rows

both_catalogs = pytest.mark.catalogs("sqlite", "postgres")


def open_lake(headrace):
    return hr.Lake(headrace.catalog or headrace.folder / "lake")


def flip(path, offset, bit=0):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1 << bit
    path.write_bytes(content)


def column_bytes(path, column):
    """The range of a column's pages, with their headers."""
    chunk = pq.read_metadata(path).row_group(0).column(column)
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return range(start, start + chunk.total_compressed_size)


@pytest.mark.parametrize("codec", ["snappy", "uncompressed"])
def test_no_flipped_bit_in_a_page_or_its_header_gives_wrong_rows(headrace, oracle, codec):
    rng = random.Random(1)
    rows = pa.table(
        {
            "id": range(2000),
            "v": [rng.random() for _ in range(2000)],
            "kind": [rng.choice(["a", "b", None]) for _ in range(2000)],
            "name": [rng.randbytes(4).hex() for _ in range(2000)],
        }
    )
    columns = "id BIGINT, v DOUBLE, kind VARCHAR, name VARCHAR"
    create(headrace, "--set", f"parquet_compression={codec}", columns=columns)
    load_arrow(headrace, rows)
    (file,) = oracle.folder.rglob("*.parquet")
    lake = open_lake(headrace)
    for column in range(4):
        pages = column_bytes(file, column)
        starts = {pages[0], pq.read_metadata(file).row_group(0).column(column).data_page_offset}
        in_headers = [(start + at, bit) for start in starts for at in range(28) for bit in range(8)]
        in_bodies = [(offset, rng.randrange(8)) for offset in rng.sample(pages[-20:], 15)]
        for offset, bit in in_headers + in_bodies:
            flip(file, offset, bit)
            try:
                found = pa.table(lake.scan("t"))
            except (hr.Error, OSError, pa.ArrowException) as error:
                assert file.name in str(error) and file.name in lake.check()[0], (column, offset, bit)
            else:
                assert found.equals(rows) and (offset, bit) in in_headers, (column, offset, bit)
            flip(file, offset, bit)


def test_a_damaged_page_stops_scans_compaction_and_publishing_until_the_file_is_restored(headrace, oracle):
    create(headrace, "--key", "id")
    load(headrace, range(600))
    (file,) = oracle.folder.rglob("*.parquet")
    load(headrace, range(600, 1200))
    damaged = column_bytes(file, 0)[-1]
    flip(file, damaged)
    assert headrace.run("check", *LAKE, "--quick").stdout == "ok\n"
    upsert = ("load", write_rows(headrace, [5], 1), "--table", "t", "--visible-timeout", "1s")
    for command in [("scan", "t", "--format", "csv"), ("compact",), ("check",), upsert]:
        result = headrace.run(*command, *LAKE, code=None if command == upsert else 1)
        assert file.name in result.stdout + result.stderr, command
    flip(file, damaged)
    headrace.run("compact", *LAKE)
    assert scan(headrace) == [(id, int(id == 5)) for id in range(1200)]


def test_a_damaged_delete_file_is_named(headrace, oracle):
    create(headrace, "--key", "id")
    load(headrace, range(2000))
    delete_keys(headrace, range(0, 2000, 3))
    ((name,),) = oracle.catalog("SELECT path FROM ducklake_delete_file")
    file = oracle.folder / "data/main/t" / name
    flip(file, column_bytes(file, 1)[-1])
    assert file.name in headrace.run("scan", "t", *LAKE, code=1).stderr
    assert file.name in headrace.run("check", *LAKE, code=1).stdout


@both_catalogs
def test_delete_files_that_overlap_are_found_and_a_compaction_joins_them(headrace, oracle):
    create(headrace, "--key", "id", "--set", "rewrite_delete_threshold=1")
    load(headrace, range(2000))
    first = delete_keys(headrace, range(600))
    oracle.catalog("CREATE TABLE earlier AS SELECT * FROM ducklake_delete_file")
    ((name,),) = oracle.catalog("SELECT path FROM earlier")
    shutil.copy(oracle.folder / "data/main/t" / name, oracle.folder / "data/main/t/earlier.parquet")
    second = delete_keys(headrace, range(600, 1200))
    oracle.catalog("UPDATE earlier SET path = 'earlier.parquet', delete_file_id = 0")
    oracle.catalog("INSERT INTO ducklake_delete_file SELECT * FROM earlier")
    assert "delete files that overlap" in headrace.run("check", *LAKE, "--quick", code=1).stdout
    headrace.run("compact", "t", *LAKE)
    assert headrace.run("check", *LAKE).stdout == "ok\n" and oracle.problems() == []
    assert scan(headrace, "--snapshot", first) == pairs(range(600, 2000))
    assert scan(headrace, "--snapshot", second) == scan(headrace) == pairs(range(1200, 2000))


@both_catalogs
def test_deletes_that_are_both_inlined_and_in_a_file_are_found_and_joined(headrace, oracle):
    """DuckDB leaves them so when it retries the commit of a flush."""
    create(headrace, "--key", "id", "--set", "rewrite_delete_threshold=1")
    load(headrace, range(2000))
    first = delete_keys(headrace, range(3))
    oracle.catalog("CREATE TABLE earlier AS SELECT * FROM ducklake_inlined_delete_1")
    delete_keys(headrace, range(3, 600))
    oracle.catalog("INSERT INTO ducklake_inlined_delete_1 SELECT * FROM earlier")
    assert "or its inlined deletes" in headrace.run("check", *LAKE, "--quick", code=1).stdout
    assert scan(headrace) == pairs(range(600, 2000))
    headrace.run("compact", "t", *LAKE)
    assert headrace.run("check", *LAKE).stdout == "ok\n" and oracle.problems() == []
    assert scan(headrace, "--snapshot", first) == pairs(range(3, 2000))
    assert scan(headrace) == pairs(range(600, 2000))


@both_catalogs
def test_deletes_that_overlap_are_found_in_a_dropped_table(headrace, oracle):
    create(headrace, "--key", "id")
    load(headrace, range(2000))
    delete_keys(headrace, range(600))
    oracle.catalog(
        "INSERT INTO ducklake_inlined_delete_1 (file_id, row_id, begin_snapshot) "
        "SELECT data_file_id, 0, begin_snapshot FROM ducklake_delete_file"
    )
    headrace.run("table", "drop", "t", *LAKE)
    assert "delete files that overlap" in headrace.run("check", *LAKE, "--quick", code=1).stdout


def insert_as_another_program(headrace, oracle, ids, v):
    """Loads while the table's key is hidden, which leaves the catalog as an INSERT by DuckDB does."""
    oracle.catalog("UPDATE headrace_key SET table_id = -table_id")
    for table in ("partition_info", "partition_column"):
        oracle.catalog(f"UPDATE ducklake_{table} SET table_id = -table_id")
    load(headrace, ids, v)
    for table in ("headrace_key", "ducklake_partition_info", "ducklake_partition_column"):
        oracle.catalog(f"UPDATE {table} SET table_id = -table_id")


@both_catalogs
@pytest.mark.parametrize("count", [2, 600], ids=["inlined", "in_a_file"])
@pytest.mark.parametrize("hidden_by", ["nothing", "our upkeep", "their expiry"])
def test_another_programs_insert_stops_loads_until_a_reindex(headrace, oracle, count, hidden_by):
    create(headrace, "--key", "id", "--buckets", 2)
    load(headrace, range(1000))
    insert_as_another_program(headrace, oracle, range(1000, 1000 + count), 0)
    inserted = load(headrace, [0], table="other") - 1
    if hidden_by == "our upkeep":
        headrace.run("compact", *LAKE)
        headrace.run(*EXPIRE_ALL, *LAKE)
    if hidden_by == "their expiry":
        for table in ("ducklake_snapshot", "ducklake_snapshot_changes"):
            oracle.catalog(f"DELETE FROM {table} WHERE snapshot_id <= {inserted}")
    assert "reindex" in headrace.fails("load", write_rows(headrace, [1000], 1), "--table", "t", *LAKE)
    assert f"{1000 + count} keys" in headrace.run("reindex", "t", *LAKE).stderr.replace(",", "")
    load(headrace, [0, 1000], 1)
    assert scan(headrace) == [(id, int(id in (0, 1000))) for id in range(1000 + count)]


@both_catalogs
@pytest.mark.parametrize(("options", "kept"), [((), 1), (("--sequence", "v"), 5)], ids=["last", "sequence"])
def test_keys_with_two_rows_are_reported_and_the_newest_can_be_kept(headrace, oracle, options, kept):
    create(headrace, "--key", "id", *options)
    load(headrace, range(1000), 5)
    load(headrace, [1000], 5)
    insert_as_another_program(headrace, oracle, [7, 1000], 1)
    assert "two rows or more for 2 of its keys (id=7; id=1000)" in headrace.run("check", *LAKE, code=1).stdout
    assert headrace.run("reindex", "t", *LAKE, code=1).stdout == "id=7\nid=1000\n"
    assert len(scan(headrace)) == 1003

    result = open_lake(headrace).reindex("t", keep_newest=True)
    assert (result.keys, result.duplicate_keys, result.rows_deleted) == (1001, 2, 2)
    assert scan(headrace) == [(id, kept if id in (7, 1000) else 5) for id in range(1001)]
    load(headrace, [7, 1000], 5)
    assert scan(headrace) == pairs(range(1001), 5)
    assert headrace.run("check", *LAKE).stdout == "ok\n"


def test_check_reports_nothing_false_beside_compaction_and_expiry(headrace):
    create(headrace, "--key", "id", "--set", "data_inlining_row_limit=0")
    lake = open_lake(headrace)

    def churn():
        with hr.Client(lake=lake) as client:
            for v in range(25):
                for first in (0, 50, 25):
                    client.load(pa.table({"id": range(first, first + 50), "v": [v] * 50}), "t")
                lake.compact("t")
                lake.expire(retain=0, keep_files=0)

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        while not churning.done():
            assert lake.check() == []
        churning.result()
