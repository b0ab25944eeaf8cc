"""Steps that the tests of shared lakes have in common."""

import os
import signal
import subprocess
import time

EVERYTHING = "HEADRACE_TEST_CATALOG" in os.environ  # As in `./dev test postgres`.
SHARDS = range(4 if EVERYTHING else 1)  # Of lake_test, so that several workers can share it.


def lines(first, count):
    return "".join(f"{n}\n" for n in range(first, first + count))


def numbers(headrace, first, count):
    """Writes a file whose column `n` counts, and returns its name."""
    return headrace.write("in.csv", "n\n" + lines(first, count))


def counting(count):
    """What `headrace.rows()` is once such files have been loaded in order."""
    return [[str(n)] for n in range(count)]


def data_files(lake):
    """The files in the lake's folder data/, without the owner's marker."""
    return [path for path in (lake / "data").rglob("*") if path.is_file() and path.parent.name != ".owner"]


def wait_until(condition):
    give_up = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < give_up
        time.sleep(0.01)
    return result


def halt(process, how=signal.SIGSTOP):
    """Returns once every thread has stopped, or died. They run on for a while after the signal is sent."""
    process.send_signal(how)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def run_lake_test(pattern, shard, **settings):
    settings |= {"GTEST_TOTAL_SHARDS": str(len(SHARDS)), "GTEST_SHARD_INDEX": str(shard)}
    command = ["lake_test", "--gtest_brief=1", f"--gtest_filter={pattern}"]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, timeout=1200)
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")
