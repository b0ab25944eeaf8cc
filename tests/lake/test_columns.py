"""Retyped columns and defaults, as the command line makes them and as two readers see them."""

import json

import pytest
from id_table import EXPIRE_ALL, LAKE, create, delete_keys, load, pairs, scan


def alter(headrace, *options):
    headrace.run("table", "alter", "t", *LAKE, *options)


def load_values(headrace, values):
    rows = "".join(json.dumps({"id": id, "v": value}) + "\n" for id, value in enumerate(values))
    return headrace.load(headrace.write("rows.jsonl", rows))["snapshot"]


def snapshots(oracle):
    return oracle.catalog("SELECT max(snapshot_id) FROM ducklake_snapshot")[0][0]


@pytest.mark.parametrize(
    ("old", "new", "value", "shown"),
    [
        ("BIGINT", "DOUBLE", 7, "7.0"),
        ("BIGINT", "VARCHAR", 7, "7"),
        ("DOUBLE", "DECIMAL(9,2)", 0.1, "0.10"),
        ("VARCHAR", "DATE", "2026-01-31", "2026-01-31"),
        ("VARCHAR", "FLOAT", "0.10", "0.1"),
        ("TIMESTAMP", "TIMESTAMP_NS", "2026-01-31 01:02:03.5", "2026-01-31 01:02:03.5"),
        ("STRUCT(a INT)", "STRUCT(b DATE, a DOUBLE)", {"a": 1}, '{"b":null,"a":1.0}'),
        ("INT[]", "JSON", [1, 2], "[1,2]"),
    ],
)
def test_retyping_is_one_snapshot_that_leaves_the_earlier_ones_alone(
    headrace, oracle, old, new, value, shown
):
    create(headrace, "--set", "data_inlining_row_limit=2", columns=f"v {old}, id BIGINT")
    load_values(headrace, [value, None])
    last = load_values(headrace, [None, value, value])
    before = headrace.run("scan", "t", *LAKE, "--format", "csv").stdout
    read_before = oracle.query("FROM rows")

    alter(headrace, "--retype-column", f"v {new}")

    assert snapshots(oracle) == last + 1
    assert headrace.rows() == [[shown, "0"], ["", "1"], ["", "0"], [shown, "1"], [shown, "2"]]
    assert oracle.query("SELECT DISTINCT typeof(v) = typeof(NULL::" + new + ") AS same FROM rows")["same"][
        0
    ].as_py()
    assert oracle.query("FROM rows", snapshot=last) == read_before
    assert headrace.run("scan", "t", *LAKE, "--format", "csv", "--snapshot", last).stdout == before
    after = headrace.rows()
    for command in (["flush"], ["compact"], EXPIRE_ALL):
        headrace.run(*command, *LAKE)
        assert headrace.rows() == after
        assert oracle.problems() == []


@pytest.mark.parametrize(
    ("old", "new", "value", "message"),
    [
        ("BIGINT", "DOUBLE", 2**53 + 1, '"9007199254740993" cannot be stored exactly as DOUBLE'),
        ("DOUBLE", "DECIMAL(9,2)", 0.125, '"0.125" cannot be stored exactly as DECIMAL(9,2)'),
        ("VARCHAR", "DATE", "soon", '"soon" is not a DATE'),
        ("VARCHAR", "BIGINT", "007", '"007" would lose its leading zeros'),
        ("VARCHAR", "FLOAT", "16777217", '"16777217" cannot be stored exactly as FLOAT'),
        ("VARCHAR DEFAULT 'none'", "DATE", None, 'the default of column "v": "none" is not a DATE'),
        ("BIGINT", "DATE", 1, "BIGINT cannot be stored as DATE"),
    ],
)
def test_retyping_refuses_to_lose_a_value(headrace, oracle, old, new, value, message):
    create(headrace, "--set", "data_inlining_row_limit=2", columns=f"id BIGINT, v {old}")
    load_values(headrace, [None] * 3)
    last = load_values(headrace, [None, value])
    assert message in headrace.fails("table", "alter", "t", *LAKE, "--retype-column", f"v {new}")
    assert snapshots(oracle) == last
    assert len([path for path in headrace.folder.rglob("*") if path.suffix in (".parquet", ".staged")]) == 1


