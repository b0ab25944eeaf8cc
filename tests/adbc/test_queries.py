"""`load --from URI --query SQL`, and `load --adbc`, with each real database."""

import json
import signal
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import headrace as hr
import pyarrow as pa
import pytest

NUMBERS = "WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r WHERE n < 299999) "
ID = "00000000-0000-0000-0000-000000000007"


def only(*drivers):
    return pytest.mark.parametrize("database", drivers, indirect=True)


@pytest.fixture
def source(database):
    database.sql("CREATE TABLE s (n integer, name text)")
    database.sql("INSERT INTO s VALUES (1, 'a'), (2, NULL), (3, '')")
    uri = database.uri if database.postgres else f"{database.driver}:{database.uri}"
    return lambda query: ("--from", uri, "--query", query)


def fails(headrace, *arguments, code=1):
    return headrace.fails("load", *arguments, "--table", "t", "--lake", "lake", code=code)


def first_row(headrace):
    lake = hr.Lake(headrace.folder / "lake")
    values = pa.table(lake.scan("t")).to_pylist()[0].values()
    return [
        (column.type, value) for column, value in zip(lake.describe_table("t").columns, values, strict=True)
    ]


def test_rows_arrive_in_the_querys_order(headrace, source):
    assert (
        headrace.load(*source(NUMBERS + 'SELECT n AS "a ""b" FROM r ORDER BY n DESC -- last'))["rows"]
        == 300_000
    )
    rows = pa.table(hr.scan("t", lake=headrace.folder / "lake"))
    assert rows.to_pydict() == {'a "b': list(range(299_999, -1, -1))}


def test_a_repeat_matches_in_any_order_and_other_rows_are_refused(headrace, database, source):
    headrace.load(*source("SELECT * FROM s ORDER BY n;\n"), "--label", "l")
    assert headrace.load(*source("SELECT * FROM s ORDER BY n DESC"), "--label", "l")["duplicate"]
    lake = headrace.folder / "lake"
    assert hr.load(table="t", lake=lake, from_=database.uri, query="SELECT * FROM s", label="l").duplicate
    assert "different data" in fails(headrace, *source("SELECT * FROM s"), "--label", "l", "--replace")
    database.sql("UPDATE s SET name = '' WHERE n = 2")
    assert "different data" in fails(headrace, *source("SELECT * FROM s"), "--label", "l")
    assert pa.table(hr.scan("t", lake=lake)).to_pydict() == {"n": [1, 2, 3], "name": ["a", None, ""]}


@pytest.mark.parametrize("row", [0, 299_000])
def test_a_query_that_fails_commits_nothing(headrace, database, source, row):
    headrace.load(*source("SELECT n FROM s"))
    bad = "json('x' || n)" if database.driver == "sqlite" else "CAST('x' || n AS integer)"
    query = f"{NUMBERS} SELECT CASE WHEN n = {row} THEN {bad} ELSE n END AS n FROM r"
    message = fails(headrace, *source(query), "--replace")
    assert "the query failed" in message and ("malformed JSON" in message or f"x{row}" in message)
    assert headrace.rows() == [["1"], ["2"], ["3"]]


def test_replacing_by_no_rows_must_be_allowed(headrace, source):
    headrace.load(*source("SELECT * FROM s"))
    nothing = source("SELECT * FROM s WHERE n > 9")
    assert "--allow-empty" in fails(headrace, *nothing, "--replace")
    assert len(headrace.rows()) == 3
    headrace.load(*nothing, "--replace", "--allow-empty")
    assert headrace.rows() == []


def test_a_dry_run_and_new_columns(headrace, database, source):
    shown = headrace.run("load", *source("SELECT * FROM s"), "--dry-run").stdout
    assert "name" in shown and "3 rows" in shown and not (headrace.folder / "lake").exists()
    assert hr.preview(from_=database.uri, query="SELECT * FROM s").rows == 3
    headrace.load(*source("SELECT n FROM s"))
    for dry in ((), ("--dry-run",)):
        assert 'no column "name"' in fails(headrace, *source("SELECT * FROM s"), *dry)
        assert 'row 1, column "n"' in fails(headrace, *source("SELECT name AS n FROM s"), *dry)
    headrace.load(*source("SELECT * FROM s WHERE n = 1"), "--on-new-column", "add")
    assert headrace.rows()[-1] == ["1", "a"]


def test_a_query_cannot_write(headrace, database, source):
    for query in ("DELETE FROM s RETURNING n", "SELECT 1; DELETE FROM s", "SELECT typo FROM s"):
        assert "the query failed" in fails(headrace, *source(query))
    assert len(database.sql("SELECT n FROM s")) == 3 and not (headrace.folder / "lake").exists()


