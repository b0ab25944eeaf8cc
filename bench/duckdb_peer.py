"""DuckDB with Headrace's extension, here or in a process of its own. `./dev` sets the extension's path."""

import multiprocessing
import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import duckdb


def connect(database: Path | str = ":memory:", **settings: Any) -> duckdb.DuckDBPyConnection:  # noqa: ANN401
    """A new DuckDB, which downloads nothing."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(database, config={"allow_unsigned_extensions": True, **offline, **settings})
    connection.execute(f"LOAD '{os.environ['HEADRACE_DUCKDB_EXTENSION']}'; SET enable_progress_bar = false")
    return connection


def _answer(pipe: Connection, database: Path, settings: dict[str, object]) -> None:
    with connect(database, **settings) as connection:
        for request in iter(pipe.recv, None):
            try:
                pipe.send(
                    request(connection) if callable(request) else connection.execute(request).fetchall()
                )
            except duckdb.Error as error:
                pipe.send(error)


class Peer:
    """A DuckDB in another process."""

    def __init__(self, database: Path, **settings: object) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._pipe, theirs = spawn.Pipe()
        self._process = spawn.Process(target=_answer, args=(theirs, database, settings), daemon=True)
        self._process.start()
        theirs.close()

    def start(self, request: str | Callable[[duckdb.DuckDBPyConnection], object]) -> None:
        """Starts a statement, or a function of the connection, and does not wait for it."""
        self._pipe.send(request)

    def run(self, request: str | Callable[[duckdb.DuckDBPyConnection], object]) -> Any:  # noqa: ANN401
        self.start(request)
        if isinstance(answer := self._pipe.recv(), Exception):
            raise answer
        return answer

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
