"""Sending: whole loads, streams, small loads and questions."""

import io
import itertools
import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Unpack

from headrace import _native
from headrace._errors import Error, NotFoundError, RefusedError, committing, reading_source
from headrace._lake import Lake
from headrace._resource import Resource, sending
from headrace._rows import (
    ArrowData,
    Columns,
    Rows,
    batches_of,
    is_arrow,
    is_spent,
    reads_once,
    spend,
    spending,
    spent_error,
)
from headrace._stream import Stream
from headrace._values import (
    ON_NEW_COLUMN,
    AllOptions,
    BadRow,
    ClientTls,
    Duration,
    FileOptions,
    FilePreview,
    LoadOptions,
    LoadState,
    OnNewColumn,
    Path,
    Receipt,
    check_keywords,
    choice,
    from_fields,
    load_spec,
    load_state,
    path_text,
    settings,
    tls_entries,
)

if TYPE_CHECKING:
    import pyarrow

type Data = ArrowData | Path | Iterable[ArrowData] | Iterable[Path]
type Compression = Literal["none", "lz4", "zstd"]

_TIMEOUT = timedelta(minutes=10)
READER_OPTIONS = (
    "delimiter",
    "row_delimiter",
    "quote",
    "escape",
    "header",
    "skip",
    "null",
    "decimal",
    "date_format",
    "timezone",
    "encoding",
)


def _is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _pieces(data: object) -> tuple[Any, Iterator[Any]]:
    """The first table or path of `data`, and the rest."""
    if is_arrow(data) or _is_path(data):
        return data, iter(())
    if isinstance(data, set | frozenset):
        raise TypeError("a set has no order; give a list, such as sorted(paths)")
    if isinstance(data, Iterable) and not isinstance(data, Mapping | bytes | io.IOBase):
        rest = iter(data)
        for first in rest:
            return first, rest
        raise RefusedError("there is nothing to load: no path, and no table to take the columns from")
    raise TypeError(f"expected Arrow data or paths, not {type(data).__name__}")


class _Files:
    """Paths, and how to read them."""

    def __init__(self, paths: Iterable[Path], options: Mapping[str, Any]) -> None:
        self.rejects: list[BadRow] | None = options.get("rejects")
        if not isinstance(self.rejects, list | None):
            raise TypeError(f"rejects must be a list, not {type(self.rejects).__name__}")
        self.entries = {
            **({} if self.rejects is None else {"max_bad_rows": 2**64 - 1}),
            **{name: value for name, value in options.items() if value is not None},
            "paths": [path_text(path) for path in paths],
            "reader": settings({name: options.get(name) for name in READER_OPTIONS}),
        }
        for path in self.entries["paths"]:
            if path != "-" and "://" not in path:
                os.stat(path)

    @contextmanager
    def reading(self) -> Iterator[list[Any] | None]:
        rejected: list[Any] = []
        try:
            yield None if self.rejects is None else rejected
        except RefusedError as error:
            if "-o " in str(error):
                error.add_note('In Python, -o NAME=VALUE is the keyword argument NAME="VALUE".')
            if "--on-new-column" in str(error):
                error.add_note("In Python, --on-new-column is the keyword argument on_new_column.")
            raise
        finally:
            if self.rejects is not None:
                self.rejects.extend(from_fields(BadRow, fields) for fields in rejected)


