"""Random loads, changes, flushes, compactions and expiries, against a model of every snapshot."""

import os
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

LAKE = ("--lake", "lake")
TYPES = {
    "SMALLINT": (pa.int16(), [-300, -1, 0, 7, 300]),
    "BIGINT": (pa.int64(), [-(2**63), -1, 0, 7, 2**40]),
    "FLOAT": (pa.float32(), [-1.5, 0.0, 0.10000000149011612, float("inf")]),
    "DOUBLE": (pa.float64(), [-1e300, 0.1, 2.5]),
    "VARCHAR": (pa.string(), ["", "a", "a" * 40, "a" * 40 + "b", "NULL", "雪"]),
    "BLOB": (pa.binary(), [b"", b"\0", b"\0\0", b"\xff"]),
    "BOOLEAN": (pa.bool_(), [False, True]),
    "INTEGER[]": (pa.list_(pa.int32()), [[], [1, None]]),
}
WIDER = {"SMALLINT": "BIGINT", "FLOAT": "DOUBLE"}


class Model:
    def __init__(self, headrace, oracle, seed):
        self.headrace, self.oracle, self.rng = headrace, oracle, random.Random(seed)
        self.columns = {0: ("n", "BIGINT"), 1: ("c1", "SMALLINT"), 2: ("c2", "VARCHAR"), 3: ("c3", "FLOAT")}
        self.names = len(self.columns)
        self.rows = []  # Each has its values by column number. `n` counts the rows as they are loaded.
        self.loaded = 0
        self.sort = []
        self.sorts_on_insert = seed % 2 == 0
        self.row_ids = {}  # By `n`, as first seen.
        self.snapshots = {}
        options = ["data_inlining_row_limit=6", "parquet_row_group_size=16", "target_file_size=2KB"]
        options.append(f"sort_on_insert={self.sorts_on_insert}")
        definitions = ", ".join(map(" ".join, self.columns.values()))
        settings = [word for option in options for word in ("--set", option)]
        headrace.run("table", "create", "t", *LAKE, "--columns", definitions, *settings)
        self.note()

    def note(self):
        for (snapshot,) in self.oracle.catalog(
            "SELECT snapshot_id FROM ducklake_snapshot WHERE snapshot_id > 0 ORDER BY 1"
        ):
            rows = [{name: row.get(c) for c, (name, _) in self.columns.items()} for row in self.rows]
            self.snapshots.setdefault(snapshot, (rows, bool(self.sort)))

    def alter(self, *arguments):
        self.headrace.run("table", "alter", "t", *LAKE, *arguments)

    def new_column(self):
        self.names += 1
        self.columns[self.names] = (f"c{self.names}", self.rng.choice(list(TYPES)))
        return " ".join(self.columns[self.names])

    def load(self):
        flags = ["--replace"] if self.rng.random() < 0.15 else []
        if self.rng.random() < 0.1:
            self.new_column()
            flags += ["--on-new-column", "add"]
        rows = [{0: self.loaded + i} for i in range(self.rng.choice([1, 2, 6, 6, 7, 60]))]
        self.loaded += len(rows)
        for row in rows:
            row |= {c: self.rng.choice([None, *TYPES[kind][1]]) for c, (_, kind) in self.columns.items() if c}
        table = pa.table(
            {
                name: pa.array([row[c] for row in rows], TYPES[kind][0])
                for c, (name, kind) in self.columns.items()
            }
        )
        pq.write_table(table, self.headrace.folder / "in.parquet")
        self.headrace.load("in.parquet", *flags)
        self.rows = rows if "--replace" in flags else self.rows + rows

    def change_columns(self):
        column = self.rng.choice([c for c in self.columns if c] or [None])
        name, kind = self.columns.get(column, (None, None))
        action = self.rng.choice(["add", "drop", "rename", "widen", "widen"]) if column else "add"
        if action == "widen" and kind in WIDER:
            self.columns[column] = (name, WIDER[kind])
            self.alter("--widen-column", f"{name} {WIDER[kind]}")
        elif action == "drop" and column not in [key[0] for key in self.sort]:
            del self.columns[column]
            self.alter("--drop-column", name)
        elif action == "rename":
            self.columns[column] = (name + "x", kind)
            self.alter("--rename-column", f"{name.upper()}={name}x")
        else:
            self.alter("--add-column", self.new_column())

    def change_sort(self):
        plain = [c for c, (_, kind) in self.columns.items() if "[" not in kind]
        chosen = self.rng.sample(plain, min(len(plain), self.rng.randrange(4)))
        self.sort = [
            (c, self.rng.choice(["ASC", "DESC"]), self.rng.choice(["FIRST", "LAST"])) for c in chosen
        ]
        keys = ", ".join(f"{self.columns[c][0]} {way} NULLS {nulls}" for c, way, nulls in self.sort)
        self.alter(*(["--sorted-by", keys] if keys else ["--reset-sort"]))

    def flush(self):
        self.headrace.run("flush", *LAKE)

    def compact(self):
        self.headrace.run("compact", "t", *LAKE)
        assert "nothing to do" in self.headrace.run("compact", "t", *LAKE).stderr
        rows = sorted(self.rows, key=lambda row: self.row_ids.get(row[0], row[0]))
        for c, way, nulls in reversed(self.sort):
            present = sorted(
                (r for r in rows if r.get(c) is not None), key=lambda r: r[c], reverse=way == "DESC"
            )
            absent = [r for r in rows if r.get(c) is None]
            rows = absent + present if nulls == "FIRST" else present + absent
        keys = [c for c, _, _ in self.sort] or [0]
        seen = [[row[self.columns[c][0]] for c in keys] for row in self.scan()]
        assert seen == [[row.get(c) for c in keys] for row in rows]

    def expire(self):
        self.verify()
        self.headrace.run("expire", *LAKE, "--retain", "0", "--keep-files", "0")
        self.snapshots = dict([max(self.snapshots.items())])
        listed = self.oracle.catalog(
            "SELECT path FROM ducklake_data_file UNION SELECT path FROM ducklake_delete_file"
        )
        assert {(path.name,) for path in self.oracle.folder.rglob("*.parquet")} == set(listed)

    def scan(self, *arguments):
        output, _ = self.headrace.start("scan", "t", *LAKE, "--format", "parquet", *arguments).communicate()
        return pq.ParquetFile(pa.BufferReader(output)).read().to_pylist()

    def read_with_row_ids(self, lake, snapshot):
        source = lake.rows(lake.find("t", snapshot), snapshot)
        rows = lake.duck.execute(f"FROM {source} ORDER BY n").to_arrow_table().to_pylist()
        for row in rows:
            row_id = row.pop("rowid")
            assert self.row_ids.setdefault(row["n"], row_id) == row_id
        return rows

    def verify(self):
        lake = self.oracle.module.Lake(self.oracle.folder)
        assert [at for at in lake.snapshots if at > 0] == list(self.snapshots)
        for snapshot, (rows, is_sorted) in self.snapshots.items():
            ours = self.scan("--snapshot", snapshot)
            # A load that was sorted on its way in got its row ids in that order.
            assert self.read_with_row_ids(lake, snapshot) == rows, snapshot
            assert sorted(ours, key=lambda row: row["n"]) == rows, snapshot
            order = [self.row_ids[row["n"]] for row in ours]
            assert is_sorted or order == sorted(order), snapshot
            assert self.sorts_on_insert or all(self.row_ids[row["n"]] == row["n"] for row in rows)
        assert list(self.oracle.module.check(lake)) == []
        assert self.headrace.run("check", *LAKE).stdout == "ok\n"


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEADRACE_MODEL_SEEDS", "2"))))
def test_every_snapshot_keeps_its_rows_and_row_ids(headrace, oracle, seed):
    model = Model(headrace, oracle, seed)
    steps = [model.load] * 8 + [model.change_columns, model.change_sort, model.flush, model.compact] * 2
    for _ in range(2):
        for step in model.rng.sample(steps, len(steps)):
            if model.sorts_on_insert and step in (model.flush, model.compact):
                model.read_with_row_ids(oracle.module.Lake(oracle.folder), max(model.snapshots))
            step()
            model.note()
        model.expire()
    model.verify()
