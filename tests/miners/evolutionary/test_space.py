import math

import numpy as np
import pandas as pd
import pytest

from streamefs.miners.evolutionary.objectives import UNUSABLE, Tally, Uncovered
from streamefs.miners.evolutionary.readable import wording
from streamefs.miners.evolutionary.space import RuleSpace
from tests.miners.classical.naive import task_of
from tests.miners.evolutionary import naive

FRAME = naive.mixed(0)


def sample(dnf, cut=0.5):
    """A space, some chromosomes, and each one's degrees as counted plainly."""
    space, rng = RuleSpace(task_of(FRAME), 5, "uniform", dnf=dnf, cut=cut), np.random.default_rng(1)
    genes = space.values(np.arange(4), rng.random((40, 4))) * (rng.random((40, 4)) < 0.5)
    items = naive.items_by_column(FRAME, 5)
    return space, genes, np.array([naive.degrees_of(each, items, dnf) for each in genes])


@pytest.mark.parametrize(("dnf", "cut"), [(False, 0.5), (True, 0.5), (False, 0)])
def test_a_chromosome_and_its_rule_cover_the_records_above_the_cut(dnf, cut):
    space, genes, degrees = sample(dnf, cut)
    covers = degrees >= cut if cut else degrees > 0
    assert space.evaluator.crisp(space.rows(genes)).sum(axis=1).tolist() == covers.sum(axis=1).tolist()
    for each, cover, degree in zip(genes, covers, degrees, strict=True):
        rule = space.rule(each, "k")
        assert rule.mask(FRAME).tolist() == cover.tolist()
        assert rule.membership(FRAME) == pytest.approx(degree, abs=1e-4)


@pytest.mark.parametrize("fuzzy", ["", "fuzzy_"])
@pytest.mark.parametrize("dnf", [False, True])
def test_objectives_follow_the_papers_formulas(dnf, fuzzy):
    space, genes, degrees = sample(dnf)
    tally, own = Tally(space.evaluator, space.rows(genes), 1), (FRAME["y"] == "l").to_numpy()
    for k, weights in enumerate(degrees if fuzzy else degrees >= 0.5):
        if (covered := weights.sum()) < 5:
            continue
        hits, size = weights[own].sum(), len(FRAME)
        by_class = [(weights[FRAME["y"] == name].sum(), (FRAME["y"] == name).sum()) for name in "klm"]
        expected = {
            "support": hits / size,
            "coverage": covered / size,
            "confidence": hits / covered,
            "tpr": hits / own.sum(),
            "wracc": covered / size * (hits / covered - own.mean()),
            "significance": 2 * sum(n * math.log(n / (total * covered / size)) for n, total in by_class if n),
        }
        slack = {"rel": 0.02, "abs": 0.003} if fuzzy else {}
        assert {name: tally[fuzzy + name][k] for name in expected} == pytest.approx(expected, **slack)


def test_local_support_counts_only_uncovered_records_and_confidence_all():
    space, genes, degrees = sample(False)
    own, done, covers = (FRAME["y"] == "l").to_numpy(), np.arange(len(FRAME)) % 3 == 0, degrees >= 0.5
    tally = Uncovered(space, "l", done).tally(genes)
    assert tally["support"] == pytest.approx((covers & own & ~done).sum(axis=1) / (own & ~done).sum())
    assert tally["confidence"] == pytest.approx((covers & own).sum(axis=1) / covers.sum(axis=1).clip(1))


def test_the_rule_without_conditions_is_void_even_where_its_wracc_rounds_above_0():
    frame = pd.DataFrame({"x": range(200), "y": ["k"] * 57 + ["l"] * 143})
    space = RuleSpace(task_of(frame), 3, "uniform")
    tally = Tally(space.evaluator, space.rows(np.array([[0], [1], [3]])), 0)
    assert tally.favouring.tolist() == [False, True, False]
    assert (tally.objectives(["wracc"]) == UNUSABLE).ravel().tolist() == [True, False, True]


@pytest.mark.parametrize("dnf", [False, True])
def test_the_rule_that_describes_a_record_covers_it(dnf):
    space = sample(dnf)[0]
    for record, genes in enumerate(space.describing(np.arange(40))):
        rule = space.rule(genes, "k")
        assert rule.cover(space.table)[record]
        assert len(rule.conditions) == FRAME.iloc[record, :4].count()


def test_a_rule_is_carried_to_another_block_by_its_label_names():
    space, genes, _ = sample(True)
    other = RuleSpace(task_of(naive.mixed(1)), 5, "uniform", dnf=True)
    assert other.genes_of(space.named(genes)).tolist() == genes.tolist()


def test_a_limit_is_rounded_without_passing_a_value():
    frame = pd.DataFrame({"x": [0, 2.4, 2.6, 7.50923, 7.50927, 10.01234], "y": list("kkklll")})
    space = RuleSpace(task_of(frame), 3, "uniform")
    assert space.items[1].ranges == ((2.5, 7.50925),)


def test_a_value_at_a_labels_foot_is_not_covered_by_a_rounding_error():
    frame = pd.DataFrame({"x": [-3.1, -0.02, 0.5, 3.06], "y": list("kkll")})
    assert RuleSpace(task_of(frame), 3, "uniform", cut=0).items[2].ranges == ((-0.01, None),)


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ([1], "B"),
        ([0, 1], "A or B"),
        ([0, 1, 2], "A to C"),
        ([0, 2, 3], "A or C or D"),
        ([0, 1, 3, 4], "not C"),
    ],
)
def test_a_set_of_labels_is_put_in_few_words(labels, words):
    assert wording("ABCDE", labels) == words
