"""How long labels last, in a server and through the migration from format version 1."""

import pytest
from id_table import LAKE, write_rows
from pinned_lake import copy_pinned_lake

pytestmark = pytest.mark.catalogs("sqlite", "postgres")


def is_known(headrace, label, table):
    return "visible" in headrace.run("status", "--table", table, "--label", label, *LAKE, code=None).stdout


def test_a_server_keeps_a_chosen_label_of_a_file_past_its_retention(headrace):
    server = ("--server", headrace.serve("--label-retention", "1us").address)
    name = write_rows(headrace, [1])
    generated = headrace.load(name, *server)["label"]
    headrace.load(name, "--label", "nightly", *server)
    headrace.load(name, *server)
    assert headrace.load(name, "--label", "nightly", *server)["duplicate"]
    assert not is_known(headrace, generated, "t")
    assert len(headrace.rows()) == 3


def test_the_migration_keeps_the_labels_of_files(headrace, oracle):
    copy_pinned_lake(headrace, 1)
    entries = (b"\x07\x08\x03\x09" + b"nightly" + b"files1:0" + b"\x05\x02\x01\x09" + b"small" + b"f1").hex()
    blob = f"decode('{entries}', 'hex')" if headrace.catalog else f"x'{entries}'"
    oracle.catalog(f"UPDATE headrace_label_log SET labels = {blob} WHERE log_id = 1")
    assert is_known(headrace, "nightly", "events") and is_known(headrace, "small", "events")

    headrace.run("flush", *LAKE)
    oracle.catalog("UPDATE headrace_label_log SET expires_at = 0")

    assert is_known(headrace, "nightly", "events") and not is_known(headrace, "small", "events")
