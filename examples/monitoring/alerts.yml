# Alert rules for Prometheus. Name the scrape job "headrace". See docs/operations.md.
groups:
  - name: headrace
    rules:
      - alert: HeadraceDown
        expr: up{job="headrace"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot reach {{ $labels.instance }}."

      - alert: HeadraceLostAsyncLoad
        expr: increase(headrace_async_loads_failed_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A load failed after its client was answered. The log has its label."

      - alert: HeadraceCommitsStalled
        expr: headrace_small_load_wait_seconds > 30 or headrace_longest_sink_call_seconds > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The storage or the catalog has stalled. `headrace loads` tells what waits."

      - alert: HeadraceLoadsFailing
        expr: rate(headrace_loads_failed_total[5m]) > 0 or rate(headrace_http_loads_failed_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Loads keep failing. `headrace loads` has the causes."

      - alert: HeadraceSlowCommits
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(headrace_commit_seconds_bucket[10m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over one commit in a hundred takes more than 30 seconds."

      - alert: HeadraceBusy
        expr: rate(headrace_busy_answers_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Small loads come faster than they commit. Raise --memory, or send more rows in each."

      - alert: HeadracePublishFailing
        expr: increase(headrace_publish_failures_total[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Readers of a table with a primary key are falling behind. The log has the cause."

      - alert: HeadraceUpkeepFailing
        expr: increase(headrace_upkeep_failures_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A flush, compaction or expiry keeps failing. The log has the cause."

      - alert: HeadraceHistoryOutweighsData
        expr: headrace_tables_with_more_history_than_data > 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "Earlier snapshots take more room than the live data. Set --retain."

      - alert: HeadraceReplicationBehind
        expr: headrace_replication_connected == 0 or headrace_replication_lag_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The lake is falling behind its PostgreSQL source."

      - alert: HeadraceSlotHoldsWal
        expr: headrace_replication_slot_wal_bytes > 10 * 1024^3
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The source keeps over 10 GiB of WAL for the replication, and its disk may fill."
