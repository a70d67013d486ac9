"""One fault is one page: several targets, keys, maintenance, marks and accepting a change."""

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, Monitor
from tests.stream.traffic import HOUR, START, hours, told
from tests.streams import as_json

TARGETS = ["status == 'error'", "p90(latency)", "count()"]


def traffic(length=40, per_hour=1000, seed=0, tenants=4):
    rng, size = np.random.default_rng(seed), length * per_hour
    return pd.DataFrame(
        {
            "time": START + pd.to_timedelta(np.sort(rng.integers(0, length * 3_600_000, size)), "ms"),
            "region": rng.choice(["eu", "us", "asia", "latam"], size),
            "page": rng.choice(["/search", "/cart", "/home"], size),
            "tenant": np.char.add("t", rng.integers(0, tenants, size).astype(str)),
            "latency": rng.lognormal(5, 0.5, size).round(1),
            "status": np.where(rng.random(size) < 0.02, "error", "ok"),
        }
    )


def fault(frame, query, errors=0.0, slower=1.0, lost=0.0):
    """Where a query holds, which may use `hour`."""
    rng, hit = np.random.default_rng(1), frame.assign(hour=hours(frame)).eval(query)
    frame = frame.assign(
        status=frame.status.mask(hit & (rng.random(len(frame)) < errors), "error"),
        latency=frame.latency * np.where(hit, slower, 1),
    )
    return frame[~(hit & (rng.random(len(frame)) < lost))]


def monitor(target="status", **settings):
    classes = "error" if target == "status" else None
    return Monitor(
        target, classes, **{"time": "time", "window": "8h", "every": "1h", "search_every": 1000} | settings
    )


def run(frame, target="status", **settings):
    return [*monitor(target, **settings).replay(frame)]


def segment(event):
    return " and ".join(condition.brief for condition in event.conditions)


def at(hour):
    return (START + hour * HOUR).isoformat()


def test_a_fault_in_errors_latency_and_traffic_is_one_incident():
    snapshots = run(fault(traffic(), "region == 'eu' and 30 <= hour < 34", 0.3, 3, 0.6), TARGETS)
    ((hour, _, alert),), ((_, _, end),) = told(snapshots), told(snapshots, "recovered")
    assert (hour, segment(alert), end.until) == (31, "region is eu", at(34))
    assert sorted(alert.metrics) == ["count()", "p90(latency)", "status == error"]
    assert alert.metrics[0] == alert.metric
    assert "Also" in alert.text


def test_faults_of_other_segments_in_other_targets_are_incidents_of_their_own():
    frame = fault(
        fault(traffic(), "region == 'eu' and hour >= 30", 0.3), "page == '/cart' and hour >= 30", slower=3
    )
    alerts = {(segment(event), event.metrics) for _, _, event in told(run(frame, TARGETS))}
    assert alerts == {("region is eu", ("status == error",)), ("page is /cart", ("p90(latency)",))}


def test_an_outage_in_a_segment_that_has_been_slow_is_a_further_alert():
    frame = fault(
        fault(traffic(), "region == 'eu' and hour >= 25", slower=2), "region == 'eu' and hour >= 30", 0.8
    )
    (_, _, slow), (hour, _, outage) = told(run(frame, TARGETS))
    assert (hour, outage.incident, outage.metrics) == (31, slow.incident, ("p90(latency)", "status == error"))


def test_each_target_has_rules_that_equal_a_recount_also_after_a_restart():
    frame = fault(fault(traffic(12), "region == 'eu'", 0.2), "page == '/cart'", slower=2)
    whole = run(frame, TARGETS, search_every=1)
    last, window = whole[-1].to_dict(), frame[hours(frame) >= 4]
    rules = {(rule["metric"], rule["class"]): rule for rule in last["rules"]}
    assert len({rule["id"] for rule in last["rules"]}) == len(last["rules"])
    assert rules["status == error", "true"]["counts"]["hits"] == len(
        window.query("region == 'eu' and status == 'error'")
    )
    slow = np.quantile(window.latency[window.page == "/cart"], 0.9, method="inverted_cdf")
    assert rules["p90(latency)", "high"]["values"]["inside"] == slow
    assert [each.get("value") for each in last["targets"]][2] == len(window) / 8
    watcher = monitor(TARGETS, search_every=1)
    first = watcher.update_many(frame[:5000])
    watcher = Monitor.from_bytes(watcher.to_bytes())
    assert as_json(first + watcher.update_many(frame[5000:].to_dict("records")) + watcher.flush()) == as_json(
        whole
    )


