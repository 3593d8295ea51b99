"""An open source of rows, and what a caller wants of it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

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

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.frame,)

    def then(self, step: Callable[[pl.LazyFrame], pl.LazyFrame]) -> "Source":
        """The source after a step that takes each row by itself."""
        parts = self.parts
        return Source(step(self.frame), parts and (lambda: (Part(step(f), n) for f, n in parts())))


class Files(NamedTuple):
    """Paths with the options of `scan`, to be opened once it is known what is wanted of them."""

    paths: Sequence[str]
    options: Mapping[str, Any]


class Wanted(NamedTuple):
    """The columns that will be used, and as what. Only these need converting."""

    numbers: Collection[str] = ()
    labels: Collection[str] = ()
    dates: Collection[str] = ()
    others: Collection[str] | None = None
    """Columns of any type; None for all."""
    number_prefixes: tuple[str, ...] = ()

    def uses(self, name: str) -> bool:
        """Whether a column is wanted at all."""
        return (
            self.others is None
            or self.is_number(name)
            or name in (*self.labels, *self.dates, *self.others)
        )

    def is_number(self, name: str) -> bool:
        """Whether a column must hold numbers."""
        return name in self.numbers or name.startswith(self.number_prefixes)
