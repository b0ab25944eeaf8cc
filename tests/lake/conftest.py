"""The independent DuckLake reader, in this process, which is far quicker than running it."""

import contextlib
import importlib.util
import sqlite3

import postgres_catalog
import pytest


class Oracle:
    def __init__(self, module, folder, uri):
        self.uri = uri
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
        if self.uri:
            return postgres_catalog.query(self.uri, sql)
        with contextlib.closing(sqlite3.connect(self.folder / "catalog.sqlite", autocommit=True)) as db:
            return db.execute(sql).fetchall()


@pytest.fixture
def oracle(shared, headrace):
    spec = importlib.util.spec_from_file_location("read_lake", shared / "ducklake/read_lake.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if headrace.catalog:

        class Copied(module.Lake):
            def __init__(self, folder):
                postgres_catalog.copy_to_sqlite(headrace.catalog, folder / "catalog.sqlite")
                super().__init__(folder)

        module.Lake = Copied
    return Oracle(module, headrace.folder / "lake", headrace.catalog)
