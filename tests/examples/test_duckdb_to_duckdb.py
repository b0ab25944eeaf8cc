import subprocess

import duckdb

NO_EXTENSIONS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# The filter empties whole row groups, and thins the others.
QUERY = "SELECT * FROM orders WHERE n // 200000 <> 1 AND id % 3 <> 0"


def test_a_filtered_query_arrives_in_a_second_duckdb_in_the_same_order(tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb", config=NO_EXTENSIONS) as source:
        source.execute(
            "CREATE TABLE orders AS SELECT hash(n) AS id, n, 'customer ' || n % 1000 AS name, "
            "[n, NULL] AS items, (n / 100)::DECIMAL(12,2) AS total, "
            "DATE '2026-01-01' + (n % 365)::INT AS day FROM range(700000) t(n)"
        )
        expected = source.sql(QUERY).to_arrow_table()
    command = ["example_duckdb_to_duckdb", "shop.duckdb", QUERY, "archive.duckdb", "kept"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert said == f"{expected.num_rows} rows copied\n" and expected.num_rows > 300_000
    with duckdb.connect(tmp_path / "archive.duckdb", config=NO_EXTENSIONS) as target:
        assert target.sql("FROM kept").to_arrow_table().equals(expected)
