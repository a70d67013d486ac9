"""Rolled-up counts from SQL: a row for each hour, country and provider, with its attempts and declines.

For three hours, the provider "north" declines many payments from Brazil.
"""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

CONFIGURATION = """
[source]
type = "sql"
url = "sqlite:///warehouse.db"
table = "hourly_payments"
cursor = "hour"
key = ["hour", "country", "provider"]

[[monitors]]
name = "declines"
target = "declined / attempts"
classes = ["high"]
time = "hour"
window = "24h"
every = "1h"

[[sinks]]
type = "jsonl"
path = "alerts.jsonl"
content = "events"
levels = ["alert", "resolved"]
"""

rng = np.random.default_rng(0)
rows = pd.MultiIndex.from_product(
    [pd.date_range("2024-03-05", periods=30, freq="h"), ["BR", "DE", "IN", "US"], ["north", "south", "west"]],
    names=["hour", "country", "provider"],
).to_frame(index=False)
broken = rows.eval(
    "'2024-03-05 20:00' <= hour < '2024-03-05 23:00' and country == 'BR' and provider == 'north'"
)
rows["attempts"] = rng.poisson(50_000, len(rows))
rows["declined"] = rng.binomial(rows["attempts"], np.where(broken, 0.3, 0.04))
with closing(sqlite3.connect("warehouse.db")) as warehouse:
    rows.to_sql("hourly_payments", warehouse, index=False)
Path("declines.toml").write_text(CONFIGURATION)

subprocess.run(
    ["streamefs", "run", "declines.toml", "--once", "--flush"], check=True, stdout=subprocess.DEVNULL
)

events = [json.loads(line) for line in Path("alerts.jsonl").read_text(encoding="utf-8").splitlines()]
print(*(event["text"] for event in events), sep="\n")
assert "country is BR" in events[0]["text"]
assert events[-1]["level"] == "resolved"
