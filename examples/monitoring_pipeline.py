"""A monitoring pipeline: a growing file, the service, and a webhook that stands in for a chat channel.

Payments are appended to a CSV file an hour at a time. From the sixth hour to the twelfth, wallet payments in
the north fail. The service says so, is restarted halfway, and says when it is over.

It prints:

    #on-call: [payments] Up since 2024-03-20 06:00: method is wallet and region is north → failed 46%, …
    #on-call: [payments] Recovered: … It was up from 2024-03-20 06:00 to 2024-03-20 12:00 (395 more cases).
"""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd

STREAMEFS = Path(sysconfig.get_path("scripts"), "streamefs")
CONFIGURATION = """
state = "state"

[source]
type = "file"
path = "payments.csv"

[[monitors]]
name = "payments"
target = "status"
classes = ["failed"]
time = "time"
window = "12h"
every = "1h"

[[sinks]]
type = "jsonl"
path = "snapshots.jsonl"

[[sinks]]
type = "webhook"
url = "${CHAT_WEBHOOK}"
levels = ["alert", "resolved"]
"""


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print("#on-call:", event["text"], flush=True)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def payments(hour, count=600):
    rng = np.random.default_rng(hour)
    method, region = rng.choice(["card", "wallet"], count), rng.choice(["north", "south"], count)
    broken = (method == "wallet") & (region == "north") & (6 <= hour < 12)
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2024-03-20")
            + pd.to_timedelta(hour * 3600 + np.arange(count) * 6, unit="s"),
            "method": method,
            "region": region,
            "amount": rng.lognormal(3, 1, count).round(2),
            "status": np.where(rng.random(count) < np.where(broken, 0.5, 0.05), "failed", "paid"),
        }
    )


def serve(folder, hours, webhook):
    """Run the service while some hours of payments arrive, then stop it with SIGTERM."""
    log, snapshots = folder / "payments.csv", folder / "snapshots.jsonl"
    log.touch()
    command = [STREAMEFS, "run", folder / "streamefs.toml"]
    with subprocess.Popen(
        command, env=os.environ | {"CHAT_WEBHOOK": webhook}, stdout=subprocess.DEVNULL
    ) as service:
        for hour in hours:
            payments(hour).to_csv(log, mode="a", header=hour == 0, index=False)
            time.sleep(0.1)
        # The last hour's step stays open until a later record arrives.
        while service.poll() is None and not (
            snapshots.exists() and snapshots.read_text().count("\n") >= hours[-1]
        ):
            time.sleep(0.1)
        service.terminate()
    if service.returncode:
        sys.exit(service.returncode)


chat = HTTPServer(("127.0.0.1", 0), Chat)
threading.Thread(target=chat.serve_forever, daemon=True).start()
with tempfile.TemporaryDirectory() as name:
    Path(name, "streamefs.toml").write_text(CONFIGURATION)
    for hours in (range(10), range(10, 20)):
        serve(Path(name), hours, f"http://127.0.0.1:{chat.server_port}")
