"""No value changes on its way, in either direction."""

import datetime
from decimal import Decimal

import duckdb
import headrace as hr
import pyarrow as pa
import pytest

# The extremes of these are beyond Arrow's types, and are refused; see below.
TOO_WIDE = "'hugeint', 'uhugeint', 'time', 'time_ns'"
NESTED = """SELECT i, CASE WHEN i % 7 != 0 THEN {
        'flag': CASE WHEN i % 3 != 0 THEN i % 2 = 0 END,
        'tags': CASE WHEN i % 5 != 0 THEN [NULL, 'tag ' || i, repeat('x', i % 20)][1:i % 4] END,
        'parts': [CASE WHEN i % 11 != 0 THEN {'id': md5(i::VARCHAR)::UUID, 'sizes': [[i], NULL, []]} END,
                  NULL][1:i % 3],
        'map': CASE WHEN i % 13 != 0 THEN MAP {'a': [i % 2 = 0], 'k' || i: NULL} END,
        'json': to_json([i]),
        'wait': to_minutes(i)} END AS nested
    FROM numbers"""


def test_every_type_of_duckdb_comes_back_equal_in_a_table_of_the_same_columns(sender, receiver):
    query = f"SELECT COLUMNS(lambda name: name NOT IN ({TOO_WIDE})) FROM test_all_types()"
    receiver.run(f"CREATE TABLE t AS {query} LIMIT 0")
    with pytest.raises(duckdb.Error, match='column "union" has a UNION'):
        sender.copy(query, receiver)
    query = query.replace("NOT IN (", "NOT IN ('union', ")
    sender.run("SET arrow_large_buffer_size = true; SET produce_arrow_string_view = true")
    assert sender.copy(query, receiver) == 3
    as_text = "SELECT COLUMNS(*)::VARCHAR FROM ({})"
    assert receiver.run(as_text.format('SELECT * EXCLUDE ("union") FROM t')) == sender.run(
        as_text.format(query)
    )


def test_a_new_table_gets_the_querys_types_or_text_for_those_that_arrow_lacks(sender, receiver):
    kept = [
        "BOOLEAN", "UTINYINT", "BIGINT", "FLOAT", "DECIMAL(4,1)", "DECIMAL(38,10)", "VARCHAR", "BLOB", "UUID",
        "JSON", "DATE", "TIME", "TIMESTAMP_S", "TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE", "INTERVAL",
        "UUID[]", 'STRUCT("select" JSON, "a ""b""" BOOLEAN)', "MAP(VARCHAR, DATE[])",
    ]  # fmt: skip
    changed = {
        "HUGEINT": "DECIMAL(38,0)",
        "INTEGER[2]": "INTEGER[]",
        "ENUM('a')[]": "VARCHAR[]",
        "BIT": "VARCHAR",
    }
    columns = ", ".join(f'NULL::{kind} AS "it\'s ""{n}"""' for n, kind in enumerate([*kept, *changed]))
    sender.copy(f"SELECT {columns}", receiver, table='"a.b"')
    described = receiver.run('DESCRIBE "a.b"')
    assert [row[1] for row in described] == [*kept, *changed.values()]
    assert described[1][0] == 'it\'s "1"'


