"""`headrace history`, and --json on the listings of a lake."""

import getpass
import json

import headrace as hr
import pyarrow as pa
import pytest

LAKE = ("--lake", "lake")


def listed(headrace, *arguments, code=0):
    return [
        json.loads(line) for line in headrace.run(*arguments, *LAKE, "--json", code=code).stdout.splitlines()
    ]


def history(headrace, *fields, table=()):
    return [tuple(entry[field] for field in fields) for entry in listed(headrace, "history", *table)]


@pytest.mark.catalogs("sqlite", "postgres")
def test_history_tells_each_change_by_the_name_that_its_table_had(headrace):
    headrace.write("a.csv", "id,n\n1,1\n2,2\n")
    headrace.load("a.csv", "--label", "first", "--commit-message", "why")
    headrace.load("a.csv", "a.csv")
    headrace.run("delete", "t", "--where", "id = 1", *LAKE)
    headrace.run("flush", *LAKE)
    headrace.run("compact", "--purge", *LAKE)
    headrace.run("table", "alter", "t", "--add-column", "more DATE", *LAKE)
    headrace.run("table", "rename", "t", "u", *LAKE)
    headrace.run("table", "restore", "u", "--snapshot", 1, *LAKE)
    headrace.load("-", "--replace-where", "id = 1", table="u", stdin=b"id\n1\n")
    headrace.run("table", "create", "s.k", "--columns", "id BIGINT, n BIGINT", "--key", "id", *LAKE)
    headrace.load("--from-command", "cat a.csv # secret", table="s.k")
    headrace.load("a.csv", "--replace", table="s.k")
    headrace.run("table", "drop", "u", *LAKE)

    assert history(headrace, "table", "action", "rows", "source") == [
        ("t", "load", 2, "a.csv"),
        ("t", "load", 4, "a.csv and 1 more"),
        *[("t", action, None, "") for action in ("delete", "flush", "compact", "alter")],
        ("u", "rename", None, ""),
        ("u", "restore", None, "snapshot 1"),
        ("u", "replace", 1, "standard input"),
        ("s.k", "create", None, ""),
        ("s.k", "upsert", 2, "a command"),
        ("s.k", "replace", 2, "a.csv"),
        ("u", "drop", None, ""),
    ]
    assert history(headrace, "snapshot", "label", "user", "message")[0] == (
        1,
        "first",
        getpass.getuser(),
        "why",
    )
    assert len(history(headrace, "table", table=["T"])) == 10
    assert history(headrace, "action", table=["s.k", "--limit", 1]) == [("replace",)]
    assert 'no table "nonesuch"' in headrace.fails("history", "nonesuch", *LAKE)

    headrace.run("expire", "--retain", 0, *LAKE)
    assert history(headrace, "action") == [("drop",)]


@pytest.mark.catalogs("sqlite", "postgres")
def test_history_has_the_user_of_each_load_and_the_rows_of_each_table(headrace):
    headrace.run("table", "create", "k", "--columns", "id BIGINT", "--key", "id", *LAKE)
    server = headrace.serve("--auth-file", headrace.write("users", "ann:a\nbob:b\n"))
    one, two = pa.table({"id": [1]}), pa.table({"id": [1, 2]})
    with hr.Client(server.address, token="a") as ann, hr.Client(server.address, token="b") as bob:
        ann.load_tables({"t": one, "k": two}, label="both", source="tab\there\n\udcff")
        for table in ("t", "k"):
            with bob.stream(table, one.schema, label="later", source="a job") as stream:
                stream.append(one)
                stream.prepare()
            ann.commit_prepared(table, ["later"])
    found = history(headrace, "table", "rows", "user", "label", "source")
    assert sorted(entry for entry in found if entry[1]) == [
        ("k", 1, "bob", "later", "a job"),
        ("k", 2, "ann", "both", r"tab\there\n\xff"),
        ("t", 1, "ann", "both", r"tab\there\n\xff"),
        ("t", 1, "bob", "later", "a job"),
    ]


@pytest.mark.parametrize("key", [None, "id"])
def test_merged_loads_are_all_counted_however_many_sources_they_have(tmp_path, key):
    lake = hr.Lake(tmp_path / "lake", create_if_missing=True)
    lake.create_table("t", "id BIGINT", key=key)
    with hr.Client(lake=lake) as client:
        for number in range(1500):
            client.load_small(pa.table({"id": [number]}), "t", merge="async", source=f"source {number % 40}")
    entries = lake.history("t", limit=10_000)
    assert sum(entry.loads for entry in entries) == sum(entry.rows for entry in entries) == 1500
    snapshots = [entry.snapshot for entry in entries]
    assert snapshots == sorted(snapshots) and max(map(snapshots.count, snapshots)) <= 16


def test_every_listing_of_a_lake_has_json(headrace):
    name = 'we"ird\\ é'
    headrace.load("-", "--key", "id", table=name, stdin=b"id\n7\n")
    headrace.run("flush", *LAKE)
    [listing] = listed(headrace, "table", "list")
    [shown] = listed(headrace, "table", "show", listing["table"])
    assert (shown["rows"], shown["key"], shown["files"]) == (1, ["id"], 1)
    assert shown["columns"] == [{"name": "id", "type": "BIGINT", "nullable": False, "default": None}]
    assert [each["snapshot"] for each in listed(headrace, "snapshots", "--limit", 2)] == [2, 3]
    assert listed(headrace, "scan", name) == [{"id": 7}]
    assert listed(headrace, "check") == listed(headrace, "reindex", name) == []

    next((headrace.folder / "lake/data").rglob("*.parquet")).unlink()
    assert "is missing" in listed(headrace, "check", code=1)[0]["fault"]
