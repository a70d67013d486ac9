"""Where a model is wrong, when the truth comes up to two days after each prediction.

From 11 March, the model is often wrong about payments from the app.
"""

import numpy as np
import pandas as pd

import streamefs

rng, count = np.random.default_rng(0), 16 * 960
predictions = pd.DataFrame(
    {
        "time": pd.date_range("2024-03-01", periods=count, freq="90s"),
        "payment": [f"p{k}" for k in range(count)],
        "channel": rng.choice(["web", "shop", "phone", "app"], count),
        "amount": rng.lognormal(3, 1, count).round(2),
        "predicted": rng.choice(["ok", "fraud"], count, p=[0.9, 0.1]),
    }
)
fooled = (predictions["time"] >= "2024-03-11") & (predictions["channel"] == "app")
is_wrong = rng.random(count) < np.where(fooled, 0.4, 0.03)
labels = pd.DataFrame(
    {
        "time": predictions["time"] + pd.to_timedelta(rng.integers(1, 48, count), "h"),
        "payment": predictions["payment"],
        "actual": np.where((predictions["predicted"] == "fraud") != is_wrong, "fraud", "ok"),
    }
)

monitor = streamefs.Monitor(
    target="actual != predicted",
    classes=["true"],
    time="time",
    window="7d",
    every="1d",
    id="payment",
    wait="2d",
    outcomes=labels,
)
events = [event for snapshot in monitor.replay(predictions) for event in snapshot.events]
alerts = [event.text for event in events if event.level == "alert"]
print(*alerts, sep="\n")
assert any("channel is app" in text for text in alerts)
