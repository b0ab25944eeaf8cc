"""Loads a file and a table into a new lake in this folder, and reads them back. It needs no other package."""

from pathlib import Path

import headrace

Path("orders.csv").write_text("id,total\n1,9.5\n2,20\n")
assert headrace.load("orders.csv", "orders", lake="lake").rows == 2
assert headrace.load(headrace.scan("orders", lake="lake"), "copy", lake="lake").rows == 2
lake = headrace.Lake("lake")
assert lake.count("copy", where="total = 9.5") == 1 and lake.check() == []
print(f"headrace {headrace.__version__} works from {Path(headrace.__file__).parent}")
