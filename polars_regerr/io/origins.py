"""Remember which files a result was made from, so that it never replaces one of them."""

import os
import weakref
from collections.abc import Iterable, Iterator
from typing import TypeVar
from urllib.parse import unquote, urlparse

import polars as pl

T = TypeVar("T")

# By id, since a DataFrame takes no attributes of ours and has no hash.
_ORIGINS: dict[int, frozenset[str]] = {}


def made_from(result: T, files: Iterable[str]) -> T:
    """Note that `result` comes from `files`, for as long as it lives."""
    if found := frozenset(files):
        _ORIGINS[id(result)] = found
        weakref.finalize(result, _ORIGINS.pop, id(result), None)
    return result


def origins_of(result: object) -> frozenset[str]:
    """The absolute paths of the local files behind a result or a query."""
    if isinstance(own := getattr(result, "_origins", None), frozenset):
        return own
    if id(result) in _ORIGINS or not isinstance(result, pl.LazyFrame):
        return _ORIGINS.get(id(result), frozenset())
    return frozenset(filter(None, map(local_path, _scanned_paths(result))))


def local_path(path: str | os.PathLike[str]) -> str | None:
    """The absolute path of a file's name or ``file://`` URL; None for any other URL."""
    name = os.fspath(path)
    if name.startswith("file://"):
        name = unquote(urlparse(name).path)
    return None if "://" in name else os.path.abspath(os.path.expanduser(name))


def refuse_to_replace(path: str | os.PathLike[str], origins: Iterable[str]) -> None:
    """Raise if `path` is one of `origins`, under whatever name."""
    target = local_path(path)
    if target and os.path.exists(target):
        for file in origins:
            if os.path.exists(file) and os.path.samefile(file, target):
                raise ValueError(
                    f"writing {path} would overwrite {file}, which the result was made from; "
                    "choose another name"
                )


def _scanned_paths(frame: pl.LazyFrame) -> Iterator[str]:
    # `explain` names only the first file of a scan. This is the walk that Polars' engines use.
    frame.collect_schema()  # The walk would otherwise fetch remote metadata, holding the GIL.
    plan = frame._ldf.visit()
    nodes = [plan.get_node()]
    while nodes:
        plan.set_node(nodes.pop())
        if inputs := plan.get_inputs():
            nodes += inputs
            continue
        try:
            node = plan.view_current_node()
        except NotImplementedError:
            continue  # A scan of an open file or of bytes has no path.
        yield from map(str, getattr(node, "paths", ()))
        if type(node).__name__ == "PythonScan":
            yield from origins_of(getattr(node.options[0], "io_source", None))
