"""Keep batches, so that what was read once can be queried many times."""

import io
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import IO, Any, ClassVar, NamedTuple

import polars as pl
from polars.io.plugins import register_io_source

from polars_regerr.io.origins import in_a_plan

# All spools together keep this much in memory. Writing the rest costs a third of parsing it.
_MEMORY_BYTES = 1 << 28


class _Span(NamedTuple):
    start: int
    size: int


class Spool:
    """Batches that live as long as a plan reads them, in memory or in a nameless file.

    It pickles with its rows.
    """

    _alive: ClassVar[weakref.WeakSet[Spool]] = weakref.WeakSet()
    _lock: ClassVar[threading.Lock] = threading.Lock()

    def __init__(
        self, schema: pl.Schema, batches: Iterable[pl.DataFrame], files: Sequence[str] = ()
    ) -> None:
        self.schema = schema
        self._files = files
        self._bytes = 0
        with self._lock:
            self._alive.add(self)
        # Column by column, so that a query reads only those that it uses.
        self._batches = [{column.name: self._keep(column) for column in batch} for batch in batches]

    def frame(self) -> pl.LazyFrame:
        """The rows."""
        return register_io_source(self, schema=self.schema, explain_detail=in_a_plan(self._files))

    def __call__(
        self, columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        names = columns or self.schema.names()
        for kept in self._batches:
            batch = pl.DataFrame([self._read(kept[n]).cast(self.schema[n]) for n in names])
            if most is not None:
                batch = batch.head(most)
                most -= batch.height
            yield batch if predicate is None else batch.filter(predicate)
            if most == 0:
                return

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (self.schema, list(self(None, None, None, None)), self._files)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _keep(self, column: pl.Series) -> pl.Series | _Span:
        if column.null_count() == len(column):
            return pl.Series(column.name, dtype=pl.Null).clear(len(column))
        column = column.shrink_dtype() if column.dtype.is_integer() else column
        # The estimate leaves out the 16 bytes that each text takes by itself.
        size = int(column.estimated_size()) + 16 * len(column) * (column.dtype == pl.String)
        with self._lock:
            if size + sum(spool._bytes for spool in self._alive) <= _MEMORY_BYTES:
                self._bytes += size
                return column
        start = self._file.seek(0, io.SEEK_END)
        column.rechunk().to_frame().write_ipc_stream(self._file)
        return _Span(start, self._file.seek(0, io.SEEK_END) - start)

    def _read(self, kept: pl.Series | _Span) -> pl.Series:
        if isinstance(kept, pl.Series):
            return kept
        with self._lock:
            self._file.seek(kept.start)
            content = self._file.read(kept.size)
        return pl.read_ipc_stream(content).to_series()


def gathered(chunks: Iterable[pl.DataFrame], size: Callable[[], int]) -> Iterator[pl.DataFrame]:
    """The rows in batches of once to twice the `size` that is asked for, but for the last."""
    batch = None
    for piece in (piece for chunk in chunks for piece in chunk.iter_slices(size())):
        batch = piece if batch is None else batch.vstack(piece)
        if batch.height >= size():
            yield batch
            batch = None
    if batch is not None:
        yield batch


def spool_arrow(reader: Any, files: Sequence[str] = ()) -> pl.LazyFrame:
    """The rows of a pyarrow RecordBatchReader."""
    schema = pl.DataFrame(reader.schema.empty_table()).schema
    return Spool(schema, map(pl.DataFrame, reader), files).frame()
