"""`headrace loads`: what a server is doing, and what has failed there."""

import json
import threading

import headrace as hr
import pyarrow as pa
import pytest

ROWS = pa.table({"n": [1, 2, 3]})


def loads(headrace, server, *fields, token=None):
    access = ("--token-file", headrace.write("token", token)) if token else ()
    lines = headrace.run("loads", "--server", server.address, "--json", *access).stdout.splitlines()
    return [tuple(json.loads(line)[field] for field in fields) for line in lines]


def until_listed(headrace, server, wanted, *fields):
    for _ in range(500):
        if (found := loads(headrace, server, *fields)) == wanted:
            return
    assert found == wanted


def test_a_stream_shows_its_progress_and_what_it_waits_for(headrace):
    server = headrace.serve()
    assert headrace.run("loads", "--server", server.address).stdout == "no load is running\n"
    fields = ("state", "table", "label", "source", "rows", "waiting_for")
    with hr.Client(server.address) as client:
        with client.stream("t", ROWS.schema, order="parallel", label="x", source="a job") as stream:
            assert loads(headrace, server, *fields) == [
                ("running", "t", "x", "a job", 0, "rows from its client")
            ]
            with stream.producer() as producer, producer.batch(1):
                producer.append(ROWS)
            until_listed(
                headrace, server, [("running", "t", "x", "a job", 3, "batch 0 from its client")], *fields
            )
            assert "batch 0 from its client" in headrace.run("loads", "--server", server.address).stdout
        assert loads(headrace, server, *fields) == []


def test_a_load_shows_that_it_waits_for_a_slow_sink(headrace):
    may_go_on = threading.Event()

    def store(load):
        may_go_on.wait()
        pa.table(load)

    with hr.Server(store, "127.0.0.1:0") as server, hr.Client(server.address) as client:
        try:
            for _ in range(3):
                client.load_small(ROWS, "t", merge="async")
            assert loads(headrace, server, "table", "loads", "waiting_for") == [("t", 3, "a merged commit")]
        finally:
            may_go_on.set()


def test_the_last_hundred_failures_are_listed_with_their_causes(headrace):
    server = headrace.serve()
    with hr.Client(server.address) as client:
        client.load(ROWS, "t")
        for number in [*range(120), 119]:
            with pytest.raises(hr.RefusedError):
                client.load_small(pa.table({"n": [f"bad {number}"]}), "t", label=str(number))
    failures = loads(headrace, server, "state", "label", "cause")
    assert [label for _, label, _ in failures] == [str(number) for number in range(20, 120)]
    assert failures[-1][0] == "failed" and '"bad 119"' in failures[-1][2]


def test_only_a_user_who_may_do_everything_on_a_table_sees_the_loads_of_others(headrace):
    users = "ann:a\nbob:b\nroot:r\nallow ann create on t\nallow bob create on t\n"
    server = headrace.serve("--auth-file", headrace.write("users", users))
    with hr.Client(server.address, token="a") as ann, ann.stream("t", ROWS.schema):
        with pytest.raises(hr.AccessError):
            ann.load_small(ROWS, "other")
        both = [("running", "t", "ann"), ("failed", "other", "ann")]
        for token, wanted in [("a", both), ("r", both), ("b", [])]:
            assert loads(headrace, server, "state", "table", "user", token=token) == wanted
