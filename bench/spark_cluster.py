"""A real Spark cluster on loopback, for the benchmark and the tests. `./dev` provides Java and PySpark."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark
from loopback import free_port
from pyspark.sql import SparkSession

SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.sql.session.timeZone": "UTC",
}


def make_home(folder: Path) -> Path:
    """Workers write beneath SPARK_HOME, so each cluster has its own."""
    home = folder / "spark-home"
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).parent / name)
    os.environ.update(
        SPARK_HOME=str(home),
        SPARK_SCALA_VERSION="2.13",
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_DIRS=str(folder),
        PYSPARK_PYTHON=sys.executable,
    )
    return home


@contextmanager
def daemon(home: Path, name: str, host: str, *arguments: str) -> Iterator[None]:
    command = [
        f"{home}/bin/spark-class",
        f"org.apache.spark.deploy.{name}",
        "--host",
        host,
        "--webui-port",
        "0",
    ]
    options = "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false"
    environment = os.environ | {"SPARK_LOCAL_IP": host, "SPARK_DAEMON_JAVA_OPTS": options}
    with (
        (home / "daemons.log").open("a") as log,
        subprocess.Popen([*command, *arguments], env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            yield
        finally:
            process.terminate()


@contextmanager
def cluster(folder: Path, settings: Mapping[str, str], two_hosts: bool = False) -> Iterator[SparkSession]:
    """Two executor processes of one core each.

    Spark speculates only on another host than a task's own. `two_hosts` gives it 127.0.0.1 and 127.0.0.2, at
    the price of three more processes.
    """
    home = make_home(folder)
    with ExitStack() as stack:
        master = "local-cluster[2,1,1024]"
        if two_hosts:
            port = str(free_port())
            master = f"spark://127.0.0.1:{port}"
            stack.enter_context(daemon(home, "master.Master", "127.0.0.1", "--port", port))
            for host in ("127.0.0.1", "127.0.0.2"):
                stack.enter_context(daemon(home, "worker.Worker", host, "-c", "1", "-m", "1g", master))
        builder = SparkSession.builder.master(master).config(
            "spark.sql.warehouse.dir", str(folder / "warehouse")
        )
        session = builder.config(map={**SETTINGS, **settings}).getOrCreate()
        stack.callback(stop, session)
        yield session


def stop(session: SparkSession) -> None:
    """Ends the driver's JVM too, which has the old SPARK_HOME."""
    session.stop()
    context = pyspark.SparkContext
    gateway, context._gateway, context._jvm = context._gateway, None, None
    gateway.shutdown()
    gateway.proc.stdin.close()
    gateway.proc.wait()
