"""With Spark's executors as threads of one process."""

import json
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("pyspark")

from pyspark.errors import PythonException, StreamingQueryException

import streamefs
from streamefs_connectors import spark as on_spark
from tests.manual import check_output, sources_of
from tests.spark.running import Query, check_recount, each_alone, orders, parsed, pieces, plain, table

pytestmark = pytest.mark.slow

SHOPS = {"target": "status", "classes": "late", "time": "time", "window": "4d", "every": "2d"}
SHOPS |= {"by": "shop", "origin": "2024-03-25"}


def test_a_stream_gives_the_local_snapshots_and_events_across_a_restart(spark, tmp_path):
    frame = orders(12_000, ["north", "south", "roster", None, "N/A"])
    frame = frame[(frame.shop != "south") | (frame.time > "2024-03-30")]
    frame["time"] = frame.time.dt.tz_localize("UTC")
    settings = SHOPS | {"lateness": "6h", "calendar": True}
    query, early = Query(spark, tmp_path), frame.time < "2024-03-29 03:00"
    # These arrive a batch late, after the end of their step but within the lateness.
    first = early & ~frame.time.between("2024-03-28 18:00", "2024-03-28 22:00")
    query.add(frame[first])
    # The clocks go forward in the fourth step.
    spark.conf.set("spark.sql.session.timeZone", "Europe/Berlin")
    try:
        before = query.run(**settings)
        query.add(frame[~first])
        after = query.run(**settings)
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")

    assert after == each_alone(frame, **settings, timezone="Europe/Berlin")
    assert 0 < len(before) < len(after)
    assert {snapshot["key"] for snapshot in after} == {None, "north", "roster", "south"}

    events = [(s["key"], s["window"]["end"], e["kind"], e["text"]) for s in after for e in s["events"]]
    rows = on_spark.events(query.written).select("key", "end", "kind", "text").collect()
    assert sorted(map(tuple, rows), key=str) == sorted(events, key=str)
    assert "emerged" in {row.kind for row in rows}
    for row in query.written.collect():
        snapshot = json.loads(row.json)
        assert row.window.asDict() == snapshot["window"]
        assert [(rule.id, rule.counts.asDict(), rule.measures) for rule in row.rules] == [
            (rule["id"], rule["counts"], rule["measures"]) for rule in snapshot["rules"]
        ]


def test_only_new_records_are_stored_by_default_and_a_restart_changes_no_snapshot(spark, tmp_path):
    frame = orders(6000)
    frame = frame[(frame.shop != "south") | (frame.time < "2024-03-31")]
    batches, query = [*pieces(frame, 2), frame.tail(100)], Query(spark, tmp_path)
    query.add(batches[0])
    query.run(**SHOPS)
    query.add(*batches[1:])
    assert query.run(**SHOPS) == each_alone(pd.concat(batches), **SHOPS)
    assert list((tmp_path / "state").rglob("*.changelog"))


def test_a_checkpoint_of_whole_states_is_refused_unharmed_and_goes_on_without_incremental(spark, tmp_path):
    frame, query = orders(3000), Query(spark, tmp_path)
    first, second = pieces(frame, 2)
    provider = "spark.sql.streaming.stateStore.providerClass"
    query.add(first)
    spark.conf.set(provider, "org.apache.spark.sql.execution.streaming.state.HDFSBackedStateStoreProvider")
    try:
        with pytest.raises(streamefs.InputError, match="needs the RocksDB state store"):
            query.run(**SHOPS)
        query.run(**SHOPS, incremental=False)
    finally:
        spark.conf.unset(provider)
    query.add(second)
    with pytest.raises(StreamingQueryException, match="STATEFUL_OPERATOR_NOT_MATCH"):
        query.run(**SHOPS)
    assert query.run(**SHOPS, incremental=False) == each_alone(frame, **SHOPS)


def test_a_stopped_query_loses_nothing_once_its_settings_are_mended(spark, tmp_path):
    frame = orders(3000, ["north", "south", "west"])
    frame = frame[(frame.shop != "west") | (frame.time > "2024-04-01")]
    # No batch holds more than two keys, so only the roster can know.
    frame = frame[(frame.shop != "south") | (frame.time < "2024-03-29")]
    alone = SHOPS | {"shared_clock": False}
    query = Query(spark, tmp_path)
    query.add(*pieces(frame, 2))
    with pytest.raises(StreamingQueryException, match='more than 2 different values, such as "west"'):
        query.run(**alone, max_keys=2)
    with pytest.raises(StreamingQueryException, match="window was '4d' and is now '6d'"):
        query.run(**alone | {"window": "6d"}, max_keys=3)

    (first, second), expected = pieces(frame, 2), []
    for shop in frame.shop.unique():
        local = streamefs.Monitor(**SHOPS, max_keys=2)
        local.share_budget(2)
        expected += local.update_many(first[first.shop == shop])
        local.retune(max_keys=3, pin=["weight < 20"])
        local.share_budget(3)
        expected += local.update_many(second[second.shop == shop])
    assert query.run(**alone, max_keys=3, pin=["weight < 20"]) == plain(expected)


