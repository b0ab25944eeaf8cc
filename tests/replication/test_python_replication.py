"""Replication from Python."""

import threading

import headrace as hr
import pytest


@pytest.fixture
def lake_path(source):
    source.sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE log (n int); INSERT INTO t VALUES (1), (2)")
    return source.headrace.folder / "lake"


def test_it_catches_up_tells_what_it_did_and_can_be_removed(source, lake_path, caplog):
    end = hr.replicate(source.uri, lake=lake_path, until_caught_up=True)
    assert (end.tables, end.rows_copied, end.changes) == (2, 2, 0)
    assert "replicates inserts only" in caplog.text
    source.sql("DELETE FROM t WHERE id = 1; INSERT INTO log VALUES (1)")
    end = hr.replicate(source.uri, server=source.headrace.serve().address, until_caught_up=True)
    assert (end.rows_copied, end.changes, end.transactions) == (0, 2, 1)
    source.assert_same("t", "log")
    assert len(hr.remove_replication(source.uri)) == 3
    with pytest.raises(hr.Error, match="is gone from the source"):
        hr.replicate(source.uri, lake=lake_path)


def test_it_follows_until_the_event_is_set(source, lake_path):
    stop = threading.Event()

    def on_progress(progress):
        if progress.changes > 0:
            stop.set()
        elif progress.rows_copied == 2:
            source.sql("UPDATE t SET id = id")

    assert (
        hr.replicate(source.uri, lake=lake_path, tables=["t"], stop=stop, on_progress=on_progress).tables == 1
    )
    source.assert_same("t")


def test_an_exception_on_the_calling_thread_ends_it(source, lake_path):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hr.replicate(source.uri, lake=lake_path, on_progress=interrupt)
    hr.replicate(source.uri, lake=lake_path, until_caught_up=True)
    source.assert_same("t")
