"""The independent DuckLake reader, in this process, which is far quicker than running it."""

import contextlib
import sqlite3
import types

import postgres_catalog
import pytest
import read_lake


class Oracle:
    def __init__(self, module, folder, uri):
        self.uri = uri
        self.module = module
        self.folder = folder

    def problems(self, strict=True, only_headrace=True):
        return list(self.module.check(self.module.Lake(self.folder), strict, only_headrace))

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
def oracle(headrace):
    def open_lake(folder):
        if headrace.catalog:
            postgres_catalog.copy_to_sqlite(headrace.catalog, folder / "catalog.sqlite")
        return read_lake.Lake(folder)

    module = types.SimpleNamespace(Lake=open_lake, check=read_lake.check)
    return Oracle(module, headrace.folder / "lake", headrace.catalog)
