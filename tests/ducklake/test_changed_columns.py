"""DuckDB reads, writes and maintains tables whose columns Headrace has retyped, defaulted or grown."""

from datetime import date

import headrace as hr
import pyarrow as pa
import pytest
from duck import assert_both_read
from id_table import LAKE, create, delete_keys, load, load_arrow, pairs

pytestmark = pytest.mark.catalogs("sqlite", "postgres")
DAYS = [date(2026, 1, day) for day in (1, 2, 3)]


def alter(headrace, *options):
    headrace.run("table", "alter", "t", *LAKE, *options)


@pytest.mark.parametrize(
    ("layout", "old", "new", "was", "now"),
    [
        (("--sorted-by", "v"), "BIGINT", "VARCHAR", [9, 10, 11], ["9", "10", "11"]),
        (("--key", "id", "--buckets", 2), "VARCHAR", "DOUBLE", ["9", "10", "1.5"], [9.0, 10.0, 1.5]),
        ((), "VARCHAR", "DATE", list(map(str, DAYS)), DAYS),
    ],
    ids=["sorted", "keyed", "plain"],
)
def test_every_snapshot_stays_readable_around_a_retype(
    headrace, attach, read_lake, layout, old, new, was, now
):
    create(headrace, *layout, columns=f"id BIGINT, v {old}")
    load(headrace, range(600), was[0])
    before = load(headrace, [600, 601], was[1])
    alter(headrace, "--retype-column", f"v {new}")
    retyped = attach().snapshots()[-1]
    after = load(headrace, [602], was[2])
    history = {
        before: pairs(range(600), was[0]) + pairs([600, 601], was[1]),
        retyped: pairs(range(600), now[0]) + pairs([600, 601], now[1]),
        after: pairs(range(600), now[0]) + pairs([600, 601], now[1]) + [(602, now[2])],
    }
    duck = attach()
    for upkeep in (
        "SELECT 1",
        "CALL ducklake_flush_inlined_data('lake')",
        "CALL ducklake_merge_adjacent_files('lake')",
    ):
        duck.run(upkeep)
        for snapshot, rows in history.items():
            assert_both_read(headrace, duck, rows, snapshot)
            for value in {v for _, v in rows}:
                found = duck.value(f"SELECT count(*) FROM t AT (VERSION => {snapshot}) WHERE v = '{value}'")
                assert found == sum(v == value for _, v in rows)
    assert read_lake("--check", "--strict") == "ok\n"
    duck.run("CHECKPOINT")
    headrace.run("compact", *LAKE)
    assert_both_read(headrace, duck, history[after])


def test_values_that_were_deleted_before_a_retype_never_reach_a_cast(headrace, attach):
    create(headrace, "--key", "id", columns="id BIGINT, v VARCHAR")
    load(headrace, range(3), "none")
    load(headrace, range(2), 7)
    delete_keys(headrace, [2])
    alter(headrace, "--retype-column", "v BIGINT")
    duck = attach()
    duck.run("CALL ducklake_flush_inlined_data('lake')")
    assert duck.run("FROM t WHERE v > 0 ORDER BY id") == pairs(range(2), 7)
    duck.run("CHECKPOINT")
    assert_both_read(headrace, duck, pairs(range(2), 7))


def test_duckdb_alters_and_fills_a_retyped_column_in_its_place(headrace, attach):
    create(headrace, columns="id BIGINT, v BIGINT")
    load(headrace, [1], 2)
    alter(headrace, "--retype-column", "id VARCHAR")
    attach().run("ALTER TABLE t RENAME id TO name")
    duck = attach()
    duck.run("INSERT INTO t VALUES ('x', 3)")
    assert_both_read(headrace, duck, [("1", 2), ("x", 3)])


def test_a_tables_only_column_is_retyped_twice(headrace, attach):
    create(headrace, columns="v BIGINT")
    headrace.load(headrace.write("rows.csv", "v\n1\n"))
    alter(headrace, "--retype-column", "v VARCHAR")
    alter(headrace, "--retype-column", "v JSON")
    duck = attach()
    duck.run("INSERT INTO t VALUES ('[2]')")
    duck.run("CHECKPOINT")
    assert duck.run("SELECT v::VARCHAR FROM t ORDER BY 1") == [("1",), ("[2]",)]


def test_duckdbs_open_insert_conflicts_with_a_retype(headrace, attach):
    create(headrace)
    load(headrace, [1], 1)
    duck = attach()
    duck.run("BEGIN; INSERT INTO t VALUES (2, 2)")
    alter(headrace, "--retype-column", "v VARCHAR")
    assert not duck.commit()
    assert_both_read(headrace, duck, [(1, "1")])


def test_duckdb_applies_our_defaults_and_tolerates_our_options(headrace, attach):
    defaults = {
        "BIGINT": "-5",
        "DOUBLE": "1e-7",
        "DECIMAL(9,2)": "1.5",
        "BOOLEAN": "true",
        "VARCHAR": "'it''s'",
        "BLOB": r"'a\x00'",
        "DATE": "'2026-01-31'",
        "TIMESTAMPTZ": "'2026-01-31 12:00:00+02'",
        "INTERVAL": "'36 hours'",
        "UUID": "'80000000-0000-4000-8000-000000000001'",
    }

    def columns(prefix):
        return ", ".join(f"{prefix}{i} {kind} DEFAULT {v}" for i, (kind, v) in enumerate(defaults.items()))

    create(headrace, "--set", "on_new_column=add", columns="id BIGINT, v BIGINT, " + columns("c"))
    load(headrace, range(600))
    load(headrace, [600])
    alter(headrace, "--add-column", columns("d"), "--set", "time_precision=truncate")
    load(headrace, [601])
    duck = attach()
    duck.run("INSERT INTO t (id) VALUES (602)")
    same = " AND ".join(
        f"{p}{i} = ({v})::{kind}" for p in "cd" for i, (kind, v) in enumerate(defaults.items())
    )
    assert duck.value(f"SELECT count(*) FILTER ({same}) FROM t") == 603
    assert len({tuple(row[2:]) for row in headrace.rows()}) == 1
    headrace.run("compact", *LAKE)
    assert duck.value(f"SELECT count(*) FROM t WHERE {same}") == 603


@pytest.mark.parametrize("layout", [(), ("--key", "id")], ids=str)
def test_duckdb_reads_fields_that_a_load_added_or_a_retype_changed(headrace, attach, read_lake, layout):
    create(headrace, *layout, columns="id BIGINT, s STRUCT(a BIGINT, l STRUCT(b BIGINT)[])")
    load_arrow(headrace, pa.table({"id": [1], "s": [{"a": 1, "l": [{"b": 2}]}]}))
    more = pa.table({"id": [2], "s": [{"l": [{"c": "x"}], "d": 3}]})
    hr.load(more, "t", lake=headrace.catalog or headrace.folder / "lake", on_new_column="add")
    rows = [
        (1, {"a": 1, "l": [{"b": 2, "c": None}], "d": None}),
        (2, {"a": None, "l": [{"b": None, "c": "x"}], "d": 3}),
    ]
    duck = attach()
    grown = duck.snapshots()[-1]
    assert duck.rows() == rows
    assert duck.run("SELECT id FROM t WHERE s.d IS NULL") == [(1,)]
    alter(headrace, "--retype-column", "s STRUCT(a VARCHAR, l STRUCT(b BIGINT, c VARCHAR)[], d BIGINT)")
    assert duck.run("SELECT id FROM t WHERE s.a = '1'") == [(1,)]
    assert duck.rows(snapshot=grown) == rows
    assert read_lake("--check", "--strict") == "ok\n"
