"""Times upserts into a table with a primary key, in `headrace serve` and in PostgreSQL.

Each load has 10,000 random keys, half of them present, and each writer waits until its load is visible before
it sends the next. The server compacts meanwhile, and starts with nothing of its key index in memory.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import loopback
from loopback import output

COLUMNS = "id BIGINT, customer BIGINT, amount DOUBLE PRECISION, note VARCHAR"
NEW_KEYS_PER_LOAD = 5000
WRITERS = 8
PARTS = ("postgres", "sync", "large")

Result = dict[str, float]


def drive(address: str, rows: int, writers: int, first: int, loads: int) -> Result:
    os.sync()  # So that no run pays for writing back the files of the one before.
    printed = output("bench_upsert", address, *map(str, (rows, writers, first, loads)))
    result: Result = json.loads(printed or "{}")
    return result


def report(name: str, result: Result, more: str = "") -> None:
    times = f"committed p50 {result['p50_ms']:6.1f} ms  p99 {result['p99_ms']:6.1f} ms"
    print(f"{name:<24} {result['rate']:9,.0f} rows a second  {times}  {more}", flush=True)


def check_count(name: str, found: str, rows: int, loads: int) -> None:
    if int(found) != (wanted := rows + loads * NEW_KEYS_PER_LOAD):
        sys.exit(f"{name} holds {found} rows, not {wanted}")


def run_postgres(rows: int, loads: int) -> float:
    """Returns its best rate. It has the memory that our server has, and no checkpoint falls in the run."""
    with loopback.postgres("shared_buffers=1GB", "max_wal_size=16GB") as peer:
        if {peer.sql(f"SHOW {setting}") for setting in ("fsync", "synchronous_commit")} != {"on"}:
            sys.exit("PostgreSQL does not sync its commits")
        peer.sql(f"CREATE TABLE sales ({COLUMNS})")
        drive(peer.uri(), rows, 1, 0, 0)
        for statement in ("ALTER TABLE sales ADD PRIMARY KEY (id)", "VACUUM ANALYZE sales"):
            peer.sql(statement)
        rates = []
        for number, writers in enumerate((1, WRITERS)):
            result = drive(peer.uri(), rows, writers, number * loads, loads)
            report(f"PostgreSQL, {writers} writing", result)
            rates.append(result["rate"])
        check_count("PostgreSQL", peer.sql("SELECT count(*) FROM sales"), rows, 2 * loads)
        return max(rates)


@contextmanager
def serve(lake: Path) -> Iterator[tuple[str, int]]:
    """Yields the address and the process id of a server with the default settings."""
    command = ["headrace", "serve", "--lake", str(lake), "--listen", "127.0.0.1:0"]
    with (
        lake.with_suffix(".log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            assert server.stdout
            yield server.stdout.readline().split()[-1], server.pid
        finally:
            server.terminate()


def peak_memory(process: int) -> str:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
    return f"peak {int(status['VmHWM'].split()[0]) // 1024} MiB"


def fill(lake: Path, rows: int) -> None:
    columns = COLUMNS.replace(" PRECISION", "")
    output("headrace", "table", "create", "sales", "--lake", lake, "--columns", columns, "--key", "id")
    with serve(lake) as (address, process):
        start = time.monotonic()
        drive(address, rows, 1, 0, 0)
        print(
            f"first load of {rows:,} rows: {time.monotonic() - start:.1f} s, {peak_memory(process)}",
            flush=True,
        )


def run_headrace(name: str, lake: Path, rows: int, loads: int) -> Result:
    with serve(lake) as (address, process):
        result = drive(address, rows, WRITERS, 0, loads)
        memory = peak_memory(process)
    compactions = output("headrace", "snapshots", "--lake", lake, "--limit", "100000").count("rewrite_delete")
    shown = output("headrace", "table", "show", "sales", "--lake", lake).split()
    report(name, result, f"{memory}  {compactions} compactions left {shown[shown.index('files') + 1]} files")
    check_count(name, output("headrace", "scan", "sales", "--lake", lake, "--count"), rows, loads)
    shutil.rmtree(lake)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument(
        "--loads", type=int, default=600, help="enough for the first rows to be compacted twice"
    )
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS, help="what to compare with")
    arguments = parser.parse_args()
    rows, loads, parts = arguments.rows, arguments.loads, set(arguments.parts)
    ratios = {}
    with tempfile.TemporaryDirectory(prefix="headrace-bench-") as scratch:
        lake, copy = Path(scratch, "async"), Path(scratch, "sync")
        fill(lake, rows)
        shutil.copytree(lake, copy)
        ours = run_headrace("async publish", lake, rows, loads)
        if "postgres" in parts:
            ratios["upsert_vs_postgres"] = ours["rate"] / run_postgres(rows, loads // 6)
        if "sync" in parts:
            output("headrace", "table", "alter", "sales", "--lake", copy, "--set", "async_publish=false")
            within = run_headrace("async_publish=false", copy, rows, loads)
            ratios["commit_async_vs_sync"] = within["p99_ms"] / ours["p99_ms"]
            ratios["upsert_async_vs_sync"] = ours["rate"] / within["rate"]
        if "large" in parts:
            fill(lake, 10 * rows)
            large = run_headrace("ten times the rows", lake, 10 * rows, loads)
            ratios["upsert_large_vs_small"] = large["rate"] / ours["rate"]
    for name, ratio in ratios.items():
        print(f"ratio {name} {ratio:.2f}")


if __name__ == "__main__":
    main()
