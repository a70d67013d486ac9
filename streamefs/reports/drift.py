"""The drift tables that snapshots carry: each column in one step, beside the reference or its own past."""

from collections.abc import Iterable

from streamefs.errors import InputError, suggestion
from streamefs.reports.effect import Json
from streamefs.reports.inputs import Snapshots, as_dicts
from streamefs.reports.wording import counted, listed, percent, position, span


def drift_tables(snapshots: Iterable[Json]) -> list[Json]:
    """Oldest first. A table has a step and a `key` of its own, whichever snapshot carries it."""
    tables = (snapshot["drift"] for snapshot in snapshots if snapshot.get("drift"))
    return sorted(tables, key=lambda table: position(table["end"]))


def newest_tables(snapshots: Iterable[Json]) -> dict[str | None, Json]:
    """Each key's, those with most shifted columns first. A partial step's is taken only if it is alone."""
    tables = sorted(drift_tables(snapshots), key=lambda table: not table.get("partial"))
    newest = {table["key"]: table for table in tables}
    return dict(sorted(newest.items(), key=lambda item: (-len(shifted(item[1])), item[0] or "")))


def chosen_table(snapshots: Snapshots, key: str | None) -> Json | None:
    """The newest of the key that a caller names, or the only one."""
    tables = newest_tables(as_dicts(snapshots))
    if tables.keys() <= {None} or (key is None and len(tables) == 1):
        return next(iter(tables.values()), None)
    if (name := None if key is None else str(key)) not in tables:
        fault = (
            f"{len(tables)} keys have a drift table. Name one as key=." if key is None else f'No key "{key}".'
        )
        raise InputError(f"{fault} {suggestion(name or '', filter(None, tables))}")
    return tables[name]


def shifted(table: Json) -> list[str]:
    return [row["column"] for row in table["columns"] if row["shifted"]]


def baseline(table: Json) -> str:
    """What its columns are compared with, as a legend names it."""
    return "reference" if table["against"] == "reference" else "before"


def drift_summary(table: Json) -> str:
    """Such as "2 of 6 columns differ from the reference in the 801 records of ..."."""
    count, every = len(shifted(table)), len(table["columns"])
    subject = f"{count} of {counted(every, 'column')}" if count else "No column"
    past = "their own past" if count > 1 else "its own past"
    against = "the reference" if table["against"] == "reference" else past
    place = span(table).removeprefix("records ")
    return (
        f"{subject} differ{'s' * (count < 2)} from {against}, "
        f"in the {counted(table['records'], 'record')} from {place}."
    )


def unseen(row: Json) -> str:
    """A row's share of unseen values, with the commonest of them."""
    if not row["unseen"]:
        return percent(0)
    what = listed(row["unseen_values"]) if row["unseen_values"] else "out of range"
    return f"{percent(row['unseen'])} ({what})"
