"""What the Kafka source and sink share: how to reach a cluster."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from confluent_kafka import KafkaError, KafkaException, Producer
from pydantic import Field, ValidationInfo, field_validator

# Faults are reported through the service, which hides secrets and doesn't repeat itself.
_QUIET = logging.getLogger(__name__)
_QUIET.addHandler(logging.NullHandler())
_QUIET.propagate = False


@dataclass(kw_only=True)
class KafkaClient:
    brokers: str | list[str]
    topic: Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]{1,249}$")]
    options: dict[str, Any] = field(default_factory=dict, repr=False)

    @field_validator("options")
    @classmethod
    def _are_librdkafka_properties(cls, options: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        folder = info.context["folder"] if info.context else Path()
        options = {
            key: str(folder / Path(value).expanduser()) if _is_path(key, value) else value
            for key, value in _dotted(options).items()
        }
        try:
            # Without brokers this checks the properties and connects to nothing.
            Producer(
                {key: value for key, value in options.items() if key not in _BROKERS} | {"logger": _QUIET}
            )
        except (KafkaException, TypeError, ValueError) as error:
            raise ValueError(reason(error)) from None
        return options

    def properties(self, defaults: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
        brokers = self.brokers if isinstance(self.brokers, str) else ",".join(self.brokers)
        return defaults | self.options | fixed | {"bootstrap.servers": brokers, "logger": _QUIET}


_BROKERS = ("bootstrap.servers", "metadata.broker.list")


def _is_path(key: str, value: Any) -> bool:
    """The value "probe" asks librdkafka to look in the usual places."""
    return key.endswith((".location", ".keytab")) and isinstance(value, str) and value not in ("", "probe")


class Faults:
    """Takes a client's `error_cb`. A call that fails says only that it timed out, and this hears why."""

    def __init__(self) -> None:
        self.any = False
        self._cause = ""

    def __call__(self, error: KafkaError) -> None:
        self.any = True
        if error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL, KafkaError._RESOLVE):
            # The text ends with timings, which would make each try look like a new fault.
            self._cause = f" ({error.str().partition(' (after ')[0]})"

    def explain(self, failure: str) -> str:
        return failure + self._cause

    def clear(self) -> None:
        self.any, self._cause = False, ""


def reason(error: Exception) -> str:
    return str(error.args[0].str() if isinstance(error, KafkaException) else error)


def _dotted(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted `security.protocol` as a table within a table."""
    flat = {}
    for key, value in table.items():
        flat.update(_dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat
