"""Through kills, cuts and restarts the lake has only states of the source, and never passes a gap."""

import random
import shutil
import subprocess

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from replicated import wait_until

TABLE = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)"
BALANCES = {
    "pgbench_accounts": "abalance",
    "pgbench_tellers": "tbalance",
    "pgbench_branches": "bbalance",
    "pgbench_history": "delta",
}


def balances(source, snapshot):
    with source.lake() as lake:
        columns = (pa.table(lake.scan(t, snapshot=snapshot, columns=[c]))[c] for t, c in BALANCES.items())
        return [pc.sum(column).as_py() or 0 for column in columns]


@pytest.mark.parametrize("through", ["lake", "server"])
def test_pgbench_balances_at_every_snapshot_through_kills_cuts_and_restarts(own_source, read_lake, through):
    source, dice = own_source, random.Random(7)
    subprocess.run(["pgbench", "-qi", source.uri], check=True, capture_output=True)
    source.sql("ALTER TABLE pgbench_history DROP mtime, ADD mtime text")
    server = source.headrace.serve() if through == "server" else None
    if server:
        source.where = ("--server", server.address)

    def start_writers():
        command = ["pgbench", "-n", "-c", "3", "-R", "300", "-T", "600", "--random-seed=1", source.uri]
        source.headrace.processes.append(
            subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        )
        return source.headrace.processes[-1]

    def wait_for_writes():
        [(before,)] = source.sql("SELECT count(*) FROM pgbench_history")
        more = before + dice.randint(1, 60)
        wait_until(lambda: source.sql(f"SELECT count(*) >= {more} FROM pgbench_history") == [(1,)])

    writers = start_writers()
    wait_for_writes()
    # Each table is copied at a later snapshot than the one before it.
    for _ in range(3):
        replicator = source.start()
        replicator.wait_for("copied table")
        replicator.kill()
        if "following" in replicator.log or replicator.log.count("copying table") == 1:
            break
        wait_for_writes()
    replicator = source.follow()
    first = source.snapshots()[-1]

    faults = ["kill", "cut", "restart", "crash", "alter", "kill the server"] * 2
    dice.shuffle(faults)
    for number, fault in enumerate(faults):
        wait_for_writes()
        if fault == "cut":
            source.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'headrace'"
            )
        elif fault in ("restart", "crash"):
            source.server.stop(crash=fault == "crash")
            source.server.start()
            writers.wait()
            writers = start_writers()
        elif fault == "alter":
            source.sql(f"ALTER TABLE pgbench_tellers ADD c{number} int DEFAULT 1")
        elif fault == "kill the server" and server:
            server.kill()
            server.wait()
            server = source.headrace.serve(address=server.address)
        else:
            replicator.kill()
            replicator = source.start()
        wait_for_writes()
        source.wait_for_slot()

    writers.kill()
    wait_until(lambda: not source.sql("SELECT 1 FROM pg_stat_activity WHERE application_name = 'pgbench'"))
    source.wait_for_slot()
    replicator.stop()
    source.assert_same(*BALANCES)
    seen = {tuple(balances(source, snapshot)) for snapshot in source.snapshots() if snapshot >= first}
    assert len(seen) > len(faults)
    assert all(len(set(four)) == 1 for four in seen)
    assert read_lake("--check", "--strict") == "ok\n"


def test_after_a_failed_first_copy_finished_tables_stay_and_get_what_they_missed(source):
    source.sql("CREATE TABLE a (n int); CREATE TABLE b (id text PRIMARY KEY); INSERT INTO a VALUES (1)")
    source.sql("INSERT INTO b VALUES (repeat('x', 5000))")
    assert "a key may take 2048" in source.refusal()
    assert source.rows("a") == [(1,)]
    source.sql("INSERT INTO a VALUES (2); UPDATE b SET id = 'short'")
    log = source.catch_up()
    assert 'copying table "b"' in log and 'copying table "a"' not in log
    source.assert_same("a", "b")


def test_of_two_under_one_name_one_proceeds(source):
    source.sql(TABLE)
    both = [source.start(), source.start()]
    loser = wait_until(lambda: next((each for each in both if each.has_ended), None))
    assert loser.end() == 1
    assert f'another process is replicating under the name "{source.name}"' in loser.log
    source.sql("INSERT INTO t VALUES (2)")
    source.wait_for_slot()
    source.assert_same("t")


