"""The independent reader's checks fire. Each test breaks one rule in a tiny lake that it writes itself."""

import sqlite3

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import read_lake

TABLE = 1  # The id of the only table, t, which has the column n.


class TinyLake:
    """Has the snapshots 0 to 5. The table is there from snapshot 1."""

    def __init__(self, folder):
        self.folder = folder
        self.catalog = sqlite3.connect(folder / "catalog.sqlite", autocommit=True)
        self.catalog.execute("PRAGMA synchronous = OFF")
        for table, columns in read_lake.CATALOG.items():
            self.catalog.execute(f"CREATE TABLE ducklake_{table} ({columns.replace(' ', ', ')})")
        self.catalog.execute("CREATE TABLE ducklake_inlined_delete_1 (file_id, row_id, begin_snapshot)")
        self.insert("metadata", key="version", value="1.0")
        self.insert("metadata", key="data_path", value="data/")
        for snapshot in range(6):
            counters = {"schema_version": snapshot, "next_catalog_id": 100, "next_file_id": 100}
            self.insert("snapshot", snapshot_id=snapshot, snapshot_time="2026-01-01 00:00:00+00", **counters)
            self.insert("snapshot_changes", snapshot_id=snapshot, changes_made="")
        self.insert("schema", schema_id=0, begin_snapshot=0, schema_name="main")
        self.insert("table", table_id=TABLE, begin_snapshot=1, schema_id=0, table_name="t")
        self.insert("table_stats", table_id=TABLE, next_row_id=1000)
        self.add_column(1, "n")

    def insert(self, table, **values):
        marks = ", ".join("?" * len(values))
        sql = f"INSERT INTO ducklake_{table} ({', '.join(values)}) VALUES ({marks})"
        self.catalog.execute(sql, list(values.values()))

    def add_column(self, column_id, name):
        column = {"column_id": column_id, "column_order": column_id, "column_name": name}
        self.insert("column", table_id=TABLE, begin_snapshot=1, column_type="int64", **column)

    def write(self, name, rows):
        """Writes a Parquet file, and returns what the catalog says of any file."""
        path = self.folder / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows, path, compression="none", use_dictionary=False, write_page_checksum=True)
        content = path.read_bytes()
        sizes = {"file_size_bytes": len(content), "footer_size": int.from_bytes(content[-8:-4], "little")}
        return {"table_id": TABLE, "path": name, "path_is_relative": 1, **sizes}

    def add_data_file(self, file_id, name, rows=None, **more):
        if rows is None:
            field = pa.field("n", pa.int64(), metadata={"PARQUET:field_id": "1"})
            rows = pa.table({"n": range(10)}, pa.schema([field]))
        counts = {"record_count": len(rows), "row_id_start": file_id * 10}
        file = self.write(name, rows)
        self.insert("data_file", data_file_id=file_id, begin_snapshot=1, **counts, **file, **more)
        self.insert("file_column_stats", data_file_id=file_id, table_id=TABLE, column_id=1)

    def add_delete_file(self, file_id, snapshots_by_position, end_snapshot=None):
        """Deletes from data file 0."""
        positions, snapshots = list(snapshots_by_position), list(snapshots_by_position.values())
        columns = {"file_path": ["a.parquet"] * len(positions), "pos": positions}
        rows = pa.table(columns | {"_ducklake_internal_snapshot_id": snapshots})
        file = self.write(f"deletes-{file_id}.parquet", rows)
        life = {"begin_snapshot": max(snapshots), "end_snapshot": end_snapshot}
        self.insert(
            "delete_file", delete_file_id=file_id, data_file_id=0, delete_count=len(rows), **life, **file
        )

    def note(self, snapshot, changes):
        sql = "UPDATE ducklake_snapshot_changes SET changes_made = ? WHERE snapshot_id = ?"
        self.catalog.execute(sql, [changes, snapshot])

    def problems(self, **rules):
        return list(read_lake.check(read_lake.Lake(self.folder), **rules))

    def new_problem(self, **rules):
        """The one problem that is found with these rules, and not without them."""
        assert self.problems() == []
        (problem,) = self.problems(**rules)
        return problem


@pytest.fixture
def lake(tmp_path):
    lake = TinyLake(tmp_path)
    lake.add_data_file(0, "a.parquet")
    yield lake
    lake.catalog.close()


