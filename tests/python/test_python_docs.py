"""The manual's snippets run, and pass a strict check against the package's types."""

import re
import subprocess
import sys
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs/python.md"
OFFLINE = """import duckdb
duckdb.execute("SET autoinstall_known_extensions = false; SET autoload_known_extensions = false")"""


def test_the_snippets_run_in_order_and_have_the_right_types(tmp_path):
    snippets = re.findall(r"^```python\n(.*?)^```", MANUAL.read_text(), re.MULTILINE | re.DOTALL)
    assert len(snippets) >= 7
    (tmp_path / "manual.py").write_text("\n".join([OFFLINE, *snippets]))
    # Only this package's types are under test, and reading the others' takes long.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nstrict = True\n"
        "[mypy-pyarrow.*,duckdb.*,polars.*]\nignore_missing_imports = True\nfollow_imports = skip\n"
    )
    for command in (["manual.py"], ["-m", "mypy", "manual.py"]):
        done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
