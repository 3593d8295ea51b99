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
from polars_regerr.io.text.header import loosely
from polars_regerr.options import check_choice, needs_extra
from polars_regerr.spelling import option

_AMBIGUOUS = r"\W*[1-9]\d{0,2},\d{3}\W*"

with needs_extra("excel", "reading a workbook"):
    import python_calamine as calamine


class Sheet(Delimited):
    """A sheet, saved as CSV so that its titles, blank rows and values are judged the same way."""

    def __init__(
        self,
        file: str,
        wanted: Collection[str],
        name: str | None,
        decimal: str | None,
        date_format: str | None,
    ) -> None:
        has_merges = suffix_of(file) != ".ods"
        try:
            with open(file, "rb") as opened:
                sheet = _choose(calamine.load_workbook(opened), wanted, name, has_merges)
        except calamine.CalamineError as error:
            raise ValueError(f"it is empty, damaged or no workbook ({error})") from None
        rows = _rows(sheet, uncalculated_formulas(file, sheet.name), has_merges)
        texts = (cell for row in rows for cell in row if isinstance(cell, str))
        is_in_doubt = any(re.fullmatch(_AMBIGUOUS, text) for text in texts)
        columns = (
            _as_text(cells, decimal, date_format, is_in_doubt) for cells in zip(*rows, strict=True)
        )
        saved, path = scratch_file(self)
        with saved:
            csv.writer(saved).writerows(zip(*columns, strict=True))
        super().__init__(path, wanted, ",", "utf-8")


def _choose(book: Any, wanted: Collection[str], name: str | None, has_merges: bool) -> Any:
    """The named sheet, or the only one that has the wanted columns."""
    load = partial(book.get_sheet_by_name, load_merged_cells=has_merges)
    if name is not None:
        check_choice("sheet", name, book.sheet_names)
        return load(name)
    visible = (
        m.name for m in book.sheets_metadata if m.visible == calamine.SheetVisibleEnum.Visible
    )
    filled = [sheet for sheet in map(load, visible) if sheet.height]
    names = set(map(loosely, wanted))
    fitting = [
        sheet
        for sheet in filled
        if any(
            names <= {loosely(str(cell)) for cell in row}
            for row in sheet.to_python(nrows=HEAD_ROWS)
        )
    ]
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
            rows[top][left] = f"a formula in {name} that was never calculated"
    first = sheet.start[1] if sheet.start else 0
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        is_inside = top < len(rows) and left < len(rows[top])
        # A number further right is more likely an amount, which must count once.
        if is_inside and (left == first or not isinstance(rows[top][left], float)):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return [row[first:] for row in rows]


def _as_text(
    cells: Sequence[Any], decimal: str | None, date_format: str | None, is_in_doubt: bool
) -> list[str]:
    """A column's cells as text that reads back as their values, whatever its other cells say."""
    has_commas = any(
        isinstance(cell, str) and re.search(r"^\W*\d[\d. ]*,\d", cell) for cell in cells
    )
    is_timed = any(isinstance(cell, datetime) for cell in cells)
    days = {cell for cell in cells if isinstance(cell, date)}
    spelled = _in_format(days, date_format) if days and date_format else {}

    def text(cell: Any) -> str:
        if isinstance(cell, date):
            # Among times, midnight comes as a date.
            return spelled.get(cell) or str(cell) + " 00:00:00" * (is_timed and type(cell) is date)
        if not isinstance(cell, float):
            return str(cell)
        if cell.is_integer() and abs(cell) < 1e15:
            return str(int(cell))
        if decimal is None and (has_commas or is_in_doubt):
            # Without a mark, as in 1234e-3, it neither follows the text's mark nor settles it.
            sign, digits, exponent = Decimal(repr(cell)).as_tuple()
            return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
        return repr(cell).replace(".", decimal or ".")

    return list(map(text, cells))


def _in_format(days: Collection[date], date_format: str) -> dict[date, str]:
    """The days as the sheet's text spells its own, unless that would change one of them."""
    times = pl.Series([datetime.fromisoformat(day.isoformat()) for day in days])
    with suppress(pl.exceptions.PolarsError):
        texts = times.dt.to_string(date_format)
        if texts.str.to_datetime(date_format, time_unit="us").equals(times):
            return dict(zip(days, texts, strict=True))
    return {}
