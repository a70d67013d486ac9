"""Snapshots as text."""

from pydantic_core import to_json


def json_line(value: object) -> str:
    """Strict JSON in ASCII, on one line. The standard library's `dumps` takes five times as long."""
    return to_json(value, inf_nan_mode="null", ensure_ascii=True).decode()
