"""A model's monitor: its inputs as they arrive, and its errors once the labels are in.

From 15 March, the app sends amounts in cents, so the model takes its payments for fraud.
"""

import numpy as np
import pandas as pd

import streamefs
from streamefs import reports

rng = np.random.default_rng(0)


def payments(start, days):
    count = days * 960
    frame = pd.DataFrame(
        {
            "time": pd.date_range(start, periods=count, freq="90s"),
            "payment": [f"p{k}" for k in range(count)],
            "channel": rng.choice(["web", "shop", "phone", "app"], count),
            "age": rng.integers(18, 80, count),
            "amount": rng.lognormal(3, 1, count).round(2),
        }
    )
    return frame.assign(p=risk(frame["amount"]), actual=rng.binomial(1, risk(frame["amount"])))


def risk(amount):
    return (amount / (amount + 400)).round(4)


training, served = payments("2024-02-01", 10), payments("2024-03-01", 25)
served.loc[(served["time"] >= "2024-03-15") & (served["channel"] == "app"), "amount"] *= 100
predictions = served.drop(columns="actual").assign(p=risk(served["amount"]))
labels = served[["time", "payment", "actual"]].assign(time=served["time"] + pd.Timedelta(days=5))

monitor = streamefs.Monitor(
    target="mean((actual - p)^2)",  # the Brier score
    time="time",
    window="7d",
    every="1d",
    id="payment",
    wait="7d",
    outcomes=labels,
    reference=training,
)
snapshots = list(monitor.replay(predictions))

events = [event for snapshot in snapshots for event in snapshot.events if event.kind != "emerged"]
print(*(f"{event.told[:10]}  {event.text}" for event in events), sep="\n")
drift, incidents = streamefs.drift_frame(snapshots), streamefs.incidents_frame(snapshots)
print(drift[["column", "psi", "shifted", "missing", "unseen"]].round(2))
print(incidents[["segment", "since", "alerted", "before", "after"]])
reports.plot_drift(snapshots).figure.savefig("drift.png")
reports.plot_base_rate(snapshots).figure.savefig("brier.png")
reports.write_report(snapshots, "model.html", title="The fraud model")

assert (events[0].kind, events[0].told[:10]) == ("drift", "2024-03-16")
assert set(drift["column"][drift["shifted"]]) == {"amount", "p"}
assert list(incidents["segment"]) == ["channel is app"]
