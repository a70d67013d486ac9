"""What a reader should know about the data behind a result."""

from collections import Counter
from collections.abc import Sequence

from streamefs.reports.effect import Json
from streamefs.reports.wording import counted
from streamefs.rules.wording import says_no_rule


def reasons(result: Json) -> list[str]:
    """Why a search found no rule for a class."""
    return list(filter(says_no_rule, result.get("notices", ())))


def set_aside(snapshots: Sequence[Json]) -> dict[str, tuple[float, Json]]:
    """For each reason, the records that were left out, and the last snapshot that left out any."""
    counts: Counter[str] = Counter()
    last = {}
    for snapshot in snapshots:
        for reason, count in snapshot.get("set_aside", {}).items():
            if count:
                counts[reason] += count
                last[reason] = snapshot
    return {reason.replace("_", " "): (count, last[reason]) for reason, count in counts.most_common()}


def notices(results: Sequence[Json]) -> list[tuple[str, Json]]:
    """What one key set aside, then its notices, the latest first, each with the last result to give it."""
    last = {
        f"Set aside: {counted(count, 'record')} ({reason}).": snapshot
        for reason, (count, snapshot) in set_aside(results).items()
    }
    for result in reversed(results):
        for notice in result.get("notices", ()):
            if not says_no_rule(notice):
                last.setdefault(notice, result)
    return list(last.items())
