"""The names of derived columns, which say how to derive them again."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

Kind = Literal["route", "clock", "set", "tag"]

_FORMS: dict[Kind, str] = {
    "route": "route({source})",
    "clock": "{source} [as a time of day]",
    "set": "{source} [as a set]",
    "tag": "{source} [has {tag}]",
}
_PARTS = {"source": "(?P<source>.+?)", "tag": r'(?P<tag>"(?:[^"\\\0-\37]|\\["\\bfnrt]|\\u[0-9a-f]{4})*")'}
_PATTERNS = {
    kind: re.compile(re.sub(r"\\\{(\w+)\\\}", lambda part: _PARTS[part[1]], re.escape(form)), re.DOTALL)
    for kind, form in _FORMS.items()
}


@dataclass(frozen=True)
class Derived:
    """A column that is worked out from the `source` column, record by record."""

    kind: Kind
    source: str
    tag: str = ""

    @property
    def name(self) -> str:
        return _FORMS[self.kind].format(source=self.source, tag=json.dumps(self.tag, ensure_ascii=False))

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(name: str) -> "Derived | None":
        """What a column's name says of its origin; None for a column of the user's own."""
        for kind, pattern in _PATTERNS.items():
            if found := pattern.fullmatch(name):
                return Derived(kind, found["source"], json.loads(found["tag"]) if kind == "tag" else "")
        return None
