"""The cells of a CSV file, without the rows that are not part of its table."""

import csv
import re
import shutil
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_regerr.io.formats import COMPRESSIONS
from polars_regerr.io.spool import gathered
from polars_regerr.io.text.cells import (
    BATCH_ROWS,
    HEAD_ROWS,
    Bytes,
    Cells,
    Unusual,
    count_in,
    is_utf8,
    open_bytes,
    open_text,
    scratch_file,
)
from polars_regerr.io.text.header import ROW_END, find_header
from polars_regerr.io.text.values import MISSING, Readings, starts_with_letter

_LONGEST_CELL = 2**31 - 1


class Delimited(Cells):
    """Read by Polars if it proves to be regular, else by pyarrow, and at last by Python."""

    def __init__(
        self, file: str, expected: Collection[str], separator: str | None, encoding: str
    ) -> None:
        if not is_utf8(encoding):
            copy, path = scratch_file(self)
            with open_text(file, encoding) as text, copy:
                shutil.copyfileobj(text, copy)
            file = path
        self.file = file
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        with open_text(file, "utf-8") as text:
            self._lines = list(islice(text, HEAD_ROWS))
        self._header = find_header(self._lines, separator, expected)
        self.separator, names = self._header.separator, self._header.names
        body = self._lines[self._header.lines :]
        rows = csv.reader(body, delimiter=self.separator, skipinitialspace=True)
        self.head = _tidy(self._frame([row for row in rows if len(row) == len(names)]))
        self.head = self.head.drop(ROW_END, strict=False)
        # pyarrow and Polars take the quotes of `1, "a, b"` for text, and so split the cell.
        self._needs_python = any(f'{self.separator} "' in line for line in body)
        is_plain_file = Path(file).suffix.lower() not in COMPRESSIONS
        self._is_fast = is_plain_file and not self._needs_python
        # Skipping unused columns of figures saves up to a fifth of the time. If a count shows that
        # they hold a word, which might be "Total", the file is read again with them.
        has_gaps = self.head[:, -1].has_nulls() or any(c.is_in(MISSING).any() for c in self.head)
        can_skip = not (has_gaps or ROW_END in names or any('"' in line for line in body))
        inner = self.head[:, 1:-1] if can_skip else ()
        self._figures = {column.name for column in inner if not starts_with_letter(column).any()}

    def batches(self, readings: Readings) -> Iterator[pl.DataFrame]:
        for batch in self._batches(readings):
            if ROW_END in batch.columns and (longer := batch.drop_nulls(ROW_END)).height:
                raise ValueError(f"a row ends with {longer[ROW_END][0]!r}, which has no header")
            yield batch

    def _batches(self, readings: Readings) -> Iterator[pl.DataFrame]:
        if self._is_fast:
            skipped = self._figures - readings.keys()
            try:
                yield from self._by_polars(readings, skipped)
            except Unusual, pl.exceptions.PolarsError:
                # If columns were skipped, Polars gets another try with all of them.
                self._is_fast, self._figures = bool(skipped), set()
                raise Unusual from None
            return
        for batch in self._by_python() if self._needs_python else self._by_pyarrow():
            self._refuse_unclosed_quote(batch)
            yield _tidy(batch)

    def _by_polars(self, readings: Readings, skipped: set[str]) -> Iterator[pl.DataFrame]:
        """Polars fills a short row with nulls and lets an open quote swallow lines.

        So the rows that it gives must account for every line and separator of the file.
        """
        if not self.separator.isascii() or all(each.kind != "plain" for each in readings.values()):
            raise Unusual  # Only a column of numbers shows a repeated header at no cost.
        codes = [n for n, r in readings.items() if r.kind == "exact" and r.dtype == pl.Int64]
        counts = self._count(with_zeros=bool(codes), with_words=bool(skipped))
        lines, separators, quotes, zeros, words = counts
        cells = self._scan(readings, whole=[] if zeros else codes).drop(cs.by_name(skipped))
        has_blank_rows = has_empty_ends = False
        for batch in gathered(cells.collect_batches(), lambda: BATCH_ROWS):
            lines -= batch.height
            if skipped and (quotes or batch[:, -1].has_nulls()):
                raise Unusual  # Polars notices a row that is too long only if it reads all columns.
            if batch[:, -1].has_nulls():
                size, batch = batch.height, batch.filter(~pl.all_horizontal(pl.all().is_null()))
                has_blank_rows |= batch.height < size
                has_empty_ends |= batch[:, -1].has_nulls()
            separators -= batch.height * (len(self._header.names) - 1)
            for text in (column for column in batch if column.dtype == pl.String):
                if quotes:
                    separators -= int(text.str.count_matches(self.separator, literal=True).sum())
                words -= int(starts_with_letter(text).sum()) if skipped else 0
            yield batch
        # The separators of a blank row could make up for those that a short one lacks.
        if separators or words or lines not in (0, -1) or (has_blank_rows and has_empty_ends):
            raise Unusual

    def _scan(self, readings: Readings, whole: list[str]) -> pl.LazyFrame:
        """The cells as text, but for plain numbers and the `whole` numbers of some labels."""
        numbers = {name: each.dtype for name, each in readings.items() if each.kind == "plain"}
        missing = {n: self.head[n].filter(self.head[n].is_in(MISSING)).first() for n in numbers}
        texts = dict.fromkeys(self._header.names, pl.String())
        return pl.scan_csv(
            self.file,
            has_header=False,
            skip_lines=self._header.lines,
            separator=self.separator,
            schema=texts | numbers | dict.fromkeys(whole, pl.Int64()),
            null_values={name: str(token or "NA") for name, token in missing.items()},
            glob=False,
        )

    def _count(self, *, with_zeros: bool, with_words: bool) -> list[int]:
        """Below the header: lines, separators, quotes and, if asked, cells like 007 and words."""

        def patterns(block: Bytes) -> list[Any]:
            found = [block == ord(mark) for mark in ("\n", self.separator, '"')]
            counted: list[Any] = [each[2:] for each in found]
            if not (with_zeros or with_words):
                return [*counted, False, False]
            edges, first, last = found[0] | found[1] | found[2], block[1:-1], block[2:]
            zeros = with_zeros and edges[:-2] & (first == ord("0")) & (last - ord("0") < 10)
            words = with_words and edges[1:-1] & (last >= ord("A")) & ~found[1][2:]
            return [*counted, zeros, words]

        title = "".join(["\n\n", *self._lines[: self._header.lines]]).encode()
        above = map(np.count_nonzero, patterns(np.frombuffer(title, np.uint8)))
        return [n - int(m) for n, m in zip(count_in(self.file, patterns), above, strict=True)]

    def _by_pyarrow(self) -> Iterator[pl.DataFrame]:
        import pyarrow as pa
        import pyarrow.csv

        # A Python callback, such as one for ragged rows, could abort the process as it exits.
        names = self._header.names
        try:
            reader = pyarrow.csv.open_csv(
                open_bytes(self.file),
                pyarrow.csv.ReadOptions(
                    column_names=names, skip_rows=self._header.lines, block_size=1 << 22
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            yield from map(pl.DataFrame, reader)
        except pa.ArrowInvalid:
            self._needs_python = True
            raise Unusual from None

    def _by_python(self) -> Iterator[pl.DataFrame]:
        with open_text(self.file, "utf-8") as text:
            body = islice(text, self._header.lines, None)
            rows = csv.reader(body, delimiter=self.separator, skipinitialspace=True)
            filled = (row for row in rows if "".join(row).strip(" \t\x1a"))
            while batch := list(islice(filled, BATCH_ROWS)):
                if ragged := [row for row in batch if len(row) != len(self._header.names)]:
                    raise self._ragged(self.separator.join(ragged[0]), len(ragged[0]))
                yield self._frame(batch)

    def _frame(self, rows: list[list[str]]) -> pl.DataFrame:
        return pl.DataFrame(rows, dict.fromkeys(self._header.names, pl.String), orient="row")

    def _ragged(self, row: str, cells: int) -> ValueError:
        return ValueError(
            f"the row {row[:80]!r} has {cells} cells where the "
            f"{'others have' if ROW_END in self._header.names else 'header has'} "
            f"{len(self._header.names)}; mend it, and quote cells that hold {self.separator!r}"
        )

    def _refuse_unclosed_quote(self, batch: pl.DataFrame) -> None:
        """A stray quote makes one cell of all the rows up to the next quote."""
        for column in batch:
            for cell in column.filter(column.str.contains_any(["\n", "\r"])).head(1000):
                first, *lines = cell.splitlines()
                for row in (line.split(self.separator) for line in lines):
                    has_number = any(re.fullmatch(r"[-+]?[\d.,]+", value) for value in row)
                    if len(row) == batch.width and has_number:
                        raise ValueError(
                            f"the quote before {first[:80]!r} is not closed on its row"
                        )


def _tidy(cells: pl.DataFrame) -> pl.DataFrame:
    # The parser keeps the quotes of a cell that starts with a space.
    loose = pl.all().str.replace(r'^ +"(.*)"\s*$', "$1")
    cells = cells.select(loose.str.strip_chars().replace("", None))
    # Joined exports repeat their header.
    is_header = pl.all_horizontal(cells[name].eq_missing(name) for name in cells.columns)
    return cells.filter(pl.any_horizontal(pl.all().is_not_null()) & ~is_header)
