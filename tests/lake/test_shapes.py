"""Wide tables, nested ones, many tables and long histories take no more than their share."""

import random
import re
import urllib.request

import headrace as hr
import pyarrow as pa
import pytest
from scenes import data_files, lines, numbers, wait_until

pytestmark = pytest.mark.catalogs("sqlite")
LAKE = ("--lake", "lake")


@pytest.fixture
def lake(headrace):
    with hr.Lake(headrace.folder / "lake", create_if_missing=True) as opened:
        yield opened


@pytest.fixture
def client(lake):
    with hr.Client(lake=lake) as connected:
        yield connected


def test_a_wide_table_is_scanned_in_long_batches(lake, client):
    rows = pa.table({f"c{i}": range(i, i + 1000) for i in range(2000)})
    client.load(rows, "t")
    batches = list(pa.RecordBatchReader.from_stream(lake.scan("t")))
    assert len(batches) <= 6
    assert pa.Table.from_batches(batches).equals(rows)


def test_small_loads_of_wide_and_of_nested_rows_make_no_files(headrace, lake, client, read_lake):
    wide = pa.table({f"c{i}": [i, None] for i in range(1990)})
    odd = ["", "NULL", " a, b ", 'it\'s \\ "q"', "(", "é\n", None]
    nested = pa.Table.from_pylist(
        [{"user": {"name": text, "tags": [odd, [], None]}, "n": [1.5, None]} for text in odd] + [{}]
    )
    for name, rows in (("wide", wide), ("nested", nested)):
        for row in range(rows.num_rows):
            client.load_small(rows.slice(row, 1), name)
        assert lake.describe_table(name).inlined_rows == rows.num_rows
        assert pa.table(lake.scan(name)).to_pylist() == rows.to_pylist()
    assert data_files(headrace.folder / "lake") == []
    assert read_lake("--check", "--strict") == "ok\n"
    lake.flush("nested")
    assert pa.table(lake.scan("nested")).to_pylist() == nested.to_pylist()


@pytest.mark.parametrize("key", [None, "id"])
@pytest.mark.parametrize("auto_compact", [True, False])
def test_inlined_rows_stay_bounded_without_a_server(headrace, lake, key, auto_compact):
    lake.create_table("t", "id BIGINT, text VARCHAR", key=key, options={"auto_compact": auto_compact})
    dice = random.Random(1)
    for number in range(40):
        with hr.Client(lake=lake) as client:
            client.load(pa.table({"id": [number], "text": [dice.randbytes(500_000).hex()]}), "t")
        assert lake.describe_table("t").inlined_rows <= 18
    assert sorted(pa.table(lake.scan("t"))["id"].to_pylist()) == list(range(40))
    assert (headrace.folder / "lake/catalog.sqlite").stat().st_size < 24 * 2**20


def test_a_few_large_rows_go_to_a_file(lake, client):
    client.load(pa.table({"text": ["x" * 3_000_000] * 2}), "t")
    assert (lake.describe_table("t").inlined_rows, lake.describe_table("t").files) == (0, 1)


def test_small_upserts_do_not_write_all_the_earlier_deletes_again(headrace, lake, client, read_lake):
    lake.create_table("t", "id BIGINT, v BIGINT", key="id")

    def upsert(ids, value):
        return client.load(pa.table({"id": ids, "v": [value] * len(ids)}), "t").snapshot

    upsert(range(200_000), 0)
    upsert(range(0, 200_000, 2), 1)
    before = len(data_files(headrace.folder / "lake"))
    snapshots = [upsert(range(2 * first + 1, 200_000, 200), 2) for first in range(12)]
    # Each adds a data file. Every second brings the inlined deletes to a 64th of those in the delete file.
    assert len(data_files(headrace.folder / "lake")) - before == 12 + 6
    for count, snapshot in enumerate(snapshots, 1):
        values = pa.table(lake.scan("t", snapshot=snapshot))["v"].to_pylist()
        assert (len(values), values.count(2)) == (200_000, 1000 * count)
    assert read_lake("--check", "--strict") == "ok\n"


@pytest.mark.catalogs("sqlite", "postgres")
def test_history_that_outweighs_the_live_data_is_reported_and_kept(headrace):
    def shown():
        return headrace.run("table", "show", "t", *LAKE).stdout

    headrace.load(numbers(headrace, 0, 1000))
    assert "history" not in shown()
    for _ in range(2):
        headrace.load(numbers(headrace, 0, 1000), "--replace")
    assert re.search(r"\nhistory +\d+ \w+, more than the live data; `headrace expire", shown())

    server = headrace.serve("--http", "127.0.0.1:0")
    address = server.stdout.readline().split()[-1].decode()
    wait_until(lambda: 'table "t" keeps' in (headrace.folder / "serve.log").read_text())
    metrics = fetch(f"http://{address}/metrics")
    live = int(re.search(r"\nheadrace_live_bytes (\d+)", metrics)[1])
    assert f"\nheadrace_history_bytes {2 * live}\n" in metrics
    assert "\nheadrace_tables_with_more_history_than_data 1\n" in metrics
    first = headrace.run("scan", "t", *LAKE, "--snapshot", 1, "--format", "csv").stdout
    assert first == "n\n" + lines(0, 1000)

    headrace.run("expire", *LAKE, "--retain", "0")
    assert "history" not in shown()


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read().decode()
