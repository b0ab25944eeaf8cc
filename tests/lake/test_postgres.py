"""A lake whose catalog is in a real PostgreSQL."""

import contextlib
import itertools
import threading

import headrace as hr
import pyarrow as pa
import pytest
from loopback import tcp_proxy
from postgres_catalog import Session, query
from scenes import EVERYTHING, SHARDS, counting, numbers, run_lake_test, wait_until

pytestmark = pytest.mark.catalogs("postgres")
LAKE = ("--lake", "lake")


@contextlib.contextmanager
def server_behind(headrace, postgres, edit, *arguments):
    """A server that reaches the catalog through a proxy."""
    direct = headrace.catalog
    with tcp_proxy([postgres.address], edit) as address:
        headrace.catalog = direct.replace(postgres.address, address)
        server = headrace.serve(*arguments)
        headrace.catalog = direct
        yield server
        server.kill()


@pytest.mark.parametrize("shard", SHARDS)
def test_the_lakes_own_tests_pass(postgres, catalog, shard):
    chosen = "LakeShared.*:LakeCommit.*:LakePrepared.*:LakeMerged.*:LakeLabels.*:LakeUpkeep.*:Publishing.*"
    chosen += ":*LakeEvolution.*:KeyedColumns.*:Creation.*"
    run_lake_test("*" if EVERYTHING else chosen, shard, HEADRACE_TEST_POSTGRES=postgres.new_database())


def test_only_a_new_lake_needs_its_data_path_and_no_other_is_taken(headrace):
    load = ("load", numbers(headrace, 0, 600), "--table", "t", "--lake", headrace.catalog)
    assert "there is no lake in postgresql://tester@127.0.0.1" in headrace.fails("scan", "t", *LAKE)
    assert "give its data path (--data)" in headrace.fails(*load)
    assert 'cannot start with "gs"' in headrace.fails(*load, "--data", "gs://bucket")
    headrace.run(*load, "--data", "files")
    headrace.run(*load)
    assert len(list(headrace.folder.glob("files/main/t/*.parquet"))) == 2
    assert f"its files are in {headrace.folder.resolve()}/files/, not in" in headrace.fails(
        *load, "--data", "x"
    )
    (headrace.folder / "files").rename(headrace.folder / "unmounted")
    assert "files/, which is missing" in headrace.fails(*load)


def test_a_password_is_never_shown(headrace, postgres):
    for uri in (
        f"postgresql://tester:s3cret@{postgres.address}/none",
        f"postgresql://tester@{postgres.address}/postgres?password=s3cret",
        f"postgresql://tester:s3cret%zz@{postgres.address}/postgres",
        f"postgresql://tester:a@s3cret@{postgres.address}/postgres",
        f"postgresql://127.0.0.1:s3cret/a@{postgres.address}/postgres",
        f"postgress://tester:s3cret@{postgres.address}/postgres",
        f"postgresql://127.0.0.1?password=s3cret@{postgres.address}",
        f"postgresql://password=s3cret@{postgres.address}",
        f"postgresql:/tester:s3cret@{postgres.address}/postgres",
        "host=127.0.0.1 password=s3cret",
    ):
        assert "s3cret" not in headrace.fails("table", "list", "--lake", uri)
    schema = headrace.catalog.split("%3D")[1]
    headrace.catalog = headrace.catalog.replace("tester@", "tester:s3cret@")
    assert headrace.serve().stdout.readline().decode() == (
        f"ATTACH 'ducklake:postgres:host=127.0.0.1 port={postgres.port} dbname=postgres user=tester' AS lake "
        f"(METADATA_SCHEMA '{schema}');\n"
    )


def test_a_read_only_server_is_refused_whatever_the_uri_asks_for(headrace):
    headrace.load(numbers(headrace, 0, 1))
    uri = headrace.catalog + "%20-cdefault_transaction_read_only%3Don&target_session_attrs=any"
    assert "session is read-only" in headrace.fails("scan", "t", "--lake", uri)


