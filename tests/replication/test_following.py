"""Changes reach the lake whole, once and in order."""

import os
import pty
import re
import select
import subprocess

import pytest
from replicated import PATIENCE, wait_until

# Too large for a row and not compressible, so PostgreSQL stores it apart, and does not send it again.
LARGE = "(SELECT string_agg(md5(n::text || {}), '') FROM generate_series(1, 300) n)"


@pytest.fixture(params=["lake", "server"])
def either(request, source):
    if request.param == "server":
        source.where = ("--server", source.headrace.serve().address)
    return source


@pytest.mark.catalogs("sqlite", "postgres")
def test_it_copies_the_tables_with_their_keys_and_then_follows(either, read_lake):
    either.sql("""
        CREATE TABLE users (id bigint PRIMARY KEY, name text);
        CREATE SCHEMA sales;
        CREATE TABLE sales.items (line int, "order" int, what varchar(9),
            PRIMARY KEY ("order", line) INCLUDE (what));
        INSERT INTO users SELECT n, 'user ' || n FROM generate_series(1, 1000) n;
        INSERT INTO sales.items VALUES (1, 7, 'tea'), (2, 7, NULL)""")
    either.catch_up()
    either.assert_same("users", "sales.items")
    with either.lake() as lake:
        assert lake.list_tables() == ["headrace.replication", "sales.items", "users"]
        assert list(lake.describe_table("sales.items").key) == ["order", "line"]

    either.sql("""
        UPDATE users SET name = '' WHERE id < 10;
        DELETE FROM users WHERE id > 990;
        UPDATE users SET id = -id WHERE id BETWEEN 20 AND 30;
        INSERT INTO users VALUES (25, 'takes a key that was just left'), (2000, NULL);
        UPDATE sales.items SET line = 3 WHERE line = 1""")
    assert "copying" not in either.catch_up()
    either.assert_same("users", "sales.items")
    assert read_lake("--check", "--strict") == "ok\n"


def test_short_runs_compact_and_expire_their_lake(source):
    source.sql("CREATE TABLE t (n int)")
    runs = 12
    for _ in range(runs):
        source.sql("INSERT INTO t SELECT generate_series(1, 5000)")
        source.catch_up("--retain", "0s", "--keep-files", "0s")
    assert len(source.snapshots()) == 1
    with source.lake() as lake:
        assert lake.describe_table("t").files < runs / 2
    source.assert_same("t")


def test_a_run_without_changes_makes_no_snapshot(source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    source.catch_up()
    before = source.snapshots()
    source.sql("CHECKPOINT")
    source.catch_up()
    assert source.snapshots() == before


def test_catching_up_includes_a_commit_that_is_not_flushed_yet(source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY)")
    for number in range(3):
        source.sql(f"SET synchronous_commit = off; INSERT INTO t VALUES ({number})")
        source.catch_up()
        source.assert_same("t")


def test_a_table_of_many_pieces_keeps_its_order(source):
    source.sql("CREATE TABLE t AS SELECT n, repeat('x', 400) AS pad FROM generate_series(1, 60000) n")
    source.catch_up("--threads", "3")
    assert source.scan("t")["n"].to_pylist() == list(range(1, 60001))


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_an_unchanged_large_value_is_kept(either, identity):
    either.sql(f"""
        CREATE TABLE t (id int PRIMARY KEY, n int, "a, b" text NOT NULL);
        ALTER TABLE t REPLICA IDENTITY {identity};
        INSERT INTO t SELECT id, 0, {LARGE.format("id")} FROM generate_series(1, 500) id""")
    either.catch_up()
    for change in (
        "UPDATE t SET n = 1 WHERE id = 1",
        f"INSERT INTO t VALUES (600, 0, {LARGE.format(600)}); UPDATE t SET n = 2 WHERE id = 600",
        "UPDATE t SET id = 700 WHERE id = 2",
        "UPDATE t SET id = 701 WHERE id = 3; UPDATE t SET id = 3 WHERE id = 4;"
        "UPDATE t SET id = 4 WHERE id = 701",
        "UPDATE t SET id = 702 WHERE id = 5; DELETE FROM t WHERE id = 702",
        "UPDATE t SET id = -id",
        f"TRUNCATE t; INSERT INTO t VALUES (1, 0, {LARGE.format(0)}); UPDATE t SET n = 3",
    ):
        either.sql(change)
        assert "copying" not in either.catch_up()
        either.assert_same("t")


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [("pair", "(1,2)", "(3,4)"), ("feeling", "sad", "fine"), ("regclass", "t", "pg_am")],
)
def test_a_large_value_is_kept_under_a_new_key_of_any_type(source, kind, old, new):
    source.sql("""CREATE TYPE pair AS (a int, b int);
        CREATE TYPE mood AS ENUM ('sad', 'fine'); CREATE DOMAIN feeling AS mood""")
    source.sql(f"CREATE TABLE t (id {kind} PRIMARY KEY, v text)")
    source.sql(f"INSERT INTO t VALUES ('{old}', {LARGE.format(1)})")
    source.catch_up()
    source.sql(f"UPDATE t SET id = '{new}'")
    source.catch_up()
    source.assert_same("t")


