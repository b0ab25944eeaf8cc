"""Options, secrets, and starting and stopping a server."""

import os
import subprocess
import sys
from types import SimpleNamespace

import duckdb
import pytest
from manual import PAGES


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("out.csv", "", "such as 'headrace://HOST:PORT/TABLE'"),
        ("headrace://127.0.0.1:1", "", "such as 'headrace://HOST:PORT/TABLE'"),
        ("headrace://127.0.0.1/t", "", "write HOST:PORT"),
        ("headrace://ann:hidden@127.0.0.1:1/t", "", "CREATE SECRET"),
        ("headrace://127.0.0.1:1/t", ", LABLE 'x'", "LABLE is none of ALLOW_EMPTY, COMPRESSION"),
        ("headrace://127.0.0.1:1/t", ", LABEL ''", "LABEL must not be empty"),
        ("headrace://127.0.0.1:1/t", ", ON_NEW_COLUMN 'yes'", "one of add, fail, ignore"),
        ("headrace://unix:/no/such/socket/t", "", "unix:/no/such/socket"),
    ],
)
def test_a_wrong_statement_says_what_to_write(duck, target, options, message):
    with pytest.raises(duckdb.Error, match=message) as raised:
        duck().run(f"COPY (SELECT 1) TO '{target}' (FORMAT headrace{options})")
    assert "hidden" not in str(raised.value)


def test_a_prepared_copy_runs_each_time_and_explain_sends_nothing(sender, receiver):
    statement = sender.statement("FROM numbers WHERE i < $1", receiver, options=", COMPRESSION zstd")
    sender.run(f"PREPARE send AS {statement}")
    sender.run("EXPLAIN " + sender.statement("FROM numbers", receiver))
    assert [sender.value(f"EXECUTE send({rows})") for rows in (2, 3)] == [2, 3]
    assert receiver.run("SELECT i FROM t") == [(0,), (1,), (0,), (1,), (2,)]


@pytest.mark.parametrize("threads", [1, 8])
def test_no_way_to_run_a_copy_from_python_is_taken_for_an_interrupt(duck, receiver, threads):
    sender = duck(threads=threads)
    connection, statement = sender.connection, sender.statement("SELECT 1 AS n", receiver)
    ways = [
        lambda: connection.sql(statement),
        lambda: connection.execute(statement).fetch_arrow_table(),
        lambda: connection.execute(f"FROM range(9000); {statement}; SELECT 1"),
        lambda: connection.execute(f"BEGIN; {statement}; COMMIT"),
        lambda: connection.execute("EXPLAIN ANALYZE " + statement),
        lambda: connection.sql("EXPLAIN ANALYZE " + statement).fetchall(),
        lambda: connection.executemany(statement.replace("SELECT 1", "SELECT ?"), [[1]]),
        lambda: connection.cursor().execute(statement),
    ]
    for way in ways:
        way()
        connection.execute("FROM range(9000)").fetchone()
        way()
    assert receiver.value("SELECT count(*) FROM t") == 2 * len(ways)


def test_a_target_makes_no_schema_with_its_databases_name(duck, receiver):
    with pytest.raises(duckdb.Error, match="memory"):
        duck().copy("SELECT 1 AS n", receiver, "memory.t")
    assert receiver.run("FROM duckdb_schemas() WHERE schema_name = 'memory'") == []


def test_new_columns_are_refused_ignored_or_added(duck, receiver):
    sender = duck()
    sender.copy("SELECT 1 AS a", receiver)
    sender.copy("SELECT 2 AS a, 'x' AS b", receiver, options=", ON_NEW_COLUMN 'ignore'")
    with pytest.raises(duckdb.InvalidInputException, match='no column "b"'):
        sender.copy("SELECT 3 AS a, 'y' AS b", receiver)
    sender.copy("SELECT 'z' AS b, 4 AS A", receiver, options=", ON_NEW_COLUMN 'add'")
    assert receiver.run("FROM t") == [(1, None), (2, None), (4, "z")]


