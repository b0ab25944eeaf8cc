"""Measures 1, 2 and 4 servers on one PostgreSQL catalog, and what a commit costs that catalog.

The clients, the servers and PostgreSQL share this machine, so more servers bring no more CPU here. The rates
show what sharing a catalog costs, and the costs say how far it would carry servers on other machines.
"""

import argparse
import collections
import json
import os
import statistics
import struct
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from loopback import Postgres, output, postgres, tcp_proxy
from merge import COLUMNS, IDS_PER_RUN, drive
from program import serve

CLIENTS = 64
SERVERS = (1, 2, 4)
LOADERS = 4


@contextmanager
def servers(uri: str, folder: Path, count: int) -> Iterator[list[str]]:
    """Yields the addresses of servers on a new lake, which has the table `events`."""
    data = tempfile.mkdtemp(dir=folder)
    output("headrace", "table", "create", "events", "--lake", uri, "--data", data, "--columns", COLUMNS)
    with ExitStack() as stack:
        yield [stack.enter_context(serve(uri)).native for _ in range(count)]


def write_rows(path: Path, rows: int) -> Path:
    ids = pa.array(range(rows))
    pq.write_table(
        pa.table({"id": ids, "customer": ids, "amount": ids.cast("f8"), "note": ids.cast("string")}), path
    )
    return path


def load(file: Path, address: str) -> int:
    return int(
        json.loads(output("headrace", "load", file, "--table", "events", "--server", address, "--json"))[
            "rows"
        ]
    )


def rates(database: Postgres, folder: Path, count: int, seconds: float, file: Path) -> tuple[float, float]:
    """One-row loads a second, and rows a second in large loads."""
    uri = database.new_schema()
    with servers(uri, folder, count) as addresses, ThreadPoolExecutor(max(SERVERS)) as pool:

        def small_loads(i: int) -> dict[str, float]:
            return drive("native", addresses[i], CLIENTS // count, seconds, i * IDS_PER_RUN, IDS_PER_RUN)

        small = list(pool.map(small_loads, range(count)))
        start = time.monotonic()
        rows = sum(pool.map(load, [file] * LOADERS, addresses * (LOADERS // count)))
        took = time.monotonic() - start
    found = int(output("headrace", "scan", "events", "--lake", uri, "--count"))
    if found != (answered := rows + sum(result["requests"] for result in small)):
        raise SystemExit(f"the lake holds {found} rows, but answered for {answered}")
    return sum(result["rate"] for result in small), rows / took


def usage(database: Postgres) -> tuple[float, ...]:
    """The seconds of CPU that the sessions of Headrace have used, and the bytes of log written."""
    sessions = database.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'headrace'").split()
    cpu = sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in sessions) / 1e9
    return cpu, float(database.sql("SELECT pg_current_wal_lsn() - '0/0'"))


def commits(database: Postgres, uri: str) -> int:
    changes = "SELECT count(*) FROM ducklake_snapshot_changes WHERE changes_made LIKE '%insert%'"
    return int(database.sql(changes, uri))


def count_messages(database: Postgres, folder: Path, work: Callable[[str], float]) -> tuple[float, float]:
    """The statements and the round trips for each commit, as a proxy counts them.

    The ROLLBACK that ends a read is no round trip, since nobody waits for its answer.
    """
    seen: collections.Counter[bytes] = collections.Counter()
    connection = threading.local()

    def count(data: bytes, to_server: bool) -> bytes:
        # A connection's first message has no byte for its kind.
        rest = getattr(connection, "rest", b"-") + data
        while to_server and len(rest) > 4 and len(rest) > (size := struct.unpack_from(">I", rest, 1)[0]):
            kind, fields = rest[:1], rest[5 : 1 + size].split(b"\0")
            if kind == b"P" and fields[1] == b"ROLLBACK":
                connection.rollback = fields[0]
            if kind == b"B":
                connection.ends_read = fields[1] == getattr(connection, "rollback", None)
            if kind != b"S" or not getattr(connection, "ends_read", False):
                seen[kind] += 1
            rest = rest[1 + size :]
        connection.rest = rest if to_server else b""
        return data

    uri = database.new_schema()
    with tcp_proxy([database.address], count) as proxy:
        proxied = uri.replace(database.address, proxy) + "&sslmode=disable&gssencmode=disable"
        with servers(proxied, folder, 1) as (address,):
            work(address)
            before = commits(database, uri)
            seen.clear()
            work(address)
            done = commits(database, uri) - before
            return seen[b"E"] / done, seen[b"S"] / done


def report_cost(database: Postgres, folder: Path, name: str, work: Callable[[str], float]) -> None:
    """`work` sends loads to an address, and returns how many."""
    uri = database.new_schema()
    with servers(uri, folder, 1) as (address,):
        work(address)
        first, before = commits(database, uri), usage(database)
        start = time.monotonic()
        loads = work(address)
        took = time.monotonic() - start
        done = commits(database, uri) - first
        cpu, log = ((now - then) / done for now, then in zip(usage(database), before, strict=True))
    statements, trips = count_messages(database, folder, work)
    print(
        f"{name:<22} {loads / done:5.1f} {done / took:9,.0f} {cpu * 1000:7.2f} {log / 1024:8.1f}"
        f" {statements:10.0f} {trips:11.0f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="for each run of one-row loads")
    parser.add_argument("--rows", type=int, default=2_000_000, help="in each large load")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="headrace-bench-") as scratch, postgres() as database:
        folder = Path(scratch)
        print(f"PostgreSQL {database.sql('SHOW server_version')}, {len(os.sched_getaffinity(0))} cores")
        large = write_rows(folder / "large.parquet", arguments.rows)
        rounds = [
            {count: rates(database, folder, count, arguments.seconds, large) for count in SERVERS}
            for _ in range(arguments.rounds)
        ]
        for kind, (name, unit) in enumerate([("small", "one-row loads"), ("large", "rows in large loads")]):
            for count in SERVERS if rounds else ():
                rate = statistics.median(each[count][kind] for each in rounds)
                print(f"{count} servers {rate:12,.0f} {unit} a second")
                if count > 1:
                    ratio = statistics.median(each[count][kind] / each[1][kind] for each in rounds)
                    print(f"ratio scale_{name}_{count}_vs_1 {ratio:.2f}", flush=True)

        def one_row_loads(clients: int, loads: int) -> Callable[[str], float]:
            return lambda address: drive("native", address, clients, 3600, 0, loads)["requests"]

        small = write_rows(folder / "small.parquet", 1000)
        print("for each commit        loads  a second  CPU ms  log KiB statements round trips")
        report_cost(database, folder, "1 client, inlined", one_row_loads(1, 2000))
        # Labels are indexed in rounds of this many, so the run pays for one round.
        report_cost(database, folder, "256 clients, inlined", one_row_loads(256, 65536))
        report_cost(
            database, folder, "one file", lambda address: len([load(small, address) for _ in range(20)])
        )


if __name__ == "__main__":
    main()
