"""Puts into a wheel the libraries that it links from a conda environment, with their licences."""

import argparse
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# A process can have only one, so auditwheel leaves it out. The package loads it if the system's is too old.
RUNTIME = "libstdc++.so.6"


def run(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def only(folder: Path) -> Path:
    (entry,) = folder.iterdir()
    return entry


def copy_licences(contents: Path, prefix: Path) -> None:
    # auditwheel has put a hash into each name.
    bundled = {re.sub(r"-[0-9a-f]{8}\.", ".", file.name) for file in (contents / "headrace.libs").iterdir()}
    bundled.add(RUNTIME)
    (info,) = contents.glob("*.dist-info")
    for record in (prefix / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if bundled.isdisjoint(Path(file).name for file in package["files"]):
            continue
        folder = info / "licenses/bundled" / package["name"]
        folder.mkdir(parents=True)
        (folder / "PACKAGE").write_text(f"{package['name']} {package['version']}: {package.get('license')}\n")
        if (texts := Path(package["link"]["source"], "info/licenses")).is_dir():
            shutil.copytree(texts, folder, dirs_exist_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("wheel", "prefix", "destination"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        repaired, unpacked, packed = (Path(scratch, name) for name in ("repaired", "unpacked", "packed"))
        # The start-up code of conda-forge's glibc marks every program as needing x86-64-v2.
        run("auditwheel", "repair", "--disable-isa-ext-check", "-z", "0", "-w", repaired, arguments.wheel)
        run("wheel", "unpack", "-d", unpacked, only(repaired))
        shutil.copy(arguments.prefix / "lib" / RUNTIME, only(unpacked) / "headrace")
        program = only(unpacked) / "headrace/bin/headrace"
        # So that it finds RUNTIME.
        subprocess.run(["patchelf", "--force-rpath", "--add-rpath", "$ORIGIN/..", program], check=True)
        copy_licences(only(unpacked), arguments.prefix)
        packed.mkdir()
        run("wheel", "pack", "-d", packed, only(unpacked))
        # Its manylinux tag would bar the systems that the runtime is there for.
        run("wheel", "tags", "--remove", "--platform-tag", f"linux_{platform.machine()}", only(packed))
        shutil.copy(only(packed), arguments.destination)


if __name__ == "__main__":
    main()
