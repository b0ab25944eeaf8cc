"""Times `headrace.load` of 2,048-row batches against pyarrow's Flight client.

Each sends to a server in another process, whose sink is a Python loop that counts the rows and drops them.
Headrace validates every batch, as it always does. Flight does not, except in the second ratio.
Each time includes connecting.
A ratio is Flight's time over ours in the same round, so higher is better.
"""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import headrace
import numpy as np
import pyarrow as pa
from pyarrow import flight

BATCH_ROWS = 2048


class NullFlight(flight.FlightServerBase):  # type: ignore[misc]
    def __init__(self, report: Connection) -> None:
        super().__init__("grpc://127.0.0.1:0")
        self.report = report

    def do_put(
        self,
        context: object,
        name: flight.FlightDescriptor,
        reader: flight.MetadataRecordBatchReader,
        _: object,
    ) -> None:
        validating = name.command == b"validate"
        rows = 0
        for chunk in reader:
            batch = chunk.data
            if validating:
                batch.validate(full=True)
            rows += batch.num_rows
        self.report.send(rows)


def serve(report: Connection) -> None:
    def drop(load: headrace.Incoming) -> None:
        report.send(sum(batch.num_rows for batch in load))

    with NullFlight(report) as peer, headrace.Server(drop, "127.0.0.1:0") as ours:
        report.send((ours.address, peer.port))
        report.recv()


def orders(batches: int) -> pa.Table:
    """Seven columns and 79 bytes a row, in batches that each have buffers of their own."""
    random = np.random.default_rng(1)
    statuses = pa.array(["open", "paid", "shipped", "returned", "cancelled"])
    notes = pa.array(["".join(map(chr, random.integers(97, 123, 16 + n % 27))) for n in range(999)])

    def batch(ids: pa.Array) -> pa.RecordBatch:
        columns = {
            "id": ids,
            "customer": random.integers(0, 1_000_000, BATCH_ROWS),
            "quantity": random.integers(0, 50, BATCH_ROWS, np.int32),
            "price": random.integers(0, 100_000, BATCH_ROWS) / 100,
            "placed": (1_700_000_000_000_000 + ids * 1000).astype("datetime64[us]"),
            "status": statuses.take(random.integers(0, len(statuses), BATCH_ROWS)),
            "note": notes.take(random.integers(0, len(notes), BATCH_ROWS)),
        }
        return pa.record_batch(columns)

    return pa.Table.from_batches(batch(np.arange(BATCH_ROWS) + n * BATCH_ROWS) for n in range(batches))


def put(table: pa.Table, port: int, command: str) -> None:
    options = [("grpc.enable_http_proxy", 0)]
    with flight.FlightClient(f"grpc://127.0.0.1:{port}", generic_options=options) as client:
        writer, _ = client.do_put(flight.FlightDescriptor.for_command(command), table.schema)
        with writer:
            writer.write_table(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    table = pa.concat_tables([orders(3072)] * 4)  # 2 GB.
    context = multiprocessing.get_context("spawn")
    report, child = context.Pipe()
    server = context.Process(target=serve, args=[child], daemon=True)
    server.start()
    address, port = report.recv()

    senders: dict[str, Callable[[], object]] = {
        "Headrace": lambda: headrace.load(table, "orders", server=address),
        "Flight": lambda: put(table, port, "drop"),
        "Flight, validating": lambda: put(table, port, "validate"),
    }
    seconds: dict[str, list[float]] = {name: [] for name in senders}
    for _ in range(rounds):
        for name, send in senders.items():
            start = time.perf_counter()
            send()
            seconds[name].append(time.perf_counter() - start)
            if report.recv() != table.num_rows:
                raise SystemExit(f"{name} delivered the wrong number of rows")
    report.send(None)
    server.join()

    for name, times in seconds.items():
        print(f"{name}: {table.nbytes / statistics.median(times) / 1e9:.2f} GB/s")
    for name, peer in (("python_vs_flight", "Flight"), ("python_vs_flight_validating", "Flight, validating")):
        ratios = [theirs / ours for ours, theirs in zip(seconds["Headrace"], seconds[peer], strict=True)]
        print(f"{name} ranges from {min(ratios):.2f} to {max(ratios):.2f}")
        print(f"ratio {name} {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
