"""`load --replace-where`."""

import headrace as hr
import pyarrow as pa
import pytest
from id_table import LAKE, create, load, pairs, scan, write_rows

LAYOUTS = [(), ("--partitioned-by", "v"), ("--key", "id"), ("--key", "id", "--partitioned-by", "v")]


@pytest.mark.parametrize("layout", LAYOUTS, ids=" ".join)
def test_the_rows_are_swapped_in_one_snapshot(headrace, oracle, where, layout):
    create(headrace, *layout)
    load(headrace, range(1000), 1)
    load(headrace, range(1000, 2000), 2)
    before = load(headrace, range(2000, 2005), 1)
    assert load(headrace, range(990, 995), 1, "--replace-where", "v = 1", *where) == before + 1
    assert scan(headrace) == pairs(range(990, 995), 1) + pairs(range(1000, 2000), 2)
    assert len(scan(headrace, "--snapshot", before)) == 2005
    assert oracle.problems() == []


def test_a_row_that_does_not_match_is_refused_and_so_is_an_empty_load(headrace, where):
    load(headrace, range(3), 1)
    replace = ("--table", "t", "--replace-where", "v = 1", *where)
    message = headrace.fails("load", headrace.write("a.csv", "id,v\n7,1\n8,\n"), *replace)
    assert 'row 2 (v = NULL) does not meet "v = 1"' in message
    assert "--allow-empty" in headrace.fails("load", headrace.write("a.csv", "id,v\n"), *replace)
    assert "nope" in headrace.fails("load", "a.csv", "--table", "t", "--replace-where", "nope = 1", *where)
    assert scan(headrace) == pairs(range(3), 1)
    headrace.run("load", "a.csv", *replace, "--allow-empty")
    assert scan(headrace) == []


def test_whole_partitions_go_without_being_read(headrace):
    create(headrace, "--partitioned-by", "v")
    load(headrace, range(1000), 1)
    load(headrace, range(1000, 2000), 2)
    for path in (headrace.folder / "lake").rglob("*.parquet"):
        path.write_bytes(b"unreadable")
    load(headrace, [5], 1, "--replace-where", "v = 1")
    assert "deleted 1000 rows" in headrace.run("delete", "t", *LAKE, "--where", "v >= 2").stderr
    assert scan(headrace) == [(5, 1)]


@pytest.mark.parametrize("rows", [3, 1000])
@pytest.mark.parametrize("layout", LAYOUTS[1:3], ids=" ".join)
def test_a_load_beside_it_is_kept_or_else_stops_it(headrace, layout, rows):
    create(headrace, *layout)
    load(headrace, range(10), 1)
    new = pa.table({"id": [20], "v": [1]})
    with hr.Client(headrace.serve().address) as client:
        with client.stream("t", new.schema, replace_where="v = 1") as stream:
            stream.append(new)
            load(headrace, range(1000, 1000 + rows), 2)
            headrace.run("compact", "t", *LAKE)
        others = pairs(range(1000, 1000 + rows), 2)
        assert scan(headrace) == [(20, 1), *others]

        stream = client.stream("t", new.schema, replace_where="v = 1")
        stream.append(new)
        load(headrace, range(5000, 5000 + rows), 1)
        headrace.run("compact", "t", *LAKE)
        with pytest.raises(hr.FailedError, match="another writer stored rows that meet"):
            stream.commit()
    assert scan(headrace) == [(20, 1), *others, *pairs(range(5000, 5000 + rows), 1)]


def test_a_replaced_row_does_not_outrank_its_replacement(headrace):
    create(headrace, "--key", "id", "--sequence", "v")
    load(headrace, range(1000), 5)
    load(headrace, [2000, 3000], 5)
    load(headrace, [1, 2000], 4, "--replace-where", "id <= 2000")
    assert scan(headrace) == [(1, 4), (2000, 4), (3000, 5)]


def test_it_creates_a_table_and_a_repeat_of_its_label_changes_nothing(headrace):
    replace = (write_rows(headrace, [1], 1), "--replace-where", "v = 1", "--label", "l")
    headrace.load(*replace)
    headrace.load(headrace.write("more.csv", "id,v\n2,1\n"))
    assert headrace.load(*replace)["duplicate"]
    assert scan(headrace) == [(1, 1), (2, 1)]
