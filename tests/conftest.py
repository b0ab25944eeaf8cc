"""Fixtures for tests that run the headrace program as a user does. `./dev test` puts it on PATH."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import loopback
import pytest

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("HEADRACE_SHARED", ROOT.parent / "shared"))
PATIENCE = 120  # Seconds. Only so that a hang fails its test.


class Headrace:
    """Runs commands in a folder of the test's own, where the lake is `lake`."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []

    def write(self, name, content):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def run(self, *arguments, code=0, stdin=b""):
        command = ["headrace", *map(str, arguments)]
        result = subprocess.run(command, cwd=self.folder, input=stdin, capture_output=True, timeout=PATIENCE)
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        assert code in (None, result.returncode), result.stderr
        return result

    def fails(self, *arguments, code=1, stdin=b""):
        """Returns the message, which must be one line and all of the output."""
        result = self.run(*arguments, code=code, stdin=stdin)
        assert result.stdout == ""
        assert result.stderr.startswith("headrace: ") and result.stderr.count("\n") == 1, result.stderr
        return result.stderr

    def start(self, *arguments, **streams):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        process = subprocess.Popen(["headrace", *map(str, arguments)], cwd=self.folder, **streams)
        self.processes.append(process)
        return process

    def serve(self, *arguments, address="127.0.0.1:0"):
        """Returns the server's process once it listens, with its `address`."""
        with open(self.folder / "serve.log", "ab") as log:
            server = self.start("serve", "--lake", "lake", "--listen", address, *arguments, stderr=log)
        ready = server.stdout.readline().decode()
        assert ready.startswith("listening on 127.0.0.1:"), (self.folder / "serve.log").read_text()
        server.address = ready.split()[-1]
        return server

    def load(self, *arguments, table="t", stdin=b""):
        """Returns the receipt. Loads into the lake directly unless the arguments say where."""
        where = () if {"--server", "--lake"} & set(arguments) else ("--lake", "lake")
        return json.loads(
            self.run("load", *arguments, "--table", table, "--json", *where, stdin=stdin).stdout
        )

    def rows(self, table="t"):
        """The table's rows as lists of text, without the header."""
        text = self.run("scan", table, "--lake", "lake", "--format", "csv").stdout
        return list(csv.reader(io.StringIO(text, newline="")))[1:]

    def tables(self):
        return self.run("table", "list", "--lake", "lake").stdout.split()

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture
def headrace(tmp_path):
    program = Headrace(tmp_path)
    yield program
    program.close()


@pytest.fixture(params=["lake", "server"])
def where(request, headrace):
    """The options that send a load to the lake: directly, and through a real server."""
    return ("--lake", "lake") if request.param == "lake" else ("--server", headrace.serve().address)


@pytest.fixture(scope="session")
def postgres():
    """One real server for all tests. Each takes its own `new_database()`."""
    with loopback.postgres("fsync=off") as server:
        yield server


@pytest.fixture
def shared():
    """Sample data and an independent DuckLake reader, which are kept outside the repository."""
    if not SHARED.is_dir():
        pytest.skip(f"no sample data at {SHARED}")
    return SHARED


@pytest.fixture
def read_lake(shared, headrace):
    """Runs the independent reader on the lake."""

    def read(*arguments):
        command = [sys.executable, shared / "ducklake/read_lake.py", "lake", *arguments]
        result = subprocess.run(
            command, cwd=headrace.folder, capture_output=True, text=True, timeout=PATIENCE
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return read