@pytest.mark.parametrize("rows", [2, 600])
def test_a_connection_that_is_cut_at_any_message_loses_and_doubles_nothing(headrace, postgres, rows):
    left = [-1]
    stride = 1 if EVERYTHING else 11

    def cut_once(data, _):
        left[0] -= 1
        return None if left[0] == 0 else data

    with server_behind(headrace, postgres, cut_once) as server:
        for step in itertools.count():
            # A load after a cut prepares its statements anew, which would only make more steps.
            for turn, countdown in enumerate([-1, step * stride + 1]):
                left[0] = countdown
                receipt = headrace.load(
                    numbers(headrace, (2 * step + turn) * rows, rows), "--server", server.address
                )
                assert not receipt["duplicate"]
            if left[0] > 0:
                break
        left[0] = -1
    assert step * stride > 8
    assert headrace.rows() == counting(2 * (step + 1) * rows)
    assert headrace.run("check", *LAKE).stdout == "ok\n"


@pytest.mark.parametrize(("rows", "most"), [(1, 3), (1000, 12)])
def test_a_commit_takes_few_round_trips(headrace, postgres, rows, most):
    headrace.load(numbers(headrace, 0, 1))
    syncs, trips = [], []

    def count_syncs(data, to_server):
        syncs.append(data.count(b"S\0\0\0\4") if to_server else 0)
        return data

    with server_behind(headrace, postgres, count_syncs) as server, hr.Client(server.address) as client:
        load = client.load_small if rows == 1 else client.load
        for _ in range(12):
            syncs.clear()
            load(pa.table({"n": range(rows)}), "t")
            trips.append(sum(syncs))
    # The first loads prepare their statements, and any load may overlap the server's upkeep.
    assert 0 < min(trips) <= most, trips


@pytest.mark.parametrize("lost", ["request", "answer"])
def test_a_connection_that_is_lost_during_commit_is_settled(headrace, postgres, lost):
    headrace.load(numbers(headrace, 0, 1))
    messages = []

    def cut_at_commit(data, _):
        # After the statement's text come the answer to that, the request to run it, and its answer.
        if messages or b"COMMIT\0" in data:
            messages.append(data)
        return None if len(messages) == (3 if lost == "request" else 4) else data

    with tcp_proxy([postgres.address], cut_at_commit) as address:
        uri = headrace.catalog.replace(postgres.address, address)
        receipt = headrace.load(numbers(headrace, 1, 2), "--lake", uri)
    assert (b"COMMIT" in messages[3]) == (lost == "answer")
    assert (receipt["snapshot"], receipt["duplicate"]) == (2, False)
    assert headrace.rows() == counting(3)


def test_a_lost_commit_keeps_its_files_even_if_its_mark_is_gone(headrace, postgres):
    headrace.load(numbers(headrace, 0, 1))
    direct = headrace.catalog

    def cut_at_the_answer(data, to_server):
        if to_server or b"COMMIT\0" not in data or not query(direct, "SELECT 1 FROM ducklake_data_file"):
            return data
        # As a server would whose clock is weeks ahead.
        return None if query(direct, "DELETE FROM headrace_writer RETURNING 1") and not next(cuts) else data

    cuts = itertools.count()
    with tcp_proxy([postgres.address], cut_at_the_answer) as address:
        receipt = headrace.load(
            numbers(headrace, 1, 600), "--lake", direct.replace(postgres.address, address)
        )
    assert next(cuts) > 0  # The answer was cut.
    assert not receipt["duplicate"]  # It has found its label, with its own attempt id.
    assert headrace.rows() == counting(601)


