"""Imports point one way, and the commands that only read stay light."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent
PACKAGE = CHECKOUT / "src" / "threadtap"
LAYERS = [
    {"errors", "log", "progress"},
    {"folders", "text"},
    {"wire"},
    {"translate", "providers", "store", "formats", "transforms", "codex", "prices"},
    {"analysis"},
    {"ledger", "redaction"},
    {"sources", "importing", "brake"},
    {"viewer", "api"},
    {"proxy", "export"},
    {"lab", "always_on", "addons"},
    {"replay", "live", "doctor"},
    {"cli"},
]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (f"{getattr(node, 'module', '')}.{alias.name}".strip(".") for alias in node.names)
            yield from (name.split(".")[1] for name in names if name.startswith("threadtap."))


@pytest.mark.parametrize("part", sorted(set().union(*LAYERS)))
def test_a_part_imports_only_from_the_layers_below(part):
    below = set().union(*LAYERS[: next(index for index, layer in enumerate(LAYERS) if part in layer)])
    files = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    assert files
    assert {(path.name, name) for path in files for name in imported_parts(path) if name not in {part, *below}} == set()


def test_the_architecture_page_has_the_same_layers():
    page = (CHECKOUT / "docs" / "architecture.md").read_text(encoding="utf-8")
    documented = {(int(layer), part) for layer, part in re.findall(r"^\| (\d+) \| `(\w+)", page, re.M)}
    assert documented == {(number, part) for number, layer in enumerate(LAYERS, 1) for part in layer}


def test_every_part_has_a_layer():
    assert {path.stem for path in PACKAGE.iterdir() if path.stem[0] != "_"} - {"py"} == set().union(*LAYERS)


@pytest.mark.parametrize("command", ["ls", "tree", "classify", "token", "show", "export"])
def test_reading_does_not_import_mitmproxy(command):
    words = [sys.executable, "-X", "importtime", "-m", "threadtap", command, CHECKOUT / "captures" / "query1.txt"]
    assert "mitmproxy" not in subprocess.run(words, capture_output=True, text=True, check=True).stderr


def module_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def imported_modules(path, modules):
    """Also those under TYPE_CHECKING and inside functions."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else node.module for name in names)


def test_no_modules_import_each_other_in_a_circle():
    modules = {module_of(path): path for path in PACKAGE.rglob("*.py")}
    imports = {name: set(imported_modules(path, modules)) for name, path in modules.items()}
    assert "threadtap.proxy.routing.router" in imports["threadtap.proxy.pipeline"]  # under TYPE_CHECKING
    graphlib.TopologicalSorter(imports).prepare()  # raises an error that names the circle
