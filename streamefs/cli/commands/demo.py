"""`streamefs demo`: a year of flights."""

from pathlib import Path
from typing import Annotated

from streamefs.cli.options import option


def demo(
    out: Annotated[
        Path, option(metavar="DIR", help="Where to write the report; streamefs-demo by default.")
    ] = Path("streamefs-demo"),
) -> None:
    """Replay a year of New York departures, and see what made flights late."""
    from streamefs.api.monitor import Monitor
    from streamefs.cli.playback import play
    from streamefs.cli.terminal import Terminal
    from streamefs.data.files import ReadOptions
    from streamefs.demo import CREDIT, FLIGHTS

    terminal = Terminal()
    terminal.notice(f"Which flights leave late? Every 7 days, a look at the last 28. {CREDIT}")
    monitor = Monitor("status", "late", time="time", window="28d", every="7d")
    play(
        monitor,
        [str(FLIGHTS)],
        ReadOptions(),
        terminal,
        "Late departures from New York, 2013",
        out,
        jsonl=False,
    )
