"""Several servers on one lake."""

import contextlib
import json
import signal
import threading
import uuid

import pytest
from loopback import tcp_proxy
from postgres_catalog import query
from s3_proxy import s3_proxy
from scenes import counting, data_files, halt, lines, numbers, wait_until

pytestmark = pytest.mark.catalogs("postgres")
LAKE = ("--lake", "lake")


def files(headrace):
    return data_files(headrace.folder / "lake")


@pytest.fixture(params=["list", "balancer"])
def reach(request):
    """Turns addresses into the one value of --server."""
    with contextlib.ExitStack() as proxies:
        yield (
            ",".join
            if request.param == "list"
            else lambda addresses: proxies.enter_context(tcp_proxy(addresses))
        )


def test_a_label_commits_once_whichever_servers_it_is_sent_to(headrace, oracle, reach):
    addresses = [headrace.serve().address for _ in range(3)]
    for label, (first, count) in enumerate([(0, 200_000), (200_000, 2)]):
        load = ("load", numbers(headrace, first, count), "--table", "t", "--label", label, "--json")
        loads = [headrace.start(*load, "--server", address) for address in addresses]
        receipts = [json.loads(load.communicate()[0]) for load in loads]
        receipts.append(json.loads(headrace.run(*load, "--server", reach(addresses)).stdout))
        assert sorted(receipt["duplicate"] for receipt in receipts) == [False, True, True, True]
        assert len({receipt["snapshot"] for receipt in receipts}) == 1
    assert headrace.rows() == counting(200_002)
    assert oracle.problems() == []


def test_a_load_moves_on_when_its_server_dies(headrace, reach):
    servers = [headrace.serve() for _ in range(2)]
    sent, killed = [0, 0], threading.Event()

    def kill_the_first_to_get_far(i):
        def edit(data, to_server):
            sent[i] += len(data)
            if sent[i] > 3_000_000 and not killed.is_set():
                killed.set()
                servers[i].kill()
            return data

        return edit

    with contextlib.ExitStack() as stack:
        proxies = [
            tcp_proxy([server.address], kill_the_first_to_get_far(i)) for i, server in enumerate(servers)
        ]
        address = reach([stack.enter_context(proxy) for proxy in proxies])
        headrace.load(numbers(headrace, 0, 1_000_000), "--server", address, "--memory", "32MB")
    assert killed.is_set()
    assert headrace.run("scan", "t", *LAKE, "--format", "csv").stdout == "n\n" + lines(0, 1_000_000)
    headrace.run("expire", *LAKE)  # The dead server's leases have ended with it.
    assert [path.suffix for path in files(headrace)] == [".parquet"]


@pytest.mark.parametrize("swept", [False, True])
def test_a_frozen_server_that_wakes_after_its_lease_commits_nothing(headrace, swept):
    headrace.run("table", "create", "t", *LAKE, "--columns", "n BIGINT")
    frozen = headrace.serve("--lease", "1s")
    load = headrace.start("load", "-", "--table", "t", "--server", frozen.address, "--memory", "32MB")
    load.stdin.write(b"n\n" + lines(0, 1_000_000).encode())
    wait_until(lambda: files(headrace))
    halt(frozen)
    # It stays frozen until another client, which waits for longer than the lease, has given up on it.
    other = (
        "load",
        numbers(headrace, 0, 1),
        "--table",
        "t",
        "--server",
        frozen.address,
        "--timeout",
        "1500ms",
    )
    assert headrace.start(*other).wait() == 1
    held = "SELECT 1 FROM headrace_lease WHERE expires_at > extract(epoch FROM now()) * 1e6"
    wait_until(lambda: not query(headrace.catalog, held))
    if swept:
        headrace.run("expire", *LAKE)
        assert files(headrace) == []
    frozen.send_signal(signal.SIGCONT)
    assert b"lost its lease" in load.communicate()[1] and load.returncode == 1
    assert (headrace.rows(), files(headrace)) == ([], [])
    headrace.load(numbers(headrace, 0, 600), "--server", frozen.address)
    assert headrace.rows() == counting(600)


def test_a_running_load_outlives_its_servers_connections_and_a_sweep(headrace, postgres):
    headrace.run("table", "create", "t", *LAKE, "--columns", "n BIGINT")
    headrace.catalog += "&application_name=cut"
    server = headrace.serve()
    load = headrace.start("load", "-", "--table", "t", "--server", server.address, "--memory", "32MB")
    load.stdin.write(b"n\n" + lines(0, 1_000_000).encode())
    wait_until(lambda: files(headrace))
    postgres.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'cut'")
    headrace.run("expire", *LAKE)
    errors = load.communicate()[1]
    assert load.returncode == 0, errors
    assert headrace.run("scan", "t", *LAKE, "--format", "csv").stdout == "n\n" + lines(0, 1_000_000)


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_another_server_finishes_the_publish_of_one_that_dies_or_freezes(headrace, s3, fate):
    publishing, go_on = threading.Event(), threading.Event()

    def hold_copies(method, path, headers):
        if headers["x-amz-copy-source"]:
            publishing.set()
            go_on.wait()

    def state():
        status = headrace.run("status", "--label", "b", "--table", "t", *LAKE, "--json")
        return json.loads(status.stdout)["state"]

    headrace.data = f"s3://lake/{uuid.uuid4().hex}"
    headrace.run("table", "create", "t", *LAKE, "--columns", "n BIGINT", "--key", "n", "--buckets", 2)
    headrace.load(numbers(headrace, 0, 2000))
    with s3_proxy(s3.port, hold_copies) as address:
        first = headrace.serve("--s3-endpoint", f"http://{address}", "--lease", "1s")
        upsert = ("load", numbers(headrace, 1000, 2000), "--table", "t", "--label", "b")
        load = headrace.start(*upsert, "--server", first.address)
        assert publishing.wait(120)
        halt(first, fate)
        assert state() == "committed"
        headrace.serve()
        wait_until(lambda: state() == "visible")
        go_on.set()
        if fate == signal.SIGSTOP:
            first.send_signal(signal.SIGCONT)
            assert load.wait() == 0
            first.terminate()
            assert first.wait() == 0
    assert sorted(headrace.rows()) == sorted(counting(3000))
    assert headrace.run("check", *LAKE).stdout == "ok\n"
