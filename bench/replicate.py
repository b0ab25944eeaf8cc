"""Replication, against PostgreSQL's own into a second PostgreSQL. docs/performance.md has the method."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import headrace
import loopback
import pyarrow as pa
from loopback import Postgres, output
from program import MEBIBYTE, measure, print_ratios

PARTS = ("copy", "catchup", "lag", "memory")
# Neither server checkpoints or vacuums while it is timed.
BOTH = ("shared_buffers=2GB", "max_wal_size=20GB", "checkpoint_timeout=1h", "autovacuum=off")
SOURCE = (*BOTH, "wal_level=logical", "synchronous_commit=off")
SUBSCRIBER = (
    *BOTH,
    "wal_level=minimal",
    "max_wal_senders=0",
    "wal_buffers=64MB",
    "wal_retrieve_retry_interval=10ms",
)

EVENTS = (
    "events (id bigint PRIMARY KEY, account int, amount float8, at timestamptz, note text, is_open boolean)"
)
FILL_EVENTS = """
    INSERT INTO events SELECT n, (random() * 100000)::int, round((random() * 1000)::numeric, 2),
        timestamptz '2026-01-01' + n * interval '1 second', left(md5(n::text), 8 + n % 17), n % 3 = 0
    FROM generate_series(1, {rows}) n ORDER BY {order}"""
# By the name of the ratio: the order of the source's rows. Keys that rise need no sorting.
ROW_ORDERS = {"copy_vs_subscriber": "n", "shuffled_copy_vs_subscriber": "hashint4(n)"}
BALANCE = "SELECT sum(abalance) FROM pgbench_accounts"

type Ratios = dict[str, list[float]]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def wait_in(server: Postgres, uri: str, condition: str) -> None:
    """Polls within the server, which takes far less of the cores than a client would."""
    server.sql(
        f"DO $$ BEGIN WHILE NOT ({condition}) LOOP PERFORM pg_sleep(0.01); COMMIT; END LOOP; END $$", uri
    )


def catch_up(uri: str, lake: Path, *options: str) -> float:
    """Returns the time until it says that it has caught up. It then keeps the lake up, and ends."""
    command = ("replicate", "--from", uri, "--lake", lake, "--until-caught-up", *options)
    usage = measure(*command, times_output=True)
    in_all = f"{usage.seconds:.2f} s, {usage.cpu_seconds:.2f} s of CPU, {usage.peak_bytes / MEBIBYTE:.0f} MiB"
    print(f"  headrace: {usage.seconds_to_output:.2f} s; with its upkeep {in_all}")
    return usage.seconds_to_output


def remove(uri: str) -> None:
    output("headrace", "replicate", "--from", uri, "--remove")


def require_equal(what: str, found: object, wanted: object) -> None:
    if str(found) != str(wanted):
        sys.exit(f"{what} is {found}, not {wanted}")


def subscribe(source_uri: str, subscriber: Postgres, uri: str) -> None:
    """Returns once the first copy is visible."""
    subscriber.sql(
        f"CREATE SUBSCRIPTION peer CONNECTION '{source_uri}' PUBLICATION peer WITH (binary = true)", uri
    )
    wait_in(subscriber, uri, "SELECT bool_and(srsubstate IN ('f', 's', 'r')) FROM pg_subscription_rel")


def compare_copy(source: Postgres, subscriber: Postgres, lake: Path, fill: str, rounds: int) -> list[float]:
    uri = source.new_database()
    source.sql(f"CREATE TABLE {EVENTS}; {fill}; CREATE PUBLICATION peer FOR TABLE events", uri)
    rows = source.sql("SELECT count(*) FROM events", uri)
    source.sql("VACUUM (FREEZE, ANALYZE)", uri)
    source.sql("CHECKPOINT")
    ratios = []
    for _ in range(rounds):
        print("the first copy")
        ours = catch_up(uri, lake)
        require_equal("the lake's count", headrace.Lake(lake).count("events"), rows)
        remove(uri)
        shutil.rmtree(lake)

        copy = subscriber.new_database()
        subscriber.sql(f"CREATE TABLE {EVENTS}", copy)
        theirs = timed(lambda: subscribe(uri, subscriber, copy))  # noqa: B023
        print(f"  subscriber: {theirs:.2f} s")
        require_equal("the subscriber's count", subscriber.sql("SELECT count(*) FROM events", copy), rows)
        subscriber.sql("DROP SUBSCRIPTION peer", copy)
        subscriber.sql("DROP TABLE events; CHECKPOINT", copy)
        ratios.append(theirs / ours)
    source.sql("DROP TABLE events", uri)
    return ratios


def pgbench(uri: str, *options: object) -> list[str]:
    return ["pgbench", "-n", "-M", "prepared", "-c", "4", *map(str, options), uri]


def new_pgbench_database(source: Postgres) -> str:
    uri = source.new_database()
    output("pgbench", "-qi", "-s", "10", uri)
    return uri


def compare_catch_up(
    source: Postgres, subscriber: Postgres, lake: Path, transactions: int, rounds: int
) -> Ratios:
    uri, copy = new_pgbench_database(source), subscriber.new_database()
    output("pgbench", "-qi", "-I", "dtp", copy)
    source.sql("CREATE PUBLICATION peer FOR ALL TABLES", uri)
    subscribe(uri, subscriber, copy)
    wait_in(subscriber, copy, "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
    measure("replicate", "--from", uri, "--lake", lake, "--until-caught-up")
    ratios: Ratios = defaultdict(list)
    for number in range(1, rounds + 1):
        subscriber.sql("ALTER SUBSCRIPTION peer DISABLE", copy)
        source.sql("SELECT pg_create_logical_replication_slot('bare', 'pgoutput')", uri)
        output(*pgbench(uri, "-t", transactions // 4))
        source.sql("CHECKPOINT")
        os.sync()  # Or whoever runs first shares the cores with the writing back of what came before.
        end = source.sql("SELECT pg_current_wal_flush_lsn()")
        balance = source.sql(BALANCE, uri)

        print("a backlog")
        ours = catch_up(uri, lake)
        accounts = pa.table(headrace.scan("pgbench_accounts", lake=lake, columns=["abalance"]))
        require_equal("the lake's balance", sum(accounts["abalance"].to_pylist()), balance)

        receive = [
            "pg_recvlogical",
            "-d",
            uri,
            "--slot",
            "bare",
            "--start",
            "--endpos",
            end,
            "-f",
            "/dev/null",
        ]
        receive += ["-F", "0", "-o", "proto_version=1", "-o", "publication_names=peer"]
        bare = timed(lambda: output(*receive))  # noqa: B023
        source.sql("SELECT pg_drop_replication_slot('bare')", uri)

        start = time.perf_counter()
        subscriber.sql("ALTER SUBSCRIPTION peer ENABLE", copy)
        wait_in(source, uri, f"SELECT count(*) > 0 FROM pg_stat_get_wal_senders() WHERE write_lsn >= '{end}'")
        theirs = time.perf_counter() - start
        print(f"  subscriber: {theirs:.2f} s\n  pg_recvlogical: {bare:.2f} s")
        require_equal(
            "the subscriber's history",
            subscriber.sql("SELECT count(*) FROM pgbench_history", copy),
            number * transactions,
        )
        ratios["catchup_vs_subscriber"].append(theirs / ours)
        ratios["catchup_vs_recvlogical"].append(bare / ours)
    subscriber.sql("DROP SUBSCRIPTION peer", copy)
    remove(uri)
    return ratios


def measure_lag(source: Postgres, path: Path, seconds: int) -> None:
    """From the start of each transaction, until a reader of the lake first sees the snapshot that has it."""
    uri = new_pgbench_database(source)
    measure("replicate", "--from", uri, "--lake", path, "--until-caught-up")
    lake = headrace.Lake(path)
    first_seen: dict[int, float] = {}
    command = ["headrace", "replicate", "--from", uri, "--lake", str(path)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as replicator:
        writing = pgbench(f"{uri}?options=-csynchronous_commit%3Don", "-R", 1000, "-T", seconds)
        with subprocess.Popen(writing, stdout=subprocess.DEVNULL):
            for _ in range(100 * (seconds + 3)):
                first_seen.setdefault(lake.list_snapshots(limit=1)[0].id, time.time())
                time.sleep(0.01)
        replicator.terminate()
    starts = pa.table(lake.scan("pgbench_history"))["mtime"].cast(pa.int64()).to_pylist()
    require_equal("the lake's history", len(starts), source.sql("SELECT count(*) FROM pgbench_history", uri))
    lags: list[float] = []
    for snapshot, seen in first_seen.items():
        lags += [
            seen - start / 1e6
            for start in starts[len(lags) : lake.count("pgbench_history", snapshot=snapshot)]
        ]
    require_equal("the number of transactions that were seen", len(lags), len(starts))
    cuts = statistics.quantiles(lags, n=100)
    figures = f"p50 {cuts[49]:.2f} s, p99 {cuts[98]:.2f} s, most {max(lags):.2f} s"
    print(f"lag at {len(lags) / seconds:.0f} transactions/s: {figures}")
    remove(uri)


def measure_memory(source: Postgres, lake: Path, mebibytes: int) -> None:
    uri = source.new_database()
    source.sql("CREATE TABLE large (id int PRIMARY KEY, pad text)", uri)
    measure("replicate", "--from", uri, "--lake", lake, "--until-caught-up")
    rows = 10 * mebibytes * 1024
    source.sql(f"INSERT INTO large SELECT n, repeat(md5(n::text), 32) FROM generate_series(1, {rows}) n", uri)
    for what, options in (
        ("one transaction of ten times that", ()),
        ("the copy of those rows", ("--recopy",)),
    ):
        print(f"--memory {mebibytes}MB, and {what}")
        catch_up(uri, lake, "--memory", f"{mebibytes}MB", *options)
        require_equal("the lake's count", headrace.Lake(lake).count("large"), rows)
    remove(uri)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--transactions", type=int, default=200_000)
    parser.add_argument("--seconds", type=int, default=60, help="of steady writes")
    parser.add_argument("--memory", type=int, default=128, help="in MiB")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    ratios: Ratios = {}
    with (
        tempfile.TemporaryDirectory(prefix="headrace-bench-") as scratch,
        loopback.postgres(*SOURCE) as source,
        loopback.postgres(*SUBSCRIBER) as subscriber,
    ):
        if "copy" in arguments.parts:
            for name, order in ROW_ORDERS.items():
                fill = FILL_EVENTS.format(rows=arguments.rows, order=order)
                ratios[name] = compare_copy(source, subscriber, Path(scratch, "copy"), fill, arguments.rounds)
        if "catchup" in arguments.parts:
            ratios |= compare_catch_up(
                source, subscriber, Path(scratch, "catchup"), arguments.transactions, arguments.rounds
            )
        if "lag" in arguments.parts:
            measure_lag(source, Path(scratch, "lag"), arguments.seconds)
        if "memory" in arguments.parts:
            measure_memory(source, Path(scratch, "memory"), arguments.memory)
    print_ratios(ratios)


if __name__ == "__main__":
    main()
