"""TLS, tokens and what each user may do, from the command line."""

import signal
import subprocess

import headrace as hr
import pyarrow as pa
import pytest

LOAD = ("load", "a.csv", "--table", "t", "--server")


def make_certificate(headrace, name):
    command = f"""openssl req -x509 -newkey ed25519 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem
                  -addext subjectAltName=IP:127.0.0.1"""
    subprocess.run(command.split(), cwd=headrace.folder, check=True, capture_output=True)
    return "--tls-cert", f"{name}.pem", "--tls-key", f"{name}.key"


def test_a_load_over_tls_with_a_token(headrace, monkeypatch):
    headrace.write("a.csv", "n\n1\n")
    headrace.write("users", "\ufeff# who may load\r\nann: se:cret-1\r\n\r\nbob:secret-2")
    server = headrace.serve("--auth-file", "users", *make_certificate(headrace, "server"))
    trusting = (*LOAD, server.address, "--tls-ca", "server.pem")

    assert "only TLS" in headrace.fails(*LOAD, server.address)
    assert "certificate is not accepted" in headrace.fails(*LOAD, server.address, "--tls")
    assert "hostname mismatch" in headrace.fails(*trusting, "--tls-server-name", "other.test")
    assert "needs a token" in headrace.fails(*trusting)
    monkeypatch.setenv("HEADRACE_TOKEN", "secret-3")
    assert "does not know this token" in headrace.fails(*trusting)
    headrace.run(*trusting, "--token-file", headrace.write("token", "se:cret-1\n"))
    monkeypatch.setenv("HEADRACE_TOKEN", "secret-2")
    headrace.run(*trusting)
    assert headrace.rows() == [["1"], ["1"]]
    assert "cret" not in (headrace.folder / "serve.log").read_text()


def test_a_load_with_a_client_certificate(headrace):
    headrace.write("a.csv", "n\n1\n")
    own = make_certificate(headrace, "ann")
    server = headrace.serve(*make_certificate(headrace, "server"), "--tls-client-ca", "ann.pem")
    assert "certificate required" in headrace.fails(*LOAD, server.address, "--tls-ca", "server.pem")
    headrace.run(*LOAD, server.address, "--tls-ca", "server.pem", *own)
    assert headrace.rows() == [["1"]]


USERS = """
root:r
etl:e1
etl:e2
allow etl append on orders, keyed, Log_*_raw
ALLOW\tetl  create, replace on staging.*
cdc:c
allow cdc upsert on keyed
allow cdc alter on orders
"""


def test_a_user_may_do_only_what_the_file_allows(headrace, monkeypatch):
    for table in ("orders", "secret", "log_a_raw", "log_a.b_raw"):
        headrace.run("table", "create", table, "--lake", "lake", "--columns", "n BIGINT")
    headrace.run("table", "create", "keyed", "--lake", "lake", "--columns", "n BIGINT", "--key", "n")
    headrace.write("a.csv", "n\n1\n")
    headrace.write("wide.csv", "n,more\n2,x\n")
    server = headrace.serve("--auth-file", headrace.write("users", USERS))
    adding = ("--on-new-column", "add")

    for token, file, table, options, refusal in [
        ("e1", "a.csv", "orders", (), None),
        ("e2", "a.csv", "MAIN.Orders", adding, None),
        ("e1", "a.csv", "log_a_raw", (), None),
        ("e1", "a.csv", "staging.new", ("--replace",), None),
        ("e1", "a.csv", "secret", (), 'may not use table "secret"'),
        ("e1", "a.csv", "log_a.b_raw", (), "may not use table"),
        ("e1", "a.csv", '"staging.x"', (), "may not use table"),
        ("e1", "a.csv", "log_b_raw", (), 'may not create table "log_b_raw"'),
        ("e1", "a.csv", "orders", ("--replace",), "may not replace the rows of"),
        ("e1", "a.csv", "orders", ("--replace-where", "n = 1"), "may not replace the rows of"),
        ("e1", "wide.csv", "orders", adding, 'may not alter table "orders"'),
        ("e1", "a.csv", "keyed", (), "every load into it is an upsert"),
        ("c", "a.csv", "keyed", (), None),
        ("c", "wide.csv", "orders", adding, None),
        ("r", "a.csv", "secret", ("--replace",), None),
    ]:
        monkeypatch.setenv("HEADRACE_TOKEN", token)
        load = ("load", file, "--table", table, "--server", server.address, *options)
        if refusal:
            assert refusal in headrace.fails(*load)
        else:
            headrace.run(*load)
    assert headrace.rows("orders") == [["1", ""], ["1", ""], ["2", "x"]]
    assert "log_b_raw" not in headrace.tables()

    # The lake keeps its plan for small loads, which must not carry one user's rights over to another.
    with hr.Client(server.address, token="c") as cdc, hr.Client(server.address, token="e1") as etl:
        cdc.load_small(pa.table({"n": [5]}), "keyed")
        with pytest.raises(hr.Error, match="may not upsert into"):
            etl.load_small(pa.table({"n": [6]}), "keyed")
    assert headrace.rows("keyed") == [["1"], ["5"]]


