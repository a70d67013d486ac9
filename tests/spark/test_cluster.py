"""With two executors, each a process of its own."""

import pytest

pytest.importorskip("pyspark")

from streamefs_connectors import spark as on_spark
from tests.spark.running import Query, check_recount, each_alone, pieces, table

pytestmark = pytest.mark.slow

# Its master and workers have status pages that no setting turns off. They too listen on loopback only.
MASTER = "local-cluster[2,1,1024]"


def test_a_restarted_stream_gives_the_local_snapshots(spark, flights, tmp_path):
    frame = flights[flights.time < "2013-02-05"]
    settings = {"target": "status", "classes": ["late"], "time": "time", "window": "14d", "every": "7d"}
    settings |= {"by": "origin", "origin": "2013-01-01"}
    local = each_alone(frame, **settings)
    query, (first, second, third) = Query(spark, tmp_path), pieces(frame, 3)
    query.add(first, second)
    assert query.run(**settings) == [snapshot for snapshot in local if snapshot["step"] <= 3]
    query.add(third)
    assert query.run(**settings) == local
    assert any(snapshot["rules"] and snapshot["events"] for snapshot in local if snapshot["step"] == 4)
    assert len(spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) == 3  # With the driver.


def test_counts_from_executors_equal_a_recount(spark, flights, tmp_path):
    rules = on_spark.mine(
        table(spark, flights, tmp_path).repartition(4), "status", "late", time="time", sample=30_000
    )
    check_recount(rules, flights, flights.status)
