import subprocess


def test_the_etl_example_loads_its_filtered_source_in_order_and_only_once(headrace):
    command = ["example_etl", headrace.serve().address, "4"]
    said = [subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(2)]
    assert said == ["900000 rows loaded\n", "900000 rows were loaded before\n"]
    kept = [n for n in range(1_000_000) if n // 10_000 % 10 != 0]
    assert headrace.rows("customers") == [[str(n), f"customer {n}"] for n in kept]
