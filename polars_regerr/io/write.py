"""Write a table so that a failure leaves the old file whole."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl
import polars.selectors as cs

from polars_regerr.io.formats import COMPRESSIONS, format_of, suffix_of
from polars_regerr.io.origins import origins_of, refuse_to_replace
from polars_regerr.io.scan import scan

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_PLAIN_NUMBER = r"^[-+]?\d+(\.\d+)?$"


def write(table: Any, path: str | os.PathLike[str]) -> None:
    """Write a frame or report in the format of the path's suffix.

    A LazyFrame is streamed. The file appears only once it is complete. In CSV, text that
    a spreadsheet would run as a formula gets a leading apostrophe. In JSON, which has no
    NaN or infinity, those become null. A result never replaces a file that it was made from.

    Parameters
    ----------
    table
        A frame, a report, a summary, or any other source that `scan` takes.
    path
        Ends in ``.parquet``, ``.arrow``, ``.ipc``, ``.feather``, ``.arrows``, ``.csv``,
        ``.tsv``, ``.ndjson``, ``.jsonl`` or ``.json``.

    Examples
    --------
    >>> rg.write(pl.LazyFrame({"y": [1, 2]}), "rows.parquet")
    >>> rg.scan("rows.parquet").collect().height
    2
    """
    if Path(path).suffix.lower() in COMPRESSIONS:
        raise ValueError(f"cannot write {path} compressed; write .parquet, which always is")
    format = format_of(path)
    if format == "parquet" and hasattr(table, "settings"):
        table.write(path)  # A summary, which is nothing without its settings.
        return
    frame = scan(table)
    origins = origins_of(table)
    if isinstance(table, pl.LazyFrame) and _keeps_all_columns(table, path):
        origins = frozenset()
    with replacing(path, origins) as draft:
        if format == "parquet":
            frame.sink_parquet(draft)
        elif format == "ipc":
            frame.sink_ipc(draft)
        elif format == "ipc_stream":
            _sink_ipc_stream(frame, draft)
        elif format == "csv":
            separator = "\t" if suffix_of(path) == ".tsv" else ","
            without_formulas(frame).sink_csv(draft, separator=separator)
        elif format == "ndjson":
            frame.sink_ndjson(draft)
        else:
            _sink_json(frame, draft)


@contextmanager
def replacing(path: str | os.PathLike[str], origins: Iterable[str]) -> Iterator[BinaryIO]:
    """Yield an open draft, and move the draft to `path` if all went well.

    `origins` are the files that the content was made from, which it must not replace.
    """
    refuse_to_replace(path, origins)
    if "://" in str(path):
        raise ValueError(f"cannot replace {path} safely; for a URL use Polars' own sink")
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        # Given a path, a failed sink can still create the file after we have removed it.
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _keeps_all_columns(frame: pl.LazyFrame, path: str | os.PathLike[str]) -> bool:
    """Whether writing is an edit of the table at `path`, rather than a result in its place."""
    try:
        return scan(path).collect_schema().keys() <= frame.collect_schema().keys()
    except (OSError, ValueError):
        return False


def without_formulas(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Mark as text the cells and headers that a spreadsheet would evaluate."""

    def as_text(text: pl.Expr) -> pl.Expr:
        is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_PLAIN_NUMBER)
        return pl.when(is_formula).then("'" + text).otherwise(text)

    names = frame.collect_schema().names()
    headers = pl.select(as_text(pl.lit(pl.Series(names, dtype=pl.String)))).to_series()
    frame = frame.with_columns(cs.duration().dt.to_string())  # CSV has no durations.
    labels = (cs.string() | cs.categorical() | cs.enum()).cast(pl.String)
    return frame.with_columns(as_text(labels).name.keep()).rename(
        dict(zip(names, headers, strict=True))
    )


def _sink_json(frame: pl.LazyFrame, file: BinaryIO) -> None:
    file.write(b"[")
    batches = (batch for batch in frame.collect_batches() if batch.height)
    for index, batch in enumerate(batches):
        file.write(b"," * bool(index) + batch.write_json()[1:-1].encode())
    file.write(b"]\n")


def _sink_ipc_stream(frame: pl.LazyFrame, file: BinaryIO) -> None:
    import pyarrow as pa

    with pa.ipc.new_stream(file, frame.clear().collect().to_arrow().schema) as writer:
        for batch in frame.collect_batches():
            writer.write_table(batch.to_arrow())
