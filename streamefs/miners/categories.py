"""The categories of a column that a published miner tries."""

import numpy as np

from streamefs.data.table import Categories


def common_categories(name: str, column: Categories, most: int, notices: list[str]) -> list[str]:
    """The categories that occur, in their order, or the `most` that occur most."""
    counts = column.counts()
    used = np.flatnonzero(counts)
    if len(used) > most:
        notices.append(f'"{name}" has {len(used):,} categories, and rules name only the {most:,} commonest.')
        used = np.sort(np.argsort(-counts, kind="stable")[:most])
    return [column.names[code] for code in used]
