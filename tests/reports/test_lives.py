from streamefs.reports.lives import News, lives
from tests.reports import made


def test_live_rules_come_first_and_an_ended_one_is_shown_at_its_strongest():
    snapshots = made.snapshots(rules=2)
    snapshots[4]["rules"][-1]["measures"]["wracc"] = 0.2
    found = lives(snapshots)
    assert [(life.id, life.status) for life in found] == [
        ("r1", "confirmed"),
        ("r2", "confirmed"),
        ("r3", "ended"),
    ]
    assert found[2].result["step"] == 5
    assert [change.event["kind"] for change in found[2].changes] == ["emerged", "vanished"]


def test_a_candidate_that_was_never_confirmed_is_no_finding():
    snapshots = made.snapshots(rules=1, steps=3, ended=0)
    snapshots[2] |= {"rules": [], "events": []}
    assert [life.status for life in lives(snapshots[:2])] == ["candidate"]
    assert lives(snapshots) == []


def test_news_starts_after_each_keys_last_reported_step():
    snapshots = made.snapshots(key="a") + made.snapshots(key="b") + made.snapshots(key="new", rules=0)
    news = News.of(snapshots, {"a": 9, "b": 8})
    told = [(change.snapshot["key"], change.event["kind"]) for change in news.changes]
    assert told == [("b", "drift"), ("new", "vanished"), ("new", "emerged")]
    assert news.summary == "1 new rule, 1 vanished rule and 1 drift event since the last report."


def test_no_news_is_said_plainly():
    assert News.of(made.snapshots(), {None: 12}).summary == "Nothing changed since the last report."
    assert News.of([], None).summary == "Nothing changed so far."


def test_later_updates_never_push_a_new_rule_out_of_sight():
    snapshots = made.snapshots(rules=1, steps=8, ended=0)
    snapshots[-1]["events"] = [{"kind": "weakened", "rule": "r1", "text": "Weaker"}] * 9
    first, rest = News.of(snapshots, None).split(5)
    assert [change.event["kind"] for change in first] == ["weakened"] * 4 + ["emerged"]
    assert len(rest) == 5


def test_a_run_of_spikes_hides_no_other_kind_of_change():
    snapshots = made.snapshots(rules=1)
    snapshots[-1]["events"] = [{"kind": "spike", "text": "Spike"}] * 9
    first, _ = News.of(snapshots, None).split(5)
    assert [change.event["kind"] for change in first] == ["spike", "spike", "drift", "vanished", "emerged"]


def test_only_a_rule_that_ends_without_an_alert_is_retired():
    alerted, merged, dropped = (made.snapshots(rules=0) for _ in range(3))
    merged[6]["events"] = []
    dropped[6] |= {"rules": [], "events": []}
    found = [lives(snapshots)[0] for snapshots in (alerted, merged, dropped)]
    assert [life.retired for life in found] == [False, True, True]
    assert [[last["step"] for last in life.retirements] for life in found] == [[], [7], [6]]


def test_a_confirmed_rule_is_faint_when_its_interval_reaches_the_rate_elsewhere():
    last = made.snapshots(rules=2, ended=0)[-1]
    last["rules"][1]["counts"] = {"covered": 152, "hits": 52, "class_total": 6122, "total": 19746}
    assert [life.faint for life in lives([last])] == [False, True]
