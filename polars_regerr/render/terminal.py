"""Reports as plain text."""

import unicodedata
from collections.abc import Iterator, Sequence

import polars as pl

from polars_regerr.render.view import (
    Table,
    View,
    as_table,
    largest,
    of_grouping,
    printable,
    worst_table,
)

_MOST_SEGMENTS = 60
_WORST_SEGMENTS = 5


def as_text(view: View) -> str:
    """A table per grouping, the worst segments, and the notes."""
    blocks = list(grouping_blocks(view.table, view.groupings, ["n", "n_missing", *view.metrics]))
    if (worst := worst_table(view, _WORST_SEGMENTS)).rows:
        blocks.append(f"Worst segments, by excess {printable(view.loss)}\n{_aligned(worst)}")
    return "\n\n".join([*blocks, "\n".join(map(printable, view.notes))])


def grouping_blocks(
    table: pl.DataFrame, groupings: Sequence[Sequence[str]], columns: Sequence[str]
) -> Iterator[str]:
    """The `columns` of each grouping, as a block of text."""
    for keys in groupings:
        rows, remark = largest(of_grouping(table, keys), keys, _MOST_SEGMENTS)
        title = printable(f"By {', '.join(keys)}" if keys else "Overall")
        yield "\n".join(filter(None, [title, _aligned(as_table(rows, keys, columns)), remark]))


def _aligned(table: Table) -> str:
    widths = [max(map(_width, column)) for column in zip(table.header, *table.rows, strict=True)]
    lines = []
    for row in (table.header, ["-" * width for width in widths], *table.rows):
        gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        cells = (
            cell + gap if position < table.labels else gap + cell
            for position, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
        lines.append("  ".join(cells))
    return "\n".join(lines)


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(unicodedata.combining(character) > 0 for character in text)
