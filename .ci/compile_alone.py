"""Parses each source file of the product by itself, since a unity build can hide a missing include."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def parses(unit: dict[str, str]) -> bool:
    # Through ccache, which remembers the files that have passed.
    command = f"ccache {unit['command']} -fsyntax-only"
    return subprocess.run(command, shell=True, cwd=unit["directory"], check=False).returncode == 0


if __name__ == "__main__":
    units = json.loads(Path(sys.argv[1], "compile_commands.json").read_text())
    root = Path(__file__).resolve().parents[1]
    units = [
        unit for unit in units if {root / "src", root / "python"} & {*Path(unit["file"]).resolve().parents}
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(0 if units and all(list(pool.map(parses, units))) else 1)
