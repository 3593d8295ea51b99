"""Number the groups that keys make, and reduce arrays by those numbers."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]

# Infinite and NaN errors are data here, and pass through as they do in Polars.
ignoring_float_errors = np.errstate(all="ignore")

_SMALL_RANGE = 64
_FIRST_TABLE_BITS = 12
_GOLDEN = 0x9E3779B97F4A7C15


class Groups:
    """Each row's group, as a number below `size`."""

    def __init__(self, ids: Array, size: int) -> None:
        self.ids = ids
        self.size = size

    @classmethod
    def of(cls, keys: Iterable[pl.Series], rows: int) -> Groups:
        """The groups of equal keys; without keys, all rows are one."""
        return cls.crossing(map(cls.of_key, keys), rows)

    @classmethod
    def of_key(cls, key: pl.Series) -> Groups:
        """The groups of one key, among them null. A few numbers may stay unused."""
        if key.null_count() == len(key):
            return cls(np.zeros(len(key), np.intp), min(len(key), 1))
        physical = key.to_physical()
        if physical.dtype.is_integer() and physical.dtype not in (pl.Int128, pl.UInt128):
            filled = physical.fill_null(strategy="min") if key.has_nulls() else physical
            values = filled.to_numpy().astype(np.int64, copy=False)
            low, high = int(values.min()), int(values.max())
            if high - low < 2 * len(values) + _SMALL_RANGE:
                found = cls(values - low if low else values, high - low + 1)
            else:
                found = _by_runs(values.view(np.uint64))
            if key.has_nulls():
                ids = np.where(key.is_null().to_numpy(), found.size, found.ids)
                found = cls(ids, found.size + 1)
        else:
            # Among a million different labels, two share a 64-bit hash once in 10⁷ runs.
            found = _by_runs(key.hash().to_numpy())
        return found if found.size <= _SMALL_RANGE else found.compacted()

    @classmethod
    def crossing(cls, keys: Iterable[Groups], rows: int) -> Groups:
        """The combinations that occur of the groups of several keys."""
        crossed = None
        for key in keys:
            if crossed is None:
                crossed = key
                continue
            ids = crossed.ids * key.size
            ids += key.ids
            crossed = cls(ids, crossed.size * key.size)
            if crossed.size > 4 * rows:
                crossed = _by_table(ids.view(np.uint64)).compacted()
        return cls(np.zeros(rows, np.intp), 1) if crossed is None else crossed.compacted()

    def compacted(self) -> Groups:
        """The same groups without unused numbers."""
        used = np.flatnonzero(self.counts)
        if len(used) == self.size:
            return self
        renumbered = np.empty(self.size, np.intp)
        renumbered[used] = np.arange(len(used))
        compact = Groups(renumbered.take(self.ids), len(used))
        compact.counts = self.counts[used]
        return compact

    @cached_property
    def counts(self) -> Array:
        """The rows in each group."""
        counts = np.zeros(self.size, np.intp)
        np.add.at(counts, self.ids, 1)
        return counts

    @cached_property
    def some_row(self) -> Array:
        """The position of one row of each group."""
        rows = np.zeros(self.size, np.intp)
        rows[self.ids] = np.arange(len(self.ids))
        return rows

    def sum(self, values: Array) -> Array:
        """The sum in each group."""
        if self.size == 1:
            return np.array([values.sum(dtype=float)])
        # `bincount` would copy an array that Polars owns.
        total = np.zeros(self.size)
        np.add.at(total, self.ids, values.astype(float, copy=False))
        return total

    def sums(self, columns: Iterable[Array]) -> Iterator[Array]:
        """The `sum` of each column. Two go at a time, as complex numbers, in a third less time."""
        remaining, both = iter(columns), np.empty(len(self.ids), complex)
        for first in remaining:
            if self.size == 1 or (second := next(remaining, None)) is None:
                yield self.sum(first)
                continue
            both.real, both.imag = first, second
            totals = np.zeros(self.size, complex)
            np.add.at(totals, self.ids, both)
            yield from (totals.real.copy(), totals.imag.copy())

    def max(self, values: Array) -> Array:
        """The maximum in each group: NaN if any value is, and −inf of none."""
        highest = np.full(self.size, -np.inf)
        np.maximum.at(highest, self.ids, values)
        return highest

    def of_heaviest(self, values: Array, weights: Array | None) -> Array:
        """The value on each group's heaviest row, which lies near the group's weighted mean."""
        if weights is None and len(values):
            return values[self.some_row]
        picked = np.zeros(self.size)
        if weights is not None:
            rows = np.flatnonzero(weights == self.max(weights).take(self.ids))
            picked[self.ids[rows]] = values[rows]
        return picked


def columns_named(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """The columns of exactly these names, if any."""
    return pl.DataFrame([frame.get_column(name) for name in names])


def positions(keys: pl.DataFrame, among: pl.DataFrame, rows: int) -> Array:
    """For each of the `rows` of `keys`, the row of `among` that equals it; −1 if none does."""
    if not among.width:
        return np.zeros(rows, np.intp)
    both = pl.concat([among, keys[among.columns]])
    groups = Groups.of(both, both.height)
    found: Array = np.full(groups.size, -1)
    found[groups.ids[: among.height]] = np.arange(among.height)
    return found.take(groups.ids[among.height :])


def _by_runs(words: Array) -> Groups:
    """Sorted keys, such as those of series, need only the first of each run looked up."""
    is_first = np.concatenate([[True], words[1:] != words[:-1]])
    if np.count_nonzero(is_first) > len(words) // 4:
        return _by_table(words)
    firsts = np.flatnonzero(is_first)
    runs = _by_table(words[firsts]).compacted()
    return Groups(runs.ids.repeat(np.diff(firsts, append=len(words))), runs.size)


def _by_table(words: Array, attempt: int = 0) -> Groups:
    """A hash table for whole arrays: values that lose their slot try again in another one."""
    bits = len(words).bit_length() if attempt else _FIRST_TABLE_BITS
    scrambled = words * np.uint64(pow(_GOLDEN, attempt + 1, 2**64))
    scrambled >>= np.uint64(64 - bits)
    slots, size = scrambled.view(np.int64), 1 << bits
    table = np.empty(size, np.uint64)
    table[slots] = words
    lost = np.flatnonzero(table.take(slots) != words)
    if len(lost):
        others = _by_table(words[lost], attempt + 1)
        slots[lost] = others.ids + size
        size += others.size
    return Groups(slots, size)
