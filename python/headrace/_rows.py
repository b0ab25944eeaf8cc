"""Arrow data, on its way in and on its way out. Loading it needs no pyarrow."""

import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

from headrace import _native
from headrace._errors import FailedError, RefusedError
from headrace._frames import loadable

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class HasArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class HasArrowArray(Protocol):
    def __arrow_c_array__(self) -> object: ...


class HasArrowSchema(Protocol):
    def __arrow_c_schema__(self) -> object: ...


type ArrowData = HasArrowStream | HasArrowArray
type Columns = str | HasArrowSchema  # Text is SQL, such as "id BIGINT, tags VARCHAR[]".


def is_arrow(data: object) -> bool:
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")


def batches_of(data: object) -> _native.Batches:
    if not is_arrow(data):
        raise TypeError(
            f"expected a table with __arrow_c_stream__ (pyarrow, pandas, Polars, DuckDB), "
            f"not {type(data).__name__}"
        )
    if is_spent(data):
        raise spent_error()
    spend(data)
    try:
        return _native.import_batches(loadable(data))
    except RefusedError as error:
        if "non-struct type" in str(error):
            error.add_note("A Series or an array is one column. Make a table of it, as with to_frame().")
        raise


def reads_once(data: object) -> bool:
    return isinstance(data, Iterator) or hasattr(data, "read_next_batch") or hasattr(data, "_reads_once")


# By id: the sources that can be read once, and that a load has read from. Loading one again would commit
# only what is left of it. Those that take no weak reference are kept while others hold them.
_spent: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
_spent_and_kept: dict[int, object] = {0: object()}  # The first shows the count of one that only we hold.
_keeping = threading.Lock()
_digests: dict[
    int, _native.Digest
] = {}  # By id: of those among them that a load with a label read to the end.


def _forget_unheld() -> None:
    with _keeping:
        counts = {key: sys.getrefcount(_spent_and_kept[key]) for key in _spent_and_kept}
        keys = [key for key, count in counts.items() if key and count <= counts[0]]
        unheld = [(_spent_and_kept.pop(key), _digests.pop(key, None)) for key in keys]
    unheld.clear()  # Outside the lock, since this runs their finalizers.


def is_spent(data: object) -> bool:
    if len(_spent_and_kept) > 1:
        _forget_unheld()
    return id(data) in _spent or id(data) in _spent_and_kept


def spent_error() -> RefusedError:
    return RefusedError("an earlier load has read from this iterator; load again from a new one")


def spend(data: object) -> None:
    if reads_once(data) and not is_spent(data):
        try:
            _spent[id(data)] = data
            weakref.finalize(data, _digests.pop, id(data), None)
        except TypeError:
            with _keeping:
                _spent_and_kept[id(data)] = data


def remember_digest(data: object, digest: _native.Digest) -> None:
    """So that a retry with a spent source can still be compared with what its label stands for."""
    if is_spent(data):
        _digests[id(data)] = digest


def digest_of_spent(data: object) -> _native.Digest:
    if id(data) not in _digests:
        raise spent_error()
    return _digests[id(data)]


@contextmanager
def spending(data: object) -> Iterator[None]:
    """For an iterator of tables or paths. `batches_of` sees to the readers among them."""
    try:
        yield
    except BaseException:
        spend(data)
        raise


class Rows:
    """An Arrow stream, for `pyarrow.table`, `polars.DataFrame`, `pandas.DataFrame.from_arrow`, a DuckDB query
    or `headrace.load`. Iterating gives pyarrow's record batches.

    Thread-safe: each read is a stream of its own, for one thread at a time.
    """

    def __init__(self, open_batches: Callable[[], _native.Batches]) -> None:
        self._open = open_batches
        self._columns = open_batches()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        # Neither pandas nor Polars says which types it can take, so look at who is asking.
        caller = sys._getframe().f_back
        module = caller.f_globals.get("__name__", "") if caller else ""
        return self._open().readable_by(module.partition(".")[0]).__arrow_c_stream__()

    def __arrow_c_schema__(self) -> object:
        return self._columns.__arrow_c_schema__()

    @property
    def schema(self) -> "pyarrow.Schema":
        import pyarrow

        return pyarrow.schema(self._columns)

    def to_arrow(self) -> "pyarrow.Table":
        """All the rows, in memory, as are those of the next two."""
        return self._read_for("pyarrow")

    def to_pandas(self) -> "pandas.DataFrame":
        """An integer column with NULLs gets a nullable type, since a float would round large values."""
        import pandas
        import pyarrow

        table = self._read_for("pandas")
        frame = table.to_pandas(integer_object_nulls=True, ignore_metadata=True)
        for place, column in enumerate(table.columns):
            if pyarrow.types.is_integer(column.type) and column.null_count:
                nullable = str(column.type).replace("uint", "UInt").replace("int", "Int")
                frame.isetitem(place, pandas.array(frame.iloc[:, place], dtype=nullable))
        return frame

    def to_polars(self) -> "polars.DataFrame":
        import polars

        return polars.DataFrame(self)

    def _read_for(self, library: str) -> "pyarrow.Table":
        import pyarrow

        reader = pyarrow.RecordBatchReader.from_stream(self._open().readable_by(library))
        try:
            return reader.read_all()
        except (OSError, pyarrow.ArrowException) as error:
            raise FailedError(str(error)) from None

    def __iter__(self) -> Iterator["pyarrow.RecordBatch"]:
        import pyarrow

        reader = pyarrow.RecordBatchReader.from_stream(self)
        try:
            yield from reader
        except (OSError, pyarrow.ArrowException) as error:
            raise FailedError(str(error)) from None
