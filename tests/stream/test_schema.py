"""The stored form of a checkpoint, against the live classes and against changes to a file."""

import dataclasses
import json
import types
import typing
import zipfile
from io import BytesIO

import numpy as np
import pytest

from streamefs import InputError, Monitor
from streamefs.data.table import Table
from streamefs.stream.checkpoint import Saved, schema
from tests.stream.test_checkpoint import rewritten
from tests.streams import labelled, monitor, orders


def shape(kind):
    """A type as JSON sees it: classes by their fields, and sets and tuples of any length as lists."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind in (Table, schema.Table):
        return "table"
    if kind is schema.Array or np.ndarray in (kind, origin, getattr(origin, "__value__", None)):
        return "array"
    if kind is schema.Settings:
        return shape(dict[str, typing.Any])
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return {field.name: shape(hints[field.name]) for field in dataclasses.fields(kind)}
    if origin is set or (origin is tuple and arguments[-1] is ...):
        return shape(list[arguments[0]])
    origin = typing.Union if origin is types.UnionType else origin
    return {f"{origin}[{k}]": shape(each) for k, each in enumerate(arguments)} if origin else str(kind)


def differences(live, stored, path="state"):
    if not (isinstance(live, dict) and isinstance(stored, dict)):
        return [] if live == stored else [f"{path}: live {str(live)[:60]}, stored {str(stored)[:60]}"]
    return [
        d for name in live | stored for d in differences(live.get(name), stored.get(name), f"{path}.{name}")
    ]


def test_the_schema_has_exactly_the_fields_of_the_live_classes():
    assert differences(shape(Saved), shape(schema.State)) == []
    assert {field.name for field in dataclasses.fields(schema.Settings)} == set(monitor().settings)


def test_a_live_class_that_drifts_is_noticed():
    drifted = dataclasses.make_dataclass("Span", [("size", float), ("step", int)])
    found = differences(shape(drifted), shape(schema.Span))
    assert [line.partition(":")[0] for line in found] == ["state.size", "state.step", "state.unit"]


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


REGISTRY = ("streams", 0, "pipeline", "registry")


@pytest.mark.parametrize(
    "path",
    [
        ("shift",),
        ("settings", "mute"),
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
