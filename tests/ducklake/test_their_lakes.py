"""Headrace is a good guest in a lake that DuckDB created."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from duck import Duck
from id_table import COLUMNS, assert_same, load, load_arrow, pairs, scan, write_rows

both_catalogs = pytest.mark.catalogs("sqlite", "postgres")


def where(headrace, file="metadata.sqlite"):
    return ("--lake", headrace.catalog or file)


def listing(folder):
    return sorted(path for path in folder.rglob("*") if not path.name.endswith(("-wal", "-shm")))


@pytest.fixture
def owner(headrace, attach):
    """The DuckDB that created the lake."""
    (headrace.folder / "files").mkdir()
    return attach("metadata.sqlite", data_path=f"{headrace.folder}/files/")


def load_and_maintain(headrace, attach, lake, file, **options):
    """Has DuckDB create a lake with these options, and both programs write to it."""
    owner = attach(file, **options)
    owner.run(f"CREATE TABLE t ({COLUMNS}); INSERT INTO t SELECT range, 0 FROM range(100)")
    owner.run("INSERT INTO t VALUES (100, 0)")
    settings, (first_file,) = owner.catalog("FROM ducklake_metadata"), owner.files()
    owner.close()

    assert_same(scan(headrace, lake=lake), pairs(range(101)), "Headrace")
    load(headrace, range(101, 1000), 0, *lake)
    load(headrace, [1000], 0, *lake)
    headrace.run("compact", *lake)
    headrace.run("expire", *lake, "--retain", "0", "--keep-files", "0")
    assert headrace.run("check", *lake).stdout == "ok\n"

    owner = attach(file, **options)
    assert set(settings) <= set(owner.catalog("FROM ducklake_metadata"))
    assert {path.parent for path in owner.files()} == {first_file.parent}
    owner.run("INSERT INTO t VALUES (1001, 0); CHECKPOINT")
    assert_same(owner.rows(), pairs(range(1002)))
    assert_same(scan(headrace, lake=lake), pairs(range(1002)), "Headrace")


@both_catalogs
@pytest.mark.parametrize("data_path", ["{folder}/elsewhere/", "files/", "data/"])
def test_a_lake_with_any_data_path_takes_loads_and_its_owner_still_attaches(headrace, attach, data_path):
    data_path = data_path.format(folder=headrace.folder)
    load_and_maintain(headrace, attach, where(headrace), "metadata.sqlite", data_path=data_path)


@pytest.mark.catalogs("sqlite")
@pytest.mark.parametrize("name", ["metadata.sqlite", "sales.ducklake"])
def test_a_folder_stands_for_the_catalog_that_it_holds(headrace, attach, name):
    folder = headrace.folder / "theirs"
    folder.mkdir()
    load_and_maintain(headrace, attach, ("--lake", "theirs"), f"theirs/{name}", data_path=f"{folder}/files/")
    assert not (folder / "catalog.sqlite").exists()


@pytest.mark.catalogs("sqlite")
@pytest.mark.parametrize("lake", ["theirs", "theirs/metadata.ducklake"])
def test_a_catalog_in_a_duckdb_file_is_refused_with_the_way_forward(headrace, lake):
    folder = headrace.folder / "theirs"
    folder.mkdir()
    owner = Duck(folder / "metadata.ducklake")
    owner.run(f"CREATE TABLE t ({COLUMNS})")
    owner.close()
    before = listing(folder)
    message = headrace.fails("load", write_rows(headrace, [1]), "--table", "t", "--lake", lake)
    assert "DuckDB" in message and "sqlite" in message.lower()
    assert listing(folder) == before


@both_catalogs
def test_a_newer_ducklake_is_refused_with_the_way_to_pin_the_version(headrace, owner):
    owner.run(f"CREATE TABLE t ({COLUMNS})")
    owner.catalog("UPDATE ducklake_metadata SET value = '1.1-dev1' WHERE key = 'version'")
    rows = write_rows(headrace, [1])
    before = listing(headrace.folder)
    for command in [("load", rows, "--table", "t"), ("scan", "t")]:
        message = headrace.fails(*command, *where(headrace))
        assert "1.1-dev1" in message and "ducklake_version" in message.lower()
    assert listing(headrace.folder) == before


@both_catalogs
def test_a_lake_of_added_files_is_read_before_duckdb_has_made_its_data_folder(headrace, attach):
    pq.write_table(pa.table({"id": [1], "v": [0]}), headrace.folder / "added.parquet")
    owner = attach("metadata.sqlite", data_path=f"{headrace.folder}/files/")
    owner.run(f"CREATE TABLE t ({COLUMNS})")
    owner.run(f"CALL ducklake_add_data_files('lake', 't', '{headrace.folder}/added.parquet')")
    assert scan(headrace, lake=where(headrace)) == pairs([1])


@both_catalogs
def test_added_files_are_read_by_their_name_mappings(headrace, owner):
    lake = where(headrace)
    added = headrace.folder / "outside/year=2026/added.parquet"
    added.parent.mkdir(parents=True)
    points = [{"y": 2, "x": 1}, None]
    pq.write_table(pa.table({"unused": ["a", "b"], "point": points, "tags": [[5], []], "ID": [1, 2]}), added)
    owner.run(
        "CREATE TABLE t (id BIGINT, v BIGINT, year BIGINT, point STRUCT(x BIGINT, y BIGINT), tags BIGINT[])"
    )
    owner.run(
        f"CALL ducklake_add_data_files('lake', 't', '{added}', allow_missing => true, "
        "ignore_extra_columns => true, hive_partitioning => true)"
    )
    owner.run("ALTER TABLE t RENAME id TO number")
    rows = [(1, None, 2026, {"x": 1, "y": 2}, [5]), (2, None, 2026, None, [])]
    assert scan(headrace, lake=lake) == owner.rows() == rows
    assert scan(headrace, "--where", "number = 2", lake=lake) == rows[1:]

    load_arrow(headrace, pa.table({"number": [3]}), *lake)
    rows.append((3, None, None, None, None))
    headrace.run("compact", *lake)
    assert scan(headrace, lake=lake) == owner.rows() == rows
    assert headrace.run("check", *lake).stdout == "ok\n"


@both_catalogs
@pytest.mark.parametrize("count", [2, 100], ids=["inlined", "in_a_file"])
@pytest.mark.parametrize(("default", "y"), [("", None), ("DEFAULT 7", 7)], ids=["no_default", "default"])
def test_a_struct_field_that_duckdb_added_is_read_and_loaded(headrace, owner, count, default, y):
    lake = where(headrace)
    owner.run("CREATE TABLE t (id BIGINT, point STRUCT(x BIGINT))")
    owner.run(f"INSERT INTO t SELECT range, {{'x': range}} FROM range({count})")
    owner.run(f"ALTER TABLE t ADD COLUMN point.y BIGINT {default}")
    rows = [(id, {"x": id, "y": y}) for id in range(count)]
    assert scan(headrace, lake=lake) == owner.rows() == rows

    load_arrow(headrace, pa.table({"id": [count], "point": [{"x": 1, "y": 2}]}), *lake)
    rows.append((count, {"x": 1, "y": 2}))
    assert scan(headrace, lake=lake) == owner.rows() == rows
    headrace.run("compact", *lake)
    assert scan(headrace, lake=lake) == owner.rows() == rows


@both_catalogs
@pytest.mark.parametrize(
    "column",
    [
        "BIGINT DEFAULT 42",
        "BIGINT DEFAULT -1",
        "DECIMAL(9,2) DEFAULT 1.5",
        "VARCHAR DEFAULT 'it''s'",
        "BOOLEAN DEFAULT true",
        "DATE DEFAULT '2026-01-02'",
        "DATE DEFAULT DATE '2026-01-02'",
    ],
)
def test_a_column_that_a_load_lacks_gets_its_constant_default(headrace, owner, column):
    owner.run(f"CREATE TABLE t (id BIGINT, filled {column}); INSERT INTO t (id) VALUES (0)")
    default = owner.value("SELECT filled FROM t")
    load_arrow(headrace, pa.table({"id": [1]}), *where(headrace))
    load_arrow(headrace, pa.table({"id": range(2, 1000)}), *where(headrace))
    assert_same(owner.rows(), pairs(range(1000), default))
    assert_same(scan(headrace, lake=where(headrace)), pairs(range(1000), default), "Headrace")
