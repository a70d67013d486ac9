"""What the terminal and the files of --out say must agree."""

import re

import pandas as pd

import streamefs
from streamefs.cli.terminal import Terminal
from tests.reports.test_pages import orders, words


def test_a_comparison_has_the_same_figures_in_the_terminal_and_the_report(tmp_path, capsys):
    before = orders(0)[["shop", "weight"]]
    after = before[before.shop != "a"]
    Terminal().rule_set(streamefs.compare(before, after, ["before"]), "T", False, tmp_path)
    share, count = f"{(before.shop == 'a').mean():.0%}", f"{(before.shop == 'a').sum():,}"
    printed = " ".join(capsys.readouterr().out.split())
    assert "now before records now records before" in printed and f"0% {share} 0 {count}" in printed
    page = words((tmp_path / "report.html").read_text("utf-8"))
    assert f"0% now {share} before 0 records now {count} records before" in page


def test_mining_into_a_replays_folder_leaves_no_stale_report(tmp_path, capsys):
    (tmp_path / "report.md").write_text("Of a replay.")
    (tmp_path / "snapshots.jsonl").write_text("{}")
    Terminal().rule_set(streamefs.mine(orders(0), "fate", "lost"), "T", True, tmp_path)
    assert re.match(r"\*\*T\*\*.*shop is a → lost", (tmp_path / "report.md").read_text("utf-8"), re.S)
    assert "snapshots.jsonl is from an earlier command" in capsys.readouterr().err


def test_a_test_tables_notices_go_with_the_rules_once():
    later = orders(1)
    later.loc[:2, "fate"] = pd.NA
    rules = streamefs.mine(orders(0), "fate", "lost").tested(later).tested(later)
    assert [notice for notice in rules.notices if "test" in notice] == [
        "In the test table: Left out 3 records without a target."
    ]