def assert_stops_until_recopied(source, cause):
    before = source.snapshots()
    for _ in range(2):
        error = source.refusal()
        assert cause in error and "--recopy" in error
    assert source.snapshots() == before
    source.catch_up("--recopy")
    source.sql("INSERT INTO t VALUES (99)")
    source.catch_up()
    source.assert_same("t")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("SELECT pg_drop_replication_slot('{}')", "is gone from the source"),
        (
            "SELECT pg_replication_slot_advance('{}', pg_current_wal_lsn())",
            "another program has used the slot",
        ),
    ],
)
def test_a_slot_that_was_dropped_or_moved_stops_it(source, fault, cause):
    source.sql(TABLE)
    source.catch_up()
    source.sql("INSERT INTO t VALUES (2)")
    source.sql(fault.format(source.slot))
    assert_stops_until_recopied(source, cause)


def test_a_dropped_publication_loses_nothing(source):
    source.sql(TABLE)
    source.catch_up()
    source.sql(f"DROP PUBLICATION {source.slot}")
    source.sql("INSERT INTO t VALUES (2)")
    if source.version() < 18:  # Later ones skip the changes, and the table is then copied again.
        assert "--recopy" in source.refusal()
        source.catch_up("--recopy")
    source.catch_up()
    source.assert_same("t")


def test_a_new_beginning_undoes_what_was_done_to_the_lakes_columns(source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)")
    source.catch_up()
    source.headrace.run("table", "alter", "t", "--rename-column", "v=w", "--lake", "lake")
    source.sql("INSERT INTO t VALUES (2, 2)")
    assert 'no column "v"' in source.refusal()
    source.catch_up("--recopy")
    source.assert_same("t")


def test_an_invalidated_slot_stops_it(own_source):
    own_source.sql(TABLE)
    own_source.catch_up()
    own_source.sql("ALTER SYSTEM SET max_slot_wal_keep_size = 0")
    own_source.server.stop()
    own_source.server.start()
    for number in (2, 3):
        own_source.sql(f"INSERT INTO t VALUES ({number}); SELECT pg_switch_wal()")
        own_source.sql("CHECKPOINT")
    assert_stops_until_recopied(own_source, "has been invalidated")


def test_another_server_in_the_sources_place_stops_it(source, own_source):
    source.sql(TABLE)
    source.catch_up()
    if own_source.name != source.name:
        own_source.sql(f"CREATE DATABASE {source.name}")
    own_source.uri = own_source.server.uri(source.name)
    own_source.sql(TABLE)
    assert_stops_until_recopied(own_source, "is not the server that this lake has followed")


@pytest.mark.parametrize("rows_since", [0, 50_000])
def test_a_source_that_was_restored_with_its_slot_stops_it(own_source, rows_since):
    source, data = own_source, own_source.server.data
    source.sql(TABLE)
    source.catch_up()
    source.server.stop()
    subprocess.run(["cp", "-a", data, data.parent / "backup"], check=True)
    source.server.start()
    source.sql("INSERT INTO t SELECT generate_series(1000, 2000)")
    source.catch_up()

    source.server.stop()
    for entry in data.iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    subprocess.run(["cp", "-a", f"{data.parent}/backup/.", data], check=True)
    source.server.start()
    source.sql(f"INSERT INTO t SELECT -generate_series(1, {rows_since})")
    assert_stops_until_recopied(source, "the source has been restored")


def test_a_lake_that_was_restored_stops_it(source):
    lake = source.headrace.folder / "lake"
    source.sql(TABLE)
    source.catch_up()
    shutil.copytree(lake, lake.with_name("backup"))
    source.sql("INSERT INTO t VALUES (2)")
    source.catch_up()
    shutil.rmtree(lake)
    lake.with_name("backup").rename(lake)
    source.headrace.run("adopt", "--lake", "lake")
    assert_stops_until_recopied(source, "the lake has been restored")


@pytest.mark.parametrize("is_running", [False, True])
def test_one_restored_table_stops_it_until_that_is_dropped(source, is_running):
    source.sql(f"{TABLE}; CREATE TABLE other (n int)")
    replicator = source.follow()
    earlier = source.snapshots()[-1]
    source.sql("INSERT INTO t VALUES (2)")
    source.wait_for_slot()
    if not is_running:
        replicator.stop()
    source.headrace.run("table", "restore", "t", "--snapshot", earlier, "--lake", "lake")
    source.sql("INSERT INTO t VALUES (3); INSERT INTO other VALUES (3)")
    assert replicator.end() == is_running
    assert 'table "t" has been restored to another time than the rest; drop it' in source.refusal()
    assert (source.rows("t"), source.rows("other")) == ([(1,)], [])

    source.headrace.run("table", "drop", "t", "--lake", "lake")
    assert 'copying table "other"' not in source.catch_up()
    source.assert_same("t", "other")
