"""Loads in one request: formats, options, labels and replies."""

import bz2
import gzip
import io
import json
import zlib
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def numbered(count, first=0):
    return "".join(f"{i}\tname {i}\n" for i in range(first, first + count)).encode()


def rows_numbered(count):
    return [[str(i), f"name {i}"] for i in range(count)]


def test_curl_loads_a_file_and_reads_every_field_of_the_reply(http, headrace):
    headrace.write("a.csv", "1,one\n2,\\N\n")
    options = ("--location-trusted", "-u", "root:", "-H", "Expect:100-continue", "-H", "column_separator:,")
    text = http.curl("/api/main/t/_stream_load", *options, "-H", "label:first", "-T", "a.csv", "-XPUT")
    assert '"Status": "Success"' in text
    reply = json.loads(text)
    for name in ("TxnId", "LoadTimeMs", "ReadDataTimeMs", "WriteDataTimeMs", "CommitAndPublishTimeMs"):
        assert reply.pop(name) >= 0
    assert reply == {
        "Label": "first",
        "Status": "Success",
        "Message": "OK",
        "NumberTotalRows": 2,
        "NumberLoadedRows": 2,
        "NumberFilteredRows": 0,
        "NumberUnselectedRows": 0,
        "LoadBytes": 11,
    }
    assert headrace.rows() == [["1", "one"], ["2", ""]]
    assert json.loads(http.curl("/api/bootstrap"))["msg"] == "success"
    assert http.get("/health").status_code == 200


def test_large_bodies_keep_their_order_with_a_length_or_in_chunks(http, headrace):
    headrace.write("a.tsv", numbered(60_000))
    assert json.loads(http.curl("/api/main/t/_stream_load", "-T", "a.tsv"))["NumberLoadedRows"] == 60_000
    piped = http.curl("/api/main/t/_stream_load", "-T", "-", stdin=numbered(60_000, 60_000))
    assert json.loads(piped)["NumberLoadedRows"] == 60_000
    body = numbered(30_000, 120_000)
    http.load(body[at : at + 999] for at in range(0, len(body), 999))
    assert headrace.rows() == rows_numbered(150_000)


def test_uploads_far_larger_than_the_memory_take_turns_within_it(unstarted, headrace):
    http = unstarted
    http.create()
    http.start("--memory", "64MB").load(numbered(50_000))
    megabyte = (b"1\t" + b"x" * 1021 + b"\n") * 1024

    def upload(megabytes):
        with http.new_session() as session:
            return http.load((megabyte for _ in range(megabytes)), session=session)["NumberLoadedRows"]

    sizes = [300] + [2] * 30
    with ThreadPoolExecutor(len(sizes)) as pool:
        assert list(pool.map(upload, sizes)) == [1024 * size for size in sizes]
    assert http.status_of_process("VmHWM") < sizes[0] << 10, "the largest body was held whole"


def test_long_rows_and_long_headers_within_their_limits(http, headrace):
    name = "x" * (6 << 20)
    http.load(f"1\t{name}\n2\ty")
    http.load(json.dumps({"id": 3, "name": name}), format="json")
    http.load("\t" * 5000 + "4", columns="".join(f"unused{i}," for i in range(5000)) + "id")
    scanned = headrace.run("scan", "t", "--lake", "lake", "--format", "csv").stdout
    assert scanned.replace(name, "long").split() == ["id,name", "1,long", "2,y", "3,long", "4,"]


def test_a_label_loads_once_in_a_database_even_after_a_restart(http, headrace):
    http.create(table="u")
    http.create(table="other.t")
    assert http.state("a b") == "UNKNOWN"
    http.load("1\tx", label="a b")
    for restarted in (False, True):
        if restarted:
            http.kill()
            http.start()
        for table, body in (("t", "2\ty"), ("T", numbered(50_000)), ("u", "2\ty")):
            reply = http.put(body, table=table, label="a b")
            assert (reply["Status"], reply["ExistingJobStatus"]) == ("Label Already Exists", "FINISHED")
        assert (http.state("a b"), http.state("a b", db="other")) == ("VISIBLE", "UNKNOWN")
    http.load("3\tz", db="other", label="a b")
    assert [headrace.rows(table) for table in ("t", "u", "other.t")] == [[["1", "x"]], [], [["3", "z"]]]


def test_the_label_of_a_failed_load_says_why_and_is_free_again(http, headrace):
    for label, body in (("small", b"x\ty\n"), ("large", numbered(50_000) + b"x\ty\n")):
        assert '"x" is not a BIGINT' in http.fails(body, label=label)
        reply = http.get("/api/main/get_load_state", params={"label": label}).json()
        assert reply["state"] == "ABORTED" and "BIGINT" in reply["reason"]
        http.load("1\tx", label=label)
        assert http.state(label) == "VISIBLE"
    assert headrace.rows() == [["1", "x"]] * 2


