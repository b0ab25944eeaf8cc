"""Runs each shape of work at its usual size and at ten times that, to show that cost follows the work.

A `shape_*` ratio is the CPU time for each cell or load at the usual size over that at ten times the size. One
means that the size makes no difference, and the target is 0.67. The run fails if a process goes over its
memory, an idle server takes 1% of a core, or history keeps more than 6 bytes for each byte upserted.
"""

import argparse
import http.client
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import headrace
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from loopback import output
from program import MEBIBYTE, Server, measure, serve

MEMORY = ("--memory", "64MB")
ALLOWANCE = (64 + 128) * MEBIBYTE  # As in memory.py: the budget, and the program itself.
ALLOWANCE_PER_COLUMN = 16 * 1024  # For the objects of Arrow and Parquet, which no budget counts.
CELLS = 20_000_000
IDLE_SECONDS = 6  # Ten times this takes in a round of expiry.
MOST_IDLE_SHARE = 0.01
MOST_HISTORY_PER_BYTE = 6

# The CPU seconds for each unit of work, by the name of the work.
Costs = dict[str, float]
broken_limits: list[str] = []


def check_limit(what: str, value: float, limit: float) -> None:
    print(f"  {what}: {value:.3g} (at most {limit:.3g})", flush=True)
    if value > limit:
        broken_limits.append(what)


def cpu_within_memory(what: str, columns: int, *arguments: object) -> float:
    usage = measure(*arguments)
    limit = ALLOWANCE + columns * ALLOWANCE_PER_COLUMN
    check_limit(f"{what} in {usage.seconds:.2f} s, MiB", usage.peak_bytes / MEBIBYTE, limit / MEBIBYTE)
    return usage.cpu_seconds


def check_rows(lake: Path, table: str, rows: int) -> None:
    if (found := int(output("headrace", "scan", table, "--lake", lake, "--count"))) != rows:
        sys.exit(f"{table} holds {found} rows, not {rows}")


def cpu_for_each(server: Server, count: int, work: Callable[[int], object]) -> float:
    work(count)  # The first one finds the table.
    before = server.cpu_seconds()
    for number in range(count):
        work(number)
    return (server.cpu_seconds() - before) / count


def wide_rows(columns: int, rows: int) -> pa.Table:
    """Integers, doubles and short strings in turn."""
    dice = np.random.default_rng(columns)
    words = pa.array([f"word {number}" for number in range(100)])
    makers = (pa.array, lambda values: pa.array(values / 8), lambda values: words.take(values % 100))
    return pa.table({f"c{i}": makers[i % 3](dice.integers(0, 100_000, rows)) for i in range(columns)})


