"""What a notebook needs: dicts in, frames out, progress, and small loads that can be awaited."""

import asyncio
import os
import pty
import subprocess
import sys
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import headrace as hr
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest


def test_dicts_keep_their_values_and_a_key_may_first_come_in_any_row(lake):
    full = {
        "id": 2**62 + 1,
        "text": "2026-01-01",
        'a "b", c': "007",
        "real": 1.0,
        "price": Decimal("1.000000000001"),
        "bytes": b"\0\xff\\x41",
        "uuid": uuid.UUID(int=7),
        "day": date(2026, 1, 2),
        "clock": time(3, 4, 5, 6),
        "local": datetime(2026, 1, 2, 3, 4, 5, 6),
        "instant": datetime(2026, 1, 2, tzinfo=UTC),
        "nested": {"tags": ["é", None]},
    }
    rows = [{"id": np.int64(1)}, full | {"wait": timedelta(days=2, milliseconds=5)}]
    assert hr.load(rows, "t", lake=lake, label="x").rows == 2
    assert hr.load(iter(rows), "t", lake=lake, label="x").duplicate
    assert lake.scan("t").to_arrow().to_pylist() == [
        dict.fromkeys([*full, "wait"]) | {"id": 1},
        full | {"wait": pa.MonthDayNano([0, 2, 5_000_000])},
    ]
    assert lake.history("t")[0].source == "Python dicts"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"n": 1}, {"n": "x"}], 'row 2, column "n": "x" is not a BIGINT'),
        ([{"n": 1}, {"n": object()}], "row 2: a value of type object"),
        ([{"n": [b"x"]}], "row 1: a value of type bytes"),
        ([{"n": b"x"}, {"n": 1}], "both bytes and other values"),
        ([{1: 1}], "must be text"),
        ([{"other": 1}], 'no column "other"'),
    ],
)
def test_a_bad_dict_is_named_and_nothing_is_loaded(lake, rows, message):
    lake.create_table("t", "n BIGINT")
    with pytest.raises(hr.RefusedError, match=message):
        hr.load(rows, "t", lake=lake)
    assert lake.count("t") == 0


def test_a_dict_that_lacks_a_key_does_not_silently_empty_a_stored_value(lake):
    hr.load([{"id": 1, "name": "Ann", "score": 1}], "t", lake=lake, key="id")
    changes = [{"id": 2, "name": "Bob", "score": 2}, {"id": 1, "score": 7}]
    with pytest.raises(hr.RefusedError, match="missing-columns"):
        hr.load(changes, "t", lake=lake)
    hr.load(changes, "t", lake=lake, missing_columns="keep")
    assert lake.scan("t", where="id = 1").to_arrow().to_pylist() == [{"id": 1, "name": "Ann", "score": 7}]


def test_a_series_is_refused_with_the_way_to_load_it(lake):
    with pytest.raises(hr.RefusedError, match="to_frame"):
        hr.load(pd.Series([1.5], name="total"), "t", lake=lake)


def test_a_scan_becomes_a_frame_without_rounding_large_integers(lake):
    table = pa.table(
        {"n": [2**62 + 1, None], "u": pa.array([None, 2**64 - 1], pa.uint64()), "text": ["a", None]}
    )
    hr.load(table, "t", lake=lake)
    rows = lake.scan("t")
    assert rows.to_arrow() == table
    assert rows.to_polars().to_dicts() == table.to_pylist()
    frame = rows.to_pandas()
    assert (frame["n"].dtype, frame["n"][0], frame["u"][1]) == ("Int64", 2**62 + 1, 2**64 - 1)
    assert list(lake.scan("t", limit=0).to_pandas().columns) == ["n", "u", "text"]


@pytest.mark.parametrize("data", [pa.table({"n": range(1234)}), [{"n": n} for n in range(1234)]])
def test_progress_is_shown_if_it_is_asked_for_and_then_erased(lake, capsys, data):
    hr.load(data, "t", lake=lake)
    assert capsys.readouterr() == ("", "")
    hr.load(data, "t", lake=lake, progress=True)
    *_, drawn, erased, rest = capsys.readouterr().err.split("\r")
    assert " rows " in drawn and (erased.strip(), rest) == ("", "")


@pytest.mark.parametrize(("option", "is_shown"), [("", True), ("progress=False", False)])
def test_progress_shows_by_itself_on_a_terminal(tmp_path, option, is_shown):
    program = f"""import headrace, pyarrow
headrace._progress._QUIET_SECONDS = 0
headrace.load(pyarrow.table({{"n": range(1234)}}), "t", lake="lake", {option})
print("done", file=__import__("sys").stderr)"""
    ours, theirs = pty.openpty()
    with open(ours, "rb") as screen, open(theirs, "wb") as terminal:
        variables = os.environ | {"TERM": "xterm"}
        subprocess.run(
            [sys.executable, "-c", program], cwd=tmp_path, stderr=terminal, env=variables, check=True
        )
        assert (b"1,234 rows" in screen.readline()) == is_shown


def test_awaited_loads_keep_their_order_and_their_own_errors(lake, client):
    lake.create_table("t", "n BIGINT")

    async def send():
        tables = [pa.table({"n": ["bad" if n == 7 else str(n)]}) for n in range(500)]
        return await asyncio.gather(
            *(client.load_small_async(each, "t") for each in tables), return_exceptions=True
        )

    results = asyncio.run(send())
    assert isinstance(results.pop(7), hr.RefusedError)
    assert len({receipt.snapshot for receipt in results}) < len(results)
    assert lake.scan("t").to_arrow()["n"].to_pylist() == [n for n in range(500) if n != 7]


def test_a_cancelled_wait_gives_its_label_and_the_process_can_exit_before_the_answer(script):
    process = script("""
        import asyncio, threading, pyarrow

        async def main(client):
            task = asyncio.create_task(client.load_small_async(pyarrow.table({"n": [1]}), "t"))
            await asyncio.to_thread(has_begun.wait)
            task.cancel()
            try:
                await task
            except asyncio.CancelledError as error:
                print(len(error.headrace_label))

        def store(load):
            has_begun.set()
            loop_has_closed.wait()
            pyarrow.table(load)

        has_begun, loop_has_closed = threading.Event(), threading.Event()
        server = hr.Server(store, "127.0.0.1:0")
        client = hr.Client(server.address)
        asyncio.run(main(client))
        loop_has_closed.set()
    """)
    output, errors = process.communicate()
    assert (process.returncode, int(output)) == (0, 32), errors
