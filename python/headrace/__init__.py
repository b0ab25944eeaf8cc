"""Brings rows to a database in source order, exactly once and in bounded memory."""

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
    OutcomeUnknownError,
    RefusedError,
    UnavailableError,
)
from headrace._lake import Column, ExpireResult, Lake, RewriteResult, Snapshot, TableInfo, scan
from headrace._rows import Rows
from headrace._server import Incoming, Server, Sink
from headrace._stream import Producer, Stream
from headrace._values import LoadState, Position, Preview, Receipt, RejectedRow, Tls

__version__ = _native.version
__all__ = [
    "AccessError",
    "AlreadyExistsError",
    "Client",
    "Column",
    "Error",
    "ExpireResult",
    "FailedError",
    "Incoming",
    "Lake",
    "LoadState",
    "NotFoundError",
    "OutcomeUnknownError",
    "Position",
    "Preview",
    "Producer",
    "Receipt",
    "RefusedError",
    "RejectedRow",
    "RewriteResult",
    "Rows",
    "Server",
    "Sink",
    "Snapshot",
    "Stream",
    "TableInfo",
    "Tls",
    "UnavailableError",
    "load",
    "preview",
    "scan",
]

# So that tracebacks and pickles give the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
