"""`headrace serve --adbc` in front of each real database."""

import contextlib
import json
import sqlite3

import duckdb
import pytest

NO_EXTENSIONS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


class Database:
    def __init__(self, headrace, driver, postgres=None):
        self.headrace, self.driver, self.postgres = headrace, driver, postgres
        self.uri = postgres.new_database() if postgres else str(headrace.folder / "test.db")
        self.server = None

    def serve(self):
        if self.server is None:
            self.server = self.headrace.serve(
                "--http", "127.0.0.1:0", sink=("--adbc", self.driver, "--uri", self.uri)
            )
            self.url = "http://" + self.server.stdout.readline().decode().split()[-1]
        return self.server.address

    def kill(self):
        if self.server:
            self.server.kill()
            self.server.wait()
        self.server = None

    def load(self, *arguments, **more):
        return self.headrace.load(*arguments, "--server", self.serve(), **more)

    def fails(self, *arguments, table="t"):
        return self.headrace.fails("load", *arguments, "--table", table, "--server", self.serve())

    def sql(self, statement):
        """Returns the rows as tuples. A DuckDB file can be open only once, so its server is killed first."""
        if self.postgres:
            if not statement.startswith("SELECT"):
                return self.postgres.sql(statement, self.uri)
            text = self.postgres.sql(f"SELECT json_agg(q) FROM ({statement}) q", self.uri)
            return [tuple(row.values()) for row in json.loads(text or "[]")]
        if self.driver == "duckdb":
            self.kill()
            with duckdb.connect(self.uri, config=NO_EXTENSIONS) as db:
                return db.execute(statement).fetchall()
        with contextlib.closing(sqlite3.connect(self.uri, autocommit=True)) as db:
            return db.execute(statement).fetchall()


@pytest.fixture(params=["duckdb", "sqlite", "postgresql"])
def database(request, headrace):
    postgres = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    return Database(headrace, request.param, postgres)
