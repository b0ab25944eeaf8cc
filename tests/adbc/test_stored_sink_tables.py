"""The labels and positions that the releases stored in a database still count."""

from pathlib import Path

import headrace as hr
import pyarrow as pa
import pytest


def restore(database, version):
    script = Path(__file__).parents[1] / f"compat/{version}/sink_tables/{database.driver}.sql"
    for statement in script.read_text().split(";\n")[:-1]:
        database.sql(statement)


def test_they_stop_repeats_and_go_on(headrace, database):
    restore(database, "v1")
    again = database.load(headrace.write("a.csv", "id\n1\n2\n"), "--label", "file", table="Orders")
    assert (again["duplicate"], again["rows"]) == (True, 2)
    five = pa.table({"id": [5]})
    with hr.Client(database.serve()) as client:
        found = client.lookup("Orders", "é%'\\")
        assert (found.phase, found.fingerprint, found.receipt.rows) == ("visible", "f%", 1)
        assert client.load(five, "other.t", label="file").duplicate
        assert client.read_position("Orders", "offset") == "3'"
        with pytest.raises(hr.RefusedError):
            client.load(five, "Orders", label="file", fingerprint="another")
        client.load(five, "Orders", label="new", position=hr.PositionMove("offset", expected="3'", value="5"))
        assert client.lookup("Orders", "new").phase == "visible"
    assert database.sql('SELECT id FROM "Orders" ORDER BY id') == [(1,), (2,), (3,), (5,)]


# PostgreSQL's identities are its own object ids, which no script can restore.
@pytest.mark.parametrize("database", ["duckdb", "sqlite"], indirect=True)
def test_a_stored_identity_tells_an_emptied_table_from_a_new_one(headrace, database):
    restore(database, "v2")
    load = (headrace.write("a.csv", "id\n1\n2\n"), "--label", "file")
    database.sql("DELETE FROM orders")
    assert database.load(*load, table="orders")["duplicate"]
    database.sql("DROP TABLE orders")
    database.sql("CREATE TABLE orders (id BIGINT)")
    assert not database.load(*load, table="orders")["duplicate"]
