"""DuckDB with its real extensions.

The SQLite extension holds a private copy of SQLite, and two copies in one process cancel each other's
locks. So these tests never open a catalog with Python's `sqlite3`. They ask DuckDB, or another process.
"""

import os
import re
import threading
from pathlib import Path

import duckdb
from id_table import assert_same, scan

VARIABLE = "HEADRACE_DUCKDB_EXTENSIONS"
EXTENSIONS = Path(os.environ[VARIABLE]).resolve() if os.environ.get(VARIABLE) else None


def connect():
    """A new DuckDB, which downloads nothing."""
    config = {
        "allow_unsigned_extensions": True,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "threads": 2,
    }
    connection = duckdb.connect(config=config)
    for name in ("sqlite_scanner", "postgres_scanner", "ducklake"):
        connection.execute(f"LOAD '{EXTENSIONS / name}.duckdb_extension'")
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    connection.execute("SET ducklake_retry_wait_ms = 1")
    return connection


def is_conflict(error):
    """Whether DuckDB gave a transaction up because of another one. On SQLite, it then reports a lock."""
    words = (
        "Transaction conflict|database is locked|could not serialize|deadlock detected|maximum retry count"
    )
    return re.search(words, str(error)) is not None


class Duck:
    """A DuckDB that has attached a lake under the name `lake`."""

    def __init__(self, catalog, **options):
        self.connection = connect()
        self.schema = options.get("metadata_schema", "main")
        settings = ", ".join(f"{name} '{value}'" for name, value in options.items())
        self.run(f"ATTACH 'ducklake:{catalog}' AS lake" + (f" ({settings})" if settings else ""))
        self.run("USE lake")

    def run(self, sql):
        return self.connection.execute(sql).fetchall()

    def value(self, sql):
        ((value,),) = self.run(sql)
        return value

    def catalog(self, sql):
        """Runs SQL on the catalog's own tables."""
        with self.connection.cursor() as cursor:
            cursor.execute(f"USE __ducklake_metadata_lake.{self.schema}")
            return cursor.execute(sql).fetchall()

    def rows(self, table="t", snapshot=None):
        at = "" if snapshot is None else f" AT (VERSION => {snapshot})"
        return sorted(self.run(f"FROM {table}{at}"))

    def snapshots(self):
        return [
            snapshot for (snapshot,) in self.catalog("SELECT snapshot_id FROM ducklake_snapshot ORDER BY 1")
        ]

    def files(self, table="t"):
        """The paths of the table's live data files."""
        return sorted(
            Path(path)
            for (path,) in self.run(f"SELECT data_file FROM ducklake_list_files('lake', '{table}')")
        )

    def commit(self):
        """Returns False if the commit met a conflict."""
        try:
            self.run("COMMIT")
        except duckdb.Error as error:
            if not is_conflict(error):
                raise
            # The PostgreSQL extension remembers a catalog table that the failed commit created and took back.
            self.run("CALL pg_clear_cache()")
            return False
        return True

    def run_until_committed(self, sql):
        """For a write beside a server, whose upkeep may come between at any time."""
        for _ in range(50):
            try:
                return self.run(sql)
            except duckdb.Error as error:
                if not is_conflict(error):
                    raise
                self.run("CALL pg_clear_cache()")
        raise AssertionError(f"{sql} never gets through")

    def rows_around(self, action):
        """Reads t, and runs `action` once the query has listed the files and read its first rows."""
        lock, pending = threading.Lock(), [action]

        def pause(ids):
            with lock:  # Every thread of the query waits here.
                if pending:
                    pending.pop()()
            return ids

        self.connection.execute("USE memory")
        self.connection.create_function("pause", pause, ["BIGINT"], "BIGINT", type="arrow", side_effects=True)
        self.connection.execute("USE lake")
        rows = self.run("SELECT pause(id), v FROM t")
        assert not pending
        return sorted(rows)

    def close(self):
        self.connection.close()


def assert_both_read(headrace, duck, rows, snapshot=None):
    options = () if snapshot is None else ("--snapshot", snapshot)
    assert_same(duck.rows(snapshot=snapshot), rows, f"DuckDB at snapshot {snapshot or 'newest'}")
    assert_same(scan(headrace, *options), rows, f"Headrace at snapshot {snapshot or 'newest'}")
