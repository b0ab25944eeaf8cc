"""Headrace obeys the options that DuckDB sets on a lake."""

import pyarrow.parquet as pq
import pytest
from duck import assert_both_read
from id_table import LAKE, create, load, pairs, write_rows
from scenes import wait_until

pytestmark = pytest.mark.catalogs("sqlite", "postgres")


@pytest.fixture
def duck(headrace, attach):
    """Has attached a lake with the empty table t."""
    create(headrace)
    return attach()


def load_files(headrace, count, table="t"):
    for first in range(0, count * 600, 600):
        load(headrace, range(first, first + 600), table=table)


def test_a_server_leaves_a_table_without_auto_compact_alone(headrace, duck):
    duck.run("CALL lake.set_option('auto_compact', false, table_name => 't')")
    load_files(headrace, 8)
    load(headrace, [-1])
    files = duck.files()
    headrace.serve("--flush-after", "1s")
    # Once the server has flushed and merged a later table, it has had its chance at t.
    create(headrace, table="watched")
    load_files(headrace, 8, "watched")
    wait_until(lambda: len(duck.files("watched")) < 8)
    merged = duck.files("watched")
    load(headrace, [-1], table="watched")
    wait_until(lambda: duck.files("watched") != merged)
    assert duck.files() == files


def test_compacting_the_whole_lake_skips_a_table_without_auto_compact(headrace, duck):
    duck.run("CALL lake.set_option('auto_compact', false, table_name => 't')")
    for table in ("t", "other"):
        load_files(headrace, 2, table)
    headrace.run("compact", *LAKE)
    assert (len(duck.files()), len(duck.files("other"))) == (2, 1)


@pytest.mark.parametrize(
    ("option", "age", "kept"), [("1 week", "1 day", True), ("1 minute", "5 minutes", False)]
)
def test_delete_older_than_says_how_long_replaced_files_stay(headrace, duck, option, age, kept):
    duck.run(f"CALL lake.set_option('delete_older_than', '{option}')")
    load_files(headrace, 2)
    files = duck.files()
    headrace.run("compact", *LAKE)
    then = duck.value(f"SELECT (now() - INTERVAL '{age}')::VARCHAR")
    assert duck.catalog(f"UPDATE ducklake_files_scheduled_for_deletion SET schedule_start = '{then}'") == [
        (2,)
    ]
    headrace.run("expire", *LAKE)
    assert [path.exists() for path in files] == [kept, kept]


def test_expire_older_than_says_which_snapshots_expire(headrace, duck):
    duck.run("CALL lake.set_option('expire_older_than', '1 day')")
    snapshots = [load(headrace, [id]) for id in range(4)]
    then = duck.value("SELECT (now() - INTERVAL '2 days')::VARCHAR")
    duck.catalog(f"UPDATE ducklake_snapshot SET snapshot_time = '{then}' WHERE snapshot_id <= {snapshots[1]}")
    headrace.run("expire", *LAKE)
    # The last of the old snapshots may stay, as the state of the lake a day ago.
    assert duck.snapshots() in (snapshots[1:], snapshots[2:])


@pytest.mark.parametrize(("threshold", "deleted", "rewritten"), [(0.9, 500, False), (0.05, 100, True)])
def test_rewrite_delete_threshold_says_which_files_are_rewritten(
    headrace, duck, threshold, deleted, rewritten
):
    duck.run(f"CALL lake.set_option('rewrite_delete_threshold', {threshold})")
    load(headrace, range(1000))
    duck.run(f"DELETE FROM t WHERE id < {deleted}")
    files = duck.files()
    headrace.run("compact", *LAKE)
    assert (duck.files() != files) == rewritten
    assert_both_read(headrace, duck, pairs(range(deleted, 1000)))


@pytest.mark.parametrize("version", [1, 2])
def test_parquet_version_says_which_encodings_files_may_use(headrace, duck, version):
    duck.run(f"CALL lake.set_option('parquet_version', {version})")
    load(headrace, range(20_000))
    (file,) = duck.files()
    encodings = pq.read_metadata(file).row_group(0).column(0).encodings
    assert ("DELTA_BINARY_PACKED" in encodings) == (version == 2)
    assert_both_read(headrace, duck, pairs(range(20_000)))


@pytest.mark.parametrize("folders", [True, False])
def test_hive_file_pattern_says_whether_buckets_have_folders(headrace, attach, folders):
    create(headrace, "--key", "id", "--buckets", 2)
    duck = attach()
    duck.run(f"CALL lake.set_option('hive_file_pattern', {folders})")
    load(headrace, range(2000))
    assert {path.parent.name for path in duck.files()} == ({"bucket=0", "bucket=1"} if folders else {"t"})
    load(headrace, range(2000, 2100))
    duck.run("CHECKPOINT")
    assert_both_read(headrace, duck, pairs(range(2100)))


@pytest.mark.parametrize("key", [(), ("--key", "id")], ids=["plain", "keyed"])
def test_require_commit_message_refuses_a_load_without_one(headrace, attach, key):
    create(headrace, *key)
    duck = attach()
    duck.run("CALL lake.set_option('require_commit_message', true)")
    before = duck.snapshots()
    assert "--commit-message" in headrace.fails("load", write_rows(headrace, [1]), "--table", "t", *LAKE)
    assert duck.snapshots() == before

    load(headrace, [1], 0, "--commit-message", "it's a load")
    headrace.run("compact", *LAKE, "--commit-message", "upkeep")
    messages = duck.run(f"SELECT commit_message FROM lake.snapshots() WHERE snapshot_id > {before[-1]}")
    assert set(messages) == {("it's a load",), ("upkeep",)}
    assert_both_read(headrace, duck, pairs([1]))
