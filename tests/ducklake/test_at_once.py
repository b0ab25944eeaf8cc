"""DuckDB and Headrace work on one lake at the same time, and every snapshot is as a model says.

A run is a series of steps. In each step four actors start one random operation together, mostly on the same
table: a client of a server, a direct load, a command of upkeep, and DuckDB. The server also flushes and
merges by itself. Every change reports its snapshot, so the model replays the changes in that order.

After each round of steps both programs read the new snapshots, and again those that expiry has left. Expiry
only takes snapshots from before the previous round, so none goes unread.

    HEADRACE_DUCKLAKE_SEEDS   the number of runs on each catalog (default: 1)
    HEADRACE_DUCKLAKE_SEED    the first seed (default: 0)
    HEADRACE_DUCKLAKE_STEPS   the steps of a run (default: 30)

A seed fixes the operations, but not their timing. One thread runs all of DuckDB's, because its own
transactions are not safe beside each other's flushes and compactions.
"""

import itertools
import os
import random
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import duckdb
import headrace as hr
import pyarrow as pa
import pytest
from duck import is_conflict
from id_table import LAKE, assert_same, create, load

FIRST_SEED = int(os.environ.get("HEADRACE_DUCKLAKE_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("HEADRACE_DUCKLAKE_SEEDS", 1)))
STEPS = int(os.environ.get("HEADRACE_DUCKLAKE_STEPS", 30))
STEPS_IN_A_ROUND = 5
TABLES = ("plain", "keyed")
KEYS = 4000


class Change(NamedTuple):
    """A row is an id and a value. Each change has a value of its own, so no row ever comes back."""

    kind: str  # "put", "delete keys", "delete rows" or "update rows"
    table: str
    rows: dict[int, int]
    new_value: int = 0

    def apply(self, table):
        for id, value in self.rows.items():
            if self.kind == "put":
                table[id] = value
            elif self.kind == "delete keys":
                table.pop(id, None)
            elif table.get(id) == value:  # Another actor may have replaced the row first.
                if self.kind == "delete rows":
                    del table[id]
                else:
                    table[id] = self.new_value


class Model:
    def __init__(self):
        self.changes = []  # Each with its snapshot.
        self.unsure = defaultdict(set)  # By table and snapshot: rows that may or may not be there.

    def rows(self, table, snapshot=None):
        rows = {}
        for committed, change in sorted(self.changes, key=lambda entry: entry[0]):
            if change.table == table and (snapshot is None or committed <= snapshot):
                change.apply(rows)
        return list(rows.items())


class Run:
    """Each `plan_` method makes its random choices, and returns the operation to run on another thread."""

    def __init__(self, headrace, duck, client, seed):
        self.headrace, self.duck, self.client = headrace, duck, client
        self.random = random.Random(seed)
        self.model = Model()
        self.values, self.new_ids = itertools.count(1), itertools.count()
        self.log = []  # The name of each operation that has ended, and of each conflict.
        self.first_snapshot = duck.snapshots()[-1]
        self.compared = Counter()
        self.others = []  # Headrace's operations in this step.
        # When the previous round and this one began, and the newest snapshot then.
        self.horizon = (time.monotonic() - 3600, 0)
        self.round_start = (time.monotonic(), self.first_snapshot)

    def age_of_horizon(self):
        return f"{round((time.monotonic() - self.horizon[0]) * 1000)}ms"

    def new_rows(self, count):
        return dict.fromkeys(itertools.islice(self.new_ids, count), next(self.values))

    def plan_load(self, table, through_server):
        size = self.random.choice(["small", "small", "large"])
        count = self.random.randint(1, 30) if size == "small" else self.random.randint(501, 1200)
        if table == "plain":
            verb, change = "load", Change("put", table, self.new_rows(count))
        else:
            # The two loaders have different keys, because their loads may share a snapshot.
            keys = self.random.sample(range(through_server, KEYS, 2), count)
            verb, kind = self.random.choice([("upsert", "put"), ("upsert", "put"), ("delete", "delete keys")])
            change = Change(kind, table, dict.fromkeys(keys, next(self.values)))
        columns = {"id": list(change.rows), "v": list(change.rows.values())}
        if verb == "delete":
            columns["__op"] = [1] * count

        def send():
            if through_server:
                snapshot = self.client.load(pa.table(columns), table).snapshot
            else:
                lines = [columns, *zip(*columns.values(), strict=True)]
                text = "".join(",".join(map(str, line)) + "\n" for line in lines)
                snapshot = self.headrace.load(self.headrace.write("in.csv", text), table=table)["snapshot"]
            self.model.changes.append((snapshot, change))
            self.log.append(f"headrace {size} {verb}")

        return send

    def plan_upkeep(self, table):
        command = self.random.choice(["flush", "flush", "compact", "compact", "expire", "check"])

        def upkeep():
            age = self.age_of_horizon()
            arguments = {"expire": ("--retain", age, "--keep-files", age), "check": ()}.get(command, (table,))
            result = self.headrace.run(command, *arguments, *LAKE, code=None)
            assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
            self.log.append(f"headrace {command}")

        return upkeep

    def plan_duckdb(self, table):
        verbs = ["delete", "delete", "delete", "flush", "merge", "rewrite", "expire", "query"]
        if table == "plain":  # In a keyed table these would stop the loads until a reindex.
            verbs += ["insert", "insert", "update", "update"]
        verb = self.random.choice(verbs)
        commits_last = self.random.random() < 0.5
        if verb == "query":
            return lambda: self.query(table)
        if verb in ("insert", "update", "delete"):
            return self.plan_duckdb_change(verb, table, commits_last)
        if verb == "expire":
            return self.expire_in_duckdb
        if verb == "flush":
            return lambda: self.flush_in_duckdb(table)
        statement = {
            "merge": f"CALL ducklake_merge_adjacent_files('lake', '{table}')",
            "rewrite": f"CALL ducklake_rewrite_data_files('lake', '{table}', delete_threshold => 0.05)",
        }[verb]
        return lambda: self.transact(verb, lambda: self.duck.run(statement), commits_last)

    def plan_duckdb_change(self, verb, table, commits_last):
        size, count = self.random.choice([("small", 5), ("large", 200)])
        if verb == "insert":
            change = Change("put", table, self.new_rows(count))
            statement = f"INSERT INTO {table} FROM chosen"
        else:
            rows = sorted(self.model.rows(table))
            first = int(self.random.random() * max(len(rows) - count, 0))
            change = Change(f"{verb} rows", table, dict(rows[first : first + count]), next(self.values))
            start = (
                f"DELETE FROM {table}" if verb == "delete" else f"UPDATE {table} SET v = {change.new_value}"
            )
            statement = f"{start} WHERE (id, v) IN (SELECT (id, v) FROM chosen)"
        chosen = pa.table(
            [list(change.rows), list(change.rows.values())], pa.schema({"id": "int64", "v": "int64"})
        )

        def write():
            # DuckDB misreads old snapshots once it gives a delete file to a file that has inlined deletes.
            if size == "large" and verb != "insert" and self.has_inlined_deletes(table):
                return None
            return self.duck.value("FROM lake.current_snapshot()"), self.duck.value(statement)

        def run():
            self.duck.connection.register("chosen", chosen)
            while (result := self.transact(f"{size} {verb}", write, commits_last)) is None:
                self.flush_in_duckdb(table)
            began, changed = result
            if not changed:
                return
            committed = self.duck.value("FROM lake.last_committed_snapshot()")
            self.model.changes.append((committed, change))
            if size == "large" and verb != "insert":
                # DuckDB dates the rows of a delete file from the snapshot after the one that it read, even if
                # its commit comes later.
                for snapshot in range(began + 1, committed):
                    self.model.unsure[table, snapshot].update(change.rows.items())

        return run

    def has_inlined_deletes(self, table):
        ((table_id,),) = self.duck.catalog(
            f"SELECT table_id FROM ducklake_table WHERE table_name = '{table}'"
        )
        name = f"ducklake_inlined_delete_{table_id}"
        try:
            return bool(self.duck.catalog(f"FROM {name} LIMIT 1"))
        except duckdb.CatalogException:
            return False

    def transact(self, name, work, commits_last=False):
        """Runs `work` in a DuckDB transaction, again after each conflict, and returns its result."""
        for _ in range(50):
            self.duck.run("BEGIN")
            try:
                result = work()
            except duckdb.Error as error:
                if not is_conflict(error):
                    raise
                self.duck.run("ROLLBACK")
            else:
                if commits_last:
                    wait(self.others)
                if self.duck.commit():
                    if result is not None:
                        self.log.append(f"duckdb {name}")
                    return result
            self.log.append("conflicts")
            wait(self.others)
        raise AssertionError(f"DuckDB's {name} never gets through")

    def flush_in_duckdb(self, table):
        """Never commits last: a flush takes locks before its commit, so the others would wait for it."""
        flush = f"CALL ducklake_flush_inlined_data('lake', table_name => '{table}')"
        # When DuckDB retries the commit of a flush, it keeps the inlined deletes beside their new delete
        # file, and then misreads the file. So the whole flush is run again in its place.
        self.duck.run("SET ducklake_max_retry_count = 0")
        self.transact("flush", lambda: self.duck.run(flush))
        self.duck.run("SET ducklake_max_retry_count = 10")

    def expire_in_duckdb(self):
        old = [snapshot for snapshot in self.duck.snapshots() if snapshot < self.horizon[1]]
        if old:
            expire = f"SELECT count(*) FROM ducklake_expire_snapshots('lake', versions => {old})"
            self.transact("expire", lambda: self.duck.run(expire))
        before = f"now() - INTERVAL '{self.age_of_horizon()}'"
        clean = f"CALL ducklake_cleanup_old_files('lake', older_than => {before})"
        self.transact("cleanup", lambda: self.duck.run(clean))

    def query(self, table):
        """Reads while the others write, and compares once the model knows what they did."""
        self.duck.run("BEGIN")
        snapshot = self.duck.value("FROM lake.current_snapshot()")
        rows = self.duck.rows(table)
        self.duck.run("COMMIT")
        wait(self.others)
        assert_same(rows, self.model.rows(table, snapshot), f"DuckDB's query of {table} at {snapshot}")
        self.log.append("duckdb query")

    def step(self, pool):
        busy = self.random.choice(TABLES)
        tables = [self.random.choice([busy, busy, *TABLES]) for _ in range(3)]
        ours = [
            self.plan_load(tables[0], True),
            self.plan_load(tables[1], False),
            self.plan_upkeep(tables[2]),
        ]
        theirs = self.plan_duckdb(busy)
        self.others = [pool.submit(operation) for operation in ours]
        theirs()
        for operation in self.others:
            operation.result()

    def compare_snapshots(self, lake):
        snapshots = [snapshot for snapshot in self.duck.snapshots() if snapshot >= self.first_snapshot]
        for snapshot, table in itertools.product(snapshots, TABLES):
            unsure = self.model.unsure[table, snapshot]
            wanted = [row for row in self.model.rows(table, snapshot) if row not in unsure]
            ours = pa.table(lake.scan(table, snapshot=snapshot)).to_pydict()
            readers = {
                "DuckDB": self.duck.rows(table, snapshot),
                "Headrace": zip(*ours.values(), strict=True),
            }
            for reader, rows in readers.items():
                found = [row for row in rows if row not in unsure]
                assert_same(found, wanted, f"{reader}, in {table} at snapshot {snapshot},")
        self.compared.update(snapshots)
        self.horizon, self.round_start = self.round_start, (time.monotonic(), snapshots[-1])

    def history(self):
        """A line for each snapshot that is left, with the model's changes in it."""
        lines = []
        for snapshot, notes in self.duck.catalog(
            "SELECT snapshot_id, changes_made FROM ducklake_snapshot_changes ORDER BY 1"
        ):
            changes = [change for committed, change in self.model.changes if committed == snapshot]
            lines.append(f"{snapshot} {notes} {[f'{change.kind} {len(change.rows)}' for change in changes]}")
        return "\n".join(lines)

    def counts(self):
        counts = dict(sorted(Counter(self.log).items()))
        counts |= {"snapshots compared": len(self.compared), "comparisons": self.compared.total()}
        return ", ".join(f"{name} {count}" for name, count in counts.items())


@pytest.mark.catalogs("sqlite", "postgres")
@pytest.mark.parametrize("seed", SEEDS)
def test_every_snapshot_is_as_the_model_says(headrace, attach, read_lake, record_property, seed):
    create(headrace, table="plain")
    create(headrace, "--key", "id", "--buckets", [2, 1, 3][seed % 3], table="keyed")
    # On SQLite, DuckDB reads the two tables of statistics at different moments, and fails if a table's first
    # load comes between. These rows are deleted again, so that the model starts empty.
    duck = attach()
    for table in TABLES:
        load(headrace, [-1], table=table)
        duck.run(f"DELETE FROM {table}")
    server = headrace.serve("--flush-after", "2s")
    lake = hr.Lake(headrace.catalog or headrace.folder / "lake")
    with hr.Client(server.address) as client, ThreadPoolExecutor(3) as pool:
        run = Run(headrace, duck, client, seed)
        try:
            for step in range(1, STEPS + 1):
                run.step(pool)
                if step % STEPS_IN_A_ROUND == 0 or step == STEPS:
                    run.compare_snapshots(lake)
        except AssertionError:
            print(run.history())
            raise
        finally:
            record_property("counts", run.counts())
    server.terminate()
    assert server.wait() == 0
    assert sorted(run.compared) == list(range(run.first_snapshot, max(run.compared) + 1))
    assert headrace.run("check", *LAKE).stdout == "ok\n"
    assert read_lake("--check", "--strict") == "ok\n"
