"""The processes, and the faults that befall them.

Two servers share the lake, and two clients each use both, through proxies that cut connections. One of each
is killed again and again. The other lives through the run, so that what it leaks adds up. The same goes
for two replicators, which send to those servers.
"""

import os
import random
import re
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import headrace
from loopback import postgres, tcp_proxy

from soak import Breach
from soak.replication import ReplicatedSchema

PATIENCE = 300  # Seconds. Only so that a hang ends the run.
CUT_CHANCE = 0.01  # For each read of a proxy.
SERVE = (
    "--listen 127.0.0.1:0 --http 127.0.0.1:0 --memory 256MB --retain 15s --keep-files 15s --flush-after 3s"
)


class Process:
    """Has a process group of its own, so that a kill takes its children too."""

    def __init__(self, name: str, command: list[str], folder: Path) -> None:
        self.name = name
        self.command = command
        self.log = folder / f"{name.replace(' ', '-')}.log"
        self.running: subprocess.Popen[str] | None = None

    @property
    def pid(self) -> int:
        assert self.running
        return self.running.pid

    def start(self) -> None:
        with self.log.open("a") as log:
            pipe = subprocess.PIPE
            self.running = subprocess.Popen(
                self.command, stdin=pipe, stdout=pipe, stderr=log, text=True, process_group=0
            )
        self._read_greeting()

    def kill(self) -> None:
        if self.running:
            with self.running, suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.running = None

    def check_alive(self) -> None:
        if self.running and self.running.poll() is not None:
            raise self._breach(f"ended by itself, with {self.running.returncode}")

    def stop(self) -> None:
        assert self.running
        self._ask_to_stop()
        try:
            self.running.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            raise self._breach("does not stop") from None
        if self.running.returncode != 0:
            raise self._breach(f"stopped with {self.running.returncode}")
        self.running = None

    def _ask_to_stop(self) -> None:
        """For a client it is enough that its input closes."""

    def _read_greeting(self) -> None:
        self._last_word()

    def _last_word(self) -> str:
        assert self.running and self.running.stdout
        if not (line := self.running.stdout.readline()):
            raise self._breach("did not start")
        return str(line.split()[-1])

    def _breach(self, what: str) -> Breach:
        return Breach("\n".join([f"the {self.name} {what}", *self.log.read_text().splitlines()[-10:]]))


class Server(Process):
    def __init__(self, name: str, folder: Path, nowhere: str) -> None:
        super().__init__(name, ["headrace", "serve", "--lake", str(folder / "lake"), *SERVE.split()], folder)
        self.nowhere = nowhere
        self.native, self.http = [nowhere], [nowhere]  # The proxies read these for each connection.

    def kill(self) -> None:
        self.native[0] = self.http[0] = self.nowhere  # Another program may get the ports.
        super().kill()

    def check_log(self) -> None:
        """Excuses failed loads, closed connections and a long history, but no failed chore."""
        excused = r"warning (?:(?:HTTP )?load .* failed|closed a connection|table .* of history for )"
        if lines := re.findall(rf"^\S+ (?!{excused})(?:warning|error) .*", self.log.read_text(), re.M):
            raise Breach(f"the {self.name} logged {len(lines)} faults, such as: {lines[0]}")

    def _ask_to_stop(self) -> None:
        os.kill(self.pid, signal.SIGTERM)

    def _read_greeting(self) -> None:
        self.native[0], self.http[0] = self._last_word(), self._last_word()


class Replicator(Process):
    def __init__(self, schema: ReplicatedSchema, folder: Path, servers: str) -> None:
        command = ["headrace", "replicate", "--from", schema.uri, "--server", servers]
        super().__init__(f"{schema.name} replicator", [*command, "--metrics", "127.0.0.1:0"], folder)
        self.schema = schema

    def has_copied(self) -> bool:
        """Whether its first copy has ended. Before that, its tables are not of one moment."""
        return "following the source" in self.log.read_text()

    def _ask_to_stop(self) -> None:
        os.kill(self.pid, signal.SIGTERM)


class Rig:
    """Everything in it runs until `stack` closes."""

    def __init__(self, stack: ExitStack, folder: Path, seed: int, lake: headrace.Lake) -> None:
        self.faults: Counter[str] = Counter()
        self._dice = random.Random(f"cuts {seed}")
        refusing = stack.enter_context(socket.socket())
        refusing.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{refusing.getsockname()[1]}"
        self.servers = [Server(f"{kind} server", folder, nowhere) for kind in ("steady", "killed")]
        proxies = [
            ",".join(stack.enter_context(tcp_proxy(to, self._cut)) for to in (server.native, server.http))
            for server in self.servers
        ]
        client = [sys.executable, "-m", "soak.client", str(folder), str(seed)]
        self.clients = [
            Process(f"{kind} client", [*client, kind, *proxies], folder) for kind in ("steady", "killed")
        ]
        source = stack.enter_context(postgres("wal_level=logical", "fsync=off"))
        servers = ",".join(pair.split(",")[0] for pair in proxies)
        self.replicators = [
            Replicator(ReplicatedSchema(stack, source, kind, lake), folder, servers)
            for kind in ("steady", "killed")
        ]
        self.processes = [*self.servers, *self.clients, *self.replicators]
        for process in self.processes:
            stack.callback(process.kill)
            process.start()

    def restart(self, process: Process) -> None:
        process.check_alive()
        process.kill()
        self.faults[f"kills of the {process.name.split()[-1]}"] += 1
        process.start()

    def cut_source(self) -> None:
        """Spares the killed replicator, which may be starting: a first connection is tried only once."""
        if self.replicators[0].has_copied():
            self.replicators[0].schema.cut("headrace")
            self.faults["cuts by PostgreSQL"] += 1

    def _cut(self, data: bytes, _to_server: bool) -> bytes | None:
        if self._dice.random() >= CUT_CHANCE:
            return data
        self.faults["cut connections"] += 1
        return None
