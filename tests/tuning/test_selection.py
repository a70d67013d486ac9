import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import normalized_mutual_info_score

from streamefs.tuning.selection import select_columns, symmetric_uncertainty
from tests.miners.classical.naive import task_of


@pytest.mark.parametrize("categories", [2, 5, 300])
def test_symmetric_uncertainty_is_normalised_mutual_information(categories):
    rng = np.random.default_rng(categories)
    a = rng.integers(0, categories, 200)
    b = np.where(rng.random(200) < 0.5, a, rng.integers(0, categories, 200))
    assert symmetric_uncertainty(a, b) == pytest.approx(normalized_mutual_info_score(a, b))


def test_causes_are_chosen_and_their_copies_and_noise_are_not():
    rng = np.random.default_rng(0)
    x, line = rng.random(1000), rng.choice(list("abc"), 1000)
    columns = {"x": x, "copy": x + rng.normal(0, 0.1, 1000), "line": line, "noise": rng.random(1000)}
    frame = pd.DataFrame({**columns, "y": np.where((x > 0.6) | (line == "a"), "k", "l")})
    assert select_columns(task_of(frame).table) == ["line", "x"]


def test_a_column_that_tells_the_class_by_being_missing_is_chosen():
    frame = pd.DataFrame({"x": [1.0, None] * 20, "z": [1, 1, 2, 2] * 10, "y": ["k", "l"] * 20})
    assert select_columns(task_of(frame).table) == ["x"]


# By Weka 3.6.14's CfsSubsetEval with BestFirst, which the paper used.
@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("pima", [2, 6, 7, 8]),
        ("german", [1, 2, 3]),
        ("heart", [3, 7, 8, 9, 10, 11, 12, 13]),
        ("vehicle", [4, 5, 6, 7, 8, 9, 11, 12, 14, 15, 16]),
        ("wine", [1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13]),
    ],
)
def test_the_choice_is_wekas(shared, name, columns):
    frame = (
        pd.read_csv(shared / f"data/tables/{name}.csv").drop(columns="fold").rename(columns={"class": "y"})
    )
    assert set(select_columns(task_of(frame).table)) == {f"a{k}" for k in columns}
