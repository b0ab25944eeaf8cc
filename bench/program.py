"""Runs the `headrace` program for the benchmarks, and measures its processes."""

import os
import re
import select
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

MEBIBYTE = 2**20


@dataclass
class Usage:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    seconds_to_output: float = 0


def peak_bytes(process: int) -> int:
    """The most resident memory so far. Not ru_maxrss, in which a child starts with its parent's peak."""
    with suppress(OSError):
        for kibibytes in re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text()):
            return int(kibibytes) * 1024
    return 0


def measure(*arguments: object, times_output: bool = False) -> Usage:
    """Runs one command to its end, and drops what it prints. With `times_output`, that must be little."""
    start, peak, to_output = time.perf_counter(), 0, 0.0
    command = ["headrace", *map(str, arguments)]
    stdout = subprocess.PIPE if times_output else subprocess.DEVNULL
    with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, peak_bytes(process.pid))
            if process.stdout and not to_output and select.select([process.stdout], [], [], 0)[0]:
                to_output = time.perf_counter() - start
            time.sleep(0.005)
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        if process.returncode != 0:
            sys.exit(process.communicate()[1])
    seconds = time.perf_counter() - start
    return Usage(seconds, ended[2].ru_utime + ended[2].ru_stime, peak, to_output or seconds)


def print_ratios(ratios: dict[str, list[float]]) -> None:
    """Prints each round's value, and then the medians, in the form that chart.py reads."""
    for name, values in ratios.items():
        print(f"{name}, by round:", *(f"{value:.2f}" for value in values))
    for name, values in ratios.items():
        print(f"ratio {name} {statistics.median(values):.2f}")


@dataclass
class Server:
    native: str
    http: str
    process: int

    def cpu_seconds(self) -> float:
        """Of all its threads, those that have ended too."""
        clock_of_process = (~self.process << 3) | 2  # As clock_getcpuclockid makes it.
        return time.clock_gettime(clock_of_process)

    def peak_bytes(self) -> int:
        return peak_bytes(self.process)


@contextmanager
def serve(lake: Path | str, *options: str, http: bool = False) -> Iterator[Server]:
    """A server on free ports, with the default settings but for `options`."""
    command = ["headrace", "serve", "--lake", str(lake), "--listen", "127.0.0.1:0", *options]
    command += ["--http", "127.0.0.1:0"] if http else []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            native = server.stdout.readline().split()[-1]
            yield Server(native, server.stdout.readline().split()[-1] if http else "", server.pid)
        finally:
            server.terminate()
