import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pyarrow as pa
import pytest
import requests
from headrace import Client

only_postgres = pytest.mark.parametrize("database", ["postgresql"], indirect=True)
only_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def numbers(count):
    return "id,name\n" + "".join(f"{n},{'x' * (n % 40)}y\n" for n in range(count))


def put(database, body, db="main", **headers):
    with requests.Session() as session:
        session.trust_env = False
        url = f"{database.url}/api/{db}/t/_stream_load"
        return session.put(url, data=body, headers={"column_separator": ","} | headers, timeout=60).json()


def test_the_cpp_tests_and_the_conformance_checks_pass_on_postgres(postgres):
    environment = os.environ | {"HEADRACE_TEST_ADBC_URI": postgres.new_database()}
    command = ["embed_test", "--gtest_filter=*/postgresql"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0 and "Conforms/postgresql" in result.stdout, result.stdout
    assert "SKIPPED" not in result.stdout


def test_a_file_arrives_in_order_and_its_label_outlives_the_server(headrace, database):
    order = "rowid"
    if database.postgres:
        order = "n"
        database.sql("CREATE TABLE t (n bigserial, id numeric(9,0), name text)")
    headrace.write("a.csv", numbers(250_000))
    assert database.load("a.csv", "--label", "a", "--threads", 4)["rows"] == 250_000
    database.kill()
    assert database.load("a.csv", "--label", "a")["duplicate"]
    assert database.sql(f"SELECT id FROM t ORDER BY {order}") == [(n,) for n in range(250_000)]


def test_a_server_killed_in_a_load_leaves_none_of_it(headrace, database):
    database.load(headrace.write("a.csv", "id,name\n-1,a\n"))
    database.kill()
    server = headrace.serve("--memory", "32MB", sink=("--adbc", database.driver, "--uri", database.uri))
    load = headrace.start(
        "load", "-", "--table", "t", "--server", server.address, "--label", "b", "--memory", "32MB"
    )
    # More than the pipe, the client and the server can hold, so the database has some of it.
    load.stdin.write(b"id,name\n" + (b"1," + b"x" * 1000 + b"\n") * 120_000)
    load.stdin.flush()
    server.kill()
    server.wait()
    assert not database.load("a.csv", "--label", "b")["duplicate"]
    assert database.sql("SELECT id FROM t") == [(-1,), (-1,)]


@pytest.mark.parametrize(
    ("given", "in_sql"),
    [
        ('it\'s "a" t; --', '"it\'s ""a"" t; --"'),
        ('"x.csv"', '"x.csv"'),
        ('"my.db".Select', '"my.db"."Select"'),
    ],
)
def test_names_with_quotes_dots_and_spaces_stay_names(headrace, database, given, in_sql):
    headrace.write("x.csv", '"a ""b""",c.d,order,é\\\'%s\n1,2,3,4\n')
    for _ in range(2):
        database.load("x.csv", table=given)
    if database.driver == "sqlite":
        in_sql = in_sql.replace('"."', ".")
    assert database.sql(f'SELECT "a ""b""", "c.d", "order", "é\\\'%s" FROM {in_sql}') == [(1, 2, 3, 4)] * 2


def test_columns_match_by_name_and_missing_ones_get_their_defaults(headrace, database):
    database.sql(
        "CREATE TABLE t (a INTEGER, b TEXT DEFAULT 'none', c DOUBLE PRECISION, "
        "d INTEGER GENERATED ALWAYS AS (a + 1) " + ("STORED)" if database.postgres else "VIRTUAL)")
    )
    database.load(headrace.write("a.csv", "C,a\n1.5,1\n"))
    database.load(headrace.write("b.csv", "b,a,c\nx,2,\n"))
    assert database.sql("SELECT * FROM t ORDER BY a") == [(1, "none", 1.5, 2), (2, "x", None, 3)]
    database.load("a.csv", "--replace")
    assert database.sql("SELECT a FROM t") == [(1,)]


def test_a_broken_constraint_fails_the_whole_load_and_says_why(headrace, database):
    database.sql("CREATE TABLE t (id BIGINT UNIQUE, name TEXT NOT NULL)")
    assert "constraint" in database.fails(headrace.write("a.csv", numbers(5000) + "17,again\n"))
    assert 'line 3, column "name"' in database.fails(headrace.write("b.csv", "id,name\n1,a\n2,\n"))
    assert "name" in database.fails(headrace.write("c.csv", "id\n1\n"))
    assert database.sql("SELECT count(*) FROM t") == [(0,)]


def test_http_loads_share_transactions_and_a_bad_one_fails_alone(database):
    database.sql("CREATE TABLE t (id BIGINT CHECK (id <> 13), name TEXT)")
    database.serve()
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(lambda n: put(database, f"{n},x", label=f"l{n}", enable_merge_commit="true"), range(40))
        )
    assert [n for n, reply in enumerate(replies) if reply["Status"] != "Success"] == [13]
    assert "constraint" in replies[13]["Message"]
    database.kill()
    database.serve()
    assert put(database, "99,x", label="l7")["Status"] == "Label Already Exists"
    assert database.sql("SELECT id FROM t ORDER BY id") == [(n,) for n in range(40) if n != 13]


