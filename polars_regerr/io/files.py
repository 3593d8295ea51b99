"""Scan files by name, list, glob, folder or URL, and split them into parts."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from polars_regerr.io.errors import reading
from polars_regerr.io.formats import SUFFIXES, Format, format_of, suffix_of
from polars_regerr.io.streams import spool
from polars_regerr.io.text import require_same_columns, scan_text
from polars_regerr.options import check_choice

ROWS_PER_PART = 2_000_000
TEXT_FORMATS = ("csv", "ndjson", "json")

_SCANNERS: dict[str, Callable[..., pl.LazyFrame]] = {
    "parquet": pl.scan_parquet,
    "ipc": pl.scan_ipc,
    "csv": pl.scan_csv,
    "ndjson": pl.scan_ndjson,
}


class Part(NamedTuple):
    """Some rows of a source, as a plan that another process can run."""

    frame: pl.LazyFrame
    file: str | None = None


class Source(NamedTuple):
    """All rows, and a way to split them."""

    frame: pl.LazyFrame
    parts: Callable[[], Iterator[Part]] | None = None
    """None where the rows are at hand only in this process."""
    on_progress: Callable[[int, int], None] | None = None
    """Hears how much of the work is done, and how much there is."""


def open_files(
    paths: Sequence[str], format: Format | None, options: dict[str, Any], text_hints: dict[str, Any]
) -> Source:
    """Open paths as one table. `text_hints` are options that only text formats need."""
    if format is not None:
        check_choice("format", format, dict.fromkeys(SUFFIXES.values()))
    if any("://" in path for path in paths):
        return _open_urls(paths, format, options)
    files = [file for path in paths for file in list_files(path)]
    if format is None:
        formats = {format_of(file): file for file in files}
        if len(formats) > 1:
            raise ValueError(f"the files differ in format: {' and '.join(formats.values())}")
        (format,) = formats
    if format in TEXT_FORMATS:
        return Source(scan_text(files, format, **(text_hints | options)))
    if format == "ipc_stream" or (format == "ipc" and not all(map(_is_ipc_file, files))):
        return Source(pl.concat(map(_read_sequentially, files), how="vertical_relaxed"))
    is_hive = not all(map(os.path.isfile, paths)) and _share_hive_keys(files)
    settings = {"glob": False, "hive_partitioning": is_hive} | options
    return _open_columnar(files, format, settings, as_given=bool(options))


def list_files(path: str) -> list[str]:
    """The files that a name, folder or glob stands for, in a fixed order."""
    path = os.path.abspath(os.path.expanduser(path))
    if os.path.isdir(path):
        inside = (file.relative_to(path) for file in Path(path).rglob("*") if file.is_file())
        # Writers leave markers and scratch folders, such as _SUCCESS, beside the data.
        shown = (f for f in inside if not any(p[0] in "._" and "=" not in p for p in f.parts))
        files = [os.path.join(path, file) for file in shown if suffix_of(file) in SUFFIXES]
    elif os.path.exists(path):
        # A file's own name wins over reading its brackets as a pattern.
        files = [path]
    else:
        files = [file for file in glob.glob(path, recursive=True) if os.path.isfile(file)]
    if not files:
        raise FileNotFoundError(f"no data file found at {path}")
    return sorted(files)


def _open_urls(urls: Sequence[str], format: Format | None, options: dict[str, Any]) -> Source:
    if format is None:
        name = urls[0].partition("?")[0]
        format = format_of(name) if suffix_of(name) in SUFFIXES else "parquet"
    check_choice("the format of a URL", format, _SCANNERS)
    scanner = partial(_SCANNERS[format], **options)
    frame = scanner(urls[0] if len(urls) == 1 else list(urls))

    def parts() -> Iterator[Part]:
        rows = frame.select(pl.len()).collect().item() if format not in TEXT_FORMATS else 0
        if rows <= ROWS_PER_PART:
            return iter([Part(frame, ", ".join(urls))])
        starts = range(0, rows, ROWS_PER_PART)
        return (Part(frame.slice(start, ROWS_PER_PART), ", ".join(urls)) for start in starts)

    return Source(frame, parts)


def _open_columnar(
    files: list[str], format: Format, settings: dict[str, Any], *, as_given: bool
) -> Source:
    scanner = partial(_SCANNERS[format], **settings)
    frame = scanner(files)
    if as_given:
        # Options such as n_rows or missing_columns concern all files together.
        return Source(frame, lambda: iter([Part(frame)]))
    schemas = []
    for file in files:
        with reading(file):
            schemas.append(scanner(file, hive_partitioning=False).collect_schema())
    require_same_columns(files, schemas)
    schema = frame.collect_schema()
    if settings["hive_partitioning"]:
        scanner = partial(scanner, hive_schema={key: schema[key] for key in _hive_keys(files[0])})
    frames = [scanner(file) for file in files]
    if any(dict(other) != dict(schemas[0]) for other in schemas):
        # One day's whole numbers may have been stored as integers, the next day's as floats.
        frames = [each.select(schema.names()) for each in frames]
        frame = pl.concat(frames, how="vertical_relaxed")
        frames = [each.cast(frame.collect_schema()) for each in frames]

    def parts() -> Iterator[Part]:
        for file, each in zip(files, frames, strict=True):
            if format != "parquet":
                yield Part(each, file)
                continue
            yield from (Part(each.slice(*span), file) for span in _row_group_spans(file))

    return Source(frame, parts)


def _row_group_spans(file: str) -> list[tuple[int, int]]:
    """The start and length of runs of whole row groups."""
    import pyarrow.parquet as pq

    with reading(file):
        metadata = pq.read_metadata(file)
    spans = [(0, 0)]
    for index in range(metadata.num_row_groups):
        (start, length), rows = spans[-1], metadata.row_group(index).num_rows
        if length and length + rows > ROWS_PER_PART:
            spans.append((start + length, rows))
        else:
            spans[-1] = (start, length + rows)
    return spans


def _hive_keys(file: str) -> tuple[str, ...]:
    return tuple(part.partition("=")[0] for part in Path(file).parent.parts if "=" in part)


def _share_hive_keys(files: Sequence[str]) -> bool:
    keys = set(map(_hive_keys, files))
    return len(keys) == 1 and keys != {()}


def _magic(file: str) -> bytes:
    with reading(file), open(file, "rb") as opened:
        return opened.read(6)


def _is_ipc_file(file: str) -> bool:
    return _magic(file) == b"ARROW1"


def _read_sequentially(file: str) -> pl.LazyFrame:
    """An IPC stream or Feather 1 file, whichever of the Arrow suffixes it has."""
    import pyarrow as pa
    import pyarrow.feather

    with reading(file):
        if _magic(file).startswith((b"FEA1", b"ARROW1")):
            return pl.DataFrame(pyarrow.feather.read_table(file)).lazy()
        with pa.OSFile(file) as opened:
            reader = pa.ipc.open_stream(opened)
            return spool(reader.schema, reader)
