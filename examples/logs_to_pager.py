"""Errors and latency from a log to a pager. A small local server stands in for PagerDuty.

For an hour, release 2.1 fails in eu. Later, searches are slow for an hour.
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
path = "app.jsonl"

[[monitors]]
name = "errors"
target = "status >= 500"
classes = ["true"]
direction = "up"
time = "time"
window = "8h"
every = "30min"
ignore = ["ms"]

[[monitors]]
name = "latency"
target = "p90(ms)"
classes = ["high"]
direction = "up"
time = "time"
window = "8h"
every = "30min"
ignore = ["status"]

[[sinks]]
type = "pagerduty"
routing_key = "${PAGERDUTY_KEY}"
url = "${PAGERDUTY_URL}"
"""

rng, count = np.random.default_rng(0), 12 * 1800
log = pd.DataFrame(
    {
        "time": pd.date_range("2024-03-05", periods=count, freq="2s"),
        "path": rng.choice(["/home", "/search", "/cart", "/login"], count),
        "region": rng.choice(["eu", "us", "asia"], count),
        "release": rng.choice(["v2.0", "v2.1"], count),
    }
)
failing = log.eval("time.dt.hour == 6 and release == 'v2.1' and region == 'eu'")
slow = log.eval("time.dt.hour == 9 and path == '/search'")
log["status"] = np.where(rng.random(count) < np.where(failing, 0.6, 0.02), 503, 200)
log["ms"] = (rng.lognormal(4, 0.4, count) * np.where(slow, 5, 1)).round()
log.to_json("app.jsonl", orient="records", lines=True, date_format="iso")
Path("pager.toml").write_text(CONFIGURATION)

pages = []


class Pager(BaseHTTPRequestHandler):
    def do_POST(self):
        pages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(202)
        self.end_headers()

    def log_message(self, *_):
        pass


pager = HTTPServer(("127.0.0.1", 0), Pager)
threading.Thread(target=pager.serve_forever, daemon=True).start()
secrets = {"PAGERDUTY_KEY": "0" * 32, "PAGERDUTY_URL": f"http://127.0.0.1:{pager.server_port}"}
subprocess.run(
    ["streamefs", "run", "pager.toml", "--once"],
    env=os.environ | secrets,
    check=True,
    stdout=subprocess.DEVNULL,
)

for page in pages:
    print(page["event_action"], page.get("payload", {}).get("summary", ""))
told = " ".join(page["payload"]["summary"] for page in pages if page["event_action"] == "trigger")
assert "region is eu" in told
assert "path is /search" in told
assert pages[-1]["event_action"] == "resolve"
