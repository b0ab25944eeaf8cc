"""Seeded random expressions give what they give in DuckDB: the same type, values, NULLs and failures.

The forms leave out the differences that docs/expressions.md lists.
"""

import math
import os
import random
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import headrace as hr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 40
TEXTS = ["", "a", " a b ", "Straße", "İß", "雪だるま", "😀x", "12", "-7", "1.5", "2026-02-28", "a%_", "true"]
TIMES = [
    datetime(1969, 12, 31, 23, 59, 59, 750000),
    datetime(2024, 2, 29, 12, 30),
    datetime(2026, 1, 31),
    datetime(2027, 1, 3, 1, 2, 3, 450000),
]
COLUMNS = {
    "tiny": ("int", pa.int8(), [-128, -1, 0, 3, 127]),
    "i": ("int", pa.int32(), [-(2**31), -7, 0, 1, 2, 40, 2**31 - 1]),
    "big": ("int", pa.int64(), [-(2**63), -3, 0, 5, 2**53 + 1, 2**63 - 1]),
    "u": ("int", pa.uint16(), [0, 1, 65535]),
    "d": ("num", pa.float64(), [-math.inf, -2.5, -0.0, 0.1, 0.5, 1.5, 1e18, 1e308, math.nan]),
    "f": ("num", pa.float32(), [-1.5, 0.0, 0.1, 3e38]),
    "dec": ("num", pa.decimal128(9, 2), [Decimal(x) for x in ("-9999999.99", "-2.50", "0", "0.05", "12.45")]),
    "s": ("text", pa.string(), TEXTS),
    "s2": ("text", pa.string(), TEXTS),
    "b": ("bool", pa.bool_(), [False, True]),
    "day": ("date", pa.date32(), [date(1900, 3, 1), *(time.date() for time in TIMES)]),
    "ts": ("time", pa.timestamp("us"), TIMES),
    "tz": ("time", pa.timestamp("us", "UTC"), [time.replace(tzinfo=UTC) for time in TIMES]),
}
LEAVES = {
    "int": ["0", "1", "2", "(-3)", "100", "2147483647", "9000000000", "r.n"],
    "num": ["1.5", "0.001", "(-2.25)", "1e3"],
    "text": ["''", "'a'", "'雪'", "'it''s'", "' '", "r.s"],
    "bool": ["TRUE", "FALSE"],
    "date": ["DATE '2026-01-31'"],
    "time": ["TIMESTAMP '2026-01-31 10:00:00'"],
    "small": ["0", "1", "2", "5", "(-1)", "(-2)", "tiny"],
    "unit": ["'year'", "'quarter'", "'month'", "'week'", "'day'", "'hour'", "'minute'", "'second'"],
    "order": ["=", "<>", "<", "<=", ">", ">="],
    "sum": ["+", "-"],
    "pattern": ["'a%'", "'%a%'", "'_'", "'%ß_'", "'雪%'", "'%'"],
    "regex": ["'a'", "'^[0-9]+'", r"'(\w)(.)'", "'.$'", "'x*'"],
    "signed": ["TINYINT", "INTEGER", "BIGINT"],
    "integer": ["TINYINT", "INTEGER", "BIGINT", "UINTEGER"],
    "real": ["DOUBLE", "FLOAT", "DECIMAL(9,2)", "DECIMAL(20,4)"],
}
FORMS = {
    "int": """({int} {sum} {int}); ({int} * {int}); ({int} // {int}); ({int} % {int}); (- i); (- tiny);
        abs({int}); CAST({num} AS {signed}); TRY_CAST({text} AS {integer}); {int}::{integer};
        {bool}::INTEGER; length({text}); strlen({text}); strpos({text}, {text}); sign({num});
        year({date}); month({time}); hour({time}); week({date}); dayofweek({time}); dayofyear({date});
        quarter({time}); date_part({unit}, {time}); date_diff({unit}, {time}, {time});
        ({date} - {date}); epoch_ms({time}); epoch_us({time})""",
    "num": """({num} {sum} {num}); ({num} * {num}); ({num} / {num}); ({int} / {int});
        ({num} {sum} {int}); ({int} * {num}); ({num} % {num}); abs({num}); round({num});
        round({num}, 1); floor({num}); ceil({num}); trunc({num}); sqrt({num}); ln({num});
        CAST({int} AS {real}); {num}::DOUBLE::{real}; dec::{real}; TRY_CAST({text} AS {real});
        epoch({time})""",
    "text": """({text} || {text}); ({text} || {int}); concat({text}, {int}, {bool});
        concat_ws('-', {text}, {text}); lower({text}); upper({text}); trim({text});
        ltrim({text}, {text}); rtrim({text}); left({text}, {small}); right({text}, {small});
        substr({text}, {small}); substr({text}, {small}, {small}); lpad({text}, {small}, {text});
        rpad({text}, {small}, 'x'); replace({text}, {text}, {text});
        split_part({text}, {text}, {small}); md5({text}); sha256({text});
        regexp_extract({text}, {regex}); regexp_replace({text}, {regex}, '_');
        regexp_replace({text}, {regex}, '<\\0>', 'g'); {int}::VARCHAR; {num}::VARCHAR; {date}::VARCHAR;
        {time}::VARCHAR; strftime({time}, '%Y/%m/%d %H:%M:%S')""",
    "bool": """({bool} AND {bool}); ({bool} OR {bool}); (NOT {bool}); ({int} {order} {int});
        ({num} {order} {num}); ({int} {order} {num}); ({text} {order} {text}); ({date} {order} {time});
        ({time} {order} {time}); ({int} IS NULL); ({text} IS NOT NULL); ({num} IS DISTINCT FROM {num});
        ({int} IN (1, {int}, NULL)); ({text} NOT IN ('a', {text})); ({num} BETWEEN {int} AND {num});
        ({text} LIKE {pattern}); ({text} NOT ILIKE {pattern}); regexp_matches({text}, {regex});
        contains({text}, {text}); starts_with({text}, {text}); ends_with({text}, {text}); isnan(d);
        TRY_CAST({text} AS BOOLEAN)""",
    "date": """({date} {sum} {small}); {time}::DATE; TRY_CAST(s AS DATE); last_day({date});
        make_date(2026, {small}, 28)""",
    "time": """({time} {sum} INTERVAL 1 MONTH); ({date} {sum} INTERVAL 36 HOUR);
        ({time} + to_days({small})); date_trunc({unit}, {time}); {date}::TIMESTAMP; {time}::TIMESTAMPTZ;
        to_timestamp({small})""",
}
FOR_ANY_TYPE = """CASE WHEN {bool} THEN {X} ELSE {X} END; CASE {int} WHEN 1 THEN {X} END; coalesce({X}, {X});
    nullif({X}, {X}); least({X}, {X}); greatest({X}, {X})"""


