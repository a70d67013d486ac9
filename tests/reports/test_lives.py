from streamefs.reports.lives import lives
from streamefs.reports.news import News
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
    assert news.summary == "1 new rule, 1 ended rule and 1 column shift since the last report."


def test_no_news_is_said_plainly():
    assert News.of(made.snapshots(), {None: 12}).summary == "Nothing changed since the last report."
    assert News.of([], None).lead == "No step has closed yet."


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
    assert [life.is_faint for life in lives([last])] == [False, True]
