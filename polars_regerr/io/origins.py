"""Remember which files a result was made from, so that it never replaces one of them."""

import json
import os
import re
import weakref
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote, urlparse

import polars as pl

_MORE_FILES = r", \.\.\. \d+ other sources?$"


class Origin(NamedTuple):
    """Where some rows came from."""

    files: frozenset[str] = frozenset()
    """The absolute paths of the local files that are known."""
    is_whole: bool = True
    """False if there are more files than those."""
    columns: frozenset[str] = frozenset()
    """Where the files may be unknown, any file with all of these columns may be one."""
    label: str = "A table in memory"
    """What to call it if it has no local file."""

    @property
    def name(self) -> str:
        """What to call it on a page."""
        files = sorted(self.files)
        names = [os.path.basename(file) for file in files] + ["other files"] * (not self.is_whole)
        if len(files) > 2 and self.is_whole:
            folder = os.path.basename(os.path.commonpath(files)) or os.sep
            return f"{len(files):,} files in {folder}"
        return " and ".join(names) or self.label


# By id, since a DataFrame takes no attributes of ours and has no hash.
_ORIGINS: dict[int, Origin] = {}


def made_from[T](result: T, origin: Origin) -> T:
    """Note that `result` comes from `origin`, for as long as it lives."""
    _ORIGINS[id(result)] = origin
    weakref.finalize(result, _ORIGINS.pop, id(result), None)
    return result


def origin_of(table: object) -> Origin:
    """The origin of a result, or the files that the text of a query's plan names."""
    if isinstance(own := getattr(table, "origin", None), Origin):
        return own
    if id(table) in _ORIGINS or not isinstance(table, pl.LazyFrame):
        return _ORIGINS.get(id(table), Origin())
    plan = table.explain(optimized=False)
    ours = [
        file for text in re.findall(r'INFO: files (\[".*"\])', plan) for file in json.loads(text)
    ]
    files, is_whole = set(ours), True
    for scan in re.findall(r" SCAN \[(.+)\]$", plan, re.MULTILINE):
        listed = re.sub(_MORE_FILES, "", scan)
        paths = filter(None, map(local_path, [listed, *listed.split(", ")]))
        named = set(filter(os.path.isfile, paths)) - set(ours)
        files, is_whole = files | named, is_whole and (listed == scan or not named)
    return Origin(frozenset(files), is_whole)


def in_a_plan(files: Iterable[str]) -> str:
    """The text by which a source of ours names its files in a plan."""
    return f"files {json.dumps(list(files))}"


def local_path(path: str | os.PathLike[str]) -> str | None:
    """The absolute path of a file's name or ``file://`` URL; None for any other URL."""
    name = os.fspath(path)
    if name.startswith("file://"):
        name = unquote(urlparse(name).path)
    return None if "://" in name else os.path.abspath(os.path.expanduser(name))
