"""Scan files by name, list, glob, folder or URL, and split them into parts."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from polars_regerr.io.errors import reading
from polars_regerr.io.formats import SUFFIXES, Format, format_of, suffix_of
from polars_regerr.io.origins import made_from
from polars_regerr.io.paths import Partition, list_files, partition_of
from polars_regerr.io.streams import spool
from polars_regerr.io.text import require_same_columns, scan_text
from polars_regerr.io.values import Reading, typed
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
    files = list_files(paths, format)
    source = _open_local(files, format, options, text_hints)
    made_from(source.frame, files)
    return source


def _open_local(
    files: dict[str, Partition],
    format: Format | None,
    options: dict[str, Any],
    text_hints: dict[str, Any],
) -> Source:
    if format is None:
        formats = {format_of(file): file for file in files}
        if len(formats) > 1:
            raise ValueError(f"the files differ in format: {' and '.join(formats.values())}")
        (format,) = formats
    if format in TEXT_FORMATS:
        return Source(scan_text(files, format, **(text_hints | options)))
    if options:
        # Options such as n_rows or missing_columns concern all files together.
        check_choice("with options, the format", format, _SCANNERS)
        frame = _SCANNERS[format](
            list(files), **({"glob": False, "hive_partitioning": any(files.values())} | options)
        )
        return Source(frame, lambda: iter([Part(frame)]))
    return _open_columnar(files, format)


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


def _open_columnar(files: dict[str, Partition], format: Format) -> Source:
    is_stream = format != "parquet" and not all(map(_is_ipc_file, files))
    scanner = partial(_SCANNERS["parquet" if format == "parquet" else "ipc"], glob=False)
    frames, schemas = [], []
    for file in files:
        with reading(file):
            frames.append(
                _read_sequentially(file) if is_stream else scanner(file, hive_partitioning=False)
            )
            schemas.append(frames[-1].collect_schema())
    require_same_columns(list(files), schemas)
    keys = _partition_table(files).select(pl.exclude(schemas[0].names()))
    if keys.width:
        values = (
            [
                pl.lit(value, dtype).alias(key)
                for (key, dtype), value in zip(keys.schema.items(), row, strict=True)
            ]
            for row in keys.rows()
        )
        frames = [each.with_columns(row) for each, row in zip(frames, values, strict=True)]

    is_uniform = not is_stream and all(dict(schema) == dict(schemas[0]) for schema in schemas)
    # Polars would read every key=value of the whole path, over any stored column.
    agrees = all(partition_of(Path(file)) == partition for file, partition in files.items())
    if is_uniform and not keys.width:
        frame = scanner(list(files), hive_partitioning=False)
    elif is_uniform and agrees and keys.width == len(next(iter(files.values()))):
        frame = scanner(list(files), hive_partitioning=True, hive_schema=keys.schema)
    else:
        # One day's whole numbers may have been stored as integers, the next day's as floats.
        frames = [each.select(*schemas[0], *keys.columns) for each in frames]
        frame = pl.concat(frames, how="vertical_relaxed")
        frames = [each.cast(frame.collect_schema()) for each in frames]

    def parts() -> Iterator[Part]:
        for file, each in zip(files, frames, strict=True):
            if format != "parquet":
                yield Part(each, file)
                continue
            yield from (Part(each.slice(*span), file) for span in _row_group_spans(file))

    return Source(frame, None if is_stream else parts)


def _partition_table(files: dict[str, Partition]) -> pl.DataFrame:
    """A row per file. The values are typed as a CSV's labels are, so `007` stays `007`."""
    keys = list(next(iter(files.values())))
    text = pl.LazyFrame(list(files.values()) if keys else None, dict.fromkeys(keys, pl.String))
    return typed(text, keys, Reading(labels=keys), origin="the folder names").collect()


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


def _magic(file: str) -> bytes:
    with reading(file), open(file, "rb") as opened:
        return opened.read(6)


def _is_ipc_file(file: str) -> bool:
    return _magic(file) == b"ARROW1"


def _read_sequentially(file: str) -> pl.LazyFrame:
    """An IPC stream or Feather 1 file, whichever of the Arrow suffixes it has."""
    import pyarrow as pa
    import pyarrow.feather

    if _magic(file).startswith((b"FEA1", b"ARROW1")):
        return pl.DataFrame(pyarrow.feather.read_table(file)).lazy()
    with pa.OSFile(file) as opened:
        reader = pa.ipc.open_stream(opened)
        return spool(reader.schema, reader)
