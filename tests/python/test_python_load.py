"""`headrace.load` of tables and files, and reading them back."""

import gc
import gzip
import os
import weakref
from dataclasses import astuple
from datetime import date

import duckdb
import headrace as hr
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = pa.table({"n": range(5000), "text": [None if n % 7 == 0 else f"row é{n}" for n in range(5000)]})
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def read(lake, table="t", **options):
    return pa.table(lake.scan(table, **options)).to_pydict()


SOURCES = {
    "table": lambda: ROWS,
    "batch": lambda: ROWS.to_batches()[0],
    "reader": lambda: ROWS.to_reader(max_chunksize=100),
    "pandas": lambda: ROWS.to_pandas(),
    "polars": lambda: pl.from_arrow(ROWS),
    "duckdb": lambda: duckdb.connect(config=OFFLINE).from_arrow(ROWS),
    "mixed": lambda: iter([ROWS[:9], pl.from_arrow(ROWS[9:50]), ROWS[50:].to_pandas()[["text", "n"]]]),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_kind_of_table_loads_in_order(source, lake, client):
    receipt = client.load(SOURCES[source](), "t")
    assert (receipt.rows, receipt.duplicate, receipt.durable, receipt.visible) == (5000, False, True, True)
    assert receipt.snapshot == lake.list_snapshots()[-1].id
    assert read(lake) == ROWS.to_pydict()


@pytest.mark.parametrize("rows", [65, 96, 1000])
def test_flat_batches_of_every_width_and_offset_arrive_unchanged(rows):
    numbers = pa.array([None if n % 5 == 0 else n % 100 for n in range(1000)])
    kinds = [pa.bool_(), pa.int8(), pa.float16(), pa.decimal128(22, 2), pa.string(), pa.large_string()]
    columns = {str(kind): numbers.cast(kind) for kind in kinds}
    table = pa.table(columns | {"full": range(1000), "empty": [b""] * 1000})
    received = []
    with hr.Server(received.extend, "127.0.0.1:0") as server:
        hr.load(table.to_reader(max_chunksize=rows), "t", server=server.address)
    assert pa.Table.from_batches(received) == table


def test_the_program_and_the_package_share_a_lake(headrace, tmp_path):
    hr.load(pa.table({"n": [1]}), "t", lake=tmp_path / "lake")
    hr.load(pa.table({"n": [2]}), "t", server=headrace.serve().address)
    headrace.load(headrace.write("a.csv", "n\n3\n"))
    assert headrace.rows() == [["1"], ["2"], ["3"]]
    assert pa.table(hr.scan("t", lake=tmp_path / "lake"))["n"].to_pylist() == [1, 2, 3]


def test_a_scan_is_one_snapshot_for_every_library(lake):
    hr.load(ROWS, "t", lake=lake)
    rows = lake.scan("t")
    hr.load(ROWS, "t", lake=lake)
    assert rows.schema.names == ["n", "text"]
    assert pl.DataFrame(rows).to_dict(as_series=False) == ROWS.to_pydict()
    assert pd.DataFrame.from_arrow(rows)["n"].tolist() == list(range(5000))
    assert duckdb.connect(config=OFFLINE).sql("SELECT count(text) FROM rows").fetchone() == (4285,)
    assert sum(batch.num_rows for batch in rows) == 5000
    assert hr.load(rows, "copy", lake=lake).rows == 5000
    assert read(lake, columns=["n"], where="n >= 4998", limit=3) == {"n": [4998, 4999, 4998]}


def test_a_pandas_index_of_integers_is_a_column_only_if_it_is_named(lake):
    frame = pd.DataFrame({"n": range(6)})
    hr.load(frame[frame.n.isin([0, 1, 4])], "filtered", lake=lake)
    hr.load(frame.rename_axis("place"), "named", lake=lake)
    assert read(lake, "filtered") == {"n": [0, 1, 4]}
    assert read(lake, "named") == {"place": list(range(6)), "n": list(range(6))}


@pytest.mark.parametrize("how", ["iterator", "reader", "load_small"])
def test_a_source_may_use_its_buffer_again(client, lake, how):
    def tables(buffer):
        for n in range(200):
            buffer[:] = n
            yield pa.record_batch({"n": buffer})

    source = tables(np.zeros(100, int))
    if how != "iterator":
        source = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), source)
    (client.load_small if how == "load_small" else client.load)(source, "t")
    assert read(lake)["n"] == [n for n in range(200) for _ in range(100)]


