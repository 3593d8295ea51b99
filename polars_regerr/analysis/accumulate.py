"""Turn rows into the state of each grouping, a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import polars as pl

from polars_regerr.analysis import chunks
from polars_regerr.analysis.chunks import SAMPLE_ROWS, Keys
from polars_regerr.analysis.clusters import CLUSTER, limit_clusters
from polars_regerr.reductions.influence import RowProducts
from polars_regerr.reductions.quick import QuickReduction
from polars_regerr.reductions.state import PRIVATE, Layout, aggregate_by

OnRows = Callable[[int], None]

_KEY = f"{PRIVATE}key "
_PENDING_ROWS = 100_000
# Up to here, aggregating once by all keys together beats any split of them.
_SMALL_CROSS = 20_000


@dataclass
class Plan:
    """What to compute from the rows. It pickles, so any process can run it."""

    layout: Layout
    keys: dict[str, pl.Expr]
    groupings: list[Keys]
    computed: list[pl.Expr] = field(default_factory=list)
    products: RowProducts | None = None

    def across_rows(self, frame: pl.LazyFrame) -> list[pl.Expr]:
        """The inputs and keys that look at other rows, and so need all of them together."""
        expressions = (*self.computed, *self.keys.values(), *self.layout.sources().values())
        schema = frame.with_columns(self.computed).collect_schema()
        return [each for each in expressions if not chunks.is_row_by_row(each, schema)]

    def states(self, frame: pl.LazyFrame, on_rows: OnRows) -> list[pl.DataFrame]:
        """One state per grouping; `on_rows` hears the size of each finished chunk."""
        if CLUSTER not in self.keys and chunks.is_stored(frame) and not self.across_rows(frame):
            sample = self._prepare(frame.head(SAMPLE_ROWS)).collect()
            cross = tuple(self.keys)
            if chunks.count_groups(sample.select(self._named(cross)), cross) <= _SMALL_CROSS:
                slices = ((self._prepare(rows), count) for rows, count in chunks.slices(frame))
                states = self._accumulate(slices, sample, {cross: self.groupings}, on_rows)
                return [states[grouping] for grouping in self.groupings]
        return self._states_from_batches(self._prepare(frame), on_rows)

    def merge(self, parts: pl.DataFrame, keys: Keys) -> pl.DataFrame:
        """Merge the rows of a state that share their `keys`."""
        if CLUSTER in keys:
            parts = limit_clusters(parts, CLUSTER)
        # Streaming gives each nested aggregate buffers of its own: a gigabyte for 200 models.
        merged = aggregate_by(parts.lazy(), keys, self.layout.merge()).collect(engine="in-memory")
        return self.products.merge(parts, merged, keys) if self.products else merged

    def _column_of(self, key: str) -> str:
        # A computed key may have an input's name, as the bins of y do. Plain ones keep
        # theirs: renaming would add a step to the scan, with its own read-ahead buffer.
        return key if self.keys[key].meta.eq(pl.col(key)) else _KEY + key

    def _named(self, keys: Iterable[str]) -> list[pl.Expr]:
        return [pl.col(self._column_of(key)).alias(key) for key in keys]

    def _prepare(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        keys = {self._column_of(name): key for name, key in self.keys.items()}
        return frame.with_columns(self.computed).select(**(keys | self.layout.sources()))

    def _states_from_batches(self, rows: pl.LazyFrame, on_rows: OnRows) -> list[pl.DataFrame]:
        batches: Iterator[pl.DataFrame]
        batches = (limit_clusters(batch, _KEY + CLUSTER) for batch in chunks.batches(rows))
        first = next(batches)
        sample = first.gather_every(first.height // SAMPLE_ROWS + 1)
        # Put back through an iterator, which lets go of the batch once it is used.
        batches = chain(iter([first]), batches)
        del first
        keys = sample.select(self._named(self.keys))

        # Merging buys nothing where segments are nearly as many as rows: those go to
        # Polars whole.
        is_plain = self.products is None and CLUSTER not in self.keys
        huge = [
            g for g in self.groupings if is_plain and chunks.count_groups(keys, g) > SAMPLE_ROWS / 2
        ]
        grains = chunks.shared_grains(keys, [g for g in self.groupings if g not in huge])
        states = self._accumulate(((b.lazy(), b.height) for b in batches), sample, grains, on_rows)
        for grouping in huge:
            inputs = self.layout.inputs(self._named(grouping), rows)
            if self.layout.streams:
                # Some small segment always needs mending, which would read the rows again.
                states[grouping] = aggregate_by(inputs, grouping, self.layout.reduce()).collect()
            else:
                states[grouping] = QuickReduction(self.layout, sample).reduce(inputs, grouping)
        return [states[grouping] for grouping in self.groupings]

    def _accumulate(
        self,
        sized_chunks: Iterable[tuple[pl.LazyFrame, int]],
        sample: pl.DataFrame,
        grains: dict[Keys, list[Keys]],
        on_rows: OnRows,
    ) -> dict[Keys, pl.DataFrame]:
        """Reduce each chunk by each grain, and roll the grains up into their groupings."""
        reduction = QuickReduction(self.layout, sample)
        piles = {grouping: Pile(self, grouping) for each in grains.values() for grouping in each}
        fine = [Pile(self, grain, [piles[g] for g in each]) for grain, each in grains.items()]
        for rows, count in sized_chunks if fine else ():
            for pile in fine:
                inputs = self.layout.inputs(self._named(pile.keys), rows)
                state = reduction.reduce(inputs, pile.keys)
                pile.add(
                    self.products.of_rows(inputs, state, pile.keys) if self.products else state
                )
            on_rows(count)
        for pile in fine:
            pile.flush()
        return {grouping: pile.state() for grouping, pile in piles.items()}


class Pile:
    """States by the same keys, merged from time to time so that memory stays flat."""

    def __init__(self, plan: Plan, keys: Keys, coarser: Sequence["Pile"] = ()) -> None:
        self._plan = plan
        self.keys = keys
        self._coarser = coarser
        self._parts: list[pl.DataFrame] = []
        self._rows = 0
        self._limit = _PENDING_ROWS

    def add(self, state: pl.DataFrame) -> None:
        self._parts.append(state)
        self._rows += state.height
        if self._rows > self._limit and len(self._parts) > 1:
            self._limit = 2 * self.state().height + _PENDING_ROWS
            if self._coarser and self._rows > _PENDING_ROWS:
                self.flush()

    def state(self) -> pl.DataFrame:
        """All that was added, merged."""
        if len(self._parts) > 1:
            self._parts = [self._plan.merge(pl.concat(self._parts), self.keys)]
            self._rows = self._parts[0].height
        return self._parts[0]

    def flush(self) -> None:
        """Roll all that was added up into the coarser piles."""
        if self._parts:
            state = self.state()
            for pile in self._coarser:
                pile.add(state if pile.keys == self.keys else self._plan.merge(state, pile.keys))
        self._parts, self._rows, self._limit = [], 0, _PENDING_ROWS
