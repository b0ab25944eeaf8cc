"""The Spark data source "headrace", for `df.write` and `df.writeStream`. It needs PySpark 4.1.

Each attempt at a task prepares a load under a label of its own, and the driver commits those that Spark has
accepted, in partition order. Ahead of them it commits a load without rows, which carries the label of the
whole write and replaces the table's rows if the mode says so.
"""

import hashlib
import itertools
import logging
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow
from pyspark import TaskContext
from pyspark.sql.datasource import (
    DataSource,
    DataSourceArrowWriter,
    DataSourceStreamArrowWriter,
    WriterCommitMessage,
)
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from headrace import (
    AlreadyExistsError,
    Client,
    ClientTls,
    Error,
    FailedError,
    NotFoundError,
    PositionMove,
    RefusedError,
    UnavailableError,
    UnknownOutcomeError,
)
from headrace._values import ON_NEW_COLUMN, choice

__all__ = ["HeadraceDataSource"]

_MAX_LOADS = 9_999  # One call commits 10,000, and one of those carries the label.
_TLS_OPTIONS = {
    "tls_ca": "ca_file",
    "tls_cert": "certificate_file",
    "tls_key": "key_file",
    "tls_server_name": "server_name",
}
_OPTIONS = (
    *(
        "server",
        "table",
        "label",
        "on_new_column",
        "check_replays",
        "timeout",
        "keep_for",
        "compression",
        "token",
        "tls",
    ),
    *_TLS_OPTIONS,
)
_SPARKS_OPTIONS = ("checkpointlocation", "queryname")


@dataclass(frozen=True)
class _Run:
    """One try at a write or an epoch."""

    label: str
    scope: str  # What all runs have in common that may clear up after each other.
    id: str

    @property
    def scope_prefix(self) -> str:
        return f"spark-{hashlib.sha256(self.scope.encode()).hexdigest()[:20]}-"

    @property
    def prefix(self) -> str:
        return f"{self.scope_prefix}{self.id}-"

    @property
    def failed_label(self) -> str:
        return f"{self.prefix}failed"


@dataclass
class _Outcome(WriterCommitMessage):
    run: _Run
    partition: int
    rows: int = 0
    label: str | None = None  # Of its prepared load. None if it has no rows, or was left out.
    left_out: bool = False  # The write had already ended.


def _seconds(options: Mapping[str, str], name: str, default: float) -> float:
    with suppress(ValueError):
        if (seconds := float(options.get(name, default))) > 0:
            return seconds
    raise RefusedError(f"the option {name} must be a positive number of seconds, not {options[name]!r}")


def _flag(options: Mapping[str, str], name: str, default: str) -> bool:
    return bool(choice(name, options.get(name, default).lower(), ("false", "true")))


