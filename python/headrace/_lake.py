"""The lake: tables, scans and upkeep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from headrace import _native
from headrace._errors import FailedError, RefusedError
from headrace._resource import OfProcess
from headrace._rows import Columns, Rows
from headrace._values import Duration, Path, from_fields, names_of, path_text, settings

type TableOptions = Mapping[str, str | int | bool]


@dataclass(frozen=True, kw_only=True)
class ColumnInfo:
    name: str
    type: str  # As SQL spells it.
    nullable: bool
    default: str | None = None  # As text.


@dataclass(frozen=True, kw_only=True)
class TableInfo:
    """A table at the newest snapshot."""

    name: str
    columns: list[ColumnInfo]
    options: Mapping[str, str]
    sorted_by: str  # As SQL, or empty.
    key: list[str]  # This and the next two are empty or zero without a primary key.
    buckets: int
    sequence: str
    snapshot: int
    inlined_rows: int
    files: int
    file_bytes: int
    history_bytes: int  # Of the files that only earlier snapshots read.
    waiting_versions: int  # Commits that readers do not see yet.
    partitioned_by: str  # As SQL, or empty.
    partitions: int  # Those that have files.


@dataclass(frozen=True, kw_only=True)
class SnapshotInfo:
    id: int
    time: datetime
    changes: str


@dataclass(frozen=True, kw_only=True)
class HistoryEntry:
    """What one snapshot has done to one table."""

    snapshot: int
    time: datetime
    table: str  # As it was named then.
    action: str  # Such as "load", "replace" or "compact".
    loads: int
    rows: int  # Those that the loads sent.
    label: str  # Of the first load.
    source: str
    user: str
    message: str


@dataclass(frozen=True, kw_only=True)
class RewriteResult:
    rows_flushed: int
    files_replaced: int
    files_written: int
    bytes_written: int


@dataclass(frozen=True, kw_only=True)
class ExpireResult:
    snapshots: int
    files_deleted: int
    files_waiting: int  # For `keep_files` to pass.
    held_back: bool  # Another program's open transaction has kept some of the work for the next call.


@dataclass(frozen=True, kw_only=True)
class ReindexResult:
    keys: int
    duplicate_keys: int  # Those that had more than one row.
    examples: list[str]  # The first hundred of them, such as "id=7".
    rows_deleted: int


# Told from a caller's own hour by its identity, since only the default yields to the lake's option.
_DEFAULT_KEEP_FILES = timedelta(hours=1)


class Lake(OfProcess):
    """A DuckLake lake, by its folder, SQLite file or postgresql:// URI. Threads and processes may share it.

    `data_path`, a folder or s3://BUCKET/PREFIX, is where a lake that is created keeps its files.
    `commit_message` is stored with each snapshot that this object makes. `label_retention` is how long the
    labels of small loads and streams that commit through it are remembered: 7 days by default.
    """

    def __init__(
        self,
        location: Path,
        *,
        create_if_missing: bool = False,
        data_path: Path | None = None,
        s3_endpoint: str | None = None,
        commit_message: str | None = None,
        label_retention: Duration | None = None,
    ) -> None:
        super().__init__()
        self._native: _native.Lake | None = _native.open_lake(
            {
                "location": path_text(location),
                "create_if_missing": create_if_missing,
                "data_path": None if data_path is None else path_text(data_path),
                "s3_endpoint": s3_endpoint,
                "commit_message": commit_message,
                "label_retention": label_retention,
            }
        )

    @property
    def _handle(self) -> _native.Lake:
        self._check_process()
        handle = self._native  # Read once, since another thread may close the lake.
        if handle is None:
            raise FailedError("this Lake is closed")
        return handle

    def close(self) -> None:
        """Releases the catalog, threads and files, once no call, reader, client or server is using them."""
        self._native = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def attach_statement(self) -> str:
        """The SQL with which DuckDB opens this lake."""
        return self._handle.attach_statement()

    def list_tables(self) -> list[str]:
        """Their names, sorted."""
        return self._handle.tables()

    def describe_table(self, table: str) -> TableInfo:
        """Raises NotFoundError if there is no such table, as every call that names one does."""
        name, columns, rest = self._handle.describe({"table": table})
        return from_fields(TableInfo, (name, [from_fields(ColumnInfo, each) for each in columns], *rest))

    def create_table(
        self,
        table: str,
        columns: Columns,
        *,
        key: str | Sequence[str] | None = None,
        buckets: int = 1,
        sequence: str | None = None,
        sorted_by: str | None = None,
        partitioned_by: str | None = None,
        options: TableOptions | None = None,
    ) -> None:
        """`columns` is an Arrow schema or SQL, and the layout is SQL too.

        `sorted_by` is such as "day DESC, lower(name)", and `partitioned_by` such as "year(day), country".

        With a `key`, every load is an upsert, in which the row with the larger `sequence` column wins.
        """
        self._handle.create_table(
            {
                "table": table,
                "columns": columns,
                "key": names_of(key),
                "buckets": buckets,
                "sequence": sequence,
                "sorted_by": sorted_by,
                "partitioned_by": partitioned_by,
                "options": settings(options),
            }
        )

    def alter_table(
        self,
        table: str,
        *,
        retype_columns: Columns | None = None,
        drop_columns: str | Sequence[str] | None = None,
        rename_columns: Mapping[str, str] | None = None,
        widen_columns: Columns | None = None,
        add_columns: Columns | None = None,
        sorted_by: str | None = None,
        partitioned_by: str | None = None,
        options: TableOptions | None = None,
        memory: int | None = None,
    ) -> None:
        """Makes these changes in this order, as one transaction.

        An empty `sorted_by` removes the order, and an empty `partitioned_by` the partitioning.

        `retype_columns` rewrites the rows if it must, within `memory`, and refuses to change a value.
        """
        self._handle.alter_table(
            {
                "table": table,
                "retype_columns": retype_columns,
                "memory": memory,
                "drop_columns": names_of(drop_columns),
                "old_names": (rename_columns or {}).keys(),
                "new_names": (rename_columns or {}).values(),
                "widen_columns": widen_columns,
                "add_columns": add_columns,
                "sorted_by": sorted_by,
                "partitioned_by": partitioned_by,
                "options": settings(options),
            }
        )

    def rename_table(self, table: str, new_name: str) -> None:
        """Within its schema. Labels and positions stay with the table."""
        if not new_name:
            raise RefusedError("the new name is empty")
        no_columns = dict.fromkeys(["retype_columns", "widen_columns", "add_columns"])
        self._handle.alter_table({"table": table, "new_name": new_name, **no_columns})

    def restore_table(self, table: str, *, snapshot: int) -> int:
        """Makes a snapshot in which the table is as it was at `snapshot`, and returns its id.

        The loads that it undoes can run again: their labels and files count as not loaded, and positions
        go back.
        """
        return self._handle.restore({"table": table, "snapshot": snapshot})

    def delete(self, table: str, *, where: str) -> int:
        """Deletes the rows that meet the SQL condition, and returns their number."""
        return self._handle.delete({"table": table, "where": where})

    def drop_table(self, table: str) -> None:
        """Forgets its labels and positions too. Earlier snapshots keep its rows."""
        self._handle.drop_table({"table": table})

    def scan(
        self,
        table: str,
        *,
        snapshot: int | None = None,
        columns: Sequence[str] | None = None,
        where: str | None = None,
        limit: int | None = None,
        changes_since: int | None = None,
    ) -> Rows:
        """The rows of one snapshot, by default the newest now. Each read starts again from the first.

        `where` is a condition in SQL, such as "total >= 10.5". With `changes_since`, it gives the deletes,
        inserts and updates since that snapshot, and a last column `__op` that says which each row is.
        """
        options = {
            "table": table,
            "snapshot": self.list_snapshots(1)[0].id if snapshot is None else snapshot,
            "columns": None if columns is None else list(names_of(columns) or ()),
            "where": where,
            "limit": limit,
            "changes_since": changes_since,
        }
        return Rows(lambda: self._handle.scan(options))

    def count(self, table: str, *, snapshot: int | None = None, where: str | None = None) -> int:
        """The number of rows that `scan` would give."""
        return self._handle.count({"table": table, "snapshot": snapshot, "where": where})

    def publish(self, table: str | None = None) -> None:
        """Makes visible what has committed to a table with a primary key, or to all of them."""
        self._handle.publish({"table": table})

    def flush(self, table: str, *, memory: int | None = None, threads: int | None = None) -> RewriteResult:
        """Moves the rows of small loads from the catalog to files."""
        options = {"table": table, "memory": memory, "threads": threads}
        return from_fields(RewriteResult, self._handle.rewrite(options))

    def compact(
        self, table: str, *, memory: int | None = None, threads: int | None = None, purge: bool = False
    ) -> RewriteResult:
        """Flushes, merges small files, and applies the sort order and the partitioning.

        With `purge`, it rewrites every file that has a deleted row, so that `expire` can erase those rows.
        """
        options = {"table": table, "memory": memory, "threads": threads, "compact": True, "purge": purge}
        return from_fields(RewriteResult, self._handle.rewrite(options))

    def list_snapshots(self, limit: int = 1000) -> list[SnapshotInfo]:
        """The newest `limit`, oldest first."""
        return [
            SnapshotInfo(id=number, time=datetime.fromtimestamp(time, UTC), changes=changes)
            for number, time, changes in self._handle.snapshots({"limit": limit})
        ]

    def history(self, table: str | None = None, *, limit: int = 100) -> list[HistoryEntry]:
        """What has been loaded or changed, in this table or in all. The newest `limit`, oldest first."""
        return [
            from_fields(HistoryEntry, (snapshot, datetime.fromtimestamp(time, UTC), *rest))
            for snapshot, time, *rest in self._handle.history({"table": table, "limit": limit})
        ]

    def expire(
        self, *, retain: Duration | None = None, keep_files: Duration = _DEFAULT_KEEP_FILES
    ) -> ExpireResult:
        """Removes snapshots older than `retain`, and deletes files that none has listed for `keep_files`.

        The lake's options expire_older_than and delete_older_than take the place of those that are not given.
        """
        options = {"retain": retain, "keep_files": None if keep_files is _DEFAULT_KEEP_FILES else keep_files}
        return from_fields(ExpireResult, self._handle.expire(options))

    def check(self, *, quick: bool = False) -> list[str]:
        """A line for each file that is missing or damaged, and each table in which a key has two rows.

        With `quick`, it reads only the footers of files, and no keys.
        """
        return self._handle.check({"quick": quick})

    def reindex(self, table: str, *, keep_newest: bool = False, memory: int | None = None) -> ReindexResult:
        """Lets a table with a key take loads again after another program has inserted or updated rows.

        If a key has two rows it only reports that, unless `keep_newest` has it delete the older ones.
        """
        options = {"table": table, "keep_newest": keep_newest, "memory": memory}
        return from_fields(ReindexResult, self._handle.reindex(options))

    def adopt(self) -> None:
        """Makes a restored catalog the owner of the lake's files. Any other then refuses to write."""
        self._handle.adopt()


def scan(
    table: str,
    *,
    lake: Path | Lake,
    snapshot: int | None = None,
    columns: Sequence[str] | None = None,
    where: str | None = None,
    limit: int | None = None,
    changes_since: int | None = None,
) -> Rows:
    """A table of a lake as an Arrow stream; see `Lake.scan`."""
    opened = lake if isinstance(lake, Lake) else Lake(lake)
    return opened.scan(
        table, snapshot=snapshot, columns=columns, where=where, limit=limit, changes_since=changes_since
    )
