"""No value changes, whether it comes by the copy or by the stream."""

import pytest
from replicated import Replicated

DEFINITIONS = """
    CREATE TYPE mood AS ENUM ('sad', 'so, so'); CREATE TYPE pair AS (a int, b text);
    CREATE DOMAIN price AS numeric(7,2); CREATE DOMAIN dear AS price; CREATE DOMAIN ids AS int[]"""

# PostgreSQL's type, the lake's, and values. A pair is what goes in, and what `headrace scan` prints.
TYPES = [
    ("boolean", "BOOLEAN", ["true", "false"]),
    ("smallint", "SMALLINT", ["-32768", "32767"]),
    ("integer", "INTEGER", ["-2147483648", "0"]),
    ("bigint", "BIGINT", ["-9223372036854775808", "9223372036854775807"]),
    ("real", "FLOAT", ["0.1", "1e-45", "3.4028235e+38", ("NaN", "nan"), ("-Infinity", "-inf")]),
    ("float8", "DOUBLE", ["0.30000000000000004", "5e-324", "-0.0", ("NaN", "nan"), ("Infinity", "inf")]),
    ("numeric(38,10)", "DECIMAL(38,10)", ["-9999999999999999999999999999.9999999999", "0.0000000001"]),
    ("numeric", "VARCHAR", ["1.50", "NaN", "Infinity", "0." + "0" * 60 + "1", "1" + "0" * 60]),
    ("numeric(50,2)", "VARCHAR", ["1.50"]),
    ("text", "VARCHAR", ["", " é😀\t\r\n\"', ", "NULL", "\\N"]),
    ("char(4)", "VARCHAR", [("ab", "ab  ")]),
    ("bytea", "BLOB", [("\\x", ""), ("\\x00ff5c", "\\x00\\xFF\\x5C"), ("\\x1234", "\\x124")]),
    ("uuid", "UUID", ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
    ("json", "JSON", ['{"b": 1,  "b": 1e999}', "null", '"\\u0000"']),
    ("jsonb", "JSON", ['{"a": [1.10, 123456789012345678901234567890]}', '""']),
    (
        "date",
        "DATE",
        ["2026-01-31", "infinity", "-infinity", "5874897-12-31", ("0044-03-15 BC", "0044-03-15 (BC)")],
    ),
    ("time", "TIME", ["00:00:00", "23:59:59.999999"]),
    (
        "timestamp",
        "TIMESTAMP",
        [
            "1969-12-31 23:59:59.999999",
            "infinity",
            "-infinity",
            "12026-01-31 10:00:00",
            ("4713-01-01 10:00:00 BC", "4713-01-01 (BC) 10:00:00"),
        ],
    ),
    (
        "timestamptz",
        "TIMESTAMPTZ",
        [
            ("2026-01-31 10:00:00.5+02", "2026-01-31 08:00:00.5+00"),
            "infinity",
            ("0001-01-01 10:00:00+00 BC", "0001-01-01 (BC) 10:00:00+00"),
        ],
    ),
    ("interval", "VARCHAR", ["-1 years +2 days 00:00:00.000001"]),
    ("timetz", "VARCHAR", ["10:00:00+05:30"]),
    ("inet", "VARCHAR", ["127.0.0.1", "127.0.0.0/8"]),
    ("bit(3)", "VARCHAR", ["101"]),
    ("int4range", "VARCHAR", ["[1,5)", "empty"]),
    ("tstzrange", "VARCHAR", [("[2026-01-01 02:00+02,)", '["2026-01-01 00:00:00+00",)')]),
    ("mood", "VARCHAR", ["so, so"]),
    ("pair", "VARCHAR", ["(,)", '(1,"a b")']),
    ("dear", "DECIMAL(7,2)", ["1.50"]),
    ("ids", "INTEGER[]", [("{1,NULL}", "[1,null]"), ("{}", "[]")]),
    ("price[]", "DECIMAL(7,2)[]", [("{1.5}", "[1.50]")]),
    ("mood[]", "VARCHAR[]", [('{sad,"so, so"}', '["sad","so, so"]')]),
    ("text[]", "VARCHAR[]", [(r'{"",NULL,"NULL","a\"\\{",é}', r'["",null,"NULL","a\"\\{","é"]')]),
    ("bytea[]", "BLOB[]", [(r'{"\\x41"}', '["A"]')]),
    ("jsonb[]", "JSON[]", [(r'{"{\"a\": 1}"}', '[{"a": 1}]')]),
    ("date[]", "DATE[]", [('{"0044-03-15 BC"}', '["0044-03-15 (BC)"]')]),
    ("box[]", "VARCHAR", ["{(1,1),(0,0);(3,3),(2,2)}"]),
]


def insert(table, first_id, values):
    """Each value, and then NULL."""
    texts = [value if isinstance(value, str) else value[0] for value in values]
    rows = [f"({first_id + i}, $v${text}$v$)" for i, text in enumerate(texts)]
    return f"INSERT INTO {table} VALUES {', '.join(rows)}, ({first_id + len(rows)}, NULL);"


def printed(source, table):
    return [value for _, value in sorted(source.headrace.rows(table), key=lambda row: int(row[0]))]


def test_every_type_keeps_its_values_whatever_the_databases_settings(source, read_lake):
    source.sql(DEFINITIONS)
    for setting in (
        "DateStyle = 'SQL, DMY'",
        "IntervalStyle = sql_standard",
        "bytea_output = escape",
        "extra_float_digits = -5",
        "TimeZone = 'GMT-3'",
    ):
        source.sql(f"ALTER DATABASE {source.name} SET {setting}")
    source.sql("".join(f"CREATE TABLE t{i} (id int PRIMARY KEY, v {row[0]});" for i, row in enumerate(TYPES)))
    for first_id in (0, 100):
        statements = [insert(f"t{i}", first_id, values) for i, (_, _, values) in enumerate(TYPES)]
        source.sql("SET IntervalStyle = postgres;" + "".join(statements))
        assert "becomes VARCHAR" not in source.catch_up()

    found, wanted = {}, {}
    for i, (name, lake_type, values) in enumerate(TYPES):
        found[name] = (source.headrace.columns(f"t{i}"), printed(source, f"t{i}"))
        texts = [value if isinstance(value, str) else value[1] for value in values]
        wanted[name] = (f"id INTEGER, v {lake_type}", [*texts, ""] * 2)
        assert source.scan(f"t{i}")["v"].null_count == 2, name
    assert found == wanted
    assert read_lake("--check", "--strict") == "ok\n"


@pytest.mark.parametrize("comes_by", ["copy", "stream"])
@pytest.mark.parametrize(
    ("kind", "usual", "unfit"),
    [
        ("numeric(5,2)", "1.50", "NaN"),
        ("int[]", "{1,2}", "{{1,2},{3,4}}"),
        ("int[]", "{1,2}", "[0:1]={1,2}"),
        ("time", "10:00:00", "24:00:00"),
        ("timestamp", "2026-01-31 10:00:00", "294276-12-31 23:59:59"),
        ("timestamp", "2026-01-31 10:00:00", "294247-01-10 04:00:54.775807"),
    ],
)
def test_a_value_that_the_type_cannot_hold_turns_its_column_into_text(source, comes_by, kind, usual, unfit):
    source.sql(f"CREATE TABLE t (id int PRIMARY KEY, v {kind}); INSERT INTO t VALUES (1, '{usual}')")
    if comes_by == "stream":
        source.catch_up()
    source.sql(f"INSERT INTO t VALUES (2, '{unfit}')")
    assert 'column "v"' in source.catch_up()
    source.sql(f"INSERT INTO t VALUES (3, '{usual}')")
    assert "copying" not in source.catch_up()
    assert source.rows("t") == [(1, usual), (2, unfit), (3, usual)]


def test_a_table_in_the_place_of_one_with_such_a_column_has_its_own_types(source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY, v numeric(5,2)); INSERT INTO t VALUES (1, 'NaN')")
    source.catch_up()
    source.sql("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 2)")
    source.catch_up()
    assert source.rows("t") == [(1, 2)]


def test_a_key_of_a_type_that_the_lake_cannot_index_is_text(source):
    source.sql("""
        CREATE TABLE t (a jsonb, b int[], c interval, PRIMARY KEY (a, b, c));
        INSERT INTO t VALUES ('1', '{1}', '1 day'), ('2', '{2}', '2 days')""")
    source.catch_up()
    source.sql("UPDATE t SET c = '3 days' WHERE a = '1'; DELETE FROM t WHERE a = '2'")
    source.catch_up()
    assert source.rows("t") == [("1", "{1}", "3 days")]


def test_a_database_that_is_not_in_utf8_is_converted(source):
    name = f"{source.name}_latin"
    source.sql(f"CREATE DATABASE {name} ENCODING LATIN1 TEMPLATE template0")
    latin = Replicated(source.headrace, source.server, source.server.uri(name))
    latin.sql("CREATE TABLE é (clé text PRIMARY KEY, mots text[]); INSERT INTO é VALUES ('ß', '{ü}')")
    latin.catch_up()
    latin.sql("INSERT INTO é VALUES ('ÿ', '{ç}')")
    assert "copying" not in latin.catch_up()
    assert latin.scan("é").to_pylist() == [{"clé": "ß", "mots": ["ü"]}, {"clé": "ÿ", "mots": ["ç"]}]
    latin.close()


def test_names_stay_names(source):
    table = '''"it's $TABLES"."a.b""; DROP TABLE x; --"'''
    source.sql(f'''
        CREATE SCHEMA "it's $TABLES"; CREATE TABLE {table} ("k'""" text PRIMARY KEY, "%s" inet, big text);
        ALTER TABLE {table} ALTER big SET STORAGE EXTERNAL;
        INSERT INTO {table} VALUES ('a', '127.0.0.1', repeat('x', 9000))''')
    source.catch_up("--tables", table)
    source.sql(f'''UPDATE {table} SET "k'""" = $$');\\ --$$''')
    source.catch_up("--tables", table)
    assert source.rows(table) == [("');\\ --", "127.0.0.1", "x" * 9000)]
