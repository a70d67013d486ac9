"""What the service logs of its monitors' notices."""

import logging

from tests.service.harness import FILE_SOURCE, MONITOR, append, configure, orders, run_once, stored


def no_rule_lines(folder, frame, caplog):
    caplog.set_level(logging.INFO)
    path = configure(folder, FILE_SOURCE, MONITOR + "search_every = 2\n")
    append(folder / "orders.csv", frame)
    run_once(path)
    return [line for line in caplog.messages if "No rule for" in line]


def test_no_rule_is_said_once_for_each_reason(tmp_path, caplog):
    frame = orders(12).drop(columns="method")
    frame["status"] = frame.status.sample(frac=1, random_state=0).to_numpy()
    lines = no_rule_lines(tmp_path, frame, caplog)
    notices = [n for each in stored(tmp_path, "snapshots") for n in each["notices"] if "No rule for" in n]
    reasons = {notice.rpartition(", but ")[2] for notice in notices}
    assert len(lines) == len(reasons) < len(notices) / 2


def test_no_rule_is_said_again_after_a_rule_has_ended(tmp_path, caplog):
    frame = orders(34)[2400:]
    lines = no_rule_lines(tmp_path, frame, caplog)
    chance = [line for line in lines if "by chance" in line]
    assert len(chance) == 2
