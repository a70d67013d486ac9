"""The fuzzy labels of a stream's numeric columns, which change as rarely as they can."""

from dataclasses import dataclass, field, replace

import numpy as np

from streamefs.data.table import Numbers, Table
from streamefs.fuzzy import Partition, Vocabulary

# All labels are fitted anew when the window has grown by this factor.
_GROWN = 1.5
# One column's labels are fitted anew when this share of its records has moved to other labels.
_MOVED = 0.15
_SAMPLE = 4096


@dataclass
class Labelling:
    partitions: dict[str, Partition] = field(default_factory=dict)
    #: The records that they were fitted on; and by column, the share of those below each cut.
    fitted: int = 0
    shares: dict[str, list[float]] = field(default_factory=dict)

    def fitted_to(self, window: Table, vocabulary: Vocabulary) -> dict[str, Partition]:
        """The labels that fit a window. A change costs a recount where the panes count them."""
        if len(window) >= _GROWN * self.fitted:
            self.partitions, self.fitted = {}, len(window)
        numeric = {name: column for name, column in window.columns.items() if isinstance(column, Numbers)}
        stale = {name: column for name, column in numeric.items() if not self._fits(name, column)}
        new = vocabulary.fit(replace(window, columns=dict(stale)))
        self.partitions = {name: new.get(name) or self.partitions[name] for name in sorted(numeric)}
        self.shares = {
            name: _shares(numeric[name], new[name]) if name in new else self.shares[name] for name in numeric
        }
        return self.partitions

    def _fits(self, name: str, column: Numbers) -> bool:
        if len(self.partitions.get(name, ())) < 2 or name not in self.shares:
            return False
        now = _shares(column, self.partitions[name])
        return all(abs(a - b) < _MOVED for a, b in zip(now, self.shares[name], strict=True))


def _shares(column: Numbers, partition: Partition) -> list[float]:
    sample = np.sort(column.values[:: len(column.values) // _SAMPLE + 1])
    # NaN sorts last, so its place is the number of values that are present.
    *below, present = sample.searchsorted([*partition.cuts, np.nan]).tolist()
    return [count / max(present, 1) for count in below]
