"""The independent DuckLake reader, in this process, which is far quicker than running it."""

import contextlib
import importlib.util
import sqlite3

import pytest


class Oracle:
    def __init__(self, module, folder):
        self.module = module
        self.folder = folder

    def problems(self):
        return list(self.module.check(self.module.Lake(self.folder)))

    def query(self, select, table="t", snapshot=None):
        """Runs `select` with the table's rows, by row id, as `rows`."""
        lake = self.module.Lake(self.folder)
        at = lake.snapshots[-1] if snapshot is None else snapshot
        source = lake.rows(lake.find(table, at), at)
        lake.duck.execute(f"CREATE TEMP VIEW rows AS SELECT * EXCLUDE rowid FROM {source} ORDER BY rowid")
        return lake.duck.execute(select).to_arrow_table()

    def catalog(self, sql):
        with contextlib.closing(sqlite3.connect(self.folder / "catalog.sqlite", autocommit=True)) as db:
            return db.execute(sql).fetchall()


@pytest.fixture
def oracle(shared, tmp_path):
    spec = importlib.util.spec_from_file_location("read_lake", shared / "ducklake/read_lake.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return Oracle(module, tmp_path / "lake")
