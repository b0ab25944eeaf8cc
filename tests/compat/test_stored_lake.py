"""The lakes in v1/, which release 1 wrote, open whole and go on working.

v1/make_lake.py tells their history.
"""

import contextlib
import itertools
import os
import shutil
import sqlite3
from pathlib import Path

import headrace as hr
import postgres_catalog
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pinned_lake import copy_pinned_lake

pytestmark = pytest.mark.catalogs("sqlite", "postgres")
LAKE = ("--lake", "lake")

# After "k0", which is false in the row and true in the key that was deleted.
KEY = (
    "-8,-16,-32,-64,8,16,32,64,-1.5,2.25,-12.50,7.00001,é,ab,1969-12-31,01:02:03.5,2020-01-02 03:04:05.6,"
    "2020-01-02 03:04:05.123456789,2020-01-02 03:04:05+00,80000000-0000-4000-8000-000000000001"
)
EVENTS = {
    1: ["id,kind,gone"],
    2: ["id,kind,gone", "1,a,0.5", "2,b,1.5", "3,c,"],
    3: ["id,kind,gone", "1,a,0.5", "2,b,1.5", "3,c,", "4,d,2.5"],
    5: ["id,kind,gone", "1,a,0.5", "2,b,1.5", "3,c,", "4,d,2.5", "5,e,3.5"],
    6: ["id,name,day", "1,a,", "2,b,", "3,c,", "4,d,", "5,e,"],
    13: ["id,name,day", "1,a,", "2,b,", "3,c,", "4,d,", "5,e,", "6,é,2024-02-29"],
}


def users(gone=(), **changed):
    """The first 520 rows of the region eu, less `gone`, with such changes as eu1="20,second"."""
    rows = {f"eu{number}": "10,first" for number in range(520) if number not in gone} | changed
    return ["region,id,seq,name", *sorted(f"{key[:2]},{key[2:]},{rest}" for key, rest in rows.items())]


USERS = {
    9: users(us1="10,first"),
    10: users([2, 3], eu1="20,second", us1="10,first"),
    13: users([2, 3], eu1="20,second", eu4="30,third"),
}
PUBLISHED = {
    "eu1": "20,second",
    "eu4": "30,third",
    "eu5": "40,packed",
    "eu7": "40,staged",
    "eu9": "40,stream",
}


@pytest.fixture(autouse=True)
def copy(headrace):
    copy_pinned_lake(headrace, 1)


def sql(headrace, statement):
    if headrace.catalog:
        return postgres_catalog.query(headrace.catalog, statement)
    with contextlib.closing(sqlite3.connect(headrace.folder / "lake/catalog.sqlite", autocommit=True)) as db:
        return db.execute(statement).fetchall()


def open_lake(headrace):
    return hr.Lake(headrace.catalog or headrace.folder / "lake")


def in_order(text):
    header, *rows = text.splitlines()
    return [header, *sorted(rows)]


def scan(headrace, table, *options):
    return in_order(headrace.run("scan", table, *LAKE, "--format", "csv", *options).stdout)


def assert_history_is_whole(headrace):
    for table, history in (("events", EVENTS), ("users", USERS)):
        for snapshot, rows in history.items():
            assert scan(headrace, table, "--snapshot", snapshot) == rows, (table, snapshot)
    assert scan(headrace, "other.types", "--snapshot", 13)[1:] == [f"false,{KEY},5"]
    assert headrace.run("check", *LAKE).stdout == "ok\n"


def test_it_opens_whole(headrace):
    assert_history_is_whole(headrace)
    lake = open_lake(headrace)
    assert lake.list_tables() == ["events", "other.types", "users"]
    assert [snapshot.id for snapshot in lake.list_snapshots()] == list(range(14))
    events, keyed = lake.describe_table("events"), lake.describe_table("users")
    assert (events.sorted_by, events.files, events.inlined_rows) == ("id DESC NULLS LAST", 2, 2)
    assert (keyed.key, keyed.sequence, keyed.buckets) == (["region", "id"], "seq", 256)
    assert keyed.waiting_versions == 3
    with hr.Client(lake=lake) as client:

        def state(table, label):
            found = client.lookup(table, label)
            return found.phase, found.fingerprint, found.receipt.rows, found.receipt.snapshot

        assert state("events", "file") == ("visible", "f1", 3, 2)
        assert state("events", "inlined") == ("visible", "f2", 1, 7)
        assert state("events", "prepared") == ("prepared", "f3", 2, None)
        assert state("users", "first") == ("visible", "u1", 521, 9)
        assert state("users", "packed") == ("committed", "u2", 2, None)
        assert client.lookup("users", "file").phase == "absent"
        assert [(load.receipt.label, load.expires) for load in client.list_prepared("events")] == [
            ("prepared", None)
        ]
        assert client.read_position("events", "offset") == "6"


