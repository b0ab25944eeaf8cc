"""Times upserts into a table with a primary key, in `headrace serve` and in PostgreSQL.

Each load has 10,000 random keys, half of them present, and each writer waits until its load is visible before
it sends the next. The server compacts meanwhile, and starts with nothing of its key index in memory.
Two more parts change 2 of 20 columns of present keys, and commit one row to each of three tables.
The contenders take turns, and a ratio is the median of those of the rounds.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import loopback
from compact import fresh_copy
from loopback import output
from program import MEBIBYTE, Server, print_ratios, serve

COLUMNS = "id BIGINT, customer BIGINT, amount DOUBLE PRECISION, note VARCHAR"
NEW_KEYS_PER_LOAD = 5000
WRITERS = 8
PARTS = ("postgres", "sync", "large", "partial", "transaction")
WIDE_COLUMNS = ", ".join(
    [
        "id BIGINT",
        *(f"n{i} BIGINT" for i in range(10)),
        *(f"amount{i} DOUBLE PRECISION" for i in range(4)),
        *(f"kind{i} VARCHAR" for i in range(4)),
        "note VARCHAR",
    ]
)
CLIENTS = 64
TRANSACTIONS = 40_000
# It has the memory that our server has, and no checkpoint falls in the run.
POSTGRES_SETTINGS = ("shared_buffers=1GB", "max_wal_size=16GB", "checkpoint_timeout=1h")

Result = dict[str, float]


def drive(address: str, rows: int, writers: int, first: int, loads: int, workload: str = "whole") -> Result:
    os.sync()  # So that no run pays for writing back the files of the one before.
    printed = output("bench_upsert", address, *map(str, (rows, writers, first, loads)), workload)
    result: Result = json.loads(printed or "{}")
    return result


def report(name: str, result: Result, more: str = "") -> None:
    times = f"committed p50 {result['p50_ms']:6.1f} ms  p99 {result['p99_ms']:6.1f} ms"
    print(f"{name:<24} {result['rate']:9,.0f} rows a second  {times}  {more}", flush=True)


def check_count(name: str, found: str, rows: int, loads: int) -> None:
    if int(found) != (wanted := rows + loads * NEW_KEYS_PER_LOAD):
        sys.exit(f"{name} holds {found} rows, not {wanted}")


@contextmanager
def durable_postgres() -> Iterator[loopback.Postgres]:
    with loopback.postgres(*POSTGRES_SETTINGS) as peer:
        if {peer.sql(f"SHOW {setting}") for setting in ("fsync", "synchronous_commit")} != {"on"}:
            sys.exit("PostgreSQL does not sync its commits")
        yield peer


@contextmanager
def filled_postgres(rows: int) -> Iterator[Callable[[int], float]]:
    """Yields a function that sends it about that many more loads, and returns its better rate."""
    with durable_postgres() as peer:
        peer.sql(f"CREATE TABLE sales ({COLUMNS})")
        drive(peer.uri(), rows, 1, 0, 0)
        for statement in ("ALTER TABLE sales ADD PRIMARY KEY (id)", "VACUUM ANALYZE sales"):
            peer.sql(statement)
        sent = 0

        def run(loads: int) -> float:
            nonlocal sent
            rates = []
            for writers, count in ((1, max(loads // 4, 1)), (WRITERS, max(loads // 4 * 3, WRITERS))):
                result = drive(peer.uri(), rows, writers, sent, count)
                sent += count
                report(f"PostgreSQL, {writers} writing", result)
                rates.append(result["rate"])
            return max(rates)

        yield run
        check_count("PostgreSQL", peer.sql("SELECT count(*) FROM sales"), rows, sent)


def peak_memory(server: Server) -> str:
    return f"peak {server.peak_bytes() // MEBIBYTE} MiB"


def create(lake: Path, table: str, columns: str, *options: str) -> None:
    columns = columns.replace(" PRECISION", "")
    output("headrace", "table", "create", table, "--lake", lake, "--columns", columns, *options)


def fill(lake: Path, rows: int) -> None:
    create(lake, "sales", COLUMNS, "--key", "id")
    with serve(lake) as server:
        start = time.monotonic()
        drive(server.native, rows, 1, 0, 0)
        print(
            f"first load of {rows:,} rows: {time.monotonic() - start:.1f} s, {peak_memory(server)}",
            flush=True,
        )


def run_headrace(name: str, filled: Path, rows: int, loads: int, async_publish: bool = True) -> Result:
    lake = fresh_copy(filled)
    output("headrace", "table", "alter", "sales", "--lake", lake, "--set", f"async_publish={async_publish}")
    with serve(lake) as server:
        result = drive(server.native, rows, WRITERS, 0, loads)
        memory = peak_memory(server)
    compactions = output("headrace", "snapshots", "--lake", lake, "--limit", "100000").count("merge_adjacent")
    shown = output("headrace", "table", "show", "sales", "--lake", lake).split()
    report(name, result, f"{memory}  {compactions} compactions left {shown[shown.index('files') + 1]} files")
    check_count(name, output("headrace", "scan", "sales", "--lake", lake, "--count"), rows, loads)
    return result


def compare_partial(lake: Path, rows: int, loads: int, rounds: int) -> list[float]:
    create(lake, "wide", WIDE_COLUMNS, "--key", "id")
    with serve(lake) as server:
        drive(server.native, rows, 1, 0, 0, "partial")

    ratios = []
    with durable_postgres() as peer:
        peer.sql(f"CREATE TABLE wide ({WIDE_COLUMNS})")
        drive(peer.uri(), rows, 1, 0, 0, "partial")
        # Left to itself, the planner reads the whole table for each load.
        tuning = "ALTER DATABASE postgres SET enable_seqscan = off"
        for statement in ("ALTER TABLE wide ADD PRIMARY KEY (id)", "VACUUM ANALYZE wide", tuning):
            peer.sql(statement)

        for number in range(rounds):
            copy = fresh_copy(lake)
            with serve(copy) as server:
                ours = drive(server.native, rows, WRITERS, 0, loads, "partial")
                report("partial", ours, peak_memory(server))
            whole = output(
                "headrace", "scan", "wide", "--lake", copy, "--count", "--where", "note IS NOT NULL"
            )
            check_count("the wide table", whole, rows, 0)

            rates: list[float] = []
            for writers, count in ((1, max(loads // 16, 1)), (WRITERS, max(loads // 4, WRITERS))):
                result = drive(peer.uri(), rows, writers, (2 * number + len(rates)) * loads, count, "partial")
                report(f"PostgreSQL, {writers} writing", result)
                rates.append(result["rate"])
            ratios.append(ours["rate"] / max(rates))
    return ratios


def compare_transactions(lake: Path, rows: int, rounds: int) -> list[float]:
    keyed = {"orders": True, "accounts": True, "lines": False}
    ratios = []
    with durable_postgres() as peer:
        for table, has_key in keyed.items():
            create(lake, table, COLUMNS, *(("--key", "id") if has_key else ()))
            peer.sql(f"CREATE TABLE {table} ({COLUMNS}{', PRIMARY KEY (id)' if has_key else ''})")

        for _ in range(rounds):
            copy = fresh_copy(lake)
            with serve(copy) as server:
                ours = drive(server.native, rows, CLIENTS, 0, TRANSACTIONS, "transaction")
                report("transactions", ours, peak_memory(server))
            peer.sql("TRUNCATE " + ", ".join(keyed))
            theirs = drive(peer.uri(), rows, CLIENTS, 0, TRANSACTIONS, "transaction")
            report("PostgreSQL", theirs)
            for table in ("orders", "lines"):
                check_count(
                    table, output("headrace", "scan", table, "--lake", copy, "--count"), TRANSACTIONS, 0
                )
                check_count("PostgreSQL", peer.sql(f"SELECT count(*) FROM {table}"), TRANSACTIONS, 0)
            ratios.append(ours["rate"] / theirs["rate"])
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument(
        "--loads", type=int, default=600, help="enough for the first rows to be compacted twice"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS, help="what to compare with")
    arguments = parser.parse_args()
    rows, loads, parts = arguments.rows, arguments.loads, set(arguments.parts)
    sides = {"async publish": True} | ({"async_publish=false": False} if "sync" in parts else {})
    ratios: dict[str, list[float]] = defaultdict(list)
    rates = []
    with tempfile.TemporaryDirectory(prefix="headrace-bench-") as scratch, ExitStack() as peers:
        lake = Path(scratch, "small")
        whole_rounds = arguments.rounds if parts - {"partial", "transaction"} else 0
        if whole_rounds:
            fill(lake, rows)
        run_postgres = peers.enter_context(filled_postgres(rows)) if "postgres" in parts else None
        for number in range(whole_rounds):
            order = list(sides.items())[:: -1 if number % 2 == 0 else 1]
            results = {side: run_headrace(name, lake, rows, loads, side) for name, side in order}
            ours = results[True]
            rates.append(ours["rate"])
            if run_postgres:
                ratios["upsert_vs_postgres"].append(ours["rate"] / run_postgres(loads // 9))
            if within := results.get(False):
                ratios["commit_async_vs_sync"].append(within["p99_ms"] / ours["p99_ms"])
                ratios["upsert_async_vs_sync"].append(ours["rate"] / within["rate"])
        peers.close()
        if "large" in parts:
            fill(Path(scratch, "large"), 10 * rows)
            large = run_headrace("ten times the rows", Path(scratch, "large"), 10 * rows, loads)
            ratios["upsert_large_vs_small"].append(large["rate"] / statistics.median(rates))
        if "partial" in parts:
            ratios["partial_vs_postgres"] = compare_partial(
                Path(scratch, "wide"), rows, loads // 2, arguments.rounds
            )
        if "transaction" in parts:
            ratios["transaction_vs_postgres"] = compare_transactions(
                Path(scratch, "three"), rows, arguments.rounds
            )
    print_ratios(ratios)


if __name__ == "__main__":
    main()
