"""Transactions and partial updates against dictionaries, through two servers that are killed meanwhile."""

import itertools
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import headrace as hr
import pyarrow as pa
import pytest

LAKE = ("--lake", "lake")
WRITERS = 6
STEPS = 25
KEYED = ("accounts", "holds")
CHANGES = pa.schema({"id": "int64", "amount": "int64", "__op": "int8"})


class Servers:
    """Two, each with a client."""

    def __init__(self, headrace):
        self.headrace = headrace
        self.running = [self.start() for _ in range(2)]
        self.restarting = threading.Lock()

    def start(self):
        process = self.headrace.serve("--lease", "2s")
        return process, hr.Client(process.address, connect_timeout=1, timeout=10)

    def crash(self, which):
        with self.restarting:
            self.running[which][0].kill()
            self.running[which] = self.start()

    def commit(self, generator, send):
        """Sends a labelled load, to either server, until one says that it has committed."""
        for _ in range(200):
            with self.restarting:
                client = generator.choice(self.running)[1]
            try:
                return send(client)
            except hr.RefusedError:
                raise
            except hr.Error as error:
                last = error
        raise last


class Writer:
    """Has keys of its own, so that the order of its loads alone decides them."""

    def __init__(self, number, seed):
        self.number, self.generator = number, random.Random(seed * WRITERS + number)
        self.model = {table: {} for table in KEYED}

    def keys(self):
        count = self.generator.choice([1, 2, 30])  # To be inlined, and to make a file.
        return [self.generator.randrange(40) * WRITERS + self.number for _ in range(count)]

    def transfer(self):
        """Changes amounts alone, and books the difference."""
        tables, moved = {}, 0
        for table in self.generator.sample(KEYED, 2):
            rows = []
            for key in self.keys():
                amount, note = self.model[table].pop(key, (0, None))
                rows.append(
                    {
                        "id": key,
                        "amount": self.generator.randrange(1000),
                        "__op": int(self.generator.random() < 0.2),
                    }
                )
                moved -= amount
                if not rows[-1]["__op"]:
                    self.model[table][key] = (rows[-1]["amount"], note)
                    moved += rows[-1]["amount"]
            tables[table] = pa.Table.from_pylist(rows, CHANGES)
        return tables | {"ledger": pa.table({"amount": [-moved]})}

    def annotate(self, note):
        """Changes notes alone, in one table."""
        table, keys = self.generator.choice(KEYED), self.keys()
        for key in keys:
            self.model[table][key] = (self.model[table].get(key, (0, None))[0], note)
        return {table: pa.table({"id": keys, "note": [note] * len(keys)})}

    def run(self, servers, progress):
        for step in range(STEPS):
            label = f"{self.number}/{step}"
            tables = self.transfer() if self.generator.random() < 0.6 else self.annotate(label)
            # It does not wait for the publish, so transactions find loads that wait on some of their tables.
            options = {"label": label, "visible_timeout": 0}
            servers.commit(
                random.Random(label), lambda client, t=tables, o=options: client.load_tables(t, **o)
            )
            progress.release()


@pytest.mark.catalogs("sqlite", "postgres")
@pytest.mark.parametrize("seed", range(int(os.environ.get("HEADRACE_MODEL_SEEDS", "2"))))
def test_three_tables_balance_at_every_snapshot(headrace, seed):
    for table in KEYED:
        columns = "id BIGINT, amount BIGINT DEFAULT 0, note VARCHAR"
        headrace.run(
            "table", "create", table, *LAKE, "--columns", columns, "--key", "id", "--buckets", 1 + seed % 2
        )
    headrace.run("table", "create", "ledger", *LAKE, "--columns", "amount BIGINT")
    servers, progress = Servers(headrace), threading.Semaphore(0)
    writers = [Writer(number, seed) for number in range(WRITERS)]
    with ThreadPoolExecutor(WRITERS) as pool:
        runs = [pool.submit(writer.run, servers, progress) for writer in writers]
        for turn, table in zip(range(6), itertools.cycle((*KEYED, "ledger"))):
            for _ in range(WRITERS * STEPS // 7):
                assert progress.acquire(timeout=60), [run.exception() for run in runs if run.done()]
            servers.crash(turn % 2)
            headrace.run("flush" if turn < 3 else "compact", table, *LAKE, code=None)
    for run in runs:
        run.result()

    with hr.Lake(headrace.catalog or headrace.folder / "lake") as lake:
        lake.publish()
        for table in KEYED:
            found = sorted(tuple(row.values()) for row in pa.table(lake.scan(table)).to_pylist())
            assert found == sorted(
                (key, *row) for writer in writers for key, row in writer.model[table].items()
            )
        snapshots = [snapshot.id for snapshot in lake.list_snapshots(100_000) if snapshot.id >= 3]
        assert len(snapshots) > STEPS
        for snapshot in snapshots:
            scans = (pa.table(lake.scan(table, snapshot=snapshot)) for table in (*KEYED, "ledger"))
            assert sum(sum(rows["amount"].to_pylist()) for rows in scans) == 0, snapshot
        assert lake.check() == []
