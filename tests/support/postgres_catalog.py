"""A catalog in PostgreSQL, and copies between it and SQLite, which the independent reader needs."""

import contextlib
import ctypes
import sqlite3
import sys

LIBPQ = ctypes.CDLL(f"{sys.prefix}/lib/libpq.so")
for function in (LIBPQ.PQconnectdb, LIBPQ.PQexec):
    function.restype = ctypes.c_void_p
for function in (LIBPQ.PQgetvalue, LIBPQ.PQerrorMessage):
    function.restype = ctypes.c_char_p
# By the OID of the type. The rest are text.
READERS = {
    16: lambda text: int(text == "t"),
    17: lambda text: bytes.fromhex(text[2:]),
    20: int,
    21: int,
    23: int,
}

# The types that DuckDB's extension uses in PostgreSQL, for its own columns and for inlined values.
CATALOG_TYPES = (
    dict.fromkeys(
        ["path_is_relative", "nulls_allowed", "contains_null", "contains_nan", "is_partition"], "boolean"
    )
    | dict.fromkeys(["schema_uuid", "table_uuid", "view_uuid"], "uuid")
    | dict.fromkeys(["snapshot_time", "schedule_start"], "timestamp with time zone")
)
INLINED_TYPES = {
    "boolean": "boolean", "int8": "smallint", "int16": "smallint", "int32": "integer", "int64": "bigint",
    "uint8": "integer", "uint16": "integer", "uint32": "bigint", "float32": "real",
    "float64": "double precision", "time": "time without time zone", "interval": "interval", "uuid": "uuid",
    "varchar": "bytea", "json": "bytea", "blob": "bytea",
}  # fmt: skip


class Session:
    def __init__(self, uri):
        self.connection = ctypes.c_void_p(LIBPQ.PQconnectdb(uri.encode()))
        self.execute("SET client_encoding = UTF8; SET client_min_messages = error")

    def close(self):
        LIBPQ.PQfinish(self.connection)

    def execute(self, sql):
        """Returns the rows of the last statement, with values as SQLite would have them."""
        result = ctypes.c_void_p(LIBPQ.PQexec(self.connection, sql.encode()))
        assert LIBPQ.PQresultStatus(result) in (1, 2), LIBPQ.PQerrorMessage(self.connection)
        readers = [READERS.get(LIBPQ.PQftype(result, i), str) for i in range(LIBPQ.PQnfields(result))]
        rows = [
            tuple(
                None if LIBPQ.PQgetisnull(result, row, i) else read(LIBPQ.PQgetvalue(result, row, i).decode())
                for i, read in enumerate(readers)
            )
            for row in range(LIBPQ.PQntuples(result))
        ]
        LIBPQ.PQclear(result)
        return rows


def query(uri, sql):
    with contextlib.closing(Session(uri)) as session:
        return session.execute(sql)


def quoted(text, mark='"'):
    return mark + text.replace(mark, mark * 2) + mark


def inlined_columns(execute, table):
    """DuckLake's types of the columns of a table of inlined rows, by name. None for any other table."""
    if not table.startswith("ducklake_inlined_data_") or table.endswith("_tables"):
        return None
    table_id, version = table.split("_")[-2:]
    return dict(
        execute(
            "SELECT column_name, column_type FROM ducklake_column c JOIN ducklake_schema_versions v "
            f"USING (table_id) WHERE table_id = {table_id} AND schema_version = {version} "
            "AND parent_column IS NULL AND c.begin_snapshot <= v.begin_snapshot "
            "AND (end_snapshot IS NULL OR end_snapshot > v.begin_snapshot)"
        )
    )


def duckdbs_type(name, is_text, inlined):
    if inlined is None or name not in inlined:
        return CATALOG_TYPES.get(name, "character varying" if is_text else "bigint")
    kind = inlined[name]
    return (
        kind.replace("decimal", "numeric")
        if "decimal" in kind
        else INLINED_TYPES.get(kind, "character varying")
    )


def copy_to_sqlite(uri, path):
    """Also checks that each column of DuckLake's has the type that DuckDB would give it."""
    path.unlink(missing_ok=True)
    with contextlib.closing(Session(uri)) as source, contextlib.closing(sqlite3.connect(path)) as target:
        target.execute("PRAGMA synchronous = OFF")
        source.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        tables = {}
        for table, *column in source.execute(
            "SELECT relname, attname, format_type(atttypid, atttypmod) FROM pg_class JOIN pg_attribute "
            "ON attrelid = pg_class.oid WHERE relnamespace = current_schema()::regnamespace "
            "AND relkind = 'r' AND relname LIKE 'ducklake%' AND attnum > 0 ORDER BY attnum"
        ):
            tables.setdefault(table, []).append(column)
        for table, columns in tables.items():
            inlined = inlined_columns(source.execute, table)
            values, definitions = [], []
            for name, kind in columns:
                assert kind == duckdbs_type(name, kind == "character varying", inlined), (table, name)
                is_text = kind == "bytea" and inlined[name] != "blob"
                values.append(f"convert_from({quoted(name)}, 'UTF8')" if is_text else quoted(name))
                definitions.append(quoted(name) + (" BIGINT" if kind == "bigint" else ""))
            target.execute(f"CREATE TABLE {table} ({', '.join(definitions)})")
            rows = source.execute(f"SELECT {', '.join(values)} FROM {table}")
            target.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)
        target.commit()


def copy_from_sqlite(source, uri):
    def literal(value, kind):
        if value is None:
            return "NULL"
        if kind == "bytea":
            value = "\\x" + (value.encode() if isinstance(value, str) else value).hex()
        return quoted(str(value), "'")

    statements = []
    for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        inlined = inlined_columns(source.execute, table)
        columns = source.execute(
            f"SELECT name, type = 'VARCHAR', pk FROM pragma_table_info('{table}')"
        ).fetchall()
        kinds = {name: duckdbs_type(name, is_text, inlined) for name, is_text, _ in columns}
        definitions = [f"{quoted(name)} {kinds[name]}" + " PRIMARY KEY" * key for name, _, key in columns]
        statements.append(f"CREATE TABLE {table} ({', '.join(definitions)})")
        for row in source.execute(f"SELECT * FROM {table}"):
            statements.append(f"INSERT INTO {table} VALUES ({', '.join(map(literal, row, kinds.values()))})")
    query(uri, ";".join(statements))
