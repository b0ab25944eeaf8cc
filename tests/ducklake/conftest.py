"""Fixtures for the tests that run DuckDB's own DuckLake extension beside Headrace: `./dev test ducklake`."""

import pytest
from duck import EXTENSIONS, VARIABLE, Duck


def pytest_runtest_setup():
    if EXTENSIONS is None:
        pytest.skip(f"set {VARIABLE} to a folder with DuckDB's ducklake, sqlite_scanner and postgres_scanner")


def pytest_terminal_summary(terminalreporter):
    """Prints the counts that tests have recorded."""
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for name, counts in report.user_properties:
            terminalreporter.write_line(f"{report.head_line} {name}: {counts}")


@pytest.fixture
def attach(headrace, monkeypatch):
    """Attaches the test's lake in a new DuckDB, whose working folder is that of `headrace`."""
    monkeypatch.chdir(headrace.folder)
    ducks = []

    def attach(file="lake/catalog.sqlite", **options):
        if headrace.catalog:
            database, schema = headrace.catalog.split("?options=-csearch_path%3D")
            ducks.append(Duck(f"postgres:{database}", metadata_schema=schema, **options))
        else:
            ducks.append(Duck(f"sqlite:{headrace.folder / file}", **options))
        return ducks[-1]

    yield attach
    for duck in ducks:
        duck.close()
