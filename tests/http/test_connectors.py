"""The requests that connectors send, in their order, with the checks that they make of the answers."""

import gzip
import json
import re
import signal

import pyarrow as pa
import pytest

LAKE = ("--lake", "lake")
# What Doris's connectors look for in messages.
LABEL_EXISTS = re.compile(r"Label \[(.*)\] has already been used, relate to txn \[(\d+)\]")
COMMITTED = re.compile(r"transaction \[\d+\] is already (COMMITTED|VISIBLE), not pre-committed\.")
GONE = re.compile(r"transaction \[\d+\] (is already|not found)")
# What their Flink connector adds for any table, when it writes JSON.
FLINK = {
    "Expect": "100-continue",
    "two_phase_commit": "true",
    "hidden_columns": "__DORIS_DELETE_SIGN__",
    "format": "json",
    "read_json_by_line": "true",
}


def create_keyed(headrace, table="t"):
    headrace.run("table", "create", table, *LAKE, "--columns", "id BIGINT, name VARCHAR", "--key", "id")


@pytest.fixture
def keyed(unstarted, headrace):
    create_keyed(headrace)
    return unstarted.start()


@pytest.fixture
def other(headrace, unstarted):
    """A second server on the same lake, not yet started."""
    http = type(unstarted)(headrace)
    yield http
    http.session.close()


def change(key, name):
    return json.dumps({"id": key, "name": name, "__DORIS_DELETE_SIGN__": "0" if name else "1"})


def finish(http, operation, **name):
    reply = http.send("PUT", "/api/main/_stream_load_2pc", b"", {"txn_operation": operation} | name)
    assert all(isinstance(value, str) for value in reply.values())
    return reply["status"], reply["msg"]


def open_stream(http, label, **headers):
    """Leaves a request open, past the size at which the server takes its label."""
    head = {"Transfer-Encoding": "chunked", "Connection": "close", "label": label} | headers
    lines = "".join(f"{name}: {value}\r\n" for name, value in head.items())
    rows = b"1\topen\n" * 2000
    peer = http.connect(
        f"PUT /api/main/t/_stream_load HTTP/1.1\r\n{lines}\r\n{len(rows):x}\r\n".encode() + rows + b"\r\n"
    )
    http.await_state(label, "PREPARE")
    return peer


def abort_lingering(http, checkpoint):
    """As Flink's writer starts: tries each label from the checkpoint on with no rows, until one is free."""
    while True:
        label = f"job_0_{checkpoint}"
        reply = http.put(b"", label=label, **FLINK)
        assert reply["TwoPhaseCommit"] == "true"
        if reply["Status"] != "Label Already Exists":
            assert finish(http, "abort", txn_id=reply["TxnId"])[0] == "Success"
            return checkpoint
        assert reply["ExistingJobStatus"] != "FINISHED"
        named, number = LABEL_EXISTS.search(reply["Message"]).groups()
        assert (named, finish(http, "abort", txn_id=number)[0]) == (label, "Success")
        checkpoint += 1


@pytest.mark.catalogs("sqlite", "postgres")
def test_flink_restores_a_checkpoint_after_both_sides_restart(keyed, headrace):
    assert abort_lingering(keyed, 1) == 1
    bodies = [change(1, "a") + "\n" + change(2, "b"), change(1, None), change(3, "lost")]
    numbers = [
        keyed.load(iter([body.encode()]), label=f"job_0_{checkpoint}", **FLINK)["TxnId"]
        for checkpoint, body in enumerate(bodies, 1)
    ]
    assert headrace.rows() == []
    assert finish(keyed, "commit", txn_id=numbers[0])[0] == "Success"
    keyed.kill()
    keyed.start()

    # Checkpoint 2 had completed, and so its state names the first two loads.
    status, message = finish(keyed, "commit", txn_id=numbers[0])
    assert status == "Fail" and COMMITTED.search(message)
    assert finish(keyed, "commit", txn_id=numbers[1])[0] == "Success"
    assert abort_lingering(keyed, 3) == 4
    again = keyed.load(change(3, "c"), label="job_0_3", **FLINK)["TxnId"]

    # The number of the aborted load never stands for the next one with its label.
    for operation in ("commit", "abort"):
        status, message = finish(keyed, operation, txn_id=numbers[2])
        assert status == "Fail" and GONE.search(message) and not COMMITTED.search(message)
    assert finish(keyed, "commit", txn_id=again)[0] == "Success"
    assert sorted(headrace.rows()) == [["2", "b"], ["3", "c"]]
    assert keyed.put(b"", label="job_0_1", **FLINK)["ExistingJobStatus"] == "FINISHED"
    assert COMMITTED.search(finish(keyed, "abort", label="job_0_1")[1])


