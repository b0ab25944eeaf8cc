"""A lake that release 1 wrote, with its flat bucket folders, is safe for DuckDB after our first write."""

import pytest
from id_table import LAKE, assert_same
from pinned_lake import copy_pinned_lake


@pytest.fixture(autouse=True)
def copy(headrace):
    copy_pinned_lake(headrace, 1)


@pytest.mark.catalogs("sqlite", "postgres")
def test_duckdbs_upkeep_alternates_with_loads_and_changes_no_snapshot(headrace, attach, read_lake):
    headrace.run("flush", *LAKE)
    # The pinned catalog's data path is relative, so that it can be copied.
    duck = attach(data_path=f"{headrace.folder}/lake/data/", override_data_path=1)

    def users(snapshot):
        return duck.run(f"SELECT region, id, seq, name FROM users AT (VERSION => {snapshot})")

    history = {snapshot: users(snapshot) for snapshot in duck.snapshots() if snapshot >= 9}
    count = duck.value("SELECT count(*) FROM users")
    for seq, limit in [(100, 20), (200, count), (300, 20)]:
        duck.run(f"COPY (SELECT * REPLACE ({seq} AS seq) FROM users LIMIT {limit}) TO 'users.parquet'")
        snapshot = headrace.load("users.parquet", table="users")["snapshot"]
        history[snapshot] = users(snapshot)
        # Not CHECKPOINT: DuckDB cannot flush the other table, whose sort column was widened.
        duck.run("CALL ducklake_flush_inlined_data('lake', table_name => 'users')")
        duck.run("CALL ducklake_merge_adjacent_files('lake', 'users')")
        duck.run("CALL ducklake_rewrite_data_files('lake', 'users')")
        assert duck.run(f"SELECT count(*), count(*) FILTER (seq = {seq}) FROM users") == [(count, limit)]
    for snapshot, rows in history.items():
        assert_same(users(snapshot), rows, f"DuckDB at snapshot {snapshot}")
    assert read_lake("--check", "--strict") == "ok\n"