class Client(Resource):
    """Connections to a server, or to a lake that this process then serves to itself. Thread-safe.

    `server` is HOST:PORT, or several with commas. `memory` bounds, in bytes, the rows that are under way.
    `timeout` is how long a call waits without progress. Close it, or use it in a `with` block.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        lake: Path | Lake | None = None,
        token: str | None = None,
        tls: ClientTls | None = None,
        compression: Compression = "none",
        memory: int | None = None,
        timeout: Duration = _TIMEOUT,
        connect_timeout: Duration = timedelta(seconds=30),
    ) -> None:
        if (server is None) == (lake is None):
            raise TypeError("give either server or lake")
        options = {
            "server": server,
            "token": token,
            "compression": choice("compression", compression, ("none", "lz4", "zstd")),
            "timeout": timeout,
            "connect_timeout": connect_timeout,
            **tls_entries(tls, ClientTls),
        }
        if not isinstance(memory, int | None):
            raise TypeError(f"memory must be a number of bytes, not {type(memory).__name__}")
        if memory is not None and memory < 32 << 20:
            raise RefusedError("memory counts bytes, and must be at least 32 MiB")
        self._local = None
        self._lake = None
        self._unpublished: set[str] = set()
        if lake is None:
            share = None if memory is None else memory // 2
        elif token or tls:
            raise TypeError("token and tls are for a server, not a lake")
        else:
            # The two halves are a socket pair apart, so most goes to where Parquet is written.
            share = (memory or 1 << 30) // 8
            self._lake = lake if isinstance(lake, Lake) else Lake(lake, create_if_missing=True)
            self._local = _native.serve(self._lake._handle, {"listen": "", "memory": 6 * share})
        self._for_files = {"memory": share, "retry_for": timeout if lake is None else 0}
        self._native = _native.connect({**options, "memory": share}, self._local)
        self._closing = threading.Lock()
        super().__init__()

    @property
    def _handle(self) -> _native.Client:
        self._check_process()
        return self._native

    def load(self, data: Data, table: str, **options: Unpack[AllOptions]) -> Receipt:
        """Loads a table, a file, or an iterable of either, in order and as one transaction.

        The data must stay unchanged until the call returns, and is not kept.
        """
        spec, run = _plan_load(data, table, options)
        with spending(data), committing(spec["label"]):
            return run(self)

    def load_small(
        self,
        data: ArrowData,
        table: str,
        *,
        merge: Literal["sync", "async", "off"] = "sync",
        **options: Unpack[LoadOptions],
    ) -> Receipt:
        """Loads a copy of at most 1 MiB, in a transaction that it shares with other small loads.

        With `merge="async"` it is answered before it is durable, and with "off" it has its own transaction.
        """
        spec = load_spec(table, options)
        mode = choice("merge", merge, ("sync", "async", "off"))
        if is_spent(data):
            return self._answer_spent(spec)
        batches = batches_of(data)
        with committing(spec["label"]), reading_source(), sending():
            return self._receipt(table, self._handle.load_small(batches, spec, mode))

    def stream(
        self,
        table: str,
        columns: Columns,
        *,
        order: Literal["serial", "parallel", "unordered"] = "serial",
        **options: Unpack[LoadOptions],
    ) -> Stream:
        """Opens a load with these columns: an Arrow schema, or SQL such as "id BIGINT, name VARCHAR"."""
        return self._open(columns, load_spec(table, options, order))

    def describe(self, table: str) -> "pyarrow.Schema":
        """The table's columns. Raises NotFoundError if there is no such table."""
        return self._describe(table).schema

    def lookup(self, table: str, label: str) -> LoadState:
        """What became of the load with this label."""
        return load_state(self._handle.lookup(table, label))

    def read_position(self, table: str, name: str) -> str | None:
        """The value to which a load has last moved this position."""
        return self._handle.read_position(table, name)

    def commit_prepared(self, table: str, labels: Sequence[str]) -> list[Receipt]:
        """Commits up to 10,000 prepared loads atomically, in this order. Safe to repeat."""
        with committing(labels[0] if labels else ""):
            return [self._receipt(table, fields) for fields in self._handle.commit_prepared(table, labels)]

    def abort_prepared(self, table: str, label: str) -> None:
        """Succeeds if there is no such load, and fails if it has committed."""
        self._handle.abort_prepared(table, label)

    def list_prepared(self, table: str) -> list[LoadState]:
        """The loads that wait for `commit_prepared`."""
        return [load_state(fields) for fields in self._handle.list_prepared(table)]

    def close(self) -> None:
        """Aborts the open streams, and fails the calls that wait."""
        if self._inherited:
            return
        with self._closing:
            self._native.close()
            local, self._local = self._local, None
        if local is not None and self._lake is not None:
            # Only small loads that were answered before their commit are worth waiting for.
            local.stop(timedelta(minutes=1 if self._unpublished else 0))
            for table in list(self._unpublished):  # Without a server, nobody else would.
                try:
                    self._lake.publish(table)
                except Error as error:
                    # The rows have committed, and an exception would say otherwise.
                    logging.getLogger("headrace").warning("%s is not yet published: %s", table, error)

    def __del__(self) -> None:
        if hasattr(self, "_process"):
            self.close()

    def _answer_spent(self, spec: dict[str, Any]) -> Receipt:
        state = self.lookup(spec["table"], spec["label"])
        ours, theirs = spec.get("fingerprint"), state.fingerprint
        if state.committed and state.receipt and (not ours or not theirs or ours == theirs):
            return replace(state.receipt, duplicate=True)
        raise spent_error()

    def _receipt(self, table: str, fields: tuple[Any, ...]) -> Receipt:
        receipt = from_fields(Receipt, fields)
        if self._lake is not None and not (receipt.visible and receipt.durable):
            self._unpublished.add(table)
        return receipt

    def _open(self, columns: object, spec: dict[str, Any]) -> Stream:
        return Stream(self._handle.open(columns, spec), spec, partial(self._receipt, spec["table"]))

    def _describe(self, table: str) -> Rows:
        columns = self._handle.describe(table)
        return Rows(lambda: columns)


