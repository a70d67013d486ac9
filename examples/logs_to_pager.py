"""A month of requests with four outages, a weekly maintenance hour and three releases gives four pages.

A small local server stands in for PagerDuty.

It prints:

    trigger [shop] Up since 2024-03-08 09:00:00: path is /search → p90 ms 368, usually 90 …
    trigger [shop] Up since 2024-03-13 14:00:00: path is /cart → status >= 500 57%, usually 1.0% …
    trigger [shop] Up since 2024-03-19 18:10:09: region is eu → p90 ms … Also status >= 500 52%, …
    trigger [shop] Down since 2024-03-28 07:15:00: 69 records in a step overall, …
    Backtest: 4 pages in 30 days, or 0.93 a week.
"""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd

CONFIGURATION = """
[source]
type = "file"
path = "requests.jsonl"

[[monitors]]
name = "shop"
target = ["status >= 500", "p90(ms)", "count()"]
time = "time"
window = "24h"
every = "15min"
search_every = 96

[[maintenance]]
cron = "0 2 * * sun"
for = "1h"

[[sinks]]
type = "pagerduty"
routing_key = "${PAGERDUTY_KEY}"
url = "${PAGERDUTY_URL}"
"""
RELEASES = {"1.1": "2024-03-06 10:00", "1.2": "2024-03-13 13:56", "1.3": "2024-03-26 11:00"}


def month_of_requests(seed):
    """About 1,200 an hour, more by day than by night."""
    rng = np.random.default_rng(seed)
    minutes = pd.date_range("2024-03-01", "2024-03-31", freq="min", inclusive="left")
    times = minutes.repeat(
        rng.poisson(20 - 8 * np.cos(2 * np.pi * (minutes.hour + minutes.minute / 60 - 3) / 24))
    )
    count = len(times)
    log = pd.DataFrame(
        {
            "time": (times + pd.to_timedelta(rng.integers(60, size=count), unit="s")).sort_values(),
            "path": rng.choice(["/home", "/search", "/cart", "/login"], count),
            "region": rng.choice(["eu", "us", "asia"], count),
        }
    )

    def during(start, length):
        return log["time"].between(start, pd.Timestamp(start) + pd.Timedelta(length), inclusive="left")

    maintenance = (log["time"].dt.day_name() == "Sunday") & (log["time"].dt.hour == 2)
    slow_search = during("2024-03-08 09:00", "2h") & (log["path"] == "/search")
    broken_cart = during("2024-03-13 14:00", "45min") & (log["path"] == "/cart")
    overloaded = during("2024-03-19 18:10", "90min") & (log["region"] == "eu")
    unreachable = during("2024-03-28 07:20", "1h")
    failing = np.select([maintenance, broken_cart, overloaded], [0.5, 0.6, 0.4], 0.01)
    log["status"] = np.where(rng.random(count) < failing, 503, 200)
    log["ms"] = (
        rng.lognormal(4, 0.4, count) * np.where(maintenance | slow_search | overloaded, 4, 1)
    ).round()
    return log[~(unreachable | (overloaded & (rng.random(count) < 0.6)))]


received = []


class Pager(BaseHTTPRequestHandler):
    def do_POST(self):
        received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(202)
        self.end_headers()

    def log_message(self, *_):
        pass


pager = HTTPServer(("127.0.0.1", 0), Pager)
threading.Thread(target=pager.serve_forever, daemon=True).start()
secrets = {"PAGERDUTY_KEY": "0" * 32, "PAGERDUTY_URL": f"http://127.0.0.1:{pager.server_port}"}


def streamefs(*words):
    done = subprocess.run(
        ["streamefs", *words], env=os.environ | secrets, check=True, stdout=subprocess.PIPE, text=True
    )
    return done.stdout


Path("shop.toml").write_text(CONFIGURATION)
for version, time in RELEASES.items():
    streamefs("mark", "shop.toml", f"release {version}", "--at", time)

# The first run's records are history, so only the first day comes before it.
log = month_of_requests(seed=0)
for _, lot in log.groupby(log["time"] >= "2024-03-02"):
    lot.to_json("requests.jsonl", orient="records", lines=True, date_format="iso", mode="a")
    streamefs("run", "shop.toml", "--once")

for event in received:
    print(event["event_action"], event.get("payload", {}).get("summary", ""))
assert [event["event_action"] for event in received] == ["trigger", "resolve"] * 4
assert "4 minutes after release 1.2" in received[2]["payload"]["summary"]

backtest = streamefs("replay", "shop.toml")
print(backtest[backtest.index("Backtest") :])
assert "Backtest: 4 pages in 30 days" in backtest
