"""Results as tables of text, which the terminal, a notebook and the page all show."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from polars_regerr.naming import PRIVATE, key_text

if TYPE_CHECKING:
    from polars_regerr.analyses.report import Report
    from polars_regerr.analyses.result import Result
    from polars_regerr.naming import Grouping

Row = Mapping[str, Any]

MEANINGLESS = "zero actuals"
MOST_SEGMENTS = 60

_WORST_SEGMENTS = 5
_MOST_DRIFT_ROWS = 20
# Control characters, and the marks that reorder the text around them.
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]"
_SHARES = ("row_share", "error_share", "skill", "win_rate")
_IS_MEANINGLESS = f"{PRIVATE}meaningless "


class Cell(NamedTuple):
    """A value as text, with its interval if it has one."""

    text: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".rstrip() if self.interval else self.text


class Table(NamedTuple):
    """Cells as text. The first `labels` columns hold words, the rest numbers."""

    header: list[str]
    rows: list[list[Cell]]
    labels: int
    title: str = ""
    remark: str = ""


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


def p_text(p: float | None) -> str:
    """A p-value, to no more digits than it can bear."""
    return "–" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def segment_label(row: Row, keys: Iterable[str]) -> str:
    """A segment's keys as text."""
    return printable(" / ".join(key_text(row[key]) for key in keys))


def full_label(row: Row, groupings: Sequence["Grouping"]) -> str:
    """A segment with the name of its grouping."""
    keys = next(grouping.keys for grouping in groupings if grouping.name == row["grouping"])
    return printable(row["grouping"]) + (f": {segment_label(row, keys)}" if keys else "")


def is_meaningless(row: Row, name: str) -> bool:
    """Whether a value is a MAPE that has divided by zero actuals."""
    return bool(row.get(_IS_MEANINGLESS + name))


def frame_of(result: "Report | Result") -> pl.DataFrame:
    """The table of a result, with marks that `is_meaningless` reads."""
    table = result if isinstance(result, pl.DataFrame) else result.table
    return table.hstack(
        [marks.alias(_IS_MEANINGLESS + name) for name, marks in result._meaningless.items()]
    )


def cell(row: Row, name: str) -> Cell:
    """One value of a row."""
    value = row[name]
    if is_meaningless(row, name):
        return Cell(MEANINGLESS)
    if isinstance(value, str | bool):
        return Cell(printable(value) if isinstance(value, str) else "yes" if value else "no")
    if name in ("p_value", "p_adjusted"):
        return Cell(p_text(value))
    if name in _SHARES and value is not None:
        return Cell(f"{value:.1%}")
    has_plain_ends = name == (
        "usual" if "usual" in row else "difference" if "difference" in row else "value"
    )
    ends = [row.get(end if has_plain_ends else f"{name}_{end}") for end in ("low", "high")]
    return Cell(number(value), "" if None in ends else f"[{number(ends[0])}, {number(ends[1])}]")


def as_table(frame: pl.DataFrame, keys: Sequence[str], columns: Sequence[str]) -> Table:
    """The `columns` of one grouping's rows."""
    header = [*([" / ".join(keys)] if keys else []), "model"]
    rows = [
        [
            *([Cell(segment_label(row, keys))] if keys else []),
            *(cell(row, name) for name in ("y_pred", *columns)),
        ]
        for row in frame.iter_rows(named=True)
    ]
    return Table([printable(name) for name in [*header, *columns]], rows, len(header))


def across_groupings(
    frame: pl.DataFrame, groupings: Sequence["Grouping"], columns: Sequence[str]
) -> Table:
    """The `columns` of rows from any grouping."""
    rows = [
        [Cell(full_label(row, groupings)), *(cell(row, name) for name in ("y_pred", *columns))]
        for row in frame.iter_rows(named=True)
    ]
    return Table(["segment", "model", *map(printable, columns)], rows, 2)


def of_grouping(table: pl.DataFrame, grouping: "Grouping") -> pl.DataFrame:
    """The rows of one grouping."""
    return table.filter(pl.col("grouping") == grouping.name)


