"""What each text format gives: cells, some of which its reader may already have typed."""

import io
import os
import re
import tempfile
import weakref
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_regerr.io.formats import COMPRESSIONS
from polars_regerr.io.text.values import Readings

HEAD_ROWS = 200
BATCH_ROWS = 200_000
_BLOCK_BYTES = 1 << 19

Bytes = NDArray[np.uint8]


class Unusual(Exception):
    """A fast reader cannot vouch for a file."""


class Cells(ABC):
    """The table of one file."""

    file: str
    head: pl.DataFrame
    """Its first rows."""
    separator = ","
    is_quoted = False
    """Whether the format tells text from numbers."""
    typed: Collection[str] = ()
    """The columns whose numbers were no text, so that no decimal mark applies to them."""

    @abstractmethod
    def batches(self, readings: Readings) -> Iterator[pl.DataFrame]:
        """All rows, with at least the columns in `readings`. Numbers may come converted.

        The caller starts again if the readings do not fit, and after `Unusual`, which may have
        changed the head and leaves the next try to a more careful reader.
        """

    def trimmed(self, text: pl.Expr) -> pl.Expr:
        """A cell without the spaces around it. In a table, nothing else is a missing value."""
        stripped = text.str.strip_chars()
        return stripped if self.is_quoted else stripped.replace("", None)


def open_text(file: str, encoding: str) -> io.TextIOWrapper:
    """Open a file, compressed or not, as text without its byte-order mark."""
    encoding = "utf-8-sig" if is_utf8(encoding) else encoding
    return io.TextIOWrapper(open_bytes(file), encoding, newline="")


def open_bytes(file: str) -> Any:
    """Open a file as the pyarrow stream of its content, which may be compressed."""
    import pyarrow as pa

    return pa.input_stream(file, COMPRESSIONS.get(Path(file).suffix.lower()))


def scratch_file(owner: object) -> tuple[io.TextIOWrapper, str]:
    """A new file for UTF-8 text and its path. It lives as long as its `owner`."""
    handle, path = tempfile.mkstemp(".csv")
    weakref.finalize(owner, os.unlink, path)
    return open(handle, "w", encoding="utf-8", newline=""), path


def is_utf8(encoding: str) -> bool:
    """Whether an encoding is the one that Polars reads."""
    return bool(re.fullmatch("utf[-_]?8", encoding, re.IGNORECASE))


def count_in(file: str, patterns: Callable[[Bytes], list[NDArray[np.bool_]]]) -> list[int]:
    """How often each of some `patterns` of up to three bytes stands in a file.

    They get the file in blocks, each of which starts with the last two bytes of the one before.
    """
    size, threads = os.path.getsize(file), pl.thread_pool_size()
    with open(file, "rb") as opened:
        first = len(BOM_UTF8) * (opened.read(len(BOM_UTF8)) == BOM_UTF8)

    def count(starts: range) -> list[list[int]]:
        block, counts = np.full(_BLOCK_BYTES + 2, ord("\n"), np.uint8), []
        with open(file, "rb", buffering=0) as opened:
            for start in starts:
                skipped = 2 if start == first else 0
                opened.seek(start - 2 + skipped)
                length = skipped + opened.readinto(block[skipped:].data)
                counts.append([int(np.count_nonzero(each)) for each in patterns(block[:length])])
        return counts

    starts = range(first, size + 1, _BLOCK_BYTES)
    with ThreadPoolExecutor(threads) as pool:
        parts = pool.map(count, (starts[i::threads] for i in range(min(threads, len(starts)))))
        return [sum(each) for each in zip(*chain.from_iterable(parts), strict=True)]
