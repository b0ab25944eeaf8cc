"""Servers, and sinks that are written in Python."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import headrace as hr
import loopback
import polars as pl
import pyarrow as pa
import pytest

ROWS = pa.table({"n": range(300_000)})
ANY_PORT = "127.0.0.1:0"
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def test_a_filtered_query_reaches_another_duckdb_in_order():
    target = duckdb.connect(config=OFFLINE)

    def store(load):
        target.cursor().execute("CREATE TABLE t AS FROM load")

    query = duckdb.connect(config=OFFLINE).sql("SELECT i FROM range(3000000) r(i) WHERE i % 500000 < 200000")
    with hr.Server(store, ANY_PORT, memory=16 << 20) as server:
        assert hr.load(query, "t", server=server.address).rows == 1_200_000
    assert target.table("t").to_arrow_table() == query.to_arrow_table()


@pytest.mark.parametrize("collect", [list, pl.DataFrame])
def test_a_sink_may_keep_more_than_the_servers_memory(collect):
    kept = []
    with hr.Server(lambda load: kept.append((collect(load), load.rows)), ANY_PORT, memory=4 << 20) as server:
        hr.load([ROWS] * 10, "t", server=server.address)
    assert kept[0][1] == 3_000_000


@pytest.mark.parametrize(
    ("raised", "expected", "message"),
    [
        (hr.RefusedError("no odd numbers"), hr.RefusedError, "no odd numbers"),
        (hr.UnknownOutcomeError("lost the database"), hr.UnknownOutcomeError, "lost the database"),
        (KeyError("oops"), hr.FailedError, "the sink raised KeyError"),
        (SystemExit(), hr.FailedError, "SystemExit"),
    ],
)
def test_what_a_sink_raises_reaches_the_client(raised, expected, message):
    labels = []

    def store(load):
        list(load)
        labels.append(load.label)
        if load.table == "bad":
            raise raised

    with hr.Server(store, ANY_PORT) as server, hr.Client(server.address) as client:
        with pytest.raises(expected, match=message) as error:
            client.load(ROWS, "bad")
        assert expected is not hr.UnknownOutcomeError or error.value.label == labels[0]
        assert client.load(ROWS, "good").rows == ROWS.num_rows


def test_a_sink_that_skips_rows_or_lacks_a_feature_fails_the_load():
    with hr.Server(lambda load: None, ANY_PORT) as server, hr.Client(server.address) as client:
        with pytest.raises(hr.FailedError, match="before it had read every row"):
            client.load(ROWS, "t")
        with pytest.raises(hr.FailedError, match="does not support replacing"):
            client.load(ROWS, "t", replace=True)


def test_a_sink_that_starts_again_does_not_get_only_the_rest():
    def store(load):
        next(iter(load))
        list(load)

    with hr.Server(store, ANY_PORT) as server, pytest.raises(hr.FailedError, match="only once"):
        hr.load([ROWS, ROWS], "t", server=server.address)


def test_two_readers_that_start_before_the_first_row_do_not_share_the_rows():
    refused = threading.Event()
    counts = []

    def count(load):
        try:
            counts.append(sum(batch.num_rows for batch in load))
        except hr.FailedError:
            refused.set()

    def store(load):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(count, [load, load]))

    with hr.Server(store, ANY_PORT) as server, hr.Client(server.address) as client:
        with client.stream("t", ROWS.schema) as stream:
            assert refused.wait(30)
            stream.append(ROWS)
        assert counts == [ROWS.num_rows]


def test_a_sink_that_has_read_all_succeeds_whatever_it_tries_next():
    def store(load):
        list(load)
        with pytest.raises(hr.FailedError, match="only once"):
            list(load)

    with hr.Server(store, ANY_PORT) as server:
        assert hr.load(ROWS, "t", server=server.address).rows == ROWS.num_rows


def test_a_sink_may_call_a_load_a_duplicate_without_reading_it():
    with hr.Server(lambda load: hr.Receipt(label=load.label, rows=7, duplicate=True), ANY_PORT) as server:
        receipt = hr.load([ROWS] * 10, "t", server=server.address)
    assert (receipt.rows, receipt.duplicate) == (7, True)


def test_a_sink_learns_of_an_abort_while_it_reads():
    reading, seen = threading.Event(), []

    def store(load):
        try:
            for _ in load:
                reading.set()
        except hr.FailedError as error:
            seen.append(str(error))
            reading.set()

    with hr.Server(store, ANY_PORT) as server, hr.Client(server.address) as client:
        stream = client.stream("t", ROWS.schema)
        stream.append(ROWS[:1])
        assert reading.wait(60)
        reading.clear()
        stream.abort()
        assert reading.wait(60)
    assert "aborted" in seen[0]


class Remembering(hr.Sink):
    can_replace = True

    def __init__(self):
        self.loads, self.labels, self.positions = [], {}, {}

    def receive(self, load):
        self.loads.append((load.replace, load.metadata, pa.table(load).to_pydict()))
        receipt = hr.Receipt(rows=load.rows, snapshot=len(self.loads), metadata={"from": "sink"})
        self.labels[load.label] = hr.LoadState(phase="visible", receipt=receipt, fingerprint=load.fingerprint)
        if load.position:
            self.positions[load.position.name] = load.position.value
        return receipt

    def describe(self, table):
        return {"t": "code VARCHAR", "new": None}[table]

    def lookup(self, table, label):
        return self.labels.get(label)

    def read_position(self, table, name):
        return self.positions.get(name)


def test_a_sink_with_columns_labels_and_positions(tmp_path):
    (path := tmp_path / "a.csv").write_text("code\n7\n")
    sink = Remembering()
    with hr.Server(sink, ANY_PORT) as server, hr.Client(server.address) as client:
        options = {"label": "l", "replace": True, "metadata": {"to": "sink"}}
        options["position"] = hr.PositionMove("p", expected=None, value="1")
        first, second = client.load(path, "t", **options), client.load(path, "t", **options)
        assert (first.snapshot, first.metadata, first.duplicate) == (1, {"from": "sink"}, False)
        assert (second.snapshot, second.rows, second.duplicate) == (1, 1, True)
        assert client.read_position("t", "p") == "1"
        client.load(path, "new")
        with pytest.raises(hr.FailedError, match="KeyError"):
            client.describe("other")
    assert sink.loads == [(True, {"to": "sink"}, {"code": ["7"]}), (False, {}, {"code": [7]})]


def test_closing_with_grace_lets_open_loads_finish(lake):
    with (
        hr.Server(lake, ANY_PORT) as server,
        hr.Client(server.address) as client,
        ThreadPoolExecutor() as pool,
    ):
        with client.stream("t", ROWS.schema) as stream:
            closed = pool.submit(server.close, 60)
            stream.append(ROWS)
        closed.result()
        server.serve_forever()
    assert lake.count("t") == ROWS.num_rows


def test_tls_and_tokens(lake, tmp_path):
    command = """openssl req -x509 -newkey ed25519 -nodes -subj /CN=server -keyout key -out pem
                 -addext subjectAltName=IP:127.0.0.1"""
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    own = hr.ServerTls(certificate_file=tmp_path / "pem", key_file=tmp_path / "key")
    with hr.Server(lake, ANY_PORT, tokens={"ann": "secret"}, tls=own) as server:
        where = {"server": server.address, "tls": hr.ClientTls(ca_file=tmp_path / "pem")}
        with pytest.raises(hr.AccessError, match="token"):
            hr.load(ROWS, "t", token="wrong", **where)
        assert hr.load(ROWS, "t", token="secret", **where).rows == ROWS.num_rows


def test_a_sink_is_told_the_user_and_the_peer():
    seen = []

    def receive(load):
        seen.append((load.user, load.peer_address.split(":")[0], sum(batch.num_rows for batch in load)))

    with hr.Server(receive, ANY_PORT, tokens={"ann": "a", "bob": "b"}) as server:
        hr.load(ROWS, "t", server=server.address, token="b")
    assert seen == [("bob", "127.0.0.1", ROWS.num_rows)]


def test_an_address_without_a_server():
    with pytest.raises(hr.UnavailableError, match="127.0.0.1"):
        hr.Client(f"127.0.0.1:{loopback.free_port()}")


def test_the_class_of_a_sink_is_not_taken_for_a_function():
    with pytest.raises(TypeError, match=r"Remembering\(\)"):
        hr.Server(Remembering, ANY_PORT)
