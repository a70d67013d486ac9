"""Lists as tags. A list is held as its text: ["beta", "new-checkout"]."""

import json
import re
from functools import lru_cache

#: Python puts single quotes round a list's strings, so pandas does in CSV files.
_STRING = re.compile(r"""("(?:[^"\\]|\\.)*+")|'([^'\\]*+)'""")


@lru_cache(maxsize=2**14)
def tags(text: str) -> frozenset[str] | None:
    """The items of a list of strings or whole numbers; None for any other text.

    >>> sorted(tags("['beta', 7, null]"))
    ['7', 'beta']
    """
    if not text.startswith("["):
        return None
    try:
        items = json.loads(_STRING.sub(lambda found: found[1] or json.dumps(found[2]), text))
    except (ValueError, RecursionError):
        return None
    items = [item for item in items if item is not None]
    if not all(type(item) in (str, int) for item in items):
        return None
    return frozenset(str(item).encode(errors="replace").decode() for item in items)


def spellings(tag: str) -> list[str]:
    """The ways in which a list's text may hold a tag that is a string, with its quotes."""
    return list(dict.fromkeys([json.dumps(tag, ensure_ascii=False), json.dumps(tag), repr(tag)]))
