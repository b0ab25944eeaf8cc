import subprocess


def test_the_c_example_loads_its_arrow_arrays_in_order_and_only_once(headrace):
    command = ["example_send", headrace.serve().address]
    said = [subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(2)]
    assert said == ["100000 rows loaded\n", "100000 rows were loaded before\n"]
    assert headrace.rows("numbers") == [[str(n)] for n in range(100_000)]
