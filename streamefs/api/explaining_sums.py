"""`explain` on a database, which groups the rows of a large table."""

from dataclasses import replace

import numpy as np

from streamefs.api.explaining import clock_of, explain, explain_table, moment_of
from streamefs.api.explanation import Explanation
from streamefs.api.inputs import read_alike
from streamefs.api.tables import schema_of
from streamefs.arrays import Json
from streamefs.data.files import ReadOptions
from streamefs.data.screening import without_identifiers
from streamefs.data.table import Numbers, Table
from streamefs.data.weights import weight_notices
from streamefs.database.connection import connected
from streamefs.database.grouping import Grouping, Outline, Summed
from streamefs.database.sample import NeedsRows
from streamefs.database.selection import Selection, count_of_rows
from streamefs.database.source import Database
from streamefs.errors import InputError
from streamefs.explanation.calendar import Period
from streamefs.explanation.circular import circular_columns
from streamefs.explanation.factors import Funnel
from streamefs.explanation.sides import Sides
from streamefs.metrics import metric_for
from streamefs.settings import Settings

#: A table of up to so many rows is read whole, which is quick, and gives just what a file gives.
SMALL_ROWS = 100_000
#: Where sums can't give the answer, up to so many rows are read. More might not fit in memory.
MOST_ROWS = 10_000_000


def explain_database(database: Database, given: Settings, reading: ReadOptions) -> Explanation:
    """Ignored columns are left unread, unless `where` may need them."""
    kinds, ignore = (given.kinds, given.ignore) if given.where else (given.column_kinds, ())
    reading = replace(reading, time=given.time, kinds={**reading.kinds, **kinds})
    given = given.replace(ignore=ignore)
    notices = []
    with connected(database) as connection:
        if (rows := count_of_rows(connection, None)) > SMALL_ROWS:
            try:
                return Explanation(_of_sums(Selection.of(connection, rows, given, reading), given))
            except NeedsRows as reason:
                if rows > MOST_ROWS:
                    raise InputError(
                        f"The database can't sum the rows, since {reason}, and {rows:,} are too many to "
                        f"read. Change that, or give a query (--query SQL) for at most {MOST_ROWS:,}."
                    ) from None
                notices.append(f"All rows were read, since {reason}.")
    (frame,) = read_alike([database], **vars(reading))
    frame.attrs["notices"] = [*notices, *frame.attrs.get("notices", ())]
    return explain(frame, **given.given("explain"))


def _of_sums(records: Selection, given: Settings) -> Json:
    frame, sums, notices = records.sample.frame, records.sums, records.notices.copy()
    goal, clock = sums.goal, clock_of(frame, records.time)
    funnel = Funnel((*sums.through, goal)) if sums.through else None
    features, circular = _features(records, given, notices)

    def of(summed: Summed) -> Json:
        table, *stages = summed.tables
        # What stands for a bin is no member of a set.
        kinds = {name: "numeric" for name in table.choices if isinstance(table.columns[name], Numbers)}
        if funnel is not None:
            means = [each.amounts.values if each.amounts else np.ones(len(each)) for each in (*stages, table)]
            carried = dict(zip(funnel.carried(frame), map(Numbers, means), strict=True))
            table = replace(table, columns=table.columns | carried)
        own = given.replace(kinds={**given.kinds, **kinds})
        return explain_table(table, frame, goal, funnel, clock, own, notices + summed.notices, summed.times)

    def outline(wholes: Summed) -> Outline:
        data = of(wholes)
        old, new = (
            Period(*(moment_of(each[edge], edge, clock) for edge in ("start", "end")))
            for each in data["periods"].values()
        )
        return Outline((old, new), tuple(data["classes"]))

    named = {"at": given.at, "until": given.until}
    moments = [moment_of(value, name, clock) for name, value in named.items() if value is not None]
    sought = given.at is None and given.against is None
    whole = metric_for(goal).is_total or given.against is not None
    data = of(Grouping(records, features, moments, sought, whole).summed(outline))
    for each in (data, *data.get("factors", ())):
        # Its amount would be a group's mean.
        each.pop("outlier", None)
    return data | {"circular": sorted({*circular, *data["circular"]})}


def _features(records: Selection, given: Settings, notices: list[str]) -> tuple[Table, list[str]]:
    """The sample's columns that may be causes; and those that add up to the target, which bins would hide."""
    frame, goal = records.sample.frame, records.sums.goal
    columns, _ = schema_of(frame, given.ignore, {}).encode(frame, {records.time, *records.sums.columns})
    table = without_identifiers(Table(columns, goal.encode(frame), amounts=goal.amounts(frame)), notices)
    if records.sums.weight is None and not metric_for(goal).has_divisor:
        notices += weight_notices(table)
    known = table.labelled()
    edges = np.array([0, 0, len(known)])
    circular = circular_columns(Sides(known, goal, (), edges, 1, np.ones(2))) if len(known) else []
    return replace(table, columns={n: c for n, c in table.columns.items() if n not in circular}), circular
