"""Spark sessions and queries for the tests, and the local results to compare them with."""

import json
import os
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyspark
import pytest
from pyspark.sql import SparkSession

import streamefs
from streamefs_connectors import spark as on_spark


@contextmanager
def session(master, folder):
    environment = {
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_HOME": os.path.dirname(pyspark.__file__),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        # The tests are over before the optimising compiler would repay its time.
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.master.rest.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.executorEnv.NUMBA_NUM_THREADS": "1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
        try:
            yield spark
        finally:
            spark.stop()


class Query:
    """Parquet files in, Parquet out. Each run is a new query, which has only the checkpoint to go on."""

    def __init__(self, spark, folder):
        self.spark, self.folder, self.files = spark, folder, 0
        (folder / "in").mkdir()

    def add(self, *frames):
        """A file, and so a batch, for each frame, with its records shuffled."""
        for frame in frames:
            self.files += 1
            path = self.folder / "in" / f"{self.files}.parquet"
            frame.sample(frac=1, random_state=0).to_parquet(path, index=False, coerce_timestamps="us")
            os.utime(path, (1e9 + self.files,) * 2)

    def run(self, **settings):
        source = str(self.folder / "in")
        reader = self.spark.readStream.schema(self.spark.read.parquet(source).schema)
        stream = reader.option("maxFilesPerTrigger", 1).parquet(source).repartition(2)
        writer = on_spark.monitor(stream, **settings).writeStream.trigger(availableNow=True)
        query = writer.start(
            str(self.folder / "out"), "parquet", checkpointLocation=str(self.folder / "state")
        )
        query.awaitTermination()
        return parsed(self.written)

    @property
    def written(self):
        return self.spark.read.parquet(str(self.folder / "out"))


def table(spark, frame, folder):
    path = folder / "table.parquet"
    frame.to_parquet(path, index=False, coerce_timestamps="us")
    return spark.read.parquet(str(path))


def in_order(snapshots):
    return sorted(
        snapshots, key=lambda snapshot: (snapshot["key"] or "", "arrivals" in snapshot, snapshot["step"])
    )


def parsed(snapshots):
    return in_order(json.loads(row.json) for row in snapshots.select("json").collect())


def plain(snapshots):
    return in_order(json.loads(json.dumps(snapshot.to_dict())) for snapshot in snapshots)


def live(frame, **settings):
    """The snapshots of one local monitor, which leaves the last steps open."""
    return plain(streamefs.Monitor(**settings).update_many(frame))


def each_alone(frame, flush=False, **settings):
    """The snapshots of a local monitor for each key, as on Spark: they share a clock and an error budget."""
    settings, snapshots = {"max_keys": 100} | settings, []
    by = next(name for name in frame if name.lower() == settings["by"])
    for _, records in frame.groupby(frame[by].mask(frame[by].isin(["N/A"])), dropna=False):
        monitor = streamefs.Monitor(**settings)
        monitor.share_budget(settings["max_keys"])
        snapshots += monitor.update_many(records) + monitor.advance(frame.time.max(), other_keys=True)
        snapshots += monitor.flush() if flush else []
    return plain(snapshots)


def pieces(frame, count):
    return [frame.iloc[rows] for rows in np.array_split(np.arange(len(frame)), count)]


def orders(size, shops=("north", "south"), days=12):
    """Heavy parcels sent by road are late."""
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.integers(0, days * 86_400, size))
    frame = pd.DataFrame(
        {
            "time": pd.Timestamp("2024-03-25") + pd.to_timedelta(seconds, "s"),
            "shop": rng.choice(np.array(shops, object), size),
            "weight": rng.uniform(0, 100, size).round(1),
            "route": rng.choice(["air", "rail", "road"], size),
        }
    )
    risk = np.where((frame.weight >= 60) & (frame.route == "road"), 0.7, 0.1)
    return frame.assign(status=np.where(rng.random(size) < risk, "late", "fine"))


def check_recount(rules, frame, classes):
    """Compare with pandas' own count of the rules' queries. `classes` is missing for a record left out."""
    kept, classes = frame[classes.notna()], classes.dropna()
    assert len(rules) > 0
    assert (rules.records, rules.classes) == (len(frame), classes.value_counts().to_dict())
    for rule in rules:
        covered, own = kept.query(rule.query).index, classes == rule.outcome
        assert vars(rule.counts) == {
            "covered": len(covered),
            "hits": own[covered].sum(),
            "class_total": own.sum(),
            "total": len(kept),
        }
        degrees = rule.membership(kept)
        assert rule.fuzzy_covered == pytest.approx(degrees.sum(), rel=1e-9)
        assert rule.fuzzy_hits == pytest.approx(degrees[own.to_numpy()].sum(), rel=1e-9)
