"""Metrics and weights in whole tables, against a recount in pandas."""

import numpy as np
import pandas as pd
import pytest

from streamefs import InputError, Monitor, RuleSet, evaluate, mine
from streamefs.api.folds import WeightedFolds


def made(size=1500, seed=0):
    rng = np.random.default_rng(seed)
    region, requests = rng.choice(["eu", "us", "asia"], size), rng.integers(1, 200, size)
    factor = np.select([region == "eu", region == "us"], [3.0, 1.0], 0.3)
    return pd.DataFrame(
        {
            "region": region,
            "latency": (30 * rng.lognormal(0, 0.5, size) * factor).round(1),
            "errors": rng.binomial(requests, 0.03 * factor),
            "requests": requests,
            "n": rng.integers(1, 4, size),
            "fold": np.arange(size) % 2,
        }
    )


FRAME = made()
RATIO = FRAME[["region", "errors", "requests"]]


def excess(target, records):
    """What each record adds beyond an average one."""
    if target == "errors / requests":
        return records.errors - records.requests * records.errors.sum() / records.requests.sum()
    if target == "p90(latency)":
        above = records.latency > np.quantile(records.latency, 0.9, method="inverted_cdf")
        return above - above.mean()
    return records.latency - records.latency.mean()


@pytest.mark.parametrize("weight", [None, "n"])
@pytest.mark.parametrize("target", ["mean(latency)", "p90(latency)", "sum(latency)", "errors / requests"])
def test_evaluate_gives_the_excess_and_coverage_of_the_unseen_records(target, weight):
    columns = [
        name for name in FRAME if name in f"{target} region fold".replace("(", " ").replace(")", "").split()
    ]
    frame = FRAME[[*columns, *filter(None, [weight])]]
    result = evaluate(frame, target, fold_column="fold", weight=weight, jobs=1)
    for fold, run in enumerate(result.runs):
        test = frame[frame.fold == fold]
        test = test.loc[test.index.repeat(test.n)].reset_index() if weight else test
        covers = [(test.eval(rule.query), 1 if rule.outcome == "high" else -1) for rule in run.rules]
        wracc = np.mean([sign * excess(target, test)[cover].sum() / len(test) for cover, sign in covers])
        assert run.figures["wracc"] == pytest.approx(wracc)
        assert run.figures["coverage"] == pytest.approx(np.mean([cover.mean() for cover, _ in covers]))
        assert wracc > 0


COUNTS = pd.DataFrame(
    {"region": ["eu", "eu", "us", "us"], "status": ["bad", "ok"] * 2, "n": [3000, 7000, 1000, 9000]}
)


def test_evaluate_scores_rolled_up_rows_as_it_does_their_records():
    rolled_up = evaluate(COUNTS, "status", "bad", weight="n", jobs=1).to_dict()
    single = evaluate(COUNTS.loc[COUNTS.index.repeat(COUNTS.n), :"status"], "status", "bad", jobs=1).to_dict()
    for name in ("rules", "wracc", "confidence", "tpr", "fpr"):
        assert rolled_up[name] == pytest.approx(single[name], rel=0.01)
    assert rolled_up["confidence"] == pytest.approx(0.3, rel=0.01)


def test_each_record_of_a_weighted_row_is_tested_on_once():
    folds = WeightedFolds(COUNTS, "n", COUNTS.n.to_numpy(), 3, seed=0)
    splits = [folds.split(name) for name in folds]
    assert all((train.n + test.n).equals(COUNTS.n) for train, test in splits)
    assert sum(test.n for _, test in splits).equals(COUNTS.n)
    assert all(np.allclose(test.n, COUNTS.n / 3, rtol=0.15) for _, test in splits)


@pytest.mark.parametrize("run", [mine, evaluate])
@pytest.mark.parametrize(
    ("changes", "weight", "message"),
    [
        ({"n": -2}, "n", "with a negative weight"),
        ({"n": np.inf}, "n", "with a weight above 1,000,000,000,000"),
        ({"n": np.nan}, "n", "without a weight"),
        ({"requests": -5}, None, "with a negative number below the line"),
    ],
)
def test_an_unusable_row_is_named(run, changes, weight, message):
    frame = FRAME.astype({"n": float})
    frame.loc[700, list(changes)] = list(changes.values())
    with pytest.raises(InputError, match=f"^Row 701 of the table comes {message}"):
        run(frame, "errors / requests", weight=weight)
    frame.loc[900, list(changes)] = list(changes.values())
    with pytest.raises(InputError, match=f"^Row 701 of the table is the first of 2 {message}"):
        run(frame, "errors / requests", weight=weight)


@pytest.mark.parametrize("run", [mine, evaluate])
def test_a_number_with_many_values_is_offered_as_a_metric(run):
    with pytest.raises(InputError, match=r'"mean\(latency\)", "p90\(latency\)"'):
        run(FRAME, "latency")


def test_a_column_that_looks_like_a_count_is_offered_as_the_weight():
    assert any("pass --weight n" in notice for notice in mine(COUNTS, "status").notices)
    assert not any("--weight" in notice for notice in mine(COUNTS, "status", weight="n").notices)


def test_a_published_miner_refuses_a_metric_before_any_fold_is_mined():
    done = []
    with pytest.raises(InputError, match=r'^"sdiga" needs classes'):
        evaluate(FRAME, "mean(latency)", algorithm=["efs", "sdiga"], jobs=1, progress=done.append)
    assert done == []
    with pytest.raises(InputError, match=r'^"sdiga" needs classes'):
        mine(FRAME, "mean(latency)", algorithm="sdiga")


def test_a_ratio_is_told_as_a_share_of_its_divisor(tmp_path):
    rules = mine(RATIO, "errors / requests", "high")[:1]
    sums = RATIO.groupby(RATIO.region == "eu")[["errors", "requests"]].sum()
    (errors, requests), rates = sums.loc[True], sums.errors / sums.requests
    told = f"{rates[True]:.1%}, or {errors:,} of {requests:,}, against {rates[False]:.1%} elsewhere"
    assert repr(rules) == f"region is eu → high: {told}"
    rules.save(tmp_path / "rules.json")
    assert repr(RuleSet.load(tmp_path / "rules.json")) == repr(rules)


def test_a_ratio_above_one_is_no_percentage():
    frame = pd.DataFrame({"region": ["eu", "us"] * 500, "revenue": [90.0, 30.0] * 500, "orders": 2})
    told = repr(mine(frame, "revenue / orders", "high"))
    assert told == "region is eu → high: 45, or 45,000 over 1,000, against 15 elsewhere"


def test_the_closest_rule_on_a_ratio_counts_its_divisor_and_not_its_rows():
    frame = pd.DataFrame({"region": ["eu", "us"] * 20, "errors": [430, 400] * 20, "requests": 10_000})
    (notice,) = mine(frame, "errors / requests", "high").notices
    assert "(4.3%, or 8,600 of 200,000, against 4.0% elsewhere)" in notice


def test_a_monitor_of_a_ratio_goes_on_from_a_checkpoint_as_if_unbroken():
    first, unbroken = (Monitor("errors / requests", window=600, every=150) for _ in range(2))
    before = first.update_many(RATIO[:900])
    after = Monitor.from_bytes(first.to_bytes()).update_many(RATIO[900:])
    assert before[-1].rules
    assert [s.to_dict() for s in before + after] == [s.to_dict() for s in unbroken.update_many(RATIO)]
