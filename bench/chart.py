"""Draws docs/performance.svg from the output of `./dev bench`, and sets the README's figures to match.

    ./dev bench | tee build/bench.txt
    ./dev exec python bench/chart.py build/bench.txt

A ratio that the output lacks keeps its value in the chart, so one benchmark can be drawn anew by itself.
"""

import argparse
import fileinput
import math
import re
import sys
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import NamedTuple

# A figure in the README is a link whose title names its ratio.
FIGURE = re.compile(r'\[[\d.]+ times\](\(\S+ "(\w+)"\))')


class Bar(NamedTuple):
    name: str
    work: str
    peer: str
    target: float


# Every ratio to an outside peer that has a target.
GROUPS = {
    "Sending": [
        Bar("wire_vs_flight_small", "Arrow batches of 2,048 rows", "Arrow Flight", 2.0),
        Bar("wire_vs_flight_large", "Arrow batches of 122,880 rows", "Arrow Flight", 1.0),
        Bar("python_vs_flight", "Arrow batches from Python", "Arrow Flight", 1.75),
        Bar("wire_vs_checked_socket", "Bytes, with checksums", "TCP, checksums", 0.95),
    ],
    "Large loads": [
        Bar("csv_vs_duckdb", "A CSV file", "DuckDB", 2.5),
        Bar("csv_served_vs_duckdb", "A CSV file, through a server", "DuckDB", 1.0),
        Bar("json_vs_duckdb", "A JSON file", "DuckDB", 1.5),
        Bar("parquet_vs_duckdb", "A Parquet file", "DuckDB or Polars", 1.5),
        Bar("partitioned_vs_duckdb", "A CSV file into 365 partitions", "DuckDB", 1.5),
        Bar("derived_vs_duckdb", "A CSV file, filtered and derived", "DuckDB", 1.5),
        Bar("adbc_vs_direct", "Over TCP into a DuckDB file", "direct ADBC", 0.9),
        Bar("extension_vs_local", "From one DuckDB into another", "a local INSERT", 0.8),
        Bar("extension_vs_flight", "The same", "Arrow Flight", 1.5),
        Bar("spark_vs_jdbc", "A Spark DataFrame", "JDBC, PostgreSQL", 2.0),
    ],
    "Durable small loads": [
        Bar("merge_vs_postgres_64", "One row, 64 clients", "PostgreSQL", 2.5),
        Bar("http_vs_postgres_64", "One row, 64 clients, HTTP", "PostgreSQL", 1.0),
        Bar("http_labelled_vs_postgres_64", "The same, with labels", "PostgreSQL", 1.5),
        Bar("pipelined_vs_postgres", "One row, 4 clients, pipelined", "PostgreSQL", 3.0),
        Bar("merge_vs_postgres_1", "One row, one client", "PostgreSQL", 0.8),
        Bar("upsert_vs_postgres", "Upserts of 10,000 keys", "PostgreSQL", 6.0),
    ],
    "Replication": [
        Bar("copy_vs_subscriber", "The first copy", "PostgreSQL", 3.0),
        Bar("catchup_vs_subscriber", "A backlog of transactions", "PostgreSQL", 2.0),
        Bar("catchup_vs_recvlogical", "The same", "pg_recvlogical", 0.7),
    ],
    "Compaction": [
        Bar("sort_vs_duckdb", "Sorting a table", "DuckDB", 1.5),
        Bar("merge_vs_duckdb", "Merging sorted files", "DuckDB", 1.8),
    ],
}
BARS = [bar for bars in GROUPS.values() for bar in bars]

WIDTH, ROW = 860, 22
PEER_X, AXIS_X, AXIS_WIDTH, VALUE_X = 240, 370, 330, 746
# The chart has a background of its own, since a page's theme need not be the one that the browser prefers.
COLOURS = {  # Light, and dark.
    "paper": ("#ffffff", "#0d1117"),
    "ink": ("#1f2328", "#f0f6fc"),
    "dim": ("#59636e", "#9ea7b3"),
    "grid": ("#d8dee4", "#30363d"),
    "met": ("#5b9be6", "#3572c6"),
    "missed": ("#c85a0a", "#e07a2e"),
}
BOLD, MIDDLE = ' font-weight="bold"', ' text-anchor="middle"'


