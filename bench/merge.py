"""Times one-row loads into `headrace serve` against one-row inserts into PostgreSQL.

Each client waits for its answer, and each answer means that the row is synced to disk. Both servers keep
their data in the same folder, and take turns. A ratio is our rate over the peer's in the same round, so
higher is better. Each figure is the median of the rounds.
"""

import argparse
import json
import os
import pwd
import re
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

COLUMNS = "id BIGINT, customer BIGINT, amount DOUBLE, note VARCHAR"
RUNS = [
    ("postgres", 64),
    ("native", 64),
    ("shared", 64),
    ("http", 64),
    ("labelled", 64),
    ("unmerged", 64),
    ("postgres", 1),
    ("native", 1),
]
RATIOS = {
    "merge_vs_postgres_64": (("native", 64), ("postgres", 64)),
    "merge_shared_vs_postgres_64": (("shared", 64), ("postgres", 64)),
    "merge_vs_postgres_1": (("native", 1), ("postgres", 1)),
    "http_vs_postgres_64": (("http", 64), ("postgres", 64)),
    "http_labelled_vs_postgres_64": (("labelled", 64), ("postgres", 64)),
    "merge_vs_unmerged": (("native", 64), ("unmerged", 64)),
}
IDS_PER_RUN = 10**9

Result = dict[str, float]


def output(*command: str | Path, **more: Any) -> str:  # noqa: ANN401
    done = subprocess.run(command, capture_output=True, text=True, **more)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr}")
    return str(done.stdout).strip()


def copy_postgres(into: Path) -> Path:
    """Copies the installation to where another user can run it, and returns its folder of programs."""
    programs, modules, shared = map(
        Path, output("pg_config", "--bindir", "--pkglibdir", "--sharedir").splitlines()
    )
    prefix = programs.parent
    files = [programs / "initdb", programs / "postgres", modules / "plpgsql.so", modules / "dict_snowball.so"]
    libraries = {Path(os.path.normpath(name)) for name in re.findall(r"=> (\S+)", output("ldd", *files))}
    files += [library for library in libraries if library.is_relative_to(prefix)]
    for pattern in (
        "*.sql",
        "*.bki",
        "sql_features.txt",
        "*.sample",
        "timezonesets/*",
        "tsearch_data/*",
        "extension/plpgsql*",
    ):
        files += shared.glob(pattern)
    # The programs have their prefix compiled in. Slashes pad the new one to the same length.
    new_prefix = bytes(into).rjust(len(bytes(prefix)), b"/")
    if len(new_prefix) > len(bytes(prefix)):
        sys.exit(
            f"cannot move PostgreSQL from {prefix} to the longer path {into}; run as another user than root"
        )
    for file in files:
        copy = into / file.relative_to(prefix)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes().replace(bytes(prefix), new_prefix))
        copy.chmod(0o755)
        for folder in copy.relative_to(into).parents:
            (into / folder).chmod(0o755)
    return into / programs.name


def sql(address: str, statement: str) -> str:
    return output("psql", "-XAtc", statement, f"postgresql://bench@{address}/postgres")


@contextmanager
def postgres(scratch: Path, spare: Path) -> Iterator[str]:
    """Yields the address of a new server with the default settings, whose table has no index to keep up."""
    data = scratch / "postgres"
    data.mkdir()
    programs = Path(output("pg_config", "--bindir"))
    launch: dict[str, Any] = {"cwd": data, "env": {"TZ": "GMT"}}
    if os.geteuid() == 0:  # PostgreSQL will not run as root, and root's own folders are closed to others.
        nobody = pwd.getpwnam("nobody")
        scratch.chmod(0o711)
        os.chown(data, nobody.pw_uid, nobody.pw_gid)
        programs = copy_postgres(spare)
        launch |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    output(
        programs / "initdb", "-D", data, "-U", "bench", "-A", "trust", "-E", "UTF8", "--locale=C", **launch
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command: list[str | Path] = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", ""]
    log = scratch / "postgres.log"
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors, **launch) as server:
        try:
            while (
                subprocess.run(["pg_isready", "-q", "-h", "127.0.0.1", "-p", port, "-U", "bench"]).returncode
                != 0
            ):
                if server.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.05)
            address = f"127.0.0.1:{port}"
            if {sql(address, f"SHOW {setting}") for setting in ("fsync", "synchronous_commit")} != {"on"}:
                sys.exit("PostgreSQL does not sync its commits")
            sql(address, f"CREATE TABLE events ({COLUMNS.replace('DOUBLE', 'DOUBLE PRECISION')})")
            yield address
        finally:
            server.send_signal(signal.SIGINT)


