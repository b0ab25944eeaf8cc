"""Folders, patterns and archives, and files whose columns differ."""

import gzip
import io
import lzma
import tarfile
import zipfile
from datetime import date, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TO_LAKE = ("--table", "t", "--lake", "lake")


def parquet(headrace, name, columns, **how):
    out = io.BytesIO()
    pq.write_table(columns if isinstance(columns, pa.Table) else pa.table(columns), out, **how)
    return headrace.write(name, out.getvalue())


def pack(kind, members):
    out = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return out.getvalue()
    with tarfile.open(fileobj=out, mode="w:" + kind.partition(".")[2]) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()


def test_a_folder_is_read_at_any_depth_in_natural_order_and_lists_what_it_passes_over(headrace):
    for n, name in enumerate(["part-2", "part-10/a", "part-10/b/c", "part-011"]):
        headrace.write(f"d/{name}", f"n,s\n{n},x\n")
    for name in ["_committed_1", ".hidden/a", "x.part", "x.tmp"]:
        headrace.write(f"d/{name}", "n,s\n-1,x\n")
    said = headrace.run("load", "d", *TO_LAKE).stderr
    assert "passed over 4 names: d/.hidden, d/_committed_1, d/x.part, d/x.tmp" in said
    assert [row[0] for row in headrace.rows()] == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("d/*.csv", "12"),
        ("d/**/*.csv", "1234"),
        ("**/*/*/?.csv", "34"),
        ("d/[e]", "345"),
        ("d/*.tmp", "6"),
        ("d/[1].csv", "1"),
    ],
)
def test_a_pattern_stands_for_the_files_that_it_matches(headrace, pattern, found):
    for name in ["1.csv", "2.csv", "e/3.csv", "e/f/4.csv", "e/f/5.txt", "6.tmp"]:
        headrace.write(f"d/{name}", f"n,s\n{name.rpartition('/')[2][0]},x\n")
    headrace.load(pattern)
    assert "".join(row[0] for row in headrace.rows()) == found
    assert "no file matches d/*.json" in headrace.fails("load", "d/*.json", *TO_LAKE)


def test_a_folder_that_would_load_wrong_rows_is_refused(headrace):
    headrace.write("d/monday/a.csv", "n,s\n1,x\n")
    (headrace.folder / "d/latest").symlink_to("monday")
    assert "same folder as another" in headrace.fails("load", "d", *TO_LAKE)
    headrace.write("delta/_delta_log/0.json", "{}")
    assert "Delta Lake" in headrace.fails("load", "delta", *TO_LAKE)


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_the_names_of_hive_folders_are_columns(headrace, kind):
    folders = ["day=2026-03-01/k=a%2Fb/m=01", "day=2026-03-02/k=__HIVE_DEFAULT_PARTITION__/m=10"]
    names = [f"d/{folder}/part" for folder in folders]
    for n, name in enumerate(names):
        if kind == "parquet":
            parquet(headrace, name, {"id": [n]})
        else:
            headrace.write(name, f"id\n{n}\n" if kind == "csv" else f'{{"id": {n}}}')
    headrace.load("d")
    headrace.load(*names)
    assert headrace.columns() == "id BIGINT, day DATE, k VARCHAR, m VARCHAR"
    assert headrace.rows() == [["0", "2026-03-01", "a/b", "01"], ["1", "2026-03-02", "", "10"]] * 2

    odd = headrace.write("e/day=soon/part.csv", "id\n1\n")
    assert '"soon" is not a DATE' in headrace.fails("load", odd, *TO_LAKE)
    more = headrace.write("e/run=5/part.csv", "id\n9\n")
    assert 'no column "run"' in headrace.fails("load", more, *TO_LAKE)
    assert headrace.load(more, "--on-new-column", "ignore")["rows"] == 1


