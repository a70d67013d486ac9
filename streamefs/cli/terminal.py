"""Rules, events and progress on a terminal."""

import json
import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from streamefs.api.inputs import read_alike
from streamefs.api.ruleset import RuleSet
from streamefs.data.files import ReadOptions
from streamefs.kernels.compiled import on_first_compile
from streamefs.metrics.wording import amount, percent
from streamefs.rules import Rule
from streamefs.rules.wording import records, sides
from streamefs.stream.tracked_rule import TrackedRule

if TYPE_CHECKING:
    from streamefs.api.snapshot import Snapshot

_STYLES = {"alert": "bold red", "resolved": "bold green", "info": "bold"}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MOST_RULES, _MOST_COLUMNS = 60, 20


def plain(text: str, style: str = "") -> Text:
    """Users' text, which must neither be markup nor drive the terminal."""
    return Text(_CONTROL.sub(lambda found: repr(found[0])[1:-1], text), style)


def shown_time(moment: object) -> str:
    return str(moment).replace("T00:00:00", "").replace("T", " ")


def _key_of(snapshot: "Snapshot") -> str | None:
    return "all keys" if snapshot.all_keys else snapshot.key


def event_lines(snapshot: "Snapshot", levels: Collection[str], monitor: str | None = None) -> Iterator[Text]:
    """A line for each event of some levels, the alerts first, dated when a live monitor would tell it."""
    when = shown_time(snapshot.when)
    head = "".join(f"{part}  " for part in (when, monitor, _key_of(snapshot)) if part is not None)
    for event in sorted(snapshot.events, key=lambda event: list(_STYLES).index(event.level)):
        if event.level in levels:
            word, _, rest = event.text.partition(": ")
            names = ", ".join(filter(None, (event.rule, event.incident)))
            mark = "ALERT " * (event.level == "alert")
            line = plain(head, "dim") + plain(f"{mark}{word}: ", _STYLES[event.level]) + plain(rest)
            yield line + plain(f" [{names}]" * bool(names), "dim")


def _pattern_figures(rule: Rule, shares_before: Mapping[str, float | None]) -> list[str]:
    """The figures that a report gives for a pattern."""
    from streamefs.reports.effect import Effect
    from streamefs.reports.wording import percent, whole

    effect = Effect.of({"class": rule.outcome, "counts": vars(rule.counts)}, {})
    others = effect.other_hits
    if isinstance(rule, TrackedRule):
        effect, others = replace(effect, before=shares_before.get(rule.id)), effect.covered
    return [percent(effect.value), percent(effect.other_value), whole(effect.hits), whole(others)]


