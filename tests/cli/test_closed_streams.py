"""The exit code of a load tells its outcome, whatever has become of its output."""

import os
import subprocess

import pytest


@pytest.mark.parametrize("redirection", [">&-", "2>&-", "<&- >&- 2>&-", ">/dev/full 2>&1", "2>&1"])
def test_the_exit_code_tells_the_outcome(headrace, where, redirection):
    def load(*arguments):
        command = headrace.command(["load", *arguments, "--table", "t", *where])
        reader, broken_pipe = os.pipe()
        os.close(reader)
        with open(broken_pipe, "wb") as stdout:
            shell = ["sh", "-c", f'exec "$@" {redirection}', "sh", *command]
            return subprocess.run(shell, cwd=headrace.folder, stdout=stdout, timeout=120).returncode

    good, bad = headrace.write("good.csv", "n\n1\n"), headrace.write("bad.csv", "n\nx\n")
    assert [load(good, "--json"), load(good), load(bad), load(good, "--typo")] == [0, 0, 1, 2]
    assert load(bad, "--rejects", "rejects.csv", "--json") == 0
    assert (headrace.folder / "rejects.csv").read_text().count("\n") == 2
    assert headrace.rows() == [["1"], ["1"]]
