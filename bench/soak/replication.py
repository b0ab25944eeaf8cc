"""A PostgreSQL database that is replicated into the lake, and the check of what arrives.

Transaction number n makes changes that follow from n alone, and stores n. So the number that a snapshot has
tells what each of its tables must hold.
"""

import hashlib
import subprocess
import time
from contextlib import ExitStack

import headrace
import pyarrow as pa
from loopback import Postgres

from soak import Breach

KEYS = 500
LOG_ROWS = 1000  # The table without a key is truncated this often, so that the lake stays level.
NOTE_PIECES = (
    100  # Of 32 bytes. PostgreSQL stores so long a value apart, and does not send it with an update.
)

SET_UP = f"""
    CREATE SCHEMA {{schema}};
    CREATE TABLE {{schema}}.counter (id int PRIMARY KEY, n bigint);
    CREATE TABLE {{schema}}.items (id int PRIMARY KEY, n bigint, note text);
    CREATE TABLE {{schema}}.log (n bigint);
    ALTER TABLE {{schema}}.items ALTER note SET STORAGE EXTERNAL;
    INSERT INTO {{schema}}.counter VALUES (1, 0);
    CREATE PROCEDURE {{schema}}.write() LANGUAGE plpgsql AS $$ DECLARE now bigint; BEGIN LOOP
        UPDATE {{schema}}.counter SET n = n + 1 RETURNING n INTO now;
        DELETE FROM {{schema}}.items WHERE id = now * now % 997;
        INSERT INTO {{schema}}.items VALUES (now * 7 % {KEYS}, now, repeat(md5(now::text), {NOTE_PIECES}))
            ON CONFLICT (id) DO UPDATE SET n = now;
        IF now % {LOG_ROWS} = 0 THEN TRUNCATE {{schema}}.log; END IF;
        INSERT INTO {{schema}}.log VALUES (now);
        COMMIT;
        PERFORM pg_sleep(0.02);
        COMMIT;
    END LOOP; END $$"""


class Model:
    """The tables after transaction `number`."""

    def __init__(self) -> None:
        self.number = 0
        self.items: dict[int, tuple[int, str]] = {}

    def advance_to(self, number: int) -> None:
        if number < self.number:
            raise Breach(f"it has gone back from transaction {self.number} to {number}")
        for n in range(self.number + 1, number + 1):
            self.items.pop(n * n % 997, None)
            key = n * 7 % KEYS
            new_note = hashlib.md5(str(n).encode()).hexdigest() * NOTE_PIECES
            self.items[key] = (n, self.items[key][1] if key in self.items else new_note)
        self.number = number

    def compare(self, items: pa.Table, log: pa.Table) -> None:
        found = sorted((row["id"], (row["n"], row["note"])) for row in items.to_pylist())
        if found != sorted(self.items.items()):
            raise Breach(f"its items are not those of transaction {self.number}")
        first = max(self.number - self.number % LOG_ROWS, 1)
        if log["n"].to_pylist() != list(range(first, self.number + 1)):
            raise Breach(f"its log is not that of transaction {self.number}")


class ReplicatedSchema:
    """Is written to, in a database of its own, until `stop_writing`."""

    def __init__(self, stack: ExitStack, source: Postgres, name: str, lake: headrace.Lake) -> None:
        self.source = source
        self.name = name
        self.lake = lake
        self.uri = source.new_database()
        self.model = Model()
        self.checks = 0
        self.advanced_at = time.monotonic()
        source.sql(SET_UP.format(schema=name), self.uri)
        command = ["psql", "-Xqc", f"CALL {name}.write()", self.uri]
        self.writer = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(self.writer.kill)

    def cut(self, application: str) -> None:
        self.source.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() "
            f"AND application_name = '{application}' AND pid <> pg_backend_pid()",
            self.uri,
        )

    def stop_writing(self) -> int:
        """Returns the number of the last transaction."""
        self.cut("psql")
        self.writer.wait()
        return int(self.source.sql(f"SELECT n FROM {self.name}.counter", self.uri))

    def audit(self) -> None:
        """Call it once the first copy has ended."""
        snapshot = self.lake.list_snapshots(limit=1)[0].id
        counter, items, log = (
            pa.table(self.lake.scan(f"{self.name}.{table}", snapshot=snapshot))
            for table in ("counter", "items", "log")
        )
        try:
            if len(counter) != 1:
                raise Breach(f"its counter has {len(counter)} rows")
            number = counter["n"][0].as_py()
            if number > self.model.number:
                self.advanced_at = time.monotonic()
            self.model.advance_to(number)
            self.model.compare(items, log)
        except Breach as breach:
            raise Breach(f"the replicated schema {self.name}, at snapshot {snapshot}: {breach}") from None
        self.checks += 1