def _plan_load(
    data: Data, table: str, options: Mapping[str, Any]
) -> tuple[dict[str, Any], Callable[[Client], Receipt]]:
    """Checks what it can before there is a client, so that a mistake leaves no new lake behind."""
    check_keywords(options, AllOptions)
    for_files = {name: value for name, value in options.items() if name in FileOptions.__annotations__}
    spec = load_spec(table, {name: value for name, value in options.items() if name not in for_files})
    if is_spent(data):
        return spec, lambda client: client._answer_spent(spec)

    def load_files(client: Client) -> Receipt:
        with files.reading() as rejected:
            fields = client._handle.load_files(files.entries | client._for_files, spec, rejected)
            return client._receipt(table, fields)

    def load_tables(client: Client) -> Receipt:
        with client._open(batches, spec) as stream:
            if stream.duplicate:
                spend(data)  # Its first table is gone.
            else:
                with stream.producer() as producer:
                    # An iterator may use its buffers again for the next table.
                    producer._append(batches, copy=first is not data or reads_once(data))
                    for piece in rest:
                        producer.append(piece)
            return stream.commit()

    with spending(data):
        first, rest = _pieces(data)
        if _is_path(first):
            files = _Files(itertools.chain([first], rest), for_files)
            return spec, load_files
        for name in for_files:
            raise TypeError(f"{name} is an option for files, not for {type(first).__name__}")
        if is_spent(first):
            spend(data)
            return spec, lambda client: client._answer_spent(spec)
        batches = batches_of(first)
        return spec, load_tables


def load(
    data: Data,
    table: str,
    *,
    lake: Path | Lake | None = None,
    server: str | None = None,
    token: str | None = None,
    tls: ClientTls | None = None,
    compression: Compression = "none",
    memory: int | None = None,
    timeout: Duration = _TIMEOUT,
    **options: Unpack[AllOptions],
) -> Receipt:
    """Loads `data` into `table` of a lake or a server, in order and as one transaction.

    `data` is anything with `__arrow_c_stream__`, the path of a file or folder, or an iterable of either. A
    missing lake or table is created. A `label` commits at most once, so that a retry is safe.

    Thread-safe. The data must stay unchanged until the call returns, and is not kept.
    """
    spec, run = _plan_load(data, table, options)
    with (
        spending(data),
        committing(spec["label"]),
        Client(
            server, lake=lake, token=token, tls=tls, compression=compression, memory=memory, timeout=timeout
        ) as client,
    ):
        return run(client)


def preview(
    paths: Path | Iterable[Path],
    table: str | None = None,
    *,
    lake: Path | Lake | None = None,
    server: str | None = None,
    token: str | None = None,
    tls: ClientTls | None = None,
    on_new_column: OnNewColumn = "fail",
    **options: Unpack[FileOptions],
) -> FilePreview:
    """Reads the files as `load` would, for `table` if it is given and exists, and loads nothing.

    Thread-safe.
    """
    check_keywords(options, FileOptions)
    spec = {"on_new_column": choice("on_new_column", on_new_column, ON_NEW_COLUMN)}
    first, rest = _pieces(paths)
    files = _Files(itertools.chain([first], rest), options)
    columns = None
    if table is not None:
        try:
            opened = lake if isinstance(lake, Lake | None) else Lake(lake)
            with Client(server, lake=opened, token=token, tls=tls) as client:
                columns = client._describe(table)
        except NotFoundError:
            pass
    elif lake or server:
        raise TypeError("with a lake or a server, give the table too")
    with files.reading() as rejected:
        described, rows, bad_rows, first_rows = _native.preview(files.entries | spec, columns, rejected)
    return FilePreview(format=described, rows=rows, bad_rows=bad_rows, first_rows=Rows(first_rows))