class Terminal:
    """Results go to standard output; progress and notices to standard error."""

    def __init__(self) -> None:
        self.out = Console(highlight=False, width=None if sys.stdout.isatty() else 160)
        self.err = Console(stderr=True, highlight=False)
        self._bar: Progress | None = None
        on_first_compile(
            lambda: self.notice("Compiling the search. This happens once, and takes under a minute.")
        )

    def notice(self, text: str) -> None:
        self.err.print(plain(str(text)), soft_wrap=True)

    def say(self, text: Text) -> None:
        # While the bar is on the same screen, its console has to place the lines above it.
        shared = self._bar is not None and self.out.is_terminal
        (self.err if shared else self.out).print(text, soft_wrap=True)

    def read(self, sources: Sequence[object], reading: ReadOptions) -> list[pd.DataFrame]:
        """Whole inputs, read alike. Their notices are in the frames, from where a search passes them on."""
        with warnings.catch_warnings(action="ignore"):
            return read_alike(sources, **vars(reading))

    @contextmanager
    def progress(self, doing: str, *, show: bool = True) -> Iterator[Callable[[float], None]]:
        columns = TextColumn(doing), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        shown = show and self.err.is_terminal
        with Progress(
            *columns, console=self.err, transient=True, disable=not shown, redirect_stdout=False
        ) as bar:
            task, self._bar = bar.add_task(doing, total=1), bar if shown else None
            try:
                yield lambda done: bar.update(task, completed=done)
            finally:
                self._bar = None

    def incidents(self, snapshot: "Snapshot") -> None:
        """The incidents that are still open."""
        if shown := [each for each in snapshot.incidents if not each["muted"]]:
            key = _key_of(snapshot)
            self.say(
                plain(f"Still open{'' if key is None else f' in {key}'}, as last told", _STYLES["alert"])
            )
            for each in shown:
                self.say(plain(f"  {each['text']}") + plain(f" [{each['id']}]", "dim"))

    def at_risk(self, snapshot: "Snapshot") -> None:
        """The entities that meet a precursor rule."""
        if snapshot.at_risk:
            names = (f"{each['entity'] or 'the stream'} [{each['rule']}]" for each in snapshot.at_risk)
            self.say(plain("At risk now: ", _STYLES["info"]) + plain(", ".join(names)))

    def drift(self, found: Mapping[str, Any]) -> None:
        """A drift table's worst columns."""
        from streamefs.reports.drift import drift_summary, unseen

        key = "" if found["key"] is None else f"{found['key']}: "
        self.say(Text("\n") + plain(key + drift_summary(found), "bold"))
        table = Table("column", "", "PSI", "missing", "unseen", box=box.SIMPLE_HEAD, pad_edge=False)
        for row in found["columns"][:_MOST_COLUMNS]:
            figures = "shifted" * row["shifted"], f"{row['psi']:.2f}", percent(row["missing"]), unseen(row)
            table.add_row(*map(plain, (row["column"], *figures)))
        self.out.print(table)

    def rules(
        self,
        rules: Sequence[Rule],
        title: str,
        tests: dict[Rule, Rule] | None = None,
        *,
        shares_before: Mapping[str, float | None] | None = None,
    ) -> None:
        """`shares_before` is for rules that compare two periods: by id, the shares before they appeared."""
        tracked = any(isinstance(rule, TrackedRule) for rule in rules)
        table = Table(title=plain(title, "bold"), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
        for name in ["id"] * tracked + ["rule", "class"]:
            table.add_column(name, overflow="fold")
        is_metric = any(rule.values for rule in rules)
        own, cost = ("value", "excess") if is_metric else ("rate", "WRAcc")
        figures = (
            ["now", "before", "records now", "in the window" if tracked else "records before"]
            if shares_before is not None
            else [own, "elsewhere", "records"]
        )
        for name in [*figures, cost, "p"] + [f"test {own}"] * bool(tests):
            table.add_column(name, justify="right", no_wrap=True)
        for rule in rules[:_MOST_RULES]:
            counts, text = rule.counts, plain(rule.text)
            head = [rule.id] if isinstance(rule, TrackedRule) else []
            if isinstance(rule, TrackedRule) and (rule.status != "confirmed" or rule.muted):
                text += plain(f" ({'muted' if rule.muted else rule.status})", "dim")
            tested = tests[rule].precursor if tests else None
            warns = [rule.precursor, tested and f"In the test: {tested}"]
            for note in (*(str(each) for each in warns if each), *rule.notes):
                text += Text("\n") + plain(note, "dim")
            p_value = (
                "" if rule.p_value is None else f"{rule.p_value:.1g}" if rule.p_value > 1e-99 else "<1e-99"
            )
            cells = [
                *(
                    _pattern_figures(rule, shares_before)
                    if shares_before is not None
                    else (*sides(rule), f"{round(counts.covered):,}")
                ),
                amount(rule.values.excess) if rule.values else f"{rule.measures['wracc']:.3f}",
                p_value,
            ]
            test = [sides(tests[rule])[0] if tests[rule].counts.covered else "none"] if tests else []
            table.add_row(*head, text, plain(rule.outcome), *cells, *test)
        if rules:
            self.out.print(table)
        else:
            self.say(plain(f"{title}: no rule."))
        if len(rules) > _MOST_RULES:
            self.notice(f"{len(rules) - _MOST_RULES:,} more rules are in the JSON.")

    def rule_set(self, found: RuleSet, title: str, as_json: bool, out: Path | None) -> None:
        for notice in found.notices:
            self.notice(notice)
        if as_json:
            print(json.dumps(found.to_dict(), allow_nan=False))
        else:
            self.rules(
                found.rules,
                f"{title}, {records(found.records)}",
                found.tests,
                shares_before=None if found.target else {},
            )
        if out is not None:
            from streamefs.reports import rules_markdown, write_rules_report

            report = write_rules_report(found.to_dict(), out / "report.html", title=title)
            (out / "rules.json").write_text(json.dumps(found.to_dict(), allow_nan=False), encoding="utf-8")
            (out / "report.md").write_text(rules_markdown(found.to_dict(), title=title), encoding="utf-8")
            self.mention_earlier_file(out / "snapshots.jsonl")
            self.notice(f"Report: {report.resolve()}")

    def mention_earlier_file(self, path: Path) -> None:
        """Another command's results may be the only copy, so they are named and not removed."""
        if path.exists():
            self.notice(f"{path} is from an earlier command, and is no part of this report.")
