"""Whatever fails, a load is in its table once or not at all, and each side learns why."""

import functools
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import duckdb
import headrace as hr
import pytest
from scenes import wait_until

PATIENCE = 120  # Seconds. Only so that a hang fails its test.
NUMBERS = "CREATE TABLE numbers AS SELECT i, 'row ' || i AS text FROM range(1000000) AS r(i)"
# It calls `midway` once, when most rows have been sent.
WITH_MIDWAY = "FROM numbers WHERE CASE WHEN i = 900000 THEN midway(i) ELSE true END"
IN_PLACE = "SELECT count(*), count(*) FILTER (i != rowid) FROM t"


def define_midway(action, connection):
    connection.create_function("midway", lambda _: action() or True, ["BIGINT"], "BOOLEAN", side_effects=True)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Watcher:
    """A server whose sink reads a batch, waits to be told, and reads on to find out how the load ends."""

    def __init__(self):
        self.has_rows, self.may_go_on, self.has_ended = (threading.Event() for _ in range(3))
        self.server = hr.Server(self.receive, "127.0.0.1:0", memory=8 << 20)
        self.address = self.server.address

    def receive(self, load):
        try:
            for _ in load:
                self.has_rows.set()
                assert self.may_go_on.wait(PATIENCE)
            self.cause = "committed"
        except Exception as error:
            self.cause = str(error)
            raise
        finally:
            self.has_ended.set()

    def end(self):
        self.may_go_on.set()
        assert self.has_ended.wait(PATIENCE)
        return self.cause


@pytest.fixture
def watcher():
    made = Watcher()
    with made.server:
        yield made
        made.may_go_on.set()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("i BIGINT PRIMARY KEY, text VARCHAR", "(?i)duplicate key"),
        ("i BIGINT CHECK (i != 876543), text VARCHAR", "CHECK constraint failed"),
        ("i BIGINT, text VARCHAR, more DATE NOT NULL", "NOT NULL constraint failed"),
        ("i BIGINT", 'the table has no column "text"'),
    ],
)
def test_a_broken_constraint_reaches_the_sender_and_leaves_neither_rows_nor_label(
    sender, receiver, table, message
):
    receiver.run(f"CREATE TABLE t ({table})")
    query = "FROM numbers UNION ALL FROM numbers WHERE i = 5"
    with pytest.raises(duckdb.InvalidInputException, match=message):
        sender.copy(query, receiver, options=", LABEL 'one'")
    assert receiver.value("SELECT count(*) FROM t") == 0
    receiver.run("DROP TABLE t")
    assert sender.copy(query, receiver, options=", LABEL 'one'") == 1000001


def test_a_failed_query_gives_the_receiver_its_true_cause(sender, watcher):
    watcher.may_go_on.set()
    define_midway(lambda: not watcher.has_rows.wait(PATIENCE), sender.connection)
    query = WITH_MIDWAY.replace("midway(i)", "error('a bad ' || text || ' ' || midway(i))")
    with pytest.raises(duckdb.InvalidInputException, match="a bad row 900000"):
        sender.copy(query, watcher)
    assert "a bad row 900000" in watcher.end()


def test_parked_tasks_hold_no_thread_and_an_interrupt_ends_them(sender, watcher):
    sender.run("SET threads = 2")
    with ThreadPoolExecutor() as pool, sender.connection.cursor() as other:
        copying = pool.submit(sender.copy, "FROM numbers", watcher, options=", MEMORY '1MB'")
        assert watcher.has_rows.wait(PATIENCE)
        # This waits for DuckDB's background thread, and so would hang if a task of the copy held it.
        other.execute("SET threads = 1; SET threads = 3")
        assert not copying.done()
        sender.connection.interrupt()
        with pytest.raises(duckdb.InterruptException):
            copying.result(PATIENCE)
    assert "Interrupted" in watcher.end()


@pytest.mark.parametrize("run", ["execute", "sql"])
@pytest.mark.parametrize("before", ["", "kept = connection.sql('FROM numbers'); kept.fetchone()"])
def test_ctrl_c_in_python_aborts_the_load_at_once(watcher, before, run):
    program = f"""import duckdb_peer, sys
connection = duckdb_peer.connect(threads=8)
connection.execute("{NUMBERS}")
{before}
try:
    connection.{run}("COPY numbers TO 'headrace://{watcher.address}/t' (FORMAT headrace, MEMORY '1MB')")
except (KeyboardInterrupt, RuntimeError):
    print("interrupted", flush=True)
    sys.stdin.read()  # As at a prompt.
"""
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "env": os.environ | {"PYTHONPATH": ":".join(sys.path)},
    }
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as python:
        assert watcher.has_rows.wait(PATIENCE)
        python.send_signal(signal.SIGINT)
        assert python.stdout.readline() == b"interrupted\n"
        assert "the query was interrupted" in watcher.end()
    assert python.returncode == 0


