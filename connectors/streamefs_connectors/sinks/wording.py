"""How a message names its monitor and key, and is cut to fit."""

from streamefs.service import Message


def place(event: Message) -> str:
    """The monitor and the key. Empty for an event about the source."""
    return " ".join(str(part) for part in (event["monitor"], event.get("key")) if part is not None)


def placed_text(event: Message) -> str:
    return f"[{place(event)}] {event['text']}" if place(event) else event["text"]


def shortened(text: str, most_bytes: int) -> str:
    """Counted in bytes of UTF-8, which also meets a limit that is counted in characters."""
    data = text.encode(errors="replace")
    if len(data) <= most_bytes:
        return data.decode()
    return data[: most_bytes - len("…".encode())].decode(errors="ignore") + "…"
