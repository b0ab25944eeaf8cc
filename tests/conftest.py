"""Fixtures for tests that run the headrace program as a user does. `./dev test` puts it on PATH."""

import csv
import io
import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import loopback
import postgres_catalog
import pytest
import replicated

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("HEADRACE_SHARED", ROOT.parent / "shared"))
PATIENCE = 120  # Seconds. Only so that a hang fails its test.

# Those of whoever runs the tests must not send a test's loads to their own lake.
for variable in ("HEADRACE_LAKE", "HEADRACE_SERVER"):
    os.environ.pop(variable, None)


class Headrace:
    """Runs commands in a folder of the test's own, where the lake is `lake`."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.catalog = None  # The URI, if it is in PostgreSQL.
        self.data = "lake/data"

    def command(self, arguments):
        words = ["headrace", *map(str, arguments)]
        if self.catalog and ("--lake", "lake") in itertools.pairwise(words):
            at = words.index("--lake") + 1
            words[at : at + 1] = [self.catalog, "--data", self.data]
        return words

    def write(self, name, content):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def run(self, *arguments, code=0, stdin=b""):
        command = self.command(arguments)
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
        process = subprocess.Popen(self.command(arguments), cwd=self.folder, **streams)
        self.processes.append(process)
        return process

    def serve(self, *arguments, address="127.0.0.1:0", sink=("--lake", "lake")):
        """Returns the server's process once it listens, with its `address`."""
        with open(self.folder / "serve.log", "ab") as log:
            server = self.start("serve", *sink, "--listen", address, *arguments, stderr=log)
        ready = server.stdout.readline().decode()
        assert ready.startswith(("listening on 127.0.0.1:", "listening on unix:")), (
            self.folder / "serve.log"
        ).read_text()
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

    def columns(self, table="t"):
        """Such as "id BIGINT, name VARCHAR"."""
        lines = self.run("scan", table, "--lake", "lake", "--format", "table").stdout.splitlines()
        names, types = (re.split(r"\s{2,}", line.strip()) for line in lines[:2])
        return ", ".join(f"{name} {kind}" for name, kind in zip(names, types, strict=True))

    def tables(self):
        return self.run("table", "list", "--lake", "lake").stdout.split()

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


def pytest_generate_tests(metafunc):
    """A test's mark `catalogs` names those that it runs on. HEADRACE_TEST_CATALOG is for the rest."""
    if mark := metafunc.definition.get_closest_marker("catalogs"):
        metafunc.parametrize("catalog", mark.args)


@pytest.fixture
def catalog():
    return os.environ.get("HEADRACE_TEST_CATALOG", "sqlite")


@pytest.fixture
def headrace(tmp_path, catalog, request):
    program = Headrace(tmp_path)
    if catalog == "postgres":
        program.catalog = request.getfixturevalue("postgres").new_schema()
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


@pytest.fixture(scope="session")
def logical_postgres():
    """The same, for the tests that replicate from it."""
    with loopback.postgres(*replicated.SETTINGS) as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    with loopback.s3() as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """One real server for all tests, at which the AWS variables point."""
    for name, value in s3_server.variables.items():
        monkeypatch.setenv(name, value)
    return s3_server


@pytest.fixture
def shared():
    """Sample data, which is kept outside the repository."""
    if not SHARED.is_dir():
        pytest.skip(f"no sample data at {SHARED}")
    return SHARED


@pytest.fixture
def read_lake(headrace):
    """Runs the independent reader on the lake."""

    def read(*arguments):
        if headrace.catalog:
            postgres_catalog.copy_to_sqlite(headrace.catalog, headrace.folder / "lake/catalog.sqlite")
        command = [sys.executable, ROOT / "tests/support/read_lake.py", "lake", *arguments]
        result = subprocess.run(
            command, cwd=headrace.folder, capture_output=True, text=True, timeout=PATIENCE
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return read
