"""The chart, docs/performance.md and the README give the same figures."""

import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import chart
from manual import PAGES, ROOT

SVG = (ROOT / "docs/performance.svg").read_text()
DRAWN = chart.drawn_ratios(SVG)


def figures(name):
    """The ratio and the target in the one row of a table that names it. Either may be None."""
    (row,) = [
        dict(zip(lines[0].split("|"), line.split("|"), strict=True))
        for lines in map(
            str.splitlines, re.findall(r"(?:^\|.*\n)+", PAGES["performance"].prose, re.MULTILINE)
        )
        for line in lines
        if f"`{name}`" in line
    ]

    def number(*headings):
        cells = [
            re.sub("`.*?`", "", cell) for heading, cell in row.items() if heading.strip().startswith(headings)
        ]
        return next((float(found[1]) for cell in cells if (found := re.match(r" *(\d+\.?\d*)", cell))), None)

    return number("Ratio", "Measured", "Value"), number("Target")


def test_the_chart_shows_the_ratios_and_targets_of_the_performance_page():
    assert chart.draw(DRAWN) == SVG, "run bench/chart.py"
    for bar in chart.BARS:
        ratio, target = figures(bar.name)
        assert ratio == DRAWN[bar.name], bar.name
        assert target in (bar.target, None), bar.name


def test_the_readme_has_the_charts_figures_and_no_others():
    readme = PAGES["README"].prose
    assert chart.FIGURE.search(readme) and chart.with_figures(readme, DRAWN) == readme
    assert re.findall(r"[\d.]+ ?(?:times|×|[GM]B/s)", chart.FIGURE.sub("", readme)) == []
    assert all("performance.svg)" in PAGES[name].prose for name in ("README", "performance"))


def test_a_new_ratio_is_drawn_to_scale_as_a_miss_and_the_others_stay(tmp_path):
    (tmp_path / "docs").mkdir()
    for name in ("README.md", "docs/performance.svg"):
        shutil.copy(ROOT / name, tmp_path / name)
    command = [sys.executable, chart.__file__, "--checkout", tmp_path]
    assert subprocess.run(command, input=b"the build failed\n", capture_output=True).returncode == 1
    subprocess.run(command, input=b"noise\nratio csv_vs_duckdb 0.25\nratio other 9\n", check=True)

    svg = (tmp_path / "docs/performance.svg").read_text()
    assert chart.drawn_ratios(svg) == DRAWN | {"csv_vs_duckdb": 0.25}
    assert "[0.25 times]" in (tmp_path / "README.md").read_text()
    picture = ElementTree.fromstring(svg)
    (group,) = [group for group in picture.findall("{*}g") if group[0].text == "ratio csv_vs_duckdb 0.25"]
    bar, level = group.find("{*}rect"), picture[-1]
    unit = float(level.get("x")) - float(bar.get("x"))
    assert abs(float(bar.get("width")) / unit - 0.25) < 0.01
    assert (bar.get("class"), group[-1].text) == ("missed", "misses 2.5")
