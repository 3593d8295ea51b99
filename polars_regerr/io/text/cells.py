"""What each text format gives: cells, some of which its reader may already have typed."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

import polars as pl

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
        """All rows, with at least the columns in `readings`. A "plain" one may come converted.

        If the readings do not fit, or after `Unusual`, the caller starts again.
        """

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


def count_bytes(file: str, *patterns: bytes) -> list[int]:
    """How often each run of one or two bytes stands in a file, at about the speed of reading it."""
    import numpy as np

    # The first byte is the last of the block before, so that no pair is cut in two.
    block, counts = np.zeros(_BLOCK_BYTES + 1, np.uint8), [0] * len(patterns)
    with open(file, "rb", buffering=0) as opened:
        while size := opened.readinto(block[1:].data):
            for i, pattern in enumerate(patterns):
                found = block[1 : size + 1] == pattern[-1]
                if len(pattern) > 1:
                    found &= block[:size] == pattern[0]
                counts[i] += int(np.count_nonzero(found))
            block[0] = block[size]
    return counts
