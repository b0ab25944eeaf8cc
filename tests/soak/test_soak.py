"""The soak runs, and its checks fail when they should."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import headrace as hr
import pyarrow as pa
import pytest
import soak
from soak import Breach
from soak.audit import Auditor, check_lake, check_no_strays
from soak.journal import FIRST_TRY
from soak.levels import Gauge, Levels, of_process
from soak.plan import BY_NUMBER, ORDERED, rows_of
from soak.replication import Model
from soak.rig import Server

SEED = 5


def test_a_short_soak_loads_every_target_through_kills():
    path = f"{Path(soak.__file__).parents[1]}:{os.environ.get('PYTHONPATH', '')}"
    # Not in tmp_path, which is closed to the user that PostgreSQL may run as.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o711)
        done = subprocess.run(
            [sys.executable, "-m", "soak", "--minutes", "0.1"],
            env=os.environ | {"PYTHONPATH": path, "TMPDIR": folder},
            capture_output=True,
            text=True,
        )
        left = os.listdir(folder)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "kills of the client" in done.stdout and "kills of the server" in done.stdout
    assert len(re.findall(r"replicator: [1-9][\d,]* transactions, [1-9]", done.stdout)) == 2, done.stdout
    assert len(re.findall(r"^\w+ +[1-9][\d,]* +\d+ +\d+$", done.stdout, re.M)) == 4, done.stdout
    assert left == []


class Scene:
    """A real lake, whose first lane has been told that two loads have committed."""

    def __init__(self, folder, target):
        self.lake = hr.Lake(folder / "lake", create_if_missing=True)
        self.table = target.table(0)
        self.auditor = Auditor(self.lake, folder, SEED, target, scale=1)
        self.lane, self.other_lane, *_ = self.auditor.journals
        self.auditor.journals[self.lane].add(FIRST_TRY * 2)

    def rows(self, *loads):
        return rows_of(SEED, self.lane, 0, range(*loads))

    def audit(self, *parts, ended=False):
        hr.load(pa.concat_tables(parts), self.table, lake=self.lake, replace=True)
        self.auditor.audit(ended)


def test_the_audit_finds_rows_that_are_lost_doubled_reordered_or_not_acknowledged(tmp_path):
    scene = Scene(tmp_path, ORDERED)
    rows, unanswered = scene.rows(2), scene.rows(2, 3)
    other = rows_of(SEED, scene.other_lane, 0, range(1))
    for parts, message in (
        ([scene.rows(1)], "load 1 is lost"),
        ([rows[:7], rows[8:]], f"{len(rows) - 1} rows for {len(rows)}, and row 7 is"),
        ([rows[:8], rows[7:]], f"{len(rows) + 1} rows for {len(rows)}, and row 8 is"),
        ([rows[:7], rows[8:9], rows[7:8], rows[9:]], f"{len(rows)} rows for {len(rows)}, and row 7 is"),
        ([rows[:7], other, rows[7:]], "interleaved"),
        ([rows, unanswered[:-1]], "is None for"),
        ([scene.rows(4)], "load 3 is there, and was never sent"),
    ):
        with pytest.raises(Breach, match=message):
            scene.audit(*parts)
    scene.audit(rows, ended=True)
    with pytest.raises(Breach, match="load 2 is there"):
        scene.audit(rows, unanswered, ended=True)
    scene.audit(rows, unanswered)
    with pytest.raises(Breach, match="load 2 is lost"):
        scene.audit(rows)


def test_the_audit_finds_a_key_that_is_lost_stale_or_doubled(tmp_path):
    scene = Scene(tmp_path, BY_NUMBER)
    scene.audit(scene.rows(2))
    with pytest.raises(Breach, match="has None for"):
        scene.audit(scene.rows(1, 2))
    with pytest.raises(Breach, match=r"has \(.*\) for None"):
        scene.audit(scene.rows(2).filter(pa.compute.field("__op") == 0))
    scene.audit(scene.rows(2))
    rows = pa.table(scene.lake.scan(scene.table))
    model = scene.auditor.models[0]
    with pytest.raises(Breach, match=f"{len(rows) + 1} rows for {len(rows)} keys"):
        model.compare(pa.concat_tables([rows, rows[:1]]), dict.fromkeys(model.lanes, range(3)))


def test_the_audit_finds_a_replicated_table_that_is_of_another_transaction():
    def tables_at(number):
        model = Model()
        model.advance_to(number)
        items = [{"id": key, "n": n, "note": note} for key, (n, note) in model.items.items()]
        return pa.Table.from_pylist(items), pa.table({"n": range(1, number + 1)})

    model = Model()
    model.advance_to(600)
    (items, log), (old_items, old_log) = tables_at(600), tables_at(599)
    model.compare(items, log)
    without_notes = items.set_column(2, "note", pa.nulls(len(items), pa.string()))
    for wrong in (old_items, without_notes, pa.concat_tables([items, items[:1]])):
        with pytest.raises(Breach, match="its items"):
            model.compare(wrong, log)
    for wrong in (old_log, pa.concat_tables([log, log[-1:]])):
        with pytest.raises(Breach, match="its log"):
            model.compare(items, wrong)
    with pytest.raises(Breach, match="gone back"):
        model.advance_to(599)


def test_a_stray_and_a_missing_file_are_found(tmp_path):
    scene = Scene(tmp_path, ORDERED)
    scene.audit(scene.rows(2))
    lake = tmp_path / "lake"
    check_no_strays(lake)
    check_lake(lake)
    file = next(lake.rglob("*.parquet"))
    file.rename(file.with_stem("stray"))
    with pytest.raises(Breach, match="stray.parquet"):
        check_no_strays(lake)
    with pytest.raises(Breach, match="is missing"):
        check_lake(lake)


def test_a_failed_chore_is_a_breach_and_a_failed_load_is_not(tmp_path):
    server = Server("server", tmp_path, nowhere="")
    server.log.write_text('T warning load "a" into "t" failed: the lease ran out\n')
    server.check_log()
    server.log.write_text('T info stopping\nT warning flushing table "t": the disk is full\n')
    with pytest.raises(Breach, match="flushing"):
        server.check_log()


def test_a_rising_series_is_found_and_warming_up_or_swinging_is_not():
    shapes = {
        "rises": lambda step: 100 + step / 2,
        "warms up": lambda step: 5 * min(step, 20),
        "swings": lambda step: 100 + 30 * (step % 5),
    }
    levels = Levels()
    for step in range(101):
        levels.add(step / 100, {Gauge(name, 1.1, 8): shape(step) for name, shape in shapes.items()})
    assert levels.judge()[1] == ["rises"]


def test_a_process_that_leaks_is_found():
    leak = "import os, threading\nkept = []\nwhile input('\\n'):\n"
    leak += " kept += [b'x' * 2**22, os.pipe(), threading.Timer(600, int)]; kept[-1].start()"
    levels = Levels()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", leak], text=True, **pipes) as process:
        try:
            for step in range(21):
                process.stdout.readline()
                levels.add(step / 20, of_process("its", process.pid))
                print("more", file=process.stdin, flush=True)
        finally:
            process.kill()
    assert levels.judge()[1] == ["its memory, MiB", "its descriptors", "its threads"]
