"""File formats by suffix."""

from pathlib import PurePosixPath
from typing import Literal

from polars_regerr.spelling import option

Format = Literal["parquet", "ipc", "ipc_stream", "csv", "ndjson", "json", "excel"]

SUFFIXES: dict[str, Format] = {
    ".parquet": "parquet",
    ".parq": "parquet",
    ".pq": "parquet",
    ".arrow": "ipc",
    ".ipc": "ipc",
    ".feather": "ipc",
    ".arrows": "ipc_stream",
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".ndjson": "ndjson",
    ".jsonl": "ndjson",
    ".json": "json",
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
}
TEXT_FORMATS = ("csv", "ndjson", "json", "excel")
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


def suffix_of(path: object) -> str:
    """The lower-case suffix that tells a file's format, before any compression's."""
    name = PurePosixPath(str(path).lower())
    return (name.with_suffix("") if name.suffix in COMPRESSIONS else name).suffix


def format_of(path: object) -> Format:
    """The format that a file's name stands for."""
    if (suffix := suffix_of(path)) not in SUFFIXES:
        known = ", ".join(SUFFIXES)
        raise ValueError(
            f"cannot tell the format of {path} from its suffix; use one of {known}, or "
            f"pass {option('format')}"
        )
    return SUFFIXES[suffix]
