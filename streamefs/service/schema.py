"""The JSON Schema of the configuration, from the classes that check it."""

import json
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Any

from pydantic import TypeAdapter

from streamefs.errors import InputError
from streamefs.service import tables
from streamefs.service.tables import Table
from streamefs.service.validation import connector_class
from streamefs.settings import Settings

_FROM_ENVIRONMENT = {"type": "string", "pattern": r"\$\{\w+\}"}


def schema_text() -> str:
    """It has the keys of the sources and sinks that are installed. Others may have any."""
    document, about = _table(tables.Document), Settings.about("monitor")
    settings = _table(Settings)["properties"]
    monitor: Table = _table(tables.MonitorKeys) | {
        "additionalProperties": False,
        "required": ["name", "window"],
    }
    monitor["properties"] |= {name: settings[name] | {"description": about[name].help} for name in about}
    lists = {
        "monitors": monitor,
        "sinks": _connectors("streamefs.sinks", tables.SinkKeys),
        "reports": _table(tables.Report),
        "maintenance": _table(tables.Maintenance),
    }
    document["properties"] |= {name: {"type": "array", "items": each} for name, each in lists.items()} | {
        "source": _connectors("streamefs.sources", tables.SourceKeys),
        "checkpoint": _table(tables.Checkpoints),
        "close": _table(tables.Closing),
        "prune": _table(tables.Pruning),
    }
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "StreamEFS configuration"}
    return json.dumps(document | head, indent=1, ensure_ascii=False) + "\n"


def _connectors(group: str, common: type) -> Table:
    """A table's `type` decides which further keys it has."""
    shared, names, cases = _table(common), sorted(entry_points(group=group).names), []
    for name in names:
        with suppress(InputError):
            own = _table(connector_class(group, name, ""))
            keys = {
                key: {"anyOf": [each, _FROM_ENVIRONMENT]} for key, each in own.get("properties", {}).items()
            }
            own["properties"] = keys | dict.fromkeys(shared["properties"], True)
            cases.append({"if": {"properties": {"type": {"const": name}}}, "then": own})
    shared["properties"]["type"] = {"enum": names}
    return shared | {"allOf": cases}


def _table(kind: type) -> Table:
    schema = TypeAdapter(kind).json_schema()
    definitions = schema.pop("$defs", {})

    def plain(value: Any) -> Any:
        """With its references written out, and without the nulls that TOML lacks."""
        if isinstance(value, list):
            return [plain(each) for each in value if each != {"type": "null"}]
        if not isinstance(value, dict):
            return value
        named = definitions[value["$ref"].rpartition("/")[2]] if "$ref" in value else {}
        return {key: plain(x) for key, x in (named | value).items() if key != "$ref" and x is not None}

    table: Table = plain(schema)
    return table
