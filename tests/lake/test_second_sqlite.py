"""A SQLite catalog beside another copy of SQLite, such as DuckDB has, and beside other users."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import headrace as hr
import pyarrow as pa
import pytest
from id_table import EXPIRE_ALL, LAKE, create, delete_keys, load, pairs, scan

pytestmark = pytest.mark.catalogs("sqlite")

# A copy of the library's file is a library of its own, which knows nothing of the first one's locks.
PRELUDE = """
import ctypes, gc, os, shutil, subprocess, sys
import headrace as hr, pyarrow as pa

shutil.copy(f"{sys.prefix}/lib/libsqlite3.so", "second.so")
second = ctypes.CDLL("./second.so", os.RTLD_DEEPBIND)

def connect():
    db = ctypes.c_void_p()
    assert second.sqlite3_open(b"lake/catalog.sqlite", ctypes.byref(db)) == 0
    second.sqlite3_busy_timeout(db, 60_000)
    return db

def run(db, sql):
    assert second.sqlite3_exec(db, sql.encode(), None, None, None) == 0
"""


def run_and_die(headrace, code):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code) + "os._exit(0)"]
    done = subprocess.run(command, cwd=headrace.folder, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()


def test_the_commits_of_both_copies_in_one_process_survive(headrace, oracle):
    create(headrace)
    oracle.catalog("CREATE TABLE theirs (id BIGINT)")
    run_and_die(
        headrace,
        """
        client = hr.Client(lake="lake")
        for id in range(7):
            client.load(pa.table({"id": [id], "v": [0]}), "t")
            db = connect()
            run(db, f"INSERT INTO theirs VALUES ({id})")
            second.sqlite3_close(db)
        """,
    )
    load(headrace, [7])
    assert scan(headrace) == pairs(range(8))
    assert oracle.catalog("SELECT count(*) FROM theirs") == [(7,)]


def test_closing_a_lake_leaves_the_other_copys_lock_in_force(headrace):
    create(headrace)
    run_and_die(
        headrace,
        """
        db = connect()
        run(db, "BEGIN IMMEDIATE")
        for _ in range(20):
            assert hr.Lake("lake").count("t") == 0
            gc.collect()
        write = "import sqlite3; sqlite3.connect('lake/catalog.sqlite', 0).execute('BEGIN IMMEDIATE')"
        assert b"locked" in subprocess.run([sys.executable, "-c", write], capture_output=True).stderr
        paths = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
        assert sum("catalog.sqlite" in path for path in paths) < 10
        """,
    )


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
def test_a_commit_to_a_deleted_file_is_not_called_durable(headrace, suffix):
    with hr.Client(lake=headrace.folder / "lake") as client:
        client.load(pa.table({"id": [0]}), "t")
        (headrace.folder / f"lake/catalog.sqlite{suffix}").unlink()
        with pytest.raises(hr.Error):
            client.load(pa.table({"id": [1]}), "t")


def inlined_table(oracle):
    ((name,),) = oracle.catalog("SELECT table_name FROM ducklake_inlined_data_tables")
    return name


@contextlib.contextmanager
def open_transaction(headrace):
    """As DuckDB keeps one. It reads the catalog's tables on other connections, each at its own moment."""
    with contextlib.closing(sqlite3.connect(headrace.folder / "lake/catalog.sqlite")) as db:
        db.execute("BEGIN")
        db.execute("SELECT * FROM ducklake_snapshot").fetchall()
        yield


@pytest.mark.parametrize("key", [(), ("--key", "id")], ids=["plain", "keyed"])
def test_no_row_of_an_earlier_snapshot_moves_while_another_program_reads(headrace, oracle, key):
    create(headrace, *key)
    for ids in (range(600), range(600, 1200), range(1200, 1300)):
        snapshot = load(headrace, ids)
    live = f"begin_snapshot <= {snapshot} AND coalesce(end_snapshot, 99) > {snapshot}"

    def what_a_query_lists():
        return [
            oracle.catalog(f"SELECT path FROM ducklake_data_file WHERE {live}"),
            oracle.catalog(f"SELECT row_id FROM {inlined_table(oracle)} WHERE {live}"),
        ]

    before = what_a_query_lists()
    with open_transaction(headrace):
        headrace.run("compact", *LAKE)
        assert oracle.catalog("SELECT record_count FROM ducklake_data_file WHERE end_snapshot IS NULL") == [
            (1300,)
        ]
        load(headrace, [1300])
        assert scan(headrace, "--snapshot", snapshot) == pairs(range(1300))
        assert "transaction open" in headrace.run(*EXPIRE_ALL, *LAKE).stderr
        assert what_a_query_lists() == before
    headrace.run(*EXPIRE_ALL, *LAKE)
    assert what_a_query_lists() == [[], []]
    assert scan(headrace) == pairs(range(1301))
    assert oracle.problems() == []


def test_a_later_flush_takes_the_rows_that_one_beside_a_reader_has_left(headrace, oracle):
    create(headrace, "--key", "id")
    history = {load(headrace, range(100)): pairs(range(100))}
    with open_transaction(headrace):
        headrace.run("flush", *LAKE)
        history[delete_keys(headrace, range(10))] = pairs(range(10, 100))
    headrace.run("flush", *LAKE)
    assert oracle.catalog(f"SELECT count(*) FROM {inlined_table(oracle)}") == [(0,)]
    for snapshot, rows in history.items():
        assert scan(headrace, "--snapshot", snapshot) == rows
    assert oracle.problems() == []


@pytest.fixture
def as_user(headrace):
    """Runs a command as a user of group 4000, in a folder that all may reach."""
    if os.geteuid() != 0 or not shutil.which("setpriv"):
        pytest.skip("only root can be other users")

    def run(user, *arguments, stdin=""):
        switch = ["setpriv", f"--reuid={user}", f"--regid={user}", "--groups=4000"]
        # So that it can load the program, wherever that was built.
        switch += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        command = [*switch, shutil.which("headrace"), *arguments, *LAKE]
        return subprocess.run(
            command, cwd=headrace.folder, input=stdin, capture_output=True, text=True, umask=0o022
        )

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        headrace.folder = Path(folder)
        headrace.folder.chmod(0o755)
        yield run


def test_every_user_of_the_folders_group_can_write(headrace, as_user):
    folder = headrace.folder / "lake"
    folder.mkdir()
    os.chown(folder, 0, 4000)
    folder.chmod(0o775)
    for first, user in ((0, 4001), (600, 4002), (1200, 4001)):
        rows = "id,v\n" + "".join(f"{id},0\n" for id in range(first, first + 600))
        for command in (("load", "-", "--table", "t"), ("compact",), EXPIRE_ALL):
            result = as_user(user, *command, stdin=rows)
            assert result.returncode == 0, result.stderr
    assert scan(headrace) == pairs(range(1800))


@pytest.mark.parametrize("has_log", [False, True])
def test_a_read_only_lake_can_be_scanned(headrace, as_user, has_log):
    load(headrace, range(600))
    server = headrace.serve()
    load(headrace, [600], 0, "--server", server.address)
    server.kill() if has_log else server.terminate()
    server.wait()
    assert (headrace.folder / "lake/catalog.sqlite-wal").exists() == has_log
    assert as_user(4001, "scan", "t", "--count").stdout == "601\n"
    assert as_user(4001, "check").stdout == "ok\n"
    assert as_user(4001, "load", "-", "--table", "t", stdin="id\n1\n").returncode == 1
