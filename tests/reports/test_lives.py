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
