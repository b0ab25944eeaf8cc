"""What is wrong with the source is said before anything is done, with the statements that mend it."""

import pytest

TABLE = "CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 1, 1), (2, 2, 2)"


def made_by_us(source):
    return source.sql("""
        SELECT slot_name FROM pg_replication_slots WHERE database = current_database()
        UNION ALL SELECT pubname FROM pg_publication ORDER BY 1""")


def test_a_wrong_wal_level_is_named_with_its_cure(headrace, postgres):
    error = headrace.fails("replicate", "--from", postgres.new_database(), "--lake", "lake")
    assert "wal_level is replica" in error
    assert "ALTER SYSTEM SET wal_level = logical; and then restart PostgreSQL" in error


def test_running_what_each_refusal_says_lets_a_plain_user_replicate(source):
    user = f"user_{source.name}"
    source.sql(f"""
        CREATE ROLE {user} LOGIN PASSWORD 'hush'; {TABLE}; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE SCHEMA s; CREATE TABLE s.log (n int)""")
    uri = source.uri.replace("tester", f"{user}:hush")
    for expected in ("REPLICATION", "GRANT SELECT", "BYPASSRLS", "CREATE PUBLICATION"):
        error = source.refusal(uri=uri)
        assert expected in error and "hush" not in error
        assert made_by_us(source) == []
        source.sql(error.split("have an administrator run: ")[1])
    assert "hush" not in source.catch_up(uri=uri)
    source.sql("UPDATE t SET a = 5")
    source.catch_up(uri=uri)
    source.assert_same("t", "s.log")


@pytest.mark.parametrize("password", ["hush", "hu@sh", "hu/sh"])
def test_a_source_that_cannot_be_reached_fails_at_once_and_shows_no_password(source, password):
    uri = source.uri.replace("tester", f"tester:{password}") + "_missing"
    error = source.headrace.fails("replicate", "--from", uri, "--lake", "lake")
    assert "the source" in error and "sh@" not in error and "hu" not in error.replace("such", "")


def test_remove_drops_what_it_made_and_nothing_while_it_runs(source):
    source.sql(f"{TABLE}; CREATE PUBLICATION theirs")
    replicator = source.follow()
    assert "another process is replicating" in source.headrace.fails(
        "replicate", "--from", source.uri, "--remove"
    )
    replicator.stop()
    assert source.headrace.run("replicate", "--from", source.uri, "--remove").stdout.splitlines() == [
        f"dropped the slot {source.slot}",
        f"dropped the publication {source.slot}",
        f"dropped the publication inserts_{source.slot}",
    ]
    assert made_by_us(source) == [("theirs",)]
    source.assert_same("t")


def test_the_users_publication_and_slot_are_used_as_they_are(source):
    source.sql(f"{TABLE}; CREATE TABLE secret (n int); CREATE PUBLICATION theirs FOR TABLE t")
    theirs = ("--publication", "theirs", "--slot", f"theirs_{source.name}")
    source.sql(source.refusal(*theirs).split("create it with: ")[1])
    source.sql("INSERT INTO t VALUES (3)")  # The slot and the copy both have this.
    source.catch_up(*theirs)
    source.sql("UPDATE t SET a = 0")
    source.catch_up(*theirs)
    source.assert_same("t")
    assert source.headrace.tables() == ["headrace.replication", "t"]
    assert 'the publication has no table "secret"' in source.refusal(*theirs, "--tables", "secret")

    source.sql("ALTER PUBLICATION theirs DROP TABLE t")
    source.sql("DELETE FROM t WHERE id = 1; ALTER PUBLICATION theirs ADD TABLE t")
    source.catch_up(*theirs)
    source.assert_same("t")
    source.headrace.run("replicate", "--from", source.uri, "--remove", *theirs)
    assert made_by_us(source) == [("theirs",), (f"theirs_{source.name}",)]


def test_a_publications_columns_and_filter_hold_for_the_copy_too(source):
    source.skip_before(15)
    source.sql(f"{TABLE}; CREATE PUBLICATION theirs FOR TABLE t (id, b) WHERE (id > 1)")
    source.catch_up("--publication", "theirs")
    assert source.rows("t") == [(2, 2)]
    source.sql("UPDATE t SET id = 5 WHERE id = 1; UPDATE t SET id = 0 WHERE id = 2")
    assert "copying" not in source.catch_up("--publication", "theirs")
    assert source.rows("t") == [(5, 1)]


def test_the_users_publication_may_have_a_table_without_an_identity(source):
    source.sql("CREATE TABLE t (n int); CREATE PUBLICATION theirs FOR TABLE t WITH (publish = 'insert')")
    for number in (1, 2):
        source.sql(f"INSERT INTO t VALUES ({number})")
        source.catch_up("--publication", "theirs")
    source.assert_same("t")


def test_the_users_slot_may_be_older_than_the_publication(source):
    slot = f"theirs_{source.name}"
    source.sql(TABLE)
    source.sql(f"SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')")
    for number in (3, 4):
        source.sql(f"INSERT INTO t VALUES ({number})")
        source.catch_up("--slot", slot)
    source.assert_same("t")


