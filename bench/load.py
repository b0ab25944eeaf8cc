"""Times `headrace load` of a CSV, a JSON and a Parquet file against DuckDB and Polars, which write Parquet.

All use every core, keep the rows in order and write snappy. All guess the column types, except that the
peers are given those of the JSON. Our time is that of the whole process, including syncing the files and
committing; a peer's is that of its statement alone, which syncs nothing. We store integers as differences,
which DuckDB does only if asked for Parquet's second version, so it runs both ways. The quickest of the three
peers counts. A ratio is its time over ours in the same round, so higher is better.

Two whole jobs run against DuckDB alone: a CSV in random order into 365 partitions, and a CSV with a filter
and three derived columns.
"""

import argparse
import os
import resource
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
import memory
import polars as pl
from program import serve

CORES = len(os.sched_getaffinity(0))
SIZE_TOLERANCE = 0.15
PEERS = ("duckdb_v1", "duckdb_v2", "polars")
ROW_COUNTS = {"csv": 6_300_000, "json": 3_200_000, "parquet": 6_300_000}  # About 500 MB of each text.

# Hashes of the row number stand in for a seeded generator: they come out the same on any number of threads.
ROWS = """
    SELECT i AS id,
           (hash(i, 1) % 1000000)::BIGINT AS customer,
           (hash(i, 2) % 100000) / 100 AS amount,
           TIMESTAMP '2026-01-01' + to_milliseconds(i * 1000 + (hash(i, 3) % 1000)::BIGINT) AS placed,
           ['DE', 'FR', 'US', 'JP', 'BR', 'IN', 'GB', 'ES'][(1 + hash(i, 4) % 8)::BIGINT] AS country,
           md5(i::VARCHAR)[:16] AS session,
           ['paid by card', 'gift, wrapped', 'left at the door', 'said "hurry"', 'repeat order', 'collected',
            'paid on delivery', NULL][(1 + hash(i, 5) % 8)::BIGINT] AS note
    FROM range($rows) AS numbers(i)
"""

# Left to guess, DuckDB would keep the timestamps in JSON as text, and the two results could not be compared.
JSON_TYPES = """{id: 'BIGINT', customer: 'BIGINT', amount: 'DOUBLE', placed: 'TIMESTAMP', country: 'VARCHAR',
                 session: 'VARCHAR', note: 'VARCHAR'}"""

POLARS_TYPES = pl.Schema(
    {
        "id": pl.Int64,
        "customer": pl.Int64,
        "amount": pl.Float64,
        "placed": pl.String,
        "country": pl.String,
        "session": pl.String,
        "note": pl.String,
    }
)


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    files: list[Path]  # The Parquet that it wrote, in row order.


