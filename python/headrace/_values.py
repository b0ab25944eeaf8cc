"""The plain values that calls take and return, and the options of a load."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple, TypedDict

from headrace import _native
from headrace._errors import RefusedError
from headrace._rows import Rows

type Path = str | os.PathLike[str]
type Duration = float | timedelta  # A number counts seconds.
type OnNewColumn = Literal["fail", "ignore", "add"]
type Phase = Literal["absent", "running", "prepared", "committed", "visible"]

# In the order of the library's enumerations.
ON_NEW_COLUMN: Sequence[OnNewColumn] = ("fail", "ignore", "add")
PHASES: Sequence[Phase] = ("absent", "running", "prepared", "committed", "visible")


@dataclass(frozen=True)
class Receipt:
    """Proof of a commit."""

    label: str = ""
    rows: int = 0
    bytes: int = 0
    snapshot: int | None = None  # The version that made the rows visible, if the sink has versions.
    duplicate: bool = False  # The label had committed before, and this is the receipt of that commit.
    durable: bool = True  # False only after `merge="async"`.
    visible: bool = True  # False if it has committed, but readers do not see it yet.
    bad_rows: int = 0
    metadata: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class LoadState:
    """What is known of a label."""

    phase: Phase
    receipt: Receipt | None = None  # From "prepared" on.
    fingerprint: str = ""
    expires: datetime | None = None  # When a prepared load is given up.
    failure: str | None = None  # Why the last load with this label failed, if the server remembers.

    @property
    def committed(self) -> bool:
        return self.phase in ("committed", "visible")


class Position(NamedTuple):
    """Moves a named place in a source together with the rows, if it is at `expected` (None: not yet set)."""

    name: str
    expected: str | None
    value: str


@dataclass(frozen=True)
class RejectedRow:
    """A row of a file that was left out."""

    file: str
    line: int  # From 1. In Parquet and Arrow IPC, the row's number.
    column: str  # Empty if the row as a whole is to blame.
    value: str
    cause: str
    text: str  # All of the row.


@dataclass(frozen=True)
class Preview:
    """How files would be loaded."""

    format: str  # Of the first file, with its dialect, for people.
    rows: int
    bad_rows: int
    first_rows: Rows  # Ten at most. Its schema has the types.


@dataclass(frozen=True, kw_only=True)
class Tls:
    """PEM files. A client trusts `ca_file`, or else the system's authorities. A server with one asks each
    client for a certificate."""

    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None
    server_name: str | None = None  # For a client, if the certificate is not made out to the address's host.


class LoadOptions(TypedDict, total=False):
    label: str | None
    fingerprint: str | None
    create: bool
    replace: bool
    on_new_column: OnNewColumn
    position: Position | None
    visible_timeout: Duration
    metadata: Mapping[str, str]


class FileOptions(TypedDict, total=False):
    format: Literal["csv", "json", "parquet", "arrow"]
    columns: Sequence[str]
    delimiter: str
    header: bool
    skip: int
    null: str
    decimal: str
    date_format: str
    timezone: str
    encoding: str
    max_bad_rows: int
    rejects: list[RejectedRow]
    threads: int
    s3_endpoint: str


class AllOptions(LoadOptions, FileOptions, total=False):
    pass


def check_keywords(given: Mapping[str, object], known: type) -> None:
    for name in given:
        if name not in known.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")


def choice(name: str, value: object, choices: Sequence[object]) -> int:
    if value not in choices:
        raise RefusedError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def path_text(path: Path) -> str:
    text = os.fsdecode(path)
    if "\0" in text:
        raise RefusedError("a path must not hold a NUL character")
    return text


def settings(given: Mapping[str, object] | None) -> dict[str, str]:
    """Spells values as the command line does."""
    given = {name: value for name, value in (given or {}).items() if value is not None}
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in given.items()
    }


def tls_entries(tls: Tls | None) -> dict[str, Any]:
    if tls is None:
        return {}
    if not isinstance(tls, Tls):
        raise TypeError(f"tls must be a headrace.Tls, not {type(tls).__name__}")
    return {"tls": True} | {name: path_text(value) for name, value in vars(tls).items() if value is not None}


def load_spec(table: str, options: Mapping[str, Any], order: str = "serial") -> dict[str, Any]:
    """The library's LoadSpec. It always has a label, so that an exception can give it."""
    check_keywords(options, LoadOptions)
    label = options.get("label")
    if label == "":
        raise RefusedError("the label is empty; for a generated one, leave it out")
    spec = {
        **options,
        "table": table,
        "label": _native.new_label() if label is None else label,
        "order": choice("order", order, ("parallel", "serial", "unordered")),
        "on_new_column": choice("on_new_column", options.get("on_new_column", "fail"), ON_NEW_COLUMN),
    }
    if (position := options.get("position")) is not None:
        spec["position.name"], spec["position.expected"], spec["position.value"] = position
    return spec


def load_state(fields: tuple[Any, ...]) -> LoadState:
    phase, receipt, fingerprint, expires, failure = fields
    return LoadState(
        PHASES[phase],
        Receipt(*receipt) if phase >= PHASES.index("prepared") else None,
        fingerprint,
        None if expires is None else datetime.fromtimestamp(expires, UTC),
        failure,
    )