@pytest.mark.parametrize(
    ("target", "classes", "cause"),
    [
        (["status", "count()"], None, "as a comparison"),
        (TARGETS, "true", "as a comparison"),
        (["mean(x)", "avg(x)"], None, "twice"),
    ],
)
def test_several_targets_that_are_unclear_are_refused(target, classes, cause):
    with pytest.raises(InputError, match=cause):
        Monitor(target, classes, window=100)


def test_a_slow_page_on_a_new_version_is_named_by_both():
    frame = traffic(per_hour=2000).drop(columns="tenant")
    frame["version"] = np.where((hours(frame) >= 30) & (np.arange(len(frame)) % 2 == 0), "v2", "v1")
    ((_, _, alert),) = told(
        run(fault(frame, "version == 'v2' and page == '/search'", slower=2), "p90(latency)")
    )
    assert segment(alert) == alert.explanation["causes"][0]["text"] == "page is /search and version is v2"


@pytest.mark.parametrize("window", ["1h", "8h"])
def test_a_total_outage_stays_open(window):
    snapshots = run(fault(traffic(220, 100), "hour >= 10", 1.0), window=window)
    assert [event.kind for _, _, event in told(snapshots, "spike", "recovered")] == ["spike"]
    assert len(snapshots[-1].incidents) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_segment_that_fails_every_other_hour_pages_twice_at_most(seed):
    frame = fault(traffic(92, 2000, seed), "region == 'eu' and hour >= 30 and hour % 2 < 1", 0.2)
    alerts = [event for _, _, event in told(run(frame))]
    assert len(alerts) <= 2
    assert {(event.incident, event.since) for event in alerts} == {("i1", alerts[0].since)}


def test_a_fault_that_returns_in_another_of_its_metrics_is_the_same_incident():
    frame = fault(traffic(), "region == 'eu' and 20 <= hour < 22", 0.6, slower=1.5)
    first, again = (
        e for _, _, e in told(run(fault(frame, "region == 'eu' and hour >= 28", slower=3), TARGETS))
    )
    assert (first.metric, again.metric) == ("status == error", "p90(latency)")
    assert (again.incident, again.since) == (first.incident, first.since)


def test_the_page_of_a_return_says_how_it_is_now():
    watcher = monitor(periods=[{"name": "release", "kind": "mark", "start": at(29.9)}])
    _, (_, _, again) = told(watcher.replay(fault(traffic(), "20 <= hour < 21 or hour >= 30", 1.0)))
    assert again.text.startswith("Up again since 2024-03-05 06:00: error 100% overall")
    assert (again.incident, again.since, again.marks) == ("i1", at(20), ("release",))


@pytest.mark.parametrize("per_key", [4, 30])
def test_a_stop_of_all_keys_is_one_alert_at_once(per_key):
    snapshots = run(fault(traffic(30, 100 * per_key, tenants=100), "20 <= hour < 28", lost=1), by="tenant")
    ((_, key, alert),), ((_, _, end),) = told(snapshots), told(snapshots, "recovered")
    assert (told(snapshots)[0][0], key, alert.conditions, alert.metric) == (21, None, (), "count()")
    assert (end.since, end.until, end.records) == (at(20), at(28), 0)
    assert {snapshot.end for snapshot in snapshots if snapshot.key is None} <= {*map(at, range(21, 31))}


def test_a_fault_in_all_keys_is_one_incident_although_each_is_thin():
    snapshots = run(fault(traffic(24, 400, tenants=100), "hour >= 20", 0.2), by="tenant")
    assert [(hour, key, event.conditions) for hour, key, event in told(snapshots)] == [(21, None, ())]


