"""Rows that come as dicts. The JSON reader fits them to the table, or finds their types."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

from headrace._errors import RefusedError

# The types of new columns that the reader would not tell from the values' text.
_SQL_TYPES: dict[type, str] = {str: "VARCHAR", bytes: "BLOB", UUID: "UUID", timedelta: "INTERVAL"}
_DECIMAL_DIGITS = 38
_LEAST_SCALE = 9  # Leaves room for later loads.


def _as_json(value: object) -> object:
    """For the values that the module json does not know."""
    if isinstance(value, date | time):
        return value.isoformat() if value == value else None  # pandas's NaT is a date.
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, timedelta):
        return f"{value.days} days {(datetime.min + (value - timedelta(value.days))).time()}"
    if isinstance(value, Mapping):
        return dict(value)
    if getattr(getattr(value, "dtype", None), "kind", "O") in "biuf":  # NumPy's numbers, and arrays of them.
        return value.tolist()  # type: ignore[attr-defined]
    raise TypeError(f"a value of type {type(value).__name__} cannot be loaded from a dict")


class DictRows:
    """A nameless temporary file with the rows, one a line. It goes when this object does."""

    def __init__(self, rows: Iterable[object]) -> None:
        self._file = tempfile.TemporaryFile("w", encoding="ascii")  # noqa: SIM115
        self.path = f"/proc/self/fd/{self._file.fileno()}"
        self._kinds: dict[str, set[type]] = defaultdict(set)
        self._scales: dict[str, int] = defaultdict(lambda: _LEAST_SCALE)
        encode = json.JSONEncoder(default=_as_json).encode
        for number, row in enumerate(rows, 1):
            if not isinstance(row, Mapping):
                raise TypeError(f"row {number} is a {type(row).__name__}, and the first is a dict")
            try:
                text = encode({name: self._noted(name, value) for name, value in row.items()})
            except (TypeError, ValueError) as error:
                raise RefusedError(f"row {number}: {error}") from None
            self._file.write(("[" if number == 1 else ",\n") + text)
        self._file.write("]")
        self._file.flush()

    def __del__(self) -> None:
        self._file.close()

    def types(self) -> str | None:
        """The reader's option `types`, for the columns whose values are all of one such kind."""
        columns = []
        for name, kinds in self._kinds.items():
            if kinds in ({Decimal}, {Decimal, int}) and self._scales[name] <= _DECIMAL_DIGITS:
                sql_type = f"DECIMAL({_DECIMAL_DIGITS},{self._scales[name]})"
            elif len(kinds) == 1 and kinds <= _SQL_TYPES.keys():
                sql_type = _SQL_TYPES[next(iter(kinds))]
            elif bytes in kinds:
                raise RefusedError(f"the column {name!r} has both bytes and other values")
            else:
                continue
            columns.append('"' + name.replace('"', '""') + '" ' + sql_type)
        return ", ".join(columns) or None

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """The reader's errors name the file and the line, which is the number of the row."""
        try:
            yield
        except RefusedError as error:
            error.args = (str(error).replace(f"{self.path} line", "row").replace(self.path, "the dicts"),)
            raise

    def _noted(self, name: object, value: object) -> object:
        if not isinstance(name, str):
            raise TypeError(f"the name of a column must be text, not {name!r}")
        if value is not None:
            self._kinds[name].add(type(value))
        if isinstance(value, Decimal) and isinstance(exponent := value.as_tuple().exponent, int):
            self._scales[name] = max(self._scales[name], -exponent)
        return "".join(f"\\x{byte:02X}" for byte in value) if isinstance(value, bytes) else value
