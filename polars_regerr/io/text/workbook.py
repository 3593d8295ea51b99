"""The cells of a workbook's sheet."""

import csv
import os
import tempfile
import weakref
from collections.abc import Collection
from datetime import date, datetime
from functools import partial
from typing import Any

from polars_regerr.io.formats import suffix_of
from polars_regerr.io.text.cells import HEAD_ROWS
from polars_regerr.io.text.delimited import Delimited
from polars_regerr.io.text.header import loosely
from polars_regerr.options import check_choice, needs_extra
from polars_regerr.spelling import option

with needs_extra("excel", "reading a workbook"):
    import python_calamine as calamine


class Sheet(Delimited):
    """A sheet, saved as CSV so that its titles, blank rows and values are judged the same way."""

    def __init__(self, file: str, wanted: Collection[str], sheet: str | None) -> None:
        try:
            with open(file, "rb") as opened:
                rows = _rows(
                    _choose(
                        calamine.load_workbook(opened), wanted, sheet, suffix_of(file) != ".ods"
                    )
                )
        except calamine.CalamineError as error:
            raise ValueError(str(error)) from None
        timed = {i for row in rows for i, cell in enumerate(row) if isinstance(cell, datetime)}
        handle, saved = tempfile.mkstemp(".csv")
        weakref.finalize(self, os.unlink, saved)
        with open(handle, "w", encoding="utf-8", newline="") as text:
            csv.writer(text).writerows(
                (_text(cell, i in timed) for i, cell in enumerate(row)) for row in rows
            )
        super().__init__(saved, wanted, ",", "utf-8")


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


def _rows(sheet: Any) -> list[list[Any]]:
    """The sheet's cells. An error cell is empty, and a label merged downwards is on each row."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    first = sheet.start[1] if sheet.start else 0
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        is_inside = top < len(rows) and left < len(rows[top])
        # A number further right is more likely an amount, which must count once.
        if is_inside and (left == first or not isinstance(rows[top][left], float)):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return [row[first:] for row in rows]


def _text(cell: Any, is_timed: bool) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    # Among times, midnight comes as a date.
    return f"{cell} 00:00:00" if is_timed and type(cell) is date else str(cell)