def test_a_fault_in_one_of_many_keys_is_that_keys_and_one_in_some_is_one_incident():
    frame = traffic(12, 6000, tenants=150).drop(columns=["page", "latency"]).assign(latency=1)
    some = [f"t{k}" for k in range(20, 45)]
    frame = fault(
        fault(frame, "tenant == 't7' and 7 <= hour < 8", 0.7), f"tenant in {some} and hour >= 10", 0.7
    )
    (_, key, one), (_, none, several) = told(run(frame, by="tenant"))
    assert (key, one.conditions, none, several.conditions[0].values) == ("t7", (), None, tuple(sorted(some)))


@pytest.mark.parametrize("by", [None, "tenant"])
def test_an_hour_without_records_lasts_an_hour_and_costs_all_of_it(by):
    gap = "4 <= hour < 5" + " and tenant == 't1'" * bool(by)
    snapshots = run(fault(traffic(6, 6000), gap, lost=1), window="1h", every="5min", by=by)
    ((_, key, end),) = told(snapshots, "recovered")
    assert (key, end.since, end.until) == (by and "t1", at(4), at(5))
    assert end.excess == pytest.approx(-1500 if by else -6000, rel=0.05)
    listed = [
        step for each in as_json(snapshots) for incident in each["incidents"] for step in incident["steps"]
    ]
    assert [step["value"] for step in listed if at(4) < step["end"] <= at(5)] == [0] * 12


def test_the_steps_that_prove_a_recovery_are_no_part_of_an_outage():
    ((_, _, end),) = told(
        run(fault(traffic(6, 6000), "4 <= hour < 4.5", 0.5), window="1h", every="5min"), "recovered"
    )
    assert (end.since, end.until) == (at(4), at(4.5))


def test_a_key_that_stops_for_good_is_silent_until_that_is_accepted():
    frame = fault(
        fault(traffic(50), "tenant == 't1' and region == 'eu'", 0.3),
        "tenant == 't1' and 20 <= hour < 45",
        lost=1,
    )
    watcher = monitor(by="tenant", search_every=4)
    snapshots = watcher.update_many(frame[hours(frame) < 40])
    ((_, key, alert),), ((_, _, gone),) = told(snapshots), told(snapshots, "vanished")
    assert (key, told(snapshots, "recovered")) == ("t1", [])
    assert "key is silent" in alert.text and "key is silent" in gone.text
    watcher.accept(alert.incident)
    later = Monitor.from_bytes(watcher.to_bytes()).update_many(frame[hours(frame) >= 40])
    assert [(hour, key, e.reason) for hour, key, e in told(later, "spike", "recovered")] == [
        (40, "t1", "accepted")
    ]


def test_an_accepted_change_is_watched_at_its_new_level_and_its_return_is_no_alert():
    frame = fault(traffic(70), "region == 'eu' and 20 <= hour < 60", 0.15)
    frame, watcher = fault(frame, "region == 'eu' and 45 <= hour < 47", 0.9), monitor()
    watcher.update_many(frame[hours(frame) < 25])
    with pytest.raises(InputError, match='No change "i7" is open'):
        watcher.accept("i7")
    watcher.accept("i1")
    events = told(watcher.update_many(frame[hours(frame) >= 25]), "spike", "recovered")
    assert [(hour, event.reason) for hour, _, event in events] == [(25, "accepted"), (46, None), (48, "back")]


def with_timeouts(frame, share):
    is_timeout = (np.random.default_rng(2).random(len(frame)) < share) & (frame.status == "ok")
    return frame.assign(status=frame.status.mask(is_timeout, "timeout"))


@pytest.mark.parametrize(
    "classes", [["error", "timeout"], ["error", "timeout", "refused"], ["error", "ok", "x"]]
)
def test_a_class_that_has_not_occurred_hides_no_other(classes):
    watcher = Monitor("status", classes, time="time", window="8h", every="1h", search_every=1000)
    ((hour, _, alert),) = told(watcher.update_many(fault(traffic(34), "hour >= 30", 0.3)))
    assert (hour, alert.outcome, alert.direction) == (31, "error", "up")


