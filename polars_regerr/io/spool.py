"""Keep batches in a temporary file, so that what was read once can be queried many times."""

import io
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source


class Spool:
    """A nameless file that lives as long as a plan reads it. It pickles with its rows."""

    def __init__(
        self, schema: pl.Schema, batches: Iterable[pl.DataFrame], origins: Iterable[str] = ()
    ) -> None:
        self.schema = schema
        self._origins = frozenset(origins)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        # For each batch, where each column is. A query reads only those that it uses.
        self._spans: list[dict[str, tuple[int, int]]] = []
        for batch in batches:
            self._spans.append({column.name: self._append(column) for column in batch})

    def frame(self) -> pl.LazyFrame:
        """The rows."""
        return register_io_source(self, schema=self.schema)

    def __call__(
        self, columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        names = columns or self.schema.names()
        for spans in self._spans:
            batch = pl.DataFrame([self._read(*spans[name]) for name in names])
            if most is not None:
                batch = batch.head(most)
                most -= batch.height
            yield batch if predicate is None else batch.filter(predicate)
            if most == 0:
                return

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (self.schema, list(self(None, None, None, None)), self._origins)

    def _append(self, column: pl.Series) -> tuple[int, int]:
        start = self._file.seek(0, io.SEEK_END)
        column.to_frame().write_ipc_stream(self._file)
        return start, self._file.seek(0, io.SEEK_END) - start

    def _read(self, start: int, size: int) -> pl.Series:
        with self._lock:
            self._file.seek(start)
            content = self._file.read(size)
        return pl.read_ipc_stream(content).to_series()


def spool_arrow(reader: Any, origins: Iterable[str] = ()) -> pl.LazyFrame:
    """The rows of a pyarrow RecordBatchReader."""
    schema = pl.DataFrame(reader.schema.empty_table()).schema
    return Spool(schema, map(pl.DataFrame, reader), origins).frame()
