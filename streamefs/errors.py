"""The errors that bad input raises."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Data or a setting that can't be used. The message says what was found and what to do."""


class RecordError(InputError):
    """A record that a monitor refuses. The monitor is left as it was."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that points from a mistyped name to the nearest known one, or lists them."""
    spelt = {choice.casefold(): choice for choice in known}
    close = difflib.get_close_matches(name.casefold(), spelt, n=1)
    if close:
        return f'Did you mean "{spelt[close[0]]}"?'
    shown = ", ".join(f'"{choice}"' for choice in list(spelt.values())[:20])
    return f"There are: {shown}{', …' if len(spelt) > 20 else ''}." if spelt else "There are none."