@pytest.mark.parametrize("memory", ["1GB", "2MB"])
def test_nested_values_are_kept_wherever_chunks_and_row_groups_are_cut(sender, duck, memory):
    receiver = duck().serve(f", memory := '{memory}'")
    query = NESTED + " WHERE i < 400000 AND hash(i) % 3 != 0"
    sender.copy(query, receiver)
    assert receiver.digest("FROM t") == sender.digest(query)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("170141183460469231731687303715884105727::HUGEINT", "DECIMAL"),
        ("[{'long': INTERVAL 3000000 HOURS}]", "too many hours"),
        ("TIME '24:00:00'", "malformed"),
    ],
)
def test_a_value_that_arrow_cannot_hold_fails_the_copy(sender, receiver, value, message):
    with pytest.raises(duckdb.Error, match=message):
        sender.copy(f"SELECT {value} AS v", receiver)
    assert receiver.tables() == []


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("INTEGER", pa.array([1.0, 1.5]), 'row 2, column "v"'),
        ("INTEGER", pa.array(["1", "1.5"]), 'row 2, column "v"'),
        ("DECIMAL(4,1)", pa.array([Decimal("1.25")]), 'row 1, column "v"'),
        ("DATE", pa.array([datetime.datetime(2026, 1, 1, 12)]), 'column "v"'),
        ("TIMESTAMPTZ", pa.array([1], pa.timestamp("ns", "UTC")), 'row 1, column "v"'),
        ("INTERVAL[]", pa.array([[(0, 0, 1)]], pa.list_(pa.month_day_nano_interval())), "whole microseconds"),
        ("BIGNUM", pa.array(["1.5"]), "would be rounded"),
        (
            "MAP(VARCHAR, TIMETZ)",
            pa.array([[("k", "01:00:00.1234567")]], pa.map_(pa.utf8(), pa.utf8())),
            "rounded",
        ),
        ("TIME_NS", pa.array(["01:00:00.1234567891"]), 'column "v"'),
        ("UNION(n INTEGER, s VARCHAR)[]", pa.array([["1"]]), "would lose their types"),
        ("ENUM('a')", pa.array(["b"]), "Could not convert"),
        ("INTEGER[2]", pa.array([[1, 2, 3]]), "length"),
        ("STRUCT(a INTEGER)", pa.array([{"a": 1, "b": 2}]), 'no field "b"'),
    ],
)
def test_a_value_that_duckdb_would_round_or_cut_is_refused(receiver, column, values, message):
    receiver.run(f"CREATE TABLE t (v {column})")
    with hr.Client(receiver.address) as client, pytest.raises(hr.RefusedError, match=message):
        client.load(pa.table({"v": values}), "t")
    assert receiver.run("FROM t") == []


@pytest.mark.parametrize("kind", [pa.timestamp("ns", "UTC"), pa.time64("ns"), pa.duration("ns")])
def test_a_new_table_keeps_a_nanosecond_or_refuses_it(receiver, kind):
    with hr.Client(receiver.address) as client:
        try:
            client.load(pa.table({"v": pa.array([1], kind)}), "t")
        except hr.RefusedError as error:
            assert 'column "v"' in str(error) and receiver.tables() == []
        else:
            assert receiver.value("SELECT v::VARCHAR FROM t").endswith(".000000001")


def test_columns_match_by_name_and_missing_ones_get_their_defaults(receiver):
    receiver.run("CREATE TABLE t (a INTEGER DEFAULT 7, twice AS (2 * b), b BIGINT, c VARCHAR)")
    rows = pa.table({"C": pa.array(["x", "y"]).dictionary_encode(), "b": pa.array([1, 2], pa.int8())})
    with hr.Client(receiver.address) as client:
        client.load(rows, "T")
        client.load_small(rows.slice(1), "main.t")
    assert receiver.run("FROM t") == [(7, 2, 1, "x"), (7, 4, 2, "y"), (7, 4, 2, "y")]


def test_a_lake_keeps_the_types(sender, headrace):
    query = """SELECT 1.50 AS price, uuid '00000000-0000-0000-0000-000000000001' AS id, '[1]'::JSON AS doc,
        TIMESTAMPTZ '2026-01-01 12:00:00+02' AS placed, 'infinity'::DATE AS day, [true, NULL] AS flags"""
    sender.copy(query, headrace.serve())
    assert (
        headrace.columns()
        == "price DECIMAL(3,2), id UUID, doc JSON, placed TIMESTAMPTZ, day DATE, flags BOOLEAN[]"
    )
    assert headrace.rows()[0][:2] + headrace.rows()[0][4:5] == [
        "1.50",
        f"{0:08}-0000-0000-0000-{1:012}",
        "infinity",
    ]
