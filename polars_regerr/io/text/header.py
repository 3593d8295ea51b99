"""Find the header and separator of a CSV file as people save it."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from itertools import takewhile
from typing import NamedTuple

from polars_regerr.naming import PRIVATE
from polars_regerr.spelling import option

ROW_END = f"{PRIVATE}end"
"""Names the empty last cell in a file whose rows, unlike its header, end with a separator."""

_SEPARATORS = (",", ";", "\t", "|")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


class Header(NamedTuple):
    """Where a table starts and how it is delimited."""

    separator: str
    names: list[str]
    lines: int
    """The number of lines up to and including the header."""


class _Fit(NamedTuple):
    """How well a separator explains a file; the greater the better."""

    has_expected_names: bool
    splits: bool
    is_no_data_row: bool
    regular_rows: int
    is_no_comma: bool  # Commas also stand in numbers and prose; the others rarely do.


def loosely(name: str) -> str:
    """A column's name without its case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", name).casefold()


def find_header(lines: list[str], separator: str | None, expected: Collection[str]) -> Header:
    """The header among a file's first `lines`. A row with all `expected` names settles it."""
    if any("\0" in line for line in lines):
        raise UnicodeError
    if not "".join(lines).strip():
        raise ValueError("it is empty")
    if hint := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
        separator, lines = separator or hint[1], ["\n", *lines[1:]]
    if header := _with_row_names(lines, separator):
        return header
    marks = [separator] if separator else _SEPARATORS
    names = set(map(loosely, expected))
    fit, header = max((_header_for(lines, mark, names) for mark in marks), key=lambda pair: pair[0])
    if not (fit.has_expected_names or fit.is_no_data_row):
        row = lines[header.lines - 1].strip()
        raise ValueError(
            f"the row {row[:80]!r} has {len(header.names)} cells, but no header above it names "
            f"that many; mend the header, or pass {option('separator')}"
        )
    names_used = [name or f"column_{position}" for position, name in enumerate(header.names, 1)]
    for name, count in Counter(names_used).items():
        if count > 1:
            raise ValueError(f"its header has {count} columns named {name!r}")
    return header._replace(names=names_used)


def _with_row_names(lines: list[str], separator: str | None) -> Header | None:
    """R's `write.table` quotes all names, and has none for its first column of row names."""
    for mark in [separator] if separator else (*_SEPARATORS, " "):
        is_quoted = re.fullmatch(rf'"[^"]*"({re.escape(mark)}"[^"]*")*\s*', lines[0])
        if is_quoted and all(line.startswith('"') for line in lines[1:] if line.strip()):
            names, *rows = filter(None, csv.reader(lines, delimiter=mark))
            is_wider = {len(row) for row in rows} == {len(names) + 1}
            if is_wider and any(map(_NUMBER.fullmatch, rows[0][1:])):
                return Header(mark, ["column_1", *names], 1)
    return None


def _header_for(lines: list[str], separator: str, expected: set[str]) -> tuple[_Fit, Header]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    rows = [(cells, line) for cells, line in rows if any(cells)] or [([""], 1)]
    _name_row_end([cells for cells, _ in rows])
    widths = Counter(len(cells) for cells, _ in rows)
    width = max(widths, key=lambda width: (width > 1, widths[width], width))
    last = max(_last_filled(cells) for cells, _ in rows if len(cells) == width)

    def could_be_header(cells: list[str]) -> bool:
        # A title fills the first cell or two; a header reaches as far as the data.
        filled = sum(map(bool, cells))
        return len(cells) >= width and (_last_filled(cells) >= last or filled >= max(last, 3))

    named = [i for i, row in enumerate(rows) if expected and expected <= set(map(loosely, row[0]))]
    position = (named or [i for i, (cells, _) in enumerate(rows) if could_be_header(cells)])[0]
    names, line = rows[position]
    is_no_data_row = position == 0 or not any(map(_NUMBER.fullmatch, names))
    regular_rows, is_no_comma = widths[width] - position, (separator != ",") == (width > 1)
    fit = _Fit(bool(named), width > 1, is_no_data_row, regular_rows, is_no_comma)
    return fit, Header(separator, names, line)


def _name_row_end(rows: list[list[str]]) -> None:
    """Extend the header by `ROW_END` if all rows below it have one more cell, which is empty."""
    below = list(takewhile(lambda cells: not cells[-1], reversed(rows)))[::-1]
    if not 0 < len(below) < len(rows):
        return
    names = rows[-len(below) - 1]
    is_header = len(names) > 1 and not _NUMBER.fullmatch(names[0])
    # Or else the first cells are row numbers that have no name, and the last column is empty.
    counts = len(below) >= 5 and all(cells[0] == str(i) for i, cells in enumerate(below, 1))
    is_clear = not counts or re.search(r"(?i)(id|index|nr|no|row|number)$", names[0])
    if is_header and is_clear and {len(cells) for cells in below} == {len(names) + 1}:
        names.append(ROW_END)


def _last_filled(cells: list[str]) -> int:
    return max((position for position, cell in enumerate(cells) if cell), default=-1)
