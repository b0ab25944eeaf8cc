"""What is loaded is what DuckDB, Arrow's Parquet reader and `headrace scan` read, for every type."""

import datetime
import decimal
import math
import random
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 9000
POINT = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])


def load(headrace, table):
    with pa.ipc.new_stream(headrace.folder / "in.arrows", table.schema) as writer:
        writer.write_table(table, max_chunksize=2500)
    headrace.load("in.arrows")


def scan(headrace):
    with open(headrace.folder / "out.parquet", "wb") as out:
        assert headrace.start("scan", "t", "--lake", "lake", "--format", "parquet", stdout=out).wait() == 0
    return pq.read_table(headrace.folder / "out.parquet")


def value(kind, rng, null_share):
    if rng.random() < null_share:
        return None
    if pa.types.is_map(kind):
        return [(f"k{i}", value(kind.item_type, rng, null_share)) for i in range(rng.randrange(3))]
    if pa.types.is_list(kind):
        return [value(kind.value_type, rng, null_share) for _ in range(rng.randrange(4))]
    if pa.types.is_struct(kind):
        return {field.name: value(field.type, rng, null_share) for field in kind}
    if pa.types.is_boolean(kind):
        return rng.random() < 0.5
    if pa.types.is_integer(kind):
        return rng.getrandbits(kind.bit_width) - pa.types.is_signed_integer(kind) * 2 ** (kind.bit_width - 1)
    if pa.types.is_floating(kind):
        return rng.uniform(-1, 1) * 10.0 ** rng.randrange(-20, 20)
    if pa.types.is_decimal(kind):
        return decimal.Decimal(f"{rng.randrange(1 - 10**kind.precision, 10**kind.precision)}e-{kind.scale}")
    if pa.types.is_date(kind):
        return rng.randrange(-719162, 2932896)
    if pa.types.is_time(kind):
        return rng.randrange(86400 * 10**6)
    if pa.types.is_timestamp(kind):
        return rng.randrange(-(10**9), 10**9) * 1000 ** ["s", "ms", "us", "ns"].index(kind.unit) + 7
    if pa.types.is_string(kind):
        return "".join(rng.choices('ab,"\n é雪', k=rng.choice([0, 1, 7, 8, 9, 33])))
    return rng.randbytes(rng.choice([0, 3, 8, 40]))


KINDS = [
    pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32(),
    pa.uint64(), pa.float32(), pa.float64(), pa.decimal128(4, 1), pa.decimal128(18, 3), pa.decimal128(38, 10),
    pa.date32(), pa.time64("us"), pa.timestamp("s"), pa.timestamp("ms"), pa.timestamp("us"),
    pa.timestamp("ns"), pa.timestamp("us", "UTC"), pa.string(), pa.binary(), pa.list_(pa.list_(pa.bool_())),
    POINT, pa.list_(POINT), pa.map_(pa.string(), POINT),
]  # fmt: skip


@pytest.mark.parametrize(
    ("distinct", "null_share", "codec"),
    [(ROWS, 0, "snappy"), (ROWS, 0.3, "zstd"), (300, 0.05, "lz4"), (1, 0, "gzip"), (3, 0.5, "uncompressed")],
)
def test_every_reader_sees_the_rows_that_were_loaded(headrace, oracle, distinct, null_share, codec):
    rng = random.Random(distinct)
    picks = []
    while len(picks) < ROWS:
        picks += [rng.randrange(distinct)] * rng.choice([1] * 30 + [40] * (distinct < ROWS))
    columns = [pa.array([value(k, rng, null_share) for _ in range(distinct)], k) for k in KINDS]
    table = pa.table(columns, [f"c{i}" for i in range(len(KINDS))]).take(picks)
    headrace.run("table", "create", "other", "--lake", "lake", "--columns", "a INT")
    oracle.catalog(f"INSERT INTO ducklake_metadata VALUES ('parquet_compression', '{codec}', NULL, NULL)")
    load(headrace, table[:5000])
    load(headrace, table[5000:])

    assert oracle.problems() == []
    assert oracle.query("FROM rows").cast(table.schema).equals(table)
    assert scan(headrace).cast(table.schema).equals(table)
    paths = oracle.catalog("SELECT path FROM ducklake_data_file ORDER BY row_id_start")
    file = pq.ParquetFile(headrace.folder / "lake/data/main/t" / paths[0][0])
    assert file.read().cast(table.schema).equals(table[:5000])
    assert file.metadata.row_group(0).column(0).compression.lower().startswith(codec)

    if null_share == 0.3:
        headrace.run("table", "alter", "t", "--lake", "lake", "--sorted-by", "c21, c0 DESC")
        headrace.run("compact", "t", "--lake", "lake")
        assert oracle.query("FROM rows").cast(table.schema).equals(table)
        assert oracle.problems() == []