def test_a_widening_rewrites_nothing(headrace, oracle):
    create(headrace, columns="id BIGINT, v INTEGER")
    load(headrace, range(600), 5)
    alter(headrace, "--retype-column", "v BIGINT")
    load(headrace, [600], 2**40)
    assert oracle.catalog("SELECT count(*) FROM ducklake_data_file") == [(1,)]
    assert scan(headrace) == [*pairs(range(600), 5), (600, 2**40)]


@pytest.mark.catalogs("sqlite", "postgres")
def test_deleted_values_need_not_fit_and_a_keyed_table_goes_on(headrace, oracle):
    create(headrace, "--key", "id", "--buckets", 2, columns="id BIGINT, v VARCHAR NOT NULL DEFAULT '4'")
    first = load(headrace, range(1500), "x")
    load(headrace, [2000, 2001], "x")
    load(headrace, range(1400), 1)
    delete_keys(headrace, [*range(1400, 1500), 2000])
    load(headrace, [2001], 2)
    alter(headrace, "--retype-column", "v INTEGER")
    assert 'INTEGER NOT NULL DEFAULT "4"' in headrace.run("table", "show", "t", *LAKE).stdout
    headrace.load(headrace.write("keys.csv", "id\n0\n"), "--missing-columns", "default")
    for command in (["flush"], ["compact"], ["check"]):
        headrace.run(*command, *LAKE)
        assert scan(headrace) == [(0, 4), *pairs(range(1, 1400), 1), (2001, 2)]
        assert scan(headrace, "--snapshot", first) == pairs(range(1500), "x")
        assert oracle.problems() == []


@pytest.mark.catalogs("sqlite", "postgres")
def test_a_retyped_sort_column_sorts_by_its_new_type_and_rows_keep_their_ids(headrace, oracle):
    create(headrace, "--sorted-by", "id", columns="id BIGINT, v FLOAT")
    load(headrace, range(600), 0.1)
    alter(headrace, "--retype-column", "id VARCHAR", "--retype-column", "v DOUBLE", "--add-column", "w INT")
    assert [row[0] for row in headrace.rows()] == sorted(map(str, range(600)))
    assert oracle.query("FROM rows")["id"].to_pylist() == list(map(str, range(600)))
    assert oracle.problems() == []


def test_a_default_is_for_loads_that_lack_the_column_and_for_older_rows(headrace, oracle):
    create(headrace, columns="id BIGINT, v DECIMAL(4,2) DEFAULT -1.5 NOT NULL, s VARCHAR DEFAULT 'it''s, so'")
    headrace.load(headrace.write("a.csv", "id\n1\n"))
    alter(headrace, "--add-column", "day DATE NOT NULL DEFAULT DATE '2026-01-31', ok BOOLEAN DEFAULT true")
    headrace.load(headrace.write("b.csv", "id,ok\n2,\n"))
    headrace.load(headrace.write("c.csv", "id\n3\n"))
    rows = [
        [id, "-1.50", "it's, so", "2026-01-31", ok] for id, ok in [("1", "true"), ("2", ""), ("3", "true")]
    ]
    assert headrace.rows() == rows
    headrace.run("compact", *LAKE)
    assert headrace.rows() == rows
    assert oracle.query("SELECT ok FROM rows")["ok"].to_pylist() == [True, None, True]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("v DATE DEFAULT now()", "expected a constant after DEFAULT"),
        ("v TINYINT DEFAULT 300", 'the default of column "v": "300" is not'),
        ("v VARCHAR DEFAULT 'NULL'", "takes the text NULL for no default"),
        ("v INT[] DEFAULT '[]'", "a list, struct or map cannot have one"),
        ("v INTERVAL DEFAULT '-1 day'", "has no sign"),
    ],
)
def test_a_default_that_cannot_be_stored_is_refused(headrace, column, message):
    assert message in headrace.fails("table", "create", "t", *LAKE, "--columns", column, code=2)
