"""Plain functions from one format's data to the next's.

A migration keeps records, positions, ids, statuses and what was announced. A test's statistic restarts.
"""

from collections.abc import Callable, MutableMapping

from streamefs.arrays import Json
from streamefs.errors import InputError
from streamefs.stream.checkpoint.migrations.format1 import from_1, settle_1
from streamefs.stream.checkpoint.migrations.format2 import from_2, settle_2
from streamefs.stream.router import Router

FORMAT = 3


def migrated(
    state: Json, number: int, member: Callable[[str], bytes], parts: MutableMapping[str, bytes]
) -> Json:
    """In the newest format, from the format `number`. `member` reads the archive; `parts` gets new ones."""
    if number > FORMAT:
        raise InputError(f"The checkpoint has format {number}, which needs a newer StreamEFS.")
    state = from_1(state, member, parts) if number <= 1 else state
    return from_2(state, parts) if number <= 2 else state


def settle(router: Router, number: int) -> None:
    """Finish a migration with what only the live objects can do."""
    if number <= 1:
        settle_1(router)
    if number <= 2:
        settle_2(router)
