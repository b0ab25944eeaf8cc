"""No insert or update by DuckDB to a keyed table goes unnoticed, and `reindex` lets the table go on."""

import pytest
from duck import assert_both_read
from id_table import LAKE, create, load, pairs, write_rows

pytestmark = pytest.mark.catalogs("sqlite", "postgres")

# Each gives the key 5000 its first row.
WRITES = {
    "small_insert": "INSERT INTO t VALUES (5000, 1)",
    "large_insert": "INSERT INTO t SELECT range, 1 FROM range(5000, 5100)",
    "small_update": "UPDATE t SET id = 5000 WHERE id = 0",
    "large_update": "UPDATE t SET id = id + 5000 WHERE id < 100",
    "update_of_an_inlined_row": "UPDATE t SET id = 5000 WHERE id = 1800",
}
FLUSH = "CALL ducklake_flush_inlined_data('lake')"
MERGE = "CALL ducklake_merge_adjacent_files('lake')"
REWRITE = (
    "DELETE FROM t WHERE id BETWEEN 200 AND 499; "
    "CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.1)"
)
DROP_A_FILE = "DELETE FROM t WHERE id BETWEEN 600 AND 1199"
EXPIRE = "SELECT count(*) FROM ducklake_expire_snapshots('lake', older_than => now())"
# What DuckDB does before and after its write, any of which may hide a trace of the write.
SURROUNDINGS = {
    "alone": ([], []),
    "after_a_rewrite": ([REWRITE], []),
    "after_a_dropped_file": ([DROP_A_FILE], []),
    "before_a_flush": ([], [FLUSH]),
    "before_expiry": ([], [DROP_A_FILE, EXPIRE]),
    "before_all_upkeep": ([DROP_A_FILE], [FLUSH, REWRITE, MERGE, EXPIRE]),
}


@pytest.fixture
def duck(headrace, attach):
    """Has attached a lake whose keyed table t has three files, and some inlined rows."""
    create(headrace, "--key", "id")
    for first in range(0, 1800, 600):
        load(headrace, range(first, first + 600))
    load(headrace, range(1800, 1810))
    return attach()


def assert_loads_wait_for_reindex(headrace, duck, where=LAKE):
    rows = dict(duck.rows())
    assert "reindex" in headrace.fails("load", write_rows(headrace, [5000], 2), "--table", "t", *where)
    assert_both_read(headrace, duck, list(rows.items()))
    headrace.run("reindex", "t", *LAKE)
    load(headrace, [0, 5000], 3, *where)
    assert_both_read(headrace, duck, list((rows | {0: 3, 5000: 3}).items()))


@pytest.mark.parametrize("surroundings", SURROUNDINGS)
@pytest.mark.parametrize("write", WRITES)
def test_a_write_is_noticed_whatever_duckdb_does_around_it(headrace, duck, write, surroundings):
    before, after = SURROUNDINGS[surroundings]
    for statement in [*before, WRITES[write], *after]:
        duck.run(statement)
    assert_loads_wait_for_reindex(headrace, duck)


@pytest.mark.parametrize("write", WRITES)
def test_a_write_is_noticed_after_our_own_upkeep(headrace, duck, write):
    duck.run(WRITES[write])
    headrace.run("compact", "t", *LAKE, code=None)  # It may refuse.
    load(headrace, [1], table="other")
    headrace.run("expire", *LAKE, "--retain", "0", "--keep-files", "0")
    assert_loads_wait_for_reindex(headrace, duck)


@pytest.mark.parametrize("write", ["small_update", "large_update"])
def test_a_running_server_notices_a_write_and_then_the_reindex(headrace, duck, write):
    server = ("--server", headrace.serve().address)
    duck.run_until_committed(DROP_A_FILE)
    load(headrace, [1], 1, *server)
    duck.run_until_committed(WRITES[write])
    assert_loads_wait_for_reindex(headrace, duck, server)


def test_an_update_that_keeps_the_key_is_noticed(headrace, duck):
    duck.run(DROP_A_FILE)
    duck.run("UPDATE t SET v = 1 WHERE id = 0")
    assert_loads_wait_for_reindex(headrace, duck)


@pytest.mark.parametrize(
    "write", ["INSERT INTO t VALUES (77, 1)", "UPDATE t SET id = 77, v = 1 WHERE id = 1805"]
)
def test_a_key_with_two_rows_is_reported_and_the_newest_can_be_kept(headrace, duck, write):
    duck.run(write)
    rows = duck.rows()
    for command in [("check",), ("reindex", "t")]:
        result = headrace.run(*command, *LAKE, code=1)
        assert "77" in result.stdout + result.stderr
    headrace.fails("load", write_rows(headrace, [1]), "--table", "t", *LAKE)
    assert_both_read(headrace, duck, rows)

    headrace.run("reindex", "t", *LAKE, "--keep-newest")
    rows.remove((77, 0))
    assert_both_read(headrace, duck, rows)
    assert headrace.run("check", *LAKE).stdout == "ok\n"
    load(headrace, [77], 2)
    assert_both_read(headrace, duck, list((dict(rows) | {77: 2}).items()))


@pytest.mark.parametrize(
    "statements",
    [
        [FLUSH],
        [MERGE],
        [REWRITE],
        [DROP_A_FILE],
        ["DELETE FROM t WHERE id IN (1, 1801)"],
        [FLUSH, REWRITE, MERGE],
        # Not after a rewrite: once its snapshot has expired, that looks like an update.
        [DROP_A_FILE, EXPIRE],
    ],
    ids=["flush", "merge", "rewrite", "dropped_file", "small_delete", "compactions", "expiry"],
)
def test_loads_go_on_after_duckdbs_deletes_and_upkeep(headrace, duck, statements):
    for statement in statements:
        duck.run(statement)
    rows = dict(duck.rows())
    ids = range(0, 1810, 5)
    load(headrace, ids, 1)
    assert_both_read(headrace, duck, list((rows | dict(pairs(ids, 1))).items()))
