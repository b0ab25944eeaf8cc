"""pandas and Polars frames lose nothing on the way in, and every type reads back."""

import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import headrace as hr
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

DAYS = [datetime(2026, 1, 1), datetime(2026, 1, 2)]


def loaded(lake, frame):
    hr.load(frame, "t", lake=lake)
    return pa.table(lake.scan("t")).to_pydict()


def types(lake, table="t"):
    return [column.type for column in lake.describe_table(table).columns]


@pytest.mark.parametrize(
    ("index", "column", "kept"),
    [
        (DAYS, "n", {"index": DAYS}),
        (["a", "b"], "Index", {"level_0": ["a", "b"]}),
        ([7, 3], "n", {}),
        ([["a", "b"], [0, 1], DAYS], "n", {"level_0": ["a", "b"], "level_1": [0, 1], "level_2": DAYS}),
        (
            pd.MultiIndex.from_arrays([[1, 2], ["a", "b"]], names=["k", None]),
            "n",
            {"k": [1, 2], "level_1": ["a", "b"]},
        ),
        (
            pd.period_range("2026-01", periods=2, freq="M"),
            "n",
            {"index": [date(2026, 1, 1), date(2026, 2, 1)]},
        ),
    ],
)
def test_an_index_that_holds_data_is_a_column(lake, index, column, kept):
    frame = pd.DataFrame({column: [1, 2]}, index=index)
    before = frame.copy()
    assert loaded(lake, frame) == kept | {column: [1, 2]}
    pd.testing.assert_frame_equal(frame, before)


def test_an_index_without_a_free_name_is_refused(lake):
    with pytest.raises(hr.RefusedError, match="rename_axis"):
        loaded(lake, pd.DataFrame({"index": [1], "level_0": [2]}, index=["a"]))


def test_intervals_are_text_and_periods_their_start(lake):
    frame = pd.DataFrame(
        {
            "bin": pd.cut([5, 99], [0, 10, 20]),
            "span": pd.arrays.IntervalArray.from_tuples([(0.5, 1.0), None], closed="left"),
            "quarter": pd.PeriodIndex(["2026Q2", None], freq="Q").astype("category"),
            "hour": pd.PeriodIndex(["2026-01-01 05:00", None], freq="h"),
        }
    )
    before = frame.copy()
    assert loaded(lake, frame) == {
        "bin": ["(0, 10]", None],
        "span": ["[0.5, 1.0)", None],
        "quarter": [date(2026, 4, 1), None],
        "hour": [datetime(2026, 1, 1, 5), None],
    }
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_inferred_decimals_get_room(client, lake, frame):
    first, later = frame({"d": [Decimal("12.25")]}), frame({"d": [Decimal("1234.5678")]})
    client.load(first, "t", label="l")
    assert client.load(first, "t", label="l").duplicate
    assert loaded(lake, later) == {"d": [Decimal("12.25"), Decimal("1234.5678")]}
    client.load([first, later], "pieces")
    client.load_small(first, "small")
    assert types(lake) == types(lake, "pieces") == types(lake, "small") == ["DECIMAL(38,18)"]
    client.load(frame({"large": [Decimal(10**30)], "fine": [Decimal("1e-25")]}), "odd")
    assert types(lake, "odd") == ["DECIMAL(38,0)", "DECIMAL(38,25)"]


def test_declared_decimals_and_existing_columns_stay_as_they_are(client, lake):
    table = pa.table({"d": pa.array([Decimal("12.25")], pa.decimal128(9, 2))})
    for name, data in enumerate([table, pl.from_arrow(table), table.to_pandas(types_mapper=pd.ArrowDtype)]):
        client.load(data, f"t{name}")
        assert types(lake, f"t{name}") == ["DECIMAL(9,2)"]
    lake.create_table("t", "d VARCHAR")
    assert loaded(lake, table.to_pandas()) == {"d": ["12.25"]}


@pytest.mark.parametrize("convert", [lambda table: table, pa.Table.to_pandas, pl.from_arrow])
def test_nanoseconds_with_a_zone_keep_every_digit(client, lake, convert):
    zoned = pa.timestamp("ns", "Europe/Paris")
    table = pa.table({"whole": pa.array([0, 1000], zoned), "fine": pa.chunked_array([[0], [1001]], zoned)})
    assert [client.load(convert(table), "t", label="l").duplicate for _ in range(2)] == [False, True]
    assert types(lake) == ["TIMESTAMPTZ", "TIMESTAMP_NS"]
    assert pa.table(lake.scan("t"))["fine"].cast(pa.int64()).to_pylist() == [0, 1001]


ID = uuid.UUID(int=7).bytes
PARTS = {"months": 1, "days": 2, "time": timedelta(seconds=3)}
LEAVES = {
    "BOOLEAN": True,
    "TINYINT": -1,
    "UBIGINT": 2**53,
    "FLOAT": 1.5,
    "DECIMAL(38,18)": Decimal("1.5"),
    "DATE": date(2026, 1, 1),
    "TIME": time(1, 2, 3, 4),
    "TIMESTAMP_S": DAYS[0],
    "TIMESTAMP_MS": DAYS[0],
    "TIMESTAMP": DAYS[0],
    "TIMESTAMP_NS": DAYS[0],
    "TIMESTAMPTZ": datetime.fromisoformat("2026-01-01T00:00Z"),
    "INTERVAL": pa.MonthDayNano((1, 2, 3 * 10**9)),
    "VARCHAR": "a",
    "BLOB": b"\0",
    "JSON": "{}",
    "UUID": ID,
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", LEAVES)
def test_every_type_reads_back_at_any_depth(lake, kind):
    lake.create_table("t", f"v {kind}, l {kind}[], s STRUCT(a {kind}), m MAP(VARCHAR, {kind})")
    value = LEAVES[kind]
    hr.load(pa.Table.from_pylist([{"v": value, "l": [value], "s": {"a": value}}, {}]), "t", lake=lake)
    leaf = pa.array([value])
    hr.load(pa.table({"m": pa.MapArray.from_arrays([0, 1], ["k"], leaf)}), "t", lake=lake)

    same = PARTS if kind == "INTERVAL" else value
    assert pl.DataFrame(lake.scan("t")).rows() == [
        (same, [same], {"a": same}, None),
        (None, None, None, None),
        (None, None, None, [{"key": "k", "value": same}]),
    ]
    frame = pd.DataFrame.from_arrow(lake.scan("t"))
    assert frame.notna().sum().tolist() == [1, 1, 1, 1]
    offset = pd.DateOffset(months=1, days=2, microseconds=3_000_000, nanoseconds=0)
    assert frame["v"][0] == (offset if kind == "INTERVAL" else value)


def test_a_frame_reads_back_from_a_file_and_in_slices(lake):
    waits = [None if n % 3 == 0 else timedelta(days=n, seconds=n) for n in range(5000)]
    hr.load(pd.DataFrame({"n": range(5000), "wait": waits}), "t", lake=lake)
    expected = [
        wait and {"months": 0, "days": n, "time": timedelta(seconds=n)} for n, wait in enumerate(waits)
    ]
    assert pl.DataFrame(lake.scan("t"))["wait"].to_list() == expected
    assert pl.DataFrame(lake.scan("t", where="n > 4", limit=9))["wait"].to_list() == expected[5:14]


def test_null_takes_a_list(lake, tmp_path):
    (path := tmp_path / "a.csv").write_text("n\n1\nNA\n-\n")
    hr.load(path, "t", lake=lake, null=["NA", "-"])
    assert pa.table(lake.scan("t"))["n"].to_pylist() == [1, None, None]
