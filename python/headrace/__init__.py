"""Brings rows to a database in source order, exactly once and in bounded memory."""

import _headrace_wheel

try:
    from headrace import _native
except ImportError:
    # The wheel has a C++ runtime for systems whose own is too old.
    import ctypes as _ctypes
    import os as _os

    if not _os.path.exists(_runtime := _os.path.join(_os.path.dirname(__file__), "libstdc++.so.6")):
        raise
    _ctypes.CDLL(_runtime)
    from headrace import _native

from headrace._client import Client, load, preview
from headrace._errors import (
    AccessError,
    AlreadyExistsError,
    Error,
    FailedError,
    NotFoundError,
    RefusedError,
    UnavailableError,
    UnknownOutcomeError,
)
from headrace._lake import (
    ColumnInfo,
    ExpireResult,
    HistoryEntry,
    Lake,
    ReindexResult,
    RewriteResult,
    SnapshotInfo,
    TableInfo,
    scan,
)
from headrace._replication import ReplicationProgress, remove_replication, replicate
from headrace._rows import Rows
from headrace._server import Incoming, Server, Sink
from headrace._stream import Producer, Stream
from headrace._values import BadRow, ClientTls, FilePreview, LoadState, PositionMove, Receipt, ServerTls

_headrace_wheel.find_authorities()

__version__ = _native.version
__all__ = [
    "AccessError",
    "AlreadyExistsError",
    "BadRow",
    "Client",
    "ClientTls",
    "ColumnInfo",
    "Error",
    "ExpireResult",
    "FailedError",
    "FilePreview",
    "HistoryEntry",
    "Incoming",
    "Lake",
    "LoadState",
    "NotFoundError",
    "PositionMove",
    "Producer",
    "Receipt",
    "RefusedError",
    "ReindexResult",
    "ReplicationProgress",
    "RewriteResult",
    "Rows",
    "Server",
    "ServerTls",
    "Sink",
    "SnapshotInfo",
    "Stream",
    "TableInfo",
    "UnavailableError",
    "UnknownOutcomeError",
    "load",
    "preview",
    "remove_replication",
    "replicate",
    "scan",
]

# So that tracebacks and pickles give the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
