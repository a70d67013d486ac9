import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamefs.rules import Condition, Rule
from tests.miners.classical import naive

ROOT = Path(__file__).parents[2]


@pytest.fixture
def survey(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("survey")


def test_figures_equal_a_count_by_hand(survey):
    frame = pd.DataFrame({"a": list("xxxxyyyyzz"), "y": list("kkkllllkll")})
    table = naive.task_of(frame).table
    rules = [Rule((Condition.among("a", values),), "k") for values in ("x", "xy")]
    figures = survey.figures(rules, list, table, table)
    # Class l has no rule. Of the 24 pairs of a k and an l, 17 are in order and 6 are tied.
    assert figures["first_wracc"] == pytest.approx((0.4 * (0.75 - 0.4) + 0) / 2)
    assert figures["auc"] == pytest.approx((17 + 6 / 2) / 24)
    assert (figures["tpr"], figures["fpr"]) == pytest.approx(((0.75 + 1) / 2, (1 / 6 + 4 / 6) / 2))
    none = survey.figures([], list, table, table)
    assert (none["first_wracc"], none["auc"], none["wracc_norm"]) == (0, 0.5, 0.5)
    assert np.isnan(none["fpr"])


def test_a_result_is_kept_until_its_table_changes_or_it_is_asked_for_again(
    survey, tmp_path, monkeypatch, capsys
):
    def ran(*more):
        options = [tmp_path, "--results", tmp_path / "kept", "--only", "beam", "exhaustive", *more]
        monkeypatch.setattr("sys.argv", ["survey.py", *map(str, options)])
        assert survey.main() == 0
        return [line.split()[0] for line in capsys.readouterr().err.splitlines()]

    frame = naive.two_causes(100).rename(columns={"y": "class"}).assign(fold=np.arange(100) % 2)
    frame.to_csv(tmp_path / "one.csv", index=False)
    assert [ran(), ran(), ran("--again", "beam")] == [["beam", "exhaustive"], [], ["beam"]]
    frame[1:].to_csv(tmp_path / "one.csv", index=False)
    assert ran() == ["beam", "exhaustive"]


@pytest.mark.parametrize(("lead", "status", "better"), [(2, 0, "none"), (-2, 1, "`beam`")])
def test_the_figures_are_written_and_say_who_beats_efs(survey, tmp_path, capsys, lead, status, better):
    tables = pd.Series(500, [f"t{k}" for k in range(12)])
    runs = pd.MultiIndex.from_product([survey.ENTRANTS, tables.index], names=["algorithm", "table"])
    runs = runs.to_frame(index=False).assign(fold=0, seconds=1, partial=False, conditions=2, described=1)
    runs["rules"] = np.where(runs["algorithm"].isin(["efs", "beam"]), 5, 50)
    for figure in ("wracc_norm", "confidence", "tpr", "fpr", "emerging", "first_wracc", "auc"):
        runs[figure] = np.random.default_rng(0).random(len(runs)) + lead * (runs["algorithm"] == "efs")
    path = tmp_path / "survey.csv"
    assert survey.report(survey.Study(runs, tables), path) == status
    text = capsys.readouterr().out
    assert f"| Better than `efs`, by Shaffer's test | {better} | {better} |" in text
    assert f"| Better, head to head | {better} | {better} |" in text
    written, published = (pd.read_csv(each, index_col="miner") for each in (path, ROOT / "docs/survey.csv"))
    assert list(written) == list(published)
    assert set(written.index) == set(published.index)
    assert written["auc_against_efs_few"].dropna().to_dict() == {"beam": "better" if status else "worse"}
    assert written["auc_rank_few"].dropna().to_dict() == {"efs": 1 + status, "beam": 2 - status}
    assert path.with_suffix(".png").exists()
