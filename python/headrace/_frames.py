"""What pandas and Polars need before they are loaded. Neither is imported unless the caller has done so."""

import sys
from typing import Any

from headrace import _native
from headrace._errors import RefusedError

type Foreign = Any  # An object of a library that may not be installed.


def _is_a(data: object, module: str, *kinds: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and isinstance(data, tuple(getattr(library, kind) for kind in kinds))


def _index_as_columns(frame: Foreign) -> Foreign:
    """Left to pandas, whether the index is a column would depend on whether rows were filtered out."""
    taken = {str(name).lower() for name in (*frame.columns, *frame.index.names)}
    names = {}
    is_alone = frame.index.nlevels == 1  # Beside other levels, integers are data too: a year, say.
    for level, name in enumerate(frame.index.names):
        if name is not None:
            if name not in frame.columns:
                names[level] = name
        elif not is_alone or frame.index.inferred_type not in ("integer", "empty"):
            names[level] = "index" if is_alone and "index" not in taken else f"level_{level}"
            if names[level] in taken:
                raise RefusedError(
                    f"the frame's index holds data, and the name {names[level]!r} is taken; "
                    "name it with rename_axis, or drop it with reset_index(drop=True)"
                )
    if names:
        all_names = [names.get(level) for level in range(frame.index.nlevels)]
        frame = frame.rename_axis(index=all_names).reset_index(list(names))
    return frame.reset_index(drop=True)


def _as_plain_column(column: Foreign) -> Foreign:
    """Arrow would give an interval as a struct of its ends, and a period as a bare number."""
    pandas = sys.modules["pandas"]
    values = _values_type(column.dtype)
    if isinstance(values, pandas.IntervalDtype):
        categories = column.astype("category").cat
        return categories.rename_categories([str(each) for each in categories.categories]).astype("string")
    starts = column.astype(values).dt.start_time
    within_a_day = isinstance(values.freq, pandas.offsets.Tick) and values.freq != pandas.offsets.Day()
    return starts if within_a_day else starts.astype("date32[pyarrow]")


def _values_type(dtype: Foreign) -> Foreign:
    return dtype.categories.dtype if _is_a(dtype, "pandas", "CategoricalDtype") else dtype


def loadable(data: object) -> object:
    """Moves a pandas frame's index to its columns, and gives those types that a table has."""
    if not _is_a(data, "pandas", "DataFrame"):
        return data
    frame = _index_as_columns(data)
    for place, dtype in enumerate(frame.dtypes):
        if _is_a(_values_type(dtype), "pandas", "IntervalDtype", "PeriodDtype"):
            frame.isetitem(place, _as_plain_column(frame.iloc[:, place]))
    return frame


def with_room(client: _native.Client, table: str, data: Foreign, batches: _native.Batches) -> _native.Batches:
    """The batches of `data`, in the types that their new columns should get, if it is a frame in memory."""
    declared: set[str] | None  # The columns whose decimals are as the user chose. None: all.
    if _is_a(data, "pandas", "DataFrame"):
        dtypes = data.dtypes.items()
        declared = {str(name) for name, dtype in dtypes if _is_a(dtype, "pandas", "ArrowDtype")}
    elif _is_a(data, "polars", "DataFrame"):
        # Polars gives 38 digits to the decimals that it infers, but only the scale that it has seen.
        declared = {name for name, dtype in data.schema.items() if getattr(dtype, "precision", 38) != 38}
    elif _is_a(data, "pyarrow", "Table", "RecordBatch"):
        declared = None
    else:
        return batches
    return _native.with_room(client, table, batches, declared)
