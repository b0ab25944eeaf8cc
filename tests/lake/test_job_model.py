"""The steps of whole jobs: in a random order, and with a fault at each change to the disk."""

import itertools
import os
import shutil
import uuid
from collections import Counter

import pytest
from id_table import EXPIRE_ALL, LAKE, assert_same
from job_model import LAYOUTS, JobModel, read_rows, run_with_fault


def assert_only_listed_files_are_left(oracle):
    listed = oracle.catalog("SELECT path FROM ducklake_data_file UNION SELECT path FROM ducklake_delete_file")
    folder = oracle.folder / "data/main/t"
    assert set(folder.rglob("*.parquet")) == {folder / path for (path,) in listed}


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEADRACE_MODEL_SEEDS", "1"))))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_snapshot_has_the_rows_of_the_model(headrace, oracle, layout, seed):
    model = JobModel(headrace, layout, seed)
    for _ in range(2):
        model.run()
        model.verify()
        for snapshot, state in list(model.snapshots.items())[::4]:
            rows = oracle.query("FROM rows", state.name, snapshot).to_pylist()
            assert_same((repr(tuple(row.values())) for row in rows), map(repr, state.rows))
        assert oracle.problems() == []
        model.expire()
        assert_only_listed_files_are_left(oracle)


JOBS = {
    "partitioned load": ("load", "both.csv", "--table", "t", "--label", "l"),
    "replace": ("load", "one.csv", "--table", "t", "--label", "l", "--replace-where", "p = 1 AND id > 3"),
    "new files": ("load", "one.csv", "--table", "t", "--new-files-only"),
    "delete": ("delete", "t", "--where", "p = 0 OR id > 9"),
    "restore": ("table", "restore", "t", "--snapshot", 2),
    "purge": ("compact", "t", "--purge"),
}


@pytest.mark.parametrize(
    ("job", "key", "kind"),
    [*itertools.product(JOBS, [()], ["kill"]), ("replace", ("--key", "id"), "kill"), ("restore", (), "full")],
)
@pytest.mark.catalogs("sqlite")
def test_a_fault_at_any_step_leaves_all_or_nothing(headrace, oracle, job, key, kind):
    def write(name, ids):
        return headrace.write(name, "id,p\n" + "".join(f"{id},{id % 2}\n" for id in ids))

    def rows():
        return Counter(read_rows(headrace, "t"))

    options = ("--partitioned-by", "p", "--set", "data_inlining_row_limit=1", *key)
    headrace.run("table", "create", "t", *LAKE, "--columns", "id BIGINT, p BIGINT", *options)
    headrace.load(write("first.csv", range(20)))
    headrace.run("delete", "t", *LAKE, "--where", "id IN (1, 2, 4)")
    write("both.csv", range(20, 30))
    write("one.csv", range(15, 31, 2))
    start = shutil.copytree(oracle.folder, headrace.folder / "start")
    before = rows()
    headrace.run(*JOBS[job], *LAKE)
    after = rows()
    assert (before == after) == (job == "purge")

    for number in itertools.count(1):
        shutil.rmtree(oracle.folder)
        shutil.copytree(start, oracle.folder)
        result = run_with_fault(headrace, (*JOBS[job], *LAKE), kind, number)
        if b"fault" not in result.stderr:
            break
        assert rows() in {0: [after], 1: [before]}.get(result.returncode, [before, after]), number
        headrace.run(*JOBS[job], *LAKE)
        headrace.run(*EXPIRE_ALL, *LAKE)
        assert rows() == after, number
        assert_only_listed_files_are_left(oracle)
    assert number > 10


@pytest.mark.catalogs("postgres")
def test_the_model_holds_on_s3(headrace, s3):
    headrace.data = f"s3://lake/{uuid.uuid4().hex}"
    model = JobModel(headrace, "keyed", 0)
    model.run(model.expire)
    model.verify()