def test_every_type_is_inlined_sorted_and_filtered_as_duckdb_does(headrace, oracle):
    rng = random.Random(1)
    kinds = [kind for kind in KINDS if not pa.types.is_nested(kind)]
    columns = [[value(kind, rng, 0.2) for _ in range(40)] for kind in kinds]
    for reals in columns[9:11]:
        reals[:5] = [math.nan, -0.0, 0.0, math.inf, -math.inf]
    names = [f"c{i}" for i in range(len(kinds))]
    table = pa.table([*map(pa.array, columns, kinds), pa.array(range(40))], [*names, "n"])
    load(headrace, table)
    assert not list(oracle.folder.rglob("*.parquet"))
    for ours, loaded in zip(scan(headrace).cast(table.schema), table, strict=True):
        assert ours.to_string(window=40) == loaded.to_string(
            window=40
        )  # As text, in which NaN equals itself.
    assert oracle.problems() == []
    duck = oracle.module.Lake(oracle.folder).duck
    duck.from_arrow(table).create("loaded")
    seen = oracle.query("FROM rows").cast(table.schema)
    assert duck.from_arrow(seen).except_(duck.table("loaded")).count("*").fetchall() == [(0,)]
    headrace.run("table", "alter", "t", "--lake", "lake", "--set", "parquet_row_group_size=4")
    for name in names:
        order = f"{name} {rng.choice(['ASC', 'DESC'])} NULLS {rng.choice(['FIRST', 'LAST'])}"
        headrace.run("table", "alter", "t", "--lake", "lake", "--sorted-by", order)
        headrace.run("compact", "--lake", "lake")
        (text,) = duck.sql(f"SELECT {name}::VARCHAR FROM loaded WHERE n > 4 AND {name} NOTNULL").fetchone()
        where = f"{name} {rng.choice(['<', '<=', '>', '>=', '!='])} '{text}'"
        ours = headrace.run(
            "scan", "t", "--lake", "lake", "--where", where, "--columns", "n", "--format", "csv"
        )
        theirs = duck.sql(f"SELECT n FROM loaded WHERE {where} ORDER BY {order}, n").fetchall()
        assert [(int(n),) for n in ours.stdout.split()[1:]] == theirs, (order, where)


def test_arrows_other_layouts_become_plain_columns(headrace, oracle):
    words = ["a long enough string", None, "", "b"]
    lists = [[1, 2], None, [3, None], [5, 6]]
    cents = [decimal.Decimal("-1.25"), None, decimal.Decimal("0.01"), decimal.Decimal("7.00")]
    ids = [uuid.UUID(int=2**127).bytes, None, bytes(16), bytes(range(16))]
    runs = pa.RunEndEncodedArray.from_arrays(pa.array([1, 2, 4], pa.int16()), ["x", None, "y"])
    coded_view = pa.DictionaryArray.from_arrays(
        pa.array([0, None, 2, 3], pa.int8()), pa.array(words, pa.string_view())
    )
    cases = [
        (pa.array(words, pa.large_string()), "varchar", words),
        (pa.array(words, pa.string_view()), "varchar", words),
        (pa.array(words).dictionary_encode(), "varchar", words),
        (coded_view, "varchar", words),
        (runs, "varchar", ["x", None, "y", "y"]),
        (pa.nulls(4), "varchar", [None] * 4),
        (pa.array(ids, pa.binary(16)), "blob", ids),
        (pa.array(ids, pa.binary_view()), "blob", ids),
        (pa.array(ids, pa.uuid()), "uuid", [i and str(uuid.UUID(bytes=i)) for i in ids]),
        (pa.array(['{"a": 1}', None, "2", "[]"], pa.json_()), "json", ['{"a": 1}', None, "2", "[]"]),
        (pa.array([1.5, None, -2, 0]).cast(pa.float16()), "float32", [1.5, None, -2, 0]),
        (pa.array(cents, pa.decimal32(5, 2)), "decimal(5,2)", cents),
        (pa.array(cents, pa.decimal256(30, 2)), "decimal(30,2)", cents),
        (pa.array([86400000] * 4, pa.date64()), "date", [datetime.date(1970, 1, 2)] * 4),
        (pa.array([61] * 4, pa.time32("s")), "time", [datetime.time(0, 1, 1)] * 4),
        (pa.array([90001] * 4, pa.duration("s")), "interval", [(0, 1, 3601 * 10**9)] * 4),
        (pa.array(lists, pa.large_list(pa.int8())), "list", lists),
        (pa.array(lists, pa.list_view(pa.int8())), "list", lists),
        (pa.array(lists, pa.list_(pa.int8(), 2)), "list", lists),
        (pa.StructArray.from_arrays([runs], ["r"], mask=pa.array([False, False, True, False])), "struct",
         [{"r": "x"}, {"r": None}, None, {"r": "y"}]),
        (pa.array([decimal.Decimal("12e2")] * 4, pa.decimal128(3, -2)), "decimal(5,0)", [1200] * 4),
    ]  # fmt: skip
    load(headrace, pa.table([case[0] for case in cases], [f"c{i}" for i in range(len(cases))]))
    kinds = oracle.catalog(
        "SELECT column_type FROM ducklake_column WHERE parent_column IS NULL ORDER BY column_id"
    )
    assert kinds == [(case[1],) for case in cases]
    assert [column.to_pylist() for column in oracle.query("FROM rows")] == [case[2] for case in cases]
    assert oracle.problems() == []
    assert headrace.rows()[0][15] == "1 day 01:00:01"


