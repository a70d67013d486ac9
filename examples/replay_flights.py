"""Replay the spring's flights from Python, check a rule with pandas, and write a report.

It prints:

    … New: hour ≥ 12 and visibility < 6 → late …
    r1: 4,304 records, and 4,304 by carrier in ['EV']
    …
    spring.html
"""

import streamefs
from streamefs.demo import FLIGHTS
from streamefs.reports import write_report

flights = streamefs.read(FLIGHTS)
monitor = streamefs.Monitor(target="status", classes=["late"], time="time", window="28d", every="7d")
monitor.warm_up(flights[flights.time < "2013-02-26"])

snapshots = list(monitor.replay(flights[flights.time.between("2013-02-26", "2013-06-04")]))
for snapshot in snapshots:
    for event in snapshot.events:
        print(snapshot.end[:10], event.text)

last = snapshots[-1]
window = flights[(flights.time >= last.start) & (flights.time < last.end)]
for rule in last.rules:
    print(
        f"{rule.id}: {rule.counts.covered:,} records, and {len(window.query(rule.query)):,} by {rule.query}"
    )

print(write_report([snapshot.to_dict() for snapshot in snapshots], "spring.html", title="Late in spring"))