@pytest.mark.parametrize("errors", [0.2, 0.8])
@pytest.mark.parametrize("where", ["hour >= 20", "region == 'eu' and hour >= 20"])
def test_accepting_a_change_in_one_class_pages_for_no_other_and_leaves_it_watched(where, errors):
    frame = fault(with_timeouts(traffic(50), 0.05), where, errors)
    frame.loc[(hours(frame) >= 45) & (frame.page == "/cart"), "status"] = "timeout"
    watcher = Monitor("status", ["error", "timeout"], time="time", window="8h", every="1h", search_every=1000)
    watcher.update_many(frame[hours(frame) < 25])
    watcher.accept("i1")
    alerts = told(watcher.update_many(frame[hours(frame) >= 25]))
    assert [(hour, segment(event)) for hour, _, event in alerts] == [(46, "page is /cart")]


MAINTENANCE = {
    "cron": {"maintenance": [{"cron": "0 6 * * tue", "for": "2h"}]},
    "times": {"maintenance": [{"start": at(30), "end": at(32)}]},
    "periods": {"periods": [{"name": "upgrade", "kind": "Maintenance", "start": at(30), "end": at(32)}]},
}


@pytest.mark.parametrize("settings", MAINTENANCE.values(), ids=MAINTENANCE)
@pytest.mark.parametrize("harm", [{"errors": 0.5}, {"lost": 1.0}], ids=["errors", "stop"])
def test_maintenance_pages_nobody_unless_the_fault_outlasts_it(settings, harm):
    snapshots = run(fault(traffic(), "30 <= hour < 32", **harm), **settings)
    assert told(snapshots, "spike", "recovered") == []
    assert {(each["muted"], each["reason"]) for s in snapshots for each in s.incidents} == {
        (True, "maintenance")
    }
    assert {(each["start"], each["end"]) for s in snapshots for each in s.periods} == {(at(30), at(32))}
    ((hour, _, alert),) = told(run(fault(traffic(), "30 <= hour < 35", **harm), **settings))
    assert (hour, alert.since) == (33, at(30))


@pytest.mark.parametrize("harm", [{"errors": 0.9}, {"lost": 1.0}], ids=["errors", "stop"])
def test_maintenance_for_part_of_a_step_or_of_the_stream_excuses_only_that(harm):
    def alerts(query, **more):
        frame = fault(traffic(), query, **harm)
        return [
            hour
            for hour, _, _ in told(
                run(frame, "status" if "errors" in harm else "count()", maintenance={"start": at(30), **more})
            )
        ]

    assert alerts("30 <= hour < 30.5", end=at(30.5)) == []
    assert alerts("30 <= hour < 31", end=at(30.25)) == [31]
    assert alerts("30 <= hour < 32 and region == 'eu'", end=at(32), segment="region is eu") == []
    assert alerts("30 <= hour < 32 and region == 'us'", end=at(32), segment="region is eu") == [31]
    assert alerts("30 <= hour < 32", end=at(32), segment="region is eu") == [31]


def test_marks_and_maintenance_that_are_added_survive_a_restart_and_new_settings():
    frame, watcher = (
        fault(traffic(), "20 <= hour < 21 or hour >= 30.5", 0.5),
        monitor(timezone="Europe/Berlin"),
    )
    watcher.maintenance("1h", start=at(20))
    for name, time in (
        ("release 1.2", at(25)),
        ("release 1.3", f"{at(29.4)}Z"),
        ("release 1.3", f"{at(29.4)}Z"),
    ):
        watcher.mark(name, time)
    watcher = Monitor.from_bytes(watcher.to_bytes())
    watcher.retune(sensitivity="low")
    assert [watcher.in_maintenance(at(hour)) for hour in (19.9, 20, 21)] == [False, True, False]
    ((_, _, alert),) = told(watcher.update_many(frame))
    assert alert.marks == ("release 1.3",)
    assert "6 minutes after release 1.3" in alert.text


@pytest.mark.parametrize("harm", [{"errors": 0.5}, {"lost": 1.0}], ids=["errors", "stop"])
def test_a_muted_time_is_maintenance(harm):
    frame, settings = traffic(), {"calendar": True, "mute": "hour is 2 and weekday is Tue", "every": "15min"}
    assert told(run(fault(frame, "26 <= hour < 27", **harm), **settings)) == []
    assert [
        event.since for _, _, event in told(run(fault(frame, "26 <= hour < 28", **harm), **settings))
    ] == [at(26)]


