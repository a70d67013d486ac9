"""How a message names its monitor and key, gives its figures, and is cut to fit or kept secret."""

import hashlib

from streamefs.service import Message

_FIGURES = (
    "monitor", "key", "incident", "since", "until", "metric", "metrics", "class", "direction", "before",
    "after", "excess", "records", "marks", "where", "reason", "told",
)  # fmt: skip


def place(event: Message) -> str:
    """The monitor and the key. Empty for an event about the source."""
    return " ".join(str(part) for part in (event["monitor"], event.get("key")) if part is not None)


def placed_text(event: Message) -> str:
    return f"[{place(event)}] {event['text']}" if place(event) else event["text"]


def figures(event: Message) -> dict[str, str]:
    """An incident's record, each field as text."""
    given = {name: event[name] for name in _FIGURES if event.get(name) not in (None, [])}
    return {
        name: ", ".join(value) if isinstance(value, list) else str(value) for name, value in given.items()
    }


def footer(event: Message) -> str:
    """The id by which a person can accept a change. The text has its figures, metrics and marks."""
    return f"Incident {event['incident']}" if event["kind"] in ("spike", "recovered") else ""


def fingerprint(text: str) -> str:
    """Enough to tell whether a secret has changed, and too little to find it."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def shortened(text: str, most_bytes: int) -> str:
    """Counted in bytes of UTF-8, which also meets a limit that is counted in characters."""
    data = text.encode(errors="replace")
    if len(data) <= most_bytes:
        return data.decode()
    return data[: most_bytes - len("…".encode())].decode(errors="ignore") + "…"
