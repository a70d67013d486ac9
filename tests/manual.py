"""Reads the manual's blocks, and compares the output that they show with what was printed.

- `python` and `sh` blocks are run. Those in other languages, such as `console`, `toml` and `ini`, are not.
- A `text` block is output: all that the nearest command above it prints, notices included.
- If a link to a program in `examples/` is nearer, the block is a passage of what that program prints.
- In output, "…" stands for anything. Spaces, line breaks and a table's ruling don't count.
- A rounded number (one with a point, an exponent or a percent sign) may be off by one in its last digit.
"""

import re
from dataclasses import dataclass, field
from decimal import Decimal

BLOCK_OR_LINK = re.compile(
    r"^```(\w*)\n(.*?)^```$|\]\((?:\.\./)?examples/(\w+\.py)\)", re.MULTILINE | re.DOTALL
)
ROUNDED = re.compile(r"(?<![\w.,])(\d+\.\d+|\d+(?=%|e-\d))")


@dataclass
class Source:
    """What prints: a block in `python` or `sh`, or an `example` with its file's name for `code`."""

    kind: str
    code: str
    shown: list[str] = field(default_factory=list)


def sources_of(markdown):
    sources = []
    for language, code, example in BLOCK_OR_LINK.findall(markdown):
        if example:
            sources.append(Source("example", example))
        elif language in ("python", "sh"):
            sources.append(Source(language, code))
        elif language in ("text", ""):
            assert sources, f"No command comes before this output:\n{code}"
            sources[-1].shown.append(code)
    return sources


def words_of(output):
    return " ".join(output.replace("─", " ").split())


def neighbours_of(number):
    value = Decimal(number)
    last_digit = Decimal(1).scaleb(value.as_tuple().exponent)
    return "(?:" + "|".join(re.escape(f"{value + off * last_digit:f}") for off in (-1, 0, 1)) + ")"


def pattern_of(passage):
    pieces = ROUNDED.split(words_of(passage))
    pattern = "".join(neighbours_of(piece) if k % 2 else re.escape(piece) for k, piece in enumerate(pieces))
    # A passage starts and ends between words, so that "85 records" isn't found in "1,285 records".
    return rf"(?<!\S){pattern}(?!\S)" if pattern else ""


def agrees(shown, printed):
    return bool(re.fullmatch(".*".join(map(pattern_of, shown.split("…"))), words_of(printed)))


def check_output(shown, printed):
    assert agrees(shown, printed), f"This is shown:\n{shown}\nBut this was printed:\n{printed}"


def check_passage(shown, printed):
    check_output(f"…\n{shown}…", printed)