def test_a_second_delete_file_is_found_even_if_the_first_has_ended(lake):
    lake.add_delete_file(10, {1: 2}, end_snapshot=3)
    assert lake.problems(strict=True) == []
    lake.add_delete_file(11, {1: 2, 4: 3})
    assert "data file 0 has 2 delete files" in lake.new_problem(strict=True)


def test_a_delete_file_that_reaches_past_an_inlined_delete_is_found(lake):
    lake.add_delete_file(10, {1: 2, 4: 4})
    lake.insert("inlined_delete_1", file_id=0, row_id=7, begin_snapshot=5)
    assert lake.problems(strict=True) == []
    lake.insert("inlined_delete_1", file_id=0, row_id=8, begin_snapshot=3)
    assert "reaches past its data file's inlined delete of snapshot 3" in lake.new_problem(strict=True)


def test_a_position_that_is_deleted_in_both_ways_is_found(lake):
    lake.add_delete_file(10, {4: 2})
    lake.insert("inlined_delete_1", file_id=0, row_id=4, begin_snapshot=3)
    assert "position 4 is an inlined delete too" in lake.new_problem(strict=True)


def test_a_partition_with_live_files_in_two_folders_is_found(lake):
    def add(file_id, name, value, **more):
        lake.add_data_file(file_id, name, partition_id=2, **more)
        lake.insert(
            "file_partition_value", data_file_id=file_id, partition_key_index=0, partition_value=value
        )

    add(1, "bucket=0/b.parquet", "0")
    add(2, "bucket=1/c.parquet", "1")
    add(3, "ended.parquet", "0", end_snapshot=2)
    assert lake.problems(strict=True) == []
    add(4, "live.parquet", "0")
    assert "partition '0' has files in 2 folders" in lake.new_problem(strict=True)


@pytest.mark.parametrize("bound", [{"min_value": "0"}, {"max_value": "9"}])
def test_one_bound_without_the_other_is_found(lake, bound):
    lake.insert("table_column_stats", table_id=TABLE, column_id=1, **bound)
    assert "one bound without the other" in lake.new_problem(strict=True)


@pytest.mark.parametrize(
    ("note", "missing"),
    [
        ("inlined_delete", "deleted_from_table"),
        ("merge_adjacent", "inlined_delete"),
        ("rewrite_delete", "inlined_delete"),
    ],
)
def test_a_missing_conflict_note_is_found_only_in_a_lake_that_only_headrace_wrote(lake, note, missing):
    lake.note(3, f"{note}:{TABLE}")
    assert lake.problems(strict=True) == []
    assert f"without noting {missing}" in lake.new_problem(only_headrace=True)
    lake.note(3, f"{note}:{TABLE},{missing}:{TABLE}")
    assert lake.problems(only_headrace=True) == []


def test_an_inlined_delete_before_the_first_data_file_needs_no_second_note(lake):
    lake.note(1, f"inlined_delete:{TABLE}")
    assert lake.problems(only_headrace=True) == []


def test_a_flipped_bit_is_found_by_its_page_checksum(lake):
    assert lake.problems(strict=True) == []
    path = lake.folder / "data/a.parquet"
    content = bytearray(path.read_bytes())
    content[content.index((5).to_bytes(8, "little") + (6).to_bytes(8, "little"))] ^= 1
    path.write_bytes(content)
    problem = lake.new_problem(strict=True)
    assert "a.parquet" in problem and "checksum" in problem


def test_a_name_mapping_gives_columns_by_name_and_from_folders(lake):
    lake.add_column(2, "year")
    lake.add_data_file(1, "year=2026/added.parquet", pa.table({"extra": [0], "old_name": [77]}), mapping_id=3)
    lake.insert("file_column_stats", data_file_id=1, table_id=TABLE, column_id=2)
    lake.insert("name_mapping", mapping_id=3, source_name="old_name", target_field_id=1, is_partition=0)
    lake.insert("name_mapping", mapping_id=3, source_name="year", target_field_id=2, is_partition=1)
    reader = read_lake.Lake(lake.folder)
    assert reader.compute(f"SELECT n, year FROM {reader.rows(TABLE, 5)} WHERE rowid = 10") == (77, 2026)
    assert lake.problems(strict=True) == []
