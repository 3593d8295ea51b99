"""Write a table so that a failure leaves the old file whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl
import polars.selectors as cs

from polars_regerr.io.formats import COMPRESSIONS, SUFFIXES, format_of, suffix_of
from polars_regerr.io.kinds import zone_of
from polars_regerr.io.origins import Origin, local_path
from polars_regerr.io.scan import open_source
from polars_regerr.io.source import ColumnUses
from polars_regerr.options import needs_extra

_PAGES = (".html", ".htm")
_MOST_SHEET_ROWS = 2**20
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
        ``.tsv``, ``.ndjson``, ``.jsonl``, ``.json``, ``.xlsx`` or, for the result of an
        analysis, ``.html``.

    Examples
    --------
    >>> rg.write(pl.LazyFrame({"y": [1, 2]}), "rows.parquet")
    >>> rg.scan("rows.parquet").collect().height
    2
    """
    check_target(path, is_summary=False)
    if suffix_of(path) in _PAGES:
        if not hasattr(table, "write_html"):
            raise TypeError(
                "only a report or the result of an analysis makes a page; got a "
                f"{type(table).__name__}"
            )
        table.write_html(path)
        return
    format = format_of(path)
    if format == "parquet" and hasattr(type(table), "report"):
        table.write(path)  # A summary, which is nothing without its settings.
        return
    source = open_source(table, ColumnUses())
    frame, origin = source.for_the_user(), source.origin
    if isinstance(table, pl.LazyFrame) and origin.files and _is_edit(frame, path):
        origin = Origin()
    with replacing(path, origin) as draft:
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
        elif format == "json":
            _sink_json(frame, draft)
        else:
            _write_workbook(frame.collect(), draft)


def check_target(path: str | os.PathLike[str], *, is_summary: bool) -> None:
    """Raise unless `path` has a suffix that can be written, with the extras at hand."""
    suffix = suffix_of(path)
    if Path(path).suffix.lower() in COMPRESSIONS:
        raise ValueError(f"cannot write {path} compressed; write .parquet, which always is")
    if is_summary and SUFFIXES.get(suffix) != "parquet":
        raise ValueError(
            f"a summary is a Parquet file, so its name must end in .parquet; got {path}"
        )
    if suffix in _PAGES:
        with needs_extra("html", "an HTML page"):
            import jinja2  # noqa: F401
    elif suffix == ".xlsx":
        with needs_extra("excel", "writing a workbook"):
            import xlsxwriter  # noqa: F401
    elif SUFFIXES.get(suffix, "excel") == "excel":
        known = ", ".join([*(s for s in SUFFIXES if SUFFIXES[s] != "excel"), ".xlsx", ".html"])
        raise ValueError(f"cannot tell from its suffix how to write {path}; use one of {known}")


@contextmanager
def replacing(path: str | os.PathLike[str], origin: Origin) -> Iterator[BinaryIO]:
    """Yield an open draft, and move the draft to `path` if all went well.

    The content must not replace a file of its `origin`.
    """
    refuse_to_replace(path, origin)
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


def refuse_to_replace(path: str | os.PathLike[str], origin: Origin) -> None:
    """Raise if `path` is one of the origin's files, under whatever name, or may be."""
    target = local_path(path)
    if not target or not os.path.isfile(target):
        return
    for file in filter(os.path.exists, origin.files):
        if os.path.samefile(file, target):
            raise ValueError(
                f"writing {path} would overwrite {file}, which the result was made from; "
                "choose another name"
            )
    # The other files of a scan have the columns of the one that its plan names.
    columns = origin.columns if origin.is_whole else _columns_of(min(origin.files))
    if columns and columns <= _columns_of(target):
        raise ValueError(
            f"writing {path} would overwrite rows with the columns {sorted(columns)}, from which "
            "the result may have been made; choose another name, or delete that file first"
        )


def _is_edit(query: pl.LazyFrame, path: str | os.PathLike[str]) -> bool:
    """Whether a query keeps all columns of the table at `path`, and so may replace it."""
    columns = _columns_of(path)
    return bool(columns) and columns <= query.collect_schema().keys()


def _columns_of(path: str | os.PathLike[str]) -> frozenset[str]:
    """The columns of the table in a file, if it holds one."""
    try:
        return frozenset(open_source(path, ColumnUses(others=())).frame.collect_schema())
    except OSError, ValueError, ImportError:
        return frozenset()


def without_formulas(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Mark as text the cells and headers that a spreadsheet would evaluate."""

    def as_text(text: pl.Expr) -> pl.Expr:
        is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_PLAIN_NUMBER)
        return pl.when(is_formula).then("'" + text).otherwise(text)

    names = frame.collect_schema().names()
    headers = pl.select(as_text(pl.lit(pl.Series(names, dtype=pl.String)))).to_series()
    frame = frame.with_columns(cs.duration().dt.to_string())  # CSV has no durations.
    labels = (cs.string() | cs.categorical() | cs.enum()).cast(pl.String)
    frame = frame.with_columns(as_text(labels).name.keep())
    return frame.rename(dict(zip(names, headers, strict=True)))


def _write_workbook(table: pl.DataFrame, file: BinaryIO) -> None:
    import xlsxwriter

    if table.height >= _MOST_SHEET_ROWS:
        raise ValueError(
            f"a sheet holds under {_MOST_SHEET_ROWS:,} rows, and this table has {table.height:,}; "
            "write .csv"
        )
    table = table.with_columns(*map(_as_cells, table.select(cs.datetime())))
    table = table.with_columns(
        cs.duration().dt.to_string(), cs.by_dtype(pl.Float32).cast(pl.String).cast(pl.Float64)
    )
    with xlsxwriter.Workbook(file, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        formats = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        for i, (name, dtype) in enumerate(table.schema.items()):
            shown = book.add_format({"num_format": formats.get(dtype.base_type(), "General")})
            sheet.set_column(i, i, max(len(name) + 2, 19 if dtype == pl.Datetime else 12), shown)
        for row, values in enumerate(chain([table.columns], table.iter_rows())):
            for i, value in enumerate(values):
                value = str(value) if _has_no_cell_type(value) else value
                # `write` would take some text for a formula or a link.
                if isinstance(value, str) and sheet.write_string(row, i, value):
                    raise ValueError(
                        f"a text in {table.columns[i]!r} is too long for a cell; write .csv"
                    )
                if not isinstance(value, str | None):
                    sheet.write(row, i, value)


def _as_cells(times: pl.Series) -> pl.Series:
    """Times as a sheet holds them. It has no zones and nothing finer than milliseconds."""
    clock, is_zoned = times.dt.replace_time_zone(None), zone_of(times.dtype)
    is_held = clock == clock.dt.truncate("1d" if is_zoned else "1ms")
    in_full = "%Y-%m-%d %H:%M:%S%.f" + "%:z" * bool(is_zoned)
    return clock if is_held.all() else times.dt.to_string(in_full)


def _has_no_cell_type(value: object) -> bool:
    """Whether a sheet would change a value, or cannot hold it at all."""
    if isinstance(value, int | Decimal):
        return not -(10**15) < value < 10**15 or Decimal(f"{value:.15g}") != value
    return isinstance(value, list | dict | bytes) or (isinstance(value, date) and value.year < 1900)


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