@pytest.mark.parametrize("wrap", [iter, lambda batches: (batch for batch in batches), ROWS.to_reader])
def test_a_retry_does_not_load_what_is_left_of_an_iterator(client, lake, wrap):
    source = wrap(100) if wrap == ROWS.to_reader else wrap(ROWS.to_batches(100))
    with pytest.raises(hr.NotFoundError):
        client.load(source, "t", label="l", create_if_missing=False)
    with pytest.raises(hr.RefusedError, match="from a new one"):
        client.load(source, "t", label="l")
    client.load(ROWS, "t", label="l")
    with pytest.raises(hr.RefusedError, match="from a new one"):  # Nothing shows that it had the same rows.
        client.load(source, "t", label="l")
    assert lake.count("t") == 5000


def test_no_load_takes_what_another_has_left_of_a_reader(client, lake):
    def failing():
        yield ROWS.to_batches()[0]
        raise ZeroDivisionError

    readers = [ROWS.to_reader(100), ROWS.to_reader(100)]
    with pytest.raises(hr.FailedError):
        client.load([ROWS, *readers, pa.RecordBatchReader.from_batches(ROWS.schema, failing())], "t")
    for retry in (readers, [ROWS, readers[1]]):
        with pytest.raises(hr.RefusedError, match="from a new one"):
            client.load(retry, "t")
    with pytest.raises(hr.RefusedError, match="from a new one"), client.stream("t", ROWS.schema) as stream:
        stream.append(readers[0])
    assert lake.list_tables() == []

    reader = ROWS.to_reader(100)
    for duplicate in (False, True):
        with client.stream("t", ROWS.schema, label="l") as stream:
            stream.append(reader)
        assert stream.receipt.duplicate == duplicate
    assert client.load([reader], "t", label="l").duplicate
    with pytest.raises(hr.RefusedError, match="from a new one"):
        client.load(reader, "t", replace=True)
    assert lake.count("t") == 5000


def test_every_iterator_that_has_lost_a_table_is_remembered_while_it_lives(client, lake):
    client.load(ROWS, "t", label="l", fingerprint="a")
    sources = [map(pa.table, ROWS.to_batches(1000)) for _ in range(20)] + [(piece for piece in [ROWS, ROWS])]
    for source in sources:
        assert client.load(source, "t", label="l", fingerprint="a").duplicate
    for source in sources:
        with pytest.raises(hr.RefusedError, match="from a new one"):
            client.load(source, "t")
    with pytest.raises(hr.RefusedError, match="from a new one"):
        client.load(sources[0], "t", label="l", fingerprint="b")
    assert lake.count("t") == 5000

    held = weakref.ref(piece := ROWS.slice(1))
    client.load(iter([ROWS, piece]), "t", label="l", fingerprint="a")
    del piece
    client.load(ROWS, "t", label="l", fingerprint="a")
    gc.collect()
    assert held() is None


def test_ignoring_new_columns_makes_neither_empty_rows_nor_upserts_of_deletes(client, lake, tmp_path):
    lake.create_table("t", "n BIGINT")
    (path := tmp_path / "a.jsonl").write_text('{"data": {"n": 1}}\n')
    with pytest.raises(hr.RefusedError, match="no key that names a column"):
        client.load(path, "t", on_new_column="ignore")
    lake.create_table("keyed", "n BIGINT", key="n")
    with pytest.raises(hr.RefusedError, match="name it __op"):
        client.load(pa.table({"n": [1], "__DORIS_DELETE_SIGN__": [1]}), "keyed", on_new_column="ignore")


def test_files_are_not_loaded_under_a_label_that_is_only_prepared(client, lake, tmp_path):
    (path := tmp_path / "a.csv").write_text("n\n1\n")
    with client.stream("t", "n BIGINT", label="l") as stream:
        stream.prepare()
    with pytest.raises(hr.Error, match="belongs to a prepared load"):
        client.load(path, "t", label="l")
    client.abort_prepared("t", "l")
    assert not client.load(path, "t", label="l").duplicate
    assert lake.count("t") == 1


def test_a_preview_treats_new_columns_as_the_load_would(lake, tmp_path):
    lake.create_table("t", "n BIGINT")
    (path := tmp_path / "a.jsonl").write_text('{"n": 1, "new": 2}\n')
    with pytest.raises(hr.RefusedError, match='no column "new"'):
        hr.preview(path, "t", lake=lake)
    assert hr.preview(path, "t", lake=lake, on_new_column="ignore").first_rows.schema.names == ["n"]
    assert hr.preview(path, "t", lake=lake, on_new_column="add").first_rows.schema.names == ["n", "new"]


