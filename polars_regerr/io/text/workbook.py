"""The cells of a workbook's sheet."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any

import polars as pl

from polars_regerr.io.formats import suffix_of
from polars_regerr.io.text.cells import HEAD_ROWS, scratch_file
from polars_regerr.io.text.delimited import Delimited
from polars_regerr.io.text.formulas import uncalculated_formulas
from polars_regerr.io.text.header import find_header, loosely
from polars_regerr.io.text.values import UNCALCULATED
from polars_regerr.options import check_choice, needs_extra
from polars_regerr.spelling import option

_NUMBER = r"\W*(?:[A-Z]{1,3}\W+)?\d[\d\s.,'’]*(?:[eE][-+]?\d+)?\W*(?:[A-Z]{3}|kr|zł)?"

with needs_extra("excel", "reading a workbook"):
    import python_calamine as calamine


class Sheet(Delimited):
    """A sheet, saved as CSV so that its titles, blank rows and values are judged the same way."""

    def __init__(
        self,
        file: str,
        expected: Collection[str],
        name: str | None,
        decimal: str | None,
        date_format: str | None,
    ) -> None:
        has_merges = suffix_of(file) != ".ods"
        try:
            with open(file, "rb") as opened:
                sheet = _choose(calamine.load_workbook(opened), expected, name, has_merges)
        except calamine.CalamineError as error:
            raise ValueError(f"it is empty, damaged or no workbook ({error})") from None
        rows = _rows(sheet, uncalculated_formulas(file, sheet.name), has_merges)
        # The rows down to the header are no values, so they stay as they are shown.
        first_rows = (map(_shown, row) for row in rows[:HEAD_ROWS])
        lines = [",".join(re.sub(r'[,"\r\n]', " ", text) for text in row) for row in first_rows]
        above = find_header(lines, ",", expected).lines
        columns = list(zip(*rows[above:], strict=True))
        saved, path = scratch_file(self)
        with saved:
            csv.writer(saved).writerows(map(_shown, row) for row in rows[:above])
            texts = (_as_text(cells, decimal, date_format) for cells in columns)
            csv.writer(saved).writerows(zip(*texts, strict=True))
        super().__init__(path, expected, ",", "utf-8")
        named = zip(self.head.columns, columns, strict=False)
        self.typed = [name for name, cells in named if not _numbers_in_text(cells)]


def _choose(book: Any, expected: Collection[str], name: str | None, has_merges: bool) -> Any:
    """The named sheet, or the only one that has the wanted columns."""
    load = partial(book.get_sheet_by_name, load_merged_cells=has_merges)
    if name is not None:
        check_choice("sheet", name, book.sheet_names)
        return load(name)
    shown = calamine.SheetVisibleEnum.Visible
    visible = (load(each.name) for each in book.sheets_metadata if each.visible == shown)
    filled, names = [sheet for sheet in visible if sheet.height], set(map(loosely, expected))

    def has_header(sheet: Any) -> bool:
        rows = sheet.to_python(nrows=HEAD_ROWS)
        return any(names <= {loosely(str(cell)) for cell in row} for row in rows)

    fitting = list(filter(has_header, filled))
    if not filled:
        raise ValueError("it is empty")
    if len(fitting or filled) > 1:
        listed = ", ".join(repr(sheet.name) for sheet in fitting or filled)
        raise ValueError(f"it has the sheets {listed}; choose one with {option('sheet')}")
    return (fitting or filled)[0]


def _rows(sheet: Any, formulas: Mapping[tuple[int, int], str], has_merges: bool) -> list[list[Any]]:
    """The sheet's cells. An error cell is empty, and a label merged downwards is on each row."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), name in formulas.items():
        if top < len(rows) and left < len(rows[top]) and rows[top][left] == 0:
            rows[top][left] = UNCALCULATED + name
    first = sheet.start[1] if sheet.start else 0
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        is_inside = top < len(rows) and left < len(rows[top])
        # A number further right is more likely an amount, which must count once.
        if is_inside and (left == first or not isinstance(rows[top][left], float)):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return [row[first:] for row in rows]


def _shown(cell: Any) -> str:
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15
    return str(int(cell) if is_whole else cell)


def _numbers_in_text(cells: Sequence[Any]) -> list[str]:
    return [cell for cell in cells if isinstance(cell, str) and re.fullmatch(_NUMBER, cell)]


def _as_text(cells: Sequence[Any], decimal: str | None, date_format: str | None) -> list[str]:
    """A column's cells as text that reads back as their values, whatever its other cells say."""
    has_commas = any(decimal == "," or "," in text for text in _numbers_in_text(cells))
    is_timed = any(isinstance(cell, datetime) for cell in cells)
    days = {cell for cell in cells if isinstance(cell, date)}
    spelled = _in_format(days, date_format) if days and date_format else {}

    def text(cell: Any) -> str:
        if isinstance(cell, date):
            # Among times, midnight comes as a date.
            return spelled.get(cell) or str(cell) + " 00:00:00" * (is_timed and type(cell) is date)
        if has_commas and isinstance(cell, float) and not cell.is_integer():
            # Without a mark, as in 1234e-3, it neither follows the text's mark nor settles it.
            sign, digits, exponent = Decimal(repr(cell)).as_tuple()
            return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
        return _shown(cell)

    return list(map(text, cells))


def _in_format(days: Collection[date], date_format: str) -> dict[date, str]:
    """The days as the sheet's text spells its own, unless that would change one of them."""
    times = pl.Series([datetime.fromisoformat(day.isoformat()) for day in days])
    with suppress(pl.exceptions.PolarsError):
        texts = times.dt.to_string(date_format)
        if texts.str.to_datetime(date_format, time_unit="us").equals(times):
            return dict(zip(days, texts, strict=True))
    return {}