def test_a_large_value_is_kept_when_its_row_comes_to_pass_a_filter(source):
    source.skip_before(15)
    source.sql(f"CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, {LARGE.format(1)})")
    source.sql("CREATE PUBLICATION theirs FOR TABLE t WHERE (id > 10)")
    source.catch_up("--publication", "theirs")
    source.sql("UPDATE t SET id = 11")
    source.catch_up("--publication", "theirs")
    source.assert_same("t")


def test_a_large_key_that_is_not_sent_again_is_taken_from_the_old_row(source):
    source.sql("""
        CREATE TABLE t (id text PRIMARY KEY, n int, pad char(1000));
        ALTER TABLE t ALTER id SET STORAGE EXTERNAL, ALTER pad SET STORAGE PLAIN;
        INSERT INTO t VALUES (repeat('k', 1900), 0, '')""")
    source.catch_up()
    source.sql("UPDATE t SET n = 1")
    source.catch_up()
    source.assert_same("t")


def test_a_truncation_shows_in_the_snapshot_of_its_transaction(source):
    source.sql("""
        CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int REFERENCES a); CREATE TABLE c (id int);
        INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)""")
    source.catch_up()
    source.sql(
        "INSERT INTO a VALUES (2); TRUNCATE a CASCADE; INSERT INTO a VALUES (3); INSERT INTO c VALUES (9)"
    )
    before = source.snapshots()[-1]
    assert "copying" not in source.catch_up()
    states = {
        tuple(tuple(source.rows(table, snapshot)) for table in "abc")
        for snapshot in source.snapshots()
        if snapshot >= before
    }
    assert states == {(((1,),), ((1,),), ()), (((3,),), (), ((9,),))}


def test_a_table_without_an_identity_gets_inserts_and_the_source_can_still_update_it(source):
    source.sql("""
        CREATE TABLE log (n int); INSERT INTO log VALUES (1), (1);
        CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
        CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING""")
    log = source.catch_up()
    for table in ("log", "deferred", "nothing"):
        assert f'table "{table}" replicates inserts only' in log
    source.sql("INSERT INTO log VALUES (1); UPDATE log SET n = 2; DELETE FROM deferred; DELETE FROM nothing")
    source.catch_up()
    assert source.rows("log") == [(1,)] * 3

    source.sql("DELETE FROM log; INSERT INTO log VALUES (5); ALTER TABLE log ADD PRIMARY KEY (n)")
    source.catch_up()
    source.sql("UPDATE log SET n = 6")
    source.catch_up()
    source.assert_same("log")


