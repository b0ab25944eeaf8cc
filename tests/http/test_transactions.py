"""One transaction over several requests."""

import headrace as hr
import pyarrow as pa
import pytest


def statuses(http, label, *verbs):
    return [http.transact(verb, label, "9\tlate" if verb == "load" else None)["Status"] for verb in verbs]


def test_loads_become_visible_together_and_in_order(http, headrace):
    begun = http.transact("begin", "a")
    assert (begun["Status"], http.state("a")) == ("OK", "PREPARE")
    large = "".join(f"{i}\tx\n" for i in range(1, 80_000))
    for body, headers in (("0\tx", {}), (large, {}), ('{"name": "x", "id": 80000}', {"format": "json"})):
        reply = http.transact("load", "a", body, **headers)
        assert (reply["Status"], reply["TxnId"]) == ("OK", begun["TxnId"]), reply
    again = http.transact("begin", "a")
    assert (again["Status"], again["ExistingJobStatus"]) == ("LABEL_ALREADY_EXISTS", "RUNNING")
    assert headrace.rows() == []
    reply = http.transact("commit", "a")
    assert (reply["Status"], reply["NumberLoadedRows"], http.state("a")) == ("OK", 80_001, "VISIBLE")
    assert statuses(http, "a", "commit", "rollback", "load", "begin") == [
        "OK",
        "FAILED",
        "FAILED",
        "LABEL_ALREADY_EXISTS",
    ]
    assert headrace.rows() == [[str(i), "x"] for i in range(80_001)]


def test_only_a_prepared_transaction_outlives_the_server(http, headrace):
    for label in ("kept", "dropped", "open"):
        http.transact("begin", label)
        http.transact("load", label, f"1\t{label}")
    for label in ("kept", "dropped"):
        assert statuses(http, label, "prepare", "prepare", "load") == ["OK", "OK", "FAILED"]
    http.kill()
    http.start()
    assert [http.state(label) for label in ("kept", "open")] == ["PREPARED", "UNKNOWN"]
    assert http.put("1\tx", label="kept")["ExistingJobStatus"] == "PRECOMMITTED"
    assert headrace.rows() == []
    assert statuses(http, "kept", "commit", "commit") == ["OK", "OK"]
    assert statuses(http, "dropped", "rollback", "rollback", "commit") == ["OK", "OK", "FAILED"]
    assert "does not exist" in http.transact("commit", "open")["Message"]
    assert (http.state("dropped"), headrace.rows()) == ("ABORTED", [["1", "kept"]])


def test_a_failed_load_aborts_its_transaction(http, headrace):
    http.create(table="u")
    faults = [
        ("x\ty", {}, "is not a BIGINT"),
        ("1", {"columns": "id"}, "same columns"),
        ("1\ty", {"table": "u"}, "no other"),
        ("1\ty", {"where": "id >"}, '"where"'),
    ]
    for body, headers, cause in faults:
        assert statuses(http, "a", "begin", "load") == ["OK", "OK"]
        assert cause in http.transact("load", "a", body, **headers)["Message"]
        reply = http.transact("commit", "a")
        assert reply["Status"] == "FAILED" and cause in reply["Message"]
    assert statuses(http, "a", "begin", "load", "rollback", "begin", "commit") == ["OK"] * 5
    assert (http.state("a"), headrace.rows()) == ("VISIBLE", [])


def test_so_does_a_load_that_never_gets_its_turn(http, headrace):
    http.transact("begin", "a")
    head = (
        "label: a\r\ndb: main\r\ntable: t\r\nContent-Length: 3\r\nExpect: 100-continue\r\nConnection: close"
    )
    slow = http.connect(f"PUT /api/transaction/load HTTP/1.1\r\n{head}\r\n\r\n".encode())
    assert slow.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    assert http.transact("load", "a", "2\ty", timeout=1)["Status"] == "FAILED"
    slow.sendall(b"1\tx")
    assert http.last_reply(slow)[1]["Status"] == "OK"
    assert (statuses(http, "a", "commit"), headrace.rows()) == (["FAILED"], [])


def test_transactions_end_at_their_timeouts(http, headrace):
    for header in ("timeout", "idle_transaction_timeout", "prepared_timeout"):
        http.transact("begin", header, **{header: 1})
        http.transact("load", header, "1\tx")
    assert statuses(http, "prepared_timeout", "prepare") == ["OK"]
    for header in ("timeout", "idle_transaction_timeout"):
        http.await_state(header, "ABORTED")
        assert f'"{header}"' in http.transact("commit", header)["Message"]
    http.await_state("prepared_timeout", "UNKNOWN")
    assert statuses(http, "prepared_timeout", "commit") == ["FAILED"]
    assert (http.metric("http_open_transactions"), headrace.rows()) == (0, [])


def test_a_missing_header_or_table_is_named(http):
    assert '"db"' in http.send("POST", "/api/transaction/begin", None, {"table": "t"})["Message"]
    assert '"table"' in http.send("POST", "/api/transaction/begin", None, {"db": "main"})["Message"]
    assert '"label"' in http.send("POST", "/api/transaction/commit", None, {"db": "main"})["Message"]
    assert '"none"' in http.transact("begin", "a", table="none")["Message"]


def test_nothing_that_a_request_brings_is_dropped_without_a_word(http, headrace):
    assert "takes no body" in http.transact("begin", "a", "1\tx")["Message"]
    http.transact("begin", "a", columns="name, id")
    assert http.transact("load", "a", "1\t2", columns="name, id")["Status"] == "OK"
    assert "takes no body" in http.transact("commit", "a", "3\t4")["Message"]
    assert '"columns" was given to begin' in http.transact("load", "a", "5\t6")["Message"]
    assert (statuses(http, "a", "commit"), headrace.rows()) == (["FAILED"], [])
    assert "skips its own rows" in http.fails("a\nb\n1\tx", format="csv_with_names", skip_header=2)


@pytest.mark.parametrize("restart", [False, True])
def test_a_commit_is_not_for_another_table_that_has_the_same_label(http, headrace, restart):
    assert statuses(http, "day", "begin", "load", "prepare") == ["OK"] * 3
    with hr.Client(http.process.address) as client:
        with client.stream("u", "n BIGINT", label="day") as stream:
            stream.prepare()
        client.load(pa.table({"n": [1]}), "v", label="day")
    headers = {"db": "main", "label": "day"}
    if restart:
        http.kill()
        http.start()
        headers["table"] = "t"
    assert http.session.post(http.url + "/api/transaction/commit", headers=headers).json()["Status"] == "OK"
    assert headrace.rows() == [["9", "late"]]
    assert headrace.run("status", "--label", "day", "--table", "u", "--lake", "lake").stdout.startswith(
        "prepared"
    )


def test_nor_for_the_open_transaction_of_another_table(http, headrace):
    assert statuses(http, "day", "begin", "load") == ["OK"] * 2
    with hr.Client(http.process.address) as client:
        with client.stream("u", "n BIGINT", label="day") as stream:
            stream.prepare()
        assert http.transact("commit", "day", table="u")["Status"] == "OK"
        assert (client.lookup("u", "day").phase, headrace.rows()) == ("visible", [])
    assert (statuses(http, "day", "commit"), headrace.rows()) == (["OK"], [["9", "late"]])
