"""A label never hides different Arrow data."""

import random
import sqlite3
import uuid
from contextlib import closing
from decimal import Decimal
from itertools import count

import headrace as hr
import pyarrow as pa
import pyarrow.compute as pc
import pytest

ROWS = pa.table({"n": range(100), "text": [f"row {n}" for n in range(100)]})


class Labels(hr.Sink):
    """Keeps only the labels, so it takes every type. After a load into "lost", it denies them all."""

    def __init__(self):
        self.labels = {}
        self.answers = True

    def receive(self, load):
        list(load)
        receipt = hr.Receipt(rows=load.rows)
        self.labels[load.label] = hr.LoadState(phase="visible", receipt=receipt, fingerprint=load.fingerprint)
        if load.table == "lost":
            self.answers = False
            raise hr.UnknownOutcomeError("no answer")

    def lookup(self, table, label):
        return self.labels.get(label) if self.answers else None


@pytest.fixture(scope="module")
def digest():
    sink, labels = Labels(), map(str, count())
    with hr.Server(sink, "127.0.0.1:0") as server, hr.Client(server.address) as client:

        def of(data):
            data = pa.table({"c": data}) if isinstance(data, pa.Array | pa.ChunkedArray) else data
            return sink.labels[client.load(data, "t", label=next(labels)).label].fingerprint

        yield of


def struct(*values):
    return [{"a": a, "b": b} for a, b in values]


