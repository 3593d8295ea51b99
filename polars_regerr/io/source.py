"""An open source of rows, and what a caller wants of it."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import polars as pl

from polars_regerr.io.changes import Stamps, watched
from polars_regerr.io.origins import Origin, made_from

ROWS_PER_PART = 2_000_000


class Part(NamedTuple):
    """Some rows of a source, as a plan that another process can run."""

    frame: pl.LazyFrame
    file: str | None = None


class Source(NamedTuple):
    """All rows, and a way to split them."""

    frame: pl.LazyFrame
    parts: Callable[[], Iterator[Part]] | None = None
    """None where the rows are at hand only in this process."""
    origin: Origin = Origin()
    stamps: Stamps = {}  # noqa: RUF012
    """The files that `frame` reads each time it runs, as they were when it was opened."""
    notes: tuple[str, ...] = ()
    """What a reader must know of how the rows came about."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.frame, None, *self[2:])

    def then(self, step: Callable[[pl.LazyFrame], pl.LazyFrame]) -> Source:
        """The source after a step that takes each row by itself."""
        parts = self.parts
        stepped = parts and (lambda: (Part(step(frame), file) for frame, file in parts()))
        return self._replace(frame=step(self.frame), parts=stepped)

    def holding(self, rows: pl.DataFrame, *notes: str) -> Source:
        """The source after its rows were read and reshaped into these."""
        return self._replace(frame=rows.lazy(), parts=None, stamps={}, notes=(*self.notes, *notes))

    def joined(self, other: Source, rows: pl.LazyFrame, *notes: str) -> Source:
        """The source of a query that reads both this one and another."""
        origin = self.origin._replace(
            files=self.origin.files | other.origin.files,
            is_whole=self.origin.is_whole and other.origin.is_whole,
        )
        stamps = {**self.stamps, **other.stamps}
        return Source(rows, None, origin, stamps, (*self.notes, *other.notes, *notes))

    def for_the_user(self) -> pl.LazyFrame:
        """The rows as a query that knows its files, and notices if they change."""
        return made_from(watched(self.frame, self.stamps), self.origin)


class Deferred(NamedTuple):
    """A source that is opened once it is known which of its columns are used."""

    open: Callable[[ColumnUses], Source]


class ColumnUses(NamedTuple):
    """The columns that will be used, and as what. Only these need converting."""

    numbers: Collection[str] = ()
    labels: Collection[str] = ()
    dates: Collection[str] = ()
    others: Collection[str] | None = None
    """Columns of any type; None for all."""
    number_prefixes: tuple[str, ...] = ()

    def includes(self, name: str) -> bool:
        """Whether a column is wanted at all."""
        named = (*self.labels, *self.dates, *(self.others or ()))
        return self.others is None or self.is_number(name) or name in named

    @property
    def typed(self) -> list[str]:
        """The columns that are wanted as one kind."""
        return [*self.numbers, *self.labels, *self.dates]

    def is_number(self, name: str) -> bool:
        """Whether a column must hold numbers."""
        return name in self.numbers or name.startswith(self.number_prefixes)