def test_files_share_a_load_with_all_their_columns_in_types_that_hold_all_values(headrace):
    parquet(
        headrace,
        "d/1",
        {
            "id": pa.array([1], pa.int32()),
            "q": [2],
            "o": [{"a": 1}],
            "c": pa.array(["x"]).dictionary_encode(),
        },
    )
    parquet(headrace, "d/2", {"q": [2.5], "id": [2**40], "note": ["n"], "o": [{"b": "z"}], "c": [7]})
    parquet(headrace, "d/3", {"id": pa.array([3], pa.int32())})
    headrace.load("d")
    assert headrace.columns() == "id BIGINT, q DOUBLE, o STRUCT(a BIGINT, b VARCHAR), c VARCHAR, note VARCHAR"
    assert headrace.rows() == [
        ["1", "2.0", '{"a":1,"b":null}', "x", ""],
        [str(2**40), "2.5", '{"a":null,"b":"z"}', "7", "n"],
        ["3", "", "", "", ""],
    ]


def test_a_column_may_first_appear_in_a_late_csv_file(headrace):
    headrace.write("d/1.csv", "id,s\n" + f"1,{'x' * 100}\n" * 20_000)
    headrace.write("d/2.csv", "day,id\n2026-01-02,2\n")
    assert headrace.load("d")["rows"] == 20_001
    assert (headrace.columns(), headrace.rows()[-1]) == (
        "id BIGINT, s VARCHAR, day DATE",
        ["2", "", "2026-01-02"],
    )


@pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz", "tar.xz", "tar.bz2"])
def test_an_archive_stands_for_its_members(headrace, kind):
    members = {
        "é/k=1/a.csv": b"n,s\n1,x\n",
        "__MACOSX/._a.csv": b"\0",
        "k=2/b.csv.gz": gzip.compress(b"n,z\n2,y\n"),
    }
    packed = pack(kind, members)
    assert "passed over 1 name" in headrace.run("load", headrace.write("a", packed), *TO_LAKE).stderr
    assert (headrace.columns(), headrace.rows()) == (
        "n BIGINT, s VARCHAR, z VARCHAR, k BIGINT",
        [["1", "x", "", "1"], ["2", "", "y", "2"]],
    )
    assert headrace.load("-", stdin=pack(kind, {"a.csv": b"n,s\n3,x\n"}))["rows"] == 1

    long = pack(kind, {"a.csv": "".join(f"{n},x,y,1\n" for n in range(50_000)).encode()})
    assert "cut" in headrace.fails("load", headrace.write("cut", long[: len(long) // 2]), *TO_LAKE)
    assert len(headrace.rows()) == 3


def test_xz_is_decompressed_to_its_end(headrace):
    packed = lzma.compress(b"n,s\n1,x\n") + lzma.compress(b"2,y\n")
    assert headrace.load(headrace.write("a", packed))["rows"] == 2
    assert "cut short" in headrace.fails("load", headrace.write("b", packed[:-9]), *TO_LAKE)
    assert "is empty" in headrace.fails("load", headrace.write("c", lzma.compress(b"")), *TO_LAKE)


def test_a_workbook_is_refused_with_advice(headrace):
    name = headrace.write("a.xlsx", pack("zip", {"_rels/.rels": b"<a/>", "xl/workbook.xml": b"<a/>"}))
    assert "save each sheet as CSV" in headrace.fails("load", name, *TO_LAKE)


def int96(headrace, name, unit, *ticks):
    times = pa.array(ticks, pa.timestamp(unit))
    return parquet(headrace, name, {"t": times}, use_deprecated_int96_timestamps=True, store_schema=False)


def test_int96_keeps_every_digit_and_never_wraps(headrace):
    fine, far = int96(headrace, "fine", "ns", -1, None), int96(headrace, "far", "s", 253402300799)
    headrace.load(fine)
    assert (headrace.columns(), headrace.rows()) == (
        "t TIMESTAMP_NS",
        [["1969-12-31 23:59:59.999999999"], []],
    )
    assert 'far row 1, column "t": "9999-12-31 23:59:59"' in headrace.fails("load", far, *TO_LAKE)

    headrace.load(far, table="u")
    assert "time_precision=truncate" in headrace.fails("load", fine, "--table", "u", "--lake", "lake")
    headrace.load(fine, "-o", "time_precision=truncate", table="u")
    assert (
        headrace.load(int96(headrace, "beyond", "s", 10**13, 0), "--max-bad-rows", 1, table="u")["bad_rows"]
        == 1
    )
    assert headrace.rows("u") == [
        ["9999-12-31 23:59:59"],
        ["1969-12-31 23:59:59.999999"],
        [],
        ["1970-01-01 00:00:00"],
    ]


def test_int96_within_a_list_is_not_cut_in_silence(headrace):
    def write(ticks):
        columns = {"id": [1], "l": pa.array([[ticks]], pa.list_(pa.timestamp("ns")))}
        return parquet(headrace, "a", columns, use_deprecated_int96_timestamps=True, store_schema=False)

    assert "time_precision=truncate" in headrace.fails("load", write(1001), *TO_LAKE)
    headrace.load(write(1000))
    assert headrace.rows() == [["1", '["1970-01-01 00:00:00.000001"]']]


@pytest.mark.parametrize(
    ("ticks", "kind", "text"),
    [
        (1000, "TIMESTAMPTZ", "1970-01-01 00:00:00.000001+00"),
        (1, "TIMESTAMP_NS", "1970-01-01 00:00:00.000000001"),
    ],
)
def test_a_new_column_of_zoned_nanoseconds_keeps_every_digit(headrace, ticks, kind, text):
    name = parquet(headrace, "a", {"t": pa.array([ticks], pa.timestamp("ns", "Asia/Tokyo"))})
    headrace.load(name)
    headrace.load(name)
    assert (headrace.columns(), headrace.rows()) == (f"t {kind}", [[text]] * 2)


def test_intervals_come_back_from_parquet_as_intervals(headrace):
    headrace.run("table", "create", "u", "--lake", "lake", "--columns", "span INTERVAL, spans INTERVAL[]")
    headrace.load(
        headrace.write("a.json", '{"span": "1 month 2 days 03:00:00", "spans": ["1 day"]}'), table="u"
    )
    with open(headrace.folder / "out", "wb") as out:
        assert headrace.start("scan", "u", "--lake", "lake", "--format", "parquet", stdout=out).wait() == 0
    headrace.load("out")
    assert (headrace.columns(), headrace.rows()) == (headrace.columns("u"), headrace.rows("u"))


def test_a_duration_that_no_interval_holds_names_a_way_that_keeps_it(headrace):
    name = parquet(headrace, "a", {"d": [timedelta(microseconds=1_500_001), timedelta(minutes=-5)]})
    assert "-o types=" in headrace.fails("load", name, *TO_LAKE)
    headrace.load(name, "-o", "types=d VARCHAR")
    assert headrace.rows() == [["00:00:01.500001"], ["-00:05:00"]]


@pytest.mark.parametrize(
    "frequency", ["D", "B", "W", "W-WED", "M", "Q", "Q-MAR", "Y", "Y-JUN", "h", "min", "s", "ms"]
)
def test_a_period_of_pandas_is_its_start(headrace, frequency):
    periods = pd.PeriodIndex([pd.Period(day, frequency) for day in ("1931-05-13 10:20:30", "2026-12-31")])
    headrace.load(parquet(headrace, "a", pa.Table.from_pandas(pd.DataFrame({"p": periods}))))
    assert [pd.Timestamp(row[0]) for row in headrace.rows()] == list(periods.start_time)


def test_an_unnamed_index_of_pandas_is_kept_if_it_holds_data(headrace):
    filtered = pd.DataFrame({"v": [1, 2, 3]}, index=[0, 1, 5])
    headrace.load(parquet(headrace, "a", pa.Table.from_pandas(filtered)))
    assert headrace.columns() == "v BIGINT"
    dated = pd.DataFrame({"v": [1]}, index=[date(2026, 1, 2)])
    headrace.load(parquet(headrace, "b", pa.Table.from_pandas(dated)), table="u")
    assert (headrace.columns("u"), headrace.rows("u")) == ("v BIGINT, index DATE", [["1", "2026-01-02"]])
