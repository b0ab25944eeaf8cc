"""`delete`, `table rename`, `table restore`, erasure, and `scan --changes-since`."""

import headrace as hr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from id_table import EXPIRE_ALL, LAKE, create, delete_keys, load, pairs, scan
from job_model import read_rows

WITH_AND_WITHOUT_KEY = pytest.mark.parametrize("key", [(), ("--key", "id")], ids=["plain", "keyed"])


def restore(headrace, snapshot, table="t"):
    return int(
        headrace.run("table", "restore", table, *LAKE, "--snapshot", snapshot)
        .stderr.split(",")[0]
        .split()[-1]
    )


@WITH_AND_WITHOUT_KEY
def test_a_delete_takes_rows_from_files_and_from_the_catalog(headrace, oracle, key):
    create(headrace, *key)
    load(headrace, range(3000))
    load(headrace, range(3000, 3010))
    left = range(3010)
    for condition, meets in [("id % 100 = 1", lambda n: n % 100 == 1), ("id % 2 = 1", lambda n: n % 2)] * 2:
        count, left = len(list(filter(meets, left))), [n for n in left if not meets(n)]
        assert f"deleted {count} rows" in headrace.run("delete", "t", *LAKE, "--where", condition).stderr
        assert scan(headrace) == pairs(left)
    assert "out of the range" in headrace.fails(
        "delete", "t", *LAKE, "--where", "id * 9223372036854775807 > 0"
    )
    load(headrace, [1], 7)
    assert scan(headrace) == sorted([*pairs(left), (1, 7)])
    assert oracle.problems() == []


def test_a_renamed_table_keeps_its_rows_and_labels(headrace, oracle):
    load(headrace, range(1000), 0, "--label", "l")
    create(headrace, table="taken")
    assert "already exists" in headrace.fails("table", "rename", "t", "TAKEN", *LAKE)
    assert "stays in its schema" in headrace.fails("table", "rename", "t", "other.t", *LAKE)
    headrace.run("table", "rename", "t", "new name", *LAKE)
    assert headrace.tables() == ["new", "name", "taken"]
    assert headrace.load("rows.csv", "--label", "l", table="new name")["duplicate"]
    load(headrace, range(600), 1)
    assert (scan(headrace, table="new name"), scan(headrace)) == (pairs(range(1000)), pairs(range(600), 1))
    assert oracle.problems() == []


@WITH_AND_WITHOUT_KEY
def test_a_restore_copies_no_data_and_outlives_the_snapshot_that_it_took(headrace, oracle, key):
    create(headrace, *key)
    good = load(headrace, range(3000), 1)
    load(headrace, range(5), 2, "--replace")
    restore(headrace, good)
    large = [
        path.stat() for path in oracle.folder.rglob("*.parquet") if pq.read_metadata(path).num_rows == 3000
    ]
    assert len(large) == 2 and large[0].st_ino == large[1].st_ino
    headrace.run(*EXPIRE_ALL, *LAKE)
    load(headrace, [0], 3)
    assert scan(headrace) == sorted([(0, 3), *pairs(range(1 if key else 0, 3000), 1)])
    assert oracle.problems() == []


def test_a_restore_takes_columns_back(headrace, oracle):
    create(headrace, "--sorted-by", "v", columns="id INTEGER, v BIGINT, note VARCHAR")
    load(headrace, range(1000))
    good = load(headrace, [1000])
    headrace.run(
        "table", "alter", "t", *LAKE, "--reset-sort", "--drop-column", "note", "--widen-column", "id BIGINT"
    )
    headrace.run("table", "alter", "t", *LAKE, "--retype-column", "v VARCHAR", "--add-column", "more DATE")
    bad = load(headrace, [2**40], "x")
    restore(headrace, good)
    assert headrace.columns() == "id INTEGER, v BIGINT, note VARCHAR"
    load(headrace, [1001])
    headrace.run("compact", "t", *LAKE)
    assert scan(headrace) == [(id, 0, None) for id in range(1002)]
    restore(headrace, bad)
    assert scan(headrace) == [*((id, "0", None) for id in range(1001)), (2**40, "x", None)]
    assert oracle.problems() == []


@WITH_AND_WITHOUT_KEY
def test_labels_and_positions_go_back_and_come_again(headrace, key):
    create(headrace, *key)
    with hr.Client(headrace.serve().address) as client:

        def move(label, expected, value):
            rows = pa.table({"id": [int(value)], "v": [0]})
            return client.load(
                rows, "t", label=label, position=hr.PositionMove("p", expected=expected, value=value)
            )

        first, second = move("a", None, "1").snapshot, move("b", "1", "2").snapshot
        restore(headrace, first)
        assert client.read_position("t", "p") == "1" and move("a", None, "1").duplicate
        assert not move("b", "1", "3").duplicate
        restore(headrace, second)
        assert client.read_position("t", "p") == "2" and scan(headrace) == pairs([1, 2])
        assert client.lookup("t", "b").receipt.snapshot == second
        restore(headrace, first - 1)
        assert client.read_position("t", "p") is None and scan(headrace) == []


def test_a_restore_forgets_the_deletes_that_it_undoes(headrace):
    create(headrace, "--key", "id", "--sequence", "v")
    good = load(headrace, [1], 1)
    headrace.load(headrace.write("a.csv", "id,v,__op\n2,9,delete\n"))
    restore(headrace, good - 1)
    load(headrace, [2], 1)
    assert scan(headrace) == [(2, 1)]


