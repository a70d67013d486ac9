"""Imports run one way."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = (
    "errors alerting amending arrays atomic strict_json data settings kernels features fuzzy metrics stats "
    "rules tuning search miners explanation database "
    "stream reports api demo service cli"
)
PUBLIC = {
    "streamefs",
    "streamefs.errors",
    "streamefs.service",
    "streamefs.data.files",
    "streamefs.database.drivers",
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)


def test_each_layer_imports_only_those_below_it():
    layers, wrong = LAYERS.split(), []
    for path in (ROOT / "streamefs").glob("*/**/*.py"):
        allowed = layers[: layers.index(path.relative_to(ROOT).parts[1]) + 1]
        for module, name in imports(path):
            package, layer, *_ = f"{module}.{name}".split(".")
            # What the package itself exports is the API.
            layer = layer if layer in layers else "api"
            if package == "streamefs_connectors" or (package == "streamefs" and layer not in allowed):
                wrong.append(f"{path.relative_to(ROOT)} imports {module}.{name}")
    assert wrong == []


def test_connectors_use_the_public_api_only():
    used = {module for path in (ROOT / "connectors").rglob("*.py") for module, _ in imports(path)}
    assert {module for module in used if module.split(".")[0] == "streamefs"} <= PUBLIC