@only("sqlite", "duckdb")
def test_a_file_is_neither_created_nor_changed(headrace, database, source):
    assert "no database file" in fails(headrace, "--from", f"{database.driver}:typo", "--query", "SELECT 1")
    assert not (headrace.folder / "typo").exists()
    odd = Path(database.uri).rename(headrace.folder / "a %41#b.db")
    before = odd.read_bytes()
    assert headrace.load("--from", odd.name, "--query", "SELECT * FROM s")["rows"] == 3
    assert odd.read_bytes() == before


@only("postgresql")
def test_no_password_is_shown(headrace, database):
    place = database.uri.rpartition("@")[2].removeprefix("postgresql://")
    for start in (
        "postgresql://nobody:hunter2@",
        "postgresql://nobody:hunter2%zz@",
        "mysql://nobody:hunter2@",
    ):
        assert "hunter2" not in fails(headrace, "--from", start + place, "--query", "SELECT 1")


@only("postgresql")
def test_ctrl_c_cancels_a_query(headrace, database, source):
    query = (
        "SELECT n, repeat('x', 9000) AS x FROM generate_series(1, 9) n WHERE n < 9 OR pg_sleep(600) IS NULL"
    )
    address = headrace.serve().address
    load = headrace.start("load", *source(query), "--table", "t", "--server", address, "--label", "l")
    with hr.Client(address) as client:
        while client.lookup("t", "l").phase != "running":
            assert load.poll() is None
    load.send_signal(signal.SIGINT)
    assert load.wait(60) == 1 and headrace.tables() == []


@only("postgresql")
def test_the_types_of_postgresql(headrace, database, source):
    database.sql("CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN price AS numeric(6,1)")
    cases = {
        "true": ("BOOLEAN", True),
        "1::smallint": ("SMALLINT", 1),
        "0.1::float8": ("DOUBLE", 0.1),
        "10000.05::numeric(10,2)": ("DECIMAL(10,2)", Decimal("10000.05")),
        "1.5::price": ("DECIMAL(6,1)", Decimal("1.5")),
        "sum(2::bigint)": ("DECIMAL(38,18)", 2),
        "1e45::numeric(50,0)": ("VARCHAR", str(10**45)),
        "1.25::money": ("DECIMAL(19,2)", Decimal("1.25")),
        "'é'::char(2)": ("VARCHAR", "é "),
        "''::bytea": ("BLOB", b""),
        f"'{ID}'::uuid": ("UUID", uuid.UUID(ID)),
        """'{"a":1}'::jsonb""": ("JSON", '{"a": 1}'),
        "'ok'::mood": ("VARCHAR", "ok"),
        "int4range(1, 5)": ("VARCHAR", "[1,5)"),
        "date '2026-02-01'": ("DATE", date(2026, 2, 1)),
        "time '01:02:03'": ("TIME", time(1, 2, 3)),
        "timestamp '2026-01-01 00:00:00.000001'": ("TIMESTAMP", datetime(2026, 1, 1, microsecond=1)),
        "timestamptz '1900-01-01 02:00+02'": ("TIMESTAMPTZ", datetime(1900, 1, 1, tzinfo=UTC)),
        "interval '1 month 2 days'": ("INTERVAL", (1, 2, 0)),
        "ARRAY[1, NULL]": ("INTEGER[]", [1, None]),
        "ARRAY['', 'a,b']": ("VARCHAR[]", ["", "a,b"]),
        "ARRAY[1.5]::numeric(3,1)[]": ("DECIMAL(3,1)[]", [Decimal("1.5")]),
        f"ARRAY['{ID}'::uuid]": ("UUID[]", [uuid.UUID(ID)]),
        "ARRAY[timestamptz '2026-01-01Z']": ("TIMESTAMPTZ[]", [datetime(2026, 1, 1, tzinfo=UTC)]),
        "NULL::uuid": ("UUID", None),
    }
    name = database.sql("SELECT current_database()")[0][0]
    database.sql(
        f"ALTER DATABASE {name} SET timezone = '<+03>-3'; ALTER DATABASE {name} SET datestyle = German"
    )
    headrace.load(*source("SELECT " + ", ".join(f"{sql} AS v{n}" for n, sql in enumerate(cases))))
    assert first_row(headrace) == list(cases.values())
    headrace.load(*source("SELECT 'infinity'::timestamp AS a, '-infinity'::timestamptz AS b"), table="far")
    assert headrace.rows("far") == [["infinity", "-infinity"]]
    for value in ("ARRAY[[1], [2]]", "'NaN'::numeric", "1 / 3::numeric"):
        assert "in the query" in fails(headrace, *source(f"SELECT {value} AS odd"), "--on-new-column", "add")
    assert "twice" in fails(headrace, *source("SELECT 1 AS v0, 2 AS v0"))


