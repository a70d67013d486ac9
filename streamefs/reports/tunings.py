"""Snapshots regrouped by miner and column: the labels that each search gave it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from streamefs.reports.effect import Json
from streamefs.reports.wording import profiled


class Tuned(NamedTuple):
    """A column's labels after the search in one snapshot."""

    snapshot: Json
    labels: Sequence[Json]


@dataclass
class Tuning:
    """One miner's labels of one column, from search to search."""

    algorithm: str
    target: str | None
    column: str
    searches: list[Tuned] = field(default_factory=list)
    #: How many of the rules that these searches found use the column.
    uses: int = 0


def target_of(entry: Json, result: Json) -> str | None:
    """Of a rule or a search. It names its own only if there are several."""
    return entry.get("metric", result.get("target"))  # type: ignore[no-any-return]


def tunings(snapshots: Sequence[Json]) -> list[Tuning]:
    """One key's, in the order of its targets and miners."""
    found: dict[tuple[str, str | None], dict[str, Tuning]] = {}
    for snapshot in snapshots:
        for search in snapshot.get("search", ()):
            miner = search["algorithm"], target_of(search, snapshot)
            uses = Counter(profiled(each) for rule in search["rules"] for each in rule["conditions"])
            for column, labels in search["labels"].items():
                tuning = found.setdefault(miner, {}).setdefault(column, Tuning(*miner, column))
                tuning.searches.append(Tuned(snapshot, labels))
                tuning.uses += uses[column]
    return [tuning for columns in found.values() for tuning in columns.values()]


def most_used_first(some: Sequence[Tuning]) -> list[Tuning]:
    """Each miner's most used column comes before any miner's second."""
    taken: Counter[tuple[str, str | None]] = Counter()
    ranked = []
    for tuning in sorted(some, key=lambda tuning: -tuning.uses):
        ranked.append((not tuning.uses, taken[tuning.algorithm, tuning.target], tuning))
        taken[tuning.algorithm, tuning.target] += 1
    return [tuning for *_, tuning in sorted(ranked, key=lambda each: each[:2])]


def own_labels(
    results: Sequence[Json], column: str, algorithm: str | None, target: str | None
) -> Sequence[Json] | None:
    """The newest labels that a miner, or else any, has given a column for a target."""
    for result in reversed(results):
        for search in result.get("search", ()):
            is_meant = algorithm in (None, search["algorithm"]) and target_of(search, result) == target
            if is_meant and column in search["labels"]:
                return search["labels"][column]  # type: ignore[no-any-return]
    return None