@only_postgres
def test_loads_go_on_after_postgres_has_closed_every_connection(headrace, database):
    database.load(headrace.write("a.csv", numbers(3)))
    database.sql(
        "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    database.load("a.csv")
    assert database.sql("SELECT count(*) FROM t") == [(6,)]


@only_postgres
def test_a_connection_lost_in_commit_is_an_unknown_outcome_that_a_retry_settles(headrace, database):
    database.sql(
        "CREATE TABLE t (id BIGINT); CREATE FUNCTION quit() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NULL; END $$; "
        "CREATE CONSTRAINT TRIGGER quit AFTER INSERT ON t INITIALLY DEFERRED "
        "FOR EACH ROW EXECUTE FUNCTION quit()"
    )
    command = ["load", "-", "--table", "t", "--label", "x", "--server", database.serve()]
    assert "may or may not have committed" in headrace.fails(*command, stdin=b"id\n1\n", code=3)
    database.sql("DROP TRIGGER quit ON t")
    assert not database.load("-", "--label", "x", stdin=b"id\n1\n")["duplicate"]
    assert database.sql("SELECT id FROM t") == [(1,)]


@only_postgres
def test_two_servers_create_one_table_and_share_its_labels(headrace, database):
    database.sql("CREATE SCHEMA other")
    uris = [database.uri + "?options=-csearch_path%3Dother", database.uri]
    servers = [headrace.serve(sink=("--adbc", "postgresql", "--uri", uri)).address for uri in uris]
    headrace.write("a.csv", numbers(50_000))
    with ThreadPoolExecutor(2) as pool:
        loads = pool.map(
            lambda at: headrace.load("a.csv", "--server", at, "--label", "a", table="public.t"), servers
        )
        assert sorted(receipt["duplicate"] for receipt in loads) == [False, True]
    assert database.sql("SELECT count(*) FROM t") == [(50_000,)]


@only_postgres
def test_servers_create_one_table_in_a_new_schema_at_once(headrace, database):
    servers = [headrace.serve(sink=("--adbc", "postgresql", "--uri", database.uri)).address for _ in range(3)]
    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        clients = [stack.enter_context(Client(address)) for address in servers]
        for table in (f"new{number}.t" for number in range(10)):
            for load in [pool.submit(client.load, pa.table({"id": [1]}), table) for client in clients]:
                load.result()
            assert database.sql(f"SELECT count(*) FROM {table}") == [(3,)]


@only_postgres
def test_text_is_not_cut_to_fit_a_domain_over_a_domain(headrace, database):
    database.sql("CREATE DOMAIN a varchar(3); CREATE DOMAIN b a; CREATE TABLE t (v b)")
    assert "too long" in database.fails(headrace.write("a.csv", "v\nabcd\n"))


@only_postgres
def test_a_name_that_postgres_would_cut_short_is_refused(headrace, database):
    assert "at most 63 bytes" in database.fails(headrace.write("a.csv", "id\n1\n"), table="t" * 64)
    assert "at most 63 bytes" in database.fails(headrace.write("b.csv", "c" * 64 + ",d\n1,2\n"))


@only_sqlite
def test_a_trigger_s_message_reaches_the_client(headrace, database):
    database.sql("CREATE TABLE t (id INTEGER)")
    database.sql("CREATE TRIGGER no BEFORE INSERT ON t BEGIN SELECT raise(ABORT, 'closed today'); END")
    assert "closed today" in database.fails(headrace.write("a.csv", "id\n1\n"))


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "either --lake or --adbc"),
        (["--lake", "lake", "--adbc", "sqlite", "--uri", "x"], 2, "either --lake or --adbc"),
        (["--adbc", "sqlite"], 2, "--uri"),
        (["--lake", "lake", "--uri", "x"], 2, "need --adbc"),
        (["--adbc", "nonesuch", "--uri", "x"], 1, 'cannot load the ADBC driver "nonesuch"'),
        (["--adbc", "sqlite", "--uri", ":memory:"], 1, "must be a file"),
        (["--adbc", "duckdb", "--uri", "missing/x.db"], 1, "missing/x.db"),
        (
            ["--adbc", "duckdb", "--uri", "x", "--adbc-option", "preserve_insertion_order=false"],
            1,
            "in order",
        ),
    ],
)
def test_a_database_that_cannot_be_served_is_named_at_once(headrace, arguments, code, message):
    assert message in headrace.fails("serve", "--listen", "127.0.0.1:0", *arguments, code=code)


@pytest.mark.parametrize(
    "uri", ["postgresql://tester:s3cret%zz@{}/x", "postgresql://tester@{}/x?password=s3cret%zz"]
)
def test_no_error_shows_the_password(headrace, postgres, uri):
    message = headrace.fails("serve", "--adbc", "postgresql", "--uri", uri.format(postgres.address))
    assert "cannot open the database" in message and "***" in message and "s3cret" not in message
