"""DuckDB's queries and transactions give the right rows, or a conflict, when Headrace commits meanwhile."""

import subprocess

import duckdb
import postgres_catalog
import pytest
from duck import assert_both_read
from id_table import LAKE, assert_same, create, delete_keys, load, pairs, write_rows
from scenes import wait_until

both_catalogs = pytest.mark.catalogs("sqlite", "postgres")
both_kinds = pytest.mark.parametrize("key", [(), ("--key", "id")], ids=["plain", "keyed"])
EXPIRE_ALL = ("expire", "--retain", "0", "--keep-files", "0")


def load_files_and_inlined_rows(headrace, key):
    """Makes more files than a query opens ahead, so that it reads the inlined rows late. Returns the rows."""
    create(headrace, *key)
    for first in range(0, 3600, 600):
        load(headrace, range(first, first + 600))
    load(headrace, range(3600, 3700))
    if not key:
        return pairs(range(3700))
    load(headrace, [5, 3605], 1)  # Deletes a row of a file, and an inlined one.
    return [(id, int(id in (5, 3605))) for id in range(3700)]


@both_catalogs
@both_kinds
@pytest.mark.parametrize("command", ["flush", "compact"])
def test_a_query_reads_all_rows_across_a_flush(headrace, attach, key, command):
    rows = load_files_and_inlined_rows(headrace, key)

    def upkeep():
        headrace.run(command, "t", *LAKE)
        load(headrace, [9000])
        headrace.run("flush", "t", *LAKE)
        headrace.run("expire", *LAKE)

    duck = attach()
    assert_same(duck.rows_around(upkeep), rows)
    assert_both_read(headrace, duck, [*rows, (9000, 0)])


@both_catalogs
@both_kinds
def test_a_query_that_outlasts_the_grace_may_fail_but_never_reads_fewer_rows(headrace, attach, key):
    rows = load_files_and_inlined_rows(headrace, key)

    def upkeep():
        headrace.run("flush", "t", *LAKE)
        headrace.run("expire", *LAKE, "--keep-files", "0", code=None)

    try:
        found = attach().rows_around(upkeep)
    except duckdb.Error as error:
        assert "AssertionError" not in str(error)  # That would be a failure of `upkeep`.
    else:
        assert_same(found, rows)
    assert_both_read(headrace, attach(), rows)


@both_catalogs
@both_kinds
def test_a_transaction_reads_the_same_rows_before_and_after_a_flush(headrace, attach, key):
    rows = load_files_and_inlined_rows(headrace, key)
    duck = attach()
    duck.run("BEGIN")
    assert_same(duck.rows(), rows)
    headrace.run("flush", "t", *LAKE)
    assert_same(duck.rows(), rows)


@both_catalogs
@both_kinds
def test_duckdbs_flush_after_ours_changes_no_snapshot(headrace, attach, key):
    load_files_and_inlined_rows(headrace, key)
    duck = attach()
    history = {snapshot: duck.rows(snapshot=snapshot) for snapshot in duck.snapshots()[-3:]}
    newest = duck.rows()
    headrace.run("flush", "t", *LAKE)
    load(headrace, [9000])
    duck.run("CALL ducklake_flush_inlined_data('lake')")
    for snapshot, rows in history.items():
        assert_both_read(headrace, duck, rows, snapshot)
    assert_both_read(headrace, duck, [*newest, (9000, 0)])


@both_catalogs
def test_a_duckdb_that_stays_attached_follows_flushes_and_expiry(headrace, attach):
    create(headrace)
    duck = attach()
    for id in range(0, 6, 2):
        load(headrace, [id])
        duck.run(f"INSERT INTO t VALUES ({id + 1}, 0)")
        for command in [("flush",), EXPIRE_ALL]:
            assert_both_read(headrace, duck, pairs(range(id + 2)))
            headrace.run(*command, *LAKE)
    assert_both_read(headrace, duck, pairs(range(6)))


@both_catalogs
def test_duckdbs_small_insert_survives_a_flush_before_its_commit(headrace, attach):
    create(headrace)
    load(headrace, [0])
    duck = attach()
    duck.run("BEGIN; INSERT INTO t VALUES (1, 0)")
    headrace.run("flush", *LAKE)
    rows = pairs([0, 1] if duck.commit() else [0])
    assert_both_read(headrace, duck, rows)
    headrace.run(*EXPIRE_ALL, *LAKE)
    assert_both_read(headrace, attach(), rows)


@both_catalogs
@pytest.mark.parametrize("count", [3, 700])
@pytest.mark.parametrize("change", ["upsert", "delete"])
@pytest.mark.parametrize("compaction", ["merge", "rewrite"])
def test_a_keyed_load_during_duckdbs_compaction_takes_effect(headrace, attach, compaction, change, count):
    create(headrace, "--key", "id")
    load(headrace, range(1000))
    load(headrace, range(1000, 2600))
    duck = attach()
    if compaction == "merge":
        end = 2600
        assert duck.run("BEGIN; CALL ducklake_merge_adjacent_files('lake')")
    else:
        end = 800
        delete_keys(headrace, range(end, 2600))
        assert duck.run("BEGIN; CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.01)")
    rows = pairs(range(count, end))
    if change == "upsert":
        load(headrace, range(count), 1)
        rows += pairs(range(count), 1)
    else:
        delete_keys(headrace, range(count))
    duck.commit()
    assert_both_read(headrace, duck, rows)