def test_with_a_fingerprint_a_repeat_does_not_read_its_source(lake):
    def unread():
        raise AssertionError
        yield

    first = hr.load(ROWS, "t", lake=lake, label="once", fingerprint="f")
    again = hr.load(
        pa.RecordBatchReader.from_batches(ROWS.schema, unread()),
        "t",
        lake=lake,
        label="once",
        fingerprint="f",
    )
    assert (again.duplicate, again.rows, again.snapshot) == (True, 5000, first.snapshot)
    assert lake.count("t") == 5000


def test_a_source_that_fails_loads_nothing(lake):
    def failing():
        yield ROWS.to_batches()[0]
        raise ZeroDivisionError("the source broke")

    with pytest.raises(ZeroDivisionError):
        hr.load(failing(), "t", lake=lake, label="l")
    with pytest.raises(hr.FailedError, match="the source broke"):
        hr.load(pa.RecordBatchReader.from_batches(ROWS.schema, failing()), "t", lake=lake, label="l")
    assert lake.list_tables() == []


@pytest.mark.parametrize(
    ("data", "table", "options", "text"),
    [
        ("t", ROWS, {}, "table must be a name, not Table"),
        (ROWS, "t", {"label": 5}, "label must be text"),
        (ROWS, "t", {"position": ("p", None, "1")}, "PositionMove"),
        (ROWS, "t", {"memory": "1GB"}, "memory must be a number"),
    ],
)
def test_a_wrong_call_says_only_what_is_wrong_and_makes_no_lake(tmp_path, data, table, options, text):
    with pytest.raises(TypeError, match=text) as error:
        hr.load(data, table, lake=tmp_path / "lake", **options)
    assert not hasattr(error.value, "__notes__") and not (tmp_path / "lake").exists()


def test_a_refused_load_into_a_lake_is_raised_and_not_also_warned_of(lake, caplog):
    hr.load(pa.table({"n": [1]}), "t", lake=lake, memory=64 << 20, compression="lz4", timeout=60)
    caplog.set_level("INFO", "headrace")
    # The log reaches Python during a later call.
    while not (logged := [record for record in caplog.records if "wrong-type" in record.message]):
        with pytest.raises(hr.RefusedError):
            hr.load(pa.table({"n": ["one"]}), "t", lake=lake, label="wrong-type")
    assert logged[0].levelname == "INFO"


def test_options_of_a_load(lake):
    one, wider = pa.table({"n": [1]}), pa.table({"n": [2], "more": ["x"]})
    with pytest.raises(hr.NotFoundError):
        hr.load(one, "t", lake=lake, create_if_missing=False)
    assert hr.load(one[:0], "t", lake=lake).rows == 0
    hr.load(one, "t", lake=lake)
    with pytest.raises(hr.RefusedError, match='no column "more"'):
        hr.load(wider, "t", lake=lake)
    hr.load(wider, "t", lake=lake, on_new_column="add", replace=True)
    assert read(lake) == wider.to_pydict()


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        ({"n": [1]}, {}, TypeError, "not dict"),
        ([(1, 2)], {}, TypeError, "not tuple"),
        ({"a.csv"}, {}, TypeError, "no order"),
        ([], {}, hr.RefusedError, "nothing to load"),
        ("missing.csv", {}, FileNotFoundError, "missing.csv"),
        (pa.array([1]), {}, hr.RefusedError, "struct"),
        (ROWS, {"lable": "x"}, TypeError, "lable"),
        (ROWS, {"label": ""}, hr.RefusedError, "label is empty"),
        (ROWS, {"delimiter": ";"}, TypeError, "option for files"),
        (ROWS, {"on_new_column": "keep"}, hr.RefusedError, "'fail', 'ignore', 'add'"),
        (ROWS, {"server": "127.0.0.1:1"}, TypeError, "either server or lake"),
    ],
)
def test_a_wrong_call_says_why_and_makes_no_lake(data, options, error, message, tmp_path):
    with pytest.raises(error, match=message):
        hr.load(data, "t", lake=tmp_path / "new", **options)
    assert not (tmp_path / "new").exists()


def test_a_value_of_the_wrong_type_is_named(client):
    with pytest.raises(TypeError, match="label must be text, not 7"):
        client.load(ROWS, "t", label=7)
    with pytest.raises(TypeError, match="replace must be True or False, not str"):
        client.load(ROWS, "t", replace="no")


