"""A weekly report on flight delays, from a database table.

Left running, `streamefs run` would write it every Monday at 7:00 in New York. Here `--once` stands in for
two such Mondays, as it would under cron or Airflow. The second report covers only the steps since the first.
It needs the extra "sql".

It prints:

    **Late flights**, 29 Jan 2013 to 4 Feb 2013
    …
    **late: 26%.** Before 25%. …
    - carrier is EV → late in 40% of its 3,783 records, against 17% elsewhere
"""

import sqlite3
import subprocess
import sysconfig
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd

from streamefs.demo import FLIGHTS

STREAMEFS = Path(sysconfig.get_path("scripts"), "streamefs")
CONFIGURATION = """
state = "state"
timezone = "America/New_York"

[source]
type = "sql"
url = "sqlite:///flights.db"
table = "flights"
cursor = "time"

[[monitors]]
name = "delays"
target = "status"
classes = ["late"]
time = "time"
window = "28d"
every = "7d"

[[reports]]
cron = "0 7 * * mon"
path = "reports"
title = "Late flights"

[[reports]]
cron = "0 7 * * mon"
path = "reports"
title = "Late flights"
format = "markdown"
"""

flights = pd.read_csv(FLIGHTS, nrows=40_000)
folder = Path(tempfile.mkdtemp(prefix="streamefs-reports-"))
(folder / "streamefs.toml").write_text(CONFIGURATION)

for start, end in [("2013-01-01", "2013-02-04"), ("2013-02-04", "2013-02-11")]:
    with closing(sqlite3.connect(folder / "flights.db")) as database:
        arrived = flights[flights["time"].between(start, end)]
        arrived.to_sql("flights", database, if_exists="append", index=False)
    command = [STREAMEFS, "run", folder / "streamefs.toml", "--once"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

print(max(folder.glob("reports/*.md")).read_text(encoding="utf-8"))
print("The full report is", max(folder.glob("reports/*.html")))
