"""DuckDB reads, changes and flushes the wide and the nested rows that Headrace has inlined."""

import datetime
import random
from decimal import Decimal

import headrace as hr
import pyarrow as pa
import pytest

pytestmark = pytest.mark.catalogs("sqlite", "postgres")
PIECES = ["'", '"', "\\", ",", ":", "=", " ", "(", ")", "NULL", "null", "a", "é", "\n", "\t"]
SCALARS = {
    pa.string(): lambda dice: "".join(dice.choices(PIECES, k=dice.randrange(5))),
    pa.int64(): lambda dice: dice.randrange(-(2**63), 2**63),
    pa.bool_(): lambda dice: dice.random() < 0.5,
    pa.float64(): lambda dice: dice.choice([dice.uniform(-1e30, 1e30), 1e-300, float("inf")]),
    pa.decimal128(20, 3): lambda dice: Decimal(dice.randrange(-(10**9), 10**9)) / 1000,
    pa.date32(): lambda dice: datetime.date.fromordinal(dice.randrange(1, 3_000_000)),
    pa.timestamp("us"): lambda dice: datetime.datetime(2026, 1, 2, 3, 4, 5, dice.randrange(10**6)),
}


def random_type(dice, depth):
    if depth == 0:
        return dice.choice([pa.string(), dice.choice(list(SCALARS))])
    inner = [random_type(dice, dice.randrange(depth)) for _ in range(2)]
    fields = [("it's", inner[0]), ("a: \\b", inner[1])]
    return dice.choice([pa.list_(inner[0]), pa.map_(pa.string(), inner[0]), pa.struct(fields)])


def random_value(dice, kind):
    if dice.random() < 0.15:
        return None
    if pa.types.is_struct(kind):
        return {field.name: random_value(dice, field.type) for field in kind}
    if pa.types.is_map(kind):
        keys = sorted({SCALARS[pa.string()](dice) for _ in range(dice.randrange(4))})
        return [(key, random_value(dice, kind.item_type)) for key in keys]
    if pa.types.is_list(kind):
        return [random_value(dice, kind.value_type) for _ in range(dice.randrange(4))]
    return SCALARS[kind](dice)


def open_lake(headrace):
    headrace.run("table", "create", "first", "--lake", "lake", "--columns", "id BIGINT")
    return hr.Lake(headrace.catalog or headrace.folder / "lake")


def assert_both_read(lake, duck, rows):
    assert duck.connection.sql("FROM t ORDER BY id").to_arrow_table().to_pylist() == rows
    assert sorted(pa.table(lake.scan("t")).to_pylist(), key=lambda row: row["id"]) == rows


@pytest.mark.parametrize("seed", range(3))
def test_nested_rows(headrace, attach, seed):
    dice = random.Random(seed)
    types = [random_type(dice, 3) for _ in range(12)]
    columns = {f"c{i}": pa.array([random_value(dice, t) for _ in range(60)], t) for i, t in enumerate(types)}
    table = pa.table({"id": range(60)} | columns)
    with open_lake(headrace) as lake, hr.Client(lake=lake) as client:
        for first in range(0, 60, 5):
            client.load(table.slice(first, 5), "t")
        assert lake.describe_table("t").inlined_rows == 60
        duck = attach()
        assert_both_read(lake, duck, table.to_pylist())
        duck.run("DELETE FROM t WHERE id = 0")
        duck.run("CALL ducklake_flush_inlined_data('lake')")
        assert lake.describe_table("t").inlined_rows == 0
        assert_both_read(lake, duck, table.to_pylist()[1:])


@pytest.mark.parametrize("text", ["[", "]", "{", "}", "a]'["])
def test_brackets_in_nested_text(headrace, attach, text):
    rows = [{"id": 1, "outer": [text], "inner": [["a"]]}, {"id": 2, "outer": ["a"], "inner": [[text], ["b"]]}]
    with open_lake(headrace) as lake, hr.Client(lake=lake) as client:
        for row in rows:
            client.load(pa.Table.from_pylist([row]), "t")
        assert lake.describe_table("t").inlined_rows == 1
        assert_both_read(lake, attach(), rows)


def test_nested_rows_from_before_a_field_was_added(headrace, attach):
    with open_lake(headrace) as lake, hr.Client(lake=lake) as client:
        client.load(pa.Table.from_pylist([{"id": 1, "s": {"a": 1}}]), "t")
        client.load(pa.Table.from_pylist([{"id": 2, "s": {"a": 2, "b": "x"}}]), "t", on_new_column="add")
        rows = [{"id": 1, "s": {"a": 1, "b": None}}, {"id": 2, "s": {"a": 2, "b": "x"}}]
        duck = attach()
        assert_both_read(lake, duck, rows)
        assert duck.run("SELECT id FROM t WHERE s.b IS NULL") == [(1,)]
        assert duck.run("SELECT id FROM t WHERE s.a = 2") == [(2,)]
        duck.run("CALL ducklake_flush_inlined_data('lake')")
        assert_both_read(lake, duck, rows)


@pytest.mark.catalogs("sqlite")
def test_the_widest_rows(headrace, attach):
    table = pa.table({"id": [0, 1]} | {f"c{i}": [i, None] for i in range(1989)})
    with open_lake(headrace) as lake, hr.Client(lake=lake) as client:
        client.load(table, "t")
        assert lake.describe_table("t").inlined_rows == 2
        duck = attach()
        assert_both_read(lake, duck, table.to_pylist())
        duck.run("CALL ducklake_flush_inlined_data('lake')")
        assert_both_read(lake, duck, table.to_pylist())
