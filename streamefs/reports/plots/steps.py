"""The horizontal axis of the plots over time."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from streamefs.errors import InputError
from streamefs.reports.effect import Json
from streamefs.reports.plots import style
from streamefs.reports.wording import last_moment, length

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More steps than this are pooled, so that a page doesn't grow with the stream.
POINTS = 120
DRIFT: dict[str, Any] = {"color": style.GREY, "linewidth": 1, "linestyle": ":"}


def place(edge: Any) -> Any:
    """A window's edge on the axis: a time as the data's own clock showed it, or a record's position."""
    return datetime.fromisoformat(edge).replace(tzinfo=None) if isinstance(edge, str) else edge


def pools(snapshots: Sequence[Json], most: int = POINTS) -> list[range]:
    """Runs of neighbouring steps, at most `most`, and then a partial last step on its own."""
    whole = len(snapshots) - bool(snapshots[-1].get("partial"))
    size = max(1, -(-whole // most))
    runs = [range(at, min(at + size, whole)) for at in range(0, whole, size)]
    return runs + [range(whole, len(snapshots))] * (whole < len(snapshots))


class Steps:
    """Where each of one key's steps starts and ends."""

    def __init__(self, snapshots: Sequence[Json]) -> None:
        keys = {snapshot.get("key") for snapshot in snapshots}
        if len(keys) > 1:
            raise InputError(f"These snapshots are of {len(keys)} keys. Plot one key at a time.")
        self.snapshots, self.pools = snapshots, pools(snapshots)
        self.ends = [place(last_moment(snapshot)) for snapshot in snapshots]
        start, self.unit = place(snapshots[0]["window"]["start"]), "step"
        if len(snapshots) > 1:
            first, second = (snapshot["window"]["end"] for snapshot in snapshots[:2])
            apart = max(1, snapshots[1]["step"] - snapshots[0]["step"])
            start = place(first) - (place(second) - place(first)) / apart
            self.unit = length(first, second, apart / len(self.pools[0])).removeprefix("1 ")
        self.starts = [start, *self.ends[:-1]]
        self.middles = [
            self.starts[pool[0]] + (self.ends[pool[-1]] - self.starts[pool[0]]) / 2 for pool in self.pools
        ]

    def with_event(self, kind: str, rule_id: str | None = None) -> list[Any]:
        """The middles of the pools that have an event of a kind."""
        flags = [
            any(
                event["kind"] == kind and rule_id in (None, event.get("rule")) for event in snapshot["events"]
            )
            for snapshot in self.snapshots
        ]
        return [x for x, pool in zip(self.middles, self.pools, strict=True) if any(flags[at] for at in pool)]

    def mark_drift(self, ax: "Axes", alpha: float = 1) -> bool:
        shifts = self.with_event("drift")
        if shifts:
            ax.vlines(shifts, 0, 1, transform=ax.get_xaxis_transform(), alpha=alpha, zorder=1, **DRIFT)
        return bool(shifts)

    def label(self, ax: "Axes") -> None:
        time_axis(ax, self.starts[0], self.ends[-1])


def time_axis(ax: "Axes", start: Any, end: Any) -> None:
    from matplotlib import dates, ticker

    if start < end:
        ax.set_xlim(start, end)
    ticks = int(min(13, max(5, style.letters_across(ax) / 9)))
    if isinstance(end, datetime):
        locator = dates.AutoDateLocator(minticks=2 if ticks < 10 else 4, maxticks=ticks)
        days = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
        firsts = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(
            dates.ConciseDateFormatter(locator, formats=days, zero_formats=firsts, show_offset=False)
        )
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(ticks - 1, integer=True))
        ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
