"""Frames as tables of text, which the terminal, a notebook and the page all show."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from polars_regerr.naming import Grouping, key_text

Row = Mapping[str, Any]

MOST_SEGMENTS = 60

# Control characters, and the marks that reorder the text around them.
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]"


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


def p_equals(p: float | None) -> str:
    """A p-value in a sentence, such as "p = 0.04" or "p < 0.001"."""
    text = p_text(p)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def in_words(names: list[str]) -> str:
    """A list in a sentence, cut short if it is long."""
    shown = names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} others"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def percent(share: float | None) -> str:
    """A share, in percent."""
    return "–" if share is None else f"{share:.1%}"


def segment_label(row: Row, keys: Iterable[str]) -> str:
    """A segment's keys as text."""
    return printable(" / ".join(key_text(row[key]) for key in keys))


def full_label(row: Row, groupings: Sequence[Grouping]) -> str:
    """A segment with the name of its grouping."""
    keys = next(grouping.keys for grouping in groupings if grouping.name == row["grouping"])
    return printable(row["grouping"]) + (f": {segment_label(row, keys)}" if keys else "")


class Field(NamedTuple):
    """How to show one column of a frame."""

    name: str
    style: Callable[[Any], str] = number
    ends: Sequence[str] = ()
    """The columns of its interval, if the frame has them."""
    instead: str = ""
    """A column whose text, where it has one, takes the place of a value that means nothing."""
    header: str = ""

    def cell(self, row: Row) -> Cell:
        """Its value in one row."""
        value = row[self.name] if row.get(self.instead) is None else row[self.instead]
        ends = [row.get(end) for end in self.ends]
        if isinstance(value, str | bool):
            return Cell(printable(value) if isinstance(value, str) else "yes" if value else "no")
        interval = f"[{', '.join(map(number, ends))}]" if ends and None not in ends else ""
        return Cell(self.style(value), interval)


MODEL_FIELD = Field("y_pred", header="model")


def as_table(
    frame: pl.DataFrame,
    fields: Sequence[Field],
    labels: int = 1,
    first: Mapping[str, Callable[[Row], str]] = {},
) -> Table:
    """The `fields` of a frame, of which some are `labels`, after the labels that `first` makes."""
    rows = [
        [*(Cell(label(row)) for label in first.values()), *(field.cell(row) for field in fields)]
        for row in frame.iter_rows(named=True)
    ]
    header = [*first, *(field.header or field.name for field in fields)]
    return Table(list(map(printable, header)), rows, len(first) + labels)


def across_groupings(
    frame: pl.DataFrame, groupings: Sequence[Grouping], fields: Sequence[Field]
) -> Table:
    """The `fields` of rows from any grouping."""
    segment = partial(full_label, groupings=groupings)
    return as_table(frame, [MODEL_FIELD, *fields], 1, {"segment": segment})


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
    table: pl.DataFrame, grouping: Grouping, fields: Sequence[Field], most: int
) -> Table:
    """The `fields` of a grouping's largest segments."""
    keys = grouping.keys
    rows, remark = largest(table.filter(grouping=grouping.name), keys, most)
    first = {" / ".join(keys): partial(segment_label, keys=keys)} if keys else {}
    title = printable(f"By {', '.join(keys)}" if keys else "Overall")
    return as_table(rows, [MODEL_FIELD, *fields], 1, first)._replace(title=title, remark=remark)
