"""One entry for every source of rows."""

import os
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_regerr.io.changes import afresh
from polars_regerr.io.files import open_files
from polars_regerr.io.formats import Format
from polars_regerr.io.objects import scan_object
from polars_regerr.io.origins import origin_of
from polars_regerr.io.source import ColumnUses, Deferred, Part, Source

# Until it has seen a large array freed, glibc hands every batch's arrays back to the system.
# Taking them anew costs a process's first analysis up to a third of its time.
np.empty(30 << 20, np.uint8)


def scan(source: Any, *, format: Format | None = None, **options: Any) -> pl.LazyFrame:
    """Open files, or anything Arrow, as a LazyFrame that can be collected many times.

    Parameters
    ----------
    source
        A file, list of files, glob, folder (hive partitions become columns) or URL of
        Parquet, Arrow IPC, Feather, CSV, NDJSON, JSON or Excel; a Delta table; a Polars or
        pandas frame; a pyarrow Table, RecordBatch, RecordBatchReader or Dataset; any object
        with ``__arrow_c_stream__``; or a dict of arrays.
    format
        ``"parquet"``, ``"ipc"``, ``"ipc_stream"``, ``"csv"``, ``"ndjson"``, ``"json"`` or
        ``"excel"``, where the suffix doesn't tell.
    **options
        For Parquet, IPC, Delta and URLs, those of Polars' own scan, such as `storage_options`.
        For text files and workbooks: `numbers` and `labels`, the columns that must be
        numbers or stay as typed; and `separator`, `decimal`, `date_format`, `encoding` and `sheet`,
        for when the file leaves them open.

    Examples
    --------
    >>> import pyarrow as pa
    >>> stream = pa.table({"y": [1, 2], "p": [1, 4]}).to_reader()
    >>> rg.scan(stream).select(rg.mae("y", "p")).collect().item()
    1.0
    """
    files = _as_files(source, {"format": format, **options})
    return open_source(files or source, ColumnUses()).for_the_user()


def open_source(source: Any, uses: ColumnUses) -> Source:
    """Open `source` as `scan` does, keeping the way to split it."""
    if isinstance(source, Source):
        return source
    if files := source if isinstance(source, Deferred) else _as_files(source, {}):
        return files.open(uses)
    if isinstance(source, pl.LazyFrame):
        frame = afresh(source)
        return Source(frame, lambda: iter([Part(frame)]), origin_of(source))
    frame = scan_object(source, uses)
    return Source(frame, origin=origin_of(frame))


def _as_files(source: Any, options: dict[str, Any]) -> Deferred | None:
    paths = source if isinstance(source, list | tuple) else [source]
    if not paths:
        raise ValueError("the list of files is empty")
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return Deferred(partial(open_files, list(map(os.fspath, paths)), options))
    if any(value is not None for value in options.values()):
        raise ValueError(f"only files take options; got them with a {type(source).__name__}")
    return None