@pytest.mark.parametrize("mistake", ["delete", "replace"])
def test_a_restore_recalls_the_deletes_of_its_snapshot(headrace, oracle, mistake):
    def delete(keys, v):
        text = "id,v,__op\n" + "".join(f"{key},{v},delete\n" for key in keys)
        return headrace.load(headrace.write("a.csv", text))["snapshot"]

    def winners(v):
        load(headrace, range(300), v)
        return [key for key, stored in scan(headrace) if stored == v]

    create(headrace, "--key", "id", "--sequence", "v")
    good = delete(range(1, 300), 5)
    bad = delete(range(2, 300), 9) if mistake == "delete" else load(headrace, [0], 1, "--replace")
    restore(headrace, good)
    assert winners(4) == [0]
    assert winners(6) == list(range(300))
    restore(headrace, bad)
    assert winners(6) == ([0, 1] if mistake == "delete" else list(range(300)))
    restore(headrace, good)
    assert winners(4) == [0]
    assert oracle.catalog("SELECT 1 FROM headrace_ended_deleted_key")
    headrace.run(*EXPIRE_ALL, *LAKE)
    assert not oracle.catalog("SELECT 1 FROM headrace_ended_deleted_key")


@WITH_AND_WITHOUT_KEY
def test_a_restore_frees_a_file_that_gave_no_row(headrace, key):
    create(headrace, *key)
    good = load(headrace, [1])
    file = headrace.write("new.csv", "id,v\n2,0\n")
    assert headrace.load(file, "--new-files-only", "--where", "id < 0")["rows"] == 0
    restore(headrace, good)
    headrace.load(file, "--new-files-only")
    assert scan(headrace) == pairs([1, 2])


def test_a_snapshot_that_cannot_be_restored_is_named(headrace):
    create(headrace, table="earlier")
    load(headrace, [1])
    assert "was created after snapshot 1" in headrace.fails("table", "restore", "t", *LAKE, "--snapshot", 1)
    assert "there is no snapshot 9" in headrace.fails("table", "restore", "t", *LAKE, "--snapshot", 9)


@pytest.mark.catalogs("sqlite")
@pytest.mark.parametrize("rows", [5, 20_000])
@pytest.mark.parametrize(
    "layout", [(), ("--key", "email", "--sequence", "n"), ("--partitioned-by", "country")], ids=" ".join
)
def test_an_erased_value_is_nowhere_in_the_lake(headrace, oracle, layout, rows):
    def traces():
        paths = list(oracle.folder.rglob("*"))
        return [
            p.name for p in paths if "zz-secret" in p.name or (p.is_file() and b"zz-secret" in p.read_bytes())
        ]

    columns = "email VARCHAR, country VARCHAR, n BIGINT"
    create(headrace, *layout, "--set", "parquet_compression=uncompressed", columns=columns)
    headrace.serve()  # An open connection keeps the log from being removed.
    text = "".join(f"user{n}@example.com,DE,{n}\n" for n in range(rows))
    for _ in range(2):
        headrace.load(headrace.write("a.csv", f"email,country,n\n{text}zz-secret@example.com,zz-secret,1\n"))
    headrace.load(headrace.write("a.csv", "email,country,n\nzz-secret@example.com,zz-secret,2\nann,DE,1\n"))
    others = [row for row in scan(headrace) if row[1] == "DE"]
    assert traces()
    headrace.run("delete", "t", *LAKE, "--where", "email = 'zz-secret@example.com'")
    headrace.run("compact", "t", *LAKE, "--purge")
    headrace.load(headrace.write("a.csv", "email,country,n\nzoe,FR,-1\n"))
    places = oracle.catalog("SELECT rowid, data_file_id FROM ducklake_file_partition_value")
    headrace.run(*EXPIRE_ALL, *LAKE)
    assert traces() == []
    assert scan(headrace) == sorted([*others, ("zoe", "FR", -1)])
    assert set(oracle.catalog("SELECT rowid, data_file_id FROM ducklake_file_partition_value")) <= set(places)
    bounds = oracle.catalog("SELECT min_value, max_value FROM ducklake_table_column_stats ORDER BY column_id")
    assert bounds == [("ann", "zoe"), ("DE", "FR"), ("-1", str(rows - 1))]
    assert oracle.problems() == []


def test_changes_load_into_another_keyed_table(headrace):
    for table in ("t", "copy"):
        create(headrace, "--key", "id", table=table)
        since = load(headrace, range(1000), table=table)
    load(headrace, [1, 2, 5000, 5001], 1)
    load(headrace, [2], 0)
    delete_keys(headrace, [3, 5001])
    headrace.run("compact", "t", *LAKE, "--purge")
    changes = read_rows(headrace, "t", "--changes-since", since)
    assert changes == [(3, 0, "delete"), (1, 1, "update"), (5000, 1, "insert")]
    assert read_rows(headrace, "t", "--changes-since", since, "--where", "v = 0", "--columns", "id") == [
        (1, "delete"),
        (3, "delete"),
    ]
    result = headrace.run("scan", "t", *LAKE, "--changes-since", since, "--format", "csv")
    headrace.load(headrace.write("changes.csv", result.stdout), table="copy")
    assert scan(headrace, table="copy") == scan(headrace)
    assert read_rows(headrace, "t", "--changes-since", result.stderr.split()[-1]) == []


def test_a_rewrite_of_files_is_no_change(headrace):
    load(headrace, range(1000))
    since = load(headrace, range(1000, 1005))
    headrace.run("table", "alter", "t", *LAKE, "--retype-column", "v VARCHAR", "--add-column", "more DATE")
    headrace.run("compact", "t", *LAKE)
    assert read_rows(headrace, "t", "--changes-since", since) == []
    assert read_rows(headrace, "t", "--changes-since", since, "--where", "v = '0' AND id > 5") == []
    headrace.run(*EXPIRE_ALL, *LAKE)
    assert f"there is no snapshot {since}" in headrace.fails("scan", "t", *LAKE, "--changes-since", since)
