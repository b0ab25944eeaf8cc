"""Sending: whole loads, streams, small loads and questions."""

import io
import itertools
import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Unpack

from headrace import _native
from headrace._dicts import DictRows
from headrace._errors import Error, NotFoundError, RefusedError, committing, naming_keywords, reading_source
from headrace._frames import with_room
from headrace._lake import Lake
from headrace._progress import Progress
from headrace._resource import Resource, sending
from headrace._rows import (
    ArrowData,
    Columns,
    Rows,
    batches_of,
    digest_of_spent,
    is_arrow,
    is_spent,
    spend,
    spending,
    spent_error,
)
from headrace._stream import Stream
from headrace._tables import TablesLoad, stores_digest
from headrace._values import (
    ON_NEW_COLUMN,
    AllOptions,
    BadRow,
    ClientTls,
    Duration,
    FilePreview,
    LoadOptions,
    LoadState,
    OnNewColumn,
    Path,
    ReaderOptions,
    Receipt,
    SourceOptions,
    TableOptions,
    TransformOptions,
    check_keywords,
    choice,
    from_fields,
    load_spec,
    load_state,
    path_text,
    settings,
    tls_entries,
    transaction_specs,
    transform_entries,
)

if TYPE_CHECKING:
    import pyarrow

type Data = ArrowData | Path | Iterable[ArrowData | Path | Mapping[str, object]]
type Compression = Literal["none", "lz4", "zstd"]

_TIMEOUT = timedelta(minutes=10)
_MERGE_MODES = ("sync", "async", "off")
READER_OPTIONS = tuple(ReaderOptions.__annotations__)


def _is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _pieces(data: object) -> tuple[Any, Iterator[Any]]:
    """The first table, path or dict of `data`, and the rest."""
    if is_arrow(data) or _is_path(data):
        return data, iter(())
    if isinstance(data, set | frozenset):
        raise TypeError("a set has no order; give a list, such as sorted(paths)")
    if isinstance(data, Iterable) and not isinstance(data, Mapping | bytes | io.IOBase):
        rest = iter(data)
        for first in rest:
            return first, rest
        raise RefusedError("there is nothing to load: no path, and no table or dict to take the columns from")
    raise TypeError(f"expected Arrow data or paths, or a list of dicts, not {type(data).__name__}")


def _reader_settings(options: Mapping[str, Any]) -> dict[str, str]:
    given = {name: options.get(name) for name in READER_OPTIONS}
    if isinstance(nulls := given["null"], list | tuple):
        if any("\n" in text for text in nulls):
            raise RefusedError("a text for null must not hold a line feed")
        given["null"] = "\n".join(nulls) if nulls else None
    return settings(given)


def _names_its_source(data: object, options: Mapping[str, Any]) -> bool:
    """Whether a query or a command stands in place of `data`."""
    given = {name for name, value in options.items() if value is not None}
    if [data is not None, "query" in given, "from_command" in given].count(True) != 1:
        raise TypeError("give one of data, from_ with query, or from_command")
    if ("from_" in given) != ("query" in given):
        raise TypeError("from_ and query go together")
    if "query" in given:
        for name in given - {"from_", "query", *TransformOptions.__annotations__}:
            raise TypeError(f"{name} is an option for files, not for a query")
    if options.get("from_command") == "":
        raise RefusedError("from_command is empty")
    return data is None


