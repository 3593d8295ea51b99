"""Find the table in a CSV file as people save it, and read its cells as text."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from polars_regerr.io.streams import spool

_SEPARATORS = (",", ";", "\t", "|")
_HEAD_LINES = 200
_TOTAL = r"(?i)(grand )?(totals?|sum|summe|gesamt):?"


class Header(NamedTuple):
    """Where a table starts and how it is delimited."""

    separator: str
    names: list[str]
    lines: int
    """The number of lines up to and including the header."""


def read_cells(file: str, *, separator: str | None, encoding: str) -> tuple[pl.LazyFrame, str]:
    """The table as String columns, null where a cell is empty, and its separator."""
    import pyarrow as pa
    import pyarrow.csv

    with open_text(file, encoding) as text:
        header = _find_header(list(islice(text, _HEAD_LINES)), separator)
    columns = _column_names(header.names)
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        if not row.text.strip(f" \t\x1a{header.separator}"):
            return "skip"
        ragged.append(row)
        return "error"

    # pyarrow rather than Polars, which fills a row that is too short with nulls.
    try:
        reader = pyarrow.csv.open_csv(
            file,
            read_options=pyarrow.csv.ReadOptions(
                column_names=columns, skip_rows=header.lines, encoding=encoding, block_size=1 << 22
            ),
            parse_options=pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                invalid_row_handler=on_ragged_row,
            ),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(columns, pa.string())
            ),
        )
        cells = spool(reader.schema, reader)
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            raise ValueError(
                f"the row {row.text[:80]!r} has {row.actual_columns} cells where the header has "
                f"{row.expected_columns}; quote cells that hold {header.separator!r}"
            ) from None
        if "UTF8" in str(error):
            raise wrong_encoding(encoding) from None
        raise
    _refuse_total_row(cells)
    return _tidy(cells, columns), header.separator


def open_text(file: str, encoding: str) -> io.TextIOWrapper:
    """Open a file, compressed or not, as text without its byte-order mark."""
    import pyarrow as pa

    is_utf8 = re.fullmatch("utf[-_]?8", encoding, re.IGNORECASE)
    return io.TextIOWrapper(pa.input_stream(file), "utf-8-sig" if is_utf8 else encoding, newline="")


def wrong_encoding(encoding: str) -> ValueError:
    """The error for a file that doesn't decode."""
    return ValueError(
        f"it is not {encoding} text; pass its encoding, such as encoding='cp1252' or 'utf-16' "
        "(--encoding on the command line)"
    )


def _find_header(lines: list[str], separator: str | None) -> Header:
    if any("\0" in line for line in lines):
        raise UnicodeError
    if not "".join(lines).strip():
        raise ValueError("it is empty")
    if hint := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
        separator, lines = separator or hint[1], ["\n", *lines[1:]]
    # The right separator splits the header and the most rows into equally many cells.
    candidates = [_header_for(lines, mark) for mark in ([separator] if separator else _SEPARATORS)]
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _header_for(lines: list[str], separator: str) -> tuple[tuple[bool, int, int], Header]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    rows = [(cells, line) for cells, line in rows if any(cells)] or [([""], 1)]
    widths = Counter(len(cells) for cells, _ in rows)
    width = max(widths, key=lambda width: (width > 1, widths[width], width))
    fullest = max(sum(map(bool, cells)) for cells, _ in rows if len(cells) == width)
    # A title fills a cell or two; a header may leave only an index column unnamed.
    position, (names, line) = next(
        (position, row)
        for position, row in enumerate(rows)
        if len(row[0]) >= width and sum(map(bool, row[0])) >= max(fullest - 1, min(fullest, 2))
    )
    is_header = not any(re.fullmatch(r"[-+]?\d+[.,]\d+|\d+", name) for name in names)
    fit = (width > 1, widths[width] - position + is_header, width)
    return fit, Header(separator, names, line)


def _column_names(names: list[str]) -> list[str]:
    columns = [name or f"column_{position}" for position, name in enumerate(names, 1)]
    for name, count in Counter(columns).items():
        if count > 1:
            raise ValueError(f"its header has {count} columns named {name!r}")
    return columns


def _refuse_total_row(cells: pl.LazyFrame) -> None:
    """A spreadsheet's closing sums would count as one more prediction."""
    rows = cells.tail(_HEAD_LINES).collect().rows()
    labels = [label for row in rows if (label := next(filter(str.strip, row), "").strip())]
    if labels and labels.count(labels[-1]) == 1 and re.fullmatch(_TOTAL, labels[-1]):
        raise ValueError(
            f"its last row, {labels[-1]!r}, looks like a total of the others; remove it, or "
            "rename it if it is a prediction"
        )


def _tidy(cells: pl.LazyFrame, columns: list[str]) -> pl.LazyFrame:
    text = pl.all().str.strip_chars()
    # The parser keeps the quotes of a cell that starts with a space.
    quoted = pl.all().str.starts_with(' "') & text.str.ends_with('"')
    unquoted = text.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"')
    text = pl.when(quoted).then(unquoted).otherwise(text)
    cells = cells.select(pl.when(text != "").then(text).name.keep())
    # Joined exports repeat their header.
    is_header = pl.all_horizontal(pl.nth(i).eq_missing(name) for i, name in enumerate(columns))
    return cells.filter(pl.any_horizontal(pl.all().is_not_null()) & ~is_header)