def test_flink_aborts_a_load_that_its_last_run_left_open(keyed, headrace):
    peer = open_stream(keyed, "job_0_1", two_phase_commit="true")
    assert abort_lingering(keyed, 1) == 2
    assert "aborted" in keyed.last_reply(peer)[1]["Message"]

    peer = open_stream(keyed, "job_0_1", two_phase_commit="true")
    assert finish(keyed, "commit", label="job_0_1")[0] == "Fail"
    assert finish(keyed, "abort", label="job_0_1")[0] == "Success"
    assert (keyed.last_reply(peer)[1]["Status"], headrace.rows()) == ("Fail", [])


def test_flink_loads_a_table_without_a_key_but_no_delete_becomes_a_row(http, headrace):
    finish(http, "commit", txn_id=http.load('{"id": 1, "name": "a"}', **FLINK)["TxnId"])
    assert "primary key" in http.fails(change(1, None), **FLINK)
    assert "3 fields" in http.fails("1\ta\t1", **FLINK | {"format": "csv"})
    assert headrace.rows() == [["1", "a"]]


def test_kafka_connect_commits_its_compressed_buffers_in_order(http, headrace):
    headers = {"Expect": "100-continue", "Content-Encoding": "gzip", "compress_type": "gz", "format": "json"}
    numbers = []
    for offset in range(3):
        body = iter([gzip.compress(json.dumps({"id": offset}).encode())])
        reply = http.load(body, label=f"topic__KC_0__KC_t__KC_{offset}", two_phase_commit="true", **headers)
        numbers.append(reply["TxnId"])
    assert [finish(http, "commit", txn_id=number)[0] for number in numbers] == ["Success"] * 3
    assert [row[0] for row in headrace.rows()] == ["0", "1", "2"]


def test_a_load_prepared_on_one_server_commits_on_another(http, other, headrace):
    number = http.load("1\ta", two_phase_commit="true")["TxnId"]
    assert finish(other.start(), "commit", txn_id=number)[0] == "Success"
    assert COMMITTED.search(finish(http, "commit", txn_id=number)[1])
    assert headrace.rows() == [["1", "a"]]


def test_wrong_requests_to_finish_change_nothing(http, headrace):
    number = http.load("1\ta", two_phase_commit="true", label="a")["TxnId"]
    assert "txn_operation" in finish(http, "prepare", txn_id=number)[1]
    assert "txn_id" in finish(http, "commit")[1] and "txn_id" in finish(http, "commit", txn_id="x")[1]
    assert all(GONE.search(finish(http, "commit", txn_id=other)[1]) for other in (0, number + 2))
    assert (http.state("a"), headrace.rows()) == ("PREPARED", [])
    assert http.put("x\ta", two_phase_commit="true", timeout="soon")["TwoPhaseCommit"] == "true"


def test_what_connectors_ask_before_they_load(keyed):
    keyed.create("price DECIMAL(9, 2)", table="plain")
    schema = keyed.get("/api/main/t/_schema").json()
    assert (schema["code"], schema["data"]["status"], schema["data"]["keysType"]) == (0, 200, "UNIQUE_KEYS")
    assert [(c["name"], c["type"]) for c in schema["data"]["properties"]] == [
        ("id", "BIGINT"),
        ("name", "STRING"),
    ]
    plain = keyed.get("/api/main/plain/_schema").json()["data"]
    assert (plain["keysType"], plain["properties"][0]["scale"]) == ("DUP_KEYS", 2)
    assert keyed.get("/api/main/missing/_schema").status_code == 404

    (backend,) = keyed.get("/api/backends?is_alive=true").json()["data"]["backends"]
    assert (f"{backend['ip']}:{backend['http_port']}", backend["is_alive"]) == (keyed.address, True)
    nodes = keyed.get("/api/main/t/_stream_load_meta?type=nodes").json()
    assert (nodes["status"], nodes["nodes"]["http"]) == ("OK", keyed.address)
    assert keyed.get("/").status_code < 500  # How they tell that a host is up.


def multi(http, verb, label):
    headers = {"label": label, "db": "main", "transaction_type": "multi", "timeout": 600}
    return http.send("POST", f"/api/transaction/{verb}", None, headers)


@pytest.mark.parametrize("prepares", [False, True])
def test_starrocks_commits_several_tables_together(http, headrace, prepares):
    create_keyed(headrace, "k")
    assert multi(http, "begin", "a")["Status"] == "OK"
    large = "".join(f"{i}\tx\n" for i in range(100_000))
    for table, body in (("t", large), ("k", "1\told"), ("t", "100000\tx"), ("k", "1\tnew")):
        assert http.transact("load", "a", body, table=table)["Status"] == "OK"
    if prepares:
        assert multi(http, "prepare", "a")["Status"] == "OK"
        http.kill()
        assert http.start().state("a") == "PREPARED"
    assert (headrace.rows(), headrace.rows("k")) == ([], [])
    assert [multi(http, "commit", "a")["NumberLoadedRows"] for _ in range(2)] == [100_003] * 2
    assert (headrace.rows(), headrace.rows("k")) == ([[str(i), "x"] for i in range(100_001)], [["1", "new"]])