def test_files_are_detected_as_by_the_program(lake, tmp_path):
    odd_name = tmp_path / os.fsdecode(b"caf\xe9.csv.gz")
    odd_name.write_bytes(gzip.compress("Name;Price;Day\r\nCafé;1.234,50;25.12.2026\r\n".encode("utf-16")))
    pq.write_table(pa.table({"day": [date(2027, 1, 1)], "name": ["b"], "price": [2.0]}), tmp_path / "b")
    preview = hr.preview(odd_name)
    assert (preview.rows, preview.bad_rows) == (1, 0) and "UTF-16" in preview.format
    assert preview.first_rows.schema.types == [pa.string(), pa.float64(), pa.date32()]
    hr.load(odd_name, "t", lake=lake, label="first")
    hr.load([str(tmp_path / "b"), tmp_path / "b"], "t", lake=lake)
    assert read(lake) == {
        "Name": ["Café", "b", "b"],
        "Price": [1234.5, 2, 2],
        "Day": [date(2026, 12, 25), date(2027, 1, 1), date(2027, 1, 1)],
    }
    with pytest.raises(hr.RefusedError, match="different data"):
        hr.load(tmp_path / "b", "t", lake=lake, label="first")


def test_a_doubt_names_the_option_that_settles_it(client, lake, tmp_path):
    (path := tmp_path / "a.txt").write_text("title\n03/04/2025|-\n")
    options = {"skip": 1, "header": False, "delimiter": "|", "null": "-", "columns": ["day", "note"]}
    with pytest.raises(hr.RefusedError, match="date_format") as refusal:
        client.load(path, "t", **options)
    assert "keyword argument" in refusal.value.__notes__[0]
    client.load(path, "t", date_format="%d/%m/%Y", **options)
    assert read(lake) == {"day": [date(2025, 4, 3)], "note": [None]}


def test_bad_rows(client, lake, tmp_path):
    lake.create_table("t", "n INTEGER")
    (path := tmp_path / "a.csv").write_text("n\n1\nx\n2\n1.5\n")
    with pytest.raises(hr.RefusedError, match='line 3, column "n": "x"'):
        client.load(path, "t")
    rejects = []
    with pytest.raises(hr.RefusedError, match="limit of 1"):
        client.load(path, "t", max_bad_rows=1, rejects=rejects)
    assert [row.value for row in rejects] == ["x"]

    assert hr.preview(path).bad_rows == 0
    preview = hr.preview(path, "t", lake=lake, max_bad_rows=9)
    assert (preview.bad_rows, pa.table(preview.first_rows).to_pydict()) == (2, {"n": [1, 2]})
    assert lake.count("t") == 0

    rejects = []
    assert client.load(path, "t", rejects=rejects).bad_rows == 2
    assert [astuple(row)[:4] for row in rejects] == [(str(path), 3, "n", "x"), (str(path), 5, "n", "1.5")]
    assert read(lake) == {"n": [1, 2]}


def test_a_load_that_starts_again_rejects_each_row_once(lake, tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b\n1,2\n1,2,3\n" + "1,2\n" * 3_000_000 + "1,2.5\n")
    rejects = []
    assert hr.load(path, "t", lake=lake, rejects=rejects).rows == 3_000_002
    assert [row.line for row in rejects] == [3]


def test_tables_and_upkeep(lake, client):
    lake.create_table("t", pa.schema([("n", pa.int32()), ("old", pa.string())]), sorted_by="n DESC")
    with pytest.raises(hr.AlreadyExistsError):
        lake.create_table("t", "n INTEGER")
    options = {"sort_on_insert": False}
    lake.alter_table(
        "t", rename_columns={"old": "new"}, widen_columns="n BIGINT", add_columns="x DATE", options=options
    )
    lake.alter_table("t", drop_columns="x")
    for n in range(3):
        client.load_small(pa.table({"n": [n]}), "t")
    info = lake.describe_table("t")
    assert [*map(astuple, info.columns)] == [("n", "BIGINT", True, None), ("new", "VARCHAR", True, None)]
    assert (info.inlined_rows, info.files, info.options["sort_on_insert"]) == (3, 0, "false")
    assert client.describe("t").types == [pa.int64(), pa.string()]
    assert lake.flush("t").rows_flushed == 3
    client.load(pa.table({"n": range(3, 1000)}), "t")
    assert lake.compact("t").files_replaced == 2
    assert read(lake)["n"] == list(range(999, -1, -1))
    assert lake.count("t", snapshot=info.snapshot, where="n > 0") == 2
    assert lake.expire(retain=0, keep_files=0).files_deleted == 2
    assert lake.check() == [] and "ducklake" in lake.attach_statement
    lake.drop_table("t")
    with pytest.raises(hr.NotFoundError, match='"t"'):
        lake.scan("t")


def test_a_missing_lake_is_made_only_for_a_load(tmp_path):
    with pytest.raises(hr.NotFoundError):
        hr.scan("t", lake=tmp_path / "typo")
    (path := tmp_path / "a.csv").write_text("n\n")
    assert hr.preview(path, "t", lake=tmp_path / "typo").rows == 0
    assert not (tmp_path / "typo").exists()
