"""A weekly digest by mail: what moved against last week and last year, why, and what is still open.

A warehouse has a shop's daily totals for 60 weeks. Paid traffic has doubled since last year, and in the last
week half of the orders in France fail. A small local server stands in for the mail server.
"""

import email
import email.policy
import os
import re
import socketserver
import sqlite3
import subprocess
import threading
from pathlib import Path

import numpy as np
import pandas as pd

CONFIGURATION = """
[source]
type = "sql"
url = "sqlite:///warehouse.db"
table = "daily"
cursor = "day"
key = ["day", "channel", "country"]

[[monitors]]
name = "shop"
target = ["sum(revenue)", "sum(sessions)", "orders / sessions", "revenue / orders"]
time = "day"
window = "28d"
every = "1d"

[[sinks]]
type = "apprise"
name = "mail"
url = "${MAIL_URL}"
levels = []    # reports only

[[reports]]
title = "The shop's week"
cron = "0 7 * * mon"
sinks = ["mail"]
"""

rng, days = np.random.default_rng(0), pd.date_range("2023-02-13", periods=60 * 7)
rows = [days, ["search", "direct", "paid"], ["DE", "FR", "UK", "US"]]
daily = pd.MultiIndex.from_product(rows, names=["day", "channel", "country"]).to_frame(index=False)
growth = np.where(daily.channel == "paid", 2 ** ((daily.day - days[-1]).dt.days / 364), 1)
daily["sessions"] = rng.poisson(3000 * growth * np.where(daily.day.dt.day_of_week < 5, 1, 0.6))
failing = (daily.day >= days[-7]) & (daily.country == "FR")
daily["orders"] = rng.binomial(daily.sessions, np.where(failing, 0.02, 0.04))
daily["revenue"] = rng.gamma(daily.orders * 2, 30).round(2)
daily.to_sql("daily", sqlite3.connect("warehouse.db"), index=False, if_exists="replace")
Path("weekly.toml").write_text(CONFIGURATION)

mails = []


class Mailbox(socketserver.StreamRequestHandler):
    """Just enough of SMTP to take a message."""

    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for command in self.rfile:
            if command.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                message = b"".join(iter(self.rfile.readline, b".\r\n"))
                mails.append(email.message_from_bytes(message, policy=email.policy.default))
            self.wfile.write(b"250 ok\r\n")


mailbox = socketserver.TCPServer(("127.0.0.1", 0), Mailbox)
threading.Thread(target=mailbox.serve_forever, daemon=True).start()
url = f"mailto://127.0.0.1:{mailbox.server_address[1]}?from=streamefs@example.com&to=team@example.com"
subprocess.run(
    ["streamefs", "run", "weekly.toml", "--once", "--flush"],
    env=os.environ | {"MAIL_URL": url},
    check=True,
    stdout=subprocess.DEVNULL,
)

(mail,) = mails
text = mail.get_body(("html", "plain")).get_content()
Path("mail.html").write_text(text, encoding="utf-8")
print(re.sub(r"<[^>]*>", "", text))
print("Attached:", *(part.get_filename() for part in mail.iter_attachments()))
assert "Where country is FR" in text and "Against last year, where channel is paid" in text

funnel = """explain sqlite:///warehouse.db --table daily --target sum(revenue) --time day --against year
    --through sessions --through orders"""
subprocess.run(["streamefs", *funnel.split()], check=True)
