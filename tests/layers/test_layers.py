"""The check of includes, on a copy of the sources with one fault added."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# A file, what it is made to include, and why it may not.
FAULTS = [
    ("src/client/x.cc", "server/core/core.h", "client may not use server/core"),
    ("src/server/core/x.cc", "server/native/session.h", "server/core may not use server/native"),
    ("src/lake/y.cc", "headrace/client.h", "lake may not use client"),
    ("src/server/x.cc", "headrace/client.h", "server may not use client"),
    ("src/base/x.h", "headrace/pull.h", "base may not use sink"),
    ("src/http/x.cc", "headrace/lake.h", "http may not use lake"),
    ("src/sink/x.cc", "arrow/type.h", "sink may not use Arrow"),
    ("src/lake/x.cc", "sys/socket.h", "lake may not use sockets"),
    ("src/lake/x.h", "wire/frame.h", "lake may not use wire"),
    ("src/lake/catalog/x.cc", "lake/edit/apply.h", "in the lake, edit lies above catalog"),
    ("src/lake/keys/x.cc", "lake/upkeep/flush.h", "in the lake, upkeep lies above keys"),
    ("src/wire/x.cc", "../server/core/core.h", "a path with .. hides its layer"),
    ("src/wire/x.h", "curl/curl.h", "it belongs to no known layer or library"),
    ("include/headrace/client.h", "headrace/server.h", "client may not use server"),
    ("include/headrace/sink.h", "arrow/type_fwd.h", "sink may not use Arrow"),
    ("include/headrace/server.h", "headrace.pb.h", "Protobuf appears in no public header"),
    ("include/headrace/http.h", "boost/asio.hpp", "Asio appears in no public header"),
    ("include/headrace/load.h", "spdlog/spdlog.h", "spdlog appears in no public header"),
    ("include/headrace/lake.h", "lake/store.h", "a public header includes only public ones"),
    ("examples/x.cc", "base/status.h", "an example uses public headers only"),
]


@pytest.fixture
def tree(tmp_path):
    for folder in ("include", "src", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


def check(tree):
    result = subprocess.run([sys.executable, ROOT / ".ci/layers.py", tree], capture_output=True, text=True)
    assert result.returncode == (1 if result.stderr else 0)
    return result.stderr.splitlines()


def test_each_rule_names_the_include_that_breaks_it_and_nothing_else(tree):
    for file, name, _ in FAULTS:
        (tree / file).write_text(f"#include <vector>\n#include <{name}>\n")
    assert sorted(check(tree)) == sorted(f"{file}:2: {name}: {why}" for file, name, why in FAULTS)


def test_the_lake_has_sql_in_its_catalog_alone(tree):
    for folder in ("catalog", "keys"):
        (tree / "src/lake" / folder / "x.cc").write_text('auto query = "SELECT 1";\n')
    assert check(tree) == ["src/lake/keys/x.cc:1: in the lake, only catalog may contain SQL"]


def test_a_new_layer_or_public_header_must_be_declared_and_there_are_15_at_most(tree):
    (tree / "src/misc").mkdir()
    (tree / "src/misc/x.cc").touch()
    for number in range(len(list(tree.glob("include/**/*.h"))), 16):
        (tree / f"include/headrace/x{number}.h").touch()
    lines = check(tree)
    assert "include: there are 16 public headers, and the limit is 15" in lines
    assert "include/headrace/x15.h: it belongs to no known layer" in lines
    assert "src/misc/x.cc: it belongs to no known layer" in lines