def test_a_prepared_load_is_ended_by_its_user_or_by_one_who_may_do_everything(headrace):
    headrace.run("table", "create", "orders", "--lake", "lake", "--columns", "n BIGINT")
    server = headrace.serve("--auth-file", headrace.write("users", USERS))
    with hr.Client(server.address, token="r") as root, hr.Client(server.address, token="e1") as etl:
        for client, label, n in ((root, "root's", 1), (etl, "own", 2), (etl, "for root", 3)):
            rows = pa.table({"n": [n]})
            with client.stream("orders", rows.schema, label=label, replace=client is root) as stream:
                stream.append(rows)
                stream.prepare()
        with pytest.raises(hr.Error, match="another user prepared"):
            etl.commit_prepared("orders", ["own", "root's"])
        with pytest.raises(hr.Error, match="another user prepared"):
            etl.abort_prepared("orders", "root's")
        root.commit_prepared("orders", ["root's", "for root"])
        assert [etl.commit_prepared("orders", ["own"])[0].duplicate for _ in range(2)] == [False, True]
    assert headrace.rows("orders") == [["1"], ["3"], ["2"]]


def test_users_with_certificates_can_be_limited_too(headrace):
    headrace.write("a.csv", "n\n1\n")
    own = make_certificate(headrace, "ann")
    users = ("--auth-file", headrace.write("users", "allow ann create on t"))
    server = headrace.serve(*make_certificate(headrace, "server"), "--tls-client-ca", "ann.pem", *users)
    client = ("--server", server.address, "--tls-ca", "server.pem", *own)
    headrace.load("a.csv", *client)
    assert 'user "ann" may not use table "u"' in headrace.fails("load", "a.csv", "--table", "u", *client)


def test_sighup_reloads_users_and_certificates_under_an_open_load_and_keeps_them_after_a_bad_file(headrace):
    headrace.write("a.csv", "n\n1\n")
    tls = make_certificate(headrace, "server")
    users = headrace.write("users", "ann:old")
    server = headrace.start("serve", "--lake", "lake", "--listen", "127.0.0.1:0", "--auth-file", users, *tls)
    address = server.stdout.readline().decode().split()[-1]

    def reload():
        server.send_signal(signal.SIGHUP)
        return next(line for line in server.stderr if b"the users and the certificates" in line).decode()

    def load(token):
        token_file = ("--token-file", headrace.write("token", token))
        return headrace.run(*LOAD, address, "--tls-ca", "trusted.pem", *token_file, code=None).stderr

    def trust_the_file():
        headrace.write("trusted.pem", (headrace.folder / "server.pem").read_bytes())

    trust_the_file()
    rows = pa.table({"n": [7]})
    trusting = hr.ClientTls(ca_file=headrace.folder / "trusted.pem")
    with hr.Client(address, token="old", tls=trusting) as client, client.stream("t", rows.schema) as stream:
        stream.append(rows)
        headrace.write("users", "ann:new")
        make_certificate(headrace, "server")
        assert "reloaded" in reload()
        assert "certificate is not accepted" in load("new")
        trust_the_file()
        assert "does not know this token" in load("old")
        stream.append(rows)
        assert stream.commit().rows == 2

    for file, content, message in (
        ("users", "", "has no USER:TOKEN line"),
        ("server.key", "?", "server.key"),
    ):
        headrace.write("users", "ann:never")
        headrace.write(file, content)
        said = reload()
        assert "kept the users" in said and message in said
        assert "loaded t" in load("new") and "does not know this token" in load("never")
    assert headrace.rows() == [["7"], ["7"], ["1"], ["1"]]


def test_a_load_through_a_unix_socket_that_a_killed_server_left_behind(headrace):
    killed = headrace.serve(address="unix:headrace.sock")
    killed.kill()
    killed.wait()
    server = headrace.serve(address="unix:headrace.sock")
    assert headrace.load(headrace.write("a.csv", "n\n1\n"), "--server", server.address)["rows"] == 1
    server.terminate()
    assert server.wait() == 0 and not (headrace.folder / "headrace.sock").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ann:a\nsecret\n", "line 2 is not USER:TOKEN"),
        ("ann:secret\nann:secret\n", "has one token twice"),
        ("ann:secret\nallow anne append on t\n", "line 2 names a user who has no token"),
        ("ann:secret\nallow ann read on t\n", "line 2 has an operation that is none of append, upsert"),
        ("ann:secret\nallow ann append t\n", "line 2 is not: allow USER OPERATIONS on TABLES"),
        ("ann:secret\nallow ann append on t,\n", "line 2 is not: allow"),
        ("ann:secret\nallow: ann append on t\n", "line 2 is not: allow"),
        ("ann:secret\nallow ann all on t # never u, v\n", "line 2 has a comment"),
        ("allow ann append on t\n", "has no USER:TOKEN line"),
        ("ann:secret\nbob:secret\n", "have the same token"),
        ("# nobody\n", "has no USER:TOKEN line"),
        ("ann:secret".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_wrong_auth_file_stops_the_server_without_showing_a_token(headrace, content, message):
    arguments = ("--listen", "127.0.0.1:0", "--auth-file", headrace.write("users", content))
    said = headrace.fails("serve", "--lake", "lake", *arguments)
    assert message in said and "secret" not in said