def test_csv_options(http, headrace):
    cases = [
        ("1||a|b##2||c", {"column_separator": "||", "row_delimiter": "##"}, ["a|b", "c"]),
        ("1\x01a\x02\x03", {"column_separator": "\\x01", "line_delimiter": "\\x0203"}, ["a"]),
        ("1|a|\n", {"column_separator": "|", "row_delimiter": "|\\n"}, ["a"]),
        ("\ufeff1\ta\r\n\r\n2\t\u00e9\r\n", {}, ["a", "\u00e9"]),
        ("x\ny\n1\ta", {"skip_header": 2}, ["a"]),
        ("id\tname\n1\ta", {"format": "csv_with_names"}, ["a"]),
        ("1\t'a\t\n''b'\n2\t'\\N'", {"enclose": "'"}, ["a\t\n'b", "\\N"]),
        ("1\ta\\\tb\\\\c\\d\n2\t\\\\N", {"escape": "\\"}, ["a\tb\\c\\d", "\\N"]),
        (' 1 \t " a " \n2\t b ', {"trim_space": "true", "enclose": '"'}, [" a ", "b"]),
        ("a\tskipped\t1", {"columns": "`NAME`, tmp, id"}, ["a"]),
        (
            "1\ta",
            {"partial_update": "false", "merge_type": "APPEND", "load_mem_limit": 1, "comment": "x"},
            ["a"],
        ),
        ("1\ta", {"group_commit": "off_mode"}, ["a"]),
        ("", {}, []),
    ]
    for body, headers, names in cases:
        assert http.load(body, **headers)["NumberLoadedRows"] == len(names)
    assert [name for _, name in headrace.rows()] == [name for _, _, names in cases for name in names]


def test_json_options(http, headrace):
    cases = [
        (
            '{"id": 1, "NAME": "a", "other": 0}\n{"id": "2"}',
            {"read_json_by_line": "true", "on_new_column": "ignore"},
        ),
        ('[{"id": 3, "name": "__op"},\n {"id": 4, "name": {"__op": 1}}]', {"strip_outer_array": "true"}),
        ('{"u": {"n": "e"}, "k": [0, 5]}', {"jsonpaths": '["$.u.n", "$.k[1]"]', "columns": "name, id"}),
        ('{"rows": [{"id": 6}, {"id": 7}]}', {"json_root": "$.rows", "strip_outer_array": "true"}),
        (json.dumps([{"id": i} for i in range(8, 60_000)]), {"strip_outer_array": "true"}),
    ]
    for body, headers in cases:
        http.load(body, format="json", **headers)
    rows = headrace.rows()
    assert [int(number) for number, _ in rows] == list(range(1, 60_000))
    assert [name for _, name in rows[:5]] == ["a", "", "__op", '{"__op":1}', "e"]


def test_parquet_and_arrow_bodies(http, headrace):
    def table(first, count):
        ids = range(first, first + count)
        return pa.table({"extra": ids, "name": [f"name {i}" for i in ids], "id": pa.array(ids, pa.int32())})

    def ipc(writer):
        def write(rows, sink):
            with writer(sink, rows.schema) as out:
                out.write_table(rows, max_chunksize=7000)

        return write

    loaded = 0
    for name, write in (
        ("parquet", pq.write_table),
        ("arrow", ipc(pa.ipc.new_stream)),
        ("arrow", ipc(pa.ipc.new_file)),
    ):
        for count in (0, 3, 30_000):
            body = io.BytesIO()
            write(table(loaded, count), body)
            assert (
                http.load(body.getvalue(), format=name, on_new_column="ignore")["NumberLoadedRows"] == count
            )
            loaded += count
        assert f"the {name.title()} body" in http.fails(body.getvalue()[:-5000], format=name)
    assert headrace.rows() == rows_numbered(loaded)


def arrow_stream(rows):
    body = io.BytesIO()
    with pa.ipc.new_stream(body, rows.schema) as out:
        out.write_table(rows)
    return body.getvalue()


def parquet_file(rows):
    body = io.BytesIO()
    pq.write_table(rows, body)
    return body.getvalue()


@pytest.mark.parametrize(("name", "save"), [("parquet", parquet_file), ("arrow", arrow_stream)])
def test_a_typed_value_that_does_not_fit_makes_a_bad_row(http, headrace, name, save):
    body = save(pa.table({"NAME": ["a", "b", "c"], "id": [1.0, 2.5, 3.0]}))
    assert 'row 2, column "id": "2.5"' in http.fails(body, format=name)
    reply = http.load(body, format=name, max_filter_ratio=0.5)
    assert (reply["NumberLoadedRows"], reply["NumberFilteredRows"]) == (2, 1)
    assert '{"id":2.5,"name":"b"}' in http.session.get(reply["ErrorURL"]).text
    assert 'has no column "other"' in http.fails(body, format=name, columns="name, other")
    merged = http.metric("merged_commits_total")
    http.load(body, format=name, columns="name")
    assert http.metric("merged_commits_total") == merged + 1
    assert headrace.rows() == [["1", "a"], ["3", "c"], ["", "a"], ["", "b"], ["", "c"]]


