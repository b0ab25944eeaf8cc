"""A source database and the lake that follows it, as the tests of replication see them."""

import contextlib
import re
import threading
import time
import urllib.request

import headrace as hr
import postgres_catalog
import pyarrow as pa
import pytest

SETTINGS = ("wal_level=logical", "fsync=off", "max_replication_slots=20", "max_wal_senders=20")
PATIENCE = 120  # Seconds. Only so that a hang fails its test.


def wait_until(condition):
    """For what another process does in its own time, and gives no sign of."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Replicator:
    """A `headrace replicate` that runs in the background, and its log."""

    def __init__(self, process):
        self.process = process
        self.lines = []
        self.has_ended = False
        self.changed = threading.Condition()
        threading.Thread(target=self.read_log, daemon=True).start()

    def read_log(self):
        for line in self.process.stderr:
            with self.changed:
                self.lines.append(line.decode())
                self.changed.notify_all()
        with self.changed:
            self.has_ended = True
            self.changed.notify_all()

    @property
    def log(self):
        return "".join(self.lines)

    def wait_for(self, text, times=1):
        with self.changed:
            self.changed.wait_for(lambda: self.log.count(text) >= times or self.has_ended, PATIENCE)
            assert self.log.count(text) >= times, self.log

    def end(self):
        """Waits for it to end by itself, and returns its exit code."""
        with self.changed:
            assert self.changed.wait_for(lambda: self.has_ended, PATIENCE), self.log
        return self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.end() == 0, self.log

    def kill(self):
        self.process.kill()
        self.end()

    def metrics(self):
        if not hasattr(self, "address"):
            self.address = self.process.stdout.readline().decode().split()[-1]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        text = opener.open(f"http://{self.address}/metrics").read().decode()
        return {name: int(value) for name, value in re.findall(r"^headrace_(\w+) (\d+)$", text, re.M)}


class Replicated:
    def __init__(self, headrace, server, uri=None):
        self.headrace = headrace
        self.server = server
        self.uri = uri or server.new_database()
        self.name = self.uri.rsplit("/", 1)[1]
        self.slot = f"headrace_{self.name}"
        self.where = ("--lake", "lake")

    def sql(self, statement):
        return postgres_catalog.query(self.uri, statement)

    def version(self):
        return self.sql("SELECT current_setting('server_version_num')::int / 10000")[0][0]

    def skip_before(self, version):
        if self.version() < version:
            pytest.skip(f"this needs PostgreSQL {version}")

    def session(self):
        return contextlib.closing(postgres_catalog.Session(self.uri))

    def arguments(self, *more, uri=None):
        return ("replicate", "--from", uri or self.uri, *self.where, *more)

    def catch_up(self, *more, uri=None):
        """Returns the log."""
        return self.headrace.run(*self.arguments("--until-caught-up", *more, uri=uri)).stderr

    def refusal(self, *more, uri=None):
        """Returns the error, which is the last line of the log."""
        result = self.headrace.run(*self.arguments("--until-caught-up", *more, uri=uri), code=1)
        assert result.stdout == ""
        return result.stderr.splitlines()[-1]

    def start(self, *more, uri=None):
        return Replicator(self.headrace.start(*self.arguments("--interval", "20ms", *more, uri=uri)))

    def follow(self, *more):
        replicator = self.start(*more)
        replicator.wait_for("following the source")
        return replicator

    def wait_for_slot(self):
        """Returns once the slot, and so the lake, has passed all that has committed by now."""
        [(lsn,)] = self.sql("SELECT pg_current_wal_flush_lsn()")
        passed = (
            f"SELECT confirmed_flush_lsn >= '{lsn}' FROM pg_replication_slots WHERE slot_name = '{self.slot}'"
        )
        wait_until(lambda: self.sql(passed) == [(1,)])

    def lake(self):
        catalog = self.headrace.catalog
        return hr.Lake(catalog or self.headrace.folder / "lake")

    def scan(self, table, snapshot=None):
        with self.lake() as lake:
            return pa.table(lake.scan(table, snapshot=snapshot))

    def rows(self, table, snapshot=None):
        """Sorted tuples."""
        return sorted((tuple(row.values()) for row in self.scan(table, snapshot).to_pylist()), key=repr)

    def snapshots(self):
        with self.lake() as lake:
            return [snapshot.id for snapshot in lake.list_snapshots(limit=1_000_000)]

    def assert_same(self, *tables):
        """For tables of integers and text, which both sides give as the same Python values."""
        for table in tables:
            names = self.sql(
                f"SELECT attname FROM pg_attribute WHERE attrelid = '{table}'::regclass "
                "AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
            )
            assert self.scan(table).column_names == [name for (name,) in names]
            assert self.rows(table) == sorted(self.sql(f"SELECT * FROM {table}"), key=repr), table

    def close(self):
        """Frees the slots, which the server has few of."""
        self.headrace.close()
        ours = "FROM pg_replication_slots WHERE database = current_database()"
        wait_until(lambda: not self.sql(f"SELECT 1 {ours} AND active"))
        self.sql(f"SELECT pg_drop_replication_slot(slot_name) {ours}")
