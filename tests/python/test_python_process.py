"""The package as a guest in its process: Ctrl-C, exit, fork and other libraries."""

import dataclasses
import signal
import socket
import subprocess
import threading

import headrace as hr
import pyarrow as pa
import pytest

PATIENCE = 60
ENDLESS = "import itertools, pyarrow as pa; rows = pa.record_batch({'n': range(100_000)})\n"


def interrupt(process):
    process.send_signal(signal.SIGINT)
    process.wait(PATIENCE)
    errors = process.stderr.read()
    assert process.returncode == -signal.SIGINT and "KeyboardInterrupt" in errors, errors
    return errors


@pytest.mark.parametrize(
    ("call", "reads_all"),
    [
        ("hr.load(itertools.repeat(rows), 't', server=sys.argv[1])", False),
        ("hr.load(pa.Table.from_batches([rows] * 10_000), 't', server=sys.argv[1])", False),
        ("hr.load(rows, 't', server=sys.argv[1], label='mine')", True),
        ("hr.Client(sys.argv[1]).load_small(rows[:1], 't', label='mine')", True),
        (
            "open('a.csv', 'w').write('n\\n1\\n'); hr.load('a.csv', 't', server=sys.argv[1], label='mine')",
            True,
        ),
    ],
)
def test_ctrl_c_ends_a_call_that_waits_for_a_stuck_sink(script, call, reads_all):
    stuck, release = threading.Event(), threading.Event()

    class Stuck(hr.Sink):
        def receive(self, load):
            list(load) if reads_all else next(iter(load))
            stuck.set()
            release.wait()

        def lookup(self, table, label):
            return None

    with hr.Server(Stuck(), "127.0.0.1:0", memory=16 << 20) as server:
        try:
            process = script(ENDLESS + call, server.address)
            assert stuck.wait(PATIENCE)
            errors = interrupt(process)
        finally:
            release.set()
            server.close(0)
    assert not reads_all or "its label 'mine'" in errors


def test_ctrl_c_ends_a_wait_for_a_silent_server(script):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        process = script(
            "hr.Client(sys.argv[1], connect_timeout=600)", f"127.0.0.1:{silent.getsockname()[1]}"
        )
        with silent.accept()[0]:
            interrupt(process)


@pytest.mark.parametrize("call", [hr.Client.load, hr.Client.load_small])
def test_ctrl_c_within_a_readers_generator_stays_ctrl_c(client, lake, call):
    def batches():
        yield pa.record_batch({"n": [1]})
        raise KeyboardInterrupt

    reader = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches())
    with pytest.raises(KeyboardInterrupt) as interrupt:
        call(client, reader, "t", label="l")
    assert interrupt.value.headrace_label == "l" and lake.list_tables() == []


def test_ctrl_c_that_also_ends_a_pipe_commits_nothing(script, lake):
    process = script("hr.load('-', 't', lake='lake')")
    process.stdin.write("n\n" + "1\n" * 500_000)  # More than a pipe holds, so the load has begun.
    process.stdin.flush()
    process.send_signal(signal.SIGINT)
    process.stdin.close()
    assert process.wait(PATIENCE) == -signal.SIGINT
    assert lake.list_tables() == []


def test_an_exit_with_everything_open_is_clean_and_commits_nothing(script, lake):
    code = """
        import threading, numpy as np, pyarrow as pa
        def fresh():  # Sent from where they lie, so that the library's threads free NumPy's buffers.
            return pa.Table.from_batches(pa.record_batch({"n": np.arange(10_000)}) for _ in range(3000))
        def send():
            try:
                hr.load(fresh(), "t", server=sys.argv[1])
            except hr.FailedError:
                pass
        def ask(lake):
            while True:
                lake.list_tables()
        stream = hr.Client(lake="lake").stream("t", "n BIGINT")
        stream.producer().append(pa.table({"n": range(1000)}))
        hr.Server(list, "127.0.0.1:0")
        threading.Thread(target=send, daemon=True).start()
        threading.Thread(target=ask, args=[hr.Lake("lake")], daemon=True).start()
        input()
    """
    reading, release = threading.Event(), threading.Event()
    server = hr.Server(
        lambda load: (next(iter(load)), reading.set(), release.wait()), "127.0.0.1:0", memory=16 << 20
    )
    try:
        process = script(code, server.address)
        assert reading.wait(PATIENCE)
        assert process.communicate("\n", PATIENCE) == ("", "") and process.returncode == 0
    finally:
        release.set()
        server.close(0)
    assert lake.list_tables() == []


def test_files_need_no_other_package_and_a_fork_needs_its_own_client(script, lake):
    process = script("""
        import os, warnings
        warnings.simplefilter("ignore")
        with open("a.csv", "w") as file:
            file.write("n\\n1\\n")
        client = hr.Client(lake="other")
        stream = client.stream("t", "n BIGINT")
        calls = lambda: client.load("a.csv", "t"), stream.producer, stream.commit
        if os.fork() == 0:
            for call in calls:
                try:
                    call()
                except hr.FailedError as error:
                    print(error)
            hr.load("a.csv", "t", lake="other")
        else:
            assert os.wait()[1] == 0
            client.load("a.csv", "t")
            hr.load(hr.scan("t", lake="other"), "t", lake="lake")
            assert "pyarrow" not in sys.modules
    """)
    output, errors = process.communicate(timeout=PATIENCE)
    assert output.count("before a fork") == 3
    assert (errors, process.returncode) == ("", 0)
    assert lake.count("t") == 2


def test_the_module_exports_none_of_the_library():
    symbols = subprocess.check_output(["nm", "-DC", "--defined-only", hr._native.__file__], text=True)
    assert "PyInit__native" in symbols and " headrace::" not in symbols


def test_the_package_shows_only_its_api_and_its_values_can_gain_fields():
    assert dir(hr) == sorted([*hr.__all__, "__version__"])
    values = filter(dataclasses.is_dataclass, map(vars(hr).get, hr.__all__))
    positional = {value: value.__match_args__ for value in values if value.__match_args__}
    assert positional == {hr.PositionMove: ("name",)}
