"""Files that lack some columns of a table with a primary key."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

LAKE = ("--lake", "lake")


@pytest.fixture(autouse=True)
def table(headrace):
    columns = "id BIGINT, name VARCHAR DEFAULT 'nobody', score BIGINT"
    headrace.run("table", "create", "t", *LAKE, "--columns", columns, "--key", "id")
    headrace.load(headrace.write("first.csv", "id,name,score\n1,ann,10\n2,bob,20\n"))


def contents(headrace):
    return ["|".join(row) for row in sorted(headrace.rows())]


def test_a_file_with_a_list_of_columns_keeps_the_others(headrace, where):
    headrace.load(headrace.write("a.csv", "id,score\n1,\n3,30\n"), *where)
    pq.write_table(pa.table({"id": [2], "name": ["bo"]}), headrace.folder / "b.parquet")
    headrace.load("b.parquet", *where)
    assert contents(headrace) == ["1|ann|", "2|bo|20", "3|nobody|30"]
    headrace.load(headrace.write("c.csv", "id,score\n1,11\n"), "--missing-columns", "default", *where)
    assert contents(headrace)[0] == "1|nobody|11"


def test_each_file_of_a_load_keeps_what_it_lacks(headrace):
    files = [headrace.write("a.csv", "id,score\n1,11\n"), headrace.write("b.csv", "id,name\n1,anne\n2,\n")]
    headrace.load(*files)
    assert contents(headrace) == ["1|anne|11", "2||20"]


def test_json_rows_keep_absent_keys_only_when_told(headrace, where):
    file = headrace.write("a.jsonl", '{"id": 1, "score": 11}\n{"id": 2, "name": null}\n{"id": 3}\n')
    message = headrace.fails("load", file, "--table", "t", *where)
    assert "line 1" in message and '"name"' in message and "--missing-columns keep" in message
    headrace.load(file, "--missing-columns", "keep", *where)
    assert contents(headrace) == ["1|ann|11", "2||20", "3|nobody|"]
    headrace.load(file, "--missing-columns", "default", *where)
    assert contents(headrace) == ["1|nobody|11", "2||", "3|nobody|"]


def test_whole_json_rows_and_deletes_need_no_option(headrace):
    headrace.load(headrace.write("a.jsonl", '{"id": 1, "name": "x", "score": null}\n{"id": 2, "__op": 1}\n'))
    assert contents(headrace) == ["1|x|"]


def test_csv_rows_name_what_they_keep(headrace):
    headrace.load(headrace.write("a.csv", 'id,name,score,__keep\n1,,11,name\n2,,,"name, score"\n'))
    assert contents(headrace) == ["1|ann|11", "2|bob|20"]


def test_an_expression_cannot_use_a_value_that_is_kept(headrace):
    file = headrace.write("a.jsonl", '{"id": 1, "score": 11}\n{"id": 2, "name": "x"}\n')
    arguments = ("--missing-columns", "keep", "--where", "score > 0")
    assert "an expression needs it" in headrace.fails("load", file, "--table", "t", *LAKE, *arguments)
    assert contents(headrace) == ["1|ann|10", "2|bob|20"]
