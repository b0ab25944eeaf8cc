"""The headers that choose which columns of a row change, and Doris's other ways to write a body."""

import io

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
import pytest


@pytest.fixture
def keyed(unstarted, headrace):
    columns = "id BIGINT, name VARCHAR DEFAULT 'nobody', score BIGINT"
    headrace.run("table", "create", "t", "--lake", "lake", "--columns", columns, "--key", "id")
    unstarted.start().load("1\tann\t10\n2\tbob\t20")
    return unstarted


def contents(headrace):
    return ["|".join(row) for row in sorted(headrace.rows())]


@pytest.mark.parametrize(
    "header",
    [
        {"partial_update": "true", "partial_update_mode": "column"},
        {"partial_columns": "true"},
        {"unique_key_update_mode": "UPDATE_FIXED_COLUMNS"},
    ],
)
def test_only_the_listed_columns_change(keyed, headrace, header):
    keyed.load("1\t\\N\n3\t30", columns="id, score", **header)
    assert contents(headrace) == ["1|ann|", "2|bob|20", "3|nobody|30"]
    keyed.load("2\t21", columns="id, score")
    assert contents(headrace)[1] == "2|nobody|21"


@pytest.mark.parametrize(
    "header", [{"unique_key_update_mode": "UPDATE_FLEXIBLE_COLUMNS"}, {"partial_update": "true"}]
)
def test_each_json_row_has_its_own_columns(keyed, headrace, header):
    body = '{"id": 1, "score": 11}\n{"id": 2, "__op": 1}\n{"id": 1, "name": null}\n{"id": 2, "score": 21}'
    keyed.load(body, format="json", **header)
    assert contents(headrace) == ["1||11", "2|nobody|21"]
    assert '"where"' in keyed.fails(body, format="json", where="id > 0", **header)


def test_rows_of_csv_and_parquet_name_what_they_keep(keyed, headrace):
    keyed.load("1\tname\t\\N\t11", columns="id, __keep, name, score")
    body = io.BytesIO()
    pq.write_table(pa.table({"id": [2], "name": ["bo"], "score": [0], "__keep": ["score"]}), body)
    keyed.load(body.getvalue(), format="parquet")
    assert contents(headrace) == ["1|ann|11", "2|bo|20"]


def test_a_json_key_that_names_what_to_keep_is_never_skipped(keyed, headrace):
    row = '{"id": 1, "name": null, "score": 11, "__keep": "name"}'
    paths = {"columns": "id, name, score", "jsonpaths": '["$.id", "$.name", "$.score"]'}
    for headers in ({"columns": "id, name, score"}, {"on_new_column": "ignore"}, paths):
        assert '"__keep"' in keyed.fails(row, format="json", **headers)
    keyed.load(row, format="json", columns="id, name, score, __keep")
    assert contents(headrace) == ["1|ann|11", "2|bob|20"]


def test_a_transaction_cannot_mix_partial_and_whole_rows(keyed, headrace):
    keyed.transact("begin", "a")
    assert keyed.transact("load", "a", "1\t11", columns="id, score", partial_update="true")["Status"] == "OK"
    assert "partial" in keyed.transact("load", "a", "2\t21", columns="id, score")["Message"]
    keyed.transact("begin", "a")
    keyed.transact("load", "a", "1\t11", columns="id, score", partial_update="true")
    assert keyed.transact("commit", "a")["Status"] == "OK"
    assert contents(headrace) == ["1|ann|11", "2|bob|20"]


def test_merge_type_marks_deletes(keyed, headrace):
    keyed.load(
        "1\tx\t1\tgone\n3\tcem\t30\t\\N",
        columns="id, name, score, flag",
        merge_type="MERGE",
        delete='flag = "gone"',
    )
    assert contents(headrace) == ["2|bob|20", "3|cem|30"]
    keyed.load("2\tx\t1", merge_type="DELETE")
    assert "need each other" in keyed.fails("3\tx\t1", merge_type="MERGE")
    assert "need each other" in keyed.fails("3\tx\t1", delete="id = 3")
    assert contents(headrace) == ["3|cem|30"]


def test_a_table_without_a_key_refuses_them(http):
    for header in (
        {"partial_update": "true"},
        {"merge_type": "DELETE"},
        {"merge_type": "MERGE", "delete": "id=1"},
    ):
        assert "primary key" in http.fails("1\tx", **header)


def test_options_of_doris_for_csv(http, headrace):
    http.load('"1"\t"a"b"\n2\t"\n3\t"\\N"', trim_double_quotes="true")
    http.load('4\t\n5\t""', empty_field_as_null="true", enclose='"')
    http.load("name\tid\nString\tInt64\nf\t6", format="csv_with_names_and_types")
    rows = headrace.run("scan", "t", "--lake", "lake", "--format", "jsonl").stdout
    assert pa.json.read_json(io.BytesIO(rows.encode()))["name"].to_pylist() == [
        'a"b',
        '"',
        "\\N",
        None,
        "",
        "f",
    ]