def test_it_goes_on_working(headrace):
    lake = open_lake(headrace)
    lake.expire(keep_files=0)  # Its sweep must leave the staged files.
    with hr.Client(lake=lake) as client:
        nine = pa.table({"id": [9], "name": ["i"]})
        repeat = client.load(nine, "events", label="file", fingerprint="f1")
        assert (repeat.duplicate, repeat.rows, repeat.snapshot) == (True, 3, 2)
        with pytest.raises(hr.RefusedError):
            client.load(nine, "events", label="inlined", fingerprint="f1")
        with pytest.raises(hr.RefusedError):
            client.load(nine, "events", position=hr.PositionMove("offset", expected="8", value="9"))
        (receipt,) = client.commit_prepared("events", ["prepared"])
        assert (receipt.duplicate, receipt.rows, receipt.snapshot) == (False, 2, 14)
        client.load(nine, "events", position=hr.PositionMove("offset", expected="8", value="9"))

        lake.publish()
        assert scan(headrace, "users") == users([2, 3, 6], **PUBLISHED)
        assert client.lookup("users", "staged").phase == "visible"

    # The older rows lose: to a delete, an inlined delete, a row in a file with an index, and an inlined row.
    changes = "eu,2,19,older\nus,1,29,older\neu,8,9,older\neu,4,29,older\neu,3,21,back\neu,519,11,newer\n"
    headrace.load(headrace.write("users.csv", "region,id,seq,name\n" + changes), table="users")
    header = scan(headrace, "other.types")[0]
    headrace.load(
        headrace.write("types.csv", f"{header}\ntrue,{KEY},4\nfalse,{KEY},6\n"), table="other.types"
    )

    def assert_newest_rows():
        assert scan(headrace, "events") == [*EVENTS[13], "7,g,", "8,h,", "9,i,"]
        assert scan(headrace, "users") == users([2, 6], **PUBLISHED, eu3="21,back", eu519="11,newer")
        assert scan(headrace, "other.types")[1:] == [f"false,{KEY},6"]

    assert_newest_rows()
    headrace.run("flush", *LAKE)
    assert lake.describe_table("events").inlined_rows == 0
    assert_newest_rows()
    headrace.run("compact", *LAKE)
    assert_newest_rows()
    assert_history_is_whole(headrace)
    lake.expire(retain=0, keep_files=0)
    assert_newest_rows()
    assert lake.check() == []


def test_the_independent_reader_agrees_before_and_after_a_write(headrace, read_lake):
    def assert_it_reads(keyed):
        assert read_lake("--check", "--strict") == "ok\n"
        assert in_order(read_lake("events")) == EVENTS[13]
        assert in_order(read_lake("users")) == keyed

    assert_it_reads(USERS[13])
    headrace.run("compact", *LAKE)
    assert_it_reads(users([2, 3, 6], **PUBLISHED))


def end_a_delete_file(headrace):
    """Stores the last delete from users as release 1 stored a larger one: in a second delete file."""
    ((name, file_id),) = sql(headrace, "SELECT path, data_file_id FROM ducklake_delete_file")
    ((table, position, snapshot),) = sql(
        headrace,
        "SELECT table_id, row_id, d.begin_snapshot FROM ducklake_inlined_delete_3 d "
        f"JOIN ducklake_data_file ON data_file_id = file_id WHERE file_id = {file_id}",
    )
    first = headrace.folder / "lake/data/main/users" / name
    rows = pq.read_table(first)
    more = pa.table([rows[0][:1], pa.array([position], pa.int64())], rows.schema)
    pq.write_table(pa.concat_tables([rows, more]), second := first.with_name("second.parquet"))
    footer = int.from_bytes(second.read_bytes()[-8:-4], "little")
    for statement in [
        f"DELETE FROM ducklake_inlined_delete_3 WHERE file_id = {file_id}",
        f"UPDATE ducklake_delete_file SET end_snapshot = {snapshot}",
        f"INSERT INTO ducklake_delete_file SELECT max(next_file_id), {table}, {snapshot}, NULL, {file_id}, "
        f"'second.parquet', true, 'parquet', {len(rows) + 1}, {second.stat().st_size}, {footer}, NULL, NULL "
        "FROM ducklake_snapshot",
        "UPDATE ducklake_snapshot SET next_file_id = next_file_id + 1 WHERE snapshot_id = 13",
    ]:
        sql(headrace, statement)


USERS_INLINED = "SELECT table_name FROM ducklake_inlined_data_tables WHERE table_id = 3"
FIRST_WRITE = ("table", "alter", "events", *LAKE, "--set", "sort_on_insert=true")


def assert_is_migrated(headrace):
    settings = dict(sql(headrace, "SELECT key, value FROM headrace_metadata"))
    assert settings["version"] == "2" and "files_to_upgrade" not in settings
    assert sql(headrace, "SELECT delete_count, end_snapshot FROM ducklake_delete_file") == [(4, None)]
    paths = sql(headrace, "SELECT path FROM ducklake_data_file WHERE partition_id IS NOT NULL")
    assert paths and all(path.startswith("bucket=") for (path,) in paths)


