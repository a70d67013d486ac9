"""The column that puts a table's records in time order, where the user names none."""

import pandas as pd

from streamefs.data.encoding import kind_of
from streamefs.data.spelling import find_name
from streamefs.data.target import Target
from streamefs.data.times import instants
from streamefs.errors import InputError
from streamefs.settings import Settings, names_of

#: With fewer different times, such as the date of an export, the order is mostly that of the rows.
_FEWEST_TIMES = 20
#: The cells by which a column of text or numbers is judged.
_SAMPLE = 100


def with_time_column(settings: Settings, frame: pd.DataFrame, notices: list[str]) -> Settings:
    """Without time order, columns that only wander would give rules. No record is lost by this choice."""
    if settings.time:
        return settings
    target = Target.parse(settings.first_target, frame.columns)
    used = [*target.columns, *settings.ignore, *names_of(settings.entity), *names_of(settings.weight)]
    kinds = {**frame.attrs.get("kinds", {}), **settings.kinds}
    used += [name for name, kind in kinds.items() if kind != "time"]
    taken = {find_name(name, frame.columns) for name in used}
    for name, cells in frame.items():
        if name not in taken and _orders_every_record(cells):
            notices.append(f'Took "{name}" as the time, to allow for records that come in runs.')
            return settings.replace(time=name)
    return settings


def _orders_every_record(cells: pd.Series) -> bool:
    if kind_of(cells.iloc[:_SAMPLE]) != "time" or cells.hasnans:
        return False
    try:
        return len(pd.unique(instants(cells)[0])) >= _FEWEST_TIMES
    except InputError:
        return False
