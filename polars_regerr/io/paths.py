"""The files that names, folders and globs stand for, and their hive partitions."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

Partition = dict[str, str | None]


# What writers keep beside the data. Any name that starts with a dot is theirs too.
_WRITERS_OWN = (
    r"\..*|~\$.*|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini|.*_\$folder\$"
    r"|_SUCCESS.*|_(committed|started)_\w+|_(temporary|tmp|logs|(common_|spark_)?metadata|manifest)"
    r"|_delta_log|_change_data"
)
_HOLDS_NO_ROWS = "crc md rst log yaml yml toml html pdf png jpg svg py ipynb sql sh lock md5 sha256"


def list_files(paths: Sequence[str]) -> dict[str, Partition]:
    """Each data file once, by absolute path and in order, with its ``key=value`` folders.

    Only folders below the one that all paths share count, and only if all files have the same keys.
    """
    roots = []
    files: dict[Path, str] = {}
    is_table = delta_table(paths) is not None
    for path in paths:
        root, found = _expand(os.path.expanduser(path), is_table)
        roots.append(root)
        for file, identity in _once_each(found).items():
            if identity in files:
                raise ValueError(f"{file} is named twice, and its rows would count twice")
            files[identity] = file
    try:
        shared = os.path.commonpath(roots)
    except ValueError:
        return {file: {} for file in files.values()}  # They are on different drives.
    partitions = {file: partition_of(Path(file).relative_to(shared)) for file in files.values()}
    if len({tuple(partition) for partition in partitions.values()}) > 1:
        return {file: {} for file in partitions}
    return partitions


def delta_table(paths: Sequence[str]) -> str | None:
    """The folder of the Delta table that `paths` name, if they name one."""
    folder = os.path.abspath(os.path.expanduser(paths[0]))
    return folder if len(paths) == 1 and os.path.isdir(os.path.join(folder, "_delta_log")) else None


def partition_of(file: Path) -> Partition:
    """The keys and values in the folders of a path."""
    pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
    return {
        key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def _expand(path: str, is_table: bool) -> tuple[Path, list[Path]]:
    """The folder that `path` is sure of, and the data files that it means."""
    # A file's own name wins over reading its brackets as a pattern.
    if os.path.exists(path) and not os.path.isdir(path):
        file = Path(os.path.abspath(path))
        return file.parent, [file]
    if os.path.isdir(path):
        root, matches = Path(path), [path]
    else:
        root = Path(*takewhile(lambda part: glob.escape(part) == part, Path(path).parts))
        matches = glob.glob(path, recursive=True)
    root = Path(os.path.abspath(root))
    found = (file for match in matches for file in _walk(Path(os.path.abspath(match)), root, ()))
    # Documents are left out, unless the pattern asks for them.
    skipped = {f".{suffix}" for suffix in _HOLDS_NO_ROWS.split()} - {Path(path).suffix.lower()}
    files = sorted({file for file in found if file.suffix.lower() not in skipped}, key=str)
    if not files:
        raise FileNotFoundError(f"no data file found at {path}")
    if not is_table:
        for folder in sorted({folder for file in files for folder in file.parents}):
            _refuse_table(folder)
        for file in files:
            if any(part[0] == "_" and "=" not in part for part in file.relative_to(root).parts):
                raise ValueError(
                    f"{file} may hold data, but other tools skip a name that starts with _; "
                    "rename or move it, or pick the files with a pattern"
                )
    return root, files


def _walk(path: Path, root: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """The files at `path` other than writers' own, through links but not round their loops."""
    if any(re.fullmatch(_WRITERS_OWN, part) for part in path.relative_to(root).parts):
        return
    if path.is_dir():
        if (real := path.resolve()) not in above:
            for child in path.iterdir():
                yield from _walk(child, root, (*above, real))
    elif not path.exists():
        raise FileNotFoundError(f"{path} is a link to nothing")
    else:
        yield path


def _once_each(files: list[Path]) -> dict[str, Path]:
    """Each file with what it really is. Of a file and a link to it, the file stays."""
    real = {file: file.resolve() for file in files}
    kept = {real[file]: file for file in sorted(files, key=lambda file: real[file] == file)}
    return {str(file): real[file] for file in files if kept[real[file]] == file}


def _refuse_table(folder: Path) -> None:
    """The folder of a table also holds the files of deleted rows."""
    if (folder / "_delta_log").is_dir():
        raise ValueError(
            f"{folder} is a Delta table, whose files may hold deleted rows; name that folder alone"
        )
    if any((folder / "metadata").glob("*.metadata.json")):
        raise ValueError(
            f"{folder} is an Iceberg table, whose files may hold deleted rows; in Python, pass "
            "pl.scan_iceberg(...) of it"
        )
    if (folder / ".hoodie").is_dir():
        raise ValueError(
            f"{folder} is a Hudi table, whose files may hold deleted rows; export its current rows"
        )
