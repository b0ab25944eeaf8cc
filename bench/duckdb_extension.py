"""Times an ordered insert from one DuckDB process into another, through Headrace's extension.

Its peers are the same INSERT ... SELECT within one DuckDB, and the query streamed through pyarrow's Flight
into the second DuckDB, which inserts from that stream. The source is a table of orders in a DuckDB file,
warm in memory. The target is a new table in a DuckDB file. Each time ends with the commit, and each result is
checked for its rows and their order. A ratio is the peer's time over ours in one round, so higher is better.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
from duckdb_peer import Peer, connect
from program import print_ratios
from pyarrow import flight

ORDERS = """
    SELECT i AS id, (hash(i, 1) % 1000000)::BIGINT AS customer, (hash(i, 2) % 50)::INTEGER AS quantity,
           (hash(i, 3) % 100000) / 100 AS price, TIMESTAMP '2026-01-01' + to_milliseconds(i) AS placed,
           ['open', 'paid', 'shipped', 'returned', 'cancelled'][(1 + hash(i, 4) % 5)::INTEGER] AS status,
           left(md5(i::VARCHAR), (16 + hash(i, 5) % 17)::INTEGER) AS note
    FROM range({rows}) AS numbers(i)"""
TARGET = "CREATE TABLE target AS " + ORDERS.format(rows=0)
CHECK = "SELECT count(*), count(*) FILTER (id != rowid), sum(hash({table})) FROM {table}"
QUERY = "SELECT * FROM orders"


class InsertingFlight(flight.FlightServerBase):  # type: ignore[misc]
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        super().__init__("grpc://127.0.0.1:0")
        self.connection = connection

    def do_put(
        self, context: object, name: object, reader: flight.MetadataRecordBatchReader, _: object
    ) -> None:
        with self.connection.cursor() as cursor:
            cursor.register("incoming", reader.to_reader())
            cursor.execute("INSERT INTO target SELECT * FROM incoming")


_servers: list[InsertingFlight] = []


def serve_flight(connection: duckdb.DuckDBPyConnection) -> int:
    _servers.append(InsertingFlight(connection))
    return int(_servers[-1].port)


def send_by_flight(source: duckdb.DuckDBPyConnection, port: int) -> None:
    # Batches of a row group were the fastest for this peer.
    batches = source.execute(QUERY).fetch_record_batch(122_880)
    with flight.connect(f"grpc://127.0.0.1:{port}") as client:
        writer, _ = client.do_put(flight.FlightDescriptor.for_path("target"), batches.schema)
        with writer:
            for batch in batches:
                writer.write_batch(batch)


def time_load(load: Callable[[], object], run: Callable[[str], object], expected: object) -> float:
    """`run` is for statements on the target's database."""
    run(TARGET)
    start = time.perf_counter()
    load()
    seconds = time.perf_counter() - start
    assert run(CHECK.format(table="target")) == expected
    run("DROP TABLE target; CHECKPOINT")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    # Otherwise, pyarrow logs a warning for each batch that comes from Flight.
    os.environ["ACERO_ALIGNMENT_HANDLING"] = "ignore"

    with tempfile.TemporaryDirectory() as folder, connect(Path(folder, "source.duckdb")) as source:
        source.execute(f"CREATE TABLE orders AS {ORDERS.format(rows=arguments.rows)}; CHECKPOINT")
        expected = source.execute(CHECK.format(table="orders")).fetchall()
        peer = Peer(Path(folder, "target.duckdb"))
        [(address,)] = peer.run("CALL headrace_serve('127.0.0.1:0')")
        port = peer.run(serve_flight)

        def here(statement: str) -> object:
            return source.execute(statement).fetchall()

        copy = f"COPY ({QUERY}) TO 'headrace://{address}/target' (FORMAT headrace)"
        ratios: dict[str, list[float]] = {"extension_vs_local": [], "extension_vs_flight": []}
        print(f"DuckDB {duckdb.__version__}, {arguments.rows} rows")
        for _ in range(arguments.rounds):
            local = time_load(lambda: here(f"INSERT INTO target {QUERY}"), here, expected)
            ours = time_load(lambda: here(copy), peer.run, expected)
            by_flight = time_load(lambda: send_by_flight(source, port), peer.run, expected)
            print(f"local {local:.2f} s, extension {ours:.2f} s, Flight {by_flight:.2f} s")
            ratios["extension_vs_local"].append(local / ours)
            ratios["extension_vs_flight"].append(by_flight / ours)
        peer.kill()
    print_ratios(ratios)


if __name__ == "__main__":
    main()