@pytest.mark.parametrize(
    ("members", "leave", "come_back"),
    [
        ("ALL TABLES", "ALTER TABLE t SET UNLOGGED", "ALTER TABLE t SET LOGGED"),
        ("TABLES IN SCHEMA public", "ALTER TABLE t SET SCHEMA o", "ALTER TABLE o.t SET SCHEMA public"),
        (
            "TABLES IN SCHEMA public",
            "ALTER PUBLICATION theirs DROP TABLES IN SCHEMA public",
            "ALTER PUBLICATION theirs ADD TABLES IN SCHEMA public",
        ),
    ],
)
def test_a_table_that_was_out_of_the_users_publication_for_a_while_is_copied(
    source, members, leave, come_back
):
    source.skip_before(15 if "SCHEMA" in members else 14)
    source.sql(f"{TABLE}; CREATE SCHEMA o; CREATE PUBLICATION theirs FOR {members}")
    source.catch_up("--publication", "theirs")
    source.sql("ALTER TABLE t ADD c int; INSERT INTO t VALUES (3)")
    assert "copying" not in source.catch_up("--publication", "theirs")
    for statement in (leave, "SET search_path = public, o; INSERT INTO t VALUES (4)", come_back):
        source.sql(statement)
    source.catch_up("--publication", "theirs")
    source.assert_same("t")


def test_a_published_schema_overrides_a_filter_and_has_the_partitions_of_other_schemas(source):
    source.skip_before(15)
    source.sql(f"""{TABLE}; CREATE SCHEMA o;
        CREATE TABLE o.p (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF o.p DEFAULT;
        CREATE TABLE q (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE q0 PARTITION OF q DEFAULT;
        CREATE PUBLICATION theirs FOR TABLE t WHERE (id > 10), TABLES IN SCHEMA public
            WITH (publish_via_partition_root)""")
    for number in (3, 4):
        source.sql(";".join(f"INSERT INTO {table} VALUES ({number})" for table in ("t", "o.p", "q")))
        assert "warning" not in source.catch_up("--publication", "theirs")
    source.assert_same("t", "part", "q")


def test_a_generated_column_comes_through_a_users_publication_that_sends_it(source):
    source.skip_before(18)
    source.sql("""CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED);
        CREATE PUBLICATION theirs FOR TABLE t WITH (publish_generated_columns = stored)""")
    source.catch_up("--publication", "theirs")
    source.sql("INSERT INTO t VALUES (1)")
    assert "copying" not in source.catch_up("--publication", "theirs")
    source.assert_same("t")


@pytest.mark.parametrize(
    ("tables", "options", "cause"),
    [
        ("", (), "the source has no table to replicate"),
        (TABLE, ("--tables", "t,typo"), 'the source has no table "typo"'),
        (TABLE, ("--name", "Shop"), "lower-case letters"),
        (TABLE, ("--publication", "typo"), 'no publication "typo"'),
        ('CREATE TABLE t (n int); CREATE TABLE "T" (n int)', (), "would have one name in the lake"),
        (
            "CREATE TABLE t (n int); CREATE SCHEMA main; CREATE TABLE main.t (n int)",
            (),
            "would have one name",
        ),
        ('CREATE TABLE t (n int, "N" int)', (), "differs only in case"),
        ("CREATE TABLE t (id int PRIMARY KEY, __op int)", (), "a name that the lake keeps"),
        (";".join(f"CREATE TABLE t{n} (n int)" for n in range(1000)), (), "one replication takes 999"),
    ],
    ids=range(9),
)
def test_a_refusal_leaves_nothing_in_the_source(source, tables, options, cause):
    source.sql(tables or "SELECT")
    assert cause in source.refusal(*options)
    assert made_by_us(source) == []


def test_a_table_that_cannot_be_published_is_named(source):
    source.sql(f"{TABLE}; CREATE UNLOGGED TABLE scratch (n int)")
    assert 'table "scratch" is not replicated: it is unlogged' in source.catch_up()
    assert "it is unlogged" in source.refusal("--tables", "t,scratch")


def test_a_table_of_the_lakes_own_is_never_overwritten(source):
    source.sql(TABLE)
    source.headrace.load("-", stdin=b"id\n7\n")
    assert 'the lake has a table "t" that this replication has not made' in source.refusal("--recopy")
    assert source.rows("t") == [(7,)]
    assert made_by_us(source) == []


def test_a_second_lake_does_not_take_the_slot_of_the_first(source):
    source.sql(TABLE)
    source.catch_up()
    source.where = ("--lake", "second")
    assert "choose another --name" in source.refusal()
    source.catch_up("--name", f"{source.name}_second")
    source.where = ("--lake", "lake")
    assert "copying" not in source.catch_up()


def test_a_lake_whose_catalog_is_in_the_source_does_not_replicate_itself(source):
    source.sql(TABLE)
    source.where = ("--lake", source.uri, "--data", "data")
    source.catch_up()
    assert source.headrace.run("table", "list", *source.where).stdout.split() == ["headrace.replication", "t"]


def test_a_server_whose_sink_is_no_lake_refuses_by_name(source):
    source.sql(TABLE)
    source.where = ("--server", source.headrace.serve(sink=("--adbc", "sqlite", "--uri", "t.db")).address)
    assert "replication needs a lake" in source.refusal()
    assert made_by_us(source) == []


def test_ctrl_c_ends_the_wait_for_an_open_transaction(source):
    source.sql(f"{TABLE}; CREATE TABLE other (n int)")
    with source.session() as session:
        session.execute("BEGIN; INSERT INTO other VALUES (1)")
        replicator = source.start()
        replicator.wait_for("waits for the source's open transactions")
        replicator.stop()
        session.execute("COMMIT")
    source.catch_up()
    source.assert_same("t", "other")