# For each kind: distinct values, and types that all hold them.
KINDS = {
    "bool": ([True, False], [pa.bool_()]),
    "int": ([0, 1, -1, 127], [pa.int64(), pa.int32(), pa.int16(), pa.int8()]),
    "unsigned": ([0, 255], [pa.int64(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]),
    "float": ([0.0, -0.0, 1.5, float("nan"), float("inf")], [pa.float64(), pa.float32(), pa.float16()]),
    "decimal": (
        [Decimal(text) for text in ("0", "1", "10", "0.1", "-1", "-12.25")],
        [pa.decimal128(38, 33), pa.decimal32(4, 2), pa.decimal64(9, 3), pa.decimal256(50, 2)],
    ),
    "long decimal": ([Decimal(10**60), Decimal(-(10**60)), Decimal(10**60 + 1)], [pa.decimal256(70, 0)]),
    "date": ([0, 1, -1], [pa.date32()]),
    "time": ([0, 1, 1000], [pa.time64("us")]),
    "timestamp": ([0, 1, -1, 10**9], [pa.timestamp("ns")]),
    "duration": ([0, 1, -1], [pa.duration("ms")]),
    "interval": ([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (-1, 0, 0)], [pa.month_day_nano_interval()]),
    "text": (["", "a", "é", "more than twelve bytes"], [pa.string(), pa.large_string(), pa.string_view()]),
    "bytes": ([b"", b"\0", b"\0" * 20], [pa.binary(), pa.large_binary(), pa.binary_view()]),
    "uuid": ([uuid.UUID(int=n).bytes for n in range(3)], [pa.binary(16), pa.uuid(), pa.binary()]),
    "list": (
        [[], [None], [0], [0, 1], [1, 0], [0] * 1500, [0] * 1499 + [1]],
        [kind(pa.int8()) for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)],
    ),
    "pair": ([[0, 1], [1, 0], [None, None]], [pa.list_(pa.int8()), pa.list_(pa.int8(), 2)]),
    "lists": ([[[], [1]], [[1], []], [[1]], [None, [1]]], [pa.list_(pa.list_(pa.int8()))]),
    "struct": (
        struct(("", "ab"), ("a", "b"), ("b", "a"), (None, None), ("", None)),
        [pa.struct({"a": kind, "b": kind}) for kind in (pa.string(), pa.string_view())],
    ),
    "map": ([[], [("a", None)], [("a", 1)], [("b", 1)]], [pa.map_(pa.string(), pa.int8())]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_value_counts_and_its_place_and_encoding_do_not(digest, kind):
    values, types = [*KINDS[kind][0], None], KINDS[kind][1]
    assert len({digest(pa.array([value], types[0])) for value in values}) == len(values)

    dice = random.Random(kind)
    picks = [dice.randrange(len(values)) for _ in range(200)]
    expected = digest(pa.array([values[pick] for pick in picks], types[0]))
    dice.shuffle(picks)
    forms = [pa.array([values[pick] for pick in picks], each) for each in types]
    indices = pa.array([None if values[pick] is None else pick for pick in picks], pa.int8())
    forms.append(pa.DictionaryArray.from_arrays(indices, pa.array(values, types[0])))
    runs = pc.run_end_encode(pa.array(sorted(picks)))
    run_values = pa.array([values[pick] for pick in runs.values.to_pylist()], types[0])
    forms.append(pa.RunEndEncodedArray.from_arrays(runs.run_ends, run_values))
    for form in forms:
        assert digest(pa.chunked_array([form[3:131], form[:0], form[131:], form[:3]])) == expected, form.type


def test_rows_columns_and_names_count(digest):
    tables = [
        {"a": [1, 2], "b": [3, 4]},
        {"a": [2, 1], "b": [3, 4]},
        {"a": [3, 4], "b": [1, 2]},
        {"a": [1, 2], "c": [3, 4]},
        {"a": [1], "b": [3]},
        {"a": [1, 2, 2], "b": [3, 4, 4]},
        {"a": [1, 2, 2, 2], "b": [3, 4, 4, 4]},
        {"a": pa.array([1, 2], pa.date32()), "b": [3, 4]},
        {"a": pa.array([1, 2], pa.timestamp("s")), "b": [3, 4]},
        {"a": pa.array([1, 2], pa.timestamp("ms")), "b": [3, 4]},
    ]
    assert len({digest(pa.table(table)) for table in tables}) == len(tables)


def test_what_lies_under_a_null_or_beside_a_unions_value_does_not_count(digest):
    def hiding(value):
        both, mask, codes = pa.array([1, value]), pa.array([False, True]), pa.array([0, 1], pa.int8())
        return pa.table(
            {
                "struct": pa.StructArray.from_arrays([both], ["a"], mask=mask),
                "list": pa.ListArray.from_arrays([0, 1, 2], both, mask=mask),
                "number": pa.Array.from_buffers(pa.int64(), 2, [pa.py_buffer(b"\1"), both.buffers()[1]]),
                "union": pa.UnionArray.from_sparse(codes, [both, pa.array([value, 5])]),
            }
        )

    assert digest(hiding(2)) == digest(hiding(3).to_reader(1)) != digest(hiding(2)[:1])


def test_a_long_table_has_the_same_digest_in_any_batches(digest):
    table = pa.table({"n": range(20_000), "s": [{"a": n % 7} for n in range(20_000)]})
    assert digest(table) == digest(table.to_reader(999)) == digest(table.sort_by([("n", "descending")]))


def test_the_digest_is_as_sinks_have_stored_it(digest):
    """If this fails, repeats of stored labels would be refused. Never change its values."""
    columns = {kind: pa.array((values * 7)[:7] + [None], types[0]) for kind, (values, types) in KINDS.items()}
    assert digest(ROWS) == "rows1:c5a11a6d7505fa0d2f263844fceee9ab"
    assert digest(pa.table(columns)) == "rows1:44877780dec38d6fa50624e42ed061a1"


def test_a_repeat_is_compared(client, lake):
    first = client.load(ROWS, "t", label="l")
    for same in (ROWS.to_pandas()[::-1], iter([ROWS[50:], ROWS[:50].select(["text", "n"])])):
        again = client.load(same, "t", label="l")
        assert (again.duplicate, again.snapshot) == (True, first.snapshot)
    used_up = ROWS.to_reader()
    used_up.read_all()
    others = [(ROWS[1:], {}), (used_up, {}), (ROWS, {"replace": True}), (ROWS, {"on_new_column": "ignore"})]
    for data, options in others:
        with pytest.raises(hr.RefusedError, match="different data"):
            client.load(data, "t", label="l", **options)
    assert lake.count("t") == 100


def test_a_label_without_a_fingerprint_is_a_plain_duplicate(client):
    with client.stream("t", ROWS.schema, label="l") as stream:
        stream.append(ROWS)
    assert client.load(ROWS[:1], "t", label="l").duplicate


@pytest.mark.parametrize("wrap", [lambda: ROWS.to_reader(10), lambda: iter(ROWS.to_batches(10))])
def test_a_spent_source_stands_for_the_rows_that_it_gave(wrap):
    with hr.Server(sink := Labels(), "127.0.0.1:0") as server, hr.Client(server.address) as client:
        source = wrap()
        with pytest.raises(hr.UnknownOutcomeError):
            client.load(source, "lost", label="l")
        sink.answers = True
        assert client.load(source, "lost", label="l").duplicate
        client.load(ROWS[:1], "t", label="other")
        with pytest.raises(hr.RefusedError, match="different data"):
            client.load(source, "t", label="other")


def test_a_source_is_read_on_the_callers_thread(lake):
    with closing(sqlite3.connect(":memory:")) as db:
        for duplicate in (False, True):
            tables = (pa.table({"n": row}) for row in db.execute("VALUES (1), (2)"))
            assert hr.load(tables, "t", lake=lake, label="l").duplicate == duplicate


def test_a_small_loads_label_does_not_hide_other_rows(client, lake):
    assert not client.load_small(ROWS, "t", label="l").duplicate
    assert client.load_small(ROWS.sort_by("text"), "t", label="l").duplicate
    assert client.load(ROWS, "t", label="l").duplicate
    with pytest.raises(hr.RefusedError, match="different data"):
        client.load_small(ROWS[1:], "t", label="l")
    assert not client.load_small(ROWS[:1], "t", label="named", fingerprint="f").duplicate
    assert client.load_small(ROWS[:2], "t", label="named", fingerprint="f").duplicate
    assert lake.count("t") == 101


def test_a_small_transactions_label_does_not_hide_other_rows(client, lake):
    assert not client.load_tables({"a": ROWS[:1], "b": ROWS[:2]}, label="l").duplicate
    assert client.load_tables({"b": ROWS[:2], "a": ROWS[:1]}, label="l").duplicate
    with pytest.raises(hr.RefusedError, match="different data"):
        client.load_tables({"a": ROWS[:2], "b": ROWS[:1]}, label="l")
    assert (lake.count("a"), lake.count("b")) == (1, 2)
    # Lakes hold this value, so it must never change.
    assert client.lookup("a", "l").fingerprint == "tables1:ba276423c331a582b63f8c1790e358e1"


def test_a_sink_without_labels_takes_only_generated_ones():
    with hr.Server(list, "127.0.0.1:0") as server, hr.Client(server.address) as client:
        assert client.load(ROWS, "t").rows == client.load_small(ROWS, "t").rows == 100
        with pytest.raises(hr.Error, match="label"):
            client.load(ROWS, "t", label="l")


@pytest.mark.parametrize("label", [None, "l"])
def test_replacing_by_no_rows_must_be_allowed(client, lake, label):
    client.load(ROWS, "t")
    with pytest.raises(hr.RefusedError, match="allow_empty"):
        client.load([ROWS[:0], ROWS[:0]], "t", replace=True, label=label)
    assert lake.count("t") == 100
    client.load(ROWS[:0], "t", replace=True, allow_empty=True, label=label)
    assert lake.count("t") == 0