class _Write:
    """What batches and streams share. Spark pickles it for the executors."""

    def __init__(self, given: Mapping[str, str], schema: StructType, overwrite: bool) -> None:
        options = {name.lower(): value for name, value in given.items()}
        for name in options.keys() - {*_OPTIONS, *_SPARKS_OPTIONS}:
            raise RefusedError(f"headrace has no option {name!r}; it has {', '.join(_OPTIONS)}")
        for name in ("server", "table"):
            if not options.get(name):
                raise RefusedError(f"headrace needs the option {name!r}")
        self.table = options["table"]
        self.label = options.get("label")
        if self.label == "":
            raise RefusedError("the label is empty; for a generated one, leave it out")
        self.schema = to_arrow_schema(schema)
        self.overwrite = overwrite
        self.fingerprint = "spark overwrite" if overwrite else "spark append"
        self.on_new_column = ON_NEW_COLUMN[
            choice("on_new_column", options.get("on_new_column", "fail"), ON_NEW_COLUMN)
        ]
        self.timeout = _seconds(options, "timeout", 600)
        self.keep_for = _seconds(options, "keep_for", 24 * 3600)
        tls = {field: options[name] for name, field in _TLS_OPTIONS.items() if name in options}
        self.check_replays = _flag(options, "check_replays", "true")
        self.connection: dict[str, Any] = {
            "server": options["server"],
            "token": options.get("token"),
            "tls": ClientTls(**tls) if _flag(options, "tls", "false") or tls else None,
            "compression": options.get("compression", "none"),
            "timeout": self.timeout,
            "connect_timeout": min(self.timeout / 4, 30),
        }
        self.id = uuid.uuid4().hex[:16]

    def prepare(self, run: _Run, batches: Iterator[pyarrow.RecordBatch]) -> _Outcome:
        """Runs in a task. If it is left out, it leaves batches unread, and does not count them."""
        partition = TaskContext.get().partitionId()
        first = next((batch for batch in batches if batch.num_rows), None)
        if first is None:
            return _Outcome(run, partition)
        # Attempts never share a label: a source that is not deterministic may give each other rows.
        label = f"{run.prefix}{partition}-{uuid.uuid4().hex[:12]}"
        rows = first.num_rows
        with Client(**self.connection) as client:
            if not self._has_committed(client, run):
                with client.stream(
                    self.table, first.schema, label=label, on_new_column=self.on_new_column, source="Spark"
                ) as stream:
                    for batch in itertools.chain([first], batches):
                        stream.append(batch)
                    rows = stream.prepare(self.keep_for).rows
                # The driver ends the run before it clears up, so one of us two sees this load.
                if not (
                    self._has_committed(client, run) or client.lookup(self.table, run.failed_label).committed
                ):
                    return _Outcome(run, partition, rows, label)
                client.abort_prepared(self.table, label)
        return _Outcome(run, partition, rows, left_out=True)

    def commit(self, run: _Run, outcomes: Sequence[_Outcome], epoch: int | None = None) -> None:
        """Runs on the driver. Tries again, through any server, until it knows the outcome."""
        deadline = time.monotonic() + self.timeout
        unknown = False
        while True:
            try:
                with Client(**self.connection) as client:
                    self._try_commit(client, run, outcomes, epoch)
                break
            except Error as error:
                unknown |= isinstance(error, UnknownOutcomeError)
                may_pass = isinstance(error, UnknownOutcomeError | UnavailableError | AlreadyExistsError)
                if may_pass and time.monotonic() < deadline:
                    time.sleep(0.5)
                elif unknown:
                    raise UnknownOutcomeError(
                        f"the write may have committed ({error}); its label {run.label!r} tells whether"
                    ) from None
                else:
                    raise
        self._clear_up(lambda client: self._abort_all(client, run.scope_prefix))

    def abort(self, run: _Run) -> None:
        """Runs on the driver, also after a commit that has failed or whose outcome is unknown."""

        def end_run(client: Client) -> None:
            state = client.lookup(self.table, run.label)
            if state.phase == "prepared" and state.fingerprint == self.fingerprint:
                client.abort_prepared(self.table, run.label)
            with suppress(NotFoundError):
                columns = client.describe(self.table)
                client.stream(self.table, columns, label=run.failed_label, create_if_missing=False).commit()

        self._clear_up(end_run)
        self._clear_up(lambda client: self._abort_all(client, run.prefix))

    def _has_committed(self, client: Client, run: _Run) -> bool:
        state = client.lookup(self.table, run.label)
        if state.receipt is not None and state.fingerprint != self.fingerprint:
            raise RefusedError(f"the label {run.label!r} was used for other data, or with another save mode")
        return state.committed

    def _try_commit(self, client: Client, run: _Run, outcomes: Sequence[_Outcome], epoch: int | None) -> None:
        position = None
        if epoch is not None:
            # Labels are forgotten in time, and a query may be stopped for longer. Positions are not.
            last = client.read_position(self.table, run.scope)
            last_epoch, last_rows = map(int, (last or "-1 0").split()[:2])
            rows = sum(outcome.rows for outcome in outcomes)
            if last_epoch > epoch:
                raise RefusedError(
                    f"this query has loaded epoch {last_epoch}, and is now at {epoch}: its checkpoint is "
                    f"older than the table, or another driver is running it"
                )
            if last_epoch == epoch:
                if self.check_replays and rows != last_rows:
                    raise RefusedError(
                        f"epoch {epoch} was loaded with {last_rows} rows, and now has {rows}: the checkpoint "
                        f"is older than the table. If the query is not deterministic, set check_replays=false"
                    )
                return
            position = PositionMove(run.scope, expected=last, value=f"{epoch} {rows}")
        if self._has_committed(client, run):
            return
        if any(outcome.left_out for outcome in outcomes):
            raise FailedError(f"the label {run.label!r} had committed, but is gone; was the table dropped?")
        labels = [outcome.label for outcome in sorted(outcomes, key=lambda o: o.partition) if outcome.label]
        if len(labels) > _MAX_LOADS:
            raise RefusedError(
                f"{len(labels)} partitions have rows, and a write commits at most {_MAX_LOADS}; coalesce them"
            )
        try:
            client.stream(
                self.table,
                self.schema,
                label=run.label,
                fingerprint=self.fingerprint,
                replace=self.overwrite,
                on_new_column=self.on_new_column,
                position=position,
                source="Spark",
            ).prepare(self.keep_for)
            client.commit_prepared(self.table, [run.label, *labels])
        except (RefusedError, NotFoundError):
            if not self._has_committed(client, run):  # By another driver, just now.
                raise

    def _abort_all(self, client: Client, prefix: str) -> None:
        for state in client.list_prepared(self.table):
            if state.receipt and state.receipt.label.startswith(prefix):
                client.abort_prepared(self.table, state.receipt.label)

    def _clear_up(self, step: Callable[[Client], None]) -> None:
        """A failure here must not change the outcome. What stays behind expires."""
        try:
            with Client(**self.connection) as client:
                step(client)
        except Error as error:
            logging.getLogger("headrace").warning("prepared loads may be left in %s: %s", self.table, error)


