"""Loads a generated CSV file through a real server, and checks that every row is there once, in order.

Needs the headrace program on PATH; `./dev demo` builds it and runs this.
"""

import csv
import random
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROWS = 500_000


def write_orders(path: Path) -> list[str]:
    """Returns the order ids as written. They are shuffled, so that no sorting could restore their order."""
    generator = random.Random(1)
    ids = [str(number) for number in generator.sample(range(ROWS), ROWS)]
    notes = ["paid by card", "gift, wrapped", 'said "hurry"', ""]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "day", "zip", "amount", "note"])
        writer.writerows(
            (key, f"2026-01-{1 + row % 28:02}", f"{row * 37 % 100_000:05}", row % 9973 / 100, notes[row % 4])
            for row, key in enumerate(ids)
        )
    return ids


def announce(command: str) -> list[str]:
    print(f"\n$ {command}", flush=True)
    return shlex.split(command)


def run(folder: str, command: str) -> None:
    subprocess.run(announce(command), cwd=folder, check=True)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="headrace-demo-") as folder:
        ids = write_orders(Path(folder, "orders.csv"))
        print(f"Wrote {ROWS:,} rows to orders.csv in a temporary folder.")

        serve = announce("headrace serve --lake lake --listen 127.0.0.1:0")
        with subprocess.Popen(
            serve, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as server:
            assert server.stdout and server.stderr
            try:
                ready = server.stdout.readline()
                if not ready:
                    sys.exit(server.stderr.read())
                print(ready, end="")
                load = f"headrace load orders.csv --table orders --server {ready.split()[-1]} --label january"
                run(folder, load)
                print("\nA retry with the same label adds nothing:", end="")
                run(folder, load)
            finally:
                server.terminate()

        run(folder, "headrace table show orders --lake lake")
        scan = announce("headrace scan orders --lake lake --format csv")
        lines = subprocess.check_output(scan, cwd=folder, text=True).splitlines()
        print(*lines[:6], "...", sep="\n")
        if [row["id"] for row in csv.DictReader(lines)] != ids:
            sys.exit("The table does not hold the file's rows in the file's order.")
        print(f"\nAll {ROWS:,} rows are there once, in source order.")


if __name__ == "__main__":
    main()