def largest(rows: pl.DataFrame, keys: Sequence[str], most: int) -> tuple[pl.DataFrame, str]:
    """The rows of at most `most` segments, and a remark if there are more."""
    segment = pl.struct(keys).rle_id() if keys else pl.lit(0)
    numbered = rows.select(segment=segment, n="n")
    sizes = numbered.group_by("segment", maintain_order=True).agg(pl.col("n").max())
    if sizes.height <= most:
        return rows, ""
    kept = sizes.sort("n", descending=True, maintain_order=True)["segment"].head(most)
    remark = f"Showing the top {most} of {sizes.height:,} segments by number of rows."
    return rows.filter(numbered["segment"].is_in(kept.implode())), remark


def grouping_table(
    table: pl.DataFrame, grouping: "Grouping", columns: Sequence[str], most: int
) -> Table:
    """The `columns` of a grouping's largest segments."""
    rows, remark = largest(of_grouping(table, grouping), grouping.keys, most)
    title = printable(f"By {', '.join(grouping.keys)}" if grouping.keys else "Overall")
    return as_table(rows, grouping.keys, columns)._replace(title=title, remark=remark)


def costliest(report: "Report", k: int, model: str | None = None) -> pl.DataFrame:
    """The segments that cost most, each once: for `model`, or else for the one it costs most."""
    worst = report.worst(report.table.height, metric=report._shown_loss, y_pred=model)
    segment = worst.columns[: worst.columns.index("y_pred")]
    return (
        worst.filter(pl.col("excess") > 0)
        .unique(segment, keep="first", maintain_order=True)
        .head(k)
    )


def costliest_table(report: "Report", worst: pl.DataFrame) -> Table:
    """The rows of `costliest`."""
    table = across_groupings(
        worst, report._question.groupings, ["excess", "loss", "n", "row_share", "error_share"]
    )
    header = [*table.header[:3], "mean loss", "n", "of rows", "of error"]
    return table._replace(
        header=header, title=f"Worst segments, by excess {printable(report._shown_loss)}"
    )


def shown_columns(result: "Report | Result") -> list[str]:
    """The columns after the labels. Intervals go with their values; an empty note goes."""
    if not isinstance(result, pl.DataFrame):
        return ["n", "n_missing", *result._question.metrics]
    first = result.columns.index("segment" if result.about.kind == "find" else "y_pred") + 1
    hidden = [
        "low",
        "high",
        "assumption",
        *(c.name for c in result if c.name == "note" and not c.count()),
    ]
    return [name for name in result.columns[first:] if name not in hidden]


def tables_of(result: "Report | Result", most: int = MOST_SEGMENTS) -> list[Table]:
    """All that is shown of a result, apart from its notes."""
    frame, columns = frame_of(result), shown_columns(result)
    if not isinstance(result, pl.DataFrame):
        tables = [grouping_table(frame, each, columns, most) for each in result._question.groupings]
        worst = costliest(result, _WORST_SEGMENTS)
        return tables + [costliest_table(result, worst)] * bool(worst.height)
    if result.about.kind == "find":
        rows = [
            [cell(row, name) for name in ("segment", *columns)]
            for row in frame.iter_rows(named=True)
        ]
        remark = "" if rows else "No segment is worse than the rest by more than noise."
        return [Table(["segment", *columns], rows, 1, "Segments", remark)]
    if result.about.kind == "drift":
        return _drift_tables(frame, result.about.groupings, columns)
    return [grouping_table(frame, each, columns, most) for each in result.about.groupings]


def _drift_tables(
    frame: pl.DataFrame, groupings: Sequence["Grouping"], columns: list[str]
) -> list[Table]:
    is_judged = pl.col("status").is_in(["usual", "worse", "better", "changed"])
    parts = {
        "Most surprising": frame.filter(is_judged),
        "New, vanished or not to be judged": frame.filter(
            ~is_judged, pl.col("status") != "absent"
        ).sort(pl.col("status") == "too few periods", maintain_order=True),
    }
    columns = ["status", *(name for name in columns if name not in ("status", "p_value"))]
    return [
        across_groupings(rows.head(_MOST_DRIFT_ROWS), groupings, columns)._replace(
            labels=3,
            title=title,
            remark=f"Showing {_MOST_DRIFT_ROWS} of {rows.height:,} rows."
            * (rows.height > _MOST_DRIFT_ROWS),
        )
        for title, rows in parts.items()
        if rows.height
    ]
