"""Run three evolutionary miners and fuzzy class association rules over the flights, and draw the results.

It prints:

    The best rule of each search, on average:
               conditions  support  confidence  growth_rate  wracc
    algorithm
    efs             1.000    0.204       0.404        1.780  0.064
    fuzzy-car … mesdif … nmeef-sd …
    Drew labels.png and patterns.png.
"""

from matplotlib.figure import Figure

import streamefs
from streamefs import reports
from streamefs.demo import FLIGHTS

# One flight in four is late, so the papers' least confidence of 0.6 would leave few rules.
MINERS = {
    "efs": {},
    "nmeef-sd": {"objectives": "wracc,confidence", "min_confidence": 0.4, "evaluations": 2000},
    "mesdif": {"objectives": "wracc,confidence", "evaluations": 2000},
    "fuzzy-car": {"selection": "none", "min_support": 0.2, "min_confidence": 0.3, "evaluations": 1000},
}
COLUMNS = ["hour", "humidity"]

flights = streamefs.read(FLIGHTS)
flights = flights[flights.time.between("2013-05-01", "2013-09-04") & (flights.origin == "EWR")]
flights = flights[["time", "carrier", *COLUMNS, "temp", "visibility", "status"]]

replays = {}
for name, settings in MINERS.items():
    monitor = streamefs.Monitor(
        "status", ["late"], time="time", window="28d", every="7d", algorithm=name, settings=settings
    )
    replays[name] = list(monitor.replay(flights))
snapshots = [snapshot for replay in replays.values() for snapshot in replay]

found = streamefs.search_frame(snapshots)
best = found.loc[found.groupby(["algorithm", "step"]).wracc.idxmax()]
print("The best rule of each search, on average:")
print(
    best.groupby("algorithm")[["conditions", "support", "confidence", "growth_rate", "wracc"]].mean().round(3)
)

labels = streamefs.labels_frame(snapshots)
print("\nThe mean size of a label's 2-tuple shift:")
print(labels.assign(size=labels["shift"].abs()).pivot_table("size", "algorithm", "column").round(3))

rules = streamefs.rules_frame(snapshots)
print("\nThe rules that later flights confirmed:")
print(rules[rules.status == "confirmed"].groupby("algorithm").id.nunique())

figure = Figure(figsize=(4 * len(MINERS), 4 * len(COLUMNS)), layout="constrained")
for row, column in zip(figure.subplots(len(COLUMNS), len(MINERS)), COLUMNS, strict=True):
    for ax, replay in zip(row, replays.values(), strict=True):
        reports.plot_label_history(replay, column, ax)
figure.savefig("labels.png")

figure = Figure(figsize=(14, 8), layout="constrained")
for part, (name, replay) in zip(figure.subfigures(2, 2).flat, replays.items(), strict=True):
    part.suptitle(name, fontweight="bold")
    reports.plot_patterns(
        replay, [rule.id for rule in replay[-1].rules if rule.status == "confirmed"][:4], part.subplots()
    )
figure.savefig("patterns.png")
print("\nDrew labels.png and patterns.png.")

assert set(best.algorithm) == set(MINERS) and (best.growth_rate > 1).all()
