"""A weekly figure by mail, with why it moved. A small local server stands in for the mail server.

In the last of six weeks, orders from the newsletter are half their usual size.
"""

import email
import email.policy
import os
import socketserver
import subprocess
import threading
from pathlib import Path

import numpy as np
import pandas as pd

CONFIGURATION = """
[source]
type = "file"
path = "orders.csv"

[[monitors]]
name = "order-value"
target = "mean(amount)"
time = "time"
window = "28d"
every = "7d"

[[sinks]]
type = "apprise"
name = "mail"
url = "${MAIL_URL}"
levels = []    # reports only

[[reports]]
title = "Order value"
cron = "0 7 * * mon"
sinks = ["mail"]
"""

rng, count = np.random.default_rng(0), 6 * 7 * 480
orders = pd.DataFrame(
    {
        "time": pd.date_range("2024-01-01", periods=count, freq="3min"),
        "channel": rng.choice(["search", "direct", "social", "newsletter"], count),
        "country": rng.choice(["DE", "FR", "UK"], count),
    }
)
halved = (orders["time"] >= "2024-02-05") & (orders["channel"] == "newsletter")
orders["amount"] = (rng.lognormal(4, 0.5, count) * np.where(halved, 0.5, 1)).round(2)
orders.to_csv("orders.csv", index=False)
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
text = mail.get_body(("plain", "html")).get_content()
print(mail["Subject"], text, [part.get_filename() for part in mail.iter_attachments()], sep="\n")
assert "newsletter" in text