@only("duckdb")
def test_the_types_of_duckdb(headrace, source):
    cases = {
        "true": ("BOOLEAN", True),
        "1.25::DECIMAL(5,2)": ("DECIMAL(5,2)", Decimal("1.25")),
        "sum(2)": ("DECIMAL(38,0)", 2),
        f"['{ID}'::UUID]": ("UUID[]", [uuid.UUID(ID)]),
        "'{}'::JSON": ("JSON", "{}"),
        "'a'::ENUM('a')": ("VARCHAR", "a"),
        "'101'::BIT": ("VARCHAR", "101"),
        "'10:00:00+02'::TIMETZ": ("VARCHAR", "10:00:00+02"),
        "{'a': [1]}": ("STRUCT(a INTEGER[])", {"a": [1]}),
    }
    headrace.load(*source("SELECT " + ", ".join(f"{sql} AS v{n}" for n, sql in enumerate(cases))))
    assert first_row(headrace) == list(cases.values())
    assert "in the query" in fails(headrace, *source("SELECT ['1'::BIT] AS v0"))
    assert "DECIMAL(38,0)" in fails(headrace, *source(f"SELECT {2**128 - 1}::UHUGEINT AS v2"))


@only("sqlite")
def test_the_types_of_sqlite_come_from_all_its_rows(headrace, database, source):
    database.sql(
        "CREATE TABLE u (ok BOOLEAN, day DATE, price DECIMAL(9,2), at DATETIME, none REAL, data BLOB)"
    )
    database.sql("INSERT INTO u VALUES (1, '2026-02-01', 12.25, 1700000000, NULL, x'')")
    headrace.load(*source("SELECT * FROM u"))
    assert first_row(headrace) == [
        ("BOOLEAN", True),
        ("DATE", date(2026, 2, 1)),
        ("DECIMAL(9,2)", Decimal("12.25")),
        ("BIGINT", 1700000000),
        ("DOUBLE", None),
        ("BLOB", b""),
    ]
    late = "SELECT iif(n < 5000, NULL, 'x') AS a, iif(n < 5000, n, 0.1 + 0.2) AS b FROM r LIMIT 5001"
    headrace.load(*source(NUMBERS + late), table="late")
    assert headrace.rows("late")[-1] == ["x", "0.30000000000000004"]
    for mixed in ("VALUES (0.1), ('x')", f"VALUES (0.5), ({2**53 + 1})"):
        assert "AS TEXT" in fails(headrace, *source(mixed))


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("--query", "SELECT 1"),
        ("--from", "a.db"),
        ("a.csv", "--from", "a.db", "--query", "SELECT 1"),
        ("a.csv", "--from-command", "true"),
        ("--from", "a.db", "--query", "SELECT 1", "-o", "skip=1"),
        ("-", "--adbc", "sqlite", "--uri", "a.db"),
    ],
)
def test_a_load_has_one_source_and_one_destination(headrace, arguments):
    fails(headrace, *arguments, code=2)
    assert list(headrace.folder.iterdir()) == []


def into(database, table="t"):
    return ("--adbc", database.driver, "--uri", database.uri, "--table", table)


def test_a_database_is_a_destination_without_a_server(headrace, database):
    headrace.write("a.csv", "n\n1\n2\n")
    assert "(new)" in headrace.run("load", "a.csv", *into(database), "--dry-run").stdout
    assert not (headrace.folder / "test.db").exists()
    for duplicate in (False, True):
        receipt = json.loads(headrace.run("load", "a.csv", *into(database), "--label", "l", "--json").stdout)
        assert receipt["duplicate"] == duplicate
    assert headrace.run("status", *into(database), "--label", "l").stdout.startswith("visible")
    with hr.Client(database.serve()) as client:
        client.load(pa.table({"n": [3]}), "t", label="frame")
        with pytest.raises(hr.RefusedError, match="different data"):
            client.load(pa.table({"n": [4]}), "t", label="frame")
        with pytest.raises(hr.RefusedError, match="__op"):
            client.load(pa.table({"n": [4], "__op": [1]}), "new")
    assert database.sql("SELECT n FROM t ORDER BY n") == [(1,), (2,), (3,)]
    assert database.sql("SELECT DISTINCT committed_at FROM headrace_sink_label") == [(2**63 - 1,)]


@only("sqlite", "postgresql")
@pytest.mark.parametrize("action", ["CASCADE", "SET NULL", "SET DEFAULT"])
def test_a_replace_that_would_cascade_is_refused(headrace, database, action):
    database.sql(f"CREATE TABLE t (n integer PRIMARY KEY, boss integer REFERENCES t ON DELETE {action})")
    database.sql("CREATE TABLE harmless (n integer REFERENCES t)")
    replace = ("load", headrace.write("a.csv", "n\n1\n"), *into(database), "--replace")
    headrace.run(*replace)
    database.sql(f"CREATE TABLE lines (n integer REFERENCES T ON DELETE {action})")
    database.sql("INSERT INTO lines VALUES (1)")
    assert 'rows of "lines", by' in headrace.fails(*replace)
    assert database.sql("SELECT n FROM lines") == database.sql("SELECT n FROM t") == [(1,)]
