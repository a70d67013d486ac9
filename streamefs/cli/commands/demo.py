"""`streamefs demo`: six weeks of flights, or a web shop's latency."""

from pathlib import Path
from typing import Annotated

from streamefs.cli.importing import lasting_objects
from streamefs.cli.options import option

# The first week teaches the monitor the cycles of day and week.
_START, _END = "2013-01-08", "2013-02-18T23:00"


def demo(
    shop: Annotated[
        bool, option("--shop", help="Watch a made-up shop's latency instead, and write its requests.csv.")
    ] = False,
    out: Annotated[
        Path, option(metavar="DIR", help="Where to write the report; streamefs-demo by default.")
    ] = Path("streamefs-demo"),
) -> None:
    """Replay six winter weeks of New York departures: the alerts, and what makes flights late."""
    with lasting_objects():
        from streamefs.api.monitor import Monitor
        from streamefs.cli.playback import play
        from streamefs.cli.terminal import Terminal
        from streamefs.data.files import ReadOptions, read
        from streamefs.demo import CREDIT, FLIGHTS
        from streamefs.demo.shop import shop_requests

    terminal = Terminal()
    if shop:
        records, path, title = shop_requests(), out / "requests.csv", "Latency in a made-up shop"
        out.mkdir(parents=True, exist_ok=True)
        records.to_csv(path, index=False)
        terminal.notice(f"Which requests are slow? Every 2 hours, a look at the last 24. Data: {path}.")
        monitor = Monitor("p90(latency)", "high", time="time", window="24h", every="2h")
    else:
        flights, title = (
            read(FLIGHTS),
            "Late departures from New York, winter 2013",
        )
        records = flights[(flights["time"] >= _START) & (flights["time"] < _END)]
        terminal.notice(f"Which flights leave late? Every 6 hours, a look at the last 7 days. {CREDIT}")
        monitor = Monitor("status", "late", time="time", window="7d", every="6h", search_every=28)
        monitor.warm_up(flights[flights["time"] < _START])
    play(monitor, records, ReadOptions(), terminal, title, out, jsonl=False, news=False)