def test_a_key_that_stops_is_an_alert_as_it_is_locally_and_no_late_record_is_dropped(spark, tmp_path):
    frame = orders(14_000, days=14)
    frame = frame[(frame.shop != "south") | (frame.time < "2024-04-01")]
    frame = frame.assign(n=frame.index % 3 + 1, cost=frame.weight + (frame.route == "air") * 50)
    settings = SHOPS | {"target": "mean(cost)", "classes": None, "weight": "n", "direction": "up"}
    settings |= {"window": "2d", "every": "1d", "ignore": ["weight"], "max_keys": 2}
    late = frame[frame.shop == "north"].head(5)
    batches = [frame[frame.time < "2024-04-02"], pd.concat([late, frame[frame.time >= "2024-04-02"]])]
    batches.append(frame.tail(100))
    query = Query(spark, tmp_path)
    query.add(*batches)
    found = query.run(**settings)
    assert found == each_alone(pd.concat(batches), **settings)
    assert [s["set_aside"] for s in found if s["set_aside"]] == [{"too late for the window": late.n.sum()}]
    rows = on_spark.events(query.written).where("level != 'info'").orderBy("step").collect()
    assert [(row.key, row.level, row.metric) for row in rows] == [
        ("south", "alert", "count()"),
        ("south", "resolved", "count()"),
    ]
    replayed = parsed(on_spark.replay(table(spark, frame, tmp_path), **settings))
    assert replayed == each_alone(frame, flush=True, **settings)


@pytest.mark.parametrize(
    ("target", "weight"),
    [
        ("mean(cost)", None),
        ("p90(cost)", "n"),
        ("cost / n", None),
        ("cost > limit", "n"),
        ("cost / orders", "part"),
        ("p90(cost)", "part"),
        ("cost > limit", "part"),
    ],
)
def test_rules_on_a_metric_or_on_weighted_rows_are_counted_on_the_whole_table(
    spark, tmp_path, target, weight
):
    frame, rng = orders(12_000).drop(columns=["status", "time"]), np.random.default_rng(1)
    cost = rng.lognormal(3, 0.5, len(frame)) * np.where(frame.route == "air", 2, 1) - 10
    frame = frame.assign(cost=np.where(frame.index % 50, cost, np.nan), n=frame.index % 3 + 1, limit=30)
    frame = frame.assign(orders=rng.poisson(1, len(frame)), part=rng.uniform(0.1, 3, len(frame)))
    data = table(spark, frame, tmp_path).repartition(2)
    rules = on_spark.mine(data, target, weight=weight, sample=3000)
    assert any(rule.columns == {"route"} for rule in rules) and "Searched a sample" in rules.notices[0]
    whole = rules.table_for(frame)
    assert rules.records == (whole.records if weight else len(frame))
    for rule in rules:
        recounted = rule.counted(whole)
        assert (rule.counts, rule.fuzzy_covered) == (recounted.counts, recounted.fuzzy_covered)
        assert (rule.values and vars(rule.values)) == (
            recounted.values and pytest.approx(vars(recounted.values))
        )


def test_replay_gives_the_local_snapshots_whatever_the_names_and_types(spark, tmp_path):
    frame = orders(4000, [2**60, 2**60 + 1, None])
    frame = frame.assign(
        shop=pd.array(frame.shop, "Int64"),
        weight=[Decimal(str(weight)) for weight in frame.weight],
        status=np.where(frame.status == "late", 30.0, 0.0),
        tags=[[1]] * len(frame),
    ).rename(columns={"weight": "net.weight `kg`", "status": "delay", "shop": "Shop"})
    settings = SHOPS | {"target": "delay > 15", "classes": "true", "ignore": ["tags"]}
    found = parsed(on_spark.replay(table(spark, frame, tmp_path).repartition(3), **settings))
    assert found == each_alone(frame, flush=True, **settings)
    assert {snapshot["key"] for snapshot in found} == {None, str(2**60), str(2**60 + 1)}
    assert any("net.weight" in rule["text"] for snapshot in found for rule in snapshot["rules"])


