"""Real servers on loopback, for the benchmarks and the tests."""

import itertools
import os
import pwd
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def output(*command: str | Path, **more: Any) -> str:  # noqa: ANN401
    done = subprocess.run(command, capture_output=True, text=True, **more)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr}")
    return str(done.stdout).strip()


def copy_postgres(into: Path) -> Path:
    """Copies the installation to where another user can run it, and returns its folder of programs."""
    programs, modules, shared = map(
        Path, output("pg_config", "--bindir", "--pkglibdir", "--sharedir").splitlines()
    )
    prefix = programs.parent
    files = [programs / "initdb", programs / "postgres", modules / "plpgsql.so", modules / "dict_snowball.so"]
    libraries = {Path(os.path.normpath(name)) for name in re.findall(r"=> (\S+)", output("ldd", *files))}
    files += [library for library in libraries if library.is_relative_to(prefix)]
    for pattern in (
        "*.sql",
        "*.bki",
        "sql_features.txt",
        "*.sample",
        "timezonesets/*",
        "tsearch_data/*",
        "extension/plpgsql*",
    ):
        files += shared.glob(pattern)
    # The programs have their prefix compiled in. Slashes pad the new one to the same length.
    new_prefix = bytes(into).rjust(len(bytes(prefix)), b"/")
    if len(new_prefix) > len(bytes(prefix)):
        sys.exit(
            f"cannot move PostgreSQL from {prefix} to the longer path {into}; run as another user than root"
        )
    for file in files:
        copy = into / file.relative_to(prefix)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes().replace(bytes(prefix), new_prefix))
        copy.chmod(0o755)
        for folder in copy.relative_to(into).parents:
            (into / folder).chmod(0o755)
    return into / programs.name


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


class Postgres:
    """A running server, whose superuser `tester` needs no password."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.address = f"127.0.0.1:{port}"
        self.numbers = itertools.count()

    def uri(self, database: str = "postgres") -> str:
        return f"postgresql://tester@{self.address}/{database}"

    def sql(self, statement: str, uri: str | None = None) -> str:
        """Returns a line for each row, with `|` between its values."""
        return output("psql", "-XAtqc", statement, uri or self.uri())

    def new_database(self) -> str:
        """Returns the URI of an empty database."""
        name = f"db{next(self.numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.uri(name)


@contextmanager
def postgres(*settings: str) -> Iterator[Postgres]:
    """Starts a server in the temporary folder. Settings are NAME=VALUE; the rest keep their defaults."""
    with (
        tempfile.TemporaryDirectory(prefix="headrace-postgres-") as scratch,
        tempfile.TemporaryDirectory(prefix="pg", dir="/tmp") as short_path,
    ):
        data = Path(scratch, "data")
        data.mkdir()
        programs = Path(output("pg_config", "--bindir"))
        launch: dict[str, Any] = {"cwd": data, "env": {"TZ": "GMT"}}
        if os.geteuid() == 0:  # PostgreSQL will not run as root, and root's own folders are closed to others.
            nobody = pwd.getpwnam("nobody")
            data.parent.chmod(0o711)
            os.chown(data, nobody.pw_uid, nobody.pw_gid)
            programs = copy_postgres(Path(short_path))
            launch |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        create = ["-U", "tester", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
        output(programs / "initdb", "-D", data, *create, **launch)
        running = Postgres(free_port())
        where = ["-h", "127.0.0.1", "-p", str(running.port)]
        command = [str(programs / "postgres"), "-D", str(data), *where, "-k", ""]
        command += [f"--{setting}" for setting in settings]
        log = Path(scratch, "log")
        with log.open("w") as errors, subprocess.Popen(command, stderr=errors, **launch) as server:
            try:
                while subprocess.run(["pg_isready", "-q", *where, "-U", "tester"]).returncode != 0:
                    if server.poll() is not None:
                        sys.exit(log.read_text())
                    time.sleep(0.05)
                yield running
            finally:
                server.send_signal(signal.SIGINT)
