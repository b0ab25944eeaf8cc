"""Headrace and DuckDB in one process, each with its own copy of SQLite, lose none of each other's commits."""

import os
import subprocess
import sys
import textwrap

import pytest
from duck import assert_both_read
from id_table import create, load, pairs

pytestmark = pytest.mark.catalogs("sqlite")

PRELUDE = """
import os, subprocess, sys
import duck, duckdb, headrace as hr, pyarrow as pa

lake = hr.Lake("lake")
client = hr.Client(lake=lake)
connection = duck.connect()
connection.execute(lake.attach_statement)

def load(id):
    client.load(pa.table({"id": [id], "v": [0]}), "t")

def insert(id):
    while True:
        try:
            return connection.execute(f"INSERT INTO lake.t VALUES ({id}, 0)")
        except duckdb.Error as error:
            if not duck.is_conflict(error):
                raise
"""


def run_and_die(headrace, code):
    """Runs the code in a process that then exits without closing anything."""
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code) + "\nos._exit(0)"]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, cwd=headrace.folder, env=variables, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()


def test_loads_survive_duckdbs_queries(headrace, attach):
    create(headrace)
    run_and_die(
        headrace,
        """
        for id in range(7):
            load(id)
            connection.execute("FROM lake.t").fetchall()
        """,
    )
    load(headrace, [7])
    assert_both_read(headrace, attach(), pairs(range(8)))


def test_rows_survive_when_both_programs_and_another_process_take_turns(headrace, attach):
    create(headrace)
    run_and_die(
        headrace,
        """
        for id in range(0, 12, 3):
            load(id)
            insert(id + 1)
            command = ["headrace", "load", "-", "--format", "csv", "--table", "t", "--lake", "lake"]
            subprocess.run(command, input=f"id,v\\n{id + 2},0\\n", text=True, check=True)
        """,
    )
    load(headrace, [12])
    assert_both_read(headrace, attach(), pairs(range(13)))


def test_rows_survive_when_both_programs_write_at_once(headrace, attach):
    create(headrace)
    run_and_die(
        headrace,
        """
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:
            for id in range(0, 60, 2):
                inserting = pool.submit(insert, id)
                load(id + 1)
                inserting.result()
        """,
    )
    load(headrace, [60])
    assert_both_read(headrace, attach(), pairs(range(61)))
    assert headrace.run("check", "--lake", "lake").stdout == "ok\n"


def test_closing_a_lake_leaves_duckdbs_write_lock_in_force(headrace, attach):
    create(headrace)
    run_and_die(
        headrace,
        """
        import gc

        def is_locked():
            command = "import sqlite3; sqlite3.connect('lake/catalog.sqlite', 0).execute('BEGIN IMMEDIATE')"
            return b"locked" in subprocess.run([sys.executable, "-c", command], capture_output=True).stderr

        load(0)
        # A flush writes to the catalog at once, and so holds the lock until its commit.
        connection.execute("BEGIN; CALL ducklake_flush_inlined_data('lake')").fetchall()
        assert is_locked()
        client.close()
        del client, lake
        gc.collect()
        assert is_locked(), "closing the lake dropped DuckDB's lock"
        assert hr.Lake("lake").count("t") == 1
        gc.collect()
        assert is_locked(), "opening and closing the lake dropped DuckDB's lock"
        connection.execute("COMMIT")
        """,
    )
    load(headrace, [1])
    assert_both_read(headrace, attach(), pairs(range(2)))
