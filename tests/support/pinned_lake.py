"""The lakes in tests/compat, which a test must copy before it opens them."""

import gzip
import shutil
from pathlib import Path

import postgres_catalog


def copy_pinned_lake(headrace, version):
    """Makes the lake of this format version the test's own, on the test's kind of catalog."""
    pinned = Path(__file__).parents[1] / f"compat/v{version}"
    folder = headrace.folder.resolve() / "lake"
    if headrace.catalog:
        shutil.copytree(pinned / "postgres_lake/data", folder / "data")
        move = f"UPDATE ducklake_metadata SET value = '{folder}/data/' WHERE key = 'data_path'"
        postgres_catalog.query(headrace.catalog, (pinned / "postgres_lake/catalog.sql").read_text())
        postgres_catalog.query(headrace.catalog, move)
        return
    shutil.copytree(pinned / "lake", folder)
    for packed in folder.rglob("*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()