def test_a_commit_that_loses_its_snapshot_to_another_program_starts_again(headrace, oracle):
    headrace.load(numbers(headrace, 0, 600))
    with contextlib.closing(Session(headrace.catalog)) as duckdb:
        # As DuckDB commits: without Headrace's lock.
        duckdb.execute(
            "BEGIN; INSERT INTO ducklake_snapshot SELECT 2, now(), schema_version, next_catalog_id, "
            "next_file_id FROM ducklake_snapshot WHERE snapshot_id = 1; "
            "INSERT INTO ducklake_snapshot_changes VALUES (2, 'altered_table:1')"
        )
        load = headrace.start("load", numbers(headrace, 600, 600), "--table", "t", *LAKE, "--json")
        wait_until(lambda: query(headrace.catalog, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        duckdb.execute("COMMIT")
    assert b'"snapshot":3' in load.communicate()[0].replace(b" ", b"")
    assert headrace.rows() == counting(1200)
    assert oracle.problems() == []


def test_an_alter_sees_the_column_that_another_program_adds_meanwhile(headrace):
    headrace.load(numbers(headrace, 0, 600))
    lock = "(1751413347, current_schema()::regnamespace::integer)"

    def waits_for(kind):
        return query(headrace.catalog, f"SELECT 1 FROM pg_locks WHERE NOT granted AND locktype = '{kind}'")

    with contextlib.closing(Session(headrace.catalog)) as duckdb:
        # The two locks stop the alter inside its transaction, as it reads the columns.
        duckdb.execute(f"SELECT pg_advisory_lock{lock}")
        alter = headrace.start("table", "alter", "t", *LAKE, "--add-column", "x BIGINT")
        wait_until(lambda: waits_for("advisory"))
        duckdb.execute(
            "BEGIN; LOCK ducklake_column; INSERT INTO ducklake_snapshot SELECT 2, now(), schema_version + 1, "
            "next_catalog_id, next_file_id FROM ducklake_snapshot WHERE snapshot_id = 1; "
            "INSERT INTO ducklake_snapshot_changes VALUES (2, 'altered_table:1'); "
            "INSERT INTO ducklake_column (column_id, begin_snapshot, table_id, column_order, column_name, "
            "column_type, nulls_allowed) VALUES (2, 2, 1, 2, 'x', 'int64', TRUE); "
            f"SELECT pg_advisory_unlock{lock}"
        )
        wait_until(lambda: waits_for("relation"))
        duckdb.execute("COMMIT")
    assert b'"x"' in alter.communicate()[1] and alter.returncode == 1
    assert query(headrace.catalog, "SELECT count(*) FROM ducklake_column WHERE column_name = 'x'") == [(1,)]


@pytest.mark.parametrize("where", ["between messages", "inside a message"])
def test_a_writer_that_freezes_in_its_transaction_is_thrown_out(headrace, postgres, where):
    frozen, thaw = threading.Event(), threading.Event()

    def freeze_at_commit(data, to_server):
        if to_server and b"COMMIT\0" in data and not frozen.is_set():
            frozen.set()
            if where == "inside a message":
                return data[:-5]  # Without the Sync, before which PostgreSQL does not count it as idle.
        if frozen.is_set():
            thaw.wait()
        return data

    headrace.load(numbers(headrace, 0, 1))
    with tcp_proxy([postgres.address], freeze_at_commit) as address:
        # It never gets ready, since its first transaction claims the lake's files.
        behind = headrace.catalog.replace(postgres.address, address)
        server = headrace.start("serve", "--lake", behind, "--listen", "127.0.0.1:0", "--lease", "1s")
        assert frozen.wait(120)
        healthy = headrace.serve("--lease", "1s")
        headrace.load(numbers(headrace, 1, 1), "--server", healthy.address)
        thaw.set()
        server.kill()
    assert headrace.rows() == counting(2)


@pytest.mark.parametrize(
    "loss", ["UPDATE headrace_writer SET last_commit = 1", "DELETE FROM headrace_writer"]
)
def test_a_server_whose_catalog_has_lost_its_commits_refuses_to_write(headrace, postgres, loss):
    direct = headrace.catalog
    headrace.catalog += "&application_name=behind"
    server = headrace.serve()
    for first in range(2):
        headrace.load(numbers(headrace, first, 1), "--server", server.address)
    # As when a standby that was behind takes over. The lock keeps upkeep from committing in between.
    postgres.sql(
        "SELECT pg_advisory_xact_lock(1751413347, current_schema()::regnamespace::integer);"
        f"{loss};"
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'behind'",
        direct,
    )
    assert "has lost commits" in headrace.fails("load", "in.csv", "--table", "t", "--server", server.address)
    assert headrace.rows() == counting(2)


def test_a_server_goes_on_after_the_database_has_closed_its_connections(headrace, postgres):
    headrace.catalog += "&application_name=dropped"
    server = headrace.serve()
    for first in (0, 600, 1200):
        headrace.load(numbers(headrace, first, 600), "--server", server.address)
        postgres.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'dropped'"
        )
    assert headrace.rows() == counting(1800)
