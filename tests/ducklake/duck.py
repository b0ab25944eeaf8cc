"""DuckDB with its real extensions, and steps that the tests of this suite have in common.

The SQLite extension holds a private copy of SQLite, and two copies in one process cancel each other's
locks. So these tests never open a catalog with Python's `sqlite3`. They ask DuckDB, or another process.
"""

import io
import os
import re
import threading
from collections import Counter
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

VARIABLE = "HEADRACE_DUCKDB_EXTENSIONS"
EXTENSIONS = Path(os.environ[VARIABLE]).resolve() if os.environ.get(VARIABLE) else None
LAKE = ("--lake", "lake")
COLUMNS = "id BIGINT, v BIGINT"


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


def pairs(ids, v=0):
    return [(id, v) for id in ids]


def create(headrace, *options, table="t", columns=COLUMNS):
    headrace.run("table", "create", table, *LAKE, "--columns", columns, *options)


def write_rows(headrace, ids, v=0):
    """Writes a file to load, and returns its name."""
    return headrace.write("rows.csv", "id,v\n" + "".join(f"{id},{v}\n" for id in ids))


def load(headrace, ids, v=0, *options, table="t"):
    """Returns the load's snapshot. Up to 500 rows are inlined, and more go into a file."""
    return headrace.load(write_rows(headrace, ids, v), *options, table=table)["snapshot"]


def delete_keys(headrace, ids):
    """Deletes from the keyed table t, and returns the snapshot."""
    name = headrace.write("deletes.csv", "id,__op\n" + "".join(f"{id},delete\n" for id in ids))
    return headrace.load(name)["snapshot"]


def load_arrow(headrace, rows, *options):
    with pa.ipc.new_stream(headrace.folder / "rows.arrows", rows.schema) as writer:
        writer.write_table(rows)
    return headrace.load("rows.arrows", *options)


def scan(headrace, *options, table="t", lake=LAKE):
    """The table's rows as Headrace reads them, in the form of `Duck.rows`."""
    output, errors = headrace.start("scan", table, *lake, "--format", "parquet", *options).communicate()
    assert output.endswith(b"PAR1"), errors.decode()
    return sorted(tuple(row.values()) for row in pq.read_table(io.BytesIO(output)).to_pylist())


def assert_both_read(headrace, duck, rows, snapshot=None):
    options = () if snapshot is None else ("--snapshot", snapshot)
    assert_same(duck.rows(snapshot=snapshot), rows, f"DuckDB at snapshot {snapshot or 'newest'}")
    assert_same(scan(headrace, *options), rows, f"Headrace at snapshot {snapshot or 'newest'}")


def assert_same(found, wanted, reader="DuckDB"):
    """Compares rows in any order, and reports a difference briefly."""
    found, wanted = Counter(found), Counter(wanted)
    missing, extra = sorted((wanted - found).elements()), sorted((found - wanted).elements())
    if missing or extra:
        raise AssertionError(
            f"{reader} read {found.total()} rows for {wanted.total()}: "
            f"{len(missing)} missing {missing[:5]}, {len(extra)} extra {extra[:5]}"
        )
