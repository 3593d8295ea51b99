"""Scan files by name, list, glob, folder or URL, and split them into parts."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args
from urllib.parse import urlparse

import polars as pl

from polars_regerr.io.changes import require_unchanged, stamps_of
from polars_regerr.io.errors import reading, require_same_columns
from polars_regerr.io.formats import SUFFIXES, TEXT_FORMATS, Format, format_of, suffix_of
from polars_regerr.io.kinds import of_one_kind
from polars_regerr.io.origins import Origin, local_path
from polars_regerr.io.paths import Partition, delta_table, list_files, partition_of
from polars_regerr.io.source import ROWS_PER_PART, ColumnUses, Part, Source
from polars_regerr.io.spool import spool_arrow
from polars_regerr.io.text.read import TextOptions, partition_table, scan_text, with_partition
from polars_regerr.naming import PRIVATE
from polars_regerr.options import check_choice, needs_extra

_SCANNERS: dict[str, Callable[..., pl.LazyFrame]] = {
    "parquet": pl.scan_parquet,
    "ipc": pl.scan_ipc,
    "csv": pl.scan_csv,
    "ndjson": pl.scan_ndjson,
}
_PATH = f"{PRIVATE}path"


def open_files(paths: Sequence[str], options: Mapping[str, Any], uses: ColumnUses) -> Source:
    """Open paths as one table."""
    options = dict(options)
    if (format := options.pop("format", None)) is not None:
        check_choice("format", format, get_args(Format))
    if any("://" in path for path in paths):
        return _open_urls(paths, format, options)
    files = list_files(paths)
    origin = Origin(frozenset(files))
    # These say how to read text, which the other file of a pair may not be.
    columnar = {name: value for name, value in options.items() if name not in TextOptions._fields}
    if table := delta_table(paths):
        with needs_extra("delta", "a Delta table"):
            import deltalake  # noqa: F401
        frame = pl.scan_delta(table, **columnar)
        return Source(frame, lambda: iter([Part(frame)]), origin)
    if format is None:
        formats = {format_of(file): file for file in files}
        if len(formats) > 1:
            raise ValueError(
                f"the files differ in format: {' and '.join(formats.values())}; pick some with a "
                "pattern"
            )
        (format,) = formats
    stamps = stamps_of(files)
    if format in TEXT_FORMATS:
        for name in columnar:
            check_choice("an option for text files", name, TextOptions._fields)
        rows = scan_text(files, format, uses, TextOptions(**options))
        require_unchanged(stamps)
        return Source(rows, origin=origin)
    keys = partition_table(files, uses, options.get("date_format"))
    if columnar:
        source = _with_options(files, keys, format, columnar)
    else:
        source = _open_columnar(files, keys, format, uses)
    return source._replace(origin=origin, stamps=stamps)


def _open_urls(urls: Sequence[str], format: Format | None, options: dict[str, Any]) -> Source:
    if format is None:
        name = urls[0].partition("?")[0]
        format = format_of(name) if suffix_of(name) in SUFFIXES else "parquet"
    check_choice("the format of a URL", format, _SCANNERS)
    scanner = partial(_SCANNERS[format], **options)
    frame = scanner(urls[0] if len(urls) == 1 else list(urls))

    def parts() -> Iterator[Part]:
        if len(urls) > 1 and options.keys() <= {"storage_options", "credential_provider"}:
            # A slice of them all would ask for every file's footer again.
            return (Part(scanner(url), url) for url in urls)
        name = ", ".join(urls)
        return iter([Part(frame, name)]) if format in TEXT_FORMATS else _in_slices(frame, name)

    # Only the last part makes a name: a URL can hold a password or a token.
    label = urlparse(urls[0]).path.rstrip("/").rpartition("/")[2]
    local = frozenset(filter(os.path.isfile, filter(None, map(local_path, urls))))
    return Source(frame, parts, Origin(local, label=label), stamps_of(local))


def _in_slices(frame: pl.LazyFrame, file: str) -> Iterator[Part]:
    """Parts of a file whose footer tells its length."""
    with reading(file):
        rows = frame.select(pl.len()).collect().item()
    for start in range(0, max(rows, 1), ROWS_PER_PART):
        yield Part(frame.slice(start, ROWS_PER_PART), file)


def _with_options(
    files: dict[str, Partition], keys: pl.DataFrame, format: Format, options: dict[str, Any]
) -> Source:
    """One scan, since options such as `n_rows` or `missing_columns` concern all files together."""
    check_choice("with options, the format", format, _SCANNERS)
    path = options.get("include_file_paths") or _PATH
    if any(name.startswith("hive_") for name in options):
        frame = _SCANNERS[format](list(files), **({"glob": False} | options))
    else:
        ours = {"glob": False, "hive_partitioning": False, "include_file_paths": path}
        frame = _SCANNERS[format](list(files), **(options | ours))
        names = [Path(file).as_posix() for file in files]
        frame = frame.with_columns(
            pl.col(path).replace_strict(names, key, return_dtype=key.dtype).alias(key.name)
            for key in keys
            if key.name not in frame.collect_schema()
        ).drop(_PATH, strict=False)
    return Source(frame, lambda: iter([Part(frame)]))


def _open_columnar(
    files: dict[str, Partition], keys: pl.DataFrame, format: Format, uses: ColumnUses
) -> Source:
    is_stream = format != "parquet" and any(_magic(file) != b"ARROW1" for file in files)
    scanner = partial(_SCANNERS["parquet" if format == "parquet" else "ipc"], glob=False)
    frames, schemas = [], []
    for file in files:
        with reading(file):
            frame = _read_stream(file) if is_stream else scanner(file, hive_partitioning=False)
            frames.append(frame)
            schemas.append(frame.collect_schema())
    require_same_columns(list(files), schemas)
    is_uniform = all(dict(schema) == dict(schemas[0]) for schema in schemas)
    if not is_uniform:
        frames = of_one_kind(dict(zip(files, frames, strict=True)), uses)
    frames = [with_partition(frame, keys, i) for i, frame in enumerate(frames)]

    added = [key for key in keys if key.name not in schemas[0]]
    # Polars would read every key=value of the whole path, over any stored column.
    agrees = len(added) == keys.width and all(partition_of(Path(f)) == p for f, p in files.items())
    agrees &= all(key.dtype in (pl.String, pl.Int64) or _is_iso(key, files) for key in added)
    if is_uniform and not is_stream and (agrees or not added):
        hive = {"hive_schema": keys.schema} if added else {}
        frame = scanner(list(files), hive_partitioning=bool(added), **hive)
    else:
        # One day's whole numbers may have been stored as integers, the next day's as floats.
        names = pl.selectors.by_name(*schemas[0], *(key.name for key in added))
        frames = [each.select(names) for each in frames]
        frame = pl.concat(frames, how="vertical_relaxed")
        frames = [each.cast(frame.collect_schema()) for each in frames]

    def parts() -> Iterator[Part]:
        for file, each in zip(files, frames, strict=True):
            yield from _in_slices(each, file) if format == "parquet" else [Part(each, file)]

    return Source(frame, None if is_stream else parts)


def _is_iso(key: pl.Series, files: dict[str, Partition]) -> bool:
    written = [partition[key.name] for partition in files.values()]
    return key.dtype == pl.Date and key.cast(pl.String).to_list() == written


def _magic(file: str) -> bytes:
    with reading(file), open(file, "rb") as opened:
        return opened.read(6)


def _read_stream(file: str) -> pl.LazyFrame:
    """An IPC stream or Feather 1 file, whichever of the Arrow suffixes it has."""
    import pyarrow as pa
    import pyarrow.feather

    if _magic(file).startswith((b"FEA1", b"ARROW1")):
        return pl.DataFrame(pyarrow.feather.read_table(file)).lazy()
    with pa.OSFile(file) as opened:
        return spool_arrow(pa.ipc.open_stream(opened), [file])