class Generator(dict):
    """Fills each {kind} of a form with a random expression of that kind."""

    def __init__(self, rng, depth):
        self.rng, self.depth = rng, depth

    def __missing__(self, kind):
        if kind in FORMS and self.depth > 0 and self.rng.random() < 0.8:
            forms = FORMS[kind] if self.rng.random() < 0.85 else FOR_ANY_TYPE.replace("{X}", f"{{{kind}}}")
            form = self.rng.choice(forms.split(";")).strip()
            return form.format_map(Generator(self.rng, self.depth - 1))
        columns = [name for name, (own, _, _) in COLUMNS.items() if own == kind]
        return self.rng.choice(columns if columns and self.rng.random() < 0.75 else LEAVES[kind])


def random_rows(rng):
    columns = {"id": pa.array(range(ROWS))}
    for name, (_, kind, values) in COLUMNS.items():
        columns[name] = pa.array([rng.choice([None, *values]) for _ in range(ROWS)], kind)
    structs = [None, {"n": 1, "s": None}, {"n": None, "s": "a"}, {"n": -4, "s": "雪"}]
    return pa.table(columns | {"r": [rng.choice(structs) for _ in range(ROWS)]})


def as_text(duck, relation):
    """The type of `x`, and its values by id. Text tells the two zeros apart."""
    rows = duck.execute(f"SELECT id, replace(x::VARCHAR, '-nan', 'nan') FROM ({relation})").fetchall()
    return duck.execute(f"DESCRIBE SELECT x FROM ({relation})").fetchone()[1], dict(rows)


def in_duckdb(duck, expression):
    """As `as_text`, without the rows that fail. TRY costs some rows of a vector their laziness."""
    try:
        return as_text(duck, f"SELECT id, {expression} AS x FROM source")
    except duckdb.BinderException:
        return None, {}
    except duckdb.Error:
        tried = f"SELECT id, TRY([{expression}]) AS boxed FROM source"
        return as_text(duck, f"SELECT id, boxed[1] AS x FROM ({tried}) WHERE boxed IS NOT NULL")