def test_a_transaction_over_several_tables_ends_as_a_whole(http, headrace):
    create_keyed(headrace, "k")
    assert multi(http, "begin", "a")["Status"] == "OK"
    assert "no load" in multi(http, "commit", "a")["Message"]
    for table, body, cause in (("missing", "1\tx", "missing"), ("k", "x\tx", "BIGINT")):
        assert multi(http, "begin", "a")["Status"] == http.transact("load", "a", "1\tx")["Status"] == "OK"
        assert cause in http.transact("load", "a", body, table=table)["Message"]
        assert (multi(http, "commit", "a")["Status"], http.state("a")) == ("FAILED", "ABORTED")
    assert multi(http, "begin", "a")["Status"] == multi(http, "rollback", "a")["Status"] == "OK"
    assert (http.state("a"), headrace.rows()) == ("ABORTED", [])


@pytest.mark.catalogs("sqlite", "postgres")
def test_each_request_of_a_transaction_may_reach_another_server(http, other, headrace):
    other.start()
    assert http.transact("begin", "a")["Status"] == "OK"
    assert (other.state("a"), other.transact("begin", "a")["Status"]) == ("PREPARE", "LABEL_ALREADY_EXISTS")
    for number, server in enumerate((other, http, other)):
        assert server.transact("load", "a", f"{number}\tx")["Status"] == "OK"
    assert other.transact("prepare", "a")["Status"] == "OK"
    http.kill()
    assert other.transact("commit", "a")["Status"] == "OK"
    assert headrace.rows() == [[str(number), "x"] for number in range(3)]


def test_a_server_that_was_frozen_takes_no_rows_for_a_transaction_begun_anew(unstarted, other, headrace):
    unstarted.create()
    http = unstarted.start("--lease", "1s")
    other.start("--lease", "1s")
    http.transact("begin", "a")
    http.transact("load", "a", "1\tstale")
    http.process.send_signal(signal.SIGSTOP)
    other.until(lambda: other.transact("begin", "a")["Status"] == "OK")
    http.process.send_signal(signal.SIGCONT)
    http.session.close()
    http.until(lambda: http.get("/health").status_code == 200)
    assert "lost the transaction" in http.transact("load", "a", "2\tstray")["Message"]
    assert [
        http.transact(verb, "a", body)["Status"] for verb, body in (("load", "3\tx"), ("commit", None))
    ] == ["OK"] * 2
    assert headrace.rows() == [["3", "x"]]


def test_starrocks_names_compressed_csv_by_its_compression(http, headrace):
    http.load(pa.compress(b"1\tx\n", "lz4", asbytes=True), format="lz4")
    assert headrace.rows() == [["1", "x"]]


def test_starrocks_cancels_by_label(http, headrace):
    def cancel(label):
        return http.send("POST", f"/api/main/t/_cancel?label={label}", None, {})["status"]

    http.transact("begin", "open")
    peer = open_stream(http, "running")
    http.load("1\tx", label="done")
    assert [cancel(label) for label in ("open", "running", "done", "unknown")] == [
        "OK",
        "OK",
        "FAILED",
        "FAILED",
    ]
    assert (http.state("open"), http.last_reply(peer)[1]["Status"]) == ("ABORTED", "Fail")
    assert headrace.rows() == [["1", "x"]]


def test_vector_is_told_why_its_times_do_not_fit(unstarted, headrace):
    unstarted.create("timestamp TIMESTAMPTZ, message VARCHAR")
    http = unstarted.start()
    assert http.get("/api/bootstrap").json()["msg"] == "success"
    event = '{"message":"hello","timestamp":"2024-05-06T07:08:09.123456789Z"}'
    headers = {"format": "json", "read_json_by_line": "true", "User-Agent": "Vector/0.50.0"}
    assert "time_precision" in http.fails(event, label="vector_main_t_1", **headers)
    headrace.run("table", "alter", "t", *LAKE, "--set", "time_precision=truncate")
    http.load(event, label="vector_main_t_1", **headers)
    assert headrace.rows() == [["2024-05-06 07:08:09.123456+00", "hello"]]


def test_vector_is_not_made_to_repeat_a_load_that_has_committed(keyed, headrace):
    (headrace.folder / "lake/data/main").write_text("where the table's folder should be")
    body = "".join(f"{i}\ta\n" for i in range(600))
    reply = keyed.put(body, label="late", timeout=2, **{"User-Agent": "Vector/0.50.0"})
    assert (reply["Status"], reply["Visible"], keyed.state("late")) == ("Success", False, "COMMITTED")
