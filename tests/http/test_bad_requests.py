"""Each is refused with its cause, loads nothing, and leaves other clients unharmed."""

import gzip
import io
import socket

import pyarrow as pa
import pytest


@pytest.fixture(autouse=True)
def nothing_else_is_loaded(unstarted, headrace):
    yield
    unstarted.load("1\tunharmed")
    assert headrace.rows() == [["1", "unharmed"]]


def test_wrong_and_unsupported_options_are_named(http):
    wrong = {
        "where": "id >",
        "partial_update": "maybe",
        "unique_key_update_mode": "PATCH",
        "two_phase_commit": "yes",
        "merge_type": "DELETE",
        "delete": "id = 1",
        "trim_double_quotes": "1",
        "partitions": "p1",
        "negative": "true",
        "envelope": "debezium",
        "merge_condition": "id",
        "function_column.sequence_col": "id",
        "hidden_columns": "__DORIS_VERSION_COL__",
        "format": "orc",
        "columns": "id, name = upper(id",
        "compression": "xz",
        "column_separator": "\\x0",
        "enclose": "ab",
        "max_filter_ratio": "nan",
        "strict_mode": "yes",
        "skip_header": "-1",
        "timezone": "../UTC",
        "timeout": "0",
        "jsonpaths": '["$.id"',
        "label": "x" * 257,
        "group_commit": "on",
    }
    for name, value in wrong.items():
        assert f'the header "{name}"' in http.fails("1\tx", **{name: value})
    assert "twice" in http.fails("1\tx", row_delimiter="a", line_delimiter="b")
    assert "twice" in http.fails("1\t1", columns="id, ID")
    assert "primary key" in http.fails("1\tx", columns="id, name, __op='delete'")
    for key in ("__op", "__DORIS_DELETE_SIGN__"):
        assert f'"{key}" is for tables with a primary key' in http.fails(
            f'{{"id": 1, "{key}": 1}}', format="json"
        )


def test_malformed_http(http):
    put = b"PUT /api/main/t/_stream_load HTTP/1.1\r\nConnection: close\r\n"
    cases = [
        (b"\x00\x01 nonsense\r\n\r\n", 400, "not well-formed"),
        (put + b"columns: " + b"a" * 70_000 + b"\r\n\r\n", 431, "limit of 64 KiB"),
        (put + b"a: b\r\n" * 100 + b"\r\n", 431, "limit of 100 headers"),
        (put + b"Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n1\tx", 400, "not well-formed"),
        (put + b"Transfer-Encoding: gzip\r\n\r\n", 400, "only chunked"),
        (put + b"Transfer-Encoding: chunked\r\n\r\n4\r\n1\tx\n\r\nzz\r\n", 200, "not well-formed"),
        (put + b"\r\n1\tx", 200, "neither Content-Length"),
        (put + b"Content-Length: 999999999999\r\n\r\n", 200, "limit of 100 GiB"),
        (put.replace(b"/t/", b"/%zz/") + b"\r\n", 400, "%"),
        (put.replace(b"/t/", b"/%0d%0a%ff/") + b"\r\n", 400, "\\r\\n\\xff"),
        (put.replace(b"PUT", b"GET") + b"\r\n", 405, "takes PUT"),
        (put.replace(b"api", b"ipa") + b"\r\n", 404, "_stream_load"),
    ]
    for request, code, cause in cases:
        got, reply = http.last_reply(http.connect(request))
        assert (got, reply["Status"]) == (code, "Fail") and cause in reply["Message"], reply


def test_rows_and_bodies_over_their_limits(http):
    long = b"x" * (9 << 20)
    assert "row 2: the row is longer than the limit of 8 MiB" in http.fails(b"1\ta\n2\t" + long)
    assert "limit of 8 MiB" in http.fails(b'{"name": "' + long + b'"}', format="json")
    assert "deeper than the limit of 64" in http.fails(b'{"name": ' + b"[" * 100_000, format="json")
    assert 'row 2, column "name": the quote before "b\\n3\\tc\\n" is never closed' in http.fails(
        '1\ta\n2\t"b\n3\tc\n', enclose='"', max_filter_ratio=1
    )
    assert "never closed" in http.fails('[{"id": 1}', format="json", max_filter_ratio=1)
    bomb = gzip.compress((b"1\t" + b"x" * 1021 + b"\n") * 10_000) * 1000
    assert "limit of 200 times" in http.fails(bomb, compression="gzip")
    assert "limit of 8 MiB" in http.fails(gzip.compress(long) * 1000, compression="gzip")

    zeros = pa.table({"id": pa.repeat(0, 8_000_000)})
    body = io.BytesIO()
    with pa.ipc.new_stream(body, zeros.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as out:
        out.write_table(zeros)
    assert "limit of 48 MiB" in http.fails(body.getvalue(), format="arrow")


@pytest.mark.parametrize("rows", [3, 200_000])
def test_a_cut_or_stalled_upload(http, rows):
    body = b"1\tx\n" * rows
    cut = http.begin_put(body, length=len(body) + 1, label="cut")
    stalled = http.begin_put(body, length=len(body) + 1, label="stalled", timeout=1)
    cut.shutdown(socket.SHUT_WR)
    assert "cut short" in http.last_reply(cut)[1]["Message"]
    assert '"timeout"' in http.last_reply(stalled)[1]["Message"]
    for label in ("cut", "stalled"):
        assert http.load("", label=label)["NumberTotalRows"] == 0


def test_a_client_that_waits_is_refused_before_it_sends_its_body(http):
    http.load("", label="taken")
    peer = http.begin_put(b"", length=10**9, label="taken", Expect="100-continue")
    assert http.last_reply(peer)[1]["Status"] == "Label Already Exists"


def test_stalled_uploads_neither_add_threads_nor_keep_small_loads_out(unstarted):
    http = unstarted
    http.create()
    http.create(table="u")
    http.start("--memory", "64MB").load("1\tx", table="u")
    threads = http.status_of_process("Threads")
    stalled = [http.begin_put(b"1\tx\n" * 500, length=10**8) for _ in range(60)]
    http.until(lambda: http.metric("http_connections") == 61)
    http.load("2\tx", table="u")
    assert http.status_of_process("Threads") <= threads + 2
    idle = [http.connect(b"GET /health HTTP/1.1\r\n") for _ in range(200)]
    http.until(lambda: http.metric("http_connections_refused_total") > 0)
    assert http.metric("http_memory_used_bytes") <= 16 << 20
    for peer in stalled + idle:
        peer.close()
    http.until(lambda: http.metric("http_connections") == 1)
