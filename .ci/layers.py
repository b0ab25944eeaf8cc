"""Checks that includes follow the layers of docs/architecture.md. Prints each one that does not."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# For each folder of src/, and for python/: the other layers and the libraries that it may include.
# A header's name allows that header alone.
# Abseil, and the system's headers apart from its sockets, are open to all.
LAYERS = {
    "base": "",
    "encoder": "base",
    "sink": "base",
    "ingest": "base",
    "wire": "base ingest sockets Asio Protobuf spdlog OpenSSL xxHash LZ4 zstd",
    "client": "base ingest wire Protobuf",
    "server/core": "base sink ingest wire/checksum.h wire/logger.h",
    "server/native": "base sink ingest wire server/core sockets Protobuf OpenSSL",
    "server": "base sink ingest server/core server/native",
    "testing": "base sink ingest client server",
    "types": "base Arrow simdjson",
    "columnar": "base encoder ingest types Arrow xxHash",
    "expr": "base types columnar Arrow RE2 utf8proc OpenSSL",
    "io": "base columnar Arrow xxHash zstd libarchive iconv",
    "postgres": "base libpq",
    "pages": "base Arrow Parquet",
    "formats": "base types columnar io pages Arrow Parquet simdjson",
    "pipeline": "base ingest types columnar expr io formats Arrow",
    "sources": "base ingest types columnar expr io formats pipeline Arrow",
    "sources/replication": "base ingest types columnar io postgres formats Arrow libpq xxHash",
    "http": "base sink ingest wire server server/native types columnar expr io formats pipeline "
    "sockets Beast Arrow",
    "lake": "base sink types columnar expr io postgres pages Arrow Parquet SQLite libpq CRoaring xxHash",
    "adbc": "base sink types columnar Arrow ADBC libpq",
    "cli": "base sink ingest wire client server server/native types columnar expr io pipeline sources "
    "http lake adbc sources/replication Arrow CLI11",
    "capi": "base encoder sink client server types columnar Arrow",
    "python": "base sink client server types columnar io/digest.h pipeline sources sources/replication "
    "lake adbc Arrow nanobind",
}

# Folders that use Headrace as any other program would.
GUESTS = {"examples": "an example", "integrations": "an integration"}

# The public headers that are not named after their layer.
OWNERS = {"chunk.h": "base", "load.h": "base", "pull.h": "sink", "files.h": "pipeline", "headrace.h": "capi"}
OWNERS["replicate.h"] = "sources/replication"
MAX_PUBLIC_HEADERS = 15

LIBRARIES = {
    "sockets": r"sys/(socket|un)\.h|netdb\.h|netinet/|arpa/",
    "Asio": r"boost/asio",
    "Beast": r"boost/beast",
    "Protobuf": r"google/protobuf/|.*\.pb\.h",
    "spdlog": r"spdlog/|fmt/",
    "OpenSSL": r"openssl/",
    "xxHash": r"xxhash\.h",
    "LZ4": r"lz4",
    "zstd": r"zstd",
    "libarchive": r"archive(_entry)?\.h",
    "iconv": r"iconv\.h",
    "RE2": r"re2/",
    "utf8proc": r"utf8proc\.h",
    "Arrow": r"arrow/",
    "Parquet": r"parquet/",
    "simdjson": r"simdjson",
    "SQLite": r"sqlite3\.h",
    "libpq": r"libpq",
    "CRoaring": r"roaring/",
    "ADBC": r"arrow-adbc/",
    "CLI11": r"CLI/",
    "nanobind": r"nanobind/",
}
OPEN_TO_ALL = r"absl/|(sys/|linux/)?[\w.]+$"

# The parts of src/lake, lowest first; each includes only itself and lower ones. The other files beside the
# folders are on top.
LAKE = ["bytes disk", "sort", "schema", "catalog", "parquet", "storage", "catalog_file site ownership store"]
LAKE += ["read", "files", "edit", "keys", "ingest", "upkeep"]
LAKE_SQL = r'"\(?\s*(SELECT|INSERT|UPDATE|DELETE|CREATE|DROP|ALTER|PRAGMA) '
LAKE_SQL += r"|\bdb(\.|->)(Run|Query|Each|Execute|Any|Numbers?|List|Text)\("


def layer_of(path: Path) -> str:
    if path.parts[0] == "include":
        return OWNERS.get(path.name, path.stem)
    if "/".join(path.parts[1:3]) in LAYERS:
        return "/".join(path.parts[1:3])
    return path.parts[1] if path.parts[0] == "src" else path.parts[0]


def rank_in_lake(path: Path) -> int:
    return next(
        (rank for rank, names in enumerate(LAKE) if Path(path.parts[2]).stem in names.split()), len(LAKE)
    )


def fault(root: Path, file: Path, name: str) -> str | None:
    """Why `file` may not include `name`."""
    layer = layer_of(file)
    places = (Path("src", name), Path("include", name), file.parent / name)
    own = next((place for place in places if (root / place).is_file()), None)
    if ".." in Path(name).parts:
        return "a path with .. hides its layer"
    if layer in GUESTS:
        return f"{GUESTS[layer]} uses public headers only" if own and own.parts[0] == "src" else None
    if own:
        used = layer_of(own)
        if name in LAYERS[layer].split() or (name == "headrace/server.h" and layer.startswith("server/")):
            return None
        if file.parts[0] == "include" and own.parts[0] != "include":
            return "a public header includes only public ones"
        if own.parts[:2] == file.parts[:2] == ("src", "lake") and rank_in_lake(own) > rank_in_lake(file):
            return f"in the lake, {own.parts[2]} lies above {file.parts[2]}"
    elif library := next((known for known, start in LIBRARIES.items() if re.match(start, name)), None):
        used = library
        if file.parts[0] == "include" and used != "Arrow":
            return f"{used} appears in no public header"
    else:
        return None if re.match(OPEN_TO_ALL, name) else "it belongs to no known layer or library"
    return None if used in [layer, *LAYERS[layer].split()] else f"{layer} may not use {used}"


def faults(root: Path) -> Iterator[str]:
    if (count := len(list(root.glob("include/**/*.h")))) > MAX_PUBLIC_HEADERS:
        yield f"include: there are {count} public headers, and the limit is {MAX_PUBLIC_HEADERS}"
    for folder in ("include", "src", "python", *GUESTS):
        for path in sorted(path for path in (root / folder).rglob("*") if path.suffix in (".h", ".c", ".cc")):
            file = path.relative_to(root)
            if folder not in GUESTS and layer_of(file) not in LAYERS:
                yield f"{file}: it belongs to no known layer"
                continue
            for number, line in enumerate(path.read_text().splitlines(), 1):
                include = re.match(r'\s*#\s*include\s*[<"](.+?)[>"]', line)
                if include and (why := fault(root, file, include[1])):
                    yield f"{file}:{number}: {include[1]}: {why}"
                if (
                    file.parts[:2] == ("src", "lake")
                    and file.parts[2] != "catalog"
                    and re.search(LAKE_SQL, line)
                ):
                    yield f"{file}:{number}: in the lake, only catalog may contain SQL"


if __name__ == "__main__":
    found = list(faults(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]))
    sys.exit("\n".join(found) or None)
