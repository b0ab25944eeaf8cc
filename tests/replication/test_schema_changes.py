"""After a change to a table's definition, its rows read as they do in the source."""

import pytest

PARTITIONED = """
    CREATE TABLE p (id int, day int, note text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (10);
    CREATE TABLE p1 (note text, day int NOT NULL, id int NOT NULL);
    ALTER TABLE p ATTACH PARTITION p1 FOR VALUES FROM (10) TO (20);
    INSERT INTO p SELECT n, n, 'row ' || n FROM generate_series(0, 19) n"""
NEW_PARTITION = "CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (20) TO (30)"


@pytest.fixture
def copied(source):
    source.sql("""
        CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 10, 100), (2, 20, NULL);
        CREATE TABLE other (n int)""")
    source.catch_up()
    return source


@pytest.mark.parametrize(
    ("change", "copies"),
    [
        ("ALTER TABLE t ADD c text", False),
        ("ALTER TABLE t ADD c text; UPDATE t SET c = 'new' WHERE id = 2", False),
        ("ALTER TABLE t ADD c int; ALTER TABLE t ALTER c SET DEFAULT 5; INSERT INTO t VALUES (8)", False),
        ("ALTER TABLE t ALTER a SET NOT NULL; CREATE INDEX ON t (a)", False),
        ("CLUSTER t USING t_pkey", False),
        ("ALTER TABLE t ADD c int DEFAULT 7", True),
        ("ALTER TABLE t ADD c int DEFAULT 7; CLUSTER t USING t_pkey", True),
        ("ALTER TABLE t ADD c int DEFAULT random() * 1000", True),
        ("ALTER TABLE t ADD c serial", True),
        ("ALTER TABLE t DROP a", True),
        ("ALTER TABLE t DROP b; ALTER TABLE t ADD b int", True),
        ("ALTER TABLE t ADD c int; UPDATE t SET c = 1; ALTER TABLE t DROP c; ALTER TABLE t ADD c int", True),
        ("ALTER TABLE t RENAME a TO c", True),
        ("ALTER TABLE t RENAME a TO c; UPDATE t SET c = 0; ALTER TABLE t RENAME c TO a", True),
        ("ALTER TABLE t ALTER a TYPE bigint", True),
        ("ALTER TABLE t ALTER id TYPE text", True),
        ("ALTER TABLE t ALTER a TYPE int USING a * 2", True),
        ("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (a)", True),
        ("ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET id = id + 10", False),
        ("REINDEX TABLE CONCURRENTLY t", False),
        (
            "ALTER TABLE t REPLICA IDENTITY FULL, DROP CONSTRAINT t_pkey; UPDATE t SET id = id + 1;"
            "ALTER TABLE t ADD PRIMARY KEY (id)",
            True,
        ),
        (
            "ALTER TABLE t ALTER a SET NOT NULL; CREATE UNIQUE INDEX i ON t (a);"
            "ALTER TABLE t REPLICA IDENTITY USING INDEX i; UPDATE t SET id = id + 10;"
            "ALTER TABLE t REPLICA IDENTITY DEFAULT",
            True,
        ),
        ("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (5)", True),
        ("CREATE TABLE u (LIKE t INCLUDING ALL); DROP TABLE t; ALTER TABLE u RENAME TO t", True),
    ],
)
def test_the_lake_follows_in_one_snapshot(copied, change, copies):
    before = copied.snapshots()[-1]
    copied.sql("UPDATE t SET a = a + 1; INSERT INTO other VALUES (1)")
    copied.sql(change)
    copied.sql("INSERT INTO t SELECT 9, 9; INSERT INTO other VALUES (2)")
    assert ("copying" in copied.catch_up()) == copies
    copied.assert_same("t", "other")
    if copies:
        for snapshot in (snapshot for snapshot in copied.snapshots() if snapshot > before):
            assert [copied.rows(table, snapshot) for table in ("t", "other")] == [
                copied.rows("t"),
                [(1,), (2,)],
            ]
    assert copied.rows("t", before) == [(1, 10, 100), (2, 20, None)]

    copied.sql("DELETE FROM t WHERE id::text = '9'")
    assert "copying" not in copied.catch_up()
    copied.assert_same("t")


def test_a_running_replication_takes_up_new_tables_and_keeps_dropped_ones(copied, read_lake):
    replicator = copied.follow()
    copied.sql("""
        CREATE TABLE fresh (id int PRIMARY KEY); INSERT INTO fresh SELECT generate_series(1, 2000);
        ALTER TABLE t ADD c int DEFAULT 3; DROP TABLE other""")
    copied.wait_for_slot()
    copied.sql("DELETE FROM fresh WHERE id > 5; UPDATE t SET c = 4 WHERE id = 1")
    copied.wait_for_slot()
    copied.assert_same("fresh", "t")
    replicator.stop()
    assert 'table "other" is gone from the source, and stays in the lake' in replicator.log
    assert "other" in copied.headrace.tables()
    assert read_lake("--check", "--strict") == "ok\n"


def test_a_table_that_is_created_anew_keeps_the_layout_that_its_user_gave_it(copied):
    with copied.lake() as lake:
        lake.alter_table("t", sorted_by="a DESC", partitioned_by="b", options={"parquet_compression": "zstd"})
    copied.sql("ALTER TABLE t ADD c int DEFAULT 1")
    copied.catch_up()
    with copied.lake() as lake:
        info = lake.describe_table("t")
    assert (info.sorted_by, info.partitioned_by) == ("a DESC NULLS LAST", "b")
    assert info.options["parquet_compression"] == "zstd"
    copied.sql("ALTER TABLE t DROP a, DROP b")
    copied.catch_up()
    copied.assert_same("t")


