"""Every fenced block of the manual is run, or is shown to be something that runs elsewhere."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from manual import PAGES, ROOT, Page
from terminal import Terminal, split_commands

RUN = ("sh", "sh fails", "python", "sql")
EXTRACTS = ("c", "cpp", "cmake")
KINDS = (
    *RUN,
    *EXTRACTS,
    "sh ci",
    "sh slow",
    "python spark",
    "sql extension",
    "sql ducklake",
    "text output",
    "text diagram",
)
OFFLINE = """import duckdb
duckdb.execute("SET autoinstall_known_extensions = false; SET autoload_known_extensions = false")
"""


def pages_with(*kinds):
    pages = [page for page in PAGES.values() if any(block.kind in kinds for block in page.blocks)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def blocks_of(*kinds):
    return [block for page in PAGES.values() for block in page.blocks if block.kind in kinds]


def words(text):
    return " ".join(text.split())


def pattern(text, gap):
    """Matches the text, whatever its white space, with anything in place of each `gap`."""
    return ".*".join(re.escape(words(piece)) for piece in text.split(gap))


def python_program(page):
    program = "\n".join(page.texts("python"))
    return OFFLINE * ("duckdb" in program) + program


def run_page(page, tmp_path, **servers):
    folder = tmp_path / "reader"
    (folder / "examples").mkdir(parents=True)
    for place in (folder, folder / "examples"):
        shutil.copy(ROOT / "examples/orders.csv", place)
    last_python = next((block for block in reversed(page.blocks) if block.kind == "python"), None)
    with Terminal(folder, tmp_path, **servers) as terminal:
        printed = None
        for block in page.blocks:
            print(block.place)
            if block.kind in ("sh", "sh fails"):
                script = block.text.replace("./dev exec ", f"'{ROOT}/dev' exec ")
                printed = terminal.run(script, fails=block.kind == "sh fails")
            elif block is last_python:
                printed = terminal.run_python(python_program(page))
            elif block.kind == "sql":
                printed = terminal.run_python(f"{OFFLINE}duckdb.sql({block.text!r}).show()")
            else:
                if block.kind == "text output":
                    assert printed is not None, f"{block.place} follows nothing that is run"
                    same = re.fullmatch(pattern(block.text, "..."), words(printed))
                    assert same, f"{block.place} is not what was printed:\n{printed}"
                printed = None


def test_all_code_is_in_fenced_blocks_of_a_known_kind():
    for page in PAGES.values():
        assert [(block.place, block.kind) for block in page.blocks if block.kind not in KINDS] == []
        assert re.findall(r"(?:\n\n(?: {4}|\t)|```|~~~|<pre).*", page.prose) == [], page.name
    assert {block.place.split()[0] for block in blocks_of("python spark")} == {"spark.md"}
    assert {block.place.split()[0] for block in blocks_of("sql extension")} == {"duckdb-extension.md"}
    assert {block.place.split()[0] for block in blocks_of("sql ducklake")} == {"recipes.md"}


@pages_with(*RUN, "text output")
def test_a_pages_blocks_run_in_order_and_print_what_it_shows(page, tmp_path, request):
    code = "".join(block.text for block in page.blocks if block.kind in RUN)
    postgres = "logical_postgres" if "headrace replicate" in code else "postgres"
    run_page(
        page,
        tmp_path,
        postgres=request.getfixturevalue(postgres) if "postgresql://" in code else None,
        s3=request.getfixturevalue("s3_server") if "s3://" in code else None,
    )


def test_the_python_blocks_pass_a_strict_check_of_types(tmp_path):
    programs = {f"page_{number}.py": python_program(page) for number, page in enumerate(PAGES.values())}
    for name, program in programs.items():
        (tmp_path / name).write_text(program)
    # Only this package's types are under test, and reading the others' takes long.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nstrict = True\n"
        "[mypy-pyarrow.*,duckdb.*,pandas.*,polars.*]\nignore_missing_imports = True\nfollow_imports = skip\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *programs], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_c_cpp_and_cmake_blocks_are_extracts_of_files_that_are_built():
    files = [path for folder in ("examples", "tests") for path in (ROOT / folder).rglob("*")]
    lists = [path.read_text() for path in files if path.name == "CMakeLists.txt"]
    sources = [path for path in files if path.suffix in (".c", ".cc") and path.name in "".join(lists)]
    built = [words(text) for text in lists] + [words(path.read_text()) for path in sources]
    assert [
        block.place
        for block in blocks_of(*EXTRACTS)
        if not any(re.search(pattern(block.text, "// ..."), text) for text in built)
    ] == []


def test_ci_runs_the_blocks_that_are_left_to_it():
    steps = re.findall(r"^step (.*)", (ROOT / ".ci/run").read_text(), re.MULTILINE)
    commands = [command for block in blocks_of("sh ci") for command in split_commands(block.text)]
    assert commands and set(commands) <= set(steps)


@pages_with("sh slow")
def test_slow_blocks_parse_and_with_HEADRACE_SLOW_run_in_a_fresh_clone(page, tmp_path, monkeypatch):
    assert all(list(split_commands(script)) for script in page.texts("sh slow"))
    if os.environ.get("HEADRACE_SLOW"):
        subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
        monkeypatch.setenv("MAMBA_ROOT_PREFIX", str(tmp_path / "mamba"))
        monkeypatch.setenv("MAMBA_ALWAYS_YES", "true")
        monkeypatch.delenv("PYTHONPATH")
        with Terminal(tmp_path / "clone", tmp_path, patience=3600) as terminal:
            for script in page.texts("sh slow"):
                terminal.run(script)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```sh\nfalse | cat\necho after\n```", "it failed: false"),
        ("```sh fails\ntrue\n```", "it succeeded"),
        ("```sh\necho 12\n```\n```text output\n1\n```", "is not what was printed"),
        ("```text output\n1\n```", "follows nothing"),
        ("```python\nassert 1 == 2\n```", "it failed: python"),
        ("```sh\necho 127.0.0.1:7420\n```", "no server of this page"),
        ("```sh\necho --server somewhere\n```", "no server of this page"),
        ("```sh\necho s3://bucket\n```", "has no server"),
        ("```sh\nheadrace serve --lake a &\nkill $!; wait $!\necho db1:7420\n```", "no server of this page"),
        ("```sh\nheadrace serve --lake a &\nheadrace serve --lake b\n```", "port 7420 is in use"),
        ("```sh\nheadrace serve --nonesuch\n```", "it is not ready"),
    ],
)
def test_a_wrong_page_fails(tmp_path, text, error):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=error):
        run_page(Page(tmp_path / "page.md"), tmp_path)
