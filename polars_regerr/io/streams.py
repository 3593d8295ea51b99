"""Make streams of Arrow batches safe to read more than once."""

import tempfile
from collections.abc import Iterable, Sized
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import polars as pl

_SPOOLED: WeakKeyDictionary[object, pl.LazyFrame | None] = WeakKeyDictionary()


def spool(schema: Any, batches: Iterable[Any]) -> pl.LazyFrame:
    """Copy batches to a nameless temporary file, which lives as long as a plan reads it."""
    import pyarrow as pa

    # An IPC file allows one dictionary per column, where a stream may change it.
    plain = pa.schema(
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in schema
    )
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_file(file, plain) as writer:
            for batch in batches:
                writer.write_batch(batch if plain == schema else batch.cast(plain))
        file.seek(0)
        return pl.scan_ipc(file)


def scan_stream(source: Any) -> pl.LazyFrame:
    """Read an object with ``__arrow_c_stream__``, which may give its rows only once."""
    import pyarrow as pa

    if isinstance(source, Sized):
        # What knows its length is a table or a query, and gives its rows again.
        reader = pa.RecordBatchReader.from_stream(source)
        return spool(reader.schema, reader)
    seen = False
    with suppress(TypeError):  # Not every object can be remembered weakly.
        seen = source in _SPOOLED
        if (frame := _SPOOLED.setdefault(source, None)) is not None and _is_reader(source):
            return frame
    if seen and _SPOOLED[source] is None:
        raise ValueError("an earlier read of this stream failed part-way; open it again")
    reader = pa.RecordBatchReader.from_stream(source)
    frame = spool(reader.schema, reader)
    if frame.select(pl.len()).collect().item() == 0:
        raise ValueError("the stream gave no rows: it is empty, or was read before")
    with suppress(TypeError):
        _SPOOLED[source] = frame
    return frame


def _is_reader(source: object) -> bool:
    return hasattr(source, "read_next_batch")
