"""`load --new-files-only` and `--filename-column`."""

import fcntl
import json
import os
import uuid

from id_table import EXPIRE_ALL, LAKE, scan

NEW = ("inbox", "--new-files-only")


def deliver(headrace, *numbers):
    for number in numbers:
        headrace.write(f"inbox/{number:03}.csv", f"id\n{number}\n")


def test_each_file_loads_once_for_the_life_of_the_table(headrace, where):
    deliver(headrace, 1, 2)
    assert headrace.load(*NEW, "--filename-column", "file", *where)["rows"] == 2
    assert "no new files" in headrace.run("load", *NEW, "--table", "t", *where).stderr
    headrace.run(*EXPIRE_ALL, *LAKE)
    deliver(headrace, 0)
    assert headrace.load(headrace.folder / "inbox", NEW[1], "--filename-column", "file", *where)["rows"] == 1
    assert [(id, name.rsplit("/")[-1]) for id, name in scan(headrace)] == [
        (n, f"00{n}.csv") for n in range(3)
    ]
    headrace.run("table", "drop", "t", *LAKE)
    assert headrace.load(*NEW, *where)["rows"] == 3


def test_the_rejects_of_earlier_runs_stay_listed(headrace):
    deliver(headrace, 1)
    headrace.load(*NEW)
    # The last file has a new column whose type shows late, so its load starts again.
    late = "id,n\nlost3,1\n" + "3,1\n" * 400_000 + "3,1.5\n"
    for name, text in [("a", "id\nlost1\n"), ("b", "id\n2\n"), ("c", "id\nlost2\n"), ("d", late)]:
        headrace.write(f"inbox/{name}.csv", text)
        headrace.load(*NEW, "--rejects", "bad.csv", "--on-new-column", "add")
    lines = (headrace.folder / "bad.csv").read_text().splitlines()
    assert [line.split(",")[3] for line in lines] == ["value", "lost1", "lost2", "lost3"]


def test_a_restart_keeps_the_rejects_of_the_runs_earlier_transaction(headrace):
    headrace.load(headrace.write("first.csv", "id\n0\n"))
    deliver(headrace, *range(1, 50_000))
    headrace.write("inbox/000.csv", "id\nlost1\n")
    headrace.write("inbox/late.csv", "id,n\nlost2,1\n" + "3,1\n" * 400_000 + "3,1.5\n")
    run = headrace.run("load", *NEW, "--table", "t", *LAKE, "--rejects", "bad.csv", "--on-new-column", "add")
    assert "starting again" in run.stderr and "2 bad rows, the first being inbox/000.csv" in run.stderr
    lines = (headrace.folder / "bad.csv").read_text().splitlines()
    assert [line.split(",")[3] for line in lines] == ["value", "lost1", "lost2"]


def test_runs_that_share_a_file_of_rejects_take_turns(headrace):
    deliver(headrace, 1)
    with open(headrace.folder / "bad.csv", "w") as of_another_run:
        fcntl.flock(of_another_run, fcntl.LOCK_EX)
        run = headrace.start("load", *NEW, "--table", "t", *LAKE, "--rejects", "bad.csv")
        assert b"waiting for another run that writes bad.csv" in run.stderr.readline()
    assert run.wait() == 0 and scan(headrace) == [(1,)]


def test_the_history_names_the_files_that_were_new(headrace):
    for numbers in ([1, 2, 3], [4]):
        deliver(headrace, *numbers)
        headrace.load(*NEW)
    history = headrace.run("history", "--json", *LAKE).stdout.splitlines()
    assert [json.loads(line)["source"] for line in history] == ["inbox/001.csv and 2 more", "inbox/004.csv"]


def test_a_changed_file_is_an_error_but_a_touched_one_is_not(headrace):
    deliver(headrace, 1)
    snapshot = headrace.load(*NEW)["snapshot"]
    os.utime(headrace.folder / "inbox/001.csv", (1, 1))
    assert headrace.load(*NEW)["rows"] == 0
    headrace.write("inbox/001.csv", "id\n9\n")
    deliver(headrace, 2)
    message = headrace.fails("load", *NEW, "--table", "t", *LAKE)
    assert f'001.csv has changed since it was loaded into "t" in snapshot {snapshot}' in message
    assert "table restore" in message and scan(headrace) == [(1,)]


def test_a_load_that_fails_records_no_file(headrace):
    deliver(headrace, 1)
    headrace.load(*NEW)
    deliver(headrace, 2)
    headrace.write("inbox/003.csv", "id\nx\n")
    headrace.fails("load", *NEW, "--table", "t", *LAKE)
    deliver(headrace, 3)
    assert headrace.load(*NEW)["rows"] == 2


def test_runs_at_once_load_each_file_once(headrace, where):
    for round in range(3):
        runs = []
        for run in range(3):
            deliver(headrace, *range(30 * round + 10 * run, 30 * round + 10 * run + 10))
            runs.append(headrace.start("load", *NEW, "--table", "t", "--json", *where))
        results = [run.communicate() for run in runs]
        assert [run.returncode for run in runs] == [0] * 3, results
        assert sum(json.loads(output)["rows"] for output, _ in results) == 30
    assert scan(headrace) == [(n,) for n in range(90)]


def test_an_empty_inbox_is_no_error(headrace):
    assert "inbox" in headrace.fails("load", *NEW, "--table", "t", *LAKE)
    (headrace.folder / "inbox").mkdir()
    assert headrace.load(*NEW)["rows"] == 0


def test_objects_on_s3_load_once(headrace, s3):
    prefix = f"lake/{uuid.uuid4().hex}"
    assert headrace.load(f"s3://{prefix}/", "--new-files-only")["rows"] == 0
    headrace.fails("load", "s3://no-such-bucket/in/", "--new-files-only", "--table", "t", *LAKE)
    for number in range(2):
        s3.request("PUT", f"{prefix}/{number}.csv", f"id\n{number}\n".encode())
        assert headrace.load(f"s3://{prefix}/", "--new-files-only")["rows"] == 1
    assert scan(headrace) == [(0,), (1,)]
