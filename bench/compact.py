"""Times `headrace compact` of a sorted table against DuckDB and Polars sorting the same files.

All use every core, sort in memory and write snappy. Our time is that of the whole process, which also writes
each row's id and snapshot, syncs and commits; a peer's is that of its statement alone. A ratio is the
quicker peer's time over ours in the same round, so higher is better.
"""

import argparse
import os
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import polars as pl
from load import CORES, ROWS, connect, literal
from program import MEBIBYTE, measure

ORDER = "customer, placed"
COLUMNS = (
    "id BIGINT, customer BIGINT, amount DOUBLE, placed TIMESTAMP, "
    "country VARCHAR, session VARCHAR, note VARCHAR"
)


def headrace(*arguments: object) -> str:
    result = subprocess.run(["headrace", *map(str, arguments)], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return result.stderr.strip()


def files_of(lake: Path) -> list[Path]:
    with closing(sqlite3.connect(lake / "catalog.sqlite")) as catalog:
        rows = catalog.execute(
            "SELECT path FROM ducklake_data_file WHERE end_snapshot IS NULL ORDER BY data_file_id"
        )
        return [lake / "data/main/orders" / path for (path,) in rows]


def source(files: list[Path]) -> str:
    return f"read_parquet([{', '.join(map(literal, files))}])"


def fill_lakes(scratch: Path, rows: int, files: int) -> None:
    """Loads each part on its own, into a lake that sorts it and one that does not."""
    for name, sorts in (("sort", "false"), ("merge", "true")):
        options = ("--columns", COLUMNS, "--sorted-by", ORDER, "--set", f"sort_on_insert={sorts}")
        headrace("table", "create", "orders", "--lake", scratch / name, *options)
    part = scratch / "part.parquet"
    with connect() as database:
        database.execute(f"CREATE TABLE orders AS {ROWS}", {"rows": rows})
        for number in range(files):
            ids = f"id >= {rows * number // files} AND id < {rows * (number + 1) // files}"
            database.execute(f"COPY (FROM orders WHERE {ids}) TO {literal(part)} (COMPRESSION uncompressed)")
            for name in ("sort", "merge"):
                headrace("load", part, "--table", "orders", "--lake", scratch / name)


def fresh_copy(lake: Path) -> Path:
    copy = lake.with_name("work")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(lake, copy, ignore=shutil.ignore_patterns("data"))
    shutil.copytree(lake / "data", copy / "data", copy_function=os.link)
    os.sync()  # So that no run pays for writing back the files of the one before.
    return copy


def time_duckdb(files: list[Path], target: Path) -> float:
    target.unlink(missing_ok=True)
    os.sync()
    with connect() as database:
        start = time.perf_counter()
        database.execute(
            f"COPY (FROM {source(files)} ORDER BY {ORDER}) TO {literal(target)} (COMPRESSION snappy)"
        )
        return time.perf_counter() - start


def time_polars(files: list[Path], target: Path) -> float:
    os.sync()
    start = time.perf_counter()
    pl.scan_parquet(files).sort(ORDER.split(", ")).sink_parquet(target, compression="snappy")
    seconds = time.perf_counter() - start
    target.unlink()
    return seconds


def verify(lake: Path, peer: Path) -> None:
    ours = f"(SELECT {re.sub(' [A-Z]+', '', COLUMNS)} FROM {source(files_of(lake))})"
    with connect() as database:
        differing = database.sql(
            f"SELECT count(*) FROM {ours} a POSITIONAL JOIN {source([peer])} b WHERE a IS DISTINCT FROM b"
        )
        if differing.fetchall() != [(0,)]:
            sys.exit("the rows, or their order, differ from DuckDB's")


def compare(lake: Path, peer: Path, rounds: int) -> None:
    times = []
    for _ in range(rounds):
        peers = time_polars(files_of(lake), peer), time_duckdb(files_of(lake), peer)
        work = fresh_copy(lake)
        start = time.perf_counter()
        said = headrace("compact", "orders", "--lake", work, "--memory", "4GB")
        times.append((*peers, time.perf_counter() - start))
    verify(work, peer)
    polars, duckdb, ours = map(statistics.median, zip(*times, strict=True))
    print(f"{lake.name}: {ours:.2f} s; {said}")
    size = peer.stat().st_size / MEBIBYTE
    print(f"  Polars: {polars:.2f} s; DuckDB: {duckdb:.2f} s, and wrote {size:.1f} MiB")
    quicker = 0 if polars < duckdb else 1
    print(f"ratio {lake.name}_vs_duckdb {statistics.median(each[quicker] / each[2] for each in times):.2f}")


def time_query(lake: Path) -> float:
    condition = "customer BETWEEN 500000 AND 500999"
    query = f"SELECT sum(amount), max(session) FROM {source(files_of(lake))} WHERE {condition}"
    times = []
    with connect() as database:
        for _ in range(5):
            start = time.perf_counter()
            database.execute(query).fetchall()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure_memory(lake: Path, peer: Path) -> None:
    """Compacts with a tenth of the size of the table's files, which is far less than a tenth of its rows."""
    limit = max(sum(path.stat().st_size for path in files_of(lake)) // 10, 16 * MEBIBYTE)
    work = fresh_copy(lake)
    usage = measure("compact", "--lake", work, "--memory", limit)
    peak, seconds = usage.peak_bytes, usage.seconds
    verify(work, peer)
    print(f"memory: {peak / MEBIBYTE:.0f} MiB at most, limit {limit / MEBIBYTE:.0f} MiB, {seconds:.2f} s")
    if peak > limit + 128 * MEBIBYTE:
        sys.exit("that is more than 128 MiB over the limit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=6_000_000)
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(f"{arguments.rows:,} rows in {arguments.files} files, by {ORDER}, {CORES} cores")
    with tempfile.TemporaryDirectory(prefix="headrace-bench-") as folder:
        scratch, peer = Path(folder), Path(folder, "peer.parquet")
        fill_lakes(scratch, arguments.rows, arguments.files)
        for name in ("sort", "merge"):
            compare(scratch / name, peer, arguments.rounds)
        before, after = time_query(scratch / "sort"), time_query(scratch / "work")
        print(f"query: DuckDB takes {before * 1000:.1f} ms before, {after * 1000:.1f} ms after")
        print(f"ratio query_after_vs_before {before / after:.2f}")
        measure_memory(scratch / "sort", peer)
        sys.stdout.flush()
        for loads, together in (("1000000", "32"), ("20000", "1")):
            subprocess.run(["bench_compact_commits", str(scratch / together), loads, together], check=True)


if __name__ == "__main__":
    main()
