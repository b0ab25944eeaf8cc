"""DuckDB reads a replicated lake, with its tables that were copied without a publish or created anew."""

import pytest
from id_table import assert_same
from replicated import Replicated

pytestmark = pytest.mark.catalogs("sqlite", "postgres")


@pytest.mark.parametrize("order", ["n", "md5(n::text)"])
def test_duckdb_reads_every_snapshot_of_a_replica_and_keeps_it_up(headrace, attach, logical_postgres, order):
    source = Replicated(headrace, logical_postgres)
    states = {}

    def change(sql):
        source.sql(sql)
        source.catch_up()
        states[source.snapshots()[-1]] = sorted(source.sql("SELECT * FROM t"))

    # Enough for the first copy to go to files as it arrives.
    change(f"""CREATE TABLE t (id int PRIMARY KEY, v int, note text);
        INSERT INTO t SELECT n, n, repeat(md5(n::text), 30) FROM generate_series(1, 10000) n
        ORDER BY {order}""")
    change("UPDATE t SET v = -v WHERE id % 3 = 0; DELETE FROM t WHERE id < 5")
    change("ALTER TABLE t ADD more int; UPDATE t SET more = 1, id = -id WHERE id = 7")
    change("ALTER TABLE t ALTER v TYPE text")
    change("DELETE FROM t WHERE id = 8")
    change("ALTER TABLE t DROP note")
    change("UPDATE t SET more = 2 WHERE id = 9")

    duck = attach()
    for snapshot, rows in states.items():
        assert_same(duck.rows(snapshot=snapshot), rows, f"snapshot {snapshot}")
    duck.run("CHECKPOINT")
    change("UPDATE t SET more = 3 WHERE id IN (9, 10)")
    assert_same(attach().rows(), states[max(states)], "after DuckDB's upkeep")
    headrace.run("check", "--lake", "lake")
    source.close()
