"""Times one cached DataFrame through `headrace serve`, and through Spark's JDBC writer into PostgreSQL.

Both are durable when they return. The JDBC writer gets the usual tuning: large batches, which the driver
rewrites into inserts of many rows, and a table without an index. The first round only warms the JVMs.
A ratio is JDBC's time over ours in the same round, so higher is better.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import headrace
import pyarrow as pa
import pyarrow.compute as pc
from loopback import postgres
from spark_cluster import cluster

COLUMNS = [
    "id",
    "pmod(xxhash64(id, 1), 1000000) AS customer",
    "int(pmod(hash(id, 2), 50)) AS quantity",
    "pmod(hash(id, 3), 100000) / 100 AS price",
    "timestamp_millis(1700000000000 + id) AS placed",
    "elt(1 + pmod(hash(id, 4), 5), 'open', 'paid', 'shipped', 'returned', 'cancelled') AS status",
    "md5(string(id)) AS note",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--driver", type=Path, default="/usr/share/java/postgresql.jar")
    arguments = parser.parse_args()
    if not arguments.driver.exists():
        sys.exit(f"no JDBC driver at {arguments.driver}; on Debian, install libpostgresql-jdbc-java")

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="headrace-spark-")))
        database = stack.enter_context(postgres())
        command = ["headrace", "serve", "--lake", str(folder / "lake"), "--listen", "127.0.0.1:0"]
        log = stack.enter_context((folder / "serve.log").open("w"))
        server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True))
        stack.callback(server.terminate)
        assert server.stdout
        address = server.stdout.readline().split()[-1]
        # The driver passes on the JVM's zone, and the scratch PostgreSQL may know no other than GMT.
        java = {"extraClassPath": str(arguments.driver), "extraJavaOptions": "-Duser.timezone=GMT"}
        settings = {f"spark.{role}.{name}": java[name] for role in ("driver", "executor") for name in java}
        spark = stack.enter_context(cluster(folder, settings))
        frame = spark.range(0, arguments.rows, 1, 4).selectExpr(*COLUMNS).cache()
        expected = tuple(frame.selectExpr("count(*)", "sum(customer)").first())
        jdbc = {
            "url": f"jdbc:postgresql://{database.address}/postgres?reWriteBatchedInserts=true",
            "driver": "org.postgresql.Driver",
            "user": "tester",
            "batchsize": "10000",
        }

        def timed(name: str, **options: str) -> float:
            start = time.perf_counter()
            frame.write.format(name).options(**options).mode("append").save()
            return time.perf_counter() - start

        times = []
        for number in range(arguments.rounds + 1):
            table = f"orders{number}"
            times.append(
                (timed("headrace", server=address, table=table), timed("jdbc", dbtable=table, **jdbc))
            )
            print(f"round {number}: Headrace {times[-1][0]:.2f} s, JDBC {times[-1][1]:.2f} s", flush=True)
            ours = pa.table(headrace.scan(table, lake=folder / "lake", columns=["customer"]))["customer"]
            peers = database.sql(f"SELECT count(*), sum(customer) FROM {table}").split("|")
            if not expected == (len(ours), pc.sum(ours).as_py()) == tuple(map(int, peers)):
                sys.exit("the tables do not hold the DataFrame's rows")
            database.sql(f"DROP TABLE {table}")  # So that its vacuum does not run in the next round.
        print(f"ratio spark_vs_jdbc {statistics.median(peer / ours for ours, peer in times[1:]):.2f}")


if __name__ == "__main__":
    main()
