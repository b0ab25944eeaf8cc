"""Times one-row loads into `headrace serve` against one-row inserts into PostgreSQL.

Each client waits for its answer, or if it is pipelined has 256 requests in flight, and each answer means
that the row is synced to disk. Both servers keep their data on the same disk, and take turns. A ratio is our
rate over the peer's in the same round, so higher is better. Each figure is the median of the rounds.
A bare server, which only syncs each request to a file and answers, shows the most that the machine allows.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loopback import output, postgres
from program import serve

COLUMNS = "id BIGINT, customer BIGINT, amount DOUBLE, note VARCHAR"
RUNS = [
    ("postgres", 64),
    ("bare", 64),
    ("native", 64),
    ("shared", 64),
    ("http", 64),
    ("labelled", 64),
    ("postgres_pipelined", 4),
    ("pipelined", 4),
    ("postgres", 1),
    ("bare", 1),
    ("native", 1),
]
RATIOS = {
    "merge_vs_postgres_64": (("native", 64), ("postgres", 64)),
    "merge_shared_vs_postgres_64": (("shared", 64), ("postgres", 64)),
    "merge_vs_postgres_1": (("native", 1), ("postgres", 1)),
    "http_vs_postgres_64": (("http", 64), ("postgres", 64)),
    "http_labelled_vs_postgres_64": (("labelled", 64), ("postgres", 64)),
    "pipelined_vs_postgres": (("pipelined", 4), ("postgres_pipelined", 4)),
    "bare_vs_postgres_64": (("bare", 64), ("postgres", 64)),
    "bare_vs_postgres_1": (("bare", 1), ("postgres", 1)),
}
IDS_PER_RUN = 10**9
REQUESTS_PER_FILE = 5_000  # At least, counting the files that compaction has replaced and still keeps.

Result = dict[str, float]


@contextmanager
def headrace(lake: Path) -> Iterator[tuple[str, str]]:
    """Yields the native and the HTTP address of a server with the default settings, on a new lake."""
    output("headrace", "table", "create", "events", "--lake", lake, "--columns", COLUMNS)
    with serve(lake, http=True) as server:
        yield server.native, server.http


def drive(kind: str, address: str, clients: int, seconds: float, first_id: int, requests: int) -> Result:
    os.sync()  # So that no run pays for writing back the files of the one before.
    numbers = (clients, round(seconds * 1000), first_id, requests)
    result: Result = json.loads(output("bench_merge", kind, address, *map(str, numbers)))
    return result


def check_count(name: str, found: str, results: list[Result]) -> None:
    if int(found) != (answered := sum(result["requests"] for result in results)):
        sys.exit(f"{name} holds {found} rows, but answered {answered} requests")


def count_rows(lake: Path) -> str:
    return output("headrace", "scan", "events", "--lake", lake, "--count")


def compare(scratch: Path, rounds: int, seconds: float) -> None:
    results: dict[tuple[str, int], list[Result]] = {run: [] for run in RUNS}
    with postgres() as peer, headrace(scratch / "lake") as (native, http):
        if {peer.sql(f"SHOW {setting}") for setting in ("fsync", "synchronous_commit")} != {"on"}:
            sys.exit("PostgreSQL does not sync its commits")
        # It has no index to keep up.
        peer.sql(f"CREATE TABLE events ({COLUMNS.replace('DOUBLE', 'DOUBLE PRECISION')})")
        print(f"PostgreSQL {peer.sql('SHOW server_version')}, {len(os.sched_getaffinity(0))} cores")
        addresses = {
            "postgres": peer.address,
            "native": native,
            "postgres_pipelined": peer.address,
            "pipelined": native,
            "shared": native,
            "http": http,
            "labelled": http,
            "bare": str(scratch / "bare.log"),
        }
        for number, (kind, clients) in enumerate(RUNS * rounds):
            result = drive(kind, addresses[kind], clients, seconds, number * IDS_PER_RUN, IDS_PER_RUN)
            results[kind, clients].append(result)
        theirs = [result for run in RUNS if "postgres" in run[0] for result in results[run]]
        ours = [result for run in RUNS if addresses[run[0]] in (native, http) for result in results[run]]
        check_count("PostgreSQL", peer.sql("SELECT count(*) FROM events"), theirs)
        check_count("the lake", count_rows(scratch / "lake"), ours)

    for (kind, clients), each in results.items():
        rates = [result["rate"] for result in each]
        p50, p99 = (statistics.median(result[name] for result in each) for name in ("p50_ms", "p99_ms"))
        print(
            f"{kind:<18} {clients:2} clients  {statistics.median(rates):7,.0f} a second"
            f" ({min(rates):,.0f} to {max(rates):,.0f})  p50 {p50:.2f} ms  p99 {p99:.2f} ms"
        )
    for name, (our_run, their_run) in RATIOS.items():
        pairs = zip(results[our_run], results[their_run], strict=True)
        print(f"ratio {name} {statistics.median(a['rate'] / b['rate'] for a, b in pairs):.2f}", flush=True)


def endure(scratch: Path, requests: int, rounds: int) -> None:
    """Compares the rate of a server that has taken `requests` with that of new ones, in turns.

    The machine's own speed drifts by more than a fifth within a minute, so the two must run close together.
    """
    window = requests // 20
    lake = scratch / "long"
    with headrace(lake) as (old, _):
        late = [drive("native", old, 64, 3600, 0, requests)]
        early = []
        for number in range(1, rounds + 1):
            with headrace(scratch / f"new-{number}") as (new, _):
                early.append(drive("native", new, 64, 3600, 0, window))
            late.append(drive("native", old, 64, 3600, number * IDS_PER_RUN, window))
        check_count("the lake", count_rows(lake), late)
    files = len(list(lake.rglob("*.parquet")))
    if files > max(requests, 1_000_000) // REQUESTS_PER_FILE:
        sys.exit(f"upkeep has fallen behind: the lake has {files} files")
    whole = late.pop(0)
    # Not medians, which would leave out the turns in which labels are indexed or files compacted.
    first, last = (statistics.harmonic_mean(result["rate"] for result in each) for each in (early, late))
    print(
        f"native    64 clients  {first:7,.0f} a second at first, {last:,.0f} after {requests:,} requests"
        f"  p50 {whole['p50_ms']:.2f} ms  p99 {whole['p99_ms']:.2f} ms"
        f"  {files} files"
    )
    print(f"ratio merge_late_vs_early {last / first:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=float, default=1.5, help="for each run of each round")
    parser.add_argument("--requests", type=int, default=1_000_000, help="before the late rate is taken")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="headrace-bench-") as scratch:
        if arguments.rounds > 0:
            compare(Path(scratch), arguments.rounds, arguments.seconds)
        if arguments.requests > 0:
            endure(Path(scratch), arguments.requests, max(arguments.rounds, 1))


if __name__ == "__main__":
    main()
