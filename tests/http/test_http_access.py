"""Basic authentication, TLS, what a user may do, and the names that a port answers to."""

import json
import subprocess

import pytest
import requests

LOAD = "/api/main/t/_stream_load"


def certify(headrace, name):
    command = f"""openssl req -x509 -newkey ed25519 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem
                  -addext subjectAltName=IP:127.0.0.1"""
    subprocess.run(command.split(), cwd=headrace.folder, check=True, capture_output=True)
    return str(headrace.folder / f"{name}.pem"), str(headrace.folder / f"{name}.key")


def test_everything_but_the_probes_needs_a_user_and_that_users_token(unstarted, headrace):
    http = unstarted
    http.create()
    http.start("--auth-file", headrace.write("users", "ann:se:cret-1\nbob:secret-2\n"))
    http.session.auth = ("ann", "se:cret-1")
    error_url = http.put("x\ty")["ErrorURL"]
    guarded = [
        ("PUT", http.url + LOAD),
        ("POST", http.url + "/api/transaction/begin"),
        ("GET", http.url + "/api/main/get_load_state?label=a"),
        ("GET", http.url + "/metrics"),
        ("GET", error_url[:-1]),
    ]
    for auth in (None, ("ann", "secret-2"), ("ann", ""), ("secret-2", "bob")):
        http.session.auth = auth
        for method, url in guarded:
            response = http.session.request(method, url, data=b"2\tintruder" if method == "PUT" else None)
            assert (response.status_code, response.json()["Status"]) == (401, "Fail")
            assert response.headers["WWW-Authenticate"].startswith("Basic ") and "cret" not in response.text
        assert [http.get(path).status_code for path in ("/health", "/api/bootstrap")] == [200, 200]
    assert json.loads(http.curl(LOAD, "-u", "bob:secret-2", "-T", "-", stdin=b"1\tx"))["Status"] == "Success"
    http.session.auth = ("bob", "secret-2")
    assert "BIGINT" in http.session.get(error_url).text
    assert "BIGINT" in http.new_session().get(error_url).text  # The whole URL is a secret of its own.
    assert http.metric("http_access_refusals_total") == 20
    assert headrace.rows() == [["1", "x"]]
    assert "cret" not in (headrace.folder / "serve.log").read_text()


def test_tls_with_a_client_certificate(unstarted, headrace):
    http = unstarted
    http.create()
    (server, key), client = certify(headrace, "server"), certify(headrace, "ann")
    http.start("--tls-cert", server, "--tls-key", key, "--tls-client-ca", client[0], scheme="https")
    http.session.verify = server
    for url in (http.url, f"http://{http.address}"):
        with pytest.raises(requests.ConnectionError):
            http.session.put(url + LOAD, data=b"2\tintruder", timeout=http.patience)
    http.session.cert = client
    body = b"1\tx\n" * 300_000
    reply = http.put(b"x\tx\n" + body)
    assert reply["Status"] == "Fail" and reply["ErrorURL"].startswith(http.url)
    http.load(body)
    options = ("--cacert", server, "--cert", client[0], "--key", client[1], "-T", "-")
    assert json.loads(http.curl(LOAD, *options, stdin=body))["Status"] == "Success"
    assert headrace.run("scan", "t", "--lake", "lake", "--count").stdout == "600000\n"


def test_only_its_user_can_touch_an_open_transaction(unstarted, headrace):
    unstarted.create()
    http = unstarted.start("--auth-file", headrace.write("users", "ann:a\nbob:b\n"))
    http.session.auth = ("ann", "a")
    http.transact("begin", "hers")
    http.transact("load", "hers", "1\tann")
    for verb in ("prepare", "commit", "rollback"):
        url = f"{http.url}/api/transaction/{verb}"
        response = http.session.post(url, headers={"db": "main", "label": "hers"}, auth=("bob", "b"))
        assert response.status_code == 403
    assert http.transact("commit", "hers")["Status"] == "OK"
    assert headrace.rows() == [["1", "ann"]]


def test_a_limited_user_ends_no_transaction_that_another_has_prepared(unstarted, headrace):
    http = unstarted
    http.create()
    users = "ann:a\nbob:b\nallow ann append on t\nallow bob append on t"
    http.start("--auth-file", headrace.write("users", users))
    http.session.auth = ("bob", "b")
    http.transact("begin", "bobs")
    http.transact("load", "bobs", "3\tx")
    http.transact("prepare", "bobs")
    for verb in ("commit", "rollback"):
        headers = {"db": "main", "label": "bobs"}
        response = http.session.post(f"{http.url}/api/transaction/{verb}", headers=headers, auth=("ann", "a"))
        assert response.status_code == 403 and "another user prepared" in response.text
    http.transact("commit", "bobs")
    assert headrace.rows() == [["3", "x"]]


def test_a_user_may_do_only_what_the_file_allows(unstarted, headrace):
    http = unstarted
    http.create()
    http.create(table="other")
    headrace.run("table", "create", "keyed", "--lake", "lake", "--columns", "id BIGINT", "--key", "id")
    http.start("--auth-file", headrace.write("users", "ann:a\nallow ann append on t, keyed, new"))
    http.session.auth = ("ann", "a")
    http.load('{"id": 1}', format="json", on_new_column="add")

    large = b"2\n" * 600_000
    for table, body, headers, refusal in [
        ("other", b"2\tx", {}, "may not use table"),
        ("keyed", b"2", {}, "may not upsert into"),
        ("keyed", large, {}, "may not upsert into"),
        ("t", b'{"id": 2, "more": 3}', {"format": "json", "on_new_column": "add"}, "may not alter"),
        ("new", b'{"id": 2}', {"format": "json", "create_if_missing": "true"}, "may not create"),
    ]:
        response = http.session.put(f"{http.url}/api/main/{table}/_stream_load", data=body, headers=headers)
        assert response.status_code == 403 and refusal in response.text, response.text

    http.transact("begin", "both", transaction_type="multi")
    http.transact("load", "both", "3\tx")
    http.transact("load", "both", "3", table="keyed")
    response = http.session.post(
        f"{http.url}/api/transaction/commit", headers={"db": "main", "label": "both"}
    )
    assert response.status_code == 403 and "may not upsert into" in response.text
    assert (headrace.rows(), headrace.rows("keyed")) == ([["1", ""]], [])


def test_a_port_without_credentials_refuses_a_foreign_host(unstarted, headrace):
    http = unstarted
    http.create()
    http.start("--allow-host", "Loader.test")
    for host in ("evil.test", "evil.test:8030", "127.0.0.1.evil.test", "localhost.evil.test", "[evil.test]"):
        for method, path in (("PUT", LOAD), ("GET", "/metrics"), ("GET", "/health")):
            response = http.session.request(
                method, http.url + path, data=b"2\tintruder", headers={"Host": host}
            )
            assert response.status_code == 403 and "--allow-host" in response.text
    for host in ("localhost:8030", "LOCALHOST.", "[::1]:8030", "192.0.2.1", "loader.test:80"):
        http.load("1\tx", Host=host)
    assert headrace.rows() == [["1", "x"]] * 5

    http.kill()
    http.start("--auth-file", headrace.write("users", "ann:a"))
    http.session.auth = ("ann", "a")
    http.load("1\tx", Host="any.test")