def test_counts_are_doubles_only_where_weights_can_be_fractions(spark, tmp_path):
    frame = orders(2000).assign(whole=3, part=lambda rows: rows.index % 7 / 3)
    data = table(spark, frame, tmp_path)
    for weight, kind in (("whole", int), ("part", float)):
        found = on_spark.replay(data, **SHOPS, weight=weight).cache()
        assert {type(row.window.records) for row in found.collect()} == {kind}
        assert parsed(found) == each_alone(frame, flush=True, **SHOPS, weight=weight)


def test_replay_needs_neither_keys_nor_a_target_and_can_count_records(spark, tmp_path):
    frame = orders(3000).drop_duplicates("time")
    settings = {"time": "time", "window": 2000, "every": 1000}
    found = parsed(on_spark.replay(table(spark, frame, tmp_path).repartition(3), **settings))
    assert found == plain(streamefs.Monitor(**settings).replay(frame))
    assert len(found) == 3


def test_replay_refuses_too_many_keys(spark, tmp_path):
    with pytest.raises(PythonException, match="more than 100 different values"):
        on_spark.replay(table(spark, orders(500), tmp_path), **SHOPS | {"by": "weight"}).collect()


def test_replay_refuses_a_table_without_times(spark):
    data = spark.sql("SELECT try_to_timestamp('25.3.2024') AS time, 'a' AS shop, 'late' AS status")
    with pytest.raises(streamefs.InputError, match="No record has a time"):
        on_spark.replay(data, **SHOPS)


def test_a_table_within_the_sample_gives_the_local_rules(spark, tmp_path):
    frame = orders(5000)
    frame.loc[:9, "status"], frame.loc[5:29, "time"] = None, pd.NaT
    found = on_spark.mine(table(spark, frame, tmp_path), "Status", time="time")
    assert found.to_dict() == streamefs.mine(frame, "status", time="time").to_dict()
    assert len(found) >= 2 and len(found.notices) == 2


def test_a_rare_class_is_found_in_a_sample_and_counted_on_the_whole_table(spark, tmp_path):
    frame, rng = orders(200_000), np.random.default_rng(1)
    frame.loc[rng.random(len(frame)) < 0.2, "weight"] = np.nan
    risk = np.where(frame.weight.isna() & (frame.shop == "north"), 0.006, 0.00005)
    frame.loc[rng.random(len(frame)) < risk, "status"] = "lost"
    frame.loc[:999, "status"] = None
    # Sorted by class, most partitions lack some class, and one has none at all.
    data = table(spark, frame, tmp_path).repartitionByRange(5, "status", "time")
    rules = on_spark.mine(data, "status", ["late", "lost"], sample=4000)
    check_recount(rules, frame, frame.status)
    assert rules.filter(classes="lost")[0].columns == {"weight", "shop"}
    assert rules.filter(classes="late")[0].columns == {"weight", "route"}
    drawn = re.match(r'Searched a sample of ([\d,]+) of 199,000 .* share of "lost"', rules.notices[0])
    assert 3800 < int(drawn[1].replace(",", "")) < 4500


def test_arithmetic_and_where_count_as_they_do_locally(spark, tmp_path):
    frame = orders(12_000, ["north", "south", "west"])
    frame["days"] = (frame.status == "late") * 3 + frame.index % 4
    data, target, where = table(spark, frame, tmp_path), "mean(1 / days)", "weight > 20 and shop != west"
    rules = on_spark.mine(data, target, where=where, ignore=["shop"], sample=3000)
    kept = frame[(frame.weight > 20) & (frame.shop != "west")]
    assert rules.records == len(kept) and len(rules)
    assert f"for {(kept.days == 0).sum():,} rows, because of a division by 0" in " ".join(rules.notices)
    for rule, shown in zip(rules, rules.to_dict("spark")["rules"], strict=True):
        own = frame[rule.mask(frame) & (frame.days > 0)]
        assert rule.counts.covered == len(own) == data.where(shown["where"]).count()
        assert rule.values.inside == pytest.approx((1 / own.days).mean())

    settings = SHOPS | {"target": target, "classes": None, "where": where, "max_keys": 2}
    assert parsed(on_spark.replay(data, **settings)) == each_alone(kept, flush=True, **settings)


def test_a_table_without_rules_is_still_counted(spark):
    data = spark.range(6000, numPartitions=3).selectExpr("id % 2 AS y", "id DIV 2 % 5 AS x")
    rules = on_spark.mine(data, "y > 0", sample=2000)
    assert (len(rules), rules.records, rules.classes) == (0, 6000, {"false": 3000, "true": 3000})


