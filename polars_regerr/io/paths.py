"""The files that names, folders and globs stand for, and their hive partitions."""

import glob
import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from polars_regerr.io.formats import SUFFIXES, Format, suffix_of

Partition = dict[str, str | None]


def list_files(paths: Sequence[str], format: Format | None = None) -> dict[str, Partition]:
    """Each file's absolute path, in a fixed order, with its ``key=value`` folders.

    Only folders below the one that was named count, and only if all files have the same keys.
    """
    files: dict[str, Partition] = {}
    for path in paths:
        root, found = _expand(os.path.abspath(os.path.expanduser(path)), format)
        for file in sorted(found):
            if file in files:
                raise ValueError(f"{file} is named twice, and its rows would count twice")
            files[file] = partition_of(Path(file).relative_to(root))
    if len({tuple(partition) for partition in files.values()}) > 1:
        return {file: {} for file in files}
    return files


def partition_of(file: Path) -> Partition:
    """The keys and values in the folders of a path."""
    pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
    return {
        key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def _expand(path: str, format: Format | None) -> tuple[Path, list[str]]:
    """The folder that `path` is sure of, and the files that it matches."""
    root = Path(path)
    if root.is_dir():
        files = [str(file) for file in root.rglob("*") if _is_data(file, root, format)]
    elif root.exists():
        # A file's own name wins over reading its brackets as a pattern.
        root, files = root.parent, [path]
    else:
        root = Path(*takewhile(lambda part: glob.escape(part) == part, root.parts))
        files = [file for file in glob.glob(path, recursive=True) if os.path.isfile(file)]
    if not files:
        raise FileNotFoundError(f"no data file found at {path}")
    return root, files


def _is_data(file: Path, root: Path, format: Format | None) -> bool:
    # Writers leave markers and scratch folders, such as _SUCCESS, beside the data.
    parts = file.relative_to(root).parts
    if not file.is_file() or any(part[0] in "._" and "=" not in part for part in parts):
        return False
    # A file without a suffix may well be data: better to ask its format than to skip it.
    suffix = suffix_of(file)
    return not suffix or (suffix in SUFFIXES and format in (None, SUFFIXES[suffix]))
