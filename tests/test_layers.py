"""Imports run one way."""

import ast

import pytest
from reference import ROOT

LAYERS = [
    "naming",
    "spelling",
    "conditions",
    "options",
    "guard",
    "reductions",
    "metrics",
    "namespace",
    "io",
]
LAYERS += [
    "render",
    "state",
    "inference",
    "search",
    "evaluate",
    "request",
    "summary",
    "analyses",
    "cli",
]
PACKAGE = ROOT / "polars_regerr"
MODULES = [path for path in PACKAGE.rglob("*.py") if path.parent != PACKAGE or path.stem in LAYERS]


def imported(node):
    """The layers that code imports when it runs; names for a type checker don't count."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return set()
    if isinstance(node, ast.ImportFrom) and node.module.startswith("polars_regerr."):
        return {node.module.split(".")[1]}
    return set().union(*map(imported, ast.iter_child_nodes(node)))


@pytest.mark.parametrize(
    "path", sorted(MODULES), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_a_layer_imports_only_those_before_it(path):
    layer, tree = (
        path.relative_to(PACKAGE).parts[0].removesuffix(".py"),
        ast.parse(path.read_bytes()),
    )
    assert imported(tree) <= set(LAYERS[: LAYERS.index(layer) + 1])
    if layer not in ("render", "cli"):
        # Nothing that computes needs `render`; only the methods that show a result load it.
        at_the_top = (node for node in tree.body if isinstance(node, ast.ImportFrom))
        assert not any("render" in imported(node) for node in at_the_top)
