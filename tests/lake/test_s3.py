"""A lake's files, and files to load, on a real S3 server."""

import collections
import gzip
import random
import re
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from s3_proxy import s3_proxy
from scenes import EVERYTHING, SHARDS, counting, lines, numbers, run_lake_test

LAKE = ("--lake", "lake")


@pytest.fixture
def prefix(s3):
    """A folder of the test's own in the bucket."""
    return f"lake/{uuid.uuid4().hex}"


def objects(s3, prefix):
    listing = s3.request("GET", f"lake?list-type=2&prefix={prefix.split('/')[1]}")
    assert listing
    return [key for key in re.findall("<Key>(.*?)</Key>", listing) if not re.search(r"/$|/\.owner/", key)]


def unfinished_uploads(s3, prefix):
    listing = s3.request("GET", "lake?uploads=")
    assert listing
    return [key for key in re.findall("<Key>(.*?)</Key>", listing) if prefix.split("/")[1] in key]


def write_big_table(headrace):
    """Its file takes three parts to upload."""
    rng = random.Random(1)
    table = pa.table({"n": range(23_000), "noise": [rng.randbytes(1000) for _ in range(23_000)]})
    pq.write_table(table, headrace.folder / "big.parquet")
    return table


@pytest.mark.parametrize("in_postgres", [True] + [False] * EVERYTHING)
@pytest.mark.parametrize("shard", SHARDS)
def test_the_lakes_own_tests_pass(postgres, prefix, in_postgres, shard):
    chosen = (
        "LakeShared.ALoad*:LakeShared.ALabel*:LakePrepared.*:*OddNames*:*Evolution*ThatWon*:*RetypingChecks*"
        ":*AGuessIsRemembered*:Creation.Rising*"
    )
    catalog = postgres.new_database() if in_postgres else ""
    run_lake_test(
        "*" if EVERYTHING else chosen,
        shard,
        HEADRACE_TEST_POSTGRES=catalog,
        HEADRACE_TEST_S3=f"s3://{prefix}",
    )


@pytest.mark.catalogs("sqlite", "postgres")
def test_a_lake_is_loaded_compacted_and_expired(headrace, s3, prefix):
    headrace.data = f"s3://{prefix}"
    data = () if headrace.catalog else ("--data", headrace.data)
    for first, count in ((0, 600), (600, 2), (602, 600)):
        headrace.load(numbers(headrace, first, count), *data)
    assert len(objects(s3, prefix)) == 2
    headrace.run("compact", *LAKE)
    headrace.run("expire", *LAKE, "--retain", "0", "--keep-files", "0")
    (key,) = objects(s3, prefix)
    assert re.fullmatch(r"\w+/main/t/ducklake-[\w-]+\.parquet", key)
    assert headrace.rows() == counting(1202)
    assert headrace.run("check", *LAKE).stdout == "ok\n"
    assert s3.request("DELETE", f"lake/{key}")
    assert headrace.run("check", *LAKE, code=1).stdout == f"s3://lake/{key} is missing\n"
    assert (
        f"cannot read s3://lake/{key}" in headrace.run("scan", "t", *LAKE, "--format", "csv", code=1).stderr
    )


@pytest.mark.catalogs("sqlite")
def test_a_wrong_bucket_key_or_endpoint_is_named_and_creates_no_lake(headrace, prefix, monkeypatch):
    create = ("table", "create", "t", *LAKE, "--columns", "a INT", "--data")
    assert "is not s3://BUCKET/KEY" in headrace.fails(*create, "s3://")
    assert "s3cret" not in headrace.fails(*create, "s3://key:s3cret@lake/x")
    assert "must be http://HOST" in headrace.fails(*create, f"s3://{prefix}", "--s3-endpoint", "127.0.0.1:1")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s3cret")
    message = headrace.fails(*create, f"s3://{prefix}")
    assert f"cannot write s3://{prefix}" in message and "s3cret" not in message
    assert not (headrace.folder / "lake").exists()


@pytest.mark.catalogs("postgres")
@pytest.mark.parametrize("fault", [503] + [500, "cut request", "cut reply"] * EVERYTHING)
def test_every_request_may_fail_once(headrace, s3, prefix, fault):
    tries = collections.Counter()

    def fail_first_try(method, path, headers):
        request = (method, path, headers["Range"])
        tries[request] += 1
        return fault if tries[request] == 1 else None

    table = write_big_table(headrace)
    assert s3.request("PUT", f"{prefix}-in.csv", b"n\n" + lines(23_000, 50_000).encode())
    headrace.data = f"s3://{prefix}"
    with s3_proxy(s3.port, fail_first_try) as address:
        endpoint = ("--s3-endpoint", f"http://{address}")
        headrace.load("big.parquet", *endpoint)
        headrace.load(f"s3://{prefix}-in.csv", *endpoint)
        scan = headrace.run("scan", "t", *LAKE, *endpoint, "--columns", "n", "--format", "csv")
    assert scan.stdout == "n\n" + lines(0, 73_000)
    output, _ = headrace.start("scan", "t", *LAKE, "--format", "parquet", "--limit", 23_000).communicate()
    assert pq.read_table(pa.BufferReader(output)).equals(table)
    assert len(tries) > 20 and min(tries.values()) >= 2
    assert len(objects(s3, prefix + "/")) == 3  # With the input.


@pytest.mark.catalogs("postgres")
@pytest.mark.parametrize("step", ["partNumber=1", "partNumber=3", "copy"])
def test_an_upload_that_keeps_failing_fails_the_load_and_leaves_nothing(
    headrace, s3, prefix, step, monkeypatch
):
    def fail(method, path, headers):
        return 500 if step in path or (step == "copy" and headers["x-amz-copy-source"]) else None

    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    write_big_table(headrace)
    headrace.data = f"s3://{prefix}"
    with s3_proxy(s3.port, fail) as address:
        message = headrace.fails(
            "load", "big.parquet", "--table", "t", *LAKE, "--s3-endpoint", f"http://{address}"
        )
    assert f"s3://{prefix}/.staging" in message and "as asked" in message
    assert (headrace.tables(), objects(s3, prefix), unfinished_uploads(s3, prefix)) == ([], [], [])


def test_files_and_folders_on_s3_load_as_local_ones_do(headrace, s3, prefix):
    pq.write_table(pa.table({"n": range(900_000, 900_100)}), headrace.folder / "c.parquet")
    files = {
        "in/a.csv": b"n\n" + lines(0, 800_000).encode(),
        "in/b.csv.gz": gzip.compress(b"n\n" + lines(800_000, 100_000).encode(), 1),
        "in/_SUCCESS": b"x",
        "c.parquet": (headrace.folder / "c.parquet").read_bytes(),
    }
    (headrace.folder / "in").mkdir()
    for name, content in files.items():
        assert s3.request("PUT", f"{prefix}/{headrace.write(name, content)}", content)
    assert headrace.load(f"s3://{prefix}/in/", "--label", "a")["rows"] == 900_000
    assert headrace.load("in", "--label", "a")["duplicate"]  # The fingerprint is the same.
    headrace.load(f"s3://{prefix}/c.parquet")
    assert headrace.run("scan", "t", *LAKE, "--format", "csv").stdout == "n\n" + lines(0, 900_100)
    load = ("load", "--table", "t", *LAKE)
    assert f"cannot read s3://{prefix}/none: No such file" in headrace.fails(*load, f"s3://{prefix}/none")
    assert f"is Parquet but s3://{prefix}/in/a.csv is CSV" in headrace.fails(*load, f"s3://{prefix}")
