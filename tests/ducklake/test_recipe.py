"""The recipe "DuckDB beside a server"."""

from duck import connect
from manual import PAGES, ROOT


def test_the_recipes_query_sees_what_a_running_server_has_loaded(headrace, monkeypatch):
    monkeypatch.chdir(headrace.folder)
    server = headrace.serve(sink=("--lake", "sales"))
    headrace.load(ROOT / "examples/orders.csv", "--server", server.address, table="orders")
    [script] = PAGES["recipes"].texts("sql ducklake")
    with connect() as duck:
        assert duck.execute(script).fetchall() == [("Cem", 310.75), ("Bob", 162), ("Ann", 26.75)]
