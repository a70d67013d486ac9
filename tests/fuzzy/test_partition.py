import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamefs import Condition, InputError, mine
from streamefs.fuzzy import Limit, Partition, Vocabulary, round_between, show
from tests.streams import degree, labelled, orders

SKEWED = np.random.default_rng(0).lognormal(0, 1, 20_000)
FINITE = st.floats(allow_nan=False, allow_infinity=False)


def test_labels_sit_at_the_quantiles_with_one_for_each_tail():
    partition = Partition.quantile(SKEWED)
    assert partition.names[::3] == ("Extremely low", "Medium", "Extremely high")
    shares = [(centre > SKEWED).mean() for centre in partition.centres]
    assert shares == pytest.approx([0.005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.995], abs=1e-3)


@pytest.mark.parametrize("values", [SKEWED, SKEWED.round(), SKEWED > 12, np.ones(5), np.full(3, np.nan)])
@pytest.mark.parametrize("fit", [Partition.quantile, Partition.uniform])
def test_degrees_add_up_to_one(values, fit):
    partition, probes = fit(values.astype(float), 5), np.linspace(-5, 60, 200)
    assert sum(degree(probes, partition.trapezoid(k)) for k in range(len(partition))) == pytest.approx(1)


def test_a_position_reads_as_a_two_tuple():
    partition = Partition((0.0, 10.0, 30.0), ("Low", "Medium", "High"))
    assert (partition.position(16), partition.value(1.3)) == pytest.approx((1.3, 16))
    assert [str(partition.two_tuple(at)) for at in (1.1, 1.3, 1.6)] == [
        "Medium",
        "slightly above Medium",
        "slightly below High",
    ]


@pytest.mark.parametrize(("low", "high"), [(0.7, None), (None, 3.0), (1.0, 1.1), (900.0, None)])
def test_a_soft_limit_has_degree_one_half(low, high):
    condition = Condition.graded("x", low and Limit(low, 0.02), high and Limit(high, 0.03))
    assert {round(condition.degree(limit), 9) for limit in (low, high) if limit} == {0.5}


def test_a_gradual_limit_leads_with_its_number_and_has_round_ends():
    assert Condition.graded("hour", Limit(13, 5), None).text == "hour ≥ 13 (rising from 8 to 18)"
    assert Condition.graded("x", None, Limit(4.9, 0.02)).text == "x < 4.9 (falling from 4.88 to 4.92)"


@pytest.mark.parametrize(
    ("low", "high", "name"),
    [(35, None, "Very high"), (5, None, ""), (None, 15, "Low"), (5, 25, "Low to Medium"), (11, 12, "")],
)
def test_a_label_is_named_only_where_it_agrees_with_the_number(low, high, name):
    partition = Partition((0, 10, 20, 30, 40), ("Very low", "Low", "Medium", "High", "Very high"))
    assert partition.name_of(low, high) == name


@pytest.mark.parametrize(
    ("low", "high", "limit"), [(14, 15, 14.5), (93, 104, 100), (-0.2, 3, 0), (0.123, 0.131, 0.13)]
)
def test_a_limit_is_the_roundest_between_two_values(low, high, limit):
    assert round_between(low, high) == limit


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(FINITE, FINITE)
def test_a_limit_always_separates_and_reads_back(a, b):
    if a != b:
        limit = round_between(min(a, b), max(a, b))
        assert min(a, b) < limit <= max(a, b)
        assert float(show(limit)) == limit


@pytest.mark.parametrize("algorithm", ["efs", "nmeef-sd"])
def test_an_experts_labels_name_the_rules(algorithm):
    frame = labelled(orders(5), ("load >= 70", 0.9))[["load", "outcome"]]
    rules = mine(frame, "outcome", "bad", algorithm, labels={"load": {"Idle": 0, "Busy": 50, "Full": 90}})
    assert rules[0].text == ("load ≥ 70 (Full)" if algorithm == "efs" else "load is Full (≥ 70)")
    with pytest.raises(InputError, match="two or more names"):
        Vocabulary.of({"load": {"Idle": 0}}, None)
