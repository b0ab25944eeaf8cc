"""The same text is the same value, whether it comes in CSV, as an Arrow string or in a filter."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def routes(headrace, type_, text):
    """Creates the table, and returns two files that hold the text."""
    headrace.run("table", "create", "t", "--lake", "lake", "--columns", f"v {type_}")
    pq.write_table(pa.table({"v": [text]}), headrace.folder / "in.parquet")
    return headrace.write("in.csv", f'v\n"{text}"\n'), "in.parquet"


@pytest.mark.parametrize(
    ("type_", "text", "value"),
    [
        ("TIMESTAMP", "infinity", "infinity"),
        ("DATE", "-infinity", "-infinity"),
        ("TIMESTAMPTZ", "25 Dec 2026 9:30 PM UTC", "2026-12-25 21:30:00+00"),
        ("INTERVAL", "2 weeks", "14 days"),
        ("BOOLEAN", "yes", "true"),
    ],
)
def test_every_route_takes_the_same_text(headrace, type_, text, value):
    for name in routes(headrace, type_, text):
        headrace.load(name)
    found = headrace.run("scan", "t", "--lake", "lake", "--format", "csv", "--where", f"v = '{text}'")
    assert found.stdout.splitlines() == ["v", value, value]


def test_no_route_drops_the_zone_of_a_timestamp(headrace):
    text = "2026-01-01 12:00:00+02:00"
    for name in routes(headrace, "TIMESTAMP", text):
        assert "with no zone" in headrace.fails("load", name, "--table", "t", "--lake", "lake")
    assert "with no zone" in headrace.fails("scan", "t", "--lake", "lake", "--where", f"v = '{text}'")
