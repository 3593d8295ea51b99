"""How many rows were read, and over what times."""

from typing import Any, NamedTuple

import polars as pl


class Extent(NamedTuple):
    """A number of rows, and the range of their column `time`."""

    rows: int = 0
    time: str | None = None
    first: Any = None
    last: Any = None

    @classmethod
    def of(cls, batch: pl.DataFrame, time: str | None) -> "Extent":
        """The extent of some rows."""
        ends = (batch[time].min(), batch[time].max()) if time else ()
        return cls(batch.height, time, *ends)

    def including(self, other: "Extent") -> "Extent":
        """The extent of these rows and some others."""
        ends = [end for end in (*self[2:], *other[2:]) if end is not None] or [None]
        return Extent(self.rows + other.rows, other.time, min(ends), max(ends))
