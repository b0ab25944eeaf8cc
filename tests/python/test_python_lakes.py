"""Lakes in PostgreSQL and on S3, and tables with a primary key."""

import headrace as hr
import pyarrow as pa
import pytest


def test_a_postgres_catalog_with_files_on_s3_beside_pyarrows_own_s3(script, postgres, s3):
    process = script(
        """
        import pyarrow as pa, pyarrow.fs, pyarrow.parquet as pq
        uri, endpoint = sys.argv[1:]
        store = pyarrow.fs.S3FileSystem(endpoint_override=endpoint)
        pq.write_table(pa.table({"n": range(1000)}), "lake/python-input/a.parquet", filesystem=store)
        lake = hr.Lake(uri, create_if_missing=True, data_path="s3://lake/python", s3_endpoint=endpoint)
        hr.load("s3://lake/python-input/a.parquet", "t", lake=lake, s3_endpoint=endpoint)
        hr.load(lake.scan("t"), "t", lake=uri)
        assert pa.table(hr.scan("t", lake=uri))["n"].to_pylist() == [*range(1000)] * 2
        files = store.get_file_info(pyarrow.fs.FileSelector("lake/python", recursive=True))
        assert sum(file.path.endswith(".parquet") for file in files) == lake.describe_table("t").files == 2
        """,
        postgres.new_database(),
        s3.endpoint,
    )
    assert process.communicate(timeout=120) == ("", "") and process.returncode == 0


def test_loads_into_a_keyed_table_are_upserts(lake):
    lake.create_table("t", "id BIGINT, version INTEGER", key="id", buckets=2, sequence="version")
    info = lake.describe_table("t")
    assert (info.key, info.buckets, info.sequence) == (["id"], 2, "version")
    assert hr.load(pa.table({"id": [1, 2, 3], "version": [5, 5, 5]}), "t", lake=lake).visible
    hr.load(pa.table({"id": [1, 2, 3], "version": [4, 6, 7], "__op": [0, 0, 1]}), "t", lake=lake)
    assert pa.table(lake.scan("t")).sort_by("id").to_pydict() == {"id": [1, 2], "version": [5, 6]}


@pytest.mark.parametrize("how", ["load", "load_small"])
def test_what_is_not_yet_visible_is_published_when_its_client_closes(script, lake, how):
    lake.create_table("t", "id BIGINT", key="id")
    code = """
        import pyarrow as pa
        receipt = getattr(hr.Client(lake="lake"), sys.argv[1])
        print(receipt(pa.table({"id": range(50_000)}), "t", visible_timeout=0).visible)
    """
    assert script(code, how).communicate(timeout=60) == ("False\n", "")
    assert (lake.count("t"), lake.describe_table("t").waiting_versions) == (50_000, 0)


def test_columns_are_retyped_and_have_defaults(lake):
    note = pa.field("note", pa.string(), metadata={"headrace:default": "none"})
    lake.create_table("t", pa.schema([("n", pa.int64()), note]))
    hr.load(pa.table({"n": [300]}), "t", lake=lake)
    with pytest.raises(hr.RefusedError, match='"300" cannot be stored exactly as TINYINT'):
        lake.alter_table("t", retype_columns="n TINYINT")
    lake.alter_table("t", retype_columns="n VARCHAR", add_columns="k INTEGER DEFAULT 7", memory=16 << 20)
    assert pa.table(lake.scan("t")).to_pylist() == [{"n": "300", "note": "none", "k": 7}]
    assert [column.default for column in lake.describe_table("t").columns] == [None, "none", "7"]


def test_labels_of_small_loads_last_for_the_lakes_retention(tmp_path):
    with pytest.raises(hr.RefusedError, match="label_retention must be positive"):
        hr.Lake(tmp_path, create_if_missing=True, label_retention=0)
    with (
        hr.Lake(tmp_path, create_if_missing=True, label_retention=1e-6) as lake,
        hr.Client(lake=lake) as client,
    ):
        for _ in range(2):
            assert not client.load_small(pa.table({"n": [1]}), "t", label="brief").duplicate


def test_a_closed_lake_has_no_threads_or_files_and_refuses_calls(script, tmp_path):
    code = """
        import os, pyarrow as pa, pytest
        from pathlib import Path

        def held():
            names = [(task / "comm").read_text() for task in Path("/proc/self/task").iterdir()]
            files = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
            return [x for x in names + files if x.startswith(("hr-publish", "hr-owner", sys.argv[1]))]

        with hr.Lake(sys.argv[1], create_if_missing=True) as lake:
            lake.create_table("t", "id BIGINT", key="id")
            hr.load(pa.table({"id": [1]}), "t", lake=lake)
            rows = lake.scan("t")
            assert held()
        assert held() == []
        lake.close()
        for call in (lake.list_tables, lambda: pa.table(rows), lambda: hr.Client(lake=lake)):
            with pytest.raises(hr.FailedError, match="this Lake is closed"):
                call()
        """
    process = script(code, str(tmp_path.resolve() / "closed"))
    assert process.communicate(timeout=120) == ("", "") and process.returncode == 0
