"""Speculation, which needs a cluster of its own."""


def test_a_straggler_and_its_speculative_twin_add_their_rows_once(start_spark, target):
    settings = {
        "spark.speculation": "true",
        "spark.speculation.quantile": "0.5",
        "spark.speculation.multiplier": "1",
        "spark.speculation.efficiency.enabled": "false",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
    }
    with start_spark(settings, two_hosts=True) as spark:
        # The first attempt has prepared its load and never ends, so only a twin can finish the job.
        target.write(spark.range(0, 40_000, 1, 4), faults={"3 after": "hang"})
    assert target.ids() == list(range(40_000)) and target.prepared() == []
