"""Turn rows into the state of each grouping, in one pass and a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import polars as pl

from polars_regerr.reductions.influence import RowProducts
from polars_regerr.reductions.state import PRIVATE, Layout, aggregate_by

Keys = tuple[str, ...]

CLUSTER = f"{PRIVATE}cluster"
MOST_CLUSTERS = 2048

_KEY = f"{PRIVATE}key "
_BATCH_ROWS = 1_000_000
_BATCH_CELLS = 8_000_000
_SAMPLE_ROWS = 100_000
# A shared grain pays while its state is far smaller than the batch that it stands for.
_MOST_SHARED_GROUPS = 20_000
_PENDING_ROWS = 100_000


@dataclass
class Plan:
    """What to compute from the rows. It pickles, so any process can run it."""

    layout: Layout
    keys: dict[str, pl.Expr]
    groupings: list[Keys]
    computed: list[pl.Expr] = field(default_factory=list)
    products: RowProducts | None = None

    def states(
        self, frame: pl.LazyFrame, on_rows: Callable[[int], None] | None = None
    ) -> list[pl.DataFrame]:
        """One state per grouping; `on_rows` hears the size of each finished batch."""
        # A key may have the name of an input, as the bins of y do.
        keys = [key.alias(_KEY + name) for name, key in self.keys.items()]
        rows = frame.with_columns(self.computed).select(*keys, *self.layout.sources())
        batches = _batches(rows)
        first = next(batches)
        sample = first.select(_named(self.keys)).gather_every(first.height // _SAMPLE_ROWS + 1)

        # Merging buys nothing where segments are nearly as many as rows: those go to
        # Polars whole, if it can stream them.
        streams = self.layout.streams and self.products is None and CLUSTER not in self.keys
        whole = [g for g in self.groupings if streams and _groups(sample, g) > _SAMPLE_ROWS / 2]
        piles = {grouping: Pile(self, grouping) for grouping in self.groupings}
        batched = [grouping for grouping in self.groupings if grouping not in whole]
        grains = [
            Pile(self, grain, [piles[grouping] for grouping in members])
            for grain, members in _shared_grains(sample, batched).items()
        ]
        for batch in chain([first], batches):
            batch = _limit_clusters(batch, _KEY + CLUSTER)
            for pile in grains:
                pile.add(self._reduce(batch.lazy(), pile.keys))
            if on_rows:
                on_rows(batch.height)
        for pile in grains:
            pile.flush()
        for grouping in whole:
            piles[grouping].add(self._reduce(rows, grouping))
        return [piles[grouping].state() for grouping in self.groupings]

    def merge(self, parts: pl.DataFrame, keys: Keys) -> pl.DataFrame:
        """Merge the rows of a state that share their `keys`."""
        if CLUSTER in keys:
            parts = _limit_clusters(parts, CLUSTER)
        merged = aggregate_by(parts.lazy(), keys, self.layout.merge()).collect()
        return self.products.merge(parts, merged, keys) if self.products else merged

    def _reduce(self, rows: pl.LazyFrame, keys: Keys) -> pl.DataFrame:
        rows = rows.select(*_named(keys), *self.layout.inputs())
        state = aggregate_by(rows, keys, self.layout.reduce()).collect()
        return self.products.of_rows(rows, state, keys) if self.products else state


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


def cluster_key(cluster: pl.Expr, dtype: pl.DataType, seed: int) -> pl.Expr:
    """A cluster's number: the same in every process, and at least `MOST_CLUSTERS`."""
    if isinstance(dtype, pl.Categorical | pl.Enum):
        cluster = cluster.cast(pl.String)
    return cluster.hash(seed) | pl.lit(1 << 63, pl.UInt64)


def _limit_clusters(frame: pl.DataFrame, column: str) -> pl.DataFrame:
    """Pool clusters at random once there are too many. A pool is a valid cluster too.

    Whether rows end up pooled depends only on how many clusters all of them hold, not
    on how they were split or in which order the parts arrive.
    """
    if column not in frame.columns:
        return frame
    cluster = frame[column]
    if (cluster < MOST_CLUSTERS).any() or cluster.n_unique() > MOST_CLUSTERS:
        return frame.with_columns(cluster % MOST_CLUSTERS)
    return frame


def _named(keys: Iterable[str]) -> list[pl.Expr]:
    return [pl.col(_KEY + name).alias(name) for name in keys]


def _batches(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """At least one batch, so that even no rows have a state."""
    schema = rows.collect_schema()
    size = max(min(_BATCH_ROWS, _BATCH_CELLS // len(schema)), 10_000)
    batches = rows.collect_batches(chunk_size=size, maintain_order=False)
    yield next(batches, pl.DataFrame(schema=schema))
    yield from batches


def _groups(sample: pl.DataFrame, keys: Keys) -> int:
    if not keys:
        return 1
    if sample.height <= _MOST_SHARED_GROUPS:
        return sample.height
    return int(sample.select(keys).hash_rows().approx_n_unique())  # type: ignore[arg-type]


def _shared_grains(sample: pl.DataFrame, groupings: list[Keys]) -> dict[Keys, list[Keys]]:
    """Few key sets to aggregate by, each with the groupings that roll up from it."""
    grains: dict[Keys, list[Keys]] = {}
    for grouping in sorted(groupings, key=len, reverse=True):
        for grain in grains:
            union = tuple(dict.fromkeys(grain + grouping))
            if _groups(sample, union) <= _MOST_SHARED_GROUPS:
                members = [*grains.pop(grain), grouping]
                grains[union] = members + grains.get(union, [])
                break
        else:
            grains[grouping] = [grouping]
    return grains
