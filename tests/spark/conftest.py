"""Real Spark, with executors in processes of their own, writing through two servers on one lake."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

import headrace as hr
import pyarrow as pa
import pytest
from spark_cluster import cluster
from spark_faults import FaultySource

os.environ["PYTHONPATH"] += os.pathsep + str(Path(__file__).parent)  # For Spark's workers.
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@pytest.fixture(scope="module")
def start_spark(tmp_path_factory):
    @contextmanager
    def start(settings, **more):
        quick = {f"spark.{role}.extraJavaOptions": QUICK_START for role in ("driver", "executor")}
        with cluster(tmp_path_factory.mktemp("spark"), quick | settings, **more) as session:
            session.dataSource.register(FaultySource)
            yield session

    return start


@pytest.fixture(scope="module")
def spark(start_spark):
    with start_spark({}) as session:
        yield session


class Target:
    """The table "t" behind two servers."""

    def __init__(self, program):
        self.folder = program.folder
        self.servers = [program.serve(), program.serve()]
        self.options = {"server": ",".join(server.address for server in self.servers), "table": "t"}
        self.lake = hr.Lake(self.folder / "lake")

    def write(self, frame, mode="append", faults=None, **options):
        writer = frame.write.format("faulty" if faults else "headrace").mode(mode)
        if faults:
            writer = writer.options(faults=json.dumps(faults), record=str(self.folder))
        writer.options(**self.options | options).save()
        assert all((self.folder / name).exists() for name in faults or ())

    def read(self):
        return pa.table(self.lake.scan("t"))

    def ids(self):
        return self.read()["id"].to_pylist()

    def prepared(self):
        with hr.Client(lake=self.lake) as client:
            return client.list_prepared("t")


@pytest.fixture
def target(headrace):
    return Target(headrace)
