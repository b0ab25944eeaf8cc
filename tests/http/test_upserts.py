"""Stream Load into a table with a primary key."""

import io
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@pytest.fixture
def keyed(unstarted):
    columns = ("--columns", "id BIGINT, name VARCHAR NOT NULL", "--key", "id")
    unstarted.headrace.run("table", "create", "t", "--lake", "lake", *columns)
    return unstarted.start()


def table(http, name="t"):
    return sorted(tuple(row) for row in http.headrace.rows(name))


def test_each_way_to_mark_a_delete(keyed):
    keyed.load("".join(f"{i}\told\n" for i in range(10)))
    keyed.load("0\tnew\t0\n1\t\\N\t1\n", columns="id, name, __op")
    keyed.load("2\n", columns="id, __op = 'delete'")
    keyed.load("3\tx\t1\n", hidden_columns="__DORIS_DELETE_SIGN__")
    keyed.load('{"id": 4, "__op": "delete"}\n{"id": 5, "name": "json"}', format="json")
    keyed.load('{"id": 6, "__DORIS_DELETE_SIGN__": 1}', format="json", hidden_columns="__DORIS_DELETE_SIGN__")
    keyed.load('{"k": 7, "o": 1}', format="json", jsonpaths='["$.k", "$.o"]', columns="id, __op")
    body = io.BytesIO()
    pq.write_table(pa.table({"__op": [1], "id": [8]}), body)
    keyed.load(body.getvalue(), format="parquet")
    paths = '["$.id", "$.name", "$.__op"]'
    keyed.load(
        '{"id": 0, "name": "newer", "__op": "c"}', format="json", jsonpaths=paths, columns="id, name, skip"
    )
    for more in ({}, {"jsonpaths": '["$.id"]'}):
        keyed.load("11\tx\n")
        keyed.load('{"id": 11, "__op": "d"}', format="json", columns="id, __op='delete'", **more)
        assert len(table(keyed)) == 3
    assert table(keyed) == [("0", "newer"), ("5", "json"), ("9", "old")]

    assert "must then name" in keyed.fails('{"id": 9, "__DORIS_DELETE_SIGN__": 1}', format="json")
    for paths in ('["$.id", "$.name"]', '["$.id", "$.__operator"]'):
        assert "must then name" in keyed.fails(
            '{"id": 9, "name": "", "__op": 1}', format="json", jsonpaths=paths
        )
    assert 'row 2, column "__op"' in keyed.fails("9\ta\t1\n9\tb\t7\n", columns="id, name, __op")
    assert "10 is none of" in keyed.fails("9\n", columns="id, __op=id+1")
    assert "key column" in keyed.fails("a\n", columns="name")
    assert '"id"' in keyed.fails("\\N\ta\n")
    assert "no sequence column" in keyed.fails("9\ta\n", merge_condition="name")
    assert len(table(keyed)) == 3


def test_a_transaction_mixes_upserts_and_deletes_in_order(keyed):
    keyed.transact("begin", "x")
    keyed.transact("load", "x", "1\ta\n2\ta\n")
    keyed.transact("load", "x", "1\tb\n", columns="id, name, __op='delete'")
    assert keyed.transact("prepare", "x")["Status"] == "OK"
    assert (keyed.state("x"), table(keyed)) == ("PREPARED", [])
    assert keyed.transact("commit", "x")["Message"] == "OK"
    assert (keyed.state("x"), table(keyed)) == ("VISIBLE", [("2", "a")])


def test_merge_condition_names_the_sequence_column(keyed):
    columns = ("--columns", "id BIGINT, at DATE", "--key", "id", "--sequence", "at")
    keyed.headrace.run("table", "create", "s", "--lake", "lake", *columns)
    keyed.load("1\t2026-02-01\n", table="s", merge_condition="AT")
    keyed.load("1\t2026-01-01\n", table="s", **{"function_column.sequence_col": "at"})
    assert 'has the sequence column "at"' in keyed.fails("1\t2026-03-01\n", table="s", merge_condition="id")
    assert table(keyed, "s") == [("1", "2026-02-01")]


def test_many_small_upserts_leave_no_file_and_a_bad_one_fails_alone(keyed):
    def write(writer):
        session = keyed.new_session()
        for number in range(20):
            op = 5 if number == 19 else 0
            reply = keyed.put(f"{writer}\t{number}\t{op}\n", session=session, columns="id, name, __op")
            assert reply["Status"] == ("Fail" if op else "Success")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert table(keyed) == [(str(writer), "18") for writer in range(8)]
    assert list(keyed.headrace.folder.rglob("*.parquet")) == []


def test_a_publish_that_fails_is_reported_and_retried_also_after_a_restart(keyed):
    obstacle = keyed.headrace.folder / "lake/data/main"
    obstacle.write_text("where the table's folder should be")
    reply = keyed.put("".join(f"{i}\ta\n" for i in range(600)), label="late", timeout=3)
    assert (reply["Status"], reply["NumberLoadedRows"], reply["Visible"]) == ("Publish Timeout", 600, False)
    assert (keyed.state("late"), table(keyed)) == ("COMMITTED", [])
    keyed.until(lambda: keyed.metric("publish_failures_total") > 0)
    assert keyed.metric("versions_waiting") == 1

    keyed.kill()
    status = keyed.headrace.run("status", "--label", "late", "--table", "t", "--lake", "lake")
    assert status.stdout.startswith("committed")
    keyed.start()
    keyed.until(lambda: "publishing" in (keyed.headrace.folder / "serve.log").read_text())
    obstacle.unlink()
    keyed.await_state("late", "VISIBLE")
    assert len(table(keyed)) == 600
