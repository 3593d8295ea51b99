"""Read text files into one typed LazyFrame.

Each column is read as its first values suggest. A value that doesn't fit joins those, the
column is judged again, and the file is read again. So a clean file is read once.
"""

import csv
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

import polars as pl

from polars_regerr.guard import guard
from polars_regerr.io.errors import reading, require_columns, require_same_columns
from polars_regerr.io.formats import Format
from polars_regerr.io.kinds import of_one_kind
from polars_regerr.io.paths import Partition
from polars_regerr.io.source import ColumnUses
from polars_regerr.io.spool import Spool, gathered
from polars_regerr.io.text.cells import BATCH_ROWS, Cells, Unusual
from polars_regerr.io.text.delimited import Delimited
from polars_regerr.io.text.header import loosely
from polars_regerr.io.text.records import Records
from polars_regerr.io.text.totals import SUSPECT, find_totals, label_columns, suspects
from polars_regerr.io.text.values import TEXT, Reading, Role, reading_of, settle
from polars_regerr.options import check_choice
from polars_regerr.spelling import option

_EXAMPLES = 20
_MOST_CODES = 10_000


class TextOptions(NamedTuple):
    """What `scan` takes for text files."""

    numbers: Collection[str] = ()
    labels: Collection[str] = ()
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None


class _Misfit(Exception):
    """Some rows hold values that the readings don't fit."""


def scan_text(
    files: Mapping[str, Partition], format: Format, uses: ColumnUses, options: TextOptions
) -> pl.LazyFrame:
    """The columns that are used of some files, each judged by all of its values."""
    check_choice("decimal", options.decimal, (None, ".", ","))
    if options.separator is not None and len(options.separator) != 1:
        raise ValueError(f"separator must be one character; got {options.separator!r}")
    numbers, labels = ([names] if isinstance(names, str) else names for names in options[:2])
    uses = uses._replace(numbers=[*uses.numbers, *numbers], labels=[*uses.labels, *labels])
    # A part of an export may well be empty.
    filled = [file for file in files if os.path.getsize(file)] or list(files)
    tables = [_Table(file, format, uses, options, files[file]) for file in filled]
    if format in ("csv", "excel"):
        require_same_columns(filled, [table.names.values() for table in tables])
    known = {name for table in tables for name in table.names.values()}
    named = [*numbers, *labels, *(name for name in uses.typed if name in known)]
    for table in tables:
        require_columns(named, [*table.names.values(), *files[table.file]], f" in {table.file}")

    while True:
        texts = pl.concat([table.sample for table in tables], how="diagonal")
        readings = {
            column.name: reading_of(
                column, _role(uses, column.name), options.date_format, quoted=tables[0].is_quoted
            )
            for column in texts
        }
        if all(table.read(readings) for table in tables):
            break
    keys = partition_table({file: files[file] for file in filled}, uses, options.date_format)
    frames = [with_partition(table.frame(), keys, i) for i, table in enumerate(tables)]
    if len(frames) == 1:
        return frames[0]
    alike = of_one_kind(dict(zip(filled, frames, strict=True)), uses)
    return pl.concat(alike, how="diagonal_relaxed")


def with_partition(frame: pl.LazyFrame, keys: pl.DataFrame, row: int) -> pl.LazyFrame:
    """A file's rows with its row of the `partition_table`. A column that it stores wins."""
    stored = frame.collect_schema()
    return frame.with_columns(
        pl.lit(key[row], key.dtype).alias(key.name) for key in keys if key.name not in stored
    )


def partition_table(
    files: Mapping[str, Partition], uses: ColumnUses, date_format: str | None = None
) -> pl.DataFrame:
    """A row per file, of its ``key=value`` folders. As labels, `007` stays `007`."""
    keys = dict.fromkeys(next(iter(files.values())), pl.String)
    texts = pl.DataFrame(list(files.values()) if keys else None, keys)
    columns = []
    for text in texts:
        role: Role = "date" if text.name in uses.dates else "label"
        found = reading_of(text, role, date_format, quoted=False)
        # Days that could be read either way round stay as they are written.
        value = pl.lit(text) if found.problem else found.convert(pl.lit(text))
        columns.append(pl.select(value.alias(text.name)).to_series())
    return pl.DataFrame(columns)


