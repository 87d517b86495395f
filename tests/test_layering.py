"""Imports point one way."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

from nsss.primitives.cache import PACKAGE, SHARED_SOURCES

ROOT = Path(__file__).parent.parent

# From the bottom up. A part may import from itself and from the layers below its own.
LAYERS = [
    {"arrays", "errors", "kernel_names", "limits"},
    {"camera", "config", "cores", "extras", "parameters", "photo", "primitives"},
    {"exposures", "families"},
    {"autodiff", "optim", "files", "paths"},
    {"stages", "model", "capture"},
    {"cpu", "cuda", "normalisation", "poses", "sample", "team"},
    {"corrections", "devices", "start"},
    {"rendering"},
    {"channels"},
    {"evaluate"},
    {"train"},
    {"ranks"},
    {"runs"},
    {"export", "selftest", "viewer"},
    {"cli"},
]
LEVELS = {part: level for level, layer in enumerate(LAYERS) for part in layer}
SOURCES = {
    ".".join(["nsss", *path.relative_to(base).with_suffix("").parts]): path
    for base, folder in [(ROOT / "nsss", ""), (ROOT, "cli")]
    for path in (base / folder).rglob("*.py")
    if path != ROOT / "nsss" / "__init__.py"
}
MODULES = {source.removesuffix(".__init__"): source for source in SOURCES}


def imports_of(module):
    """The package's modules that one of them imports, anywhere in its text."""
    names, source = set(), MODULES[module]
    for node in ast.walk(ast.parse(SOURCES[source].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            home = resolve_name("." * node.level + (node.module or ""), source.rpartition(".")[0])
            members = [f"{home}.{alias.name}" for alias in node.names]
            names |= {member if member in MODULES else home for member in members}
    return names & set(MODULES)


def part_of(module):
    return module.split(".")[1]


def test_every_part_has_a_layer():
    assert set(map(part_of, MODULES)) <= set(LEVELS)


def test_no_part_imports_from_above_or_beside_it():
    upward = [
        f"{module} imports {other}"
        for module in MODULES
        for other in imports_of(module)
        if part_of(other) != part_of(module) and LEVELS[part_of(other)] >= LEVELS[part_of(module)]
    ]
    assert upward == []


@pytest.mark.parametrize("part", ["cpu", "cuda"])
def test_the_kernel_cache_is_named_after_every_source_of_a_kernel(part):
    """A change to a module that is left out would be served the old kernel."""
    reached, new = set(), {f"nsss.{part}.backend"}
    while new:
        reached |= new
        new = {other for module in new for other in imports_of(module)} - reached
    hashed = {path for pattern in [*SHARED_SOURCES, f"{part}/*"] for path in PACKAGE.glob(f"{pattern}.py")}
    assert {module for module in reached if SOURCES[MODULES[module]].resolve() not in hashed} == set()
