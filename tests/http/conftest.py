"""A real `headrace serve --http`, and ways to talk to it."""

import json
import socket
import subprocess
import time

import pytest
import requests

PATIENCE = 30  # Seconds. Only so that a hang fails its test.


class Http:
    patience = PATIENCE

    def __init__(self, headrace):
        self.headrace = headrace
        self.session = self.new_session()

    @staticmethod
    def new_session():
        session = requests.Session()
        session.trust_env = False  # No proxy.
        return session

    def create(self, columns="id BIGINT, name VARCHAR", table="t"):
        self.headrace.run("table", "create", table, "--lake", "lake", "--columns", columns)

    def start(self, *arguments, scheme="http"):
        self.process = self.headrace.serve("--http", "127.0.0.1:0", *arguments)
        ready = self.process.stdout.readline().decode()
        assert ready.startswith("http on 127.0.0.1:"), (self.headrace.folder / "serve.log").read_text()
        self.address = ready.split()[-1]
        self.url = f"{scheme}://{self.address}"
        self.session.close()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def get(self, path, **more):
        return self.session.get(self.url + path, timeout=PATIENCE, **more)

    def send(self, method, path, body, headers, session=None):
        headers = {name: str(value) for name, value in headers.items()}
        body = body.encode() if isinstance(body, str) else body
        response = (session or self.session).request(
            method, self.url + path, data=body, headers=headers, timeout=PATIENCE
        )
        assert response.status_code == 200, response.text
        return response.json()

    def put(self, body, table="t", db="main", session=None, **headers):
        return self.send("PUT", f"/api/{db}/{table}/_stream_load", body, headers, session)

    def load(self, body, **headers):
        reply = self.put(body, **headers)
        assert (reply["Status"], reply["Message"]) == ("Success", "OK")
        return reply

    def fails(self, body, **headers):
        """Returns the message."""
        reply = self.put(body, **headers)
        assert (reply["Status"], reply["NumberLoadedRows"]) == ("Fail", 0), reply
        return reply["Message"]

    def transact(self, verb, label, body=None, **headers):
        table = {"table": "t"} if verb in ("begin", "load") else {}
        headers = {"label": label, "db": "main"} | table | headers
        return self.send("PUT" if verb == "load" else "POST", f"/api/transaction/{verb}", body, headers)

    def state(self, label, db="main"):
        reply = self.get(f"/api/{db}/get_load_state", params={"label": label}).json()
        assert (reply["msg"], reply["code"], reply["data"]) == ("success", 0, reply["state"])
        return reply["state"]

    def await_state(self, label, state):
        self.until(lambda: self.state(label) == state)

    @staticmethod
    def until(condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def metric(self, name):
        lines = self.get("/metrics").text.splitlines()
        return int(dict(line.split() for line in lines if not line.startswith("#"))["headrace_" + name])

    def curl(self, path, *arguments, stdin=b""):
        command = ["curl", "-sS", "--noproxy", "*", *arguments, self.url + path]
        result = subprocess.run(
            command, cwd=self.headrace.folder, input=stdin, capture_output=True, timeout=PATIENCE
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.decode()

    def connect(self, data=b""):
        host, port = self.address.split(":")
        peer = socket.create_connection((host, int(port)), timeout=PATIENCE)
        peer.sendall(data)
        return peer

    def begin_put(self, body, length=None, **headers):
        """Sends the head and `body`, which may be less than `length`, and returns the socket."""
        headers = {"Content-Length": length or len(body), "Connection": "close"} | headers
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return self.connect(f"PUT /api/main/t/_stream_load HTTP/1.1\r\n{lines}\r\n".encode() + body)

    @staticmethod
    def last_reply(peer):
        """The status code and the JSON of a response after which the server closes the connection."""
        with peer, peer.makefile("rb") as stream:
            head, _, body = stream.read().partition(b"\r\n\r\n")
        return int(head.split()[1]), json.loads(body)

    def status_of_process(self, name):
        with open(f"/proc/{self.process.pid}/status") as lines:
            return next(int(line.split()[1]) for line in lines if line.startswith(name + ":"))


@pytest.fixture
def unstarted(headrace):
    http = Http(headrace)
    yield http
    http.session.close()


@pytest.fixture
def http(unstarted):
    """A server whose lake has the table t (id BIGINT, name VARCHAR)."""
    unstarted.create()
    return unstarted.start()
