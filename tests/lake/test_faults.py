"""A load is whole or absent after kill -9 or a full disk at any step, and upkeep changes no row."""

import itertools
import os
import random
import shutil
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scenes import EVERYTHING, data_files

ROWS = 3000  # In each load of lake_steps.


def step(lake, *commands, fault=None, catalog=None):
    program = Path(shutil.which("lake_steps"))
    settings = {}
    if fault:
        settings = {"LD_PRELOAD": program.parent / "libdisk_faults.so", "FAULT_FOLDER": lake.resolve()}
        settings |= {"FAULT_KIND": fault[0], "FAULT_STEP": str(fault[1])}
    result = subprocess.run(
        [program, catalog or lake.resolve(), *map(",".join, commands)],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert fault or result.returncode == 0, result.stderr
    return result


def loads_in(oracle):
    """How many whole loads the table has, once their rows have been found in order."""
    if not oracle.uri and not (oracle.folder / "catalog.sqlite").exists():
        return 0
    files = oracle.catalog("SELECT path FROM ducklake_data_file ORDER BY row_id_start")
    ids = [
        i
        for (name,) in files
        for i in pq.ParquetFile(oracle.folder / "data/main/t" / name).read()[0].to_pylist()
    ]
    assert ids == list(range(len(ids))) and len(ids) % ROWS == 0
    return len(ids) // ROWS


def assert_only_listed_files_are_left(oracle, number):
    listed = oracle.catalog("SELECT path FROM ducklake_data_file UNION SELECT path FROM ducklake_delete_file")
    assert set(data_files(oracle.folder)) == {oracle.folder / "data/main/t" / path for (path,) in listed}, (
        number
    )


LOAD_A = ("load", "a", "0")
PREPARE_B = ("prepare", "b", str(ROWS))
PREPARE_C = ("prepare", "c", str(2 * ROWS))
SCENARIOS = {
    # What comes before, what is broken and then retried, and what finishes the work.
    "first load": (None, LOAD_A, []),
    "later load": ([LOAD_A], ("load", "b", str(ROWS)), []),
    "prepare": ([LOAD_A], PREPARE_B, [("commit", "b")]),
    "commit of prepared loads": ([LOAD_A, PREPARE_C, PREPARE_B], ("commit", "b", "c"), []),
}


@pytest.mark.parametrize("kind", ["kill", "full"])
@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.catalogs("sqlite")
def test_a_fault_at_any_step_leaves_all_or_nothing(headrace, oracle, kind, scenario):
    before, broken, after = SCENARIOS[scenario]
    lake, start = oracle.folder, headrace.folder / "start"
    start.mkdir()
    if before:
        options = ["--set", "target_file_size=10B", "--set", "parquet_row_group_size=1500"]
        headrace.run("table", "create", "t", "--lake", "start", "--columns", "id BIGINT", *options)
        step(start, *before)
    had = 1 if before else 0
    adds = {"load": 1, "prepare": 0, "commit": 2}[broken[0]]
    codes = set()
    for number in itertools.count(1):
        shutil.rmtree(lake, ignore_errors=True)
        shutil.copytree(start, lake)
        result = step(lake, broken, fault=(kind, number))
        if "fault" not in result.stderr:
            break
        codes.add(result.returncode)
        allowed = {0: [had + adds], 1: [had], 3: [had, had + adds], -9: [had, had + adds]}[result.returncode]
        assert loads_in(oracle) in allowed, (number, result.stderr)

        step(lake, broken, *after, LOAD_A)
        assert loads_in(oracle) == had + adds + len(after), number
        assert_only_listed_files_are_left(oracle, number)
        if number % 8 == 0:
            assert oracle.problems() == []
    assert codes == ({-9} if kind == "kill" else {0, 1, 3})


def states_in(result):
    """The count and the sum of the ids, by snapshot."""
    return {
        int(at): (int(rows), int(total)) for at, rows, total in map(str.split, result.stdout.splitlines())
    }


HISTORY = [
    LOAD_A,
    ("inline", "b", "3000"),
    ("replace", "c", "4000"),
    ("load", "d", "5000"),
    ("inline", "e", "9000"),
]
CHORES = {
    "inlined load": (HISTORY, ("inline", "f", "9010")),
    "flush": (HISTORY, ("flush",)),
    "merge": ([LOAD_A, ("load", "b", str(ROWS))], ("compact",)),
    "rewrite": ([*HISTORY, ("flush",)], ("compact",)),
    "expiry": ([*HISTORY, ("compact",)], ("expire",)),
}


@pytest.mark.parametrize("kind", ["kill", "full"])
@pytest.mark.parametrize("chore", CHORES)
@pytest.mark.catalogs("sqlite")
def test_a_fault_at_any_step_of_upkeep_changes_no_snapshot(headrace, oracle, kind, chore):
    before, broken = CHORES[chore]
    lake, start = oracle.folder, headrace.folder / "start"
    headrace.run(
        "table", "create", "t", "--lake", "start", "--columns", "id BIGINT", "--sorted-by", "id DESC"
    )
    had = states_in(step(start, *before, ("check",)))
    shutil.copytree(start, lake)
    wanted = had | states_in(step(lake, broken, ("check",)))
    for number in itertools.count(1):
        shutil.rmtree(lake)
        shutil.copytree(start, lake)
        result = step(lake, broken, fault=(kind, number))
        if "fault" not in result.stderr:
            break
        lines = step(lake, ("check",), broken, ("expire",), ("check",))
        *found, (_, *last) = (tuple(map(int, line.split())) for line in lines.stdout.splitlines())
        assert all(wanted[at] == (rows, total) for at, rows, total in found), number
        newest = {0: [max(wanted)], 1: [max(had)]}.get(result.returncode, [max(had), max(wanted)])
        assert found[-1][0] in newest and tuple(last) == wanted[max(wanted)], (number, result.stderr)
        assert_only_listed_files_are_left(oracle, number)
    assert number > 5


@pytest.mark.catalogs("sqlite")
def test_a_commit_that_a_killed_process_left_in_the_log_is_synced_before_it_is_reported(headrace):
    server = headrace.serve()
    headrace.load(headrace.write("in.csv", "n\n1\n"), "--server", server.address, "--label", "a")
    server.kill()
    server.wait()
    traced = {
        "LD_PRELOAD": Path(shutil.which("lake_steps")).parent / "libdisk_faults.so",
        "FAULT_KIND": "trace",
    }
    arguments = ("status", "--label", "a", "--table", "t", "--lake", "lake")
    output, _ = headrace.start(*arguments, stderr=subprocess.STDOUT, env=os.environ | traced).communicate()
    assert output.index(b"catalog.sqlite-wal") < output.index(b"visible")


@pytest.mark.catalogs("sqlite")
def test_a_write_that_only_an_early_sync_finds_lost_fails_the_load(headrace):
    noise = random.Random(1).randbytes(20 << 20)
    column = pa.Array.from_buffers(pa.int64(), len(noise) // 8, [None, pa.py_buffer(noise)])
    pq.write_table(pa.table({"n": column}), headrace.folder / "in.parquet")
    fault = {
        "LD_PRELOAD": Path(shutil.which("lake_steps")).parent / "libdisk_faults.so",
        "FAULT_KIND": "lost",
    }
    load = headrace.start("load", "in.parquet", "--table", "t", "--lake", "lake", env=os.environ | fault)
    assert b"cannot sync" in load.communicate()[1] and load.returncode == 1
    assert not list((headrace.folder / "lake").rglob("*.parquet"))


@pytest.mark.catalogs("postgres")
@pytest.mark.skipif(not EVERYTHING, reason="`./dev test postgres` runs it")
@pytest.mark.parametrize("kind", ["kill", "full"])
def test_a_fault_at_any_step_in_a_shared_folder_leaves_all_or_nothing(headrace, oracle, kind):
    options = ["--set", "target_file_size=10B", "--set", "parquet_row_group_size=1500"]
    headrace.run("table", "create", "t", "--lake", "lake", "--columns", "id BIGINT", *options)
    loads = 0
    for number in itertools.count(1):
        first, second = ((f"{number}.{i}", str((loads + i) * ROWS)) for i in range(2))
        work = [("load", *first), ("prepare", *second), ("commit", second[0])]
        result = step(oracle.folder, *work, fault=(kind, number), catalog=oracle.uri)
        assert loads_in(oracle) - loads in ([2] if result.returncode == 0 else [0, 1, 2]), number
        step(oracle.folder, *work, ("expire",), catalog=oracle.uri)
        loads += 2
        assert loads_in(oracle) == loads, number
        assert_only_listed_files_are_left(oracle, number)
        if "fault" not in result.stderr:
            break
    assert number > 20 and oracle.problems() == []


KEYED = {
    # What comes after two upserts, and what is broken.
    "commit and publish": ([], ("upsert", "c", "15")),
    "a version too large for the catalog": ([], ("bulk", "c", "15")),
    "publish from staged files": ([("prepare", "c", "20")], ("commit", "c")),
    "flush and compaction": ([("inline", "c", "8"), ("upsert", "d", "14")], ("compact",)),
}


@pytest.mark.parametrize("kind", ["kill", "full"])
@pytest.mark.parametrize("scenario", KEYED)
@pytest.mark.catalogs("sqlite")
def test_a_fault_at_any_step_of_a_keyed_table_loses_no_commit_and_doubles_no_key(
    headrace, oracle, kind, scenario
):
    before, broken = KEYED[scenario]
    lake, start = oracle.folder, headrace.folder / "start"
    options = ("--columns", "id BIGINT", "--key", "id", "--set", "data_inlining_row_limit=10")
    headrace.run("table", "create", "t", "--lake", "start", *options)
    step(start, ("upsert", "a", "0"), ("upsert", "b", "1"), *before)
    shutil.copytree(start, lake)
    progress = "SELECT committed_version, published_version FROM headrace_key"
    ((first, _),) = oracle.catalog(progress)
    wanted = states_in(step(lake, broken, ("check",)))
    ((last, _),) = oracle.catalog(progress)
    seen = set()
    for number in itertools.count(1):
        shutil.rmtree(lake)
        shutil.copytree(start, lake)
        result = step(lake, broken, fault=(kind, number))
        if "fault" not in result.stderr:
            break
        (state,) = oracle.catalog(progress)
        seen.add(state)
        assert result.returncode != 0 or state == (last, last), number
        lines = step(lake, ("check",), broken, ("expire",), ("check",))
        *found, (_, *newest) = (tuple(map(int, line.split())) for line in lines.stdout.splitlines())
        assert all(wanted[at] == (rows, total) for at, rows, total in found), number
        assert tuple(newest) == wanted[max(wanted)] and oracle.catalog(progress) == [(last, last)], number
        assert_only_listed_files_are_left(oracle, number)
    assert seen == {(first, first), (last, first), (last, last)}