def test_the_first_write_gathers_delete_files_and_moves_buckets_to_their_folders(headrace, read_lake):
    end_a_delete_file(headrace)
    before = stored_state(headrace)
    assert_history_is_whole(headrace)
    assert stored_state(headrace) == before
    headrace.run(*FIRST_WRITE)
    assert_is_migrated(headrace)
    headrace.run("expire", *LAKE, "--keep-files", "0")
    assert_history_is_whole(headrace)
    assert read_lake("--check", "--strict") == "ok\n"


def test_labels_that_had_reached_the_index_are_found_before_and_after_the_first_write(headrace):
    def snapshots():
        with hr.Client(lake=open_lake(headrace)) as client:
            return [client.lookup("events", label).receipt.snapshot for label in ("file", "inlined")]

    # As after a round of indexing. Release 1 hashed labels in another way, so none of its hashes match.
    sql(headrace, "INSERT INTO headrace_label_index SELECT log_id, log_id FROM headrace_label_log")
    sql(headrace, "UPDATE headrace_label_log SET indexed_through = log_id, round_through = log_id")
    assert snapshots() == [2, 7]
    headrace.run(*FIRST_WRITE)
    assert snapshots() == [2, 7]


def test_the_first_write_hides_the_sort_order_of_a_table_with_deleted_inlined_rows(headrace):
    ((inlined,),) = sql(headrace, USERS_INLINED)
    sql(headrace, f"UPDATE {inlined} SET end_snapshot = 13")
    headrace.run(*FIRST_WRITE)
    hidden = "SELECT DISTINCT table_id FROM ducklake_sort_expression WHERE dialect = 'headrace'"
    assert sql(headrace, hidden) == [(3,)]


@pytest.mark.catalogs("postgres")
def test_the_first_write_flushes_keys_that_duckdb_would_hash_in_their_escaped_form(headrace):
    ((inlined,),) = sql(headrace, USERS_INLINED)
    sql(headrace, f"UPDATE {inlined} SET region = 'é'")
    before = scan(headrace, "users")
    assert any(row.startswith("é,") for row in before)
    headrace.run(*FIRST_WRITE)
    assert sql(headrace, f"SELECT * FROM {inlined}") == []
    assert scan(headrace, "users") == before


@pytest.mark.catalogs("sqlite")
@pytest.mark.parametrize("kind", ["kill", "full"])
def test_a_fault_at_any_step_of_the_migration_loses_nothing(headrace, kind):
    def assert_users_are_whole():
        lake = open_lake(headrace)
        for snapshot, rows in USERS.items():
            found = pa.table(lake.scan("users", snapshot=snapshot)).to_pylist()
            assert sorted(",".join(map(str, row.values())) for row in found) == rows[1:], step
        assert lake.check() == [], step

    end_a_delete_file(headrace)
    folder, start = headrace.folder.resolve() / "lake", headrace.folder / "start"
    shutil.copytree(folder, start)
    faults = Path(shutil.which("headrace")).with_name("libdisk_faults.so")
    settings = os.environ | {"LD_PRELOAD": faults, "FAULT_FOLDER": folder, "FAULT_KIND": kind}
    for step in itertools.count(1):
        shutil.rmtree(folder)
        shutil.copytree(start, folder)
        _, errors = headrace.start(*FIRST_WRITE, env=settings | {"FAULT_STEP": str(step)}).communicate()
        if b"fault" not in errors:
            break
        assert_users_are_whole()
        headrace.run("expire", *LAKE, "--keep-files", "0")
        assert_is_migrated(headrace)
        assert_users_are_whole()
    assert step > 20


def stored_state(headrace):
    files = {path: path.read_bytes() for path in (headrace.folder / "lake").rglob("*") if path.is_file()}
    if not headrace.catalog:
        return files
    tables = sql(headrace, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    return files, {table: sql(headrace, f"SELECT xmin, * FROM {table}") for (table,) in tables}


@pytest.mark.parametrize(
    ("table", "message"),
    [("headrace_metadata", 'format version "999"'), ("ducklake_metadata", 'DuckLake version "999"')],
)
def test_a_lake_of_a_newer_version_is_refused_and_left_alone(headrace, table, message):
    sql(headrace, f"UPDATE {table} SET value = '999' WHERE key = 'version'")
    before = stored_state(headrace)
    for command in (
        "scan events",
        "status --table events --label file",
        "check",
        f"load {headrace.write('in.csv', 'id\n1\n')} --table events",
        "table drop users",
        "compact",
        "expire --retain 0 --keep-files 0",
        "serve --listen 127.0.0.1:0",
    ):
        assert message in headrace.fails(*command.split(), *LAKE)
    assert stored_state(headrace) == before


def test_an_index_of_a_newer_version_is_refused_and_left_alone(headrace):
    (index,) = (headrace.folder / "lake").rglob("*.keys")
    index.write_bytes(index.read_bytes()[:-1] + b"9")
    before = index.read_bytes(), sql(headrace, "SELECT * FROM headrace_key_index")
    message = headrace.fails("flush", "users", *LAKE)
    assert index.name in message and "format version 9; use a newer Headrace" in message
    assert (index.read_bytes(), sql(headrace, "SELECT * FROM headrace_key_index")) == before
    assert scan(headrace, "users") == USERS[13]
