"""One entry for every source of rows."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_regerr.io.files import Part, Source, open_files
from polars_regerr.io.formats import Format
from polars_regerr.io.origins import made_from, origins_of
from polars_regerr.io.streams import scan_stream


def scan(source: Any, *, format: Format | None = None, **options: Any) -> pl.LazyFrame:
    """Open files, or anything Arrow, as a LazyFrame that can be collected many times.

    Parameters
    ----------
    source
        A file, list of files, glob, folder (hive partitions become columns) or URL of
        Parquet, Arrow IPC, Feather, CSV, NDJSON or JSON; a Polars or pandas frame; a
        pyarrow Table, RecordBatch, RecordBatchReader or Dataset; any object with
        ``__arrow_c_stream__``; or a dict of arrays.
    format
        ``"parquet"``, ``"ipc"``, ``"ipc_stream"``, ``"csv"``, ``"ndjson"`` or ``"json"``,
        where the suffix doesn't tell.
    **options
        For Parquet, IPC and URLs, those of Polars' own scan, such as `storage_options`.
        For text files: `numbers` and `labels`, the columns that must be numbers or stay
        as typed; and `separator`, `decimal`, `date_format` and `encoding`, for when
        the file leaves them open.

    Examples
    --------
    >>> import pyarrow as pa
    >>> stream = pa.table({"y": [1, 2], "p": [1, 4]}).to_reader()
    >>> rg.scan(stream).select(rg.mae("y", "p")).collect().item()
    1.0
    """
    return open_source(source, format, options).frame


def open_source(
    source: Any,
    format: Format | None = None,
    options: dict[str, Any] | None = None,
    text_hints: dict[str, Any] | None = None,
) -> Source:
    """Open `source` as `scan` does, keeping the way to split it."""
    paths = (
        source if isinstance(source, list | tuple) and not isinstance(source, Source) else [source]
    )
    if not paths:
        raise ValueError("the list of files is empty")
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return open_files(list(map(os.fspath, paths)), format, options or {}, text_hints or {})
    if format or options:
        raise ValueError(f"only files take options; got them with a {type(source).__name__}")
    if isinstance(source, Source):
        return source
    if isinstance(source, pl.LazyFrame):
        return Source(source, lambda: iter([Part(source)]))
    return Source(_scan_object(source))


def _scan_object(source: Any) -> pl.LazyFrame:
    if isinstance(source, pl.DataFrame):
        return made_from(source.lazy(), origins_of(source))
    if isinstance(getattr(source, "table", None), pl.DataFrame):
        return _scan_object(source.table)  # A report.
    if isinstance(source, Mapping):
        return pl.LazyFrame(dict(source))
    if _is_instance(source, "pyarrow.dataset", "Dataset"):
        return made_from(
            pl.scan_pyarrow_dataset(source), map(os.path.abspath, getattr(source, "files", ()))
        )
    if _is_instance(source, "pandas", "DataFrame"):
        import pyarrow as pa

        return pl.LazyFrame(pa.table(source))
    if _is_instance(source, "pyarrow", "Table") or _is_instance(source, "pyarrow", "RecordBatch"):
        return pl.DataFrame(pl.from_arrow(source, rechunk=False)).lazy()
    if hasattr(source, "__arrow_c_stream__"):
        return scan_stream(source)
    raise TypeError(
        f"cannot scan a {type(source).__name__}; pass a path, a list of paths, a Polars, pandas "
        "or Arrow table, a dict of arrays or an object with __arrow_c_stream__"
    )


def _is_instance(value: object, module: str, name: str) -> bool:
    # A module that nobody imported has no instances, and importing it is slow.
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
