"""Imports run one way, and no folder reaches into another."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

import pytest
from reference import ROOT

PACKAGE = ROOT / "polars_regerr"
LAYERS = [
    *("naming", "spelling", "options", "guard", "reductions", "metrics", "namespace", "io"),
    *("state", "inference", "search", "render", "evaluate", "request", "summary", "analyses"),
    *("__init__", "cli", "__main__"),
]
# Of a named tuple, these are public.
TUPLE_MEMBERS = {"_replace", "_asdict", "_fields"}
TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in sorted(PACKAGE.rglob("*.py"))
}


def layer(module):
    return module.partition(".")[0]


def imported(tree):
    """The package's modules that a tree imports: anywhere, even for a type checker alone."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    found = set()
    for top, *parts in (name.split(".") for name in names):
        if top == PACKAGE.name:
            nearest = (".".join(parts[:size]) for size in range(len(parts), -1, -1))
            modules = (each for name in nearest for each in (name, f"{name}.__init__".lstrip(".")))
            found.add(next(module for module in modules if module in TREES))
    return found


def defined(node):
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.Assign | ast.AnnAssign):
        parts = (p for t in getattr(node, "targets", None) or [node.target] for p in ast.walk(t))
        stored = (p for p in parts if isinstance(getattr(p, "ctx", None), ast.Store))
        return [getattr(part, "id", None) or getattr(part, "attr", "") for part in stored]
    return []


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in TUPLE_MEMBERS


def test_every_kind_of_import_is_seen():
    code = """
if TYPE_CHECKING:
    from polars_regerr.analyses.report import Report
def f():
    import polars_regerr.cli
    from polars_regerr.render import charts
"""
    assert imported(ast.parse(code)) == {"analyses.report", "cli.__init__", "render.charts"}


def test_no_files_import_each_other_in_a_circle():
    graph = {module: imported(tree) for module, tree in TREES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(TREES)


@pytest.mark.parametrize("module", TREES)
def test_a_layer_imports_only_those_before_it(module):
    allowed = LAYERS[: LAYERS.index(layer(module)) + 1]
    if layer(module) == "render":
        allowed = ["naming", "options", "render"]
    assert set(map(layer, imported(TREES[module]))) <= set(allowed)


@pytest.mark.parametrize("name", LAYERS)
def test_a_folder_uses_no_private_member_of_another_or_of_a_library(name):
    nodes = [node for module in TREES if layer(module) == name for node in ast.walk(TREES[module])]
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    used |= {node.name for node in nodes if isinstance(node, ast.alias)}
    by_name = (
        n
        for n in nodes
        if isinstance(n, ast.Call) and ast.unparse(n.func) in ("getattr", "hasattr")
    )
    used |= {str(getattr(call.args[1], "value", "")) for call in by_name}
    own = {each for node in nodes for each in defined(node)}
    assert set(filter(is_private, used)) <= own


def test_a_name_stands_for_one_thing():
    names = Counter(name for tree in TREES.values() for node in tree.body for name in defined(node))
    twice = [name for name, count in names.items() if count > 1 and len(name) > 1]
    assert [name for name in twice if not name.startswith("_")] == []
