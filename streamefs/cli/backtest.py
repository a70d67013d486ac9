"""What a replay would have meant for the person on call: its pages, and its incidents' lengths and costs."""

from collections import Counter
from collections.abc import Mapping
from datetime import timedelta

from rich import box
from rich.table import Table

from streamefs.alerting import ALERT, INFO
from streamefs.api.snapshot import Snapshot
from streamefs.arrays import Json
from streamefs.cli.terminal import Terminal, plain, shown_time
from streamefs.metrics import metric_for_text
from streamefs.metrics.families import GAUSSIAN
from streamefs.reports.wording import brief, counted, duration, length
from streamefs.service.incidents import incident_of
from streamefs.service.pages import Layout, Pages, seconds

_WEEK = timedelta(weeks=1)
_MOST_INCIDENTS, _MOST_SEGMENTS = 40, 5
# The parts of a record that only charts and queries need.
_BULK = ("explanation", "steps", "lead_up", "where", "sql")


class Backtest:
    """It counts pages as the service would send them to a pager."""

    def __init__(self, settings: Mapping[str, Json]) -> None:
        """`settings` are each monitor's, by its name."""
        self._layouts = {name: Layout.of(each) for name, each in settings.items()}
        #: Each monitor's snapshots that have an incident, with only that.
        self._eventful: list[tuple[str, Json]] = []
        self._first: float | None = None
        self._last: float | None = None
        self._steps = 0

    def add(self, monitor: str, snapshot: Snapshot) -> None:
        self._steps = max(self._steps, snapshot.step)
        if (end := seconds(snapshot.end)) is not None:
            start, last = (
                end - self._layouts[monitor].step,
                (snapshot.partial and seconds(snapshot.last_record)) or end,
            )
            self._first, self._last = min(self._first or start, start), max(self._last or last, last)
        place: Json = {"monitor": monitor, "key": snapshot.key, "all_keys": snapshot.all_keys}
        place |= {"seen": snapshot.end, "when": snapshot.when}
        events = [_slim(event.to_dict()) | place for event in snapshot.events if event.level != INFO]
        entries = [_slim(entry) | place | {"incident": entry["id"]} for entry in snapshot.incidents]
        if events or entries:
            self._eventful.append((monitor, place | {"events": events, "incidents": entries}))

    def pages(self) -> list[Json]:
        """The alerts that open a page."""
        pages, opened, still_open = Pages(self._layouts), [], {}
        for monitor, snapshot in sorted(self._eventful, key=lambda each: seconds(each[1]["when"]) or 0.0):
            for event in snapshot["events"]:
                before = len(pages.open)
                pages.take(event, 0.0)
                opened += [page.alert for page in pages.open[before:]]
                still_open[incident_of(event)] = event
                if event["level"] != ALERT:
                    del still_open[incident_of(event)]
            before = len(pages.open)
            pages.overdue(still_open.values(), [(monitor, snapshot)], 0.0)
            opened += [page.alert for page in pages.open[before:]]
        return opened

    def incidents(self) -> tuple[list[Json], int]:
        """The newest record of each incident that had an alert, and how many others were muted."""
        newest: dict[str | None, Json] = {}
        alerted, muted = set(), set()
        for _, snapshot in self._eventful:
            for record in (*snapshot["events"], *snapshot["incidents"]):
                name = incident_of(record)
                newest[name] = newest.get(name, {}) | {"ended": None} | record
                if record.get("level") == ALERT:
                    alerted.add(name)
                    newest[name].setdefault("alerted", record["when"])
                elif "level" in record:
                    newest[name]["ended"] = record.get("reason") or "back"
                elif record["muted"]:
                    muted.add(name)
        records = (record for name, record in newest.items() if name in alerted)
        return sorted(records, key=lambda record: seconds(record["since"]) or 0.0), len(muted - alerted)

    def headline(self) -> str:
        pages = len(self.pages())
        if self._first is None or self._last is None:
            return f"Backtest: {counted(pages, 'page')} in {counted(self._steps, 'step')}."
        span = timedelta(seconds=self._last - self._first)
        weekly = pages * (_WEEK / span) if pages and span else 0.0
        rate = f", or {weekly:,.0f} a week" if weekly >= 10 else f", or {weekly:.2g} a week" * bool(weekly)
        return f"Backtest: {counted(pages, 'page')} in {duration(span)}{rate}."

    def most_paged(self) -> str | None:
        counts = Counter(map(self._segment, self.pages())).most_common(_MOST_SEGMENTS)
        return f"Paged most: {'; '.join(f'{name} ({count})' for name, count in counts)}." if counts else None

    def tell_briefly(self, terminal: Terminal) -> None:
        terminal.notice(" ".join(filter(None, [self.headline(), self.most_paged()])))

    def tell(self, terminal: Terminal) -> None:
        incidents, muted = self.incidents()
        terminal.say(plain(""))
        terminal.say(plain(self.headline(), "bold"))
        if incidents:
            terminal.out.print(self._table(incidents[-_MOST_INCIDENTS:]))
        earlier = len(incidents) - _MOST_INCIDENTS
        notes = (
            earlier > 0 and f"The table leaves out {counted(earlier, 'earlier incident')}.",
            self.most_paged(),
            muted and f"Muted or in maintenance, and so no page: {counted(muted, 'incident')}.",
        )
        for note in notes:
            if note:
                terminal.say(plain(str(note)))

    def _table(self, incidents: list[Json]) -> Table:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        for name in ("id", "since", "told", "lasted", "segment", "change", "cost", "ended"):
            table.add_column(name, overflow="fold")
        for each in incidents:
            name = f"{each['monitor']} {each['incident']}" if len(self._layouts) > 1 else each["incident"]
            lasted = length(each["since"], each.get("until") or each["seen"])
            head = map(plain, (name, shown_time(each["since"]), _delay(each), lasted, self._segment(each)))
            ended = plain(each["ended"] or "still open")
            for change, cost in _changes(each):
                table.add_row(*head, plain(change), plain(cost), ended)
                head, ended = map(plain, [""] * 5), plain("")
        return table

    def _segment(self, record: Json) -> str:
        key = [] if record["key"] is None else [f"{self._layouts[record['monitor']].by} is {record['key']}"]
        own = [brief(record)] if record.get("conditions") else []
        return " and ".join(key + own) or ("all keys" if record["all_keys"] else "the whole stream")


def _delay(record: Json) -> str:
    """From an incident's start to its first alert. A wait is in time, even if the window counts records."""
    since, alerted = record["since"], record["alerted"]
    return f"after {length(since, alerted)}" if type(since) is type(alerted) else shown_time(alerted)


def _slim(record: Json) -> Json:
    return {name: value for name, value in record.items() if name not in _BULK}


def _changes(record: Json) -> list[tuple[str, str]]:
    """What an incident did to each of its metrics, and what that cost."""
    if not record.get("parts"):
        return [("can't see" if record["kind"] in ("silent", "resumed") else "at risk", "")]
    changes = []
    for part in record["parts"]:
        metric, before = metric_for_text(part["metric"], [part["class"]]), part["before"]
        usual = (
            "never seen before"
            if record["is_new"] and metric.is_total
            else f"usually {metric.show(before, before)}"
        )
        claim = " ".join(filter(None, [metric.claim(part["after"], before), part.get("segment")]))
        changes.append((f"{claim}, {usual}", metric.cost(part["excess"], GAUSSIAN)))
    return changes
