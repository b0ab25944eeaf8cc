"""The lakes in v2/ open whole, and all that format version 2 has added goes on working.

v2/make_lake.py tells their history.
"""

import datetime

import headrace as hr
import pyarrow as pa
import pytest
from id_table import LAKE
from pinned_lake import copy_pinned_lake

pytestmark = pytest.mark.catalogs("sqlite", "postgres")

ROWS = {
    "sales": ["2,2024-02-06,B", "3,2024-02-07,web", "4,2024-01-08,web"],
    "inbox": ["1,5"],
    "users": ["1,11,Ann,Bern", "2,10,Bob,Rome"],
    "orders": ["1", "2"],
    "items": ["1,small", "2,two steps"],
    "stock": ["tea,9"],
}
EARLIER_ROWS = {
    ("draft", 3): ["1,2024-01-05,a", "2,2024-02-06,B", "3,2024-02-07,web"],
    ("inbox", 7): ["1,5", "2,6"],
    ("users", 12): ["1,10,Ann,Oslo", "2,10,Bob,Rome"],
    ("users", 14): ["1,11,Ann,Bern"],
    ("items", 17): ["1,small"],
}


@pytest.fixture
def lake(headrace):
    copy_pinned_lake(headrace, 2)
    with hr.Lake(headrace.catalog or headrace.folder / "lake") as lake:
        yield lake


@pytest.fixture
def client(lake):
    with hr.Client(lake=lake) as client:
        yield client


def rows_of(text):
    return sorted(text.splitlines()[1:])


def scan(headrace, table, *options):
    return rows_of(headrace.run("scan", table, *LAKE, "--format", "csv", *options).stdout)


def test_it_opens_whole(headrace, lake, client, read_lake):
    assert lake.list_tables() == sorted([*ROWS, "headrace.replication"])
    for table, rows in ROWS.items():
        assert scan(headrace, table) == rows_of(read_lake(table)) == rows
    for (table, snapshot), rows in EARLIER_ROWS.items():
        assert scan(headrace, table, "--snapshot", snapshot) == rows
    assert lake.check() == []
    assert read_lake("--check", "--strict") == "ok\n"

    sales = lake.describe_table("sales")
    assert [(each.type, each.nullable, each.default) for each in sales.columns] == [
        ("VARCHAR", False, None),
        ("DATE", True, None),
        ("VARCHAR", True, "web"),
    ]
    assert (sales.partitioned_by, sales.sorted_by) == ("month(day)", "lower(shop) DESC NULLS LAST")
    assert (sales.options["on_new_column"], sales.options["time_precision"]) == ("add", "truncate")
    assert client.read_position("stock", "replicate shop").startswith("1 ")


def test_it_remembers_what_was_loaded(lake):
    history = lake.history("sales")
    assert [each.action for each in history] == ["create", "load", "load", "alter", "replace", "rename"]
    assert [(each.table, each.rows, each.label, each.source, each.message) for each in history[1:3]] == [
        ("draft", 2, "file", "sales.csv", "pinned"),
        ("draft", 1, "frame", "by hand", "pinned"),
    ]


def test_a_label_still_knows_the_digest_of_its_data(headrace, client):
    same = "id,day,shop\n1,2024-01-05,a\n2,2024-02-06,B\n"
    file = headrace.folder / headrace.write("sales.csv", same)
    frame = pa.table({"id": [3], "day": ["2024-02-07"]})
    assert client.load(file, "sales", label="file").duplicate
    assert client.load(frame, "sales", label="frame").duplicate

    file.write_text(same.replace("B", "C"))
    for data, label in ((file, "file"), (frame.set_column(0, "id", [[4]]), "frame")):
        with pytest.raises(hr.RefusedError, match="label"):
            client.load(data, "sales", label=label)


def test_a_recorded_file_is_not_loaded_again(headrace, lake, s3):
    assert s3.request("PUT", "lake/pinned/first.csv", b"id,amount\n1,5\n2,6\n3,7\n")
    load = ("load", "s3://lake/pinned/first.csv", "--table", "inbox", "--new-files-only")
    assert "has changed" in headrace.fails(*load, *LAKE)


def test_a_guessed_type_still_refuses_text_that_it_would_change(headrace, lake):
    load = ("load", headrace.write("in.csv", "id,amount\n007,1\n"), "--table", "inbox")
    assert "007" in headrace.fails(*load, *LAKE)


def test_new_rows_follow_the_partitions_and_defaults(headrace, lake, client):
    client.load(pa.table({"id": ["5"], "day": [datetime.date(2024, 3, 1)]}), "sales")
    lake.compact("sales")
    assert lake.describe_table("sales").partitions == 3
    assert scan(headrace, "sales") == [*ROWS["sales"], "5,2024-03-01,web"]


def test_the_partial_updates_that_wait_keep_the_other_columns(headrace, lake, client):
    lake.expire(keep_files=0)  # Its sweep must leave the staged files.
    lake.publish()
    client.commit_prepared("users", ["prepared part"])
    assert scan(headrace, "users") == ["1,30,Anna,Bern", "2,30,Bob,Riga"]
    assert [(each.label, each.source) for each in lake.history("users") if each.loads][-2:] == [
        ("waiting part", "a frame"),
        ("prepared part", "a stream"),
    ]


def test_the_prepared_transaction_commits_whole(headrace, client):
    assert client.commit_prepared("orders", ["two steps"])[0].duplicate
    client.commit_prepared("items", ["prepared"])
    assert scan(headrace, "orders") == ["1", "2", "3"]
    assert scan(headrace, "items") == [*ROWS["items"], "3,prepared"]


def test_the_restore_can_be_undone(headrace, lake, client):
    def state():
        client.load(pa.table({"id": [3], "seq": [15], "name": ["Cem"]}), "users")
        has_key = lake.count("users", where="id = 3") == 1
        return client.lookup("users", "undone").phase, client.read_position("users", "offset"), has_key

    client.abort_prepared("users", "prepared part")
    assert state() == ("absent", "1", True)
    lake.restore_table("users", snapshot=14)
    assert state() == ("visible", "2", False)


def test_expiry_finishes_the_erasure_and_keeps_the_newest_rows(headrace, lake):
    lake.expire(retain=0, keep_files=0)
    assert len(list((headrace.folder / "lake/data/main/inbox").iterdir())) == 1
    for table in ROWS.keys() - {"users"}:
        assert scan(headrace, table) == ROWS[table]
    assert lake.check() == []
