"""Dashboards and alerts rely on these names, so one may be added but none renamed or removed."""

import json
import re
from pathlib import Path

import headrace as hr
import pyarrow as pa

ROOT = Path(__file__).parents[2]
RELEASED = """
received_bytes_total messages_total messages_duplicated_total loans_total spilled_bytes_total
loads_committed_total loads_failed_total async_loads_failed_total merged_commits_total merge_splits_total
busy_answers_total credit_waits_total sink_waits_total access_refusals_total connections open_loads
memory_used_bytes memory_peak_bytes spill_used_bytes http_requests_total http_malformed_requests_total
http_access_refusals_total http_connections_refused_total http_loads_succeeded_total http_loads_failed_total
http_labels_refused_total http_rows_loaded_total http_rows_filtered_total http_body_bytes_total
http_connections http_open_transactions http_memory_used_bytes versions_published_total publishes_total
publish_failures_total publish_conflicts_total publish_writer_waits_total versions_waiting
key_index_memory_bytes key_index_read_bytes_total key_index_rows_total upkeep_failures_total
"""


def test_every_released_metric_has_its_help_its_type_and_a_value(http):
    http.load("1\ta\nx\tb\n", max_filter_ratio=0.5)
    text = http.get("/metrics").text
    found = dict(re.findall(r"# HELP headrace_(\w+) .+\n# TYPE headrace_\1 (\w+)\nheadrace_\1 \d+\n", text))
    released = {name: "counter" if name.endswith("_total") else "gauge" for name in RELEASED.split()}
    assert released.items() <= found.items()
    counted = ("http_rows_loaded_total", "http_rows_filtered_total", "http_body_bytes_total")
    assert [http.metric(name) for name in counted] == [1, 1, 8]


def test_a_flush_that_fails_is_counted_and_logged(unstarted):
    unstarted.create()
    (unstarted.headrace.folder / "lake/data/main").write_text("where the table's folder should be")
    http = unstarted.start("--flush-after", "0")
    assert http.metric("upkeep_failures_total") == 0
    http.load("1\ta\n")
    http.until(lambda: http.metric("upkeep_failures_total") == 1)
    assert 'warning flushing table "t"' in (http.headrace.folder / "serve.log").read_text()


def samples(http, **more):
    lines = http.get("/metrics", **more).text.splitlines()
    return dict(line.removeprefix("headrace_").rsplit(" ", 1) for line in lines if not line.startswith("#"))


def test_histograms_count_each_load_and_commit_of_a_table(http):
    http.load("1\ta\n2\tb\n")
    http.load("3\tc\n", label="once")
    http.put("3\tc\n", label="once")
    http.headrace.load("-", "--server", http.process.address, stdin=b"id\n4\n")
    found = samples(http)
    assert found['rows_committed_total{table="t"}'] == "4"
    assert found['load_seconds_count{table="t",kind="stream"}'] == "1"
    assert found['commit_seconds_count{table="t"}'] == "3"
    assert 0 < float(found['commit_seconds_sum{table="t"}']) < http.patience
    buckets = [
        int(n) for name, n in found.items() if name.startswith('load_seconds_bucket{table="t",kind="small"')
    ]
    assert buckets == sorted(buckets) and buckets[-1] == 2


def test_tables_past_a_hundred_share_a_label_and_a_user_sees_only_those_allowed(unstarted):
    users = unstarted.headrace.write("users", "root:r\nann:a\nallow ann append on t1\n")
    http = unstarted.start("--auth-file", users)
    with hr.Client(http.process.address, token="r") as client:
        for table in ['a\\b"c\nd', *(f"t{number}" for number in range(104))]:
            client.load_small(pa.table({"n": [1]}), table)

    def rows(*user):
        return {
            name: n for name, n in samples(http, auth=user).items() if name.startswith("rows_committed_total")
        }

    assert len(rows("root", "r")) == 101
    assert r'rows_committed_total{table="a\\b\"c\\nd"}' in rows("root", "r")
    assert rows("ann", "a") == {
        'rows_committed_total{table="t1"}': "1",
        'rows_committed_total{table="(other)"}': "5",
    }


def test_a_body_that_fails_before_it_reaches_the_lake_is_among_the_servers_failures(http):
    http.fails("x\ta\n", label="bad")
    failure = json.loads(http.headrace.run("loads", "--server", http.process.address, "--json").stdout)
    assert (failure["label"], failure["source"]) == ("bad", "Stream Load") and "not a BIGINT" in failure[
        "cause"
    ]


def test_the_dashboard_and_the_alerts_name_only_metrics_that_exist(http, logical_postgres):
    http.load("1\ta\n")
    offered = {re.match(r"\w+", name)[0] for name in samples(http)}
    source = ("--from", logical_postgres.new_database())
    replication = http.headrace.start("replicate", *source, "--lake", "mirror", "--metrics", "127.0.0.1:0")
    http.url = "http://" + replication.stdout.readline().decode().split()[-1]
    offered |= samples(http).keys()
    replication.terminate()
    replication.wait()
    http.headrace.run("replicate", *source, "--remove", code=None)

    dashboard = json.loads((ROOT / "examples/monitoring/dashboard.json").read_text())
    queries = " ".join(target["expr"] for panel in dashboard["panels"] for target in panel["targets"])
    alerts = " ".join(re.findall(r"expr: (.*)", (ROOT / "examples/monitoring/alerts.yml").read_text()))
    for text in (queries, alerts):
        named = set(re.findall(r"\bheadrace_(\w+)", text))
        assert len(named) > 5 and named - offered == set()
