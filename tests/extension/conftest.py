"""Real DuckDBs with Headrace's extension. `./dev test duckdb` builds it."""

from contextlib import ExitStack

import duckdb_peer
import pytest


class Duck:
    """A DuckDB in this process, with 8 threads unless the settings say otherwise."""

    def __init__(self, database=":memory:", **settings):
        self.connection = duckdb_peer.connect(database, **{"threads": 8} | settings)

    def run(self, sql, *values):
        return self.connection.execute(sql, values).fetchall()

    def value(self, sql):
        [(value,)] = self.run(sql)
        return value

    def serve(self, options=""):
        self.address = self.value(f"CALL headrace_serve('127.0.0.1:0'{options})")
        return self

    @staticmethod
    def statement(query, to, table="t", options=""):
        """`to` has the `address` of a server."""
        return f"COPY ({query}) TO 'headrace://{to.address}/{table}' (FORMAT headrace{options})"

    def copy(self, *arguments, **more):
        """Returns how many rows were added."""
        return self.value(self.statement(*arguments, **more))

    def digest(self, query):
        """Of the rows and their order."""
        numbered = f"SELECT row_number() OVER () AS place, q::VARCHAR AS row FROM ({query}) AS q"
        return self.run(f"SELECT count(*), sum(hash(place, row)) FROM ({numbered})")

    def tables(self):
        return [name for (name,) in self.run("SHOW TABLES") if not name.startswith("headrace_sink_")]


@pytest.fixture
def duck():
    """Makes DuckDBs, and closes them at the end."""
    with ExitStack() as stack:

        def make(*arguments, **settings):
            made = Duck(*arguments, **settings)
            stack.callback(made.connection.close)
            return made

        yield make


@pytest.fixture
def sender(duck):
    """It has the table `numbers`, of nine row groups."""
    made = duck()
    made.run("CREATE TABLE numbers AS SELECT i, 'row ' || i AS text FROM range(1000000) AS r(i)")
    return made


@pytest.fixture
def receiver(duck):
    return duck().serve()


@pytest.fixture
def peer():
    """Makes DuckDBs in other processes, and kills them at the end."""
    with ExitStack() as stack:

        def make(database):
            made = duckdb_peer.Peer(database, threads=8)
            stack.callback(made.kill)
            return made

        yield make
