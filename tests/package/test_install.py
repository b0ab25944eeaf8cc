"""Other projects against the installed library. HEADRACE_SLOW=1 also compiles those that embed its source."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLCHAIN = Path(shutil.which("cmake")).parents[1]


def run(*command, code=0, **more):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=900, **more)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stderr if code else result.stdout


def configure(source, build, prefix, *options, code=0):
    paths = f"-DCMAKE_PREFIX_PATH={prefix};{TOOLCHAIN}"
    return run("cmake", "-GNinja", "-S", source, "-B", build, paths, *options, code=code)


def flags(prefix, module):
    path = os.pathsep.join(str(folder / "lib/pkgconfig") for folder in (prefix, TOOLCHAIN))
    return run("pkg-config", "--cflags", "--libs", module, env=os.environ | {"PKG_CONFIG_PATH": path}).split()


def check_sends_lines(sender, receiver="example_receive"):
    with subprocess.Popen([receiver, "127.0.0.1:0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            assert run(sender, address, input="one\ntwo\n") == "committed 2 rows\n"
            assert (server.communicate(timeout=60)[0], server.returncode) == ("one\ntwo\n", 0)
        finally:
            server.kill()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place and then moved, as a package is."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", Path(shutil.which("headrace")).parents[1], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_program_runs_and_only_the_public_headers_are_installed(prefix):
    assert re.search(r"\d+\.\d+\.\d+", run(prefix / "bin/headrace", "--version", env={}))
    headers = sorted(path.relative_to(prefix) for path in prefix.rglob("*.h"))
    assert headers == sorted(path.relative_to(ROOT) for path in (ROOT / "include").rglob("*.h"))
    assert len(headers) <= 15
    assert [path for path in prefix.rglob("*.cmake") if str(ROOT) in path.read_text()] == []


def test_the_c_library_exports_what_its_header_declares_and_nothing_else(prefix):
    exported = run(
        "nm", "--dynamic", "--defined-only", "--format=just-symbols", prefix / "lib/libheadrace.so"
    )
    declared = set(re.findall(r"\b(headrace_\w+)\(", (prefix / "include/headrace.h").read_text()))
    assert set(exported.split()) == declared and len(declared) > 30


def test_the_headers_have_the_version_and_their_structs_can_be_set_in_part_without_a_warning(
    prefix, tmp_path
):
    version = run(prefix / "bin/headrace", "--version").split()[-1]
    major, minor, patch = map(int, version.split("."))
    check = f"static_assert(HEADRACE_VERSION_NUMBER == {10000 * major + 100 * minor + patch});"
    compiler = (TOOLCHAIN / "bin/g++", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{prefix}/include")
    run(*compiler, "-xc++", "-", input=f"#include <headrace.h>\n{check}")

    headers = sorted((prefix / "include/headrace").iterdir())
    text = re.sub(r"//.*", "", "".join(header.read_text() for header in headers))
    # Each struct, with its first field alone.
    first_fields = re.findall(r"^struct (\w+) \{.*?(\w+) =\s(?!default)", text, re.MULTILINE | re.DOTALL)
    assert ("ClientOptions", "address") in first_fields and len(first_fields) > 50
    lines = [*(f"#include <headrace/{header.name}>" for header in headers), check]
    lines += [f"headrace::{name} some_{name} = {{.{field} = {{}}}};" for name, field in first_fields]
    (tmp_path / "partial.cc").write_text("\n".join(lines))
    run(*compiler, "-std=c++20", "-isystem", TOOLCHAIN / "include", tmp_path / "partial.cc")


def test_a_project_builds_against_the_client_alone(prefix, tmp_path):
    source = shutil.copytree(ROOT / "examples/package", tmp_path / "source")
    without = [
        f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("Arrow", "Parquet", "Boost", "simdjson")
    ]
    configure(source, tmp_path / "build", prefix, *without)
    commands = run("cmake", "--build", tmp_path / "build", "--verbose")
    assert "libheadrace_client.a" in commands and not re.search("libarrow|libheadrace_server|-Wall", commands)

    # The other end is in plain C, built with pkg-config.
    strict = ["-std=c99", "-pedantic-errors", "-Wall", "-Werror", f"-Wl,-rpath,{prefix}/lib"]
    run("cc", *strict, ROOT / "examples/receive.c", "-o", tmp_path / "receive", *flags(prefix, "headrace"))
    check_sends_lines(tmp_path / "build/send_lines", tmp_path / "receive")

    objects = (tmp_path / "build").rglob("send_lines.cc.o")
    run("c++", *objects, "-o", tmp_path / "relinked", *flags(prefix, "headrace-client"))
    check_sends_lines(tmp_path / "relinked")


@pytest.mark.parametrize(
    ("language", "components", "option", "error"),
    [
        ("CXX", "", "-Wno-dev", None),
        ("C", "COMPONENTS capi", "-Wno-dev", None),
        ("CXX", "COMPONENTS lake", "-DCMAKE_DISABLE_FIND_PACKAGE_Parquet=ON", "it needs Parquet::"),
        ("CXX", "COMPONENTS nonesuch", "-Wno-dev", "not among those installed"),
    ],
)
def test_find_package_finds_a_component_or_says_why_not(
    prefix, tmp_path, language, components, option, error
):
    source = ROOT / "examples" / ("receive.c" if language == "C" else "minimal.cc")
    link = "capi" if language == "C" else "adbc headrace::http headrace::lake headrace::replication"
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(P {language})\n"
        f"find_package(Headrace REQUIRED {components})\n"
        f'add_executable(p "{source}")\n'
        f"target_link_libraries(p headrace::{link})\n"
    )
    said = configure(tmp_path, tmp_path / "build", prefix, option, code=1 if error else 0)
    assert error is None or error in " ".join(said.split())


@pytest.mark.parametrize("fetch", [False, True])
def test_nothing_leaks_into_a_project_that_embeds_the_source(tmp_path, fetch):
    options = [f"-DHEADRACE_SOURCE={ROOT}"]
    if fetch:
        if not (ROOT / ".git").exists():
            pytest.skip("this is not a git checkout")
        commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
        options = [f"-DHEADRACE_REPOSITORY={ROOT}", f"-DHEADRACE_TAG={commit}"]
    build = tmp_path / "build"
    configure(
        ROOT / "tests/package/embedding", build, TOOLCHAIN, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *options
    )

    commands = json.loads((build / "compile_commands.json").read_text())
    (ours,) = [entry["command"] for entry in commands if entry["file"].endswith("send_lines.cc")]
    assert not re.search(r" -W| -O| -f(?!module|deps)|NDEBUG|/src\b(?!/include)|generated", ours), ours
    assert not any("-Werror" in entry["command"] for entry in commands)
    assert "Total Tests: 0" in run("ctest", "--test-dir", build, "--show-only")
    assert not any("file(INSTALL" in path.read_text() for path in build.rglob("cmake_install.cmake"))
    steps = run("ninja", "-C", build, "-t", "commands", "all")
    assert "libheadrace_client.a" in steps and "libheadrace_server.a" not in steps
    if os.environ.get("HEADRACE_SLOW"):
        run("cmake", "--build", build)
        check_sends_lines(build / "send_lines")
