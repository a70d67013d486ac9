"""Users' text in a page, where it must stay text, and in the order in which it was written."""

import re

from markupsafe import Markup

_LIMIT = re.compile(r"((?<!\S)\(?[≥<] -?\d[\d.,e+-]{0,22}\)?|\d{4}-\d\d-\d\d)")
# The right-to-left scripts, and the invisible marks that turn the text after them around.
_REVERSING = (
    "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
    "\u200f\u202a-\u202e\u2066-\u2069]"
)
_RIGHT_TO_LEFT = re.compile(rf"({_REVERSING}(?:[ _\u200c\u200d-]*{_REVERSING})*)")


def isolated(text: object) -> Markup:
    """Text as HTML in which a right-to-left name doesn't reorder the signs and numbers around it."""
    parts = _RIGHT_TO_LEFT.split(str(text))
    return Markup().join(Markup("<bdi>{}</bdi>").format(p) if at % 2 else p for at, p in enumerate(parts))


def isolated_plainly(text: str) -> str:
    """Likewise with Unicode's own marks, for where there is no HTML."""
    return _RIGHT_TO_LEFT.sub("\u2068\\1\u2069", text)


def unbroken(text: str) -> Markup:
    """Text as HTML in which no line ends inside a limit or a date."""
    whole_part = Markup('<span class="whole">{}</span>')
    return Markup().join(
        whole_part.format(part) if at % 2 else isolated(part) for at, part in enumerate(_LIMIT.split(text))
    )


def headline(text: str) -> Markup:
    """An event's text as HTML, with its kind and its segment in bold for those who skim."""
    head, sign, rest = text.partition(" → ")
    if not sign:
        head, sign, rest = text.partition(": ")
    return Markup("<b>{}</b>{}").format(unbroken(head), unbroken(sign + rest)) if sign else unbroken(text)