def test_a_generated_column_is_right_or_left_out_and_never_null(copied):
    copied.sql("ALTER TABLE t ADD twice int GENERATED ALWAYS AS (a * 2) STORED")
    log = copied.catch_up()
    copied.sql("UPDATE t SET a = 4 WHERE id = 1")
    copied.catch_up()
    if copied.version() >= 18:
        copied.assert_same("t")
    else:
        assert 'without its generated column "twice"' in log
        assert copied.rows("t") == [(1, 4, 100), (2, 20, None)]


@pytest.mark.parametrize(("kind", "value"), [("mood", "'{}'"), ("feeling", "'{}'"), ("pair", "ROW('{}')")])
def test_a_renamed_label_of_an_enum_reaches_old_rows_however_new_it_is(source, kind, value):
    source.sql(f"""
        CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN feeling AS mood; CREATE TYPE pair AS (mood mood);
        CREATE TABLE t (id int PRIMARY KEY, v {kind}); INSERT INTO t VALUES (1, {value.format("sad")})""")
    source.catch_up()
    source.sql("ALTER TYPE mood ADD VALUE 'worse' BEFORE 'sad'")
    source.sql(f"INSERT INTO t VALUES (2, {value.format('worse')})")
    assert ("copying" in source.catch_up()) == (kind == "pair")
    source.sql("ALTER TYPE mood ADD VALUE 'fien'")
    source.sql(f"INSERT INTO t VALUES (3, {value.format('fien')})")
    for change in (
        "ALTER TYPE mood RENAME VALUE 'fien' TO 'fine'",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
        "ALTER TYPE pair ADD ATTRIBUTE n int",
    ):
        source.sql(change)
        source.catch_up()
        source.assert_same("t")


@pytest.mark.parametrize(
    ("change", "copies"),
    [
        ("UPDATE p SET day = 15 WHERE id = 1; UPDATE p1 SET note = NULL; DELETE FROM p0 WHERE id = 2", False),
        (f"{NEW_PARTITION}; COMMIT; INSERT INTO p VALUES (1, 25)", False),
        (f"{NEW_PARTITION}; COMMIT; INSERT INTO p VALUES (1, 25); COMMIT; TRUNCATE p2", True),
        (f"{NEW_PARTITION}; COMMIT; INSERT INTO p VALUES (1, 25); COMMIT; DROP TABLE p2", True),
        (f"{NEW_PARTITION}; INSERT INTO p VALUES (1, 25); TRUNCATE p2", True),
        (f"BEGIN; SAVEPOINT s; {NEW_PARTITION}; INSERT INTO p VALUES (1, 25); TRUNCATE p2; COMMIT", True),
        (
            "ALTER TABLE p DETACH PARTITION p0; DELETE FROM p0 WHERE id = 2;"
            "ALTER TABLE p ATTACH PARTITION p0 FOR VALUES FROM (0) TO (10)",
            True,
        ),
        (
            "ALTER TABLE p0 ALTER note SET NOT NULL; CREATE UNIQUE INDEX i ON p0 (note);"
            "ALTER TABLE p0 REPLICA IDENTITY USING INDEX i; UPDATE p0 SET id = 99 WHERE id = 1;"
            "ALTER TABLE p0 REPLICA IDENTITY DEFAULT",
            True,
        ),
        ("ALTER TABLE p ADD c int", False),
        ("ALTER TABLE p ADD c int DEFAULT 3", True),
        ("TRUNCATE p1", True),
        ("DROP TABLE p0", True),
        ("ALTER TABLE p DETACH PARTITION p0", True),
        (
            "CREATE TABLE p2 (LIKE p); INSERT INTO p2 VALUES (1, 25);"
            "ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (20) TO (30)",
            True,
        ),
        (
            "CREATE TABLE q (LIKE p) PARTITION BY RANGE (id); CREATE TABLE q0 PARTITION OF q DEFAULT;"
            "INSERT INTO q VALUES (1, 25); ALTER TABLE p ATTACH PARTITION q FOR VALUES FROM (20) TO (30)",
            True,
        ),
    ],
)
def test_a_partitioned_table_is_one_table(source, change, copies):
    source.sql(PARTITIONED)
    source.catch_up()
    assert source.headrace.tables() == ["headrace.replication", "p"]
    source.sql(change)
    assert ('copying table "p"' in source.catch_up()) == copies
    source.assert_same("p")


def test_a_table_that_was_a_partition_for_a_while_has_the_rows_of_that_time(source):
    source.sql(f"{PARTITIONED}; CREATE TABLE s (LIKE p INCLUDING ALL)")
    source.catch_up()
    source.sql("ALTER TABLE p ATTACH PARTITION s FOR VALUES FROM (20) TO (30)")
    source.sql("INSERT INTO p VALUES (1, 25)")
    source.sql("ALTER TABLE p DETACH PARTITION s")
    source.catch_up()
    source.assert_same("p", "s")


def test_a_copy_says_that_it_waits_for_an_open_transaction(copied):
    replicator = copied.follow()
    with copied.session() as session:
        session.execute("BEGIN; INSERT INTO other VALUES (1)")
        copied.sql("CREATE TABLE fresh (n int)")
        replicator.wait_for("taking a snapshot to read rows, which waits for the source's open transactions")
        session.execute("COMMIT")
    copied.wait_for_slot()
    copied.assert_same("fresh", "other")


def test_a_table_that_was_left_out_for_a_while_is_copied_again(copied):
    copied.catch_up("--tables", "other")
    copied.sql("UPDATE t SET a = 0")
    copied.catch_up("--tables", "other")
    assert copied.rows("t") == [(1, 10, 100), (2, 20, None)]
    copied.catch_up("--tables", 'public."T", other')
    copied.assert_same("t")