def test_a_target_with_no_classes_or_too_many_is_refused(spark):
    data = spark.range(1000).selectExpr("id", "CAST(NULL AS string) AS blank")
    with pytest.raises(streamefs.InputError, match='No record has a value for "blank"'):
        on_spark.mine(data, "blank")
    with pytest.raises(streamefs.InputError, match="over 100 different values"):
        on_spark.mine(data, "id")


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        ("replay", {"by": "shp"}, 'No column "shp". Did you mean "shop"'),
        ("replay", {"ignore": ["tags", "wieght"]}, 'Did you mean "weight"'),
        ("replay", {"pin": ["wieght > 3"]}, 'Did you mean "weight"'),
        ("replay", {"ignore": []}, '"tags" has the type array<int>'),
        ("replay", {"time": "weight"}, "Make it a timestamp"),
        ("replay", {"origin": None}, 'origin="2024-01-01"'),
        ("monitor", {}, "For a table, use replay"),
        ("mine", {"target": "staus"}, 'Did you mean "status"'),
        ("mine", {"algorithm": "eff"}, 'Did you mean "efs"'),
        ("mine", {"sample": 0.1}, "whole number of at least 1000"),
    ],
)
def test_mistakes_are_refused_before_a_record_is_read(spark, function, settings, message):
    data = spark.sql(
        "SELECT now() AS time, 'a' AS shop, 1 AS weight, array(1) AS tags, "
        "CAST(raise_error('read') AS string) AS status"
    )
    usual = {"target": "status"} if function == "mine" else SHOPS
    with pytest.raises(streamefs.InputError, match=message):
        getattr(on_spark, function)(data, **usual | {"ignore": ["tags"]} | settings)


def test_only_a_spark_table_can_be_mined(spark):
    with pytest.raises(streamefs.InputError, match="this is a stream"):
        on_spark.mine(spark.readStream.format("rate").load(), "value > 3")
    with pytest.raises(streamefs.InputError, match="takes a Spark DataFrame"):
        on_spark.mine(orders(10), "status")


def test_the_manual_runs(spark, flights, tmp_path, monkeypatch, capsys):
    flights[flights.time < "2013-03-02"].to_csv(tmp_path / "flights.csv", index=False)
    page = (Path(__file__).parents[2] / "docs/spark.md").read_text()
    monkeypatch.chdir(tmp_path)
    names, shown = {}, ""
    for block in (source for source in sources_of(page) if source.kind == "python"):
        exec(block.code, names)
        shown += (printed := capsys.readouterr().out)
        if block.shown:
            check_output("".join(block.shown), printed)
    assert names["covered"].count() == names["rules"][0].counts.covered
    assert "→ late" in shown and "emerged" in shown


@pytest.mark.parametrize("streaming", [False, True])
def test_inputs_are_watched_on_arrival_against_a_reference_that_only_the_driver_has(
    spark, tmp_path, streaming
):
    frame = orders(9000, days=9).assign(id=np.arange(9000).astype(str))
    training = frame[:2000].drop(columns="id")
    frame.loc[(frame.shop == "north") & (frame.time >= "2024-03-31"), "weight"] *= 100
    frame = frame[(frame.shop != "south") | (frame.time < "2024-03-31")]
    outcomes = frame[["time", "id", "shop", "status"]].assign(time=frame.time + pd.Timedelta("1h"))
    rows = pd.concat([frame.drop(columns="status"), outcomes]).sort_values("time", ignore_index=True)
    settings = SHOPS | {"every": "1d", "id": "id", "wait": "7d", "where": "status in (late, fine)"}
    if streaming:
        query = Query(spark, tmp_path)
        query.add(*pieces(rows[rows.time < "2024-03-31"], 1))
        query.run(**settings, reference=training)
        query.add(*pieces(rows[rows.time >= "2024-03-31"], 2))
        query.run(**settings, reference=training, pin=["weight < 20"])
        found = query.written
    else:
        reference = spark.createDataFrame(training)
        found = on_spark.replay(table(spark, rows, tmp_path), **settings, reference=reference).cache()
    told = {(row.key, row.kind, row.told) for row in on_spark.events(found).collect()}
    assert {("north", "drift", "2024-04-01T00:00:00"), ("south", "spike", "2024-04-01T00:00:00")} <= told
    north = found.where("key = 'north'")
    # A table that ends has all its outcomes, so all its steps are judged.
    assert north.where("NOT arrivals").count() == (2 if streaming else 9)
    (row,) = north.where("arrivals AND step = 7").collect()
    worst = row.drift.columns[0]
    assert (row.drift.against, worst.column, worst.shifted) == ("reference", "weight", True)