class _BatchWriter(DataSourceArrowWriter):
    def __init__(self, write: _Write) -> None:
        label = write.label or f"spark-{write.id}"
        self._write = write
        self._run = _Run(label, label, write.id)

    def write(self, iterator: Iterator[pyarrow.RecordBatch]) -> _Outcome:
        return self._write.prepare(self._run, iterator)

    def commit(self, messages: list[Any]) -> None:
        self._write.commit(self._run, messages)

    def abort(self, messages: list[Any]) -> None:
        self._write.abort(self._run)


class _StreamWriter(DataSourceStreamArrowWriter):
    """Spark makes a new one to commit with, which learns of the run from the tasks' messages."""

    def __init__(self, write: _Write) -> None:
        if write.label is not None:
            raise RefusedError("a streaming query takes no label: each of its epochs gets its own")
        self._write = write

    def write(self, iterator: Iterator[pyarrow.RecordBatch]) -> _Outcome:
        task = TaskContext.get()
        # The checkpoint keeps the id, so a restarted query has the same one and a new query has not.
        query = task.getLocalProperty("sql.streaming.queryId")
        epoch = task.getLocalProperty("streaming.sql.batchId")
        if query is None or epoch is None:
            raise RefusedError("headrace needs a query that runs in micro-batches")
        run = _Run(f"spark-{query}-{epoch}", f"spark-{query}", self._write.id)
        outcome = self._write.prepare(run, iterator)
        # A replay is read to its end too: to be counted, and so that stateful operators store their state.
        outcome.rows += sum(batch.num_rows for batch in iterator)
        return outcome

    def commit(self, messages: list[Any], batchId: int) -> None:
        run = messages[0].run  # Spark runs one task even for an epoch without partitions.
        if run.label != f"{run.scope}-{batchId}":
            raise FailedError(f"Spark commits epoch {batchId}, but its tasks wrote {run.label!r}")
        self._write.commit(run, messages, batchId)

    def abort(self, messages: list[Any], batchId: int) -> None:
        # If no task has finished, the query's next commit clears up.
        if finished := next(filter(None, messages), None):
            self._write.abort(finished.run)


class HeadraceDataSource(DataSource):
    """Spark finds it by itself if the package is installed. `spark.dataSource.register` takes it too."""

    @classmethod
    def name(cls) -> str:
        return "headrace"

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceArrowWriter:
        return _BatchWriter(_Write(self.options, schema, overwrite))

    def streamWriter(self, schema: StructType, overwrite: bool) -> DataSourceStreamArrowWriter:
        return _StreamWriter(_Write(self.options, schema, overwrite))
