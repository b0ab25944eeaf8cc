"""Replicating PostgreSQL into a lake."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from headrace import _native
from headrace._client import Client
from headrace._lake import Lake
from headrace._values import ClientTls, Duration, Path, from_fields


@dataclass(frozen=True, kw_only=True)
class ReplicationProgress:
    """Where a replication stands. The counts are of one call to `replicate`."""

    is_connected: bool  # False while it waits to try again.
    tables: int
    tables_to_copy: int
    copying: str  # The table that is being copied, or empty.
    copied_share: float  # Of that table, from 0 to 1.
    rows_copied: int
    changes: int
    transactions: int
    reconnects: int
    lsn: str  # The lake has every transaction that committed before it.
    lag_bytes: int
    lag_seconds: float
    slot_wal_bytes: int


def replicate(
    from_: str,
    *,
    lake: Path | Lake | None = None,
    server: str | None = None,
    tables: Sequence[str] | None = None,
    name: str | None = None,
    publication: str | None = None,
    slot: str | None = None,
    until_caught_up: bool = False,
    recopy: bool = False,
    interval: Duration | None = None,
    threads: int | None = None,
    memory: int = 1 << 30,
    timeout: Duration = timedelta(minutes=10),
    token: str | None = None,
    tls: ClientTls | None = None,
    stop: threading.Event | None = None,
    on_progress: Callable[[ReplicationProgress], object] | None = None,
) -> ReplicationProgress:
    """Copies the tables of the database at the postgresql:// URI `from_`, and then follows their changes.

    It runs until Ctrl-C, until `stop` is set or, with `until_caught_up`, until the lake has what the source
    has now. The next call goes on where this one ended. `on_progress` is called on this thread, twice a
    second. Notices go to the logger "headrace".
    """
    if tables is not None and not tables:
        raise ValueError("tables is empty; leave it out to replicate all")
    options = {
        "from_": from_,
        "tables": tables,
        "name": name,
        "publication": publication,
        "slot": slot,
        "until_caught_up": until_caught_up,
        "recopy": recopy,
        "interval": interval,
        "threads": threads,
        "memory": memory // 8,
        "upkeep_memory": memory // 4,
        "retry_for": timeout if until_caught_up else None,
    }

    def attend(progress: Sequence[object] | None) -> bool:
        if progress and on_progress:
            on_progress(from_fields(ReplicationProgress, progress))
        return stop is not None and stop.is_set()

    for_client = max(memory // 2, min(memory, 32 << 20))
    with Client(server, lake=lake, token=token, tls=tls, memory=for_client, timeout=timeout) as client:
        kept_up = client._lake._handle if client._lake else None
        return from_fields(ReplicationProgress, _native.replicate(client._handle, options, kept_up, attend))


def remove_replication(from_: str, *, name: str | None = None) -> list[str]:
    """Drops the slot and the publications that `replicate` has made, and returns a line for each."""
    return _native.remove_replication({"from_": from_, "name": name})