@both_catalogs
@pytest.mark.parametrize("count", [3, 100])
def test_a_keyed_delete_during_duckdbs_delete_takes_effect(headrace, attach, count):
    create(headrace, "--key", "id")
    load(headrace, range(3000))
    delete_keys(headrace, range(2300, 3000))
    duck = attach()
    duck.run(f"BEGIN; DELETE FROM t WHERE id < {count}")
    delete_keys(headrace, range(1600, 2300))
    first = count if duck.commit() else 0
    assert_both_read(headrace, duck, pairs(range(first, 1600)))


@both_catalogs
@both_kinds
@pytest.mark.parametrize("statement", ["DELETE FROM t", "UPDATE t SET v = 1"], ids=["delete", "update"])
@pytest.mark.parametrize(
    "ids", [range(3), range(100), range(1200, 1203)], ids=["few_in_a_file", "many_in_a_file", "inlined"]
)
def test_duckdbs_change_during_our_compaction_conflicts_or_takes_effect(
    headrace, attach, key, statement, ids
):
    create(headrace, *key)
    load(headrace, range(600))
    load(headrace, range(600, 1200))
    if 1200 in ids:  # Only then, because the flush alone would make DuckDB report a conflict.
        load(headrace, ids)
    duck = attach()
    rows, files = duck.rows(), duck.files()
    duck.run(f"BEGIN; {statement} WHERE id BETWEEN {ids[0]} AND {ids[-1]}")
    headrace.run("compact", "t", *LAKE)
    if duck.commit():
        rows = [row for row in rows if row[0] not in ids]
        if statement.startswith("UPDATE"):
            rows += pairs(ids, 1)
    assert duck.files() != files
    assert_both_read(headrace, duck, rows)


@pytest.mark.catalogs("postgres")
@pytest.mark.parametrize(
    ("statement", "commands"),
    [
        pytest.param("FROM t", [("flush", "t"), EXPIRE_ALL], id="query_and_flush"),
        pytest.param("FROM t", [("table", "drop", "t"), EXPIRE_ALL], id="query_and_drop"),
        pytest.param(
            "CALL ducklake_flush_inlined_data('lake', table_name => 't')",
            [("flush", "t"), EXPIRE_ALL],
            id="flushes",
        ),
        pytest.param(
            "SELECT count(*) FROM ducklake_expire_snapshots('lake', versions => [1])",
            [EXPIRE_ALL],
            id="expiries",
        ),
    ],
)
def test_loads_go_on_while_upkeep_wants_a_lock_that_duckdb_holds(headrace, attach, statement, commands):
    create(headrace)
    create(headrace, table="other")
    load(headrace, range(10))
    load(headrace, [0], table="other")
    duck = attach()
    duck.run(f"BEGIN; {statement}")

    def someone_waits():
        return postgres_catalog.query(headrace.catalog, "SELECT 1 FROM pg_locks WHERE NOT granted")

    started = []
    for id, command in enumerate(commands, 1):
        started.append(headrace.start(*command, *LAKE))
        wait_until(lambda: started[-1].poll() is not None or someone_waits())
        loading = headrace.start("load", write_rows(headrace, [id]), "--table", "other", *LAKE)
        try:
            assert loading.wait(timeout=10) == 0, loading.stderr.read()
        except subprocess.TimeoutExpired:
            pytest.fail(f"a load into another table waits behind {command[0]}")

    duck.run("ROLLBACK")
    for process in started:
        process.wait(timeout=120)
    headrace.run("flush", *LAKE)
    headrace.run(*EXPIRE_ALL, *LAKE)
    assert len(duck.snapshots()) == 1
    assert duck.rows("other") == pairs(range(len(commands) + 1))


@pytest.mark.catalogs("postgres")
@pytest.mark.parametrize("deletes", [1, 3])
def test_what_duckdbs_retried_flush_leaves_is_found_and_repaired(headrace, attach, deletes):
    """The retry keeps the inlined deletes beside their new delete file, and DuckDB then misreads the file."""
    create(headrace, "--key", "id")
    load(headrace, range(1000))
    for first in range(0, 3 * deletes, 3):
        delete_keys(headrace, range(first, first + 3))
    duck = attach()
    duck.run("BEGIN")
    duck.run("CALL ducklake_flush_inlined_data('lake')")
    load(headrace, range(1000), table="other")
    assert duck.commit()
    assert "run `headrace compact`" in headrace.run("check", *LAKE, code=1).stdout
    headrace.run("compact", *LAKE)
    assert headrace.run("check", *LAKE).stdout == "ok\n"
    assert_both_read(headrace, duck, pairs(range(3 * deletes, 1000)))
