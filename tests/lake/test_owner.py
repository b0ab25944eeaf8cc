"""A lake's files have one owner. A copy of its catalog reads them, but writes only once it adopts them."""

import shutil
import subprocess
import uuid

import pytest
from id_table import EXPIRE_ALL, LAKE, load, pairs, scan, write_rows

sqlite_only = pytest.mark.catalogs("sqlite")


def assert_reads_but_refuses_to_write(headrace, lake, rows):
    assert scan(headrace, lake=lake) == pairs(range(rows))
    for command in [
        ("load", write_rows(headrace, range(600)), "--table", "t"),
        ("serve", "--listen", "127.0.0.1:0"),
        ("compact",),
        ("table", "drop", "t"),
        EXPIRE_ALL,
    ]:
        assert "`headrace adopt`" in headrace.fails(*command, *lake), command
    assert headrace.run("check", *lake).stdout == "ok\n"


def assert_the_files_change_hands_by_adopt_alone(headrace, original, copy):
    """Both catalogs have the first 600 rows."""
    server = ("--server", headrace.serve(sink=original).address)
    load(headrace, range(600, 1200), 0, *server)
    assert_reads_but_refuses_to_write(headrace, copy, 600)
    load(headrace, range(1200, 1800), 0, *server)

    headrace.run("adopt", *copy)
    load(headrace, range(600, 1300), 0, *copy)
    assert scan(headrace, lake=copy) == pairs(range(1300))
    assert "`headrace adopt`" in headrace.fails("load", write_rows(headrace, [1]), "--table", "t", *server)
    assert_reads_but_refuses_to_write(headrace, original, 1800)


def test_a_dump_that_is_restored_to_another_database_is_not_the_owner(headrace, postgres):
    original, copy = postgres.new_database(), postgres.new_database()
    load(headrace, range(600), 0, "--lake", original, "--data", "files")
    dump = subprocess.run(["pg_dump", original], capture_output=True, check=True).stdout
    subprocess.run(["psql", "-Xq", copy], input=dump, capture_output=True, check=True)
    assert_reads_but_refuses_to_write(headrace, ("--lake", copy), 600)  # Even before the original goes on.
    assert_the_files_change_hands_by_adopt_alone(headrace, ("--lake", original), ("--lake", copy))


@sqlite_only
def test_a_copied_folder_whose_files_are_on_s3_is_not_the_owner(headrace, s3):
    load(headrace, range(600), 0, "--data", f"s3://lake/{uuid.uuid4().hex}")
    shutil.copytree(headrace.folder / "lake", headrace.folder / "copy")
    assert_the_files_change_hands_by_adopt_alone(headrace, LAKE, ("--lake", "copy"))


@sqlite_only
def test_a_catalog_that_is_restored_to_an_earlier_time_is_not_the_owner(headrace):
    catalog = headrace.folder / "lake/catalog.sqlite"
    load(headrace, range(600))
    backup = catalog.read_bytes()
    load(headrace, range(600, 1200))
    catalog.write_bytes(backup)
    assert_reads_but_refuses_to_write(headrace, LAKE, 600)
    headrace.run("adopt", *LAKE)
    load(headrace, [600])
    assert scan(headrace) == pairs(range(601))


@sqlite_only
@pytest.mark.parametrize("data", [(), ("--data", "lake/files")], ids=["default", "chosen"])
def test_a_folder_that_is_moved_or_copied_with_its_files_needs_no_step(headrace, data):
    load(headrace, range(600), 0, *data)
    shutil.copytree(headrace.folder / "lake", headrace.folder / "copy")
    load(headrace, range(600, 1200), 1, "--lake", "copy")
    headrace.run("compact", "--lake", "copy")
    headrace.run(*EXPIRE_ALL, "--lake", "copy")
    (headrace.folder / "lake").rename(headrace.folder / "moved")
    load(headrace, [600], 0, "--lake", "moved")
    assert scan(headrace, lake=("--lake", "moved")) == pairs(range(601))
    assert scan(headrace, lake=("--lake", "copy")) == pairs(range(600)) + pairs(range(600, 1200), 1)
