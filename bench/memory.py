"""Loads 1 GB and 10 GB with --memory 128MB, and reports each process's peak resident memory.

A `memory_*` ratio is the allowance (the budget plus 128 MB) over the highest peak, so it must be above 1. A
`scaling_*` ratio is the rate at the larger size over the rate at the smaller. It needs 15 GB of TMPDIR.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

MB = 1 << 20
BUDGET = 128 * MB
ALLOWANCE = BUDGET + 128 * MB
MEMORY = ["--memory", "128MB"]
FILE_BYTES = 100_000_000

Peaks = dict[str, int]


def write_csv(path: Path) -> int:
    """Returns the number of rows."""
    dice = random.Random(1)
    rows = 0
    with path.open("w") as out:
        size = out.write("id,customer,amount,placed,country,session,note\n")
        while size < FILE_BYTES:
            bits = dice.getrandbits(64)
            size += out.write(
                f"{rows},{bits % 1_000_000},{bits % 99_991 / 100},2026-01-{1 + rows % 28:02} 09:30:00,"
                f"{('DE', 'FR', 'US')[bits % 3]},{bits:016x},left at door {bits % 50}\n"
            )
            rows += 1
    return rows


def peak_of(process: "subprocess.Popen[str]") -> int:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{process.args!r:.80} failed")
    return usage.ru_maxrss * 1024


def run(command: list[str]) -> tuple[int, str]:
    """Returns its peak memory and its output."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        return peak_of(process), output


@contextmanager
def serving(lake: Path, peaks: Peaks) -> Iterator[str]:
    command = ["headrace", "serve", "--lake", str(lake), "--listen", "127.0.0.1:0", *MEMORY]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()
            peaks["server"] = peak_of(server)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=int, nargs=2, default=[1, 10])
    sizes = [gigabytes * 10**9 for gigabytes in parser.parse_args().gigabytes]

    with tempfile.TemporaryDirectory(prefix="headrace-bench-") as scratch:
        csv, lake = Path(scratch, "orders.csv"), Path(scratch, "lake")
        file_rows = write_csv(csv)

        # Each loads `size` bytes, notes the peaks, and returns the rows that the table must have.
        def load_files(size: int, peaks: Peaks, *where: str) -> int:
            files = [str(csv)] * (size // FILE_BYTES)
            peaks["load"], _ = run(["headrace", "load", *files, "--table", "t", "--json", *MEMORY, *where])
            return file_rows * len(files)

        def served(size: int, peaks: Peaks) -> int:
            with serving(lake, peaks) as address:
                return load_files(size, peaks, "--server", address)

        def sleeping_head(size: int, peaks: Peaks) -> int:
            with serving(lake, peaks) as address:
                peaks["client"], rows = run(["bench_sleeping_head", address, str(size), str(BUDGET)])
                return int(rows)

        cases: dict[str, Callable[[int, Peaks], int]] = {
            "direct": lambda size, peaks: load_files(size, peaks, "--lake", str(lake)),
            "served": served,
            "sleeping_head": sleeping_head,
        }
        for name, case in cases.items():
            rates, highest = [], 0
            for size in sizes:
                shutil.rmtree(lake, ignore_errors=True)
                os.sync()
                peaks: Peaks = {}
                start = time.perf_counter()
                rows = case(size, peaks)
                seconds = time.perf_counter() - start
                if int(run(["headrace", "scan", "t", "--lake", str(lake), "--count"])[1]) != rows:
                    sys.exit(f"{name}: the table has the wrong number of rows")
                rates.append(size / seconds)
                highest = max(highest, *peaks.values())
                shown = ", ".join(f"{who} {peak / MB:.0f} MB" for who, peak in peaks.items())
                print(f"  {name:<13} {size / 1e9:3.0f} GB {seconds:6.1f} s  peaks: {shown}")
            print(f"ratio memory_{name} {ALLOWANCE / highest:.2f}")
            print(f"ratio scaling_{name} {rates[1] / rates[0]:.2f}", flush=True)


if __name__ == "__main__":
    main()
