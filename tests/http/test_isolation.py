"""Whatever stalls, small loads go on, the server says how it is, and a signal ends it."""

import resource
import signal
import subprocess
import threading
import uuid

import headrace as hr
import pyarrow as pa
import pytest
from s3_proxy import s3_proxy
from scenes import lines


def test_open_transactions_shut_out_no_small_load(http):
    for number in range(120):
        assert http.transact("begin", f"open-{number}")["Status"] == "OK"
        assert http.transact("load", f"open-{number}", f"{number}\tname\n")["Status"] == "OK"
        http.load(f"{number}\tsmall\n")
    assert http.metric("busy_answers_total") == 0
    http.until(lambda: http.metric("memory_used_bytes") < 2**20)
    assert http.transact("load", "open-0", "0\tlater\n")["Status"] == "OK"
    assert http.transact("commit", "open-0")["Status"] == "OK"
    assert http.headrace.rows()[120:] == [["0", "name"], ["0", "later"]]


def test_a_log_that_nobody_reads_holds_up_nothing(headrace):
    server = headrace.start("serve", "--lake", "lake", "--listen", "127.0.0.1:0")
    address = server.stdout.readline().split()[-1].decode()

    with hr.Client(address) as client:
        for number in range(400):  # Each logs a line of 300 bytes, and a pipe holds 64 KiB.
            client.load(pa.table({"n": [number]}), "t", label=f"{number:0250}")
        assert server.stderr.read1(2**20).count(b"\n") < 400
        client.load(pa.table({"n": [400]}), "t")
    server.terminate()
    assert b"lines of this log, which was not read" in server.stderr.read()
    assert server.wait() == 0
    assert len(headrace.rows()) == 401


def test_idle_connections_leave_descriptors_for_the_rest_and_make_way(unstarted, headrace):
    unstarted.create()
    command = ("serve", "--lake", "lake", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))  # noqa: E731
    server = headrace.start(*command, preexec_fn=limit, stderr=subprocess.DEVNULL)
    native, unstarted.address = (server.stdout.readline().split()[-1].decode() for _ in range(2))
    unstarted.url = f"http://{unstarted.address}"
    idle = [unstarted.connect() for _ in range(300)]

    headrace.load(headrace.write("in.csv", "id,name\n" + "1,a\n" * 1000), "--server", native, "--label", "a")
    assert "visible" in headrace.run("status", "--server", native, "--table", "t", "--label", "a").stdout

    def is_healthy():
        with unstarted.connect(b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n") as peer:
            try:
                return peer.recv(1000).startswith(b"HTTP/1.1 200")
            except ConnectionResetError:
                return False

    unstarted.until(is_healthy)
    unstarted.load("2\tb\n")
    server.terminate()
    assert server.wait(unstarted.patience) == 0
    for peer in idle:
        peer.close()


@pytest.fixture
def stalling_s3(s3):
    """Yields its endpoint, and an event that holds up every request while it is clear."""
    answers = threading.Event()
    answers.set()

    def hold(*_):
        answers.wait()

    with s3_proxy(s3.port, hold) as address:
        yield f"http://{address}", answers
        answers.set()


def test_inlined_loads_go_on_while_s3_stalls(unstarted, headrace, stalling_s3):
    endpoint, answers = stalling_s3
    data = ("--data", f"s3://lake/{uuid.uuid4().hex}", "--s3-endpoint", endpoint)
    http = unstarted.start(*data, "--lease", "2s", "--grace", "1s")
    server = ("--server", http.process.address)
    small = headrace.write("small.csv", "n\n1\n")
    headrace.load(small, *server, "--label", "first")
    assert http.get("/health").json() == {"status": "OK"}

    answers.clear()
    large = headrace.write("large.csv", "n\n" + lines(0, 10_000))
    stalled = [headrace.start("load", large, "--table", "t", *server) for _ in range(8)]
    http.until(lambda: http.metric("open_loads") == 8 and http.get("/health").json()["status"] == "SLOW")
    http.load("2\n", label="second")
    headrace.load(small, *server)
    assert "visible" in headrace.run("status", *server, "--table", "t", "--label", "first").stdout

    # A small load with this many rows needs a file, and holds up those behind it.
    with http.begin_put(lines(0, 10_000).encode()):
        http.until(lambda: http.get("/health").status_code == 503)
        assert "a small load has waited" in http.get("/health").text
        http.process.send_signal(signal.SIGTERM)
        assert http.process.wait(http.patience) == 1
    for load in stalled:
        load.kill()
    answers.set()
    assert headrace.run("scan", "t", "--lake", "lake", "--format", "csv").stdout == "n\n1\n2\n1\n"


def test_ctrl_c_ends_a_load_while_s3_stalls(headrace, s3):
    is_writing, may_answer = threading.Event(), threading.Event()

    def hold(method, path, _):
        if method == "PUT" and ".staging" in path:
            is_writing.set()
            may_answer.wait()

    with s3_proxy(s3.port, hold) as address:
        data = ("--data", f"s3://lake/{uuid.uuid4().hex}", "--s3-endpoint", f"http://{address}")
        large = headrace.write("large.csv", "n\n" + lines(0, 10_000))
        load = headrace.start("load", large, "--table", "t", "--lake", "lake", *data)
        assert is_writing.wait(60)
        load.send_signal(signal.SIGINT)
        try:
            assert load.wait(30) in (1, 3)
        finally:
            may_answer.set()
    assert headrace.tables() == []
