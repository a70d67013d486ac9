"""The stored form of a checkpoint, against the live classes and against changes to a file."""

import dataclasses
import json
import zipfile
from io import BytesIO

import pytest

from streamefs import InputError, Monitor
from streamefs.stream.checkpoint import schema
from tests.stream.shapes import FILE, shapes
from tests.stream.test_checkpoint import rewritten
from tests.streams import labelled, monitor, orders


def test_the_live_classes_fit_the_stored_schema():
    assert shapes() == json.loads(FILE.read_text())


def test_a_live_field_that_is_renamed_keeps_its_stored_name(monkeypatch):
    span = dataclasses.make_dataclass("Span", [("length", int), ("unit", str)])
    stored = {"Span": json.loads(FILE.read_text())["Span"]}
    assert shapes(span) != stored
    schema.stored_fields.cache_clear()
    monkeypatch.setitem(schema.STORED_AS, ("Span", "length"), "size")
    assert shapes(span) == stored
    assert schema.restored(span, {"size": 3, "unit": "s"}) == span(3, "s")


def test_a_setting_that_a_checkpoint_lacks_has_its_default(saved):
    older = edited(saved, ("settings", "search_every"), lambda node, name: node.pop(name))
    assert Monitor.from_bytes(older).settings == Monitor.from_bytes(saved).settings


@pytest.fixture(scope="module")
def saved():
    watcher = monitor()
    watcher.update_many(labelled(orders(4), ("load >= 60", 0.5)))
    return watcher.to_bytes()


def edited(data, path, change):
    state = node = json.loads(zipfile.ZipFile(BytesIO(data)).read("state.json"))
    for name in path[:-1]:
        node = node[name]
    change(node, path[-1])
    return rewritten(data, "state.json", lambda _: json.dumps(state))


REGISTRY = ("streams", 0, "pipeline", "registries", 0)


@pytest.mark.parametrize(
    "path",
    [
        ("shift",),
        ("encoder", "aware"),
        ("streams", 0, "progress", "blindness"),
        (*REGISTRY, "rules"),
        (*REGISTRY, "rules", 0, "status"),
        (*REGISTRY, "rules", 0, "rule", "conditions", 0, "negated"),
    ],
    ids=lambda path: path[-1],
)
def test_a_field_that_is_renamed_missing_or_added_is_refused_by_name(saved, path):
    name = path[-1]
    for change, message in (
        (lambda node, name: node.update(other=node.pop(name)), f"{name} is missing, and .*other is unknown"),
        (lambda node, name: node.pop(name), f"{name} is missing"),
        (lambda node, name: node.update(other=node[name]), "other is unknown"),
    ):
        with pytest.raises(InputError, match=message):
            Monitor.from_bytes(edited(saved, path, change))
