"""URL paths as routes: /users/17/orders?page=2 is /users/{id}/orders."""

import re
from functools import lru_cache

ID = "{id}"
#: A part of a path is an id if it is all digits or has three, so that v2, s3 and oauth2 are none.
ID_PATTERN = r"[0-9]+|([^/?0-9]*[0-9]){3}[^/?]*|[{]id[}]"
#: The same for SQLite's GLOB, once a pattern has been fixed to one part of the path.
ID_GLOBS = ("[0-9]", "[0-9][0-9]", "*[0-9]*[0-9]*[0-9]*", ID)

_ID = re.compile(rf"(?<![^/])(?:{ID_PATTERN})(?![^/])")


def is_path(text: str) -> bool:
    return text.startswith(("/", "http://", "https://"))


@lru_cache(maxsize=2**14)
def route(path: str) -> str:
    """Without the query, and with {id} for each id.

    >>> route("/v2/users/17/orders/a1b2c3?page=2")
    '/v2/users/{id}/orders/{id}'
    """
    return _ID.sub(ID, path.partition("?")[0])


def route_pattern(routes: tuple[str, ...]) -> str:
    """A regular expression for the paths of some routes, in the syntax that all databases share."""
    each = (
        "/".join(
            f"({ID_PATTERN})" if part == ID else re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", part)
            for part in name.split("/")
        )
        for name in routes
    )
    return f"^({'|'.join(each)})([?].*)?$"
