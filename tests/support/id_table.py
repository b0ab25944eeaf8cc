"""Steps for tests of a table t, whose rows are an id and a value v."""

import io
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq

LAKE = ("--lake", "lake")
COLUMNS = "id BIGINT, v BIGINT"
EXPIRE_ALL = ("expire", "--retain", "0", "--keep-files", "0")


def pairs(ids, v=0):
    return [(id, v) for id in ids]


def create(headrace, *options, table="t", columns=COLUMNS):
    headrace.run("table", "create", table, *LAKE, "--columns", columns, *options)


def write_rows(headrace, ids, v=0):
    """Writes a file to load, and returns its name."""
    return headrace.write("rows.csv", "id,v\n" + "".join(f"{id},{v}\n" for id in ids))


def load(headrace, ids, v=0, *options, table="t"):
    """Returns the load's snapshot. Up to 500 rows are inlined, and more go into a file."""
    return headrace.load(write_rows(headrace, ids, v), *options, table=table)["snapshot"]


def delete_keys(headrace, ids):
    """Deletes from the keyed table t, and returns the snapshot."""
    name = headrace.write("deletes.csv", "id,__op\n" + "".join(f"{id},delete\n" for id in ids))
    return headrace.load(name)["snapshot"]


def load_arrow(headrace, rows, *options):
    with pa.ipc.new_stream(headrace.folder / "rows.arrows", rows.schema) as writer:
        writer.write_table(rows)
    return headrace.load("rows.arrows", *options)


def scan(headrace, *options, table="t", lake=LAKE):
    """The table's rows as Headrace reads them, as sorted tuples."""
    output, errors = headrace.start("scan", table, *lake, "--format", "parquet", *options).communicate()
    assert output.endswith(b"PAR1"), errors.decode()
    return sorted(tuple(row.values()) for row in pq.read_table(io.BytesIO(output)).to_pylist())


def assert_same(found, wanted, reader="The query"):
    """Compares rows in any order, and reports a difference briefly."""
    found, wanted = Counter(found), Counter(wanted)
    missing, extra = sorted((wanted - found).elements()), sorted((found - wanted).elements())
    if missing or extra:
        raise AssertionError(
            f"{reader} read {found.total()} rows for {wanted.total()}: "
            f"{len(missing)} missing {missing[:5]}, {len(extra)} extra {extra[:5]}"
        )
