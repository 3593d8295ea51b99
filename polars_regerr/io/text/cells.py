"""What each text format gives: cells, some of which its reader may already have typed."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_regerr.io.text.values import Reading

HEAD_ROWS = 200
_BLOCK_BYTES = 1 << 18


class Unusual(Exception):
    """The fast reader cannot vouch for a file."""


class Cells(ABC):
    """The table of one file."""

    file: str
    head: pl.DataFrame
    """Its first rows."""
    separator = ","
    is_quoted = False
    """Whether the format tells text from numbers."""

    @abstractmethod
    def batches(self, readings: Mapping[str, Reading]) -> Iterator[pl.DataFrame]:
        """All rows, with at least the columns in `readings`. Numbers may come converted.

        If the readings do not fit, or after `Unusual`, the caller starts again.
        """

    def trimmed(self, text: pl.Expr) -> pl.Expr:
        """A cell without the spaces around it. In a table, nothing else is a missing value."""
        return (
            text.str.strip_chars() if self.is_quoted else text.str.strip_chars().replace("", None)
        )

    @abstractmethod
    def take_care(self) -> None:
        """Leave the fast reader. This may change the head."""


def open_text(file: str, encoding: str) -> io.TextIOWrapper:
    """Open a file, compressed or not, as text without its byte-order mark."""
    import pyarrow as pa

    return io.TextIOWrapper(
        pa.input_stream(file), "utf-8-sig" if is_utf8(encoding) else encoding, newline=""
    )


def is_utf8(encoding: str) -> bool:
    """Whether an encoding is the one that Polars reads."""
    return bool(re.fullmatch("utf[-_]?8", encoding, re.IGNORECASE))


def blocks(file: str) -> Iterator[NDArray[np.uint8]]:
    """A file's bytes, to search. Each block starts with the last two of the one before."""
    block = np.full(_BLOCK_BYTES + 2, ord("\n"), np.uint8)
    with open(file, "rb", buffering=0) as opened:
        while size := opened.readinto(block[2:].data):
            yield block[: size + 2]
            block[:2] = block[size : size + 2]