def read_ratios(lines: Iterable[str]) -> dict[str, float]:
    """The last value of each line `ratio NAME VALUE`."""
    found = (re.fullmatch(r"ratio (\w+) (\d+(?:\.\d+)?)\s*", line) for line in lines)
    return {match[1]: float(match[2]) for match in found if match}


def drawn_ratios(svg: str) -> dict[str, float]:
    return read_ratios(re.findall(r"<title>(.*?)</title>", svg))


def with_figures(readme: str, ratios: dict[str, float]) -> str:
    return FIGURE.sub(lambda link: f"[{ratios[link[2]]:.2f} times]{link[1]}", readme)


def style() -> str:
    light, dark = (
        " ".join(f".{name} {{ fill: {pair[theme]} }}" for name, pair in COLOURS.items()) for theme in (0, 1)
    )
    return f"<style>\n{light}\n@media (prefers-color-scheme: dark) {{ {dark} }}\n</style>"


def text(x: float, y: float, words: str, colour: str = "ink", more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{colour}"{more}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{height:.0f}" class="{colour}"/>'


def target_mark(x: float, y: float) -> str:
    """A diamond that is centred there."""
    return f'<path d="M{x:.1f} {y - 6:.0f}l5 6l-5 6l-5 -6z" class="ink"/>'


def draw_bar(bar: Bar, ratio: float, y: int, unit: float) -> list[str]:
    met = ratio >= bar.target
    colour = "met" if met else "missed"
    return [
        f"<g><title>ratio {bar.name} {ratio:.2f}</title>",
        text(28, y, bar.work),
        text(PEER_X, y, bar.peer, "dim"),
        box(AXIS_X, y - 11, ratio * unit, 14, colour),
        target_mark(AXIS_X + bar.target * unit, y - 4),
        text(VALUE_X, y, f"{ratio:.2f}", more=' text-anchor="end"' + BOLD),
        *([] if met else [text(VALUE_X + 10, y, f"misses {bar.target}", colour)]),
        "</g>",
    ]


def draw(ratios: dict[str, float]) -> str:
    most = math.ceil(max(max(ratios[bar.name], bar.target) for bar in BARS))
    unit = AXIS_WIDTH / most
    top = y = 62
    rows = []
    for group, bars in GROUPS.items():
        y += ROW + 4
        rows.append(text(16, y, group, more=BOLD))
        for bar in bars:
            y += ROW
            rows += draw_bar(bar, ratios[bar.name], y, unit)
    bottom, height = y + 12, y + 44
    ticks = range(0, most + 1, math.ceil(most / 8))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
            ' font-family="Helvetica, Arial, sans-serif" font-size="13">',
            style(),
            box(0, 0, WIDTH, height, "paper"),
            text(16, 28, "Headrace's speed over a peer's, in the same run", more=' font-size="16"' + BOLD),
            text(16, 48, "Longer is faster. At the line, the two are level.", "dim"),
            target_mark(VALUE_X - 22, 44),
            text(VALUE_X - 10, 48, "our target", "dim"),
            text(PEER_X, top + ROW + 4, "Peer", "dim", BOLD),
            *(box(AXIS_X + tick * unit, top + 12, 1, bottom - top - 12, "grid") for tick in ticks),
            *(text(AXIS_X + tick * unit, bottom + 16, f"{tick}×", "dim", MIDDLE) for tick in ticks),
            *rows,
            box(AXIS_X + unit - 0.6, top + 12, 1.2, bottom - top - 12, "ink"),
            "</svg>\n",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("outputs", nargs="*", type=Path, help="saved outputs (default: standard input)")
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parents[1])
    arguments = parser.parse_args()
    chart, readme = arguments.checkout / "docs/performance.svg", arguments.checkout / "README.md"
    with fileinput.input(arguments.outputs) as lines:
        measured = read_ratios(lines)
    if not any(bar.name in measured for bar in BARS):
        sys.exit("the input has no line `ratio NAME VALUE` that the chart shows")
    ratios = drawn_ratios(chart.read_text()) if chart.exists() else {}
    ratios |= measured
    if missing := [bar.name for bar in BARS if bar.name not in ratios]:
        sys.exit(f"neither the input nor {chart} has {', '.join(missing)}")
    chart.write_text(draw(ratios))
    readme.write_text(with_figures(readme.read_text(), ratios))
    for bar in BARS:
        print(f"{bar.name} {ratios[bar.name]:.2f}", "" if bar.name in measured else "(kept)")


if __name__ == "__main__":
    main()