def test_one_transaction_takes_bodies_of_every_format(http, headrace):
    def rows(number):
        return pa.table({"name": [f"name {number}"], "id": pa.array([number], pa.int8())})

    http.transact("begin", "x")
    for name, body in (
        ("csv", numbered(1)),
        ("parquet", parquet_file(rows(1))),
        ("arrow", arrow_stream(rows(2)) + arrow_stream(rows(3))),
        ("json", '{"id": 4, "name": "name 4"}'),
    ):
        assert http.transact("load", "x", body, format=name)["Message"] == "OK"
    assert http.transact("commit", "x")["Message"] == "OK"
    assert headrace.rows() == rows_numbered(5)


@pytest.mark.parametrize("legacy", [False, True])
def test_an_arrow_stream_that_is_cut_between_batches_loads_nothing(http, headrace, legacy):
    body = io.BytesIO()
    options = pa.ipc.IpcWriteOptions(use_legacy_format=legacy)
    with pa.ipc.new_stream(body, pa.schema({"id": pa.int64()}), options=options) as out:
        for first in (0, 2):
            out.write_table(pa.table({"id": [first, first + 1]}))
            assert "may be cut short" in http.fails(body.getvalue(), format="arrow", label="l")
    assert http.load(body.getvalue(), format="arrow", label="l")["NumberLoadedRows"] == 4
    assert len(headrace.rows()) == 4


def test_json_in_which_no_column_is_found_is_a_bad_row(http, headrace):
    body = '{"records": [{"id": 1}, {"id": 2}]}'
    assert "no key that names a column" in http.fails(body, format="json", on_new_column="ignore")
    paths = '["$.id", "$.name"]'
    assert "nothing at any of the JSON paths" in http.fails(body, format="json", jsonpaths=paths)
    assert headrace.rows() == []
    for options in ({"on_new_column": "ignore"}, {"jsonpaths": paths}):
        assert http.load('{ }\n{"id": null, "x": 1}', format="json", **options)["NumberLoadedRows"] == 2


def test_compressed_bodies(http, headrace):
    codecs = [
        ("compression", "gzip", gzip.compress),
        ("compress_type", "bz2", bz2.compress),
        ("Content-Encoding", "deflate", zlib.compress),
        ("compression", "deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("Content-Encoding", "zstd", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("compression", "LZ4_FRAME", lambda data: pa.compress(data, "lz4", asbytes=True)),
    ]
    loaded = 0
    for header, name, compress in codecs:
        for count in (1, 20_000):
            body = compress(numbered(count, loaded)) + compress(numbered(1, loaded + count))
            assert "cut short" in http.fails(body[:-3], **{header: name})
            loaded += http.load(body, **{header: name})["NumberLoadedRows"]
        assert "cannot be decompressed" in http.fails(b"\xff" * 100, **{header: name})
    assert headrace.rows() == rows_numbered(6 * 20_003)


def test_bad_rows_are_counted_and_can_be_read_at_the_error_url(http, headrace):
    body = b"1\ta\nx\tb\n3\n4\t\xff\n5\te\n"
    reply = http.put(body, max_filter_ratio=0.5)
    assert (reply["Status"], reply["NumberTotalRows"], reply["NumberFilteredRows"]) == ("Fail", 5, 3)
    assert 'row 2, column "id": "x" is not a BIGINT' in reply["Message"]
    reply = http.load(body, max_filter_ratio=0.6)
    assert (reply["NumberLoadedRows"], reply["NumberFilteredRows"]) == (2, 3)
    assert http.session.get(reply["ErrorURL"]).text.splitlines() == [
        'row 2, column "id": "x" is not a BIGINT. Row: "x\\tb"',
        'row 3: the row has 1 field, not 2 (column_separator is "\\t"). Row: "3"',
        'row 4, column "name": "\\xff" is not UTF-8. Row: "4\\t\\xff"',
    ]
    assert "ErrorURL" not in http.load("x\tlenient", strict_mode="false")
    reply = http.load('{"id": 6}\n{"id": 7\n{"id": true}\n', format="json", max_filter_ratio=1)
    assert [line[:6] for line in http.session.get(reply["ErrorURL"]).text.splitlines()] == [
        "line 2",
        "line 3",
    ]
    assert headrace.rows() == [["1", "a"], ["5", "e"], ["", "lenient"], ["6", ""]]
    assert http.get("/api/_load_error_log?file=none").status_code == 404


def test_a_table_that_is_made_anew_is_never_loaded_with_its_old_columns(unstarted, headrace):
    http = unstarted
    http.create("a VARCHAR, b VARCHAR")
    http.start().load("1\t2")
    slow = http.begin_put(b"3\t4\n" * 5000, length=20_004, label="slow")
    http.until(lambda: http.metric("http_memory_used_bytes") > 500_000)
    headrace.run("table", "drop", "t", "--lake", "lake")
    assert '"t"' in http.fails("5\t6")
    http.create("b VARCHAR, a VARCHAR")
    slow.sendall(b"3\t4\n")
    assert "had its columns changed" in http.last_reply(slow)[1]["Message"]
    http.load("7\t8")
    assert headrace.rows() == [["7", "8"]]
