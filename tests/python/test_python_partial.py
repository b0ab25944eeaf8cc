"""Upserts that change only some columns of a row."""

import random

import headrace as hr
import pyarrow as pa
import pytest

COLUMNS = "id BIGINT, name VARCHAR DEFAULT 'nobody', score BIGINT, tags VARCHAR[]"
FIRST = {"id": [1, 2], "name": ["ann", "bob"], "score": [10, 20], "tags": [["a"], ["b", None]]}


def rows(lake, table="t"):
    return sorted(tuple(row.values()) for row in pa.table(lake.scan(table)).to_pylist())


@pytest.fixture(params=[0, 1000], ids=["files", "inlined"])
def table(request, lake):
    lake.create_table("t", COLUMNS, key=["id"], options={"data_inlining_row_limit": str(request.param)})
    hr.load(pa.table(FIRST), "t", lake=lake)


@pytest.mark.usefixtures("table")
def test_a_frame_keeps_the_columns_that_it_lacks_but_not_its_nulls(lake, client):
    client.load(pa.table({"id": [1, 2, 3], "score": [11, None, 33]}), "t")
    assert rows(lake) == [(1, "ann", 11, ["a"]), (2, "bob", None, ["b", None]), (3, "nobody", 33, None)]
    client.load_small(pa.table({"id": [1], "score": [12]}), "t", missing_columns="default")
    assert rows(lake)[0] == (1, "nobody", 12, None)


@pytest.mark.usefixtures("table")
def test_rows_name_what_they_keep_and_fold_in_order(lake, client):
    changes = [
        {"id": 1, "name": "anne", "score": None, "__keep": "score", "__op": 0},
        {"id": 1, "name": None, "score": 11, "__keep": "NAME", "__op": 0},
        {"id": 2, "name": None, "score": None, "__keep": None, "__op": 1},
        {"id": 2, "name": None, "score": 21, "__keep": "name", "__op": 0},
    ]
    client.load(pa.Table.from_pylist(changes), "t")
    assert rows(lake) == [(1, "anne", 11, ["a"]), (2, "nobody", 21, None)]


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize(("kept", "cause"), [("id", "id"), ("nope", "nope"), ('"name" score', "not a list")])
def test_a_wrong_name_to_keep_is_refused(lake, client, kept, cause):
    before = rows(lake)
    with pytest.raises(hr.RefusedError, match=cause):
        client.load(pa.table({"id": [1], "score": [5], "__keep": [kept]}), "t")
    assert rows(lake) == before


@pytest.mark.usefixtures("table")
def test_a_prepared_update_keeps_what_is_stored_when_it_commits(lake, client):
    change = pa.table({"id": [1], "score": [11]})
    with client.stream("t", change.schema, label="later") as stream:
        stream.append(change)
        stream.prepare()
    client.load(pa.table({"id": [1], "name": ["anne"]}), "t")
    client.commit_prepared("t", ["later"])
    assert rows(lake)[0] == (1, "anne", 11, ["a"])


@pytest.mark.usefixtures("table")
def test_kept_values_follow_their_columns_through_changes_of_the_table(lake, client):
    lake.alter_table("t", drop_columns=["score"], add_columns="level INTEGER DEFAULT 7")
    lake.alter_table("t", rename_columns={"name": "who"})
    client.load(pa.table({"id": [1], "tags": [["z"]]}), "t")
    assert rows(lake) == [(1, "ann", ["z"], 7), (2, "bob", ["b", None], 7)]


def test_a_new_key_without_a_required_column_fails_before_the_commit(lake, client):
    lake.create_table("t", "id BIGINT, name VARCHAR NOT NULL, score BIGINT", key=["id"])
    client.load(pa.table({"id": [1], "name": ["ann"]}), "t")
    with pytest.raises(hr.RefusedError, match=r"row 2.*name.*no row with this key"):
        client.load(pa.table({"id": [1, 2], "score": [5, 6]}), "t", label="a")
    assert client.load(pa.table({"id": [1], "score": [7]}), "t", label="a").visible
    assert rows(lake) == [(1, "ann", 7)]


def test_the_sequence_column_decides_among_partial_rows(lake, client):
    lake.create_table("t", "id BIGINT, at BIGINT, a VARCHAR, b VARCHAR", key=["id"], sequence="at")
    client.load(pa.table({"id": [1], "at": [5], "a": ["a5"], "b": ["b5"]}), "t")
    client.load(pa.table({"id": [1, 1, 1], "at": [4, 7, 6], "a": ["a4", "a7", "a6"]}), "t")
    client.load(pa.table({"id": [1], "at": [6], "b": ["b6"]}), "t")
    assert rows(lake) == [(1, 7, "a7", "b5")]


@pytest.mark.parametrize("version", ["1", "2"])
@pytest.mark.parametrize("compression", ["snappy", "uncompressed"])
def test_scattered_rows_of_large_files_keep_values_of_every_kind(lake, client, version, compression):
    generator = random.Random(1)
    count = 150_000

    def column(make, kind, nulls=0.0):
        return pa.array([None if generator.random() < nulls else make(i) for i in range(count)], kind)

    stored = pa.table(
        {
            "id": pa.array(range(count)),
            "changed": pa.repeat(0, count),
            "few": column(lambda i: i % 7, pa.int32(), 0.3),
            "many": column(lambda _: generator.getrandbits(63), pa.int64(), 0.01),
            "runs": column(lambda i: i // 5000, pa.int64()),
            "small": column(lambda i: i % 100, pa.int8()),
            "real": column(lambda _: generator.random(), pa.float64()),
            "flag": column(lambda i: i % 3 == 0, pa.bool_(), 0.1),
            "kind": column(lambda i: f"kind {i % 300}", pa.string(), 0.1),
            "text": column(lambda i: f"text {i}" * (i % 4), pa.string(), 0.1),
            "time": column(lambda i: i * 1_000_003, pa.timestamp("us")),
            "list": column(lambda i: [i] * (i % 3), pa.list_(pa.int64()), 0.1),
            "nothing": pa.nulls(count, pa.int64()),
        }
    )
    options = {"parquet_version": version, "parquet_compression": compression}
    lake.create_table("t", stored.schema, key=["id"], options=options)
    client.load(stored, "t")
    keys = {0, count - 1, *range(70_000, 70_100), *generator.sample(range(count), 500)}
    for value in (1, 2):  # The second time, they are in a small file.
        client.load(pa.table({"id": list(keys), "changed": [value] * len(keys)}), "t")

    wanted = stored.set_column(1, "changed", pa.array([2 * (i in keys) for i in range(count)]))
    assert pa.table(lake.scan("t")).sort_by("id").to_pydict() == wanted.to_pydict()
