"""Read the cells of a CSV file as text, and refuse rows that are not part of its table."""

import csv
import io
import re
import tempfile
from collections.abc import Collection
from itertools import islice
from typing import Any

import polars as pl

from polars_regerr.io.header import Header, find_header
from polars_regerr.io.streams import spool

_HEAD_LINES = 200
_FOOTER_LINES = 4
_TOTAL = r"(?i)(grand )?(totals?|sum|summe|gesamt):?"


class _SpaceBeforeQuote(Exception):
    """pyarrow takes the quotes of ``1, "a, b"`` for text, and so splits the cell."""


def read_cells(
    file: str, *, separator: str | None, encoding: str, wanted: Collection[str]
) -> tuple[pl.LazyFrame, str]:
    """The table as String columns, null where a cell is empty, and its separator."""
    with open_text(file, encoding) as text:
        header = find_header(list(islice(text, _HEAD_LINES)), separator, wanted)
    try:
        cells = _parse(file, header, encoding)
    except _SpaceBeforeQuote:
        with open_text(file, encoding) as text, tempfile.TemporaryDirectory() as folder:
            body = islice(text, header.lines, None)
            rows = csv.reader(body, delimiter=header.separator, skipinitialspace=True)
            with open(f"{folder}/rows.csv", "w", encoding="utf-8", newline="") as plain:
                csv.writer(plain, delimiter=header.separator).writerows(rows)
            cells = _parse(plain.name, header._replace(lines=0), "utf-8")
    _refuse_unclosed_quote(cells, header)
    _refuse_total_row(cells)
    return _tidy(cells, header.names), header.separator


def open_text(file: str, encoding: str) -> io.TextIOWrapper:
    """Open a file, compressed or not, as text without its byte-order mark."""
    import pyarrow as pa

    is_utf8 = re.fullmatch("utf[-_]?8", encoding, re.IGNORECASE)
    return io.TextIOWrapper(pa.input_stream(file), "utf-8-sig" if is_utf8 else encoding, newline="")


def _parse(file: str, header: Header, encoding: str) -> pl.LazyFrame:
    # pyarrow rather than Polars, which fills a row that is too short with nulls.
    import pyarrow as pa
    import pyarrow.csv

    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        if not row.text.strip(f" \t\x1a{header.separator}"):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        reader = pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(
                column_names=header.names,
                skip_rows=header.lines,
                encoding=encoding,
                block_size=1 << 22,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header.names, pa.string())),
        )
        return spool(reader.schema, reader)
    except pa.ArrowInvalid as error:
        if not ragged:
            if "Could not skip initial" in str(error):
                raise ValueError("it has a header but no rows") from None
            raise UnicodeError if "UTF8" in str(error) else error from None
        row = ragged[0]
        if header.lines and f'{header.separator} "' in row.text:
            raise _SpaceBeforeQuote from None
        raise ValueError(
            f"the row {row.text[:80]!r} has {row.actual_columns} cells where the header has "
            f"{row.expected_columns}; mend it, and quote cells that hold {header.separator!r}"
        ) from None


def _refuse_unclosed_quote(cells: pl.LazyFrame, header: Header) -> None:
    """A stray quote makes one cell of all the rows up to the next quote."""
    text = pl.all()
    broken = cells.select(text.filter(text.str.contains_any(["\n", "\r"])).head(1000).implode())
    for cell in (cell for column in broken.collect().row(0) for cell in column):
        first, *lines = cell.splitlines()
        for row in (line.split(header.separator) for line in lines):
            has_number = any(re.fullmatch(r"[-+]?[\d.,]+", value) for value in row)
            if len(row) == len(header.names) and has_number:
                raise ValueError(f"the quote before {first[:80]!r} is not closed on its row")


def _refuse_total_row(cells: pl.LazyFrame) -> None:
    """A spreadsheet's closing sums would count as one more prediction."""
    rows = cells.tail(_HEAD_LINES).collect().rows()
    labels = [label for row in rows if (label := next(filter(str.strip, row), "").strip())]
    for label in labels[1:][-_FOOTER_LINES:]:
        if labels.count(label) == 1 and re.fullmatch(_TOTAL, label):
            raise ValueError(
                f"a row at its end, {label!r}, looks like a total of the others; remove it, or "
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
