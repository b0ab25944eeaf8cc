"""A table that goes through the steps of nightly jobs at random, beside a model of each of its snapshots."""

import dataclasses
import datetime
import io
import os
import random
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from id_table import EXPIRE_ALL, LAKE, assert_same

SCHEMA = pa.schema({"id": pa.int64(), "day": pa.date32(), "tag": pa.string(), "v": pa.int64()})
DAYS = [datetime.date(2025, 12, 31), datetime.date(2026, 1, 1), datetime.date(2026, 2, 1)]
TAGS = ["a", "a/b", "..", "", "雪", None]
PARTITIONINGS = ["day", "year(day), month(day)", "tag", "bucket(3, tag), day(day)", ""]
LAYOUTS = {
    "plain": (),
    "sorted": ("--sorted-by", "upper(tag) DESC, id"),
    "keyed": ("--key", "id", "--buckets", "2"),
}


def run_with_fault(headrace, arguments, kind, step):
    """Runs a command whose change number `step` to the lake's folder goes wrong. See disk_faults.cc."""
    fault = {
        "FAULT_FOLDER": str(headrace.folder.resolve() / "lake"),
        "FAULT_KIND": kind,
        "FAULT_STEP": str(step),
    }
    fault["LD_PRELOAD"] = str(Path(shutil.which("lake_steps")).parent / "libdisk_faults.so")
    command = headrace.command(arguments)
    return subprocess.run(
        command, cwd=headrace.folder, env=os.environ | fault, capture_output=True, timeout=120
    )


def read_rows(headrace, table, *options):
    scan = headrace.start("scan", table, *LAKE, "--format", "parquet", *options)
    output, errors = scan.communicate()
    assert scan.returncode == 0, errors.decode()
    return [tuple(row.values()) for row in pq.read_table(io.BytesIO(output)).to_pylist()]


@dataclasses.dataclass(frozen=True)
class State:
    name: str = "t"
    rows: tuple = ()  # In the order of loading.
    labels: frozenset = frozenset()
    files: frozenset = frozenset()  # Those of the inbox that are loaded.


