"""Servers that are stopped by SIGSTOP, and woken."""

import contextlib
import http.client
import json
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import headrace as hr
import pyarrow as pa
import pytest
from postgres_catalog import Session
from scenes import data_files, halt

pytestmark = pytest.mark.catalogs("sqlite", "postgres")
COLUMNS = "id BIGINT, v VARCHAR"
LEASE = 2  # Seconds.
SERVE = ("--lease", f"{LEASE}s")


def rows(value, count=1):
    return pa.table({"id": range(count), "v": [value] * count})


@pytest.fixture
def lake(headrace):
    where = {"data_path": headrace.folder / headrace.data} if headrace.catalog else {}
    lake = hr.Lake(headrace.catalog or headrace.folder / "lake", create_if_missing=True, **where)
    lake.create_table("plain", COLUMNS)
    lake.create_table("keyed", COLUMNS, key="id")
    lake.create_table("at_once", COLUMNS, key="id", options={"async_publish": "false"})
    return lake


def contents(lake):
    return {table: pa.table(lake.scan(table))["v"].to_pylist() for table in lake.list_tables()}


@contextlib.contextmanager
def other_writers_waiting(headrace):
    """Holds the writers' lock."""
    if headrace.catalog:
        with contextlib.closing(Session(headrace.catalog)) as db:
            db.execute("SELECT pg_advisory_lock(1751413347, current_schema()::regnamespace::integer)")
            yield
    else:
        with contextlib.closing(sqlite3.connect(headrace.folder / "lake/catalog.sqlite", timeout=60)) as db:
            db.execute("BEGIN IMMEDIATE")
            yield


def impatient_client(server):
    """It gives a frozen server up after more than the lease, and so never sends anything again."""
    return hr.Client(server.address, connect_timeout=2 * LEASE)


def stream_of(client, table, data, **options):
    stream = client.stream(table, COLUMNS, **options)
    stream.append(data)
    return stream


def assert_all_raise(error, calls):
    for call in calls:
        with pytest.raises(error):
            call.result()


def load_newer_rows(lake):
    with hr.Client(lake=lake) as client:
        for table in lake.list_tables():
            client.load(rows("newer"), table)


def finish(server):
    """It takes a new load, and then finishes whatever it still has."""
    with hr.Client(server.address) as client:
        client.load_small(rows("woken"), "after")
    server.terminate()
    assert server.wait() == 0


def test_a_commit_that_waits_for_the_catalog_in_a_frozen_server_never_happens(headrace, lake):
    with hr.Client(lake=lake) as client:
        stream_of(client, "plain", rows("stale"), label="earlier").prepare()
    commits = [
        lambda client: client.load_small(rows("stale"), "plain"),
        lambda client: client.load_small(rows("stale"), "keyed"),
        lambda client: stream_of(client, "at_once", rows("stale")).commit(),
        lambda client: stream_of(client, "plain", rows("stale", 600)).commit(),
        lambda client: stream_of(client, "keyed", rows("stale")).prepare(),
        lambda client: client.commit_prepared("plain", ["earlier"]),
    ]
    servers = [headrace.serve(*SERVE) for _ in commits]
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(len(commits)) as pool:
        clients = [stack.enter_context(impatient_client(server)) for server in servers]
        with other_writers_waiting(headrace):
            results = [pool.submit(commit, client) for commit, client in zip(commits, clients, strict=True)]
            # A load that is sent after them runs out of time, so they too are waiting for the catalog.
            with hr.Client(servers[0].address, timeout=0.4) as hasty, pytest.raises(hr.Error):
                hasty.load_small(rows("stale"), "plain")
            for server in servers:
                halt(server)
            assert_all_raise(hr.Error, results)
    load_newer_rows(lake)
    for server in servers:
        server.send_signal(signal.SIGCONT)
    for server in servers:
        finish(server)
    assert contents(lake) == {
        "after": ["woken"] * len(servers),
        "at_once": ["newer"],
        "keyed": ["newer"],
        "plain": ["newer"],
    }
    with hr.Client(lake=lake) as client:
        assert client.list_prepared("keyed") == []
        assert not client.commit_prepared("plain", ["earlier"])[0].duplicate
    lake.expire()
    assert lake.check() == []
    assert [path.suffix for path in data_files(headrace.folder / "lake")] == [".parquet"]


@pytest.mark.catalogs("postgres")
def test_what_was_sent_to_a_frozen_server_or_left_open_in_it_never_commits(headrace, lake):
    server = headrace.serve(*SERVE, "--http", "127.0.0.1:0")
    address = server.stdout.readline().decode().split()[-1]

    def put(connection, value, table="keyed"):
        connection.request("PUT", f"/api/main/{table}/_stream_load", f"0\t{value}\n")

    def succeeds(connection):
        with contextlib.closing(connection), contextlib.suppress(ConnectionError):
            response = connection.getresponse()
            return response.status == 200 and json.load(response)["Status"] == "Success"
        return False

    kept_alive, in_backlog, fresh = (http.client.HTTPConnection(address, timeout=120) for _ in range(3))
    put(kept_alive, "older")
    assert json.load(kept_alive.getresponse())["Status"] == "Success"
    with hr.Client(server.address) as patient, ThreadPoolExecutor() as pool:
        left_open = stream_of(patient, "keyed", rows("stale"), label="open")
        stream_of(patient, "plain", rows("stale"), label="earlier").prepare()
        with impatient_client(server) as client:
            halt(server)
            put(kept_alive, "stale")
            put(in_backlog, "stale")
            unread = [
                pool.submit(client.load_small, rows("stale"), "keyed"),
                pool.submit(client.commit_prepared, "plain", ["earlier"]),
            ]
            assert_all_raise(hr.Error, unread)
        load_newer_rows(lake)
        server.send_signal(signal.SIGCONT)
        assert not succeeds(kept_alive) and not succeeds(in_backlog)
        with pytest.raises(hr.Error):
            left_open.commit()
        assert "lost its lease, having been frozen for" in patient.lookup("keyed", "open").failure
    put(fresh, "woken", "at_once")
    assert succeeds(fresh)
    finish(server)
    assert contents(lake) == {
        "after": ["woken"],
        "at_once": ["woken"],
        "keyed": ["newer"],
        "plain": ["newer"],
    }
