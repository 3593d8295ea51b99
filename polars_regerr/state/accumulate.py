"""Turn rows into the state of each grouping, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import polars as pl

from polars_regerr.io.spool import gathered
from polars_regerr.naming import PRIVATE, KeyNames
from polars_regerr.options import as_list
from polars_regerr.state.clusters import limit_clusters
from polars_regerr.state.groups import Groups, columns_named
from polars_regerr.state.layout import Layout
from polars_regerr.state.sums import State, TermInputs, merge_groups, stack

Grain = tuple[KeyNames, tuple[KeyNames, ...]]
"""Keys to reduce the rows by, and the groupings that roll up from them."""

# Small batches stay in the processor's cache. They grow while their states are nearly as long.
_FIRST_BATCH_ROWS = 350_000
_MOST_BATCH_CELLS = 16_000_000
_ROWS_PER_STATE_ROW = 8
# Groupings share a pass over a batch while its groups keep about this many rows each.
_ROWS_PER_GROUP = 16
# A grouping that adds no key to a pass joins it even if its groups are this much smaller.
_LEEWAY = 4
_PENDING_CELLS = 2_000_000
_MOST_THREADS = 8
# They keep the threads busy while the caller merges.
_WAITING_ITEMS = 2


class Extent(NamedTuple):
    """A number of rows, and the range of their column `time`."""

    rows: int = 0
    time: str | None = None
    first: Any = None
    last: Any = None

    @classmethod
    def of(cls, batch: pl.DataFrame, time: str | None) -> Extent:
        """The extent of some rows."""
        ends = (batch[time].min(), batch[time].max()) if time else ()
        return cls(batch.height, time, *ends)

    def including(self, other: Extent) -> Extent:
        """The extent of these rows and some others."""
        ends = [end for end in (*self[2:], *other[2:]) if end is not None] or [None]
        return Extent(self.rows + other.rows, other.time, min(ends), max(ends))


@dataclass(frozen=True)
class Job:
    """What to compute from the rows. It pickles, so any process can run it."""

    layout: Layout
    keys: dict[str, pl.Expr]
    groupings: Sequence[KeyNames]
    subgroups: KeyNames = ()
    """More keys, such as a cluster's, by which each grouping is split as well."""
    level: float | None = None
    """The confidence level, at which medians need their order statistics."""
    time: str | None = None
    """A column whose range is wanted."""

    @property
    def finest(self) -> tuple[KeyNames, ...]:
        """The keys that the rows are reduced by."""
        return tuple((*grouping, *self.subgroups) for grouping in self.groupings)

    def columns(self, more: Iterable[pl.Expr] = ()) -> dict[str, pl.Expr]:
        """What a batch holds: the keys, and the inputs of the terms and of `more`."""
        read = (*(term.value for term in self.layout.terms), *more)
        names = dict.fromkeys(name for value in read for name in value.meta.root_names())
        names |= dict.fromkeys(as_list(self.time))
        inputs = {name: self.layout.hoisted.get(name, pl.col(name)) for name in names}
        return {self.key_column(name): key for name, key in self.keys.items()} | inputs

    def key_column(self, name: str) -> str:
        """Where a batch holds a key. A computed one may have an input's name, as y's bins do."""
        key = self.keys[name].meta.undo_aliases().meta
        return key.output_name() if key.is_column() else f"{PRIVATE}key {name}"

    def keys_of(self, batch: pl.DataFrame) -> pl.DataFrame:
        """The keys of a batch, under their own names."""
        keys = [batch.get_column(self.key_column(name)).alias(name) for name in self.keys]
        return limit_clusters(pl.DataFrame(keys))

    def states(
        self, rows: pl.LazyFrame, on_rows: Callable[[int], object]
    ) -> tuple[list[State], Extent]:
        """The `finest` states, from a single run of a query for `columns`."""
        running = {grouping: RunningState(self.layout, grouping) for grouping in self.finest}
        extent = Extent()
        fine: dict[Grain, RunningState] = {}
        most = max(_MOST_BATCH_CELLS // (len(self.layout.terms) + len(self.keys)), 10_000)
        size = min(_FIRST_BATCH_ROWS, most)
        for of_batch, states in in_threads(self._reduce, _batches(rows, lambda: size)):  # noqa: B023
            if sum(state.size for state in states.values()) * _ROWS_PER_STATE_ROW > size:
                size = min(2 * size, most)
            for grain, state in states.items():
                if grain not in fine:
                    coarser = [running[grouping] for grouping in grain[1]]
                    fine[grain] = RunningState(self.layout, grain[0], coarser)
                fine[grain].add(state)
            extent = extent.including(of_batch)
            on_rows(of_batch.rows)
        for merging in fine.values():
            merging.roll_up()
        return [running[grouping].state() for grouping in self.finest], extent

    def _reduce(self, batch: pl.DataFrame) -> tuple[Extent, dict[Grain, State]]:
        batch = batch.rechunk()
        rows, keys = TermInputs(self.layout, batch), self.keys_of(batch)
        coded = {key.name: Groups.of_key(key) for key in keys}
        sizes = tuple((name, key.size) for name, key in coded.items())
        most = max(batch.height // _ROWS_PER_GROUP, 256)
        return Extent.of(batch, self.time), {
            (grain, groupings): rows.reduce(
                Groups.crossing((coded[name] for name in grain), batch.height),
                columns_named(keys, grain),
            )
            for grain, groupings in _grains(self.finest, sizes, most)
        }


class RunningState:
    """States by the same keys, merged from time to time so that memory stays flat."""

    def __init__(
        self, layout: Layout, keys: KeyNames, coarser: Sequence[RunningState] = ()
    ) -> None:
        self._layout = layout
        self._keys = keys
        self._coarser = coarser
        self._parts: list[State] = []
        self._pending = _PENDING_CELLS // len(layout.sums)
        self._size, self._limit = 0, self._pending

    def add(self, state: State) -> None:
        if [merging._keys for merging in self._coarser] == [self._keys]:
            self._coarser[0].add(state)
            return
        self._parts.append(state)
        self._size += state.size
        if self._size > self._limit:
            self._limit = 2 * self.state().size + self._pending
            # Keys that change along the rows can make a fine state as long as they are.
            if self._coarser and self._size > self._pending:
                self.roll_up()

    def state(self) -> State:
        """All that was added, merged."""
        if len(self._parts) > 1:
            self._parts = [self._merged(stack(self._parts))]
            self._size = self._parts[0].size
        return self._parts[0]

    def roll_up(self) -> None:
        """Hand all that was added to the coarser states."""
        if self._parts:
            state = self.state()
            for merging in self._coarser:
                merging.add(state if merging._keys == self._keys else merging._merged(state))
        self._parts, self._size, self._limit = [], 0, self._pending

    def _merged(self, parts: State) -> State:
        pooled = parts._replace(keys=limit_clusters(parts.keys))
        return merge_groups(self._layout, pooled, self._keys)


@lru_cache(maxsize=8)
def _grains(
    groupings: Sequence[KeyNames], sizes: Sequence[tuple[str, int]], most: int
) -> list[Grain]:
    """Few sets of keys, of about `most` combinations, from which all groupings roll up."""
    size_of = dict(sizes)
    grains: list[tuple[dict[str, int], list[KeyNames]]] = []
    for grouping in sorted(dict.fromkeys(groupings), key=len, reverse=True):
        wanted = {key: size_of[key] for key in grouping}
        fitting = (
            (keys, members)
            for keys, members in grains
            if prod((keys | wanted).values()) <= most * (1 if wanted.keys() - keys else _LEEWAY)
        )
        if grain := min(fitting, key=lambda g: len(wanted.keys() - g[0].keys()), default=None):
            grain[0].update(wanted)
            grain[1].append(grouping)
        else:
            grains.append((wanted, [grouping]))
    return [(tuple(keys), tuple(members)) for keys, members in grains]


def _batches(rows: pl.LazyFrame, size: Callable[[], int]) -> Iterator[pl.DataFrame]:
    """At least one batch, which may be empty."""
    # Polars reads dozens of chunks ahead, so take its small ones and gather them here.
    batches = gathered(rows.collect_batches(maintain_order=False), size)
    yield next(batches, pl.DataFrame(schema=rows.collect_schema()))
    yield from batches


def in_threads[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on Polars' number of threads, taking an item only when one is nearly free."""
    threads = min(pl.thread_pool_size(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, items, buffersize=threads + _WAITING_ITEMS)
