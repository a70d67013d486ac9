"""A stream's incremental counts, as a table for users."""

from collections.abc import Iterator
from dataclasses import replace

from streamefs.data.table import Numbers, concatenate
from streamefs.kernels.degrees import ONE
from streamefs.stream.stream import Stream
from streamefs.stream.window.kinds import HIDDEN

COLUMNS = ["key", "kind", "column", "label", "class", "count", "support", "trapezoid"]


def support_rows(stream: Stream, latest_held: int | None) -> Iterator[tuple[object, ...]]:
    """A row for each class of each label, category and tracked rule. See `Stream.counts`."""
    window = stream.window
    # Columns that no closed step has shown yet get labels for now, from the records so far.
    parts = [part for pane in sorted(window.arrived) for part in window.arrived[pane]]
    new = {
        name
        for part in parts
        for name, column in part.columns.items()
        if isinstance(column, Numbers) and not name.startswith(HIDDEN)
    }
    new -= stream.pipeline.labels.partitions.keys()
    narrow = [replace(part, columns={n: c for n, c in part.columns.items() if n in new}) for part in parts]
    unfitted = stream.plan.vocabulary.fit(concatenate(narrow).compact()) if new else {}
    partitions = unfitted | stream.pipeline.labels.partitions
    window.track(stream.counted(partitions))
    counts = stream.counts(latest_held)
    stream.track()

    classes, total = sorted(counts.classes), sum(counts.classes.values()) or 1
    for name, partition in sorted(partitions.items()):
        for k, label in enumerate(partition.names):
            for outcome in classes:
                count = float(counts.sums[outcome, name][k]) / ONE if (outcome, name) in counts.sums else 0.0
                yield stream.key, "label", name, label, outcome, count, count / total, partition.trapezoid(k)
    for name, category in sorted({key[:2] for key in counts.categories if key[0] not in partitions}):
        for outcome in classes:
            count = float(counts.categories.get((name, category, outcome), 0))
            yield stream.key, "label", name, category, outcome, count, count / total, None
    for each in stream.pipeline.registries[0].listed:
        for outcome in classes:
            count = float(counts.sums.get((outcome, each.rule), (0, 0))[1]) / ONE
            yield stream.key, "rule", each.id, each.rule.text, outcome, count, count / total, None
