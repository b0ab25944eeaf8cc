"""Made `lake/`, and `postgres_lake/` with the same history. Both are format version 2.

They use what that version adds to version 1. Before use, a copy of the second needs an absolute data_path.

It is kept to show what they hold. Give it an empty folder to make them again, with other names and times.
"""

import contextlib
import multiprocessing
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import headrace as hr
import pyarrow as pa

sys.path.append(str(Path(__file__).parents[3] / "bench"))
import loopback

NEVER = 2**63 - 1


def table(names, *rows):
    return pa.table(dict(zip(names.split(), zip(*rows, strict=True), strict=True)))


def make_sales(lake, client):
    """Partitions, a sort expression, defaults, options, kept labels, a retype, a backfill and a rename."""
    lake.create_table(
        "draft",
        "id INTEGER NOT NULL, day DATE, shop VARCHAR DEFAULT 'web'",
        partitioned_by="month(day)",
        sorted_by="lower(shop) DESC",
        options={"on_new_column": "add", "time_precision": "truncate", "data_inlining_row_limit": 0},
    )
    Path("sales.csv").write_text("id,day,shop\n1,2024-01-05,a\n2,2024-02-06,B\n")
    client.load("sales.csv", "draft", label="file")
    client.load(table("id day", (3, "2024-02-07")), "draft", label="frame", source="by hand")
    lake.alter_table("draft", retype_columns="id VARCHAR NOT NULL")
    client.load(table("id day", ("4", "2024-01-08")), "draft", replace_where="day < '2024-02-01'")
    lake.rename_table("draft", "sales")


def make_inbox(lake, client):
    """A recorded file, guessed types, and an erasure that expiry has yet to finish."""
    client.load("s3://lake/pinned/first.csv", "inbox", new_files_only=True)
    lake.delete("inbox", where="id = 2")
    lake.compact("inbox", purge=True)


def make_users(lake, client):
    """A partial update, and a restore that undoes a label, a position and the delete of a key."""
    lake.create_table("users", "id INTEGER, seq INTEGER, name VARCHAR, city VARCHAR", key="id", sequence="seq")
    names = "id seq name city __op"
    rows = [(1, 10, "Ann", "Oslo", 0), (2, 10, "Bob", "Rome", 0), (3, 10, None, None, 1)]
    client.load(table(names, *rows), "users", position=hr.PositionMove("offset", expected=None, value="1"))
    good = client.load(table("id seq city", (1, 11, "Bern")), "users").snapshot
    move = hr.PositionMove("offset", expected="1", value="2")
    rows = [(2, 20, None, None, 1), (3, 20, None, None, 1)]
    client.load(table(names, *rows), "users", label="undone", position=move)
    lake.restore_table("users", snapshot=good)


def make_orders(lake, client):
    """Transactions: one that has committed, one that has after a prepare, and one that is prepared."""
    for number, label in enumerate(["small", "two steps", "prepared"], 1):
        rows = {"orders": table("id", (number,)), "items": table("of name", (number, label))}
        if label == "small":
            client.load_tables(rows, label=label)
            continue
        stream = client.transaction({name: each.schema for name, each in rows.items()}, label=label)
        for name, each in rows.items():
            stream.append(each, name)
        stream.prepare()
        if label == "two steps":
            client.commit_prepared("orders", [label])


def make_tables(location, data, source):
    lake = hr.Lake(location, create_if_missing=True, data_path=data, commit_message="pinned")
    with hr.Client(lake=lake) as client:
        for make in (make_sales, make_inbox, make_users, make_orders):
            make(lake, client)
    hr.replicate(source, lake=lake, name="shop", until_caught_up=True)
    hr.remove_replication(source, name="shop")


def leave_versions_waiting(location, data, source):
    """Prepares a partial update and commits another, and dies before it can publish that."""
    client = hr.Client(lake=hr.Lake(location))
    rows = table("id seq name", (1, 30, "Anna"))
    stream = client.stream("users", rows.schema, label="prepared part", source="a stream")
    stream.append(rows)
    stream.prepare()
    rows = table("id seq city", (2, 30, "Riga"))
    client.load(rows, "users", label="waiting part", source="a frame", visible_timeout=0)
    os._exit(0)


def make(location, data, source, sql, stop_publishes, allow_publishes):
    def in_a_process(work):
        process = multiprocessing.get_context("spawn").Process(target=work, args=(location, data, source))
        process.start()
        process.join()
        assert process.exitcode == 0

    in_a_process(make_tables)
    sql(stop_publishes)
    in_a_process(leave_versions_waiting)
    sql(allow_publishes)
    # As infinite retentions would store it, so that the lake does not depend on the date.
    for name in ("label_log", "prepared", "deleted_key", "ended_deleted_key", "committed_attempt"):
        sql(f"UPDATE headrace_{name} SET expires_at = {NEVER}")
    sql("UPDATE ducklake_metadata SET value = 'data/' WHERE key = 'data_path'")


def make_on_sqlite(folder, server, source):
    def sql(statement):
        with contextlib.closing(sqlite3.connect(folder / "catalog.sqlite", autocommit=True)) as db:
            db.execute(statement)

    stop = (
        "CREATE TRIGGER stop BEFORE UPDATE OF published_version ON headrace_key "
        "BEGIN SELECT RAISE(ABORT, 'no'); END"
    )
    make(folder, None, source, sql, stop, "DROP TRIGGER stop")
    sql("VACUUM")


def make_on_postgres(folder, server, source):
    uri = server.new_database()
    stop = "ALTER TABLE headrace_key ADD CONSTRAINT stop CHECK (published_version <= 3)"
    allow = "ALTER TABLE headrace_key DROP CONSTRAINT stop"
    make(uri, folder / "data", source, lambda statement: server.sql(statement, uri), stop, allow)
    dump = subprocess.check_output(["pg_dump", "--no-owner", "--rows-per-insert=100", uri], text=True)
    # Only the statements that make and fill tables, and for any schema.
    dump = re.sub(r"^(--|\\|SET |SELECT pg_catalog).*\n|^\n|\bpublic\.", "", dump, flags=re.MULTILINE)
    (folder / "catalog.sql").write_text(dump)


if __name__ == "__main__":
    destination = Path(sys.argv[1]).resolve()
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        loopback.postgres("wal_level=logical") as server,
        loopback.s3() as s3,
    ):
        os.environ.update(s3.variables)
        assert s3.request("PUT", "lake/pinned/first.csv", b"id,amount\n1,5\n2,6\n")
        source = server.new_database()
        server.sql("CREATE TABLE stock (item text PRIMARY KEY, pieces int)", source)
        server.sql("INSERT INTO stock VALUES ('tea', 9)", source)
        for name, make_on in (("lake", make_on_sqlite), ("postgres_lake", make_on_postgres)):
            make_on(Path(scratch, name), server, source)
            shutil.move(Path(scratch, name), destination)
