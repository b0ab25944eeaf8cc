"""Bodies whose columns are not the table's."""

import gzip
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


def as_parquet(columns):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out)
    return out.getvalue()


BODIES = {
    "json": lines({"id": 1, "name": "a"}, {"id": 2, "name": "b", "score": 1.5}),
    "csv_with_names": "score\tname\tid\n\ta\t1\n1.5\tb\t2\n",
    "parquet": as_parquet({"id": [1, 2], "score": [None, 1.5], "name": ["a", "b"]}),
}


@pytest.mark.parametrize("kind", BODIES)
def test_an_unknown_column_fails_the_request_unless_it_is_ignored_or_added(http, headrace, kind):
    message = http.fails(BODIES[kind], format=kind, max_filter_ratio=1)
    assert 'no column "score"' in message and "on_new_column" in message
    http.load(BODIES[kind], format=kind, on_new_column="ignore")
    assert headrace.columns() == "id BIGINT, name VARCHAR"
    http.load(BODIES[kind], format=kind, on_new_column="add")
    assert headrace.columns() == "id BIGINT, name VARCHAR, score DOUBLE"
    assert headrace.rows() == [["1", "a", ""], ["2", "b", ""], ["1", "a", ""], ["2", "b", "1.5"]]


@pytest.mark.parametrize("kind", BODIES)
def test_a_missing_table_is_created_on_request(http, headrace, kind):
    assert "new" in http.fails(BODIES[kind], format=kind, table="new")
    http.load(BODIES[kind], format=kind, table="new", create_if_missing="true")
    assert sorted(headrace.columns("new").split(", ")) == ["id BIGINT", "name VARCHAR", "score DOUBLE"]
    assert len(headrace.rows("new")) == 2


def test_a_table_is_not_created_without_names_or_for_deletes(http, headrace):
    assert "with names" in http.fails("1\ta\n", table="new", create_if_missing="true")
    assert "primary key" in http.fails(
        lines({"id": 1, "__op": 1}), format="json", table="new", create_if_missing="true"
    )
    assert headrace.tables() == ["t"]


def test_headers_that_choose_columns_skip_the_rest_but_no_nested_field(http, headrace):
    http.load(BODIES["json"], format="json", columns="id")
    http.load(BODIES["json"], format="json", columns="id", jsonpaths='["$.id"]')
    assert headrace.rows() == [["1", ""], ["2", ""]] * 2
    http.create("o STRUCT(a BIGINT)", table="u")
    body = lines({"o": {"a": 1, "b": 2}})
    assert 'no field "b"' in http.fails(body, format="json", table="u", columns="o")
    http.load(body, format="json", table="u", on_new_column="add")
    assert headrace.rows("u") == [['{"a":1,"b":2}']]


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_column_may_first_appear_at_the_end_of_a_large_body(http, headrace, compression):
    rows = [{"id": n, "name": "x" * 50, "n": n} for n in range(100_000)]
    body = lines(*rows, {"id": -1, "n": 0.5, "day": "2026-01-02"}).encode()
    body = gzip.compress(body) if compression == "gzip" else body
    http.load(body, format="json", on_new_column="add", compression=compression)
    assert headrace.columns() == "id BIGINT, name VARCHAR, n DOUBLE, day DATE"
    loaded = headrace.rows()
    assert [int(row[0]) for row in loaded] == [*range(100_000), -1]
    assert loaded[-1] == ["-1", "", "0.5", "2026-01-02"]


def test_a_null_fixes_no_type(http, headrace):
    http.load(lines({"id": 1, "score": None}), format="json", on_new_column="add")
    http.load(lines({"id": 2, "score": 5}), format="json", on_new_column="add")
    assert headrace.columns() == "id BIGINT, name VARCHAR, score BIGINT"


def test_many_writers_that_create_a_table_and_add_the_same_columns_all_succeed(http, headrace):
    def write(writer):
        with http.new_session() as session:
            for step in range(10):
                body = lines({"id": writer, f"c{step}": step})
                http.load(
                    body,
                    format="json",
                    table="new",
                    session=session,
                    create_if_missing="true",
                    on_new_column="add",
                )

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert headrace.columns("new") == ", ".join(["id BIGINT", *(f"c{step} BIGINT" for step in range(10))])
    assert sorted("".join(row) for row in headrace.rows("new")) == [
        f"{w}{s}" for w in range(8) for s in range(10)
    ]


def test_the_tables_options_apply_unless_a_header_says_otherwise(http, headrace):
    http.create("at TIMESTAMP", table="u")
    body = lines({"at": "2026-01-01 00:00:00.123456789", "n": 1})
    assert "time_precision=truncate" in http.fails(body, format="json", table="u", on_new_column="ignore")
    headrace.run(
        "table",
        "alter",
        "u",
        "--lake",
        "lake",
        "--set",
        "on_new_column=add",
        "--set",
        "time_precision=truncate",
    )
    assert 'no column "n"' in http.fails(body, format="json", table="u", on_new_column="fail")
    http.load(body, format="json", table="u")
    assert headrace.rows("u") == [["2026-01-01 00:00:00.123456", "1"]]


def test_a_row_of_names_that_are_not_the_tables_leaves_the_fields_in_their_places(http, headrace):
    http.load("a\tb\n1\tx\n", format="csv_with_names")
    http.load('\ufeff"Name"\t"ID"\ny\t2\n', format="csv_with_names")
    http.load("name\tid\n3\tz\n", format="csv_with_names", columns="id,name")
    assert headrace.rows() == [["1", "x"], ["2", "y"], ["3", "z"]]


def test_debeziums_events_need_their_header(http, headrace):
    headrace.run(
        "table", "create", "k", "--lake", "lake", "--columns", "id BIGINT, name VARCHAR", "--key", "id"
    )
    flat = lines(
        {"id": 1, "name": "a", "__deleted": "false"}, {"id": 2, "name": "b"}, {"id": 1, "__deleted": "true"}
    )
    assert '"__deleted"' in http.fails(flat, format="json", table="k")
    assert "primary key" in http.fails(flat, format="json", envelope="debezium")
    http.load(flat, format="json", table="k", envelope="debezium")
    wrapped = lines({"op": "u", "before": None, "after": {"id": 2, "name": "c", "n": 7}}, None)
    http.load(wrapped, format="json", table="k", envelope="debezium", on_new_column="add")
    assert headrace.rows("k") == [["2", "c", "7"]]