def test_a_table_that_loses_its_key_leaves_the_publication_that_would_refuse_its_updates(source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    replicator = source.follow()
    source.sql("ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1)")
    replicator.wait_for("replicates inserts only")
    source.wait_for_slot()
    source.assert_same("t")
    source.sql("UPDATE t SET id = 2")


@pytest.mark.parametrize("definition", ["n int", "n int PRIMARY KEY DEFERRABLE"])
def test_a_table_with_whole_rows_for_its_identity_follows_updates_without_a_key(source, definition):
    source.sql(
        f"CREATE TABLE t ({definition}); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1), (2)"
    )
    source.catch_up()
    source.sql("INSERT INTO t VALUES (3)")
    assert "copying" not in source.catch_up()
    source.sql("UPDATE t SET n = n + 1; DELETE FROM t WHERE n = 3")
    assert "it has no primary key" in source.catch_up()
    source.assert_same("t")


def test_the_index_that_is_the_identity_becomes_the_key(source):
    source.sql("""
        CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL UNIQUE);
        ALTER TABLE t REPLICA IDENTITY USING INDEX t_code_key; INSERT INTO t VALUES (1, 'a'), (2, 'b')""")
    source.catch_up()
    source.sql("UPDATE t SET id = 3 WHERE id = 1; UPDATE t SET code = 'c' WHERE id = 2")
    assert "copying" not in source.catch_up()
    source.assert_same("t")


def test_a_table_that_inherits_is_a_table_of_its_own(source):
    source.sql("CREATE TABLE a (n int); CREATE TABLE b () INHERITS (a); INSERT INTO b VALUES (1)")
    source.catch_up()
    source.sql("INSERT INTO a VALUES (2); INSERT INTO b VALUES (3)")
    source.catch_up()
    assert (source.rows("a"), source.rows("b")) == ([(2,)], [(1,), (3,)])


def test_a_transaction_far_larger_than_the_memory_is_one_snapshot_and_a_rollback_is_none(source):
    source.sql("CREATE TABLE a (id int PRIMARY KEY, pad text); CREATE TABLE b (id int)")
    source.catch_up()
    before = source.snapshots()[-1]
    fill = "INSERT INTO a SELECT n, repeat(md5(n::text), 30) FROM generate_series(1, 50000) n"
    source.sql(f"BEGIN; {fill}; ROLLBACK")
    source.sql(f"{fill}; INSERT INTO b VALUES (1)")
    source.catch_up("--memory", "32MB")
    with source.lake() as lake:
        later = [snapshot for snapshot in source.snapshots() if snapshot > before]
        assert {(lake.count("a", snapshot=s), lake.count("b", snapshot=s)) for s in later} == {(50000, 1)}
    source.assert_same("a")


def test_the_slot_advances_while_only_other_databases_are_busy(source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY)")
    replicator = source.follow()
    before = source.snapshots()
    source.server.sql("CREATE TABLE busy AS SELECT generate_series(1, 100000)", source.server.new_database())
    source.wait_for_slot()
    replicator.kill()
    assert source.snapshots() == before
    source.catch_up()  # It would refuse a slot that had passed the lake.


def test_metrics_tell_the_copy_the_lag_and_the_wal_that_is_held(source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    server = source.headrace.serve()
    source.where = ("--server", server.address)
    replicator = source.follow("--metrics", "127.0.0.1:0")
    source.sql("INSERT INTO t VALUES (3)")
    wait_until(lambda: replicator.metrics()["replication_changes_total"] == 1)
    assert replicator.metrics()["replication_copied_rows_total"] == 2
    assert "http_requests_total" not in replicator.metrics()

    server.kill()
    source.sql("INSERT INTO t SELECT generate_series(4, 20000)")
    wait_until(lambda: replicator.metrics()["replication_lag_seconds"] >= 1)
    metrics = replicator.metrics()
    assert metrics["replication_slot_wal_bytes"] >= metrics["replication_lag_bytes"] > 1_000_000
    replicator.stop()


def test_the_example_in_cpp_copies_and_then_follows(source):
    def run_example():
        return subprocess.check_output(["example_replicate", source.uri, source.headrace.folder / "lake"])

    source.sql("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    assert run_example() == b"2 rows copied, and 0 changes applied\n"
    source.sql("DELETE FROM t WHERE id = 1")
    assert run_example() == b"0 rows copied, and 1 changes applied\n"
    assert source.rows("t") == [(2, "b")]


def test_a_terminal_shows_the_lag_and_the_wal_that_is_held(source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY)")
    screen, terminal = pty.openpty()
    command = ["headrace", *source.arguments()]
    launch = {"cwd": source.headrace.folder, "env": os.environ | {"TERM": "xterm"}}
    source.headrace.processes.append(subprocess.Popen(command, stderr=terminal, **launch))
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as output:
        while not re.search(rb"0 changes; [\d.]+ \w+ and [\d.]+s behind; the slot holds \d", shown):
            assert select.select([output], [], [], PATIENCE)[0], shown
            shown += output.read(4096)
