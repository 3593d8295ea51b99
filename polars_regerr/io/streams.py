"""Make streams of Arrow batches safe to read more than once."""

from collections.abc import Sized
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import polars as pl

from polars_regerr.io.spool import spool_arrow

_SPOOLED: WeakKeyDictionary[object, pl.LazyFrame | None] = WeakKeyDictionary()


def scan_stream(source: Any) -> pl.LazyFrame:
    """Read an object with ``__arrow_c_stream__``, which may give its rows only once."""
    import pyarrow as pa

    if isinstance(source, Sized):
        # What knows its length is a table or a query, and gives its rows again.
        reader = pa.RecordBatchReader.from_stream(source)
        return spool_arrow(reader)
    seen = False
    with suppress(TypeError):  # Not every object can be remembered weakly.
        seen = source in _SPOOLED
        if (frame := _SPOOLED.setdefault(source, None)) is not None and _is_reader(source):
            return frame
    if seen and _SPOOLED[source] is None:
        raise ValueError("an earlier read of this stream failed part-way; open it again")
    reader = pa.RecordBatchReader.from_stream(source)
    frame = spool_arrow(reader)
    if frame.select(pl.len()).collect().item() == 0:
        raise ValueError("the stream gave no rows: it is empty, or was read before")
    with suppress(TypeError):
        _SPOOLED[source] = frame
    return frame


def _is_reader(source: object) -> bool:
    return hasattr(source, "read_next_batch")
