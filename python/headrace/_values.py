"""The plain values that calls take and return, and the options of a load.

Their fields are given by keyword, so that later releases can add more.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, TypedDict

from headrace import _native
from headrace._errors import RefusedError
from headrace._rows import Rows

type Path = str | os.PathLike[str]
type Duration = float | timedelta  # A number counts seconds.
type OnNewColumn = Literal["fail", "ignore", "add"]
type MissingColumns = Literal["keep", "default"]
type Phase = Literal["absent", "running", "prepared", "committed", "visible"]

# In the order of the library's enumerations.
ON_NEW_COLUMN: Sequence[OnNewColumn] = ("fail", "ignore", "add")
MISSING_COLUMNS: Sequence[MissingColumns] = ("keep", "default")
ORDERS = ("parallel", "serial", "unordered")
PHASES: Sequence[Phase] = ("absent", "running", "prepared", "committed", "visible")


@dataclass(frozen=True, kw_only=True)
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


@dataclass(frozen=True, kw_only=True)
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


@dataclass(frozen=True)
class PositionMove:
    """Moves a named place in a source together with the rows, if it is at `expected` (None: not yet set)."""

    name: str
    _: KW_ONLY
    expected: str | None
    value: str


@dataclass(frozen=True, kw_only=True)
class BadRow:
    """A row of a file that was left out."""

    file: str
    line: int  # From 1. In Parquet and Arrow IPC, the row's number.
    column: str  # Empty if the row as a whole is to blame.
    value: str
    cause: str
    text: str  # All of the row.


@dataclass(frozen=True, kw_only=True)
class FilePreview:
    """How files would be loaded."""

    format: str  # Of the first file, with its dialect, for people.
    rows: int
    bad_rows: int
    first_rows: Rows  # Ten at most. Its schema has the types.


@dataclass(frozen=True, kw_only=True)
class ClientTls:
    """PEM files. The server's certificate is always checked."""

    ca_file: Path | None = None  # The authorities to trust. None: the system's.
    server_name: str | None = None  # If the certificate is not made out to the address's host.
    certificate_file: Path | None = None  # For a server that asks for one.
    key_file: Path | None = None


@dataclass(frozen=True, kw_only=True)
class ServerTls:
    """PEM files."""

    certificate_file: Path  # With its chain.
    key_file: Path
    client_ca_file: Path | None = None  # Each client must then show a certificate from these authorities.


class TableOptions(TypedDict, total=False):
    """Those that may differ between the tables of a transaction."""

    create_if_missing: bool
    replace: bool
    on_new_column: OnNewColumn
    missing_columns: MissingColumns | None
    upsert: bool


class LoadOptions(TableOptions, total=False):
    label: str | None
    fingerprint: str | None
    replace_where: str | None
    key: str | Sequence[str] | None
    partitioned_by: str | None
    sorted_by: str | None
    position: PositionMove | None
    visible_timeout: Duration
    metadata: Mapping[str, str]
    source: str | None


class ReaderOptions(TypedDict, total=False):
    """The -o options of the command line."""

    delimiter: str
    row_delimiter: str
    quote: str
    escape: str
    comment: str
    header: bool
    skip: int
    skip_after_header: int
    skip_footer: int
    null: str | Sequence[str]
    decimal: str
    date_format: str
    timezone: str
    encoding: str
    types: str
    json_root: str
    envelope: Literal["debezium"]
    time_precision: Literal["exact", "truncate"]


class FileOptions(ReaderOptions, total=False):
    from_command: str
    format: Literal["csv", "json", "parquet", "arrow"]
    columns: Sequence[str]
    max_bad_rows: int
    rejects: list[BadRow]
    threads: int
    s3_endpoint: str
    filename_column: str
    new_files_only: bool


class TransformOptions(TypedDict, total=False):
    where: str | None
    derive: Mapping[str, str] | None
    exclude: str | Sequence[str] | None


class SourceOptions(FileOptions, TransformOptions, total=False):
    from_: Path
    query: str


