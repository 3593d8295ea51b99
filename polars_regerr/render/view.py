"""What there is to show of a report, and how its numbers and labels read."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, time
from typing import Any, NamedTuple

import polars as pl

from polars_regerr.metrics.catalogue import Traits

OVERALL = "overall"

# Control characters, and the marks that reorder the text around them.
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]"


class Rows(NamedTuple):
    """The rows behind a report."""

    frame: pl.LazyFrame
    true: pl.Expr
    models: Mapping[str, pl.Expr]
    weight: pl.Expr | None


class View(NamedTuple):
    """A report, without the means to compute one."""

    table: pl.DataFrame
    groupings: Sequence[tuple[str, ...]]
    metrics: Mapping[str, Traits]
    notes: Sequence[str]
    worst: Callable[[int], pl.DataFrame]
    loss: str
    rows: Rows | None


class Table(NamedTuple):
    """Cells as text. The first `labels` columns hold words, the rest numbers."""

    header: list[str]
    rows: list[list[str]]
    labels: int


def printable(text: str) -> str:
    """Text with what could steer a terminal spelled out as an escape."""
    return re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text)


def number(value: float | None) -> str:
    """A number to four significant digits."""
    if value is None:
        return "–"
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "NaN"
    if value == 0:
        return "0"
    if not 1e-3 <= abs(value) < 1e9:
        return f"{value:.2e}"
    return f"{value:,.{max(3 - math.floor(math.log10(abs(value))), 0)}f}"


def segment_label(row: Mapping[str, Any], keys: Iterable[str]) -> str:
    """A segment's keys as text."""
    return printable(" / ".join(_label(row[key]) for key in keys))


def as_table(frame: pl.DataFrame, keys: Sequence[str], columns: Sequence[str]) -> Table:
    """The `columns` of one grouping's rows, each with its interval if it has one."""
    header = [*([" / ".join(keys)] if keys else []), "model"]
    rows = [
        [
            *([segment_label(row, keys)] if keys else []),
            printable(row["y_pred"]),
            *(_with_interval(row, name) for name in columns),
        ]
        for row in frame.iter_rows(named=True)
    ]
    return Table([printable(name) for name in [*header, *columns]], rows, len(header))


def worst_table(view: View, k: int) -> Table:
    """The segments that cost most."""
    keys = {grouping_name(keys): keys for keys in view.groupings}
    rows = [
        [
            f"{printable(row['grouping'])}: {segment_label(row, keys[row['grouping']])}",
            printable(row["y_pred"]),
            *(number(row[name]) for name in ("excess", "loss", "n")),
            *(
                "–" if row[name] is None else f"{row[name]:.1%}"
                for name in ("row_share", "error_share")
            ),
        ]
        for row in view.worst(k).filter(pl.col("excess") > 0).iter_rows(named=True)
    ]
    header = ["segment", "model", "excess", "mean loss", "n", "of rows", "of error"]
    return Table(header, rows, 2)


def grouping_name(keys: Sequence[str]) -> str:
    """What the `grouping` column holds for these keys."""
    return ",".join(keys) or OVERALL


def of_grouping(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The rows of one grouping."""
    return table.filter(pl.col("grouping") == grouping_name(keys))


def largest(rows: pl.DataFrame, keys: Sequence[str], most: int) -> tuple[pl.DataFrame, str | None]:
    """The rows of at most `most` segments, and a remark if there are more."""
    segment = pl.struct(keys).rle_id() if keys else pl.lit(0)
    numbered = rows.select(segment=segment, n="n")
    sizes = numbered.group_by("segment", maintain_order=True).agg(pl.col("n").max())
    if sizes.height <= most:
        return rows, None
    kept = sizes.sort("n", descending=True, maintain_order=True)["segment"].head(most)
    remark = f"Showing the top {most} of {sizes.height:,} segments by number of rows."
    return rows.filter(numbered["segment"].is_in(kept.implode())), remark


def _label(value: object) -> str:
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    return "(null)" if value is None else str(value)


def _with_interval(row: Mapping[str, Any], name: str) -> str:
    low, high = row.get(f"{name}_low"), row.get(f"{name}_high")
    ends = "" if low is None or high is None else f" [{number(low)}, {number(high)}]"
    return number(row[name]) + ends