def test_each_arrow_sample_loads_or_is_refused_with_its_column(headrace, oracle, shared):
    refused = set()
    for path in sorted((shared / "data/arrow-ipc").glob("*.stream")):
        name = path.stem.removeprefix("generated_")
        result = headrace.run("load", path, "--format", "arrow", "--table", name, "--lake", "lake", code=None)
        if result.returncode != 0:
            assert result.returncode == 1 and "column" in result.stderr, result.stderr
            refused.add(name)
            continue
        assert len(headrace.rows(name)) == pa.ipc.open_stream(path).read_all().num_rows
    # Unions, 76 digits, nanoseconds of a day, and negative intervals.
    assert refused == {"union", "decimal256", "datetime", "duration", "interval", "interval_mdn"}
    assert oracle.problems() == []


def test_bounds_hold_for_awkward_values(headrace, oracle):
    loads = [
        {"f": [None, None], "s": [None, None], "i": [None, None], "d": [None, None]},
        {"f": [0.0, -0.0], "s": ["", "z" * 300], "i": [9, 9], "d": [0, 1]},
        {"f": [math.nan, 1e300], "s": ["a\0b", "z" * 255 + "雪"], "i": [10, -10], "d": [3_000_000, 5]},
        {"f": [-math.inf, 2.0], "s": ["\x7f" * 300, "b"], "i": [100, 5], "d": [-7, 7]},
        {"f": [math.nan, math.nan], "s": ["a", "b"], "i": [None, None], "d": [0, 0]},
    ]
    schema = pa.schema({"f": pa.float64(), "s": pa.string(), "i": pa.int64(), "d": pa.date32()})
    stats = "SELECT min_value, max_value, contains_null, contains_nan FROM ducklake_table_column_stats"
    stats += " ORDER BY column_id"
    headrace.run("table", "create", "other", "--lake", "lake", "--columns", "a INT")
    oracle.catalog("INSERT INTO ducklake_metadata VALUES ('data_inlining_row_limit', '0', NULL, NULL)")
    for number, columns in enumerate(loads):
        load(headrace, pa.table(columns, schema))
        assert oracle.problems() == []
        if number == 1:
            assert oracle.catalog(stats)[:2] == [("0.0", "0.0", 1, 0), ("", "z" * 255 + "{", 1, None)]
    assert oracle.catalog(stats)[1:] == [
        ("", "\U0010ffff", 1, None),
        ("-10", "100", 1, None),
        ("1969-12-25", "10183-09-21", 1, None),
    ]

    # DuckDB skips row groups by the statistics inside the files.
    files = f"read_parquet('{headrace.folder}/lake/data/main/t/*.parquet')"
    for condition, count in [("f > 1e308", 3), ("f = 0", 2), ("s > repeat('z', 256)", 3), ("s = ''", 1)]:
        assert oracle.query(f"SELECT count(*) FROM {files} WHERE {condition}")[0][0].as_py() == count


def test_a_very_wide_table_loads_in_little_memory(headrace):
    names = [f"c{i}" for i in range(3000)]
    rows = [[str(row + column) for column in range(3000)] for row in range(300)]
    headrace.load(headrace.write("wide.csv", "\n".join(map(",".join, [names, *rows]))), "--memory", "64MB")
    assert headrace.rows() == rows


def test_every_type_passes_through_a_publish_and_can_be_part_of_a_key(headrace, oracle):
    rng = random.Random(1)
    columns = [pa.array([value(k, rng, 0.2 * pa.types.is_nested(k)) for _ in range(900)], k) for k in KINDS]
    names = [f"c{i}" for i in range(len(KINDS))]
    table = pa.table([*columns, pa.array(range(900)), pa.array(["x" * 10_000] * 900)], [*names, "n", "pad"])
    load(headrace, table[:1])
    shown = headrace.run("table", "show", "t", "--lake", "lake").stdout.split("\n\n")[1].splitlines()[2:]
    key = [name for name, kind in zip(names, KINDS, strict=True) if not pa.types.is_nested(kind)]
    headrace.run("table", "drop", "t", "--lake", "lake")
    layout = ("--columns", ", ".join(shown), "--key", ",".join([*reversed(key), "n"]), "--buckets", "2")
    headrace.run("table", "create", "t", "--lake", "lake", *layout)
    for rows in (table, table[100:150], table[:700]):  # Through staged files, and through the catalog.
        load(headrace, rows)
    assert oracle.query("FROM rows ORDER BY n").cast(table.schema).equals(table)
    assert oracle.problems() == []