def wide_tables(folder: Path, scale: int) -> Costs:
    """200 and 2,000 columns, with the same number of cells."""
    columns, lake = 200 * scale, folder / "lake"
    rows = wide_rows(columns, CELLS // columns)
    pq.write_table(rows, folder / "wide.parquet")
    pyarrow.csv.write_csv(rows, folder / "wide.csv")
    with headrace.Lake(lake, create_if_missing=True) as opened:
        opened.create_table("sorted", rows.schema, sorted_by="c0")
    costs = {}
    for table, file in (("csv", "wide.csv"), ("parquet", "wide.parquet"), ("sorted", "wide.csv")):
        usage = measure("load", folder / file, "--table", table, "--lake", lake)
        costs[f"load_{table}"] = usage.cpu_seconds / CELLS
        check_rows(lake, table, rows.num_rows)
    # Not Parquet, whose reader holds a page and a dictionary of each column, of the size that the file has.
    for table in ("csv", "sorted"):
        command = ("load", folder / "wide.csv", "--table", table, "--lake", lake, *MEMORY)
        costs[f"load_{table}_in_64MB"] = cpu_within_memory(f"load {table}", columns, *command) / CELLS
        check_rows(lake, table, 2 * rows.num_rows)
    for form in ("csv", "parquet"):
        usage = measure("scan", "parquet", "--lake", lake, "--format", form)
        costs[f"scan_{form}"] = usage.cpu_seconds / CELLS
    return costs


def wide_small_loads(folder: Path, scale: int) -> Costs:
    """One-row loads of 100 and 1,000 columns."""
    columns, loads = 100 * scale, 300
    rows = wide_rows(columns, loads + 1)
    with serve(folder / "lake") as server, headrace.Client(server.native) as client:
        cpu = cpu_for_each(server, loads, lambda number: client.load_small(rows.slice(number, 1), "t"))
    check_rows(folder / "lake", "t", loads + 1)
    print(f"  {len(list(folder.rglob('*.parquet')))} files")
    return {"load": cpu / columns}


def nested_small_loads(folder: Path, scale: int) -> Costs:
    """300 and 3,000 one-row loads with a struct and a list."""
    loads = 300 * scale
    with serve(folder / "lake") as server, headrace.Client(server.native) as client:

        def load(number: int) -> None:
            row = {"id": number, "user": {"name": f"user {number}", "age": number % 90}, "tags": ["a", "b"]}
            client.load_small(pa.Table.from_pylist([row]), "t")

        cpu = cpu_for_each(server, loads, load)
    check_rows(folder / "lake", "t", loads + 1)
    print(f"  {len(list(folder.rglob('*.parquet')))} files")
    return {"load": cpu}


def json_keys(folder: Path, scale: int) -> Costs:
    """5,000 rows that each have one of 500, or of 5,000, keys."""
    keys, rows = 500 * scale, 5000
    lines = (json.dumps({"id": row, f"property_number_{row % keys}": row}) + "\n" for row in range(rows))
    (folder / "keys.json").write_text("".join(lines))
    command = ("load", folder / "keys.json", "--table", "t", "--lake", folder / "lake", *MEMORY)
    cpu = cpu_within_memory("load", keys, *command)
    check_rows(folder / "lake", "t", rows)
    return {"load": cpu / (rows * keys)}


def idle_share(server: Server, seconds: float) -> float:
    before = server.cpu_seconds()
    time.sleep(seconds)
    return (server.cpu_seconds() - before) / seconds


def many_tables(folder: Path, scale: int) -> Costs:
    """200 and 2,000 tables, each with a file, and with a row that was inlined and has been flushed."""
    tables, lake = 200 * scale, folder / "lake"
    few, many = pa.table({"n": [1]}), pa.table({"n": range(1000)})
    with serve(lake) as server, headrace.Client(server.native) as client:
        for number in range(tables):
            client.load_small(many, f"t{number}")
            client.load_small(few, f"t{number}")
    with headrace.Lake(lake) as opened:
        for number in range(tables):
            opened.flush(f"t{number}")
    with serve(lake, http=True) as server, headrace.Client(server.native) as client:
        while idle_share(server, 1) > 0.05:  # It looks at every table once.
            pass
        check_limit("idle share of a core", idle_share(server, IDLE_SECONDS * scale), MOST_IDLE_SHARE)
        connection = http.client.HTTPConnection(server.http)

        def put(number: int) -> None:
            connection.request("PUT", "/api/main/t0/_stream_load", b"1\n", {"label": f"load-{number}"})
            if (answer := json.load(connection.getresponse()))["Status"] != "Success":
                sys.exit(answer["Message"])

        return {
            "labelled_load": cpu_for_each(server, 2000, put),
            "create": cpu_for_each(server, 50, lambda number: client.load_small(many, f"new{number}")),
            "first_inlined": cpu_for_each(server, 50, lambda number: client.load_small(few, f"new{number}")),
        }


def sales(keys: np.ndarray, dice: np.random.Generator) -> pa.Table:
    count = len(keys)
    return pa.table({"id": keys, "customer": dice.integers(0, 10**6, count), "amount": dice.random(count)})


def stored_bytes(lake: Path) -> int:
    return sum(path.stat().st_size for path in lake.rglob("*") if path.is_file() and "-wal" not in path.name)


def upserts(folder: Path, scale: int) -> Costs:
    """Upserts of 1,000 keys into 1 and 10 million rows, of which a tenth have been updated."""
    rows, loads, lake = 1_000_000 * scale, 300, folder / "lake"
    dice = np.random.default_rng(rows)
    with headrace.Lake(lake, create_if_missing=True) as opened:
        opened.create_table("t", "id BIGINT, customer BIGINT, amount DOUBLE", key="id")
    with serve(lake) as server, headrace.Client(server.native) as client:
        client.load(sales(np.arange(rows), dice), "t")
        client.load(sales(dice.choice(rows, rows // 10, replace=False), dice), "t")
        output("headrace", "expire", "--lake", lake, "--keep-files", "0")
        batches = [sales(dice.choice(rows, 1000, replace=False), dice) for _ in range(loads + 1)]
        before = stored_bytes(lake)
        cpu = cpu_for_each(server, loads, lambda number: client.load_small(batches[number], "t"))
    upserted = sum(batch.nbytes for batch in batches)
    print(f"  bytes on disk for each byte upserted: {(stored_bytes(lake) - before) / upserted:.3g}")
    # This expires no snapshot. It only removes the replaced files that stay for an hour, for their readers.
    output("headrace", "expire", "--lake", lake, "--keep-files", "0")
    check_limit("of which history keeps", (stored_bytes(lake) - before) / upserted, MOST_HISTORY_PER_BYTE)
    check_rows(lake, "t", rows)
    return {"load": cpu}


SHAPES = {
    shape.__name__: shape
    for shape in (wide_tables, wide_small_loads, nested_small_loads, json_keys, many_tables, upserts)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, action="append", help="default: all")
    parser.add_argument("--keep", type=Path, help="leave the files and lakes in this new folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="headrace-bench-") as scratch:
        for name in arguments.shape or SHAPES:
            costs = []
            for scale in (1, 10):
                print(f"{name}, {scale} times the usual size", flush=True)
                folder = Path(arguments.keep or scratch, f"{name}-{scale}")
                folder.mkdir(parents=True)
                costs.append(SHAPES[name](folder, scale))
                if not arguments.keep:
                    shutil.rmtree(folder)
            for work, usual in costs[0].items():
                print(
                    f"{work}: {usual * 1e6:.4g} and {costs[1][work] * 1e6:.4g} microseconds of CPU for each"
                )
                print(f"ratio shape_{name}_{work} {usual / costs[1][work]:.2f}", flush=True)
    if broken_limits:
        sys.exit("over its limit: " + "; ".join(broken_limits))


if __name__ == "__main__":
    main()