def _role(uses: ColumnUses, name: str) -> Role:
    if uses.is_number(name):
        return "number"
    return "date" if name in uses.dates else "label" if name in uses.labels else None


def _cells_of(
    file: str, format: Format, uses: ColumnUses, options: TextOptions, partition: Partition
) -> Cells:
    def stored(names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in partition and ":" not in name]

    anchors = stored(uses.numbers or uses.labels)
    if format == "csv":
        return Delimited(file, anchors, options.separator, options.encoding)
    if format == "excel":
        from polars_regerr.io.text.workbook import Sheet

        return Sheet(file, anchors, options.sheet, options.decimal, options.date_format)
    asked = stored([*uses.typed, *(uses.others or ())])
    return Records(file, asked, options.encoding, needs_all=uses.others is None)


class _Table:
    """One file, with the rows that its columns are judged by."""

    sample: pl.DataFrame
    _untidy: set[str]
    """The columns in which some text is not as it should be, such as with spaces around it."""
    _known: dict[str, pl.Series]
    """For each column, the texts that are known to fit, until they are too many to look up."""

    def __init__(
        self, file: str, format: Format, uses: ColumnUses, options: TextOptions, keys: Partition
    ) -> None:
        self.file, self._uses, self._options = file, uses, options
        with self._errors():
            self._cells = _cells_of(file, format, uses, options, keys)
        self.is_quoted = self._cells.is_quoted
        self._readings: dict[str, Reading] | None = None
        self._take_head()

    def read(self, readings: dict[str, Reading]) -> bool:
        """Convert the file by these readings, unless that is done. False if they must change."""
        own = {name: readings[name] for name in self.sample.columns}
        typed = {self.names[column] for column in self._cells.typed} & own.keys()
        for names, decimal in ((own.keys() - typed, self._options.decimal), (typed, ".")):
            own |= settle({n: own[n] for n in names}, self.sample, decimal, self._cells.separator)
        if own == self._readings:
            return True
        with self._errors():
            try:
                self._has_suspects, self._untidy, self._known = False, set(), {}
                batches = self._cells.batches(self._for_reader(own))
                checked = (self._checked(b, own) for b in gathered(batches, lambda: BATCH_ROWS))
                first = next(checked, None)
                first = self._checked(self._cells.head.clear(), own) if first is None else first
                self._spool = Spool(first.schema, chain([first], checked), [self.file])
            except _Misfit as misfit:
                self.sample = pl.concat([self.sample, misfit.args[0]])
                return False
            except Unusual:
                self._take_head()
                return False
            self._readings = own
        return True

    def frame(self) -> pl.LazyFrame:
        """The rows. A column that cannot be read fails the queries that use it, and only those."""
        assert self._readings is not None
        refusals = []
        for name, each in self._readings.items():
            if each.problem:
                message = f"column {name!r} of {self.file} {each.problem}"
                if self._uses.is_number(name):
                    raise ValueError(message)
                column = pl.selectors.by_name(name).as_expr()
                refusals.append(each.refusal(column, message).alias(name))
        rows = self._without_totals(self._converted()).drop(SUSPECT).with_columns(refusals)
        # The others' names still serve to suggest what a misspelt one meant.
        unused = (name for name in self.names.values() if not self._uses.includes(name))
        return rows.with_columns(pl.lit(None).alias(name) for name in unused)

    def _without_totals(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """The rows, whose numbers fail a query unless it has filtered out those of totals."""
        numbers = [
            name
            for name, dtype in rows.collect_schema().items()
            if dtype.is_numeric() and _role(self._uses, name) != "label"
        ]
        if not self._has_suspects or not (found := find_totals(rows, numbers)):
            return rows
        values = pl.selectors.by_name(numbers).as_expr()
        message = f"cannot read {self.file}: {found[1]}"
        return rows.with_columns(guard(values, bad=found[0], message=message).name.keep())

    def _take_head(self) -> None:
        head, uses, named = self._cells.head, self._uses, self._uses.typed
        self.names = {column: column for column in head.columns}
        for name in set(named) - set(head.columns):
            # A header may differ from the wanted name in case or spacing.
            alike = [c for c in head.columns if c not in named and loosely(c) == loosely(name)]
            self.names |= dict.fromkeys(alike, name) if len(alike) == 1 else {}
        self._used = {column: name for column, name in self.names.items() if uses.includes(name)}
        texts = (head[c].alias(n) for c, n in self._used.items() if head[c].dtype == pl.String)
        self.sample = pl.DataFrame([text.str.strip_chars() for text in texts])
        self._labels = {} if self.is_quoted else label_columns(head)
        self._readings = None

    def _for_reader(self, readings: dict[str, Reading]) -> dict[str, Reading]:
        """By the file's own names. Whole numbers are "exact" where 007 would be a code."""

        def shown(name: str) -> Reading:
            each = readings.get(name, TEXT)
            may_be_code = each.dtype == pl.Int64 and not self._uses.is_number(name)
            return each._replace(kind="exact") if may_be_code else each

        return {column: shown(name) for column, name in self._used.items()}

    def _checked(self, batch: pl.DataFrame, readings: dict[str, Reading]) -> pl.DataFrame:
        """The used columns, once their text is known to fit. It is converted only when queried."""
        columns, distinct = [], {}
        for column, name in self._used.items():
            values = batch[column].alias(name)
            if name in readings and values.dtype == pl.String:
                values, distinct[column] = self._coded(values, readings[name])
            columns.append(values)
        numbers = [column for column, name in self._used.items() if self._uses.is_number(name)]
        suspect = suspects(batch, distinct, self._labels, numbers)
        self._has_suspects |= suspect.count() > 0
        return pl.DataFrame([*columns, suspect])

    def _coded(self, texts: pl.Series, reading: Reading) -> tuple[pl.Series, pl.Series]:
        """Check some texts. Give them back, as an Enum if all were known, and each of them once."""
        known = self._known.get(texts.name, texts.clear())
        if 0 < len(known) <= _MOST_CODES:
            coded = texts.cast(pl.Enum(known), strict=False)
            if coded.null_count() == texts.null_count():
                return coded, known
        distinct = texts.unique().drop_nulls()
        self._check(distinct, reading)
        if len(known) <= _MOST_CODES:
            self._known[texts.name] = pl.concat([known, distinct]).unique()
        return texts, distinct

    def _check(self, texts: pl.Series, reading: Reading) -> None:
        name, text, value = texts.name, pl.col("text"), pl.col("value")
        both = texts.to_frame("raw").with_columns(text=self._cells.trimmed(pl.col("raw")))
        both = both.with_columns(value=reading.convert(text))
        if not both["raw"].equals(both["value" if reading.kind == "text" else "text"]):
            self._untidy.add(name)
        misfit = reading.misfit(text, value)
        if reading.dtype == pl.Int64 and not self._uses.is_number(name):
            misfit |= text.str.starts_with("0") & (text.str.len_bytes() > 1)
        if (odd := both.filter(misfit)).height:
            examples = odd["text"].sort().head(_EXAMPLES).alias(name)
            if examples.is_in(self.sample[name].implode()).all():
                raise ValueError(f"column {name!r} holds {examples[0]!r}, unlike its other values")
            raise _Misfit(self.sample.clear(len(examples)).with_columns(examples))

    def _converted(self) -> pl.LazyFrame:
        assert self._readings is not None
        conversions = []
        for name, each in self._readings.items():
            is_done = self._spool.schema[name] != pl.String or each.kind == "text"
            if name in self._untidy or not is_done:
                text = pl.selectors.by_name(name).as_expr()
                text = self._cells.trimmed(text) if name in self._untidy else text
                conversions.append(each.convert(text).alias(name))
        return self._spool.frame().with_columns(conversions)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        with reading(self.file):
            try:
                yield
            except UnicodeError:
                raise ValueError(
                    f"it holds a NUL byte or is not {self._options.encoding} text; name its "
                    "encoding, as in "
                    f"{option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}"
                ) from None
            except (LookupError, csv.Error) as error:
                raise ValueError(str(error)) from None