@contextmanager
def headrace(lake: Path) -> Iterator[tuple[str, str]]:
    """Yields the native and the HTTP address of a server with the default settings, on a new lake."""
    output("headrace", "table", "create", "events", "--lake", lake, "--columns", COLUMNS)
    command = ["headrace", "serve", "--lake", str(lake), "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    with (
        lake.with_suffix(".log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            assert server.stdout
            yield server.stdout.readline().split()[-1], server.stdout.readline().split()[-1]
        finally:
            server.terminate()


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
    with (
        tempfile.TemporaryDirectory(prefix="pg", dir="/tmp") as spare,
        postgres(scratch, Path(spare)) as peer,
        headrace(scratch / "lake") as (native, http),
    ):
        print(f"PostgreSQL {sql(peer, 'SHOW server_version')}, {len(os.sched_getaffinity(0))} cores")
        addresses = {
            "postgres": peer,
            "native": native,
            "unmerged": native,
            "shared": native,
            "http": http,
            "labelled": http,
        }
        for number, (kind, clients) in enumerate(RUNS * rounds):
            result = drive(kind, addresses[kind], clients, seconds, number * IDS_PER_RUN, IDS_PER_RUN)
            results[kind, clients].append(result)
        theirs = [result for run in RUNS if run[0] == "postgres" for result in results[run]]
        ours = [result for run in RUNS if run[0] != "postgres" for result in results[run]]
        check_count("PostgreSQL", sql(peer, "SELECT count(*) FROM events"), theirs)
        check_count("the lake", count_rows(scratch / "lake"), ours)

    for (kind, clients), each in results.items():
        rates = [result["rate"] for result in each]
        p50, p99 = (statistics.median(result[name] for result in each) for name in ("p50_ms", "p99_ms"))
        print(
            f"{kind:<9} {clients:2} clients  {statistics.median(rates):7,.0f} a second"
            f" ({min(rates):,.0f} to {max(rates):,.0f})  p50 {p50:.2f} ms  p99 {p99:.2f} ms"
        )
    for name, (our_run, their_run) in RATIOS.items():
        pairs = zip(results[our_run], results[their_run], strict=True)
        print(f"ratio {name} {statistics.median(a['rate'] / b['rate'] for a, b in pairs):.2f}", flush=True)


def endure(lake: Path, requests: int) -> None:
    """Compares the rate over the first fifth of `requests` with that over as many after them all."""
    window = requests // 5
    with headrace(lake) as (native, _):
        result = drive("native", native, 64, 3600, 0, requests + window)
        check_count("the lake", count_rows(lake), [result])
    print(
        f"native    64 clients  {result['first_rate']:7,.0f} a second at first,"
        f" {result['last_rate']:,.0f} after {requests:,} requests"
        f"  p50 {result['p50_ms']:.2f} ms  p99 {result['p99_ms']:.2f} ms"
        f"  {len(list(lake.rglob('*.parquet')))} files"
    )
    print(f"ratio merge_late_vs_early {result['last_rate'] / result['first_rate']:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.5, help="for each run of each round")
    parser.add_argument("--requests", type=int, default=1_000_000, help="before the late rate is taken")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="headrace-bench-") as scratch:
        if arguments.rounds > 0:
            compare(Path(scratch), arguments.rounds, arguments.seconds)
        if arguments.requests > 0:
            endure(Path(scratch, "long"), arguments.requests)


if __name__ == "__main__":
    main()
