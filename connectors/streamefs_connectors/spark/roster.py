"""The limit on keys. No monitor sees another's key, yet they share one budget of false alerts."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low

from streamefs import InputError
from streamefs_connectors import migrations

#: By key, the times of its first and last records, in microseconds.
Spans = dict[str, list[int]]


@dataclass(frozen=True)
class Roster:
    """A key of the column `by` counts until a `lifetime` after its last record; for ever if that is None."""

    by: str
    max_keys: int
    lifetime: int | None

    def check(self, spans: Spans) -> None:
        """Refuse more keys at one time than the limit allows."""
        changes = [(first, 1, key) for key, (first, _) in spans.items()]
        if self.lifetime is not None:
            changes += [(last + self.lifetime, -1, key) for key, (_, last) in spans.items()]
        count = 0
        for _, change, key in sorted(changes):
            if (count := count + change) > self.max_keys:
                raise InputError(
                    f'"{self.by}" has more than {self.max_keys:,} different values, such as "{key}", in one '
                    "window, and each needs a monitor. Raise max_keys, or filter the records, and start the "
                    "query again."
                )

    def after(self, known: Spans | list[str], parcels: Iterable[bytes]) -> Spans:
        """The keys that still count after a batch, whose parcels each hold some spans."""
        arrived = [(key, span) for parcel in parcels for key, span in json.loads(parcel).items()]
        now = median_low(last for _, (_, last) in arrived)
        spans = migrations.of_keys(known, now)
        for key, (first, last) in arrived:
            old = spans.get(key, [first, last])
            spans[key] = [min(old[0], first), max(old[1], last)]
        self.check(spans)
        return {
            key: span for key, span in spans.items() if self.lifetime is None or now - span[1] < self.lifetime
        }
