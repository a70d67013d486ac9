"""The horizontal axis of the plots over time."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from streamefs.errors import InputError
from streamefs.reports.effect import Json
from streamefs.reports.plots import style
from streamefs.reports.wording import last_moment, length, step_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More steps than this are pooled, so that a page doesn't grow with the stream.
POINTS = 120
DRIFT: dict[str, Any] = {"color": style.GREY, "linewidth": 1, "linestyle": ":"}


def place(edge: Any) -> Any:
    """A window's edge on the axis: a time as the data's own clock showed it, or a record's position."""
    return datetime.fromisoformat(edge).replace(tzinfo=None) if isinstance(edge, str) else edge


def merged(spans: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """From starts and ends, the start and the length of each stretch that some of them cover."""
    stretches: list[list[Any]] = []
    for start, end in sorted(spans):
        if stretches and start <= stretches[-1][1]:
            stretches[-1][1] = max(stretches[-1][1], end)
        else:
            stretches.append([start, end])
    return [(start, end - start) for start, end in stretches]


class Pool(NamedTuple):
    """The numbers of some neighbouring steps, and their snapshots. A step without records may have none."""

    numbers: range
    snapshots: Sequence[Json]


def pools(snapshots: Sequence[Json], most: int = POINTS) -> list[Pool]:
    """At most `most` of one length, and then a partial last step on its own."""
    numbers, is_partial = [snapshot["step"] for snapshot in snapshots], bool(snapshots[-1].get("partial"))
    stop = numbers[-1] + 1 - is_partial
    size = max(1, -(-(stop - numbers[0]) // most))
    runs = [range(at, min(at + size, stop)) for at in range(numbers[0], stop, size)]
    return [
        Pool(run, snapshots[bisect_left(numbers, run.start) : bisect_left(numbers, run.stop)])
        for run in runs + [range(stop, stop + 1)] * is_partial
    ]


class Steps:
    """Where each of one key's steps starts and ends."""

    def __init__(self, snapshots: Sequence[Json]) -> None:
        keys = {snapshot.get("key") for snapshot in snapshots}
        if len(keys) > 1:
            raise InputError(f"These snapshots are of {len(keys)} keys. Plot one key at a time.")
        self.snapshots, self.pools = snapshots, pools(snapshots)
        self._numbers = [snapshot["step"] for snapshot in snapshots]
        self.ends = [place(last_moment(snapshot)) for snapshot in snapshots]
        start, self.unit = place(snapshots[0]["window"]["start"]), "step"
        if len(snapshots) > 1:
            first, second = (snapshot["window"]["end"] for snapshot in snapshots[:2])
            apart = max(1, snapshots[1]["step"] - snapshots[0]["step"])
            start = place(first) - (place(second) - place(first)) / apart
            size = len(self.pools[0].numbers)
            self.unit = step_of(first, second, apart) if size == 1 else length(first, second, apart / size)
            self.unit = self.unit.removeprefix("1 ")
        self.starts = [start, *self.ends[:-1]]
        edges = [start, *(self._end(pool.numbers[-1]) for pool in self.pools)]
        self.middles = [first + (last - first) / 2 for first, last in pairwise(edges)]

    def _end(self, number: int) -> Any:
        """Of a step, which may lie between two snapshots."""
        at = bisect_left(self._numbers, number)
        if self._numbers[at] == number:
            return self.ends[at]
        before, after = (place(self.snapshots[each]["window"]["end"]) for each in (at - 1, at))
        return before + (after - before) * (
            (number - self._numbers[at - 1]) / (self._numbers[at] - self._numbers[at - 1])
        )

    def with_event(self, kind: str, rule_id: str | None = None) -> list[Any]:
        """The middles of the pools that have an event of a kind."""
        return [
            middle
            for middle, pool in zip(self.middles, self.pools, strict=True)
            if any(
                event["kind"] == kind and rule_id in (None, event.get("rule"))
                for snapshot in pool.snapshots
                for event in snapshot["events"]
            )
        ]

    def middles_with(self, numbers: Collection[int]) -> list[Any]:
        """The middles of the pools that hold any of these steps."""
        pairs = zip(self.middles, self.pools, strict=True)
        return [middle for middle, pool in pairs if any(number in pool.numbers for number in numbers)]

    def mark_drift(self, ax: "Axes", alpha: float = 1, later: Iterable[Json] = ()) -> bool:
        """Also in the middles of some `later` snapshots' steps."""
        shifts, last = self.with_event("drift"), place(self.snapshots[-1]["window"]["end"])
        for snapshot in later:
            end = place(snapshot["window"]["end"])
            shifts.append(end - (end - last) / (snapshot["step"] - self._numbers[-1]) / 2)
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
