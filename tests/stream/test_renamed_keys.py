"""A stored checkpoint in which a key was renamed must not open without its rules or records."""

from pathlib import Path

import pytest

from streamefs import InputError, Monitor
from tests.stream.test_schema import edited

ROSTER, REGISTRY = "analyst.tracker.roster", "pipeline.registry"
IN_A_RULE = ("rules", "archive", "rules.0.id", "rules.0.status", "rules.0.rule.conditions")
PLACES = {
    "format1/keys": ["closed", "analyst.tracker", ROSTER, *(f"{ROSTER}.{each}" for each in IN_A_RULE)],
    "format1/patterns": ["analyst.novelty", "analyst.novelty.patterns"],
    "format2/keys": ["closed", "pipeline", REGISTRY, *(f"{REGISTRY}.{each}" for each in IN_A_RULE)],
}


@pytest.mark.parametrize("name", PLACES)
def test_a_renamed_key_is_refused_by_name(name):
    data = (Path(__file__).parent / f"{name}.checkpoint").read_bytes()
    for place in PLACES[name]:
        path = ["streams", 0, *(int(part) if part.isdigit() else part for part in place.split("."))]
        Monitor.from_bytes(edited(data, path, lambda node, key: node[key]))
        with pytest.raises(InputError, match=f"checkpoint is damaged.*{path[-1]}"):
            Monitor.from_bytes(edited(data, path, lambda node, key: node.update(other=node.pop(key))))
