"""Receiving: a server whose sink is a lake, or is written in Python."""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from headrace import _native
from headrace._errors import Error, RefusedError, UnknownOutcomeError
from headrace._lake import Lake
from headrace._resource import Resource
from headrace._rows import Columns, Rows
from headrace._values import (
    ON_NEW_COLUMN,
    PHASES,
    Duration,
    LoadState,
    OnNewColumn,
    PositionMove,
    Receipt,
    ServerTls,
    from_fields,
    tls_entries,
)


class Incoming(Rows):
    """One load, as a sink gets it: its rows in source order, which can be read once, and what was asked for.

    Reading raises an error if the load fails, or if it starts again. It ends only once the client has asked
    to commit.
    It is valid until `receive` returns, on any thread; the record batches that it gave stay valid.
    """

    table: str
    label: str  # Empty for merged small loads, which only a sink without `lookup` gets.
    create_if_missing: bool
    replace: bool
    on_new_column: OnNewColumn
    position: PositionMove | None
    metadata: Mapping[str, str]
    user: str  # Whose token the client showed. Empty on a server without credentials.
    peer_address: str  # Empty for merged small loads.
    _reads_once = True

    def __init__(self, native: _native.Incoming) -> None:
        super().__init__(native.batches)
        self._native = native
        spec, (self.user, self.peer_address), position = native.describe()
        self.table, self.label, self.create_if_missing, self.replace, on_new, self.metadata = spec
        self.on_new_column = ON_NEW_COLUMN[on_new]
        self.position = None if position is None else from_fields(PositionMove, position)

    @property
    def fingerprint(self) -> str:
        """To store with the label. Final once all the rows have been read, since it may be their digest."""
        return self._native.fingerprint()

    @property
    def rows(self) -> int:
        """How many have been read so far."""
        return self._native.rows()


class Sink:
    """Derive from this for a sink that does more than receive. Its methods are called on many threads."""

    can_replace = False
    can_add_columns = False

    def receive(self, load: Incoming) -> Receipt | None:
        """Reads all of the load and commits it, on a thread of the load's own.

        An exception tells the client that nothing was committed, unless it is an UnknownOutcomeError. Raise
        RefusedError if the data is to blame. A receipt gives the client `snapshot`, `visible` and `metadata`.
        """
        raise NotImplementedError(f"{type(self).__name__} has no receive method")

    def describe(self, table: str) -> Columns | None:
        """Optional: the table's columns, into whose types clients then parse files. None if it is missing."""
        raise NotImplementedError

    def lookup(self, table: str, label: str) -> LoadState | None:
        """Optional: for a sink that stores each label with its rows, and so loads it once."""
        raise NotImplementedError

    def read_position(self, table: str, name: str) -> str | None:
        """Optional: for a sink that checks `load.position`, and stores it with the rows."""
        raise NotImplementedError


def _questions(sink: Sink) -> dict[str, Any]:
    """What the sink can do, as the native module wants it."""

    def lookup(table: str, label: str) -> object:
        state = sink.lookup(table, label)
        return state and (PHASES.index(state.phase), vars(state.receipt or Receipt()), state.fingerprint)

    functions = {"describe": sink.describe, "lookup": lookup, "read_position": sink.read_position}
    return {"can_replace": sink.can_replace, "can_add_columns": sink.can_add_columns} | {
        name: function
        for name, function in functions.items()
        if getattr(getattr(sink, name), "__func__", None) is not getattr(Sink, name)
    }


def _drain(receive: Callable[[Incoming], object], native: _native.Incoming) -> None:
    try:
        receipt = receive(Incoming(native))
    except BaseException as error:
        if not isinstance(error, Error):
            logging.getLogger("headrace").exception("the sink failed a load")
        kind = "unknown" if isinstance(error, UnknownOutcomeError) else "failed"
        message = isinstance(error, Error) and str(error) or f"the sink raised {error!r}"
        text = message.encode(errors="replace").decode()
        native.finish(("refused" if isinstance(error, RefusedError) else kind, text), {})
        return
    try:
        native.finish(None, vars(receipt) if isinstance(receipt, Receipt) else {})
    except (TypeError, ValueError):  # The rows are committed, and a bad receipt must not say otherwise.
        logging.getLogger("headrace").exception("the sink returned a receipt that cannot be sent")
        native.finish(None, {})


class Server(Resource):
    """Accepts loads in the background until it is closed. Thread-safe.

    `sink` is a Lake, whose upkeep the server then runs; a Sink; or a function like `Sink.receive`, of which
    `max_open_loads` run at once. `tokens` maps each user to a secret. `memory` counts bytes.
    """

    address: str  # HOST:PORT as bound, which tells the port if `listen` gave 0.
    _closes_last = True  # At exit, it need not wait for the loads of this process.

    def __init__(
        self,
        sink: Lake | Sink | Callable[[Incoming], object],
        listen: str = "127.0.0.1:7420",
        *,
        tokens: Mapping[str, str] | None = None,
        tls: ServerTls | None = None,
        allow_anonymous: bool = False,
        memory: int = 1 << 30,
        max_open_loads: int = 64,
    ) -> None:
        if not listen:
            raise RefusedError("listen must be HOST:PORT")
        if max_open_loads < 1:
            raise RefusedError("max_open_loads must be at least 1")
        self._receive: Callable[[Incoming], object] | None = None
        target: object
        if isinstance(sink, Lake):
            target = sink._handle
        elif isinstance(sink, Sink):
            self._receive, target = sink.receive, {**_questions(sink), "max_open_loads": max_open_loads}
        elif isinstance(sink, type) and issubclass(sink, Sink):
            raise TypeError(f"sink must be an instance, such as {sink.__name__}(), not the class")
        elif callable(sink):
            self._receive, target = sink, {"max_open_loads": max_open_loads}
        else:
            raise TypeError(f"sink must be a Lake, a Sink or a function, not {type(sink).__name__}")
        options = {"listen": listen, "tokens": tokens, "allow_anonymous": allow_anonymous, "memory": memory}
        self._native = _native.serve(target, options | tls_entries(tls, ServerTls))
        self.address = self._native.address()
        self._drains: list[threading.Thread] = []
        self._closed = threading.Event()
        # Daemons, or the interpreter would wait for them before it let us close the server.
        self._acceptor = threading.Thread(target=self._accept, name="headrace-accept", daemon=True)
        self._acceptor.start()
        super().__init__()

    def serve_forever(self) -> None:
        """Waits until another thread closes the server, or for Ctrl-C."""
        self._closed.wait()

    def close(self, grace: Duration = timedelta(seconds=10)) -> None:
        """Refuses new loads, gives open ones `grace` to finish, fails the rest, and waits for the sink."""
        if self._inherited:
            return
        self._native.stop(grace)
        self._acceptor.join()
        for drain in self._drains:
            with suppress(RuntimeError):  # A sink may close its own server.
                drain.join()
        self._closed.set()

    def _accept(self) -> None:
        while load := self._native.accept():
            drain = threading.Thread(
                target=_drain, args=(self._receive, load), name="headrace-load", daemon=True
            )
            try:
                drain.start()
                self._drains = [*filter(threading.Thread.is_alive, self._drains), drain]
            except RuntimeError as error:
                load.finish(("failed", f"the server has no thread for the load: {error}"), {})
