"""Notice files that change after they were opened.

Polars keeps a file's footer with the query, and would read new rows by the old count.
"""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import polars as pl
from polars.io.plugins import register_io_source

from polars_regerr.io.errors import UnreadableFileError
from polars_regerr.io.origins import in_a_plan

Stamps = Mapping[str, tuple[int, int] | None]
"""Each file's size and time of change; None if it is gone."""


def stamps_of(files: Iterable[str]) -> Stamps:
    """The files as they are now."""
    found = {file: os.stat(file) if os.path.exists(file) else None for file in files}
    return {file: stat and (stat.st_size, stat.st_mtime_ns) for file, stat in found.items()}


def require_unchanged(stamps: Stamps) -> None:
    """Raise if a file is no longer as it was."""
    for file, stamp in stamps_of(stamps).items():
        if stamp != stamps[file]:
            raise UnreadableFileError(f"{file} has changed since it was opened; read it again")


def watched(frame: pl.LazyFrame, stamps: Stamps) -> pl.LazyFrame:
    """The same rows, in a query that fails once one of their files has changed."""
    if not stamps:
        return frame
    watch = register_io_source(
        partial(_no_rows, stamps), schema=frame.collect_schema(), explain_detail=in_a_plan(stamps)
    )
    return pl.concat([watch, frame])


def afresh(frame: pl.LazyFrame) -> pl.LazyFrame:
    """A user's query of local files, without the footers that an earlier run has left in it."""
    plan = frame.explain(optimized=False)
    # Tables in memory would be copied, functions pickled, and remote footers fetched again.
    if re.search(r"(?i)DF \[|python|://", plan) or not re.search("(Parquet|Ipc) SCAN", plan):
        return frame
    return pl.LazyFrame.deserialize(io.BytesIO(frame.serialize()))


def _no_rows(stamps: Stamps, *_: object) -> Iterator[pl.DataFrame]:
    require_unchanged(stamps)
    return iter(())
