"""The data source "faulty": Headrace's own, with faults at chosen points of chosen tasks.

The option `faults` maps "PARTITION during" or "PARTITION after" to an action. Each happens once, on the first
attempt that gets there, which leaves a file of that name in the folder `record`.
"""

import json
import os
import signal
import threading
from contextlib import suppress
from pathlib import Path

from headrace.spark import HeadraceDataSource
from pyspark import TaskContext
from pyspark.sql.datasource import DataSourceArrowWriter


def kill_executor():
    daemon = Path(f"/proc/{os.getppid()}/stat").read_text()
    executor = int(daemon.rpartition(")")[2].split()[1])
    assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
    os.kill(executor, signal.SIGKILL)
    os._exit(1)


def sockets_of(process):
    """Its TCP sockets, as pairs of the near and the far address."""
    links = set()
    for descriptor in Path(f"/proc/{process}/fd").iterdir():
        with suppress(OSError):
            links.add(os.readlink(descriptor))
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:])
    return {(row[1], row[2]) for row in rows if f"socket:[{row[9]}]" in links}


def own_server(servers):
    """The one that has this task's stream."""
    ends = {(far, near) for near, far in sockets_of(os.getpid())}
    return next(server for server in servers if ends & sockets_of(server))


class FaultyWriter(DataSourceArrowWriter):
    def __init__(self, writer, faults, record):
        self.writer, self.faults, self.record = writer, faults, record

    def strike(self, moment):
        name = f"{TaskContext.get().partitionId()} {moment}"
        if name not in self.faults or (self.record / name).exists():
            return
        (self.record / name).touch()
        match self.faults[name].split():
            case ["raise"]:
                raise RuntimeError("an injected fault")
            case ["hang"]:
                threading.Event().wait()
            case ["kill", "executor"]:
                kill_executor()
            case ["kill", *servers]:
                os.kill(own_server(map(int, servers)), signal.SIGKILL)

    def write(self, iterator):
        def batches():
            for batch in iterator:
                yield batch
                self.strike("during")

        outcome = self.writer.write(batches())
        self.strike("after")
        return outcome

    def commit(self, messages):
        self.writer.commit(messages)

    def abort(self, messages):
        self.writer.abort(messages)


class FaultySource(HeadraceDataSource):
    @classmethod
    def name(cls):
        return "faulty"

    def writer(self, schema, overwrite):
        faults, record = json.loads(self.options.pop("faults")), Path(self.options.pop("record"))
        return FaultyWriter(super().writer(schema, overwrite), faults, record)