class AllOptions(LoadOptions, SourceOptions, total=False):
    allow_empty: bool
    progress: bool | None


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


def names_of(names: str | Sequence[str] | None) -> Sequence[str] | None:
    return [names] if isinstance(names, str) else names


def transform_entries(options: Mapping[str, Any]) -> dict[str, Any]:
    """The library's RowTransform. Empty if the options ask for none."""
    if options.get("where") == "":
        raise RefusedError("where is empty")
    derive = options.get("derive") or {}
    if not isinstance(derive, Mapping):
        raise TypeError(f"derive must map names to expressions, not be a {type(derive).__name__}")
    entries = {
        "where": options.get("where"),
        "exclude": names_of(options.get("exclude")),
        "derive.names": list(derive),
        "derive.expressions": list(derive.values()),
    }
    return {name: value for name, value in entries.items() if value is not None and value != []}


def tls_entries(tls: object, kind: type) -> dict[str, Any]:
    if tls is None:
        return {}
    if not isinstance(tls, kind):
        raise TypeError(f"tls must be a headrace.{kind.__name__}, not {type(tls).__name__}")
    return {"tls": True} | {name: path_text(value) for name, value in vars(tls).items() if value is not None}


def load_spec(table: object, options: Mapping[str, Any], order: str = "serial") -> dict[str, Any]:
    """The library's LoadSpec. It always has a label, so that an exception can give it."""
    check_keywords(options, LoadOptions)
    if not isinstance(table, str):
        raise TypeError(f"table must be a name, not {type(table).__name__}")
    if not table:
        raise RefusedError("the table's name is empty")
    label = options.get("label")
    if not isinstance(label, str | None):
        raise TypeError(f"label must be text, not {label!r}")
    if label == "":
        raise RefusedError("the label is empty; for a generated one, leave it out")
    if options.get("replace_where") == "":
        raise RefusedError("replace_where is empty")
    spec = {
        **options,
        "key": names_of(options.get("key")),
        "table": table,
        "label": _native.new_label() if label is None else label,
        "label_is_only_a_name": label is None,
        "order": choice("order", order, ORDERS),
        "on_new_column": choice("on_new_column", options.get("on_new_column", "fail"), ON_NEW_COLUMN),
    }
    if (rule := options.get("missing_columns")) is not None:
        spec["missing_columns"] = choice("missing_columns", rule, MISSING_COLUMNS)
    if (position := options.get("position")) is not None:
        if not isinstance(position, PositionMove):
            raise TypeError(f"position must be a headrace.PositionMove, not {type(position).__name__}")
        spec |= {f"position.{name}": value for name, value in vars(position).items()}
    return spec


def transaction_specs(
    tables: Mapping[str, object],
    options: Mapping[str, Any],
    per_table: Mapping[str, TableOptions] | None,
    order: str = "serial",
) -> list[dict[str, Any]]:
    """A LoadSpec for each table. The first has the transaction's label."""
    if not isinstance(tables, Mapping):
        raise TypeError(f"expected a mapping from the names of tables, not {type(tables).__name__}")
    if not tables:
        raise RefusedError("the transaction has no table")
    per_table = per_table or {}
    for table, own in per_table.items():
        check_keywords(own, TableOptions)
        if table not in tables:
            raise RefusedError(f"per_table names {table!r}, which is no table of the transaction")
    return [load_spec(table, {**options, **per_table.get(table, {})}, order) for table in tables]


def from_fields[T](kind: type[T], fields: Sequence[Any]) -> T:
    """The native module gives a struct as its fields, in the order of the dataclass."""
    return kind(**dict(zip(vars(kind)["__dataclass_fields__"], fields, strict=True)))


def load_state(fields: tuple[Any, ...]) -> LoadState:
    phase, receipt, fingerprint, expires, failure = fields
    return LoadState(
        phase=PHASES[phase],
        receipt=from_fields(Receipt, receipt) if phase >= PHASES.index("prepared") else None,
        fingerprint=fingerprint,
        expires=None if expires is None else datetime.fromtimestamp(expires, UTC),
        failure=failure,
    )