def test_a_killed_sender_leaves_nothing_and_its_retry_loads_once(headrace, sender, receiver, peer):
    statement = sender.statement(WITH_MIDWAY, receiver, options=", LABEL 'night'")
    killed = peer(":memory:")
    killed.run(NUMBERS)
    killed.run(functools.partial(define_midway, die))
    with pytest.raises(EOFError):
        killed.run(statement)
    assert receiver.tables() == []

    # A retry is refused until the server has read to the end of the dead sender's connections.
    wait_until(
        lambda: "its client to connect again" in headrace.run("loads", "--server", receiver.address).stdout
    )
    define_midway(lambda: None, sender.connection)
    assert [sender.value(statement), sender.value(statement)] == [1000000, 0]
    assert receiver.run(IN_PLACE) == [(1000000, 0)]


def test_a_killed_receiver_keeps_only_what_had_committed_and_its_labels(sender, peer, tmp_path):
    receivers = [peer(tmp_path / "shop.duckdb")]
    server = SimpleNamespace(address=receivers[0].run("CALL headrace_serve('127.0.0.1:0')")[0][0])

    def restart():
        receivers[-1].kill()
        receivers.append(peer(tmp_path / "shop.duckdb"))
        receivers[-1].run(f"CALL headrace_serve('{server.address}')")

    # The first try must have begun before it is cut off.
    def restart_once():
        if len(receivers) == 1:
            with hr.Client(server.address) as client:
                while client.lookup("t", "night").phase != "running":
                    pass
            restart()

    define_midway(restart_once, sender.connection)
    with pytest.raises(duckdb.IOException, match="the server has lost the load"):
        sender.copy(WITH_MIDWAY, server, options=", LABEL 'night'")
    assert ("t",) not in receivers[-1].run("SHOW TABLES")
    assert sender.copy(WITH_MIDWAY, server, options=", LABEL 'night'") == 1000000
    restart()
    assert sender.copy(WITH_MIDWAY, server, options=", LABEL 'night'") == 0
    assert receivers[-1].run(IN_PLACE) == [(1000000, 0)]


@pytest.mark.parametrize("into", ["duckdb", "lake"])
def test_a_label_that_comes_again_with_other_rows_is_an_error(sender, receiver, headrace, into):
    server = receiver if into == "duckdb" else headrace.serve()
    options = ", LABEL 'it''s 100%\\ ü'"
    assert sender.copy("FROM numbers WHERE i < 5000", server, options=options) == 5000
    assert sender.copy("FROM numbers WHERE i < 5000 ORDER BY i DESC", server, "T", options) == 0
    for other, more in [
        ("FROM numbers WHERE i BETWEEN 1 AND 5000", ""),
        ("FROM numbers WHERE false", ""),
        ("SELECT i AS text, text AS i FROM numbers WHERE numbers.i < 5000", ""),
        ("FROM numbers WHERE i < 5000", ", REPLACE"),
    ]:
        with pytest.raises(duckdb.InvalidInputException, match="5000 rows that are not this query's"):
            sender.copy(other, server, options=options + more)


def test_a_replacing_query_without_rows_is_refused_unless_that_is_meant(sender, receiver):
    sender.copy("SELECT 1 AS n", receiver)
    with pytest.raises(duckdb.InvalidInputException, match="add ALLOW_EMPTY"):
        sender.copy("SELECT 2 AS n WHERE false", receiver, options=", REPLACE")
    assert receiver.run("FROM t") == [(1,)]
    sender.copy("SELECT 2 AS n WHERE false", receiver, options=", REPLACE, ALLOW_EMPTY")
    assert receiver.run("FROM t") == []


def test_a_stop_lets_an_open_load_finish_within_its_grace_and_fails_it_after(sender, duck):
    receiver = duck()
    with ThreadPoolExecutor() as pool:
        for grace, rows in (("0 seconds", None), ("2 minutes", 2)):
            receiver.serve()
            with hr.Client(receiver.address) as client:
                stream = client.stream("t", sender.connection.sql("SELECT 1 AS n").to_arrow_table().schema)
                stream.append(sender.connection.sql("SELECT 1 AS n UNION ALL SELECT 2").to_arrow_table())
                stopping = pool.submit(receiver.run, f"CALL headrace_stop(grace := INTERVAL '{grace}')")
                if rows is None:
                    stopping.result(PATIENCE)
                    with pytest.raises(hr.Error):
                        stream.commit()
                    assert receiver.tables() == []
                else:
                    assert stream.commit().rows == rows
                    stopping.result(PATIENCE)
    assert receiver.run("FROM t") == [(1,), (2,)]
