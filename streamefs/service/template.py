"""A proposed configuration as commented TOML."""

import glob
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path

from streamefs.data.files import ReadOptions
from streamefs.service.proposal import Proposal

#: The file beside the configuration from which editors complete and check it.
SCHEMA = "streamefs.schema.json"

_HEAD = """\
#:schema ./{schema}
# `streamefs run` runs this, and `streamefs serve` shows what it finds. Paths are relative to this file.
# `streamefs replay` on this file tells how often it would have paged, and sends nothing.

# Checkpoints and history. With them, a restart goes on where the service stopped.
state = {state}
# Where people reach `streamefs serve`. Alerts then link to their incident.
# watch_url = "https://streamefs.example.com"
"""

_TAIL = """\
# Each alert and its resolution, as a line of JSON.
[[sinks]]
type = "jsonl"
path = {alerts}
content = "events"
levels = ["alert", "resolved"]

# To reach people, uncomment a sink and try it with `streamefs run --test-sinks`.
# ${{NAME}} is an environment variable.

# [[sinks]]
# type = "pagerduty"
# routing_key = "${{PAGERDUTY_KEY}}"

# [[sinks]]
# type = "alertmanager"
# url = "http://localhost:9093"

# [[sinks]]
# type = "apprise"    # Slack, Teams, Discord, mail and more; needs the extra "apprise"
# name = "team"
# url = "${{TEAM_URL}}"

# Nobody is paged in maintenance, unless the incident is still open at its end.
# [[maintenance]]
# cron = "0 2 * * sun"
# for = "1h"

# A report on Mondays at 7:00.
[[reports]]
cron = "0 7 * * mon"
path = {reports}
# sinks = ["team"]
"""


def as_toml(proposal: Proposal, data: Path, reading: ReadOptions, by: str | None, out: Path) -> str:
    """The text of the file `out`. Its state and results are named after it, so two can share a folder."""
    prefix = "" if out.stem == "streamefs" else f"{out.stem}-"
    name = re.sub(r"[\W_]+", "-", data.name.split(".")[0])[:60].strip("-") or "records"
    parts = [
        _HEAD.format(schema=SCHEMA, state=_path(f"{prefix}state")),
        "\n".join(_source(proposal, data, reading, out.parent)) + "\n",
        "\n".join(_monitor(proposal, name, by)) + "\n",
        _TAIL.format(alerts=_path(f"{prefix}alerts.jsonl"), reports=_path(f"{prefix}reports")),
    ]
    return "\n".join(parts)


def _source(proposal: Proposal, data: Path, reading: ReadOptions, folder: Path) -> Iterator[str]:
    data, folder = Path(os.path.abspath(data)), Path(os.path.abspath(folder))
    data = data.relative_to(folder) if data.is_relative_to(folder) else data
    yield "[source]"
    if proposal.shuffled:
        yield "# The records are out of order. This source sorts the file, and rereads it if it changes."
        yield from (
            'type = "folder"',
            f"path = {_path(data.parent)}",
            f"pattern = {_path(glob.escape(data.name))}",
        )
    else:
        yield "# New lines are read as they are written. Other types: folder, sql, kafka, mqtt and stdin."
        yield from ('type = "file"', f"path = {_path(data)}")
    for option in fields(reading):
        value = getattr(reading, option.name)
        if option.name != "time" and value != getattr(ReadOptions(), option.name):
            yield f"reading.{option.name} = {_value(value)}"
    if proposal.silence:
        yield "# Alert when nothing arrives for this long. It is twice the longest pause in the file."
        yield f"silence = {_value(proposal.silence)}"


def _monitor(proposal: Proposal, name: str, by: str | None) -> Iterator[str]:
    yield from ("[[monitors]]", f"name = {_value(name)}")
    yield '# What to watch: a column, "delay > 15", "mean(amount)", "p90(latency)", or a list of such.'
    if proposal.target is None:
        yield "# Without a target, the monitor watches the volume, and each segment's share of it."
        yield '# target = "status"'
    else:
        yield f"target = {_value(proposal.target)}"
    if proposal.classes:
        yield f"classes = {_value(proposal.classes)}"
    if by:
        yield from ("# Each value of this column is watched by itself.", f"by = {_value(by)}")
    if proposal.time:
        yield f"time = {_value(proposal.time)}"
        each = " for each key" if by else ""
        yield f"# A step holds about {proposal.records_a_step:,.0f} records{each}."
        yield "# Alerts come when a step closes, so a shorter one tells a large change sooner."
    else:
        yield "# The records have no times to go by, so the step and the window are numbers of records."
    yield f"every = {_value(proposal.every)}"
    yield from ("# The rules describe this much of the past.", f"window = {_value(proposal.window)}")
    if proposal.lateness:
        yield "# Records are written up to this far out of order, so a step waits for them."
        yield f"lateness = {_value(proposal.lateness)}"


def _path(path: Path | str) -> str:
    """In a path, ${NAME} would be taken from the environment."""
    text = re.sub(r"\$\{\w+\}", r"$\g<0>", Path(path).as_posix())
    return _value(text)


def _value(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for one control character."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_value(key)} = {_value(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