@pytest.mark.parametrize(
    ("query", "table", "options", "message"),
    [
        ("SELECT 1 AS a", "t", ", UPSERT", "does not support upserts"),
        ("SELECT 1 AS a, 'delete' AS __op", "t", "", "marks upserts"),
        ("SELECT 'x' AS label", "HEADRACE_SINK_LABEL", ", REPLACE", "Headrace's own"),
    ],
)
def test_what_the_server_does_not_do_is_refused_by_name(duck, receiver, query, table, options, message):
    with pytest.raises(duckdb.Error, match=message):
        duck().copy(query, receiver, table, options)


def test_a_lakes_keys_partitions_and_conditions_are_options(duck, headrace):
    sender, server = duck(), headrace.serve()
    rows = "SELECT i AS id, i % 2 AS part, {} AS version FROM range({}) AS r(i)"
    sender.copy(rows.format(1, 4), server, options=", KEY (id, part), PARTITIONED_BY 'part'")
    sender.copy(rows.format(2, 1), server, options=", KEY 'id, part'")
    sender.copy(rows.format(3, 2) + " WHERE part = 1", server, options=", REPLACE_WHERE 'part = 1'")
    assert sorted(headrace.rows()) == [["0", "0", "2"], ["1", "1", "3"], ["2", "0", "1"]]


def test_tokens_and_certificates_come_from_secrets(duck, tmp_path):
    make = """openssl req -x509 -newkey ed25519 -nodes -subj /CN=duck -keyout key.pem -out cert.pem
              -addext subjectAltName=IP:127.0.0.1"""
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    sender, receiver = duck(), duck()
    receiver.run("CREATE SECRET ann (TYPE headrace_user, TOKEN 'hidden-1')")
    receiver.serve(f", tls_cert := '{tmp_path}/cert.pem', tls_key := '{tmp_path}/key.pem'")
    secret = f"""CREATE OR REPLACE SECRET mine (
        TYPE headrace, TLS_CA '{tmp_path}/cert.pem', TOKEN '{{}}', SCOPE '{{}}')"""

    for token, scope, message in (
        ("hidden-1", "headrace://elsewhere", "only TLS"),
        ("hidden-2", "headrace://", "token"),
    ):
        sender.run(secret.format(token, scope))
        with pytest.raises(duckdb.IOException, match=message):
            sender.copy("SELECT 1 AS n", receiver)
    sender.run(secret.format("hidden-1", f"headrace://{receiver.address}/"))
    assert sender.copy("SELECT 1 AS n", receiver) == 1
    assert "hidden" not in str(sender.run("FROM duckdb_secrets()") + receiver.run("FROM duckdb_secrets()"))

    # A server never shows one of its users' tokens.
    receiver.run(f"CREATE SECRET (TYPE headrace, TLS_CA '{tmp_path}/cert.pem')")
    with pytest.raises(duckdb.IOException, match="needs a token"):
        receiver.copy("SELECT 1 AS n", receiver)


def test_a_duckdb_without_external_access_neither_sends_nor_serves(duck, receiver):
    closed = duck()
    closed.run("SET enable_external_access = false")
    for statement in (closed.statement("SELECT 1", receiver), "CALL headrace_serve('127.0.0.1:0')"):
        with pytest.raises(duckdb.PermissionException, match="enable_external_access"):
            closed.run(statement)


def test_there_is_one_server_until_it_is_stopped_or_its_connection_closes(duck, tmp_path):
    sender, receiver = duck(), duck(tmp_path / "shop.duckdb")
    local = SimpleNamespace(address=f"unix:{tmp_path}/s")
    with pytest.raises(duckdb.InvalidInputException, match="is not serving"):
        receiver.run("CALL headrace_stop()")
    with pytest.raises(duckdb.InvalidInputException, match="anyone who can reach"):
        receiver.run("CALL headrace_serve('0.0.0.0:0')")
    with pytest.raises(duckdb.BinderException, match="only for the server"):
        receiver.run("FROM headrace_scan()")
    receiver.run(f"EXPLAIN FROM headrace_serve('{local.address}')")
    assert not (tmp_path / "s").exists()

    for _ in range(2):
        assert receiver.value(f"CALL headrace_serve('{local.address}')") == local.address
        with pytest.raises(duckdb.InvalidInputException, match="already serves"):
            receiver.serve()
        assert sender.copy("SELECT 1 AS n", local) == 1
        with receiver.connection.cursor() as other:
            other.execute("CALL headrace_stop()")
        assert not (tmp_path / "s").exists()

    receiver.run(f"CALL headrace_serve(listen := '{local.address}')")
    receiver.connection.close()
    assert not (tmp_path / "s").exists()
    assert duck(tmp_path / "shop.duckdb").run("FROM t") == [(1,), (1,)]


def test_a_process_that_ends_while_it_serves_ends_cleanly():
    program = """import duckdb_peer
kept = duckdb_peer.connect()
kept.execute("CALL headrace_serve('127.0.0.1:0')")
"""
    variables = os.environ | {"PYTHONPATH": ":".join(sys.path)}
    ended = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_files_load_into_it_and_their_labels_count_for_the_adbc_sink_too(duck, headrace):
    receiver = duck(headrace.folder / "shop.duckdb").serve()
    receiver.run("CALL enable_logging(); CREATE TABLE t (zip VARCHAR, price DECIMAL(5,2))")
    load = (headrace.write("a.csv", "zip,price\n01234,1.5\n"), "--label", "100% 'ü'")
    assert not headrace.load(*load, "--server", receiver.address)["duplicate"]
    assert headrace.load(*load, "--server", receiver.address)["duplicate"]
    assert receiver.run("SELECT zip, price::VARCHAR FROM t") == [("01234", "1.50")]
    assert "committed 1 rows" in str(receiver.run("SELECT message FROM duckdb_logs WHERE type = 'headrace'"))
    receiver.connection.close()

    through_adbc = headrace.serve(sink=("--adbc", "duckdb", "--uri", "shop.duckdb"))
    assert headrace.load(*load, "--server", through_adbc.address, table="main.T")["duplicate"]


@pytest.mark.skipif(
    "HEADRACE_DUCKDB_SHELL" not in os.environ, reason="this release of DuckDB has no shell here"
)
def test_the_manuals_statements_run_in_duckdbs_shell(tmp_path):
    script = "\n".join(PAGES["duckdb-extension"].texts("sql extension"))
    script = script.replace("./headrace.duckdb_extension", os.environ["HEADRACE_DUCKDB_EXTENSION"])
    script = script.replace("127.0.0.1:7420", f"unix:{tmp_path}/s")
    offline = "SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;"
    shell = [os.environ["HEADRACE_DUCKDB_SHELL"], "-unsigned", "-bail", "-csv", "-noheader", "-cmd", offline]
    ran = subprocess.run(shell, input=script, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert "500000" in ran.stdout.split()


def test_labels_go_with_a_table_that_the_user_creates_again(sender, receiver):
    def load():
        return sender.copy("FROM numbers LIMIT 3", receiver, options=", LABEL 'one'")

    assert load() == 3
    receiver.run("CREATE OR REPLACE TABLE t (i BIGINT, text VARCHAR); COMMENT ON TABLE t IS 'it''s mine'")
    assert [load(), load()] == [3, 0]
    assert receiver.value("SELECT comment FROM duckdb_tables() WHERE table_name = 't'").startswith(
        "it's mine ["
    )
    receiver.run("ALTER TABLE t ADD COLUMN more DATE; DELETE FROM t")
    assert load() == 0
    receiver.run("INSERT INTO t (i) VALUES (1); CREATE OR REPLACE TABLE t AS FROM t")
    assert load() == 0


@pytest.mark.parametrize(
    ("first", "second"),
    [("NULL::BIGINT", "0::BIGINT"), ("[1, NULL]", "[NULL, 1]"), ("INTERVAL 1 MONTH", "INTERVAL 30 DAY")],
)
def test_a_label_tells_rows_apart_that_duckdb_may_hash_alike(sender, receiver, first, second):
    assert sender.copy(f"SELECT {first} AS v", receiver, options=", LABEL 'one'") == 1
    with pytest.raises(duckdb.InvalidInputException, match="has committed"):
        sender.copy(f"SELECT {second} AS v", receiver, options=", LABEL 'one'")
