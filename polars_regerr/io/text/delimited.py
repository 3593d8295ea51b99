"""The cells of a CSV file, without the rows that are not part of its table."""

import csv
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_regerr.io.formats import COMPRESSIONS
from polars_regerr.io.spool import gathered
from polars_regerr.io.text.cells import (
    HEAD_ROWS,
    Bytes,
    Cells,
    Unusual,
    count_in,
    is_utf8,
    open_bytes,
    open_text,
    scratch_file,
    starts_with_letter,
)
from polars_regerr.io.text.header import ROW_END, find_header
from polars_regerr.io.text.values import MISSING, Reading

_BATCH_ROWS = 100_000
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
        # Columns of figures can be skipped if no word in them, such as "Total", can be missed.
        self._figures = [c.name for c in self.head[:, 1:-1] if not starts_with_letter(c).any()]
        if any('"' in line for line in body) or ROW_END in names or self.head[:, -1].has_nulls():
            self._figures = []

    def batches(self, readings: Mapping[str, Reading]) -> Iterator[pl.DataFrame]:
        for batch in self._batches(readings):
            if ROW_END in batch.columns and (longer := batch.drop_nulls(ROW_END)).height:
                raise ValueError(f"a row ends with {longer[ROW_END][0]!r}, which has no header")
            yield batch

    def _batches(self, readings: Mapping[str, Reading]) -> Iterator[pl.DataFrame]:
        if self._is_fast:
            skipped = [name for name in self._figures if name not in readings]
            try:
                yield from self._by_polars(readings, skipped)
            except (Unusual, pl.exceptions.PolarsError):
                self._is_fast, self._figures = bool(skipped), []
                raise Unusual from None
            return
        for batch in self._by_python() if self._needs_python else self._by_pyarrow():
            self._refuse_unclosed_quote(batch)
            yield _tidy(batch)

    def _by_polars(
        self, readings: Mapping[str, Reading], skipped: list[str]
    ) -> Iterator[pl.DataFrame]:
        names, mark = self._header.names, self.separator
        typed = {name: each.dtype for name, each in readings.items() if each.kind == "plain"}
        if not typed or not mark.isascii():
            raise Unusual  # Only a column of numbers shows a repeated header at no cost.
        tokens = {
            name: self.head[name].filter(self.head[name].is_in(MISSING)).first() for name in typed
        }
        codes = [
            n for n, each in readings.items() if each.kind == "exact" and each.dtype == pl.Int64
        ]
        lines, marks, quotes, zeros, words = self._count(zeros=bool(codes), words=bool(skipped))
        if quotes or any(tokens.values()):
            skipped = []  # Both spoil the count of words.
        cells = pl.scan_csv(
            self.file,
            has_header=False,
            skip_lines=self._header.lines,
            separator=mark,
            schema=dict.fromkeys(names, pl.String())
            | typed
            | dict.fromkeys([] if zeros else codes, pl.Int64()),
            null_values={name: str(token or "NA") for name, token in tokens.items()},
            glob=False,
        )
        # Polars fills a short row with nulls and lets an open quote swallow lines, so count both.
        has_blanks = ends_empty = False
        for batch in gathered(cells.drop(cs.by_name(skipped)).collect_batches(), _BATCH_ROWS):
            lines -= batch.height
            if batch[:, -1].has_nulls():
                if skipped:
                    raise Unusual  # It notices a row that is too long only if it reads all columns.
                size, batch = batch.height, batch.filter(~pl.all_horizontal(pl.all().is_null()))
                has_blanks |= batch.height < size
                ends_empty |= batch[:, -1].has_nulls()
            marks -= batch.height * (len(names) - 1)
            texts = [column for column in batch if column.dtype == pl.String]
            if quotes:
                marks -= sum(int(c.str.count_matches(mark, literal=True).sum()) for c in texts)
            if skipped:
                words -= sum(int(starts_with_letter(column).sum()) for column in texts)
            yield batch
        # The separators of a blank row could make up for those that a short one lacks.
        if marks or lines not in (0, -1) or (has_blanks and ends_empty) or (skipped and words):
            raise Unusual

    def _count(self, *, zeros: bool, words: bool) -> list[int]:
        """Below the header: lines, separators, quotes, and cells that start like 007 or a word."""

        def patterns(block: Bytes) -> list[Any]:
            found = [block == ord(mark) for mark in ("\n", self.separator, '"')]
            edges = found[0] | found[1] | found[2] if zeros or words else found[0]
            return [
                *(each[2:] for each in found),
                zeros and edges[:-2] & (block[1:-1] == ord("0")) & (block[2:] - ord("0") < 10),
                words and edges[1:-1] & (block[2:] >= ord("A")) & ~found[1][2:],
            ]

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
            while batch := list(islice(filled, _BATCH_ROWS)):
                for row in (row for row in batch if len(row) != len(self._header.names)):
                    raise self._ragged(self.separator.join(row), len(row))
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
