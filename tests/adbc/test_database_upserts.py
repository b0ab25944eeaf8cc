"""Upserts by a table's own primary key, and transactions over several tables."""

import random

import headrace as hr
import pyarrow as pa
import pytest
import requests

CREATE = "CREATE TABLE t (id BIGINT PRIMARY KEY, name TEXT DEFAULT 'nobody', score BIGINT)"


def contents(database, table="t"):
    return database.sql(f"SELECT * FROM {table} ORDER BY id")


@pytest.fixture
def filled(database):
    database.sql(CREATE)
    database.sql("INSERT INTO t VALUES (1, 'ann', 10), (2, 'bob', 20), (3, 'cem', 30)")
    return database


def test_a_file_upserts_and_deletes_only_when_asked(filled, headrace):
    file = headrace.write("a.csv", "id,score,__op\n1,11,0\n2,,1\n3,,1\n3,31,0\n4,40,0\n4,41,0\n")
    assert "upsert" in filled.fails(file)
    filled.load(file, "--upsert")
    assert contents(filled) == [(1, "ann", 11), (3, "nobody", 31), (4, "nobody", 41)]
    filled.load(headrace.write("b.csv", "id,score\n1,12\n"), "--upsert", "--missing-columns", "default")
    assert contents(filled)[0] == (1, "nobody", 12)


def test_stream_load_upserts_when_asked(filled):
    filled.serve()
    headers = {"format": "json", "upsert": "true", "partial_update": "true"}
    body = '{"id": 1, "score": null}\n{"id": 2, "name": "bo"}\n{"id": 3, "__op": 1}'
    with requests.Session() as session:
        session.trust_env = False
        reply = session.put(f"{filled.url}/api/main/t/_stream_load", body, headers=headers, timeout=60).json()
    assert reply["Status"] == "Success", reply
    assert contents(filled) == [(1, "ann", None), (2, "bo", 20)]


def test_a_table_without_a_key_and_a_row_without_one_are_refused(filled, headrace):
    filled.sql("CREATE TABLE u (id BIGINT, score BIGINT)")
    file = headrace.write("a.csv", "id,score\n1,11\n,12\n")
    assert "primary key" in filled.fails(file, "--upsert", table="u")
    assert '"id"' in filled.fails(file, "--upsert")
    assert contents(filled)[0] == (1, "ann", 10)


def test_random_changes_equal_a_dictionary(database):
    database.sql(CREATE)
    generator, model = random.Random(1), {}
    schema = pa.schema(
        {"id": "int64", "name": "string", "score": "int64", "__keep": "string", "__op": "int8"}
    )
    with hr.Client(database.serve()) as client:
        for number in range(8):
            rows = []
            for i in range(150):
                key, deletes = generator.randrange(40), generator.random() < 0.2
                values = {"name": generator.choice([None, f"{number}/{i}"]), "score": i}
                kept = [name for name in values if generator.random() < 0.4]
                rows.append({"id": key, **values, "__keep": ",".join(kept), "__op": int(deletes)})
                before = model.pop(key, {"name": "nobody", "score": None})
                if not deletes:
                    model[key] = values | {name: before[name] for name in kept}
            client.load(pa.Table.from_pylist(rows, schema), "t", upsert=True)
    assert contents(database) == [(key, *model[key].values()) for key in sorted(model)]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_keys_are_equal_as_the_database_compares_them(database, headrace):
    database.sql("CREATE TABLE t (id TEXT COLLATE NOCASE PRIMARY KEY, score BIGINT)")
    database.load(headrace.write("a.csv", "id,score\na,1\nA,2\na,3\n"), "--upsert")
    assert contents(database) == [("a", 3)]


def test_a_transaction_changes_all_its_tables_or_none(filled):
    filled.sql("CREATE TABLE u (id BIGINT NOT NULL)")
    change = pa.table({"id": [1], "score": [11]})
    options = {"label": "a", "per_table": {"t": {"upsert": True}}}
    with hr.Client(filled.serve()) as client:
        with pytest.raises(hr.RefusedError):
            client.load_tables(
                {"t": pa.table({"id": [2], "score": [0]}), "u": pa.table({"id": [None]})}, **options
            )
        assert client.load_tables({"t": change, "u": pa.table({"id": [7]})}, **options).rows == 2
        assert client.load_tables({"t": change, "u": pa.table({"id": [7]})}, **options).duplicate
    assert (contents(filled)[:2], contents(filled, "u")) == ([(1, "ann", 11), (2, "bob", 20)], [(7,)])
