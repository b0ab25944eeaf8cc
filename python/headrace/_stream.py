"""A load that is fed piece by piece."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from types import TracebackType
from typing import Any, Self

from headrace import _native
from headrace._errors import Error, RefusedError, committing, reading_source
from headrace._resource import OfProcess, sending
from headrace._rows import ArrowData, batches_of, is_spent
from headrace._values import ORDERS, Duration, Receipt, from_fields


class Stream(OfProcess):
    """One load, from `Client.stream` or `Client.transaction`. Thread-safe.

    A `with` block commits if it ends without an exception, unless the stream was prepared or aborted in it.
    Otherwise only `commit` does: a stream that is dropped aborts.
    """

    label: str
    receipt: Receipt | None  # Once it has been committed or prepared.
    duplicate: bool  # The label had been used. Appends are then dropped, so the source need not be read.

    def __init__(
        self,
        native: _native.Stream,
        specs: Sequence[dict[str, Any]],
        make_receipt: Callable[[tuple[Any, ...]], Receipt],
    ) -> None:
        super().__init__()
        self._native = native
        self._make_receipt = make_receipt  # Also keeps the client open.
        self._lock = threading.Lock()
        self._producers = 0
        self._ended = False
        self._parallel = ORDERS[specs[0]["order"]] == "parallel"
        self._tables = {spec["table"]: place for place, spec in enumerate(specs)}
        self.label = specs[0]["label"]
        first = native.duplicate()
        self.duplicate = first is not None
        self.receipt = None if first is None else from_fields(Receipt, first)

    def producer(self) -> "Producer":
        """For one thread at a time. A serial stream has one producer at a time."""
        self._check_process()
        with self._lock:
            self._producers += 1
        return Producer(self, self._native.producer())

    def append(self, data: ArrowData, table: str | None = None) -> None:
        """Appends through a producer of its own. Not for a parallel stream."""
        with self.producer() as producer:
            producer.append(data, table)

    def commit(self) -> Receipt:
        """Returns once the rows are durable. Calling it again gives the same result."""
        return self._finish(None)

    def prepare(self, keep_for: Duration = timedelta(hours=24)) -> Receipt:
        """Makes the rows durable, but invisible until `Client.commit_prepared`."""
        if keep_for is None:
            raise TypeError("keep_for must be a number of seconds or a timedelta")
        return self._finish(keep_for)

    def abort(self) -> None:
        """Gives the load up, and wakes the calls that wait for it."""
        self._check_process()
        self._ended = True
        self._native.abort("the load was aborted")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None:
            self._fail(error)
        elif not self._ended:
            self.commit()

    def _place_of(self, table: str | None) -> int:
        if table is None and len(self._tables) == 1:
            return 0
        if table not in self._tables:
            raise RefusedError(f"table must be one of {', '.join(map(repr, self._tables))}, not {table!r}")
        return self._tables[table]

    def _fail(self, error: BaseException) -> None:
        cause = str(error) if isinstance(error, Error) else repr(error)
        if not self._inherited:
            self._native.abort(f"the load was aborted: {cause}")

    @contextmanager
    def _failing(self) -> Iterator[None]:
        """Whatever goes wrong fails the stream, so that it cannot commit with a piece missing."""
        try:
            yield
        except BaseException as error:
            self._fail(error)
            raise

    def _finish(self, keep_for: Duration | None) -> Receipt:
        self._check_process()
        self._ended = True
        with self._failing(), committing(self.label):
            if self._producers:
                raise RefusedError("a producer is still open, and may have more to append; close it first")
            self.receipt = self._make_receipt(self._native.finish(keep_for))
        return self.receipt


class Producer:
    """Appends to a stream, from `Stream.producer`. For one thread at a time.

    An exception in its `with` block fails the load.
    """

    def __init__(self, stream: Stream, native: _native.Producer) -> None:
        self._stream = stream
        self._native = native
        self._in_batch = False
        self._closed = False

    def append(self, data: ArrowData, table: str | None = None) -> None:
        """Copies the rows, and waits only while the client's memory is full. Columns match the stream's by
        name, and are cast to its types if that loses nothing. A transaction needs the `table`."""
        self._append(data, copy=True, table=table)

    @contextmanager
    def batch(self, index: int, *, watermark: int = 0) -> Iterator[None]:
        """In a parallel stream: what is appended within lands after all batches with a lower index.

        Where indexes have gaps, give as `watermark` the lowest that any producer may still begin.
        """
        self._stream._check_process()
        with self._stream._failing():
            if not self._stream._parallel:
                raise RefusedError('batch needs a stream with order="parallel"')
            self._native.begin_batch(index, watermark)
            self._in_batch = True
            yield
            self._in_batch = False
            self._native.end_batch()

    def close(self) -> None:
        """Needed before the stream commits. A `with` block does it."""
        if self._stream._inherited:
            return
        self._native.close()
        with self._stream._lock:
            self._stream._producers -= not self._closed
            self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None:
            self._stream._fail(error)
        self.close()

    def _append(
        self,
        data: object,
        copy: bool,
        table: str | None = None,
        on_chunk: Callable[[int, int], None] | None = None,
    ) -> None:
        self._stream._check_process()
        with self._stream._failing(), reading_source(), sending():
            if self._stream._parallel and not self._in_batch:
                raise RefusedError("in a parallel stream, append within `with producer.batch(index)`")
            place = self._stream._place_of(table)
            if self._stream.duplicate and is_spent(data):
                return
            batches = data if isinstance(data, _native.Batches) else batches_of(data)
            self._native.append(batches, copy, place, on_chunk)
