"""Wrote the checkpoints that wrong dates had stopped, with the code of commit 0ad0bcf.

python -m tests.stream.format1.make_stuck. Like the others, they must not be made again.
"""

import numpy as np
import pandas as pd

from streamefs import Monitor
from tests.stream.format1.make import store

START, HOUR = pd.Timestamp("2024-03-04"), pd.Timedelta(hours=1)


def stuck(name, wrong_hours, by=None):
    """200 records an hour, most of which fail from hour 14. In hour 6, some of shop a are a year ahead."""
    hour = np.arange(3200) / 200
    failed = np.random.default_rng(0).random(len(hour)) < np.where(hour >= 14, 0.9, 0.05)
    frame = pd.DataFrame({"time": START + hour * HOUR, "shop": ["a", "b"] * 1600, "x": np.arange(3200) % 7})
    frame["status"] = np.where(failed, "fail", "ok")
    wrong = frame.iloc[[1300] * len(wrong_hours)].assign(time=START + (8766 + np.array(wrong_hours)) * HOUR)
    frame = pd.concat([frame[:1300], wrong, frame[1300:]], ignore_index=True)
    watcher = Monitor("status", "fail", time="time", window="8h", every="1h", by=by, max_keys=2)
    streams = store(name, watcher, frame, 1700 + len(wrong))
    assert streams[0]["progress"]["step"] > 8000


if __name__ == "__main__":
    stuck("stuck", [0] * 5)
    stuck("stuck_closed", [0] * 5 + [1, 2])
    stuck("stuck_key", [0] * 5 + [1, 2], by="shop")
