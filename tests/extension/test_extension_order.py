"""Every shape of query arrives whole, and in its order."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

QUERIES = {
    "a table": ("FROM numbers", "parallel"),
    "a filter that empties batches": (
        "FROM numbers WHERE hash(i // 130000) % 3 = 0 OR i = 777777",
        "parallel",
    ),
    "a filter that leaves few rows": ("FROM numbers WHERE hash(i) % 5000 = 0", "parallel"),
    "no rows": ("FROM numbers WHERE hash(i) = 1", "parallel"),
    "no rows, as the planner sees": ("FROM numbers WHERE false", "serial"),
    "unions": (
        "FROM numbers WHERE i % 2 = 1 UNION ALL (FROM numbers WHERE hash(i) = 1 UNION ALL FROM numbers)"
        " UNION ALL FROM numbers WHERE i < 9",
        "parallel",
    ),
    "a union with values": ("FROM numbers UNION ALL VALUES (-1, 'x') UNION ALL FROM numbers", "serial"),
    "a small limit": ("FROM numbers LIMIT 5000 OFFSET 3", "parallel"),
    "a limit of a stream": ("FROM range(1000000) LIMIT 300000 OFFSET 3", "serial"),
    "a large limit": ("FROM numbers WHERE i % 3 = 0 LIMIT 300000", "parallel"),
    "a sort": ("FROM numbers ORDER BY hash(i), i", "parallel"),
    "a source without batches": ("SELECT i FROM range(300000) AS r(i)", "serial"),
    "rows that multiply": ("SELECT i, unnest([1, 2, 3]) AS n FROM numbers WHERE i % 4 = 0", "parallel"),
    "strings of 10 KB": (
        "SELECT i, repeat(md5(text), 320) AS long FROM numbers WHERE i % 200 = 0",
        "parallel",
    ),
}


def order_of(sender, statement):
    plan = sender.run(f"EXPLAIN (FORMAT json) {statement}")[0][1]
    return re.search(r'"Order": "(\w+)"', plan)[1]


@pytest.mark.parametrize("memory", ["1GB", "8MB"])
@pytest.mark.parametrize("name", QUERIES)
def test_a_query_arrives_in_its_order(sender, duck, name, memory):
    query, order = QUERIES[name]
    receiver = duck().serve(f", memory := '{memory}'")
    assert order_of(sender, sender.statement(query, receiver)) == order
    expected = sender.digest(query)
    assert sender.copy(query, receiver, options=", MEMORY '2MB'" * (memory == "8MB")) == expected[0][0]
    assert receiver.digest("FROM t") == expected


def test_the_order_is_given_up_only_where_duckdbs_own_insert_would(sender, receiver):
    def order(query, options=""):
        return order_of(sender, sender.statement(query, receiver, options=options))

    groups = "SELECT i % 300000 AS n, count(*) AS c FROM numbers GROUP BY ALL"
    assert order(groups) == order("FROM numbers", ", PRESERVE_ORDER false") == "unordered"
    assert sender.copy(groups, receiver) == 300000
    assert receiver.digest("FROM t ORDER BY n") == sender.digest(f"{groups} ORDER BY n")

    sender.run("SET preserve_insertion_order = false")
    assert order("FROM numbers") == "unordered"
    assert order("FROM numbers ORDER BY text") == order("FROM numbers", ", PRESERVE_ORDER") == "parallel"
    sender.run("RESET preserve_insertion_order; SET threads = 1")
    assert order("FROM numbers") == "serial"


@pytest.mark.parametrize("settings", [{"preserve_insertion_order": False}, {"threads": 1}])
def test_the_receivers_settings_do_not_change_the_order(sender, duck, settings):
    receiver = duck(**settings).serve()
    sender.copy("FROM numbers", receiver)
    assert receiver.run("SELECT count(*), count(*) FILTER (i != rowid) FROM t") == [(1000000, 0)]


def test_a_receiver_that_parks_its_tasks_for_lack_of_memory_still_finishes(sender, duck, tmp_path):
    receiver = duck(tmp_path / "small.duckdb", memory_limit="150MB").serve(", memory := '8MB'")
    query = " UNION ALL ".join(["SELECT i, md5(text) AS text FROM numbers"] * 3)
    assert sender.copy(query, receiver) == 3000000
    assert receiver.run("SELECT count(*), count(*) FILTER (i != rowid % 1000000) FROM t") == [(3000000, 0)]


def test_a_duckdb_with_one_background_thread_can_send_to_itself(duck):
    """This would hang if a full budget, or a wait for rows, held a thread of DuckDB's."""
    both = duck(threads=2).serve(", memory := '8MB'")
    both.run("CREATE TABLE numbers AS FROM range(2000000) AS r(i)")
    assert both.copy("FROM numbers", both, options=", MEMORY '1MB'") == 2000000
    assert both.value("SELECT count(*) FROM t WHERE i = rowid") == 2000000


def test_loads_that_create_append_to_and_replace_one_table_at_once_stay_whole(sender, receiver):
    def copy(number, table, options):
        with sender.connection.cursor() as cursor:
            query = f"SELECT {number} AS load, i FROM numbers WHERE i < 130000"
            cursor.execute(sender.statement(query, receiver, table, options))

    with ThreadPoolExecutor(20) as pool:
        jobs = [pool.submit(copy, n, "new.appended", "") for n in range(10)]
        jobs += [pool.submit(copy, n, "NEW.replaced", ", REPLACE") for n in range(10)]
    for job in jobs:
        job.result()
    whole = """SELECT count(*) FROM (
        SELECT load FROM new.{} GROUP BY load HAVING list(i ORDER BY rowid) = range(130000))"""
    assert [receiver.value(whole.format(table)) for table in ("appended", "replaced")] == [10, 1]


def test_a_query_arrives_in_a_lake_in_its_order(sender, headrace, read_lake):
    query = QUERIES["a filter that empties batches"][0]
    sender.copy(query, headrace.serve())
    assert [(int(i), text) for i, text in headrace.rows()] == sender.run(query)
    assert read_lake("--check", "--strict") == "ok\n"
