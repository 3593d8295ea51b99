"""Cut rows into chunks that fit in memory, and choose the keys to aggregate them by."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from inspect import signature

import polars as pl

Keys = tuple[str, ...]

SAMPLE_ROWS = 100_000

_SLICE_ROWS = 5_000_000
_BATCH_ROWS = 1_000_000
_BATCH_CELLS = 8_000_000
# One more pass over a batch costs about as much as this many more groups in a pass.
_GROUPS_PER_PASS = 6_000


def is_stored(frame: pl.LazyFrame) -> bool:
    """Whether any slice can be read without the rows before it. Only speed depends on it."""
    plan = frame.explain(optimized=False)
    return plan.startswith(("Parquet SCAN", "DF ["))


def is_row_by_row(expression: pl.Expr, schema: pl.Schema) -> bool:
    """Whether an expression gives the same values on part of the rows as on all."""
    # Polars 2.0 takes no schema, and calls `x - x.mean()` separable: ask the inputs as well.
    is_separable = expression.meta.is_row_separable
    options = {"schema": schema} if "schema" in signature(is_separable).parameters else {}
    inputs = (is_row_by_row(each, schema) for each in expression.meta.pop())
    try:
        return is_separable(**options) and all(inputs)
    except pl.exceptions.PolarsError:
        return False  # It cannot tell without the schema.


def slices(frame: pl.LazyFrame) -> Iterator[tuple[pl.LazyFrame, int]]:
    """At least one lazy slice, with its length. Each is decoded and reduced in one go."""
    rows = frame.select(pl.len()).collect().item()
    for start in range(0, rows or 1, _SLICE_ROWS):
        yield frame.slice(start, _SLICE_ROWS), min(_SLICE_ROWS, rows - start)


def batches(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """At least one batch, from a single run of the query."""
    schema = rows.collect_schema()
    size = max(min(_BATCH_ROWS, _BATCH_CELLS // len(schema)), 10_000)
    # Polars reads dozens of chunks ahead, so take small ones and gather them here.
    pieces, count = [pl.DataFrame(schema=schema)], 0
    for chunk in rows.collect_batches(maintain_order=False):
        for piece in chunk.iter_slices(size):
            if count + piece.height > size:
                yield pl.concat(pieces)
                pieces, count = [], 0
            pieces.append(piece)
            count += piece.height
    yield pl.concat(pieces)


def count_groups(sample: pl.DataFrame, keys: Keys) -> int:
    """About how many groups `keys` make; for a tiny sample, an upper bound."""
    if not keys:
        return 1
    if sample.height <= _GROUPS_PER_PASS:
        return sample.height
    return int(sample.select(keys).hash_rows().approx_n_unique())  # type: ignore[arg-type]


def shared_grains(sample: pl.DataFrame, groupings: Sequence[Keys]) -> dict[Keys, list[Keys]]:
    """Few key sets to aggregate by, each with the groupings that roll up from it."""
    grains: dict[Keys, list[Keys]] = {}
    groups = cache(partial(count_groups, sample))
    for grouping in sorted(groupings, key=len, reverse=True):
        for grain in sorted(grains, key=lambda grain: len(set(grouping) - set(grain))):
            union = tuple(dict.fromkeys(grain + grouping))
            if groups(union) <= groups(grain) + _GROUPS_PER_PASS:
                members = [*grains.pop(grain), grouping]
                grains[union] = members + grains.get(union, [])
                break
        else:
            grains[grouping] = [grouping]
    return grains
