"""What comes before a machine's faults: learn it from three months, and check it on the fourth.

Ten pumps each have their own usual levels. Vibration creeps up in the day before a fault.
"""

import numpy as np
import pandas as pd

import streamefs

rng, hours, pumps = np.random.default_rng(0), 24 * 120, []
for number in range(10):
    pump = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=hours, freq="h"), "fault": "no"})
    for sensor in ("vibration", "temperature"):
        pump[sensor] = rng.normal(50, 10) + rng.normal(0, 0.5, hours)
    for at in rng.integers(100, 300, 8) + 360 * np.arange(8):
        pump.loc[at - 24 : at, "vibration"] += np.linspace(0, 10, 25)
        pump.loc[at, "fault"] = "yes"
    pumps.append(pump.assign(pump=f"pump-{number}"))
readings = pd.concat(pumps).sort_values("time", kind="stable")
earlier, later = readings[readings["time"] < "2024-04-01"], readings[readings["time"] >= "2024-04-01"]

rules = streamefs.mine(earlier, "fault", "yes", time="time", entity="pump", history="12h", ahead="24h")
best = rules[0]
checked = rules.tested(later).tests[best].precursor
print(best.brief, best.precursor, f"In April: {checked}", sep="\n")
assert "vibration" in best.brief
assert checked.warned > checked.failures / 2
