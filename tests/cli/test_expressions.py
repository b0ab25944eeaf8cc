"""`load --where`, `--derive` and `--exclude`, and the errors and limits of expressions."""

import json

import headrace as hr
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

LOAD = ("load", "--table", "t", "--lake", "lake")
ORDERS = [
    {"id": 1, "total": "10.50", "card": "4111", "placed": "2026-12-30 23:00:00"},
    {"id": 2, "total": "0.00", "card": "5500", "placed": "2026-12-31 01:00:00"},
    {"id": 3, "total": "7.25", "card": None, "placed": "2026-12-31 02:00:00"},
]


@pytest.fixture(params=["csv", "json", "parquet"])
def orders(request, headrace):
    name = f"orders.{request.param}"
    if request.param == "parquet":
        pq.write_table(pa.Table.from_pylist(ORDERS), headrace.folder / name)
    elif request.param == "json":
        headrace.write(name, "\n".join(map(json.dumps, ORDERS)))
    else:
        lines = [ORDERS[0], *(row.values() for row in ORDERS)]
        headrace.write(name, "".join(",".join(str(cell or "") for cell in line) + "\n" for line in lines))
    return name


def test_rows_are_filtered_and_columns_derived_and_left_out(headrace, orders, where):
    derive = ("--derive", "day = placed::DATE", "--derive", "total = total::DECIMAL(9,2) * 2")
    options = (*derive, "--derive", "last = right(card::VARCHAR, 2)", "--where", "total > 0")
    for _ in range(2):  # Into a new table, and into one that exists.
        assert (
            headrace.load(orders, *options, "--exclude", "card", "--exclude", "placed", *where)["rows"] == 2
        )
    assert headrace.rows() == [["1", "21.00", "2026-12-30", "11"], ["3", "14.50", "2026-12-31", ""]] * 2


CENTS = ("--derive", "cents = total * 100", "--derive", "year = year(placed)")
CENTS += ("--exclude", "total", "--exclude", "placed")


@pytest.mark.parametrize(
    ("name", "text", "rows"),
    [
        ("quiet.csv", "id,total,placed\n", []),
        ("quiet.csv", "id,total,placed\n2,,\n", [["2", "", ""]]),
        ("quiet.json", '{"id": 2, "total": null, "placed": null}', [["2", "", ""]]),
    ],
)
def test_a_column_without_values_fits_any_expression(headrace, name, text, rows):
    headrace.write(name, text)
    assert '"total" has no value to guess its type by' in headrace.fails(*LOAD, name, *CENTS)
    headrace.write("first.csv", "id,total,placed\n1,2.5,2026-12-31\n")
    headrace.load("first.csv", *CENTS)
    headrace.load(name, *CENTS)
    assert headrace.rows() == [["1", "250.0", "2026"], *rows]


@pytest.mark.parametrize(
    ("name", "head", "row", "null"),
    [("late.csv", "id,total\n", "1,%s\n", ""), ("late.json", "", '{"id": 1, "total": %s}\n', "null")],
)
def test_a_column_whose_values_come_late_has_their_type(headrace, name, head, row, null):
    headrace.write(name, head + row % null * 400_000 + row % 100 + row % 9)
    headrace.load(name, "--where", "total > '20'")
    assert headrace.rows() == [["1", "100"]]


def test_a_folder_gives_values_to_a_column_that_its_files_leave_null(headrace):
    options = ("--derive", "place = upper(region)", "--exclude", "region")
    headrace.load(headrace.write("first.csv", "id,region\n1,north\n"), *options)
    (headrace.folder / "in/region=south").mkdir(parents=True)
    headrace.write("in/region=south/a.json", '{"id": 2}\n{"id": 3, "region": null}\n')
    headrace.load("in", *options)
    assert headrace.rows() == [["1", "NORTH"], ["2", "SOUTH"], ["3", ""]]


def test_a_row_that_fails_is_a_bad_row(headrace, orders):
    derive = ("--derive", "n = (id * 100)::TINYINT")
    message = headrace.fails(*LOAD, orders, *derive)
    assert ("line 3" if "csv" in orders else " 2") in message and "200" in message and "TINYINT" in message
    receipt = headrace.load(orders, *derive, "--max-bad-rows", 2)
    assert (receipt["rows"], receipt["bad_rows"]) == (1, 2)


def test_a_label_covers_the_expressions(headrace, orders):
    headrace.load(orders, "--label", "l", "--where", "id > 1")
    assert headrace.load(orders, "--label", "l", "--where", "id > 1")["duplicate"]
    assert "different" in headrace.fails(*LOAD, orders, "--label", "l", "--where", "id > 2")


@pytest.mark.parametrize(
    ("condition", "code", "words"),
    [
        ("id > ", 2, "at the end"),
        ("id = 1; DROP TABLE ducklake_table", 2, "character 7"),
        ("id = 1 AND nope = 2", 1, "character 12"),
        ("lower(id) = 'a'", 1, "lower"),
        ("id", 1, "true or false"),
        ("(" * 200 + "id" + ")" * 200 + " = 1", 2, "128"),
        ("regexp_matches(id::VARCHAR, '(a{1000}){1000}')", 1, "character"),
        ("", 2, "--where is empty"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_error_points_to_its_place(headrace, condition, code, words):
    assert words in headrace.fails(*LOAD, headrace.write("a.csv", "id\n1\n"), "--where", condition, code=code)


def test_a_regular_expression_cannot_run_away(headrace):
    name = headrace.write("a.csv", "id,s\n1," + "a" * 100_000 + "b\n")
    assert (
        headrace.load(name, "--where", "NOT regexp_matches(s, '^(a+)+$') AND s NOT LIKE '%a%a%a%a%a%c'")[
            "rows"
        ]
        == 1
    )


@pytest.mark.catalogs("sqlite")
def test_python_has_the_same_for_data_in_memory(headrace):
    lake = headrace.folder / "lake"
    options = {"derive": {"day": "placed::DATE"}, "where": "id <> 2", "exclude": ["card", "placed", "total"]}
    assert (
        hr.load(pa.Table.from_pylist(ORDERS), table="t", lake=lake, partitioned_by="day", **options).rows == 2
    )
    hr.load(pa.Table.from_pylist(ORDERS[:1]), table="t", lake=lake, replace_where="day(day) = 30", **options)
    assert headrace.rows() == [["3", "2026-12-31"], ["1", "2026-12-30"]]
    hr.Lake(lake).flush("t")
    assert hr.Lake(lake).describe_table("t").partitions == 2
    with pytest.raises(hr.RefusedError, match="1 MiB"):
        hr.Lake(lake).delete("t", where="id IN (" + "1," * 600_000 + "1)")
    assert hr.Lake(lake).delete("t", where=" OR ".join(f"id = {n}" for n in range(2, 10_000))) == 1
