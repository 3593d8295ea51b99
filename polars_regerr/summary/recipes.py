"""What a computed key or input computes, in a form that other releases of Polars can compare."""

import io
import json
import os
import re
from hashlib import sha256
from typing import Any, TypedDict

import polars as pl

_IPC_STREAM = b"\xff\xff\xff\xff"
_CUT_BY_DATA = r'"(QCut|\w*Quantiles?|Ranks|Median|Mean|Std)"'


class Recipe(TypedDict):
    """An expression's tree with all of its arguments, which its text leaves out."""

    tree: Any
    cut_from: str | None
    """For a key whose edges come from the data, a mark that no other summary has."""


def recipe_of(expression: pl.Expr, *, is_key: bool) -> Recipe:
    """The recipe of an expression, without its aliases."""
    text = expression.meta.undo_aliases().meta.serialize(format="json")
    is_cut = is_key and re.search(_CUT_BY_DATA, text)
    return {"tree": _plain(json.loads(text)), "cut_from": os.urandom(8).hex() if is_cut else None}


def same_tree(ours: Any, theirs: Any) -> bool:
    """Whether two trees agree, apart from options that only one release of Polars has."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        # Options are in lower case; operations start with a capital, and must be in both.
        shared = ours.keys() & theirs.keys()
        only_options = all(key[:1].islower() for key in ours.keys() ^ theirs.keys())
        return only_options and all(same_tree(ours[key], theirs[key]) for key in shared)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(same_tree, ours, theirs, strict=True))
    return bool(ours == theirs)


def _plain(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _plain(value) for key, value in node.items()}
    if not isinstance(node, list):
        return node
    if len(node) < 16 or not all(type(item) is int and 0 <= item < 256 for item in node):
        return [_plain(item) for item in node]
    # Bytes: a list of values, whose encoding may change, or a pickled function.
    content = bytes(node)
    if content.startswith(_IPC_STREAM):
        content = repr(pl.read_ipc_stream(io.BytesIO(content)).rows()).encode()
    return sha256(content).hexdigest()
