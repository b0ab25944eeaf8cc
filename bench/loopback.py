"""Real servers on loopback, for the benchmarks and the tests."""

import itertools
import json
import os
import pwd
import re
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import Any

POSTGRES_MODULES = ("plpgsql", "dict_snowball", "pgoutput", "libpqwalreceiver", "utf8_and_iso8859_1")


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
    files = [programs / "initdb", programs / "postgres"]
    files += [modules / f"{name}.so" for name in POSTGRES_MODULES]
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


_reserved: list[socket.socket] = []


def free_port() -> int:
    """Nobody listens there. While this process lives, only a server that asks for it by number gets it."""
    _reserved.append(holder := socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return int(holder.getsockname()[1])


class Postgres:
    """A running server, whose superuser `tester` needs no password."""

    def __init__(self, programs: Path, data: Path, settings: Sequence[str], launch: dict[str, Any]) -> None:
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.data = data
        self.log = data.parent / "log"
        self.numbers = itertools.count()
        self.where = ["-h", "127.0.0.1", "-p", str(self.port)]
        self.command = [str(programs / "postgres"), "-D", str(data), *self.where, "-k", ""]
        self.command += [f"--{setting}" for setting in settings]
        self.launch = launch
        self.start()

    def start(self) -> None:
        with self.log.open("a") as errors:
            self.process = subprocess.Popen(self.command, stderr=errors, **self.launch)
        while subprocess.run(["pg_isready", "-q", *self.where, "-U", "tester"]).returncode != 0:
            if self.process.poll() is not None:
                sys.exit(self.log.read_text())
            time.sleep(0.05)

    def stop(self, crash: bool = False) -> None:
        self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self.process.wait()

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

    def new_schema(self) -> str:
        """The same for an empty schema, which is quicker to make."""
        name = f"schema{next(self.numbers)}"
        self.sql(f"CREATE SCHEMA {name}")
        return f"{self.uri()}?options=-csearch_path%3D{name}"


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
        running = Postgres(programs, data, settings, launch)
        try:
            yield running
        finally:
            running.stop(crash=True)


class S3:
    """A running server, which has the bucket `lake` and takes only the key in `variables`."""

    KEY = "tester"
    SECRET = "not-a-secret"

    def __init__(self, port: int) -> None:
        self.port = port
        self.endpoint = f"http://127.0.0.1:{port}"
        self.variables = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": self.KEY,
            "AWS_SECRET_ACCESS_KEY": self.SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def request(self, method: str, path: str, body: bytes = b"") -> str:
        """Returns the reply to a signed request, or an empty string if it failed."""
        signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{self.KEY}:{self.SECRET}"]
        command = [
            "curl",
            "-sf",
            "--noproxy",
            "*",
            "-w",
            " ",
            "-X",
            method,
            *signed,
            f"{self.endpoint}/{path}",
        ]
        done = subprocess.run(command + ["--data-binary", "@-"] * bool(body), input=body, capture_output=True)
        return done.stdout.decode() if done.returncode == 0 else ""


@contextmanager
def s3() -> Iterator[S3]:
    """Starts SeaweedFS in the temporary folder."""
    ports = [free_port() for _ in range(8)]
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    running = S3(ports[0])
    user = {
        "name": S3.KEY,
        "credentials": [{"accessKey": S3.KEY, "secretKey": S3.SECRET}],
        "actions": ["Admin"],
    }
    with tempfile.TemporaryDirectory(prefix="headrace-s3-") as scratch:
        Path(scratch, "users.json").write_text(json.dumps({"identities": [user]}))
        command = [
            "weed",
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
        ]
        command += ["-s3", "-s3.config=users.json", "-s3.port.iceberg=0", "-master.peers=none"]
        command += [f"-s3.localSocket={scratch}/s3.sock", f"-filer.localSocket={scratch}/filer.sock"]
        command += ["-master.volumeSizeLimitMB=1024", "-volume.max=64", "-volume.minFreeSpace=0"]
        command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
        log = Path(scratch, "log")
        launch: dict[str, Any] = {"cwd": scratch, "env": {"PATH": os.environ["PATH"], "TMPDIR": scratch}}
        with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out, **launch) as server:
            try:
                deadline = time.monotonic() + 60
                # Left to itself, it has the first writes wait 15 seconds for their volumes.
                grow = [
                    "curl",
                    "-sf",
                    "--noproxy",
                    "*",
                    f"127.0.0.1:{ports[2]}/vol/grow?collection=lake&count=8",
                ]
                while (
                    not running.request("PUT", "lake") or subprocess.run(grow, capture_output=True).returncode
                ):
                    if server.poll() is not None or time.monotonic() > deadline:
                        sys.exit(log.read_text())
                    time.sleep(0.1)
                yield running
            finally:
                server.kill()
                # It makes these whatever its options say.
                for port in ports:
                    for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                        leftover.unlink()


@contextmanager
def serving(server: socketserver.ThreadingTCPServer | ThreadingHTTPServer) -> Iterator[str]:
    """Runs it in the background, and yields its address."""
    server.daemon_threads = True
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    with server:
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
            thread.join()


def tcp_proxy(
    addresses: list[str], edit: Callable[[bytes, bool], bytes | None] = lambda data, _: data
) -> AbstractContextManager[str]:
    """Gives each connection to the next address that answers.

    `edit(data, to_server)` returns the bytes to pass on, or None to cut the connection.
    """
    turns = itertools.count()

    def relay(source: socket.socket, target: socket.socket, to_server: bool) -> None:
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and (edited := edit(data, to_server)) is not None:
                target.sendall(edited)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            first = next(turns) % len(addresses)
            for address in addresses[first:] + addresses[:first]:
                host, port = address.split(":")
                with suppress(ConnectionRefusedError), socket.create_connection((host, int(port))) as server:
                    back = threading.Thread(target=relay, args=[server, self.request, False], daemon=True)
                    back.start()
                    relay(self.request, server, True)
                    return back.join()

    return serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
