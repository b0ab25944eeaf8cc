"""Loads into several tables that become visible together."""

from concurrent.futures import ThreadPoolExecutor

import headrace as hr
import pyarrow as pa
import pytest

TABLES = ("orders", "items")


def numbers(*ids):
    return pa.table({"id": pa.array(ids, pa.int64())})


def ids(lake, table, snapshot=None):
    return sorted(pa.table(lake.scan(table, snapshot=snapshot))["id"].to_pylist())


@pytest.fixture(autouse=True)
def tables(lake):
    lake.create_table("orders", "id BIGINT, state VARCHAR", key=["id"])
    lake.create_table("items", "id BIGINT")


def test_plain_keyed_and_new_tables_show_in_one_snapshot(lake, client):
    columns = dict.fromkeys((*TABLES, "fresh"), numbers().schema)
    with client.transaction(columns, label="a") as stream:
        stream.append(numbers(1), "orders")
        stream.append(numbers(*range(50_000)), "items")
        stream.append(numbers(3), "fresh")
        stream.append(numbers(2), "orders")
        receipt = stream.commit()
    assert (receipt.rows, receipt.visible) == (50_003, True)
    assert [len(ids(lake, table, receipt.snapshot)) for table in columns] == [2, 50_000, 1]
    assert [ids(lake, table, receipt.snapshot - 1) for table in TABLES] == [[], []]
    assert client.load_tables({"orders": numbers(9), "items": numbers(9)}, label="a").duplicate


def test_a_refusal_by_one_table_leaves_all_as_they_were(lake, client):
    with pytest.raises(hr.RefusedError, match="id"):
        client.load_tables({"items": numbers(1), "orders": numbers(None)}, label="a")
    assert client.load_tables({"items": numbers(2), "orders": numbers(2)}, label="a").rows == 2
    assert [ids(lake, table) for table in TABLES] == [[2], [2]]


def test_a_label_that_only_one_of_the_tables_has_is_refused(lake, client):
    client.load(numbers(1), "items", label="a")
    with pytest.raises(hr.Error, match="items"):
        client.load_tables({"orders": numbers(2), "items": numbers(2)}, label="a")
    assert [ids(lake, table) for table in TABLES] == [[], [1]]


def test_a_prepared_transaction_is_committed_or_aborted_through_any_of_its_tables(lake, client):
    for label, number in (("kept", 1), ("dropped", 2)):
        with client.transaction(dict.fromkeys(TABLES, numbers().schema), label=label) as stream:
            for table in TABLES:
                stream.append(numbers(number), table)
            stream.prepare()
    assert [ids(lake, table) for table in TABLES] == [[], []]
    client.abort_prepared("orders", "dropped")
    client.commit_prepared("items", ["kept"])
    assert [ids(lake, table) for table in TABLES] == [[1], [1]]
    assert [client.list_prepared(table) for table in TABLES] == [[], []]


def test_small_transactions_in_opposite_orders_merge_and_balance_at_every_snapshot(lake, client):
    def commit(number):
        order = TABLES if number % 2 else TABLES[::-1]
        return client.load_tables(dict.fromkeys(order, numbers(number))).snapshot

    with ThreadPoolExecutor(16) as pool:
        snapshots = set(pool.map(commit, range(200)))
    assert ids(lake, "orders") == list(range(200))
    for snapshot in snapshots:
        assert ids(lake, "orders", snapshot) == ids(lake, "items", snapshot)


def test_a_small_transaction_follows_a_change_of_one_of_its_tables(lake, client):
    rows = {"orders": numbers(1), "items": numbers(*range(5000))}  # The second makes a file.
    client.load_tables(rows)
    lake.alter_table("orders", drop_columns=["state"])
    client.load_tables(rows)
    assert [len(ids(lake, table)) for table in TABLES] == [1, 10_000]


def test_each_table_may_have_its_own_options(lake, client):
    client.load_tables({"orders": pa.table({"id": [1], "state": ["new"]}), "items": numbers(1)})
    client.load_tables({"orders": numbers(1), "items": numbers(2)}, per_table={"items": {"replace": True}})
    assert pa.table(lake.scan("orders")).to_pylist() == [{"id": 1, "state": "new"}]
    assert ids(lake, "items") == [2]


def test_wrong_calls_are_refused(client):
    with pytest.raises(hr.RefusedError, match="twice"):
        client.load_tables({"items": numbers(1), "ITEMS": numbers(2)})
    stream = client.transaction(dict.fromkeys(TABLES, numbers().schema))
    with pytest.raises(hr.RefusedError, match="table must be one of"), stream:
        stream.append(numbers(1))
