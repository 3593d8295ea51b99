"""Reshape rows before they are measured: long data to wide, and sums to a level."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from polars_regerr.evaluate.grid import MODEL, model_names
from polars_regerr.evaluate.model import Model
from polars_regerr.io.kinds import time_column
from polars_regerr.naming import PRIVATE, key_in_words
from polars_regerr.spelling import argument, option
from polars_regerr.state.accumulate import in_threads
from polars_regerr.state.groups import Array, Groups, columns_named
from polars_regerr.state.limits import require_dense

SUM_WEIGHT = f"{PRIVATE}weight"

BACKTEST_KEYS = ("unique_id", "ds", "cutoff")

_LEFT_OUT = f"{PRIVATE}left out"


def refuse_sums_over_cutoffs(rows: pl.LazyFrame, level: Sequence[pl.Expr]) -> None:
    """Raise if a sum of a backtest would hold one actual several times, once for each cutoff."""
    schema = rows.collect_schema()
    time = "ds" if "ds" in schema else time_column(schema)
    cutoff = pl.col("cutoff")
    if "cutoff" not in schema or time is None or any(key.meta.eq(cutoff) for key in level):
        return
    keys = [*level, pl.col(time), *[pl.col("unique_id")] * ("unique_id" in schema)]
    actuals = rows.group_by(key.alias(f"{PRIVATE}{i}") for i, key in enumerate(keys))
    if actuals.agg(cutoff.min() != cutoff.max()).select(cutoff.any()).collect().item():
        raise ValueError(
            f"one {time} was forecast from several cutoffs, so a sum would count its actual value "
            f"several times; add cutoff to {argument('sum_to')}"
        )


def widen(
    frame: pl.LazyFrame,
    model: pl.Expr,
    on: Mapping[str, pl.Expr],
    predictions: Model,
    shared: Sequence[str],
) -> tuple[pl.DataFrame, dict[str, Model]]:
    """A row per value of `on`, with the `shared` columns and each model's own."""
    own = {column.meta: f"{PRIVATE}own {i}" for i, column in enumerate(predictions.predicted)}
    keys = {f"{PRIVATE}on {name}": key for name, key in on.items()}
    columns = {own[column.meta]: column for column in predictions.predicted}
    long = frame.select(*shared, model.alias(MODEL), **keys, **columns).collect()
    units, models = in_threads(lambda by: Groups.of(long[by], long.height), [list(keys), [MODEL]])

    def shown(row: int) -> str:
        return key_in_words(on, columns_named(long, keys).row(row))

    grid = {"models": models.size, f"values of {', '.join(on)}": units.size}
    require_dense(grid, long.height, "pair only models that predicted the same things")
    # Which long row holds each model's prediction of each unit.
    cells = Groups(models.ids * units.size + units.ids, models.size * units.size)
    rows: Array = np.full(cells.size, -1, np.int32 if long.height < 2**31 else np.int64)
    rows[cells.ids] = np.arange(long.height, dtype=rows.dtype)
    rows = rows.reshape(models.size, units.size)
    labels = long[MODEL].gather(rows.max(axis=1, initial=0))
    names = model_names(labels)
    if np.count_nonzero(rows >= 0) < long.height:
        row = int(np.argmax(cells.counts[cells.ids] > 1))
        raise ValueError(
            f"{shown(row)} stands twice for the model {long[MODEL][row]!r}; "
            f"{option('on')} must name all keys of a prediction"
        )
    rows = rows[labels.arg_sort().to_numpy()]
    picks = list(map(_as_pick, rows))

    def by_model(name: str) -> Iterator[pl.Series]:
        column = long[name] if all(isinstance(p, slice) for p in picks) else long[name].rechunk()
        return (column[p] if isinstance(p, slice) else column.gather(p) for p in picks)

    def agreed(name: str) -> pl.Series:
        columns = by_model(name)
        values = next(columns)
        for model_name, pick, theirs in zip(names[1:], rows[1:], columns, strict=True):
            if (differs := values != theirs).any():
                unit = differs.arg_true()[0]
                raise ValueError(
                    f"{name!r} must be the same for all models, but at {shown(pick.item(unit))} it "
                    f"is {theirs[unit]!r} for {model_name!r} and {values[unit]!r} for another"
                )
            values = values.fill_null(theirs) if values.has_nulls() else values
        return values

    wide = list(in_threads(agreed, shared))
    wide += [c.alias(f"{name} {i}") for name in columns for i, c in enumerate(by_model(name))]
    return pl.DataFrame(wide), {
        name: predictions.mapped(lambda column, i=i: pl.col(f"{own[column.meta]} {i}"))  # type: ignore[misc]
        for i, name in enumerate(names)
    }


def _as_pick(rows: Array) -> slice | pl.Series:
    """Positions, of which −1 is none. Models that stand in blocks need no copy."""
    if rows.min() < 0:
        return pl.Series(rows).set(pl.Series(rows < 0), None)
    is_block = rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all()
    return slice(int(rows[0]), int(rows[-1]) + 1) if is_block else pl.Series(rows)


def sum_rows(
    frame: pl.LazyFrame,
    level: Mapping[str, pl.Expr],
    summed: Mapping[str, pl.Expr],
    constant: Mapping[str, pl.Expr],
    weight: pl.Expr | None,
) -> tuple[pl.DataFrame, int]:
    """Sums over the complete rows that share a `level`, and how many rows were not complete.

    The result also has the `constant` columns and the mean weight, as `SUM_WEIGHT`. A sum of no
    complete row is null.
    """
    complete = pl.all_horizontal(column.is_not_null() for column in summed.values())
    columns, weights = dict(constant), {}
    if weight is not None:
        weight = weight.cast(pl.Float64)
        complete &= weight.is_not_null()
        columns[SUM_WEIGHT] = pl.when(complete | (weight == 0)).then(weight)
        # A negative weight must reach the metrics, which refuse it.
        kept = pl.col(SUM_WEIGHT)
        weights[SUM_WEIGHT] = pl.when(kept.min() < 0).then(-1.0).otherwise(kept.mean())
    columns |= {name: pl.when(complete).then(c.cast(pl.Float64)) for name, c in summed.items()}
    keys = {f"{PRIVATE}level {name}": key for name, key in level.items()}
    rows = frame.select(**keys, **columns)
    rows = rows if weight is None else rows.filter(pl.col(SUM_WEIGHT).ne_missing(0))
    counted, varies = pl.col(next(iter(summed))), f"{PRIVATE}varies "
    by_level = rows.group_by(list(keys))
    sums = by_level.agg(
        *(pl.when(counted.count() > 0).then(pl.col(name).sum()).alias(name) for name in summed),
        *(pl.col(name).first() for name in constant),
        *((pl.col(n).hash().min() != pl.col(n).hash().max()).alias(varies + n) for n in constant),
        counted.null_count().alias(_LEFT_OUT),
        **weights,
    ).collect()
    for name in constant:
        if sums[varies + name].any():
            raise ValueError(
                f"{name.rpartition(PRIVATE)[2]!r} differs among the rows of one sum to "
                f"{list(level)}; add it to {argument('sum_to')}, or "
                "give it one value for each sum"
            )
    return sums, int(sums[_LEFT_OUT].sum())
