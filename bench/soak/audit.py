"""Compares the lake's tables with what the clients were told."""

import subprocess
from pathlib import Path

import headrace
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soak import Breach
from soak.journal import Journal
from soak.levels import data_files, open_catalog
from soak.plan import COLUMNS, LANES, Lane, Target, rows_of

type Row = tuple[int | str, ...]


def _tuples(rows: pa.Table) -> list[Row]:
    return list(zip(*rows.to_pydict().values(), strict=True))


class TableModel:
    """What one table may hold."""

    def __init__(self, seed: int, target: Target, round_: int) -> None:
        self.seed = seed
        self.target = target
        self.round = round_
        self.lanes = [lane for lane in LANES if lane.target == target]
        self.seen = dict.fromkeys(self.lanes, 0)  # Loads. One that a reader has seen must stay.
        self.maps: dict[Lane, dict[int | str, Row]] = {lane: {} for lane in self.lanes}

    def compare(self, rows: pa.Table, allowed: dict[Lane, range]) -> None:
        """Each lane's rows must be exactly those of its first loads, as many as its range allows."""
        own = {lane: rows.filter(pc.field("lane") == lane.number) for lane in self.lanes}
        if strangers := len(rows) - sum(map(len, own.values())):
            raise Breach(f"{strangers} rows are of no lane")
        if not self.target.key:
            lane_changes = np.diff(rows["lane"].to_numpy()) != 0
            if rows["place"].to_numpy()[1:][lane_changes].any():
                raise Breach("the rows of two loads are interleaved")
        for lane, found in own.items():
            loads = pc.max(found["load"]).as_py() + 1 if len(found) else 0
            least = max(allowed[lane].start, self.seen[lane])
            if loads < least:
                raise Breach(f"{lane}: load {least - 1} is lost")
            if loads >= allowed[lane].stop:
                raise Breach(f"{lane}: load {loads - 1} is there, and was never sent")
            (self._compare_map if self.target.key else self._compare_series)(lane, found, loads)
            self.seen[lane] = loads

    def _compare_series(self, lane: Lane, found: pa.Table, loads: int) -> None:
        expected = rows_of(self.seed, lane, self.round, range(loads))
        if found.columns == expected.columns:
            return
        pairs = enumerate(zip([*_tuples(found), None], [*_tuples(expected), None], strict=False))
        index, (got, wanted) = next(pair for pair in pairs if pair[1][0] != pair[1][1])
        raise Breach(f"{lane}: {len(found)} rows for {len(expected)}, and row {index} is {got} for {wanted}")

    def _compare_map(self, lane: Lane, found: pa.Table, loads: int) -> None:
        expected = self.maps[lane]
        at = found.column_names.index(self.target.key)
        for change in _tuples(rows_of(self.seed, lane, self.round, range(self.seen[lane], loads))):
            if change[-1]:
                expected.pop(change[at], None)
            else:
                expected[change[at]] = change[:-1]
        got = {row[at]: row for row in _tuples(found)}
        if len(got) < len(found):
            raise Breach(f"{lane}: {len(found)} rows for {len(got)} keys")
        if got != expected:
            key = next(key for key in got | expected if got.get(key) != expected.get(key))
            raise Breach(f"{lane}: the key {key} has {got.get(key)} for {expected.get(key)}")


class Auditor:
    """Owns a target's tables: creates each round's, checks it, and drops it after a last, exact check."""

    def __init__(self, lake: headrace.Lake, folder: Path, seed: int, target: Target, scale: float) -> None:
        self.lake = lake
        self.seed = seed
        self.target = target
        self.round_rows = target.round_rows * scale
        self.journal = Journal(folder, target)
        self.journals = {lane: Journal(folder, lane) for lane in LANES if lane.target == target}
        self.models: list[TableModel] = []
        self.checks = 0
        self.rows = 0  # Those that have had their last check.
        self._create(0)

    def audit(self, clients_ended: bool = False) -> None:
        for model in list(self.models):
            table = self.target.table(model.round)
            ended = {lane: clients_ended or at.round() > model.round for lane, at in self.journals.items()}
            before = {lane: at.loads(model.round) for lane, at in self.journals.items()}
            rows = pa.table(self.lake.scan(table))
            # A lane that goes on may have one load more, whose answer is still on its way.
            allowed = {
                lane: range(before[lane], at.loads(model.round) + (1 if ended[lane] else 2))
                for lane, at in self.journals.items()
            }
            try:
                model.compare(rows, allowed)
            except Breach as breach:
                raise Breach(f"table {table}: {breach}") from None
            self.checks += 1
            if all(ended.values()):
                self.rows += len(rows)
                if not clients_ended:
                    self.lake.drop_table(table)
                    self.models.remove(model)
            elif model is self.models[-1] and not self.target.key and len(rows) >= self.round_rows:
                self._create(model.round + 1)
                self.journal.begin_round()

    def _create(self, round_: int) -> None:
        target = self.target
        self.lake.create_table(
            target.table(round_),
            COLUMNS,
            key=target.key,
            buckets=target.buckets,
            sequence=target.sequence,
            options={"deleted_key_retention": "15s"} if target.sequence else None,
        )
        self.models.append(TableModel(self.seed, target, round_))


def check_lake(lake: Path) -> None:
    done = subprocess.run(["headrace", "check", "--lake", lake], capture_output=True, text=True)
    if done.returncode != 0:
        raise Breach(f"headrace check: {done.stdout}{done.stderr}")


def check_no_strays(lake: Path) -> None:
    """Once all that may expire has expired, every file must be one that the catalog lists."""
    headrace.Lake(lake).expire(retain=0, keep_files=0)
    with open_catalog(lake) as catalog:
        listed = {
            Path(path).name
            for table in ("ducklake_data_file", "ducklake_delete_file", "headrace_key_index")
            for (path,) in catalog.execute(f"SELECT path FROM {table}")
        }
    if strays := [
        file for file in data_files(lake) if file.name not in listed and file.parent.name != ".owner"
    ]:
        raise Breach(f"{len(strays)} files belong to nothing, such as {strays[0]}")