class _Files:
    """What the library reads by itself, and how: paths, or else a query or a command among the options."""

    def __init__(self, paths: Iterable[Path], options: Mapping[str, Any]) -> None:
        self.rejects: list[BadRow] | None = options.get("rejects")
        if not isinstance(self.rejects, list | None):
            raise TypeError(f"rejects must be a list, not {type(self.rejects).__name__}")
        self.entries = {
            **({} if self.rejects is None else {"max_bad_rows": 2**64 - 1}),
            **{name: value for name, value in options.items() if value is not None},
            "paths": [path_text(path) for path in paths],
            "reader": _reader_settings(options),
            **transform_entries(options),
        }
        if "from_" in self.entries:
            self.entries["from_"] = path_text(self.entries["from_"])
        for path in self.entries["paths"]:
            is_pattern = any(character in path for character in "*?[")
            if path != "-" and "://" not in path and not is_pattern:
                os.stat(path)

    @contextmanager
    def reading(self) -> Iterator[list[Any] | None]:
        rejected: list[Any] = []
        try:
            with naming_keywords():
                yield None if self.rejects is None else rejected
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

    def load(
        self, data: Data | None = None, table: str | None = None, **options: Unpack[AllOptions]
    ) -> Receipt:
        """Loads tables, files, dicts or a query, in order and as one transaction.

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
        return self._load_small([data], [load_spec(table, options)], merge)

    async def load_small_async(
        self,
        data: ArrowData,
        table: str,
        *,
        merge: Literal["sync", "async", "off"] = "sync",
        **options: Unpack[LoadOptions],
    ) -> Receipt:
        """`load_small` for asyncio. Loads to one table commit in the order in which their tasks start.

        Cancelling the task does not take the load back.
        """
        import asyncio  # It is slow to import, and whoever awaits this has done so already.

        spec = load_spec(table, options)
        mode = choice("merge", merge, _MERGE_MODES)
        if is_spent(data):
            return await asyncio.to_thread(self._answer_spent, spec, data)
        loop = asyncio.get_running_loop()
        answered = asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has been closed.
                loop.call_soon_threadsafe(answered.set)

        batches = batches_of(data)
        with committing(spec["label"]):
            with reading_source(), sending():
                batches = with_room(self._handle, table, data, batches)
                answer = self._handle.load_small_later([(batches, spec)], mode, wake)
            await answered.wait()
            return self._receipt(table, answer.get())

    def load_tables(
        self,
        tables: Mapping[str, ArrowData],
        *,
        merge: Literal["sync", "off"] = "sync",
        per_table: Mapping[str, TableOptions] | None = None,
        **options: Unpack[LoadOptions],
    ) -> Receipt:
        """A small transaction: loads at most 1 MiB in all, and shows it in all these tables at once.

        The options hold for every table, unless `per_table` has its own. For more rows, use `transaction`.
        """
        specs = transaction_specs(tables, options, per_table)
        return self._load_small(list(tables.values()), specs, merge)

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

    def transaction(
        self,
        tables: Mapping[str, Columns],
        *,
        order: Literal["serial", "parallel", "unordered"] = "serial",
        per_table: Mapping[str, TableOptions] | None = None,
        **options: Unpack[LoadOptions],
    ) -> Stream:
        """Opens a stream into these tables, whose rows become visible in all of them at once.

        Every table stores the label, and the first stores the position. Options are as in `load_tables`.
        """
        specs = transaction_specs(tables, options, per_table, order)
        return self._open_tables(list(tables.values()), specs)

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

    def _answer_spent(self, spec: dict[str, Any], data: object) -> Receipt:
        state = self.lookup(spec["table"], spec["label"])
        ours, theirs = spec.get("fingerprint"), state.fingerprint
        if state.committed and state.receipt and (not ours or not theirs or ours == theirs):
            if theirs and stores_digest(spec):
                digest_of_spent(data).check(theirs, spec)
            return replace(state.receipt, duplicate=True)
        raise spent_error()

    def _receipt(self, table: str, fields: tuple[Any, ...]) -> Receipt:
        receipt = from_fields(Receipt, fields)
        if self._lake is not None and not (receipt.visible and receipt.durable):
            self._unpublished.add(table)
        return receipt

    def _load_small(self, data: Sequence[ArrowData], specs: Sequence[dict[str, Any]], merge: str) -> Receipt:
        mode = choice("merge", merge, _MERGE_MODES)
        for spent in filter(is_spent, data):
            return self._answer_spent(specs[0], spent)
        all_batches = [batches_of(rows) for rows in data]
        with committing(specs[0]["label"]), reading_source(), sending():
            tables: list[tuple[_native.Batches, _native.Entries]] = [
                (with_room(self._handle, spec["table"], rows, batches), spec)
                for rows, batches, spec in zip(data, all_batches, specs, strict=True)
            ]
            return self._receipt(specs[0]["table"], self._handle.load_small(tables, mode))

    def _open(self, columns: object, spec: dict[str, Any]) -> Stream:
        return self._open_tables([columns], [spec])

    def _open_tables(self, columns: Sequence[object], specs: Sequence[dict[str, Any]]) -> Stream:
        native = self._handle.open(list(zip(columns, specs, strict=True)))
        return Stream(native, specs, partial(self._receipt, specs[0]["table"]))

    def _describe(self, table: str) -> Rows:
        columns = self._handle.describe(table)
        return Rows(lambda: columns)


def _plan_load(
    data: Data | None, table: str | None, options: Mapping[str, Any]
) -> tuple[dict[str, Any], Callable[[Client], Receipt]]:
    """Checks what it can before there is a client, so that a mistake leaves no new lake behind."""
    check_keywords(options, AllOptions)
    for_files = {name: value for name, value in options.items() if name in SourceOptions.__annotations__}
    spec = load_spec(table, {name: options[name] for name in LoadOptions.__annotations__ if name in options})
    spec["keep_label"] = not spec["label_is_only_a_name"]
    if not isinstance(allow_empty := options.get("allow_empty", False), bool):
        raise TypeError(f"allow_empty must be True or False, not {type(allow_empty).__name__}")

    progress = Progress(options.get("progress"))

    def name_source(source: str) -> None:
        if spec.get("source") is None:
            spec["source"] = source

    def answer_spent(client: Client) -> Receipt:
        return client._answer_spent(spec, data)

    def load_files(client: Client) -> Receipt:
        entries = files.entries | client._for_files | {"allow_empty": allow_empty}
        if progress.is_shown:
            entries["on_progress"] = progress.show
        with progress, files.reading() as rejected:
            return client._receipt(spec["table"], client._handle.load_files(entries, spec, rejected))

    def load_dicts(client: Client) -> Receipt:
        with dicts.naming_rows():
            return load_files(client)

    def load_tables(client: Client) -> Receipt:
        with progress, naming_keywords():
            return tables.run(client)

    if _names_its_source(data, for_files):
        files = _Files([], for_files)
        if "query" in files.entries:
            name_source("a query")
        return spec, load_files
    if is_spent(data):
        return spec, answer_spent
    with spending(data):
        first, rest = _pieces(data)
        if _is_path(first):
            files = _Files(itertools.chain([first], rest), for_files)
            return spec, load_files
        for name in for_files.keys() - TransformOptions.__annotations__:
            raise TypeError(f"{name} is an option for files, not for {type(first).__name__}")
        if isinstance(first, Mapping) and not is_arrow(first):
            spend(data)
            dicts = DictRows(itertools.chain([first], rest))
            files = _Files([dicts.path], for_files | {"format": "json", "types": dicts.types()})
            name_source("Python dicts")
            return spec, load_dicts
        if is_spent(first):
            spend(data)
            return spec, answer_spent
        name_source(f"{type(first).__module__.partition('.')[0].lstrip('_')} {type(first).__name__}"[:60])
        tables = TablesLoad(data, first, rest, spec, allow_empty, transform_entries(options), progress)
        return spec, load_tables


def load(
    data: Data | None = None,
    table: str | None = None,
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

    `data` is anything with `__arrow_c_stream__`, the path of a file or folder, an iterable of either, or a
    list of dicts. In its place, give a database as `from_` with a `query`, or give `from_command`. A missing
    lake or table is created. A `label` commits at most once, so that a retry is safe; with other data it is
    an error. Progress shows on a terminal or in a notebook, unless `progress` is False.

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
    paths: Path | Iterable[Path] | None = None,
    table: str | None = None,
    *,
    lake: Path | Lake | None = None,
    server: str | None = None,
    token: str | None = None,
    tls: ClientTls | None = None,
    on_new_column: OnNewColumn = "fail",
    **options: Unpack[SourceOptions],
) -> FilePreview:
    """Reads the files or the query as `load` would, for `table` if it is given and exists, and loads nothing.

    Thread-safe.
    """
    check_keywords(options, SourceOptions)
    spec = {"on_new_column": choice("on_new_column", on_new_column, ON_NEW_COLUMN)}
    if _names_its_source(paths, options):
        files = _Files([], options)
    else:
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
