"""The scales of MASE and RMSSE for a backtest, from the history before each forecast."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_regerr.io.errors import require_columns
from polars_regerr.io.source import ColumnUses
from polars_regerr.metrics.columns import check_dtype
from polars_regerr.metrics.pairs import Pairs
from polars_regerr.metrics.periods import as_time, faults_of
from polars_regerr.metrics.rows import absolute, squared
from polars_regerr.metrics.scaled import season_lag
from polars_regerr.naming import PRIVATE
from polars_regerr.options import as_list
from polars_regerr.request.joins import comparable, comparable_times, open_side, refuse_near_misses
from polars_regerr.request.keys import require_month_order
from polars_regerr.state.execute import clear_errors
from polars_regerr.state.groups import (
    Array,
    Groups,
    columns_named,
    ignoring_float_errors,
    positions,
)

_LOSSES = {"naive_mae": absolute, "naive_mse": squared}
_USUAL_CUTOFF = "cutoff"
_Y, _TIME, _SEASON, _SERIES = (PRIVATE + name for name in ("y", "time", "season", "series"))


def with_scales(
    forecasts: Any,
    history: Any,
    *,
    y: str = "y",
    id: str | Sequence[str] = "unique_id",
    time: str = "ds",
    season: int | str = 1,
    cutoff: str | None = _USUAL_CUTOFF,
) -> pl.LazyFrame:
    """Add `naive_mae` and `naive_mse`, the default scales of `mase` and `rmsse`.

    They are mean |y(t) − y(t − m)| and its squared form, over a series' history up to each
    row's cutoff. A series with too little history gets null, so its rows are left out of
    scaled metrics and counted in a note. A gap or a repeated period is an error.

    Parameters
    ----------
    forecasts, history
        Anything that `scan` takes, in any row order. The history may run past the cutoffs.
    y, id, time
        The history's values, and in both sources the keys of a series and the time.
    season
        The lag m: a number, or a column of the history that is constant within a series.
    cutoff
        The forecasts' column of the last time that the model saw. With None, or if there is
        no column ``cutoff``, the history ends before the series' first forecast.

    Examples
    --------
    >>> history = {"unique_id": ["a"] * 4, "ds": [1, 2, 3, 4], "y": [4, 6, 9, 20]}
    >>> cv = {"unique_id": ["a"] * 2, "cutoff": [2, 3], "ds": [3, 4], "y": [9, 20], "ets": [8, 10]}
    >>> rg.with_scales(cv, history).collect()["naive_mae"].to_list()
    [2.0, 2.5]
    """
    ids, seasons = as_list(id), [season] if isinstance(season, str) else []
    ours = open_side(forecasts, ColumnUses(labels=[*ids, time, *as_list(cutoff)]), ids, "forecasts")
    uses = ColumnUses(numbers=[y, *seasons], labels=[*ids, time], others=())
    theirs = open_side(history, uses, [y, *ids, time, *seasons], "history")
    rows, past = ours.frame, theirs.frame
    if cutoff == _USUAL_CUTOFF and cutoff not in rows.collect_schema():
        cutoff = None
    require_columns([cutoff or time], rows.collect_schema(), " in the forecasts")
    check_dtype("y", (pl.col(y), past.collect_schema()[y]))

    with clear_errors(ours), clear_errors(theirs):
        keys = {f"{PRIVATE}id {name}": comparable((rows, name), (past, name)) for name in ids}
        series = dict(zip(keys, ids, strict=True))
        keys[_TIME] = comparable_times((rows, cutoff or time), (past, time))
        rows = rows.with_columns(key.alias(name) for name, (key, _) in keys.items())
        past = past.select(
            *(key.alias(name) for name, (_, key) in keys.items()),
            pl.col(y).alias(_Y),
            *(pl.col(name).alias(_SEASON) for name in seasons),
        )
        if cutoff:
            ends = rows.select(list(keys)).unique()
        else:
            ends = rows.group_by(list(series)).agg(pl.col(_TIME).min())
        ends_found, past_found = pl.collect_all([ends.drop_nulls(_TIME), past])
        scales = _scales(ends_found, past_found, series, season, inclusive=bool(cutoff))
    on = list(keys if cutoff else series)
    scaled = rows.drop(_LOSSES, strict=False).join(
        scales.lazy().select(*on, *_LOSSES), on=on, how="left", maintain_order="left"
    )
    return ours.joined(theirs, scaled.drop(keys)).for_the_user()


@ignoring_float_errors
def _scales(
    ends: pl.DataFrame,
    past: pl.DataFrame,
    names: dict[str, str],
    season: int | str,
    inclusive: bool,
) -> pl.DataFrame:
    """Each series' end of history, with the scales up to there, or through it if `inclusive`."""
    ids = list(names)
    if past[_TIME].has_nulls():
        raise ValueError("a row of the history has no time; drop or fill such rows")
    require_month_order(pl.concat([past[_TIME], ends[_TIME]]))
    time, dtype = as_time(pl.col(_TIME), past.schema[_TIME])
    past, starts = _by_series(past.with_columns(time.alias(_TIME)), ids)
    known = columns_named(past, ids)[starts[:-1]]
    found = positions(ends, known, ends.height)
    if (found < 0).any():
        refuse_near_misses(ends.filter(found < 0).lazy(), known.lazy(), names, "history")
    if ends.height and (found < 0).all():
        ours, theirs = (columns_named(frame, ids).head(1).rows() for frame in (ends, past))
        raise ValueError(
            f"no series of the forecasts is in the history; they start with {ours} and {theirs}"
        )
    ends, found = ends.filter(found >= 0), found[found >= 0]
    limits = ends.select(time.to_physical()).to_series().to_numpy()
    ticks = past[_TIME].to_physical().to_numpy()
    stops = _search(ticks, limits, starts[found], starts[found + 1], inclusive=inclusive)

    # What comes after a series' last cutoff is neither used nor checked.
    sizes = np.diff(starts)
    lasts = np.maximum(Groups(found, len(sizes)).max(stops.astype(float)), starts[:-1]).astype(int)
    _check_periods(past, ids, dtype, starts[:-1], lasts)
    values, lags = past[_Y], np.full(len(sizes), 0)
    lag = season_lag("a scale", _SEASON if isinstance(season, str) else season)
    if isinstance(lag, int):
        lags[:] = lag
        earlier = values.shift(lag)
    else:
        series = pl.Series(_SERIES, np.arange(len(sizes)).repeat(sizes))
        lags[:] = past.group_by(series, maintain_order=True).agg(lag)[:, 1]
        earlier = values.gather(np.maximum(np.arange(past.height) - lags.repeat(sizes), 0))
    roles = {"y_true": values, "y_pred": earlier}
    pairs = Pairs({role: (pl.lit(column), column.dtype) for role, column in roles.items()})
    losses = pl.select(loss(pairs).alias(name) for name, loss in _LOSSES.items())
    # Each span is summed by itself, so that no other row can change even its rounding.
    firsts = np.minimum(starts[found] + lags[found], stops)
    order = np.argsort(firsts)
    bounds = np.column_stack([firsts, stops])[order].ravel()

    def sums(column: pl.Series) -> Array:
        total = np.zeros(len(order))
        total[order] = np.add.reduceat(np.append(column.to_numpy(), 0.0), bounds)[::2]
        return np.where(firsts < stops, total, 0)

    counts = sums(losses[:, 0].is_not_null())
    means = (pl.Series(loss.name, sums(loss.fill_null(0.0)) / counts) for loss in losses)
    return ends.with_columns(means).filter(counts > 0)