@pytest.fixture
def duck():
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as connection:
        # Its rewrites remove some overflows, depending on the statistics of the rows.
        yield connection.execute("SET TimeZone = 'UTC'; PRAGMA disable_optimizer")


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEADRACE_EXPRESSION_SEEDS", "2"))))
def test_values_nulls_and_failures_are_duckdbs(tmp_path, duck, seed):
    rng = random.Random(seed)
    rows = random_rows(rng)
    pq.write_table(rows, tmp_path / "rows.parquet")
    duck.execute(f"CREATE TABLE source AS FROM '{tmp_path}/rows.parquet'")
    lake = hr.Lake(tmp_path / "lake", create_if_missing=True)
    differences, refused, with_failures = [], [], 0
    for number in range(250):
        expression = Generator(rng, rng.choice([1, 2, 2, 3]))[rng.choice(list(FORMS))]
        their_type, theirs = in_duckdb(duck, expression)
        try:
            options = {"derive": {"x": expression}, "exclude": [*COLUMNS, "r"], "max_bad_rows": ROWS}
            hr.load(tmp_path / "rows.parquet", table=f"t{number}", lake=tmp_path / "lake", **options)
        except hr.RefusedError as error:
            if their_type is not None and theirs:
                refused.append((expression, str(error)))
            continue
        duck.register("ours", pa.table(lake.scan(f"t{number}")))
        our_type, ours = as_text(duck, "FROM ours")
        with_failures += len(ours) < ROWS
        if re.search(" (AND|OR|IN) ", expression):  # We skip the terms that cannot matter.
            ours = {id: value for id, value in ours.items() if id in theirs}
        if (our_type, ours) != (their_type, theirs):
            row = next((id for id in range(ROWS) if ours.get(id, "fails") != theirs.get(id, "fails")), 0)
            found = (our_type, ours.get(row, "fails")), (their_type, theirs.get(row, "fails"))
            names = sorted(COLUMNS.keys() & re.findall(r"\w+", expression))
            values = rows.select(names).slice(row, 1).to_pylist()
            differences.append(f"{expression} gives {found[0]}, not {found[1]}, for {values}")
    assert not differences, "\n".join(differences)
    assert len(refused) <= 5, "\n".join(map(str, refused))
    assert with_failures > 5


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEADRACE_EXPRESSION_SEEDS", "2"))))
def test_statistics_and_partitions_never_change_what_a_condition_selects(tmp_path, seed):
    rng = random.Random(seed)
    rows = random_rows(rng)
    lake = hr.Lake(tmp_path / "lake", create_if_missing=True)
    layouts = ["year(ts), b", "month(day), hour(tz)", "bucket(3, s), bucket(2, i)", "d", "dec, day(ts)"]
    lake.create_table("inlined", rows.schema)
    for number, layout in enumerate(layouts):
        options = {"data_inlining_row_limit": 0, "parquet_row_group_size": 2}
        lake.create_table(f"t{number}", rows.schema, partitioned_by=layout, options=options)
    for table in lake.list_tables():
        hr.load(rows, table=table, lake=tmp_path / "lake")
    simple = (
        "{int} {order} 1; {num} {order} 0.5; {text} {order} 'a'; year({time}) {order} 2026; s IN ('a', '12')"
    )
    simple += (
        "; month({date}) {order} 2; day(ts) = 31; hour(tz) = 12; {time}::DATE {order} '2026-01-31'; i = 2; b"
    )
    for _ in range(150):
        terms = [rng.choice([*simple.split(";"), "{bool}"]).format_map(Generator(rng, 0)) for _ in range(2)]
        terms.append(Generator(rng, 2)["bool"])
        condition = rng.choice(
            ["{}", "NOT ({})", "{} AND {}", "{} OR NOT ({})", "({}) IS NULL", "{2}"]
        ).format(*terms)
        try:
            wanted = pa.table(lake.scan("inlined", where=condition, columns=["id"]))
        except (hr.RefusedError, OSError):
            continue
        table = f"t{rng.randrange(len(layouts))}"
        assert pa.table(lake.scan(table, where=condition, columns=["id"])) == wanted, condition
        before = lake.describe_table(table).snapshot
        assert lake.delete(table, where=condition) == len(wanted), condition
        lake.restore_table(table, snapshot=before)