def connect() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={"threads": CORES, "autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    database.execute("SET enable_progress_bar = false")
    return database


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def lake_files(lake: Path) -> list[Path]:
    by_name = {path.name: path for path in lake.rglob("*.parquet")}
    with closing(sqlite3.connect(lake / "catalog.sqlite")) as catalog:
        paths = catalog.execute("SELECT path FROM ducklake_data_file ORDER BY row_id_start").fetchall()
    return [by_name[Path(path).name] for (path,) in paths]


def time_load(source: Path, *destination: str) -> float:
    start = time.perf_counter()
    command = ["headrace", "load", str(source), "--table", "orders", "--label", "orders", *destination]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return time.perf_counter() - start


def run_duckdb(version: str, source: Path, out: Path) -> Run:
    target = out / "orders.parquet"
    rows = (
        f"read_json({literal(source)}, columns={JSON_TYPES})" if source.suffix == ".json" else literal(source)
    )
    with connect() as database:
        start, cpu = time.perf_counter(), time.process_time()
        # Not as bound parameters, with which DuckDB takes about half as long again.
        options = f"FORMAT parquet, COMPRESSION snappy, PARQUET_VERSION {version}"
        database.execute(f"COPY (FROM {rows}) TO {literal(target)} ({options})")
        return Run(time.perf_counter() - start, time.process_time() - cpu, [target])


def run_polars(source: Path, out: Path) -> Run:
    target = out / "orders.parquet"
    start, cpu = time.perf_counter(), time.process_time()
    if source.suffix == ".csv":
        rows = pl.scan_csv(source, try_parse_dates=True)
    elif source.suffix == ".json":
        # Polars parses the timestamps several times quicker as a column of text than in its JSON reader.
        rows = pl.scan_ndjson(source, schema=POLARS_TYPES)
        rows = rows.with_columns(pl.col("placed").str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us"))
    else:
        rows = pl.scan_parquet(source)
    rows.sink_parquet(target, compression="snappy")
    return Run(time.perf_counter() - start, time.process_time() - cpu, [target])


def run_lake(source: Path, out: Path) -> Run:
    cpu = children_cpu()
    seconds = time_load(source, "--lake", str(out))
    return Run(seconds, children_cpu() - cpu, lake_files(out))


def run_served(source: Path, out: Path) -> Run:
    cpu = children_cpu()
    with serve(out) as server:
        seconds = time_load(source, "--server", server.native)
    return Run(seconds, children_cpu() - cpu, lake_files(out))


def verify(name: str, ours: Run, peer: Run) -> None:
    """Exits unless both wrote the same types, rows, order and codec, in about the same space."""
    files = {"ours": [str(path) for path in ours.files], "peer": [str(path) for path in peer.files]}
    with connect() as database:
        for side, paths in files.items():
            database.read_parquet(paths).create_view(side)
            codecs = database.execute("SELECT DISTINCT compression FROM parquet_metadata(?)", [paths])
            if codecs.fetchall() != [("SNAPPY",)]:
                sys.exit(f"{name}: {side} did not write snappy")
        if database.sql("DESCRIBE ours").fetchall() != database.sql("DESCRIBE peer").fetchall():
            sys.exit(f"{name}: the column types differ from DuckDB's")
        differing = database.sql(
            "SELECT count(*) FROM ours POSITIONAL JOIN peer WHERE ours IS DISTINCT FROM peer"
        )
        if differing.fetchall() != [(0,)]:
            sys.exit(f"{name}: the rows differ from DuckDB's")
    size, peer_size = (sum(path.stat().st_size for path in run.files) for run in (ours, peer))
    print(f"{name}: the same rows in the same order; {size / 1e6:.1f} MB against {peer_size / 1e6:.1f} MB")
    if abs(size - peer_size) > SIZE_TOLERANCE * peer_size:
        sys.exit(f"{name}: the size is not within {SIZE_TOLERANCE:.0%} of DuckDB's")


def compare(form: str, rows: int, rounds: int) -> None:
    loaders: dict[str, Callable[[Path, Path], Run]] = {
        "duckdb_v1": partial(run_duckdb, "V1"),
        "duckdb_v2": partial(run_duckdb, "V2"),
        "polars": run_polars,
        form: run_lake,
    }
    if form == "csv":
        loaders["csv_served"] = run_served
    ours = [name for name in loaders if name not in PEERS]
    runs: dict[str, list[Run]] = {name: [] for name in loaders}
    with tempfile.TemporaryDirectory(prefix="headrace-bench-") as scratch:
        source = Path(scratch, f"orders.{form}")
        with connect() as database:
            database.execute(f"COPY ({ROWS}) TO {literal(source)} (FORMAT {form})", {"rows": rows})
        gigabytes = source.stat().st_size / 1e9
        print(f"{rows:,} rows, {gigabytes * 1000:.0f} MB of {form}, {CORES} cores")

        for _ in range(rounds):
            for name, loader in loaders.items():
                out = Path(scratch, name)
                shutil.rmtree(out, ignore_errors=True)
                out.mkdir()
                os.sync()  # So that no run pays for writing back the files of the one before.
                runs[name].append(loader(source, out))
        for name in ours:
            verify(name, runs[name][-1], runs["duckdb_v2"][-1])

    for name, results in runs.items():
        times = [run.seconds for run in results]
        seconds = statistics.median(times)
        cpu = statistics.median(run.cpu_seconds for run in results)
        print(
            f"{name:<10}  {seconds:5.2f} s ({min(times):.2f} to {max(times):.2f})"
            f"  {rows / seconds / 1e6:5.2f} M rows/s  {cpu / gigabytes:5.2f} CPU s per GB"
        )
    best = min(PEERS, key=lambda peer: statistics.median(run.seconds for run in runs[peer]))
    for name in ours:
        ratios = [peer.seconds / run.seconds for peer, run in zip(runs[best], runs[name], strict=True)]
        print(f"ratio {name}_vs_duckdb {statistics.median(ratios):.2f}", flush=True)


@dataclass
class Job:
    """A load of the CSV with more to it, in our words and in DuckDB's."""

    arguments: tuple[str, ...]
    query: str  # Of the view `source`.
    copy_options: str = ""


DERIVED = {
    "day": "placed::DATE",
    "gross": "round(amount * 1.19, 2)",
    "place": "lower(country) || '-' || left(session, 4)",
}
JOBS = {
    "partitioned": Job(
        ("--partitioned-by", "day"), "FROM source", ", PARTITION_BY (day), WRITE_PARTITION_COLUMNS"
    ),
    "derived": Job(
        (
            "--where",
            "amount > 100 AND country <> 'US'",
            *(f"--derive={name} = {sql}" for name, sql in DERIVED.items()),
        ),
        f"SELECT *, {', '.join(f'{sql} AS {name}' for name, sql in DERIVED.items())} FROM source "
        "WHERE amount > 100 AND country <> 'US'",
    ),
}


def write_orders(path: Path, rows: int, days: int | None) -> None:
    """With `days`, each row also gets one of that many at random."""
    day = f", DATE '2016-01-01' + (hash(id, 6) % {days})::INTEGER AS day" if days else ""
    with connect() as database:
        database.execute(f"COPY (SELECT *{day} FROM ({ROWS})) TO {literal(path)}", {"rows": rows})


def time_duckdb_job(job: Job, version: str, source: Path, out: Path) -> float:
    with connect() as database:
        start = time.perf_counter()
        query = job.query.replace("source", literal(source))
        options = f"FORMAT parquet, COMPRESSION snappy, PARQUET_VERSION {version}{job.copy_options}"
        database.execute(f"COPY ({query}) TO {literal(out / 'orders')} ({options})")
        return time.perf_counter() - start


def sum_of_rows(files: list[Path]) -> list[tuple[int, int]]:
    """The count and a hash that does not depend on the order."""
    with connect() as database:
        database.read_parquet(list(map(str, files)), hive_partitioning=False).create_view("written")
        names = sorted({*database.table("written").columns} - {"_ducklake_internal_row_id"})
        return database.sql(f"SELECT count(*), sum(hash({', '.join(names)})) FROM written").fetchall()


def compare_job(name: str, rows: int, rounds: int) -> None:
    job = JOBS[name]
    loaders: dict[str, Callable[[Path, Path], float]] = {
        "duckdb_v1": partial(time_duckdb_job, job, "V1"),
        "duckdb_v2": partial(time_duckdb_job, job, "V2"),
        name: lambda source, out: time_load(source, "--lake", str(out), *job.arguments),
    }
    times: dict[str, list[float]] = {loader: [] for loader in loaders}
    with tempfile.TemporaryDirectory(prefix="headrace-bench-") as scratch:
        source = Path(scratch, "orders.csv")
        write_orders(source, rows, 365 if name == "partitioned" else None)
        for _ in range(rounds):
            for loader, run in loaders.items():
                out = Path(scratch, loader)
                shutil.rmtree(out, ignore_errors=True)
                out.mkdir()
                os.sync()
                times[loader].append(run(source, out))
        ours = lake_files(Path(scratch, name))
        theirs = [path for path in Path(scratch, "duckdb_v2").rglob("*") if path.is_file()]
        if sum_of_rows(ours) != sum_of_rows(theirs):
            sys.exit(f"{name}: the rows differ from DuckDB's")
        sizes = [sum(path.stat().st_size for path in files) / 1e6 for files in (ours, theirs)]
        print(f"{name}: the same rows; {len(ours)} files against {len(theirs)}", end=", ")
        print(f"and {sizes[0]:.1f} MB against {sizes[1]:.1f} MB")
    for loader, seconds in times.items():
        print(f"{loader:<11}  {statistics.median(seconds):5.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")
    best = min(("duckdb_v1", "duckdb_v2"), key=lambda peer: statistics.median(times[peer]))
    ratios = [peer / own for peer, own in zip(times[best], times[name], strict=True)]
    print(f"ratio {name}_vs_duckdb {statistics.median(ratios):.2f}", flush=True)


def measure_many_partitions(rows: int) -> None:
    """Loads 3,650 partitions in 128 MB. The ratio is that of bench/memory.py."""
    with tempfile.TemporaryDirectory(prefix="headrace-bench-") as scratch:
        source, lake = Path(scratch, "orders.csv"), Path(scratch, "lake")
        write_orders(source, rows, 3650)
        load = [
            "headrace",
            "load",
            source,
            "--table",
            "orders",
            "--lake",
            lake,
            "--partitioned-by",
            "day",
            *memory.MEMORY,
        ]
        # Through a small process, since a child's peak starts at that of its parent.
        measure = [sys.executable, "-c", "import memory, sys; print(memory.run(sys.argv[1:])[0])"]
        start = time.perf_counter()
        peak = int(subprocess.check_output([*measure, *map(str, load)], cwd=Path(__file__).parent))
        seconds, files = time.perf_counter() - start, lake_files(lake)
        if sum_of_rows(files)[0][0] != rows:
            sys.exit("partitions: the table has the wrong number of rows")
    print(
        f"3,650 partitions: {len(files):,} files in {seconds:.1f} s, with a peak of {peak / memory.MB:.0f} MB"
    )
    print(f"ratio memory_partitions {memory.ALLOWANCE / peak:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", choices=[*ROW_COUNTS, *JOBS], action="append", help="default: all")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    for form in arguments.format or [*ROW_COUNTS, *JOBS]:
        if form in JOBS:
            compare_job(form, arguments.rows or ROW_COUNTS["csv"], arguments.rounds)
        else:
            compare(form, arguments.rows or ROW_COUNTS[form], arguments.rounds)
        if form == "partitioned":
            measure_many_partitions(arguments.rows or ROW_COUNTS["csv"])


if __name__ == "__main__":
    main()
