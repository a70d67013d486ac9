"""A mute that only tells the time, such as `hour is 2`, is maintenance at those times."""

import numpy as np

from streamefs.data.calendar import DAY, HOUR, calendar_columns
from streamefs.data.periods import Recurring
from streamefs.data.table import Categories, Table
from streamefs.errors import InputError
from streamefs.rules import Rule
from streamefs.rules.parsing import bound


def muted_times(rule: Rule) -> Recurring | None:
    """None if the rule has a class, or any column that is not the calendar's."""
    hours = np.arange(0, 365 * DAY, HOUR)
    year = Table(calendar_columns(hours), Categories(np.zeros(len(hours), np.int32), ("",)))
    try:
        chosen = hours[bound(rule, year).cover(year)].astype("datetime64[us]").tolist()
    except InputError:
        return None
    if rule.outcome or not chosen:
        return None
    hour, month, weekday = (
        ",".join(sorted({f"{at:{field}}" for at in chosen})) for field in ("%H", "%m", "%w")
    )
    return Recurring("muted", f"0 {hour} * {month} {weekday}", "1h")
