"""One load of Arrow data: a stream that is fed on the caller's thread, and the digest for its label."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from headrace import _native
from headrace._errors import FailedError, NotFoundError, UnavailableError, reading_source
from headrace._frames import with_room
from headrace._progress import Progress
from headrace._resource import sending
from headrace._rows import batches_of, reads_once, remember_digest, spend, spending
from headrace._stream import Stream
from headrace._values import Receipt

if TYPE_CHECKING:
    from headrace._client import Client


def stores_digest(spec: Mapping[str, Any]) -> bool:
    return bool(spec.get("keep_label")) and not spec.get("fingerprint")


class TablesLoad:
    """`first` and `rest` are the tables of `data`. It can be run once."""

    def __init__(
        self,
        data: object,
        first: object,
        rest: Iterator[Any],
        spec: dict[str, Any],
        allow_empty: bool,
        transform: Mapping[str, Any],
        progress: Progress,
    ) -> None:
        self._data = data
        self._first = first
        self._batches = batches_of(first)
        self._rest = rest
        self._spec = spec
        self._allow_empty = allow_empty
        self._on_chunk = progress.add if progress.is_shown else None
        self._transform_entries = transform
        self._transform: _native.Transform | None = None

    def run(self, client: "Client") -> Receipt:
        with sending():
            self._batches = with_room(client._handle, self._spec["table"], self._first, self._batches)
        digest = (
            _native.new_digest(self._batches, self._transform_entries) if stores_digest(self._spec) else None
        )
        if self._transform_entries:
            entries = dict(self._transform_entries) | {
                name: self._spec.get(name) for name in ("on_new_column", "upsert")
            }
            self._transform = _native.new_transform(self._batches, entries, self._columns_of_table(client))
        with client._open(self._transformed(self._batches), self._spec) as stream:
            if not stream.duplicate:
                self._send(stream, digest)
                return self._commit(stream, digest)
            spend(self._data)  # Its first table is gone.
            if digest and (stored := self._stored_fingerprint(client)):
                self._compare(digest, stored)
            return stream.commit()

    def _columns_of_table(self, client: "Client") -> object:
        """None if there is no table, or if the sink does not tell its columns."""
        try:
            return client._describe(self._spec["table"])
        except NotFoundError:
            return None
        except FailedError as error:
            if "does not support describing" not in str(error):
                raise
            return None

    def _transformed(self, batches: _native.Batches) -> _native.Batches:
        return self._transform.apply(batches) if self._transform else batches

    def _send(self, stream: Stream, digest: _native.Digest | None) -> None:
        def watched(batches: _native.Batches) -> _native.Batches:
            return self._transformed(digest.watch(batches) if digest else batches)

        with stream.producer() as producer:
            # An iterator may use its buffers again for the next table.
            copy = self._first is not self._data or reads_once(self._data)
            producer._append(watched(self._batches), copy, on_chunk=self._on_chunk)
            for piece in self._rest:
                producer._append(watched(batches_of(piece)), copy=True, on_chunk=self._on_chunk)
            if (self._spec.get("replace") or self._spec.get("replace_where")) and not self._allow_empty:
                producer._native.check_has_rows(self._spec["table"])

    def _commit(self, stream: Stream, digest: _native.Digest | None) -> Receipt:
        if digest is None:
            return stream.commit()
        try:
            with spending(self._data):
                digest.store(stream._native, self._spec)
                return stream.commit()
        finally:
            remember_digest(self._data, digest)

    def _stored_fingerprint(self, client: "Client") -> str:
        state = client.lookup(self._spec["table"], self._spec["label"])
        if state.receipt is None:
            raise UnavailableError("the label was freed while the load began")
        return state.fingerprint

    def _compare(self, digest: _native.Digest, stored: str) -> None:
        with reading_source(), sending():
            digest.add(self._batches)
            for piece in self._rest:
                digest.add(batches_of(piece))
        remember_digest(self._data, digest)
        digest.check(stored, self._spec)
