"""Files and databases, read alike."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import pandas as pd

from streamefs.data import files
from streamefs.data.frames import are_files
from streamefs.database.source import Database, is_address
from streamefs.errors import InputError


def items_of(data: Any) -> list[Any]:
    return list(data) if isinstance(data, list | tuple) and data else [data]


def is_stored(data: Any) -> bool:
    """Whether records are in files or databases, and not in memory."""
    return all(isinstance(item, Database) or are_files(item) for item in items_of(data))


@contextmanager
def readable(source: Any, time: str | None = None) -> Iterator[Any]:
    """What the file reader takes. A database's rows come in the order of `time`."""
    items = items_of(source)
    if any(map(is_address, items)):
        raise InputError(
            "An address needs a table or query: --table NAME or --query SQL for mine, replay, explain and "
            'inspect, and in Python streamefs.Database(address, table="NAME").'
        )
    if not any(isinstance(item, Database) for item in items):
        yield source
        return
    # sqlglot is slow to import.
    from streamefs.database.copies import as_files

    with as_files(items, time) as copies:
        yield copies


def read_alike(sources: Sequence[Any], **options: Any) -> list[pd.DataFrame]:
    with ExitStack() as stack:
        return files.read_alike([stack.enter_context(readable(source)) for source in sources], **options)