def _by_series(past: pl.DataFrame, ids: list[str]) -> tuple[pl.DataFrame, Array]:
    """The history with each series together and in time order, and where each one starts."""
    series = Groups.of(columns_named(past, ids), past.height)
    ticks, numbers = past[_TIME].to_physical().to_numpy(), series.ids
    is_same = numbers[1:] == numbers[:-1]
    if np.count_nonzero(~is_same) >= series.size or (is_same & (ticks[1:] < ticks[:-1])).any():
        by_time = np.argsort(ticks)
        order = pl.Series(numbers[by_time], dtype=pl.UInt32).arg_sort().to_numpy()
        past, numbers = past[by_time[order]], numbers[by_time[order]]
    return past, np.flatnonzero(np.diff(numbers, prepend=-1, append=-2))


def _search(ticks: Array, limits: Array, low: Array, high: Array, *, inclusive: bool) -> Array:
    """For each span of sorted `ticks`, the position after those within its limit."""
    while (is_open := low < high).any():
        middle = (low + high) // 2
        tick = ticks.take(middle, mode="clip")
        is_within = is_open & ((tick <= limits) if inclusive else (tick < limits))
        low, high = np.where(is_within, middle + 1, low), np.where(is_within, high, middle)
    return low


def _check_periods(
    past: pl.DataFrame, ids: list[str], dtype: pl.DataType, starts: Array, stops: Array
) -> None:
    """Raise unless each of these spans of the history has one row per period."""
    # Most series share their times, so one of each calendar is checked.
    summed = np.concatenate([np.zeros(1, np.uint64), past[_TIME].hash().to_numpy().cumsum()])
    _, checked = np.unique(summed[stops] - summed[starts], return_index=True)
    spans = pl.LazyFrame({_SERIES: starts[checked], "stop": stops[checked]})
    ranges = spans.select(_SERIES, row=pl.int_ranges(_SERIES, "stop"))
    rows = ranges.explode("row", empty_as_null=False).collect()
    faults = faults_of([(pl.col(_TIME), dtype)])
    times = rows.with_columns(past[_TIME].gather(rows["row"]))
    found = times.group_by(_SERIES).agg(bad.alias(str(i)) for i, bad in enumerate(faults.values()))
    for i, message in enumerate(faults):
        if len(faulty := found[_SERIES].filter(found[str(i)])):
            key = ", ".join(map(repr, columns_named(past, ids).row(faulty[0])))
            raise ValueError(f"in the history of {key}, a scale {message}")