@pytest.mark.parametrize("mute", ["work is yes", "hour is 6"])
def test_a_muted_flag_holds_an_alert_back_also_while_the_recovery_is_proved(mute):
    frame = fault(traffic(), "30 <= hour < 31 or hour >= 37", 0.5)
    frame = frame.assign(work=np.where(hours(frame).between(30, 31), "yes", "no"), hour=frame.time.dt.hour)
    assert [event.since for _, _, event in told(run(frame, mute=mute, every="15min"))] == [at(37)]


def test_a_muted_key_pages_nobody():
    snapshots = run(
        fault(traffic(30), "tenant == 't1' and hour >= 20", 0.5), by="tenant", mute="tenant is t1"
    )
    assert (told(snapshots), [text for each in snapshots for text in each.notices if "mute" in text]) == (
        [],
        [],
    )


def test_no_outage_is_resolved_because_many_are_open():
    frame = traffic(62, 1800, tenants=60)[["time", "tenant", "status"]]
    snapshots = run(frame[hours(frame) < frame.tenant.str[1:].astype(int) + 8], by="tenant")
    assert len(told(snapshots)) > 50
    assert told(snapshots, "recovered") == []


def test_a_higher_sensitivity_tells_a_faint_change_sooner():
    frame = fault(traffic(70), "region == 'eu' and hour >= 50", 0.04)
    first = [told(run(frame, sensitivity=each))[0][0] for each in ("high", "normal", "low")]
    assert first == sorted(first) and first[0] < first[2]


def test_a_few_good_steps_by_luck_do_not_end_a_long_incident():
    ends = 0
    for seed in range(5):
        frame = fault(traffic(300, 80, seed), "region == 'eu' and hour >= 100", 0.12)
        snapshots = run(frame, window="400h")
        assert told(snapshots)
        ends += len(told(snapshots, "recovered"))
    assert ends == 0


def test_a_backlog_after_a_stop_is_not_learnt_as_the_new_level():
    frame = fault(traffic(70, 1500), "not 44 <= hour < 46", lost=2 / 3)
    snapshots = run(fault(frame, "40 <= hour < 44", lost=1))
    assert [(hour, event.direction) for hour, _, event in told(snapshots)] == [(41, "down"), (45, "up")]
    assert not snapshots[-1].incidents


def test_a_key_that_returns_with_errors_pages_for_them_and_its_silence_ends():
    frame = fault(
        fault(traffic(80, 600), "tenant == 't0' and 30 <= hour < 70", lost=1),
        "tenant == 't0' and hour >= 70",
        0.5,
    )
    snapshots = run(frame, by="tenant")
    assert [(hour, key, e.metric) for hour, key, e in told(snapshots)] == [
        (31, "t0", "count()"),
        (71, "t0", "status"),
    ]
    assert [event.metric for _, _, event in told(snapshots, "recovered")] == ["count()"]


@pytest.mark.parametrize("is_accepted", [False, True])
def test_a_new_region_becomes_normal_and_its_stop_is_then_told(is_accepted):
    frame = fault(traffic(260, 300, 1), "region == 'asia' and (hour < 40 or 240 <= hour < 246)", lost=1)
    watcher = monitor("count()")
    snapshots = watcher.update_many(frame[hours(frame) < 50])
    if is_accepted:
        watcher.accept("i1")
    snapshots += watcher.replay(frame[hours(frame) >= 50])
    assert [(hour, segment(e), e.direction) for hour, _, e in told(snapshots)] == [
        (41, "region is asia", "up"),
        (241, "region is asia", "down"),
    ]
    assert "was not there before" in told(snapshots, "recovered")[0][2].text


@pytest.mark.parametrize(
    ("target", "lasting", "later"), [("mean(latency)", 0.25, 3.5), ("sum(latency)", 100, 0.1)]
)
def test_an_old_incident_of_the_whole_hides_no_segments_change_in_the_other_direction(target, lasting, later):
    frame = fault(traffic(90, 600), "hour >= 40", slower=lasting)
    _, (hour, _, alert) = told(run(fault(frame, "region == 'eu' and hour >= 80", slower=later), target))
    assert (hour, segment(alert)) == (81, "region is eu")
    assert alert.after / alert.before == pytest.approx(later, rel=0.25)
