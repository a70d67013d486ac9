"""The rolling figures, against pandas."""

import numpy as np
import pandas as pd
import pytest

from streamefs.features.hashing import hashes
from streamefs.features.history import BLOCK, History, with_history
from streamefs.features.recent import Recent
from streamefs.stream.window.arrival_clock import ArrivalClock

MINUTE = 60 * 10**6


def records(rng, size=1200):
    frame = pd.DataFrame({
        "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 8, size).cumsum(), "min"),
        "who": rng.integers(0, rng.integers(1, 9), size),
        "x": np.where(rng.random(size) < 0.2, np.nan, rng.normal(100, 10, size)),
        "status": rng.choice(["ok", "declined", None], size, p=[0.6, 0.3, 0.1]),
    })  # fmt: skip
    frame.loc[: rng.integers(0, 40), "x"] = np.nan
    return frame


def micros(frame):
    return frame["time"].to_numpy().astype("datetime64[us]").view(np.int64)


def streamed(frame, cuts, *, restarts=False, spans=("1h", "3h")):
    stage, clock, parts = History(spans, {}), ArrivalClock(1000 * MINUTE, 10 * MINUTE), []
    for start, stop in zip([0, *cuts], [*cuts, len(frame)], strict=True):
        part = frame[start:stop]
        parts.append(
            stage.take(part, hashes(part["who"]), micros(part), clock.follow(micros(part)), ["time", "who"])
        )
        if restarts:
            state, stage = stage.state(), History(spans, {})
            stage.restore(state)
    return pd.concat(parts).sort_index(axis="columns")


def by_pandas(group):
    x, out = group.set_index("time")["x"], {}
    for span in ("1h", "3h"):
        out[f"mean(x, {span})"] = x.rolling(span).mean()
        out[f"change(x, {span})"] = (x - x.rolling(span, closed="both").first()).where(
            x.rolling(span, closed="both").count() > 1
        )
        out[f"count({span})"] = x.fillna(0).rolling(span).count()
        declined = group.set_index("time")["status"].eq("declined")
        out[f"count(status = declined, {span})"] = declined.rolling(span).sum()
    out["deviation(x, 3h)"] = x - x.ewm(halflife="30h", times=x.index).mean().shift()
    return pd.DataFrame({name: each.to_numpy() for name, each in out.items()}, group.index)


@pytest.mark.parametrize("seed", range(8))
def test_figures_equal_grouped_rolling_ones_in_any_chunks(seed):
    rng = np.random.default_rng(seed)
    frame = records(rng)
    expected = pd.concat([by_pandas(group) for _, group in frame.groupby("who")]).sort_index()
    whole = with_history(frame, map(Recent.parse, expected), "time", "who")
    pd.testing.assert_frame_equal(whole[expected.columns], expected, atol=1e-9)

    cuts = sorted(set(rng.integers(1, len(frame), 15).tolist()))
    chunked = streamed(frame, cuts, restarts=seed % 2)
    pd.testing.assert_frame_equal(chunked, streamed(frame, []), check_exact=True)
    # A stream must first see that a category is common.
    expected.loc[: BLOCK - 1, expected.columns.str.contains("declined")] = np.nan
    pd.testing.assert_frame_equal(chunked[expected.columns], expected, atol=1e-9)


def test_no_figure_depends_on_a_later_record():
    frame = records(np.random.default_rng(0))
    pd.testing.assert_frame_equal(streamed(frame[:700], []), streamed(frame, [])[:700], check_exact=True)


def test_a_record_out_of_order_has_no_figures_and_counts_for_later_ones():
    frame = pd.DataFrame({"time": pd.to_datetime([0, 20, 10, 30], unit="m"), "who": 1, "x": [1.0, 2, 3, 6]})
    assert streamed(frame, [])["mean(x, 1h)"].fillna(-1).tolist() == [1, 1.5, -1, 3]


def test_an_entity_recovers_from_a_record_dated_far_ahead():
    minutes = [0, 10, 10**6, 20, 30, 40]
    frame = pd.DataFrame({"time": pd.to_datetime(minutes, unit="m"), "who": 1, "x": 1.0})
    assert streamed(frame, [])["count(1h)"].fillna(-1).tolist() == [1, 2, 1, -1, 1, 2]


def test_a_huge_value_leaves_no_trace():
    frame = pd.DataFrame({"time": pd.to_datetime([0, 40, 80], unit="m"), "who": 1, "x": [1e20, 1, 2]})
    assert streamed(frame, [])["mean(x, 1h)"].iloc[-1] == 1.5


def test_memory_follows_the_entities_that_are_live():
    stage, sizes = History(["1min"], {}), []
    for chunk in range(60):
        rows = np.arange(1000) + 1000 * chunk
        frame, times = pd.DataFrame({"x": rows * 1.0}), rows * MINUTE // 100
        stage.take(frame, rows // 5 + 1, times, times, [])
        sizes.append(stage.rolling.nbytes)
    assert max(sizes[30:]) <= 1.2 * max(sizes[:15])


def test_a_history_that_does_not_fit_together_is_refused():
    stage = History(["1h"], {})
    stage.take(pd.DataFrame({"x": [1.0, 2]}), np.ones(2, np.int64), np.arange(2), np.arange(2), [])
    state = stage.state()
    state["rolling"]["links"][0, 1] = 7
    with pytest.raises(ValueError, match="fit together"):
        History(["1h"], {}).restore(state)