class JobModel:
    """Each step is first killed at a random point, and then run again, as a scheduler would."""

    def __init__(self, headrace, layout, seed):
        self.headrace, self.layout, self.rng = headrace, layout, random.Random(f"{layout} {seed}")
        self.state = State()
        self.snapshots = {}  # The one that each step left as the newest.
        self.loads = {}  # The rows of each label.
        self.inbox = {}  # The rows of each file.
        self.count = 0
        columns = ("--columns", "id BIGINT, day DATE, tag VARCHAR, v BIGINT")
        options = ("--set", "data_inlining_row_limit=6", "--set", "parquet_row_group_size=16")
        partitions = ("--partitioned-by", self.rng.choice(PARTITIONINGS[:-1]))
        headrace.run("table", "create", "t", *LAKE, *columns, *options, *partitions, *LAYOUTS[layout])
        self.note()

    def run(self, *steps):
        """Takes each kind of step, and these others, in a random order."""
        steps += (self.load,) * 4 + (self.replace_day, self.load_new_files, self.delete, self.restore) * 2
        steps += (self.repartition, self.rename, self.flush, self.compact, self.repeat_label)
        for step in self.rng.sample(steps, len(steps)):
            step()
            self.note()

    def note(self):
        lines = self.headrace.run("snapshots", *LAKE, "--limit", 1).stdout.splitlines()
        self.snapshots[int(lines[-1].split()[0])] = self.state

    def scan(self, *options, state=None):
        return read_rows(self.headrace, (state or self.state).name, *options)

    def assert_has(self, found, rows):
        assert_same(map(repr, found), map(repr, rows))
        assert self.layout != "plain" or found == list(rows)

    def change(self, arguments, **changes):
        after = dataclasses.replace(self.state, **changes)
        run_with_fault(self.headrace, (*arguments, *LAKE), "kill", self.rng.randrange(1, 60))
        assert Counter(self.scan()) in (Counter(self.state.rows), Counter(after.rows)), arguments
        self.headrace.run(*arguments, *LAKE)
        self.state = after
        self.assert_has(self.scan(), after.rows)

    def write(self, name, days=(*DAYS, None)):
        count = self.rng.choice([1, 3, 7, 60])
        ids = self.rng.sample(range(150), count)
        rows = [
            (id, self.rng.choice(days), self.rng.choice(TAGS), self.count + i) for i, id in enumerate(ids)
        ]
        self.count += count
        (self.headrace.folder / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(list(zip(*rows, strict=True)), schema=SCHEMA), self.headrace.folder / name)
        return tuple(rows)

    def with_rows(self, old, new):
        return tuple({row[0]: row for row in old + new}.values()) if self.layout == "keyed" else old + new

    def load(self):
        label = f"l{self.count}"
        self.loads[label] = self.write(f"{label}.parquet")
        self.repeat_label(label)

    def repeat_label(self, label=None):
        """A label loads again only if a restore has undone it."""
        undone = sorted(self.loads.keys() - self.state.labels)
        if not self.loads:
            return
        label = label or self.rng.choice(undone or sorted(self.loads))
        rows = self.with_rows(self.state.rows, self.loads[label] if label in undone else ())
        arguments = ("load", f"{label}.parquet", "--table", self.state.name, "--label", label)
        self.change(arguments, rows=rows, labels=self.state.labels | {label})

    def replace_day(self):
        day, label = self.rng.choice(DAYS), f"r{self.count}"
        rows = self.with_rows(
            tuple(row for row in self.state.rows if row[1] != day), self.write("day.parquet", [day])
        )
        arguments = ("load", "day.parquet", "--table", self.state.name, "--label", label)
        self.change((*arguments, "--replace-where", f"day = '{day}'"), rows=rows)

    def load_new_files(self):
        name = f"inbox/{self.count:06}.parquet"
        self.inbox[name] = self.write(name)
        new = tuple(row for name, rows in self.inbox.items() if name not in self.state.files for row in rows)
        arguments = ("load", "inbox", "--table", self.state.name, "--new-files-only")
        self.change(arguments, rows=self.with_rows(self.state.rows, new), files=frozenset(self.inbox))

    def delete(self):
        condition, meets = self.rng.choice(
            [
                ("v % 3 = 0", lambda row: row[3] % 3 == 0),
                ("id < 10", lambda row: row[0] < 10),
                ("year(day) = 2025", lambda row: row[1] == DAYS[0]),
                ("tag = 'a/b' OR tag IS NULL", lambda row: row[2] in ("a/b", None)),
            ]
        )
        self.assert_has(self.scan("--where", condition), list(filter(meets, self.state.rows)))
        rows = tuple(row for row in self.state.rows if not meets(row))
        self.change(("delete", self.state.name, "--where", condition), rows=rows)

    def restore(self):
        snapshot = self.rng.choice(list(self.snapshots)[-8:])
        then = vars(self.snapshots[snapshot]) | {"name": self.state.name}
        self.change(("table", "restore", self.state.name, "--snapshot", snapshot), **then)

    def repartition(self):
        sql = self.rng.choice(PARTITIONINGS)
        self.change(
            (
                "table",
                "alter",
                self.state.name,
                *(("--partitioned-by", sql) if sql else ("--reset-partitions",)),
            )
        )

    def rename(self):
        arguments = ("table", "rename", self.state.name, self.state.name + "x", *LAKE)
        run_with_fault(self.headrace, arguments, "kill", self.rng.randrange(1, 20))
        if self.headrace.tables() == [self.state.name]:
            self.headrace.run(*arguments)
        self.state = dataclasses.replace(self.state, name=self.state.name + "x")

    def flush(self):
        self.change(("flush",))

    def compact(self):
        before = max(self.snapshots)
        self.change(("compact", self.state.name, *self.rng.choice([(), ("--purge",)])))
        assert "nothing to do" in self.headrace.run("compact", self.state.name, *LAKE).stderr
        assert self.scan("--changes-since", before) == []

    def expire(self):
        self.change(EXPIRE_ALL)
        self.snapshots = {}
        self.note()

    def verify(self):
        for snapshot, state in self.snapshots.items():
            self.assert_has(self.scan("--snapshot", snapshot, state=state), state.rows)
            rows = Counter(state.rows)
            for *values, operation in self.scan("--changes-since", snapshot):
                if operation == "update":
                    (old,) = (row for row in +rows if row[0] == values[0])
                    rows[old] -= 1
                rows[tuple(values)] += -1 if operation == "delete" else 1
                assert rows[tuple(values)] >= 0
            assert +rows == Counter(self.state.rows), snapshot
        assert self.headrace.run("check", *LAKE).stdout == "ok\n"
