"""Whether a series has exactly one row for each of its periods."""

from collections.abc import Sequence

import polars as pl

from polars_regerr.guard import guard, passes
from polars_regerr.reductions.base import TypedColumn

# Months, quarters and days of a clock change differ by less; a gap makes a step twice as long.
_LONGEST_STEP = 1.5
_TEXT_TIMES = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M")
# For a column that counts days or weeks: the highest count, and the least at which it may restart.
_SHORT_RUNS = {29: 28, 30: 28, 31: 28, 53: 52, 366: 365}


def is_regular(name: str, times: Sequence[TypedColumn]) -> pl.Expr:
    """True for a series without gaps or repeats in its sorted `times`; any other fails."""
    return passes({f"{name} {message}": bad for message, bad in faults_of(times).items()})


def faults_of(times: Sequence[TypedColumn]) -> dict[str, pl.Expr]:
    """What can be wrong with a series' sorted `times`, each as an aggregation."""
    (first, dtype), *inner = times
    if inner:
        repeated = pl.all_horizontal(_steps(time) == 0 for time, _ in times).any()
        gap = _has_gap(first.unique(maintain_order=True), dtype) | _has_inner_gap(first, inner)
    else:
        repeated, gap = first.n_unique() < first.len(), _has_gap(first, dtype)
    return {
        "cannot place a row whose order_by is null; drop or fill such rows": pl.any_horizontal(
            time.has_nulls() for time, _ in times
        ),
        "found a period twice in one series; group by all of its keys, or sum the rows": repeated,
        "found a gap in the times of a series; fill it with null rows, as `upsample` does, or use "
        "the times' rank if the rows are consecutive periods": gap,
    }


def as_time(time: pl.Expr, dtype: pl.DataType) -> TypedColumn:
    """A column whose steps can be measured."""
    if dtype in (pl.String, pl.Categorical):
        text = time.cast(pl.String).str.replace("T", " ").str.replace(r"^(\d{4}-\d\d)$", "${1}-01")
        parsed = pl.coalesce(text.str.to_datetime(f, strict=False) for f in _TEXT_TIMES)
        message = "a time is text, but no ISO date; convert it to a date or a number"
        is_odd = parsed.is_null() & time.is_not_null()
        return guard(parsed, bad=is_odd, message=message), pl.Datetime()
    if dtype in (pl.Date, pl.Datetime) or dtype.is_float():
        return time, dtype
    return time.to_physical().cast(pl.Int64), pl.Int64()


def _has_gap(time: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Whether sorted times skip a period, as an aggregation."""
    if dtype.is_integer():
        even_span = _steps(time).min() * (time.len().cast(pl.Int64) - 1)
        return (time.last() - time.first() > even_span).fill_null(False)
    uneven = _is_uneven(time)
    if not dtype.is_temporal():
        return uneven
    # Business days are even once the weekends are taken out.
    day = time.dt.date().to_physical().cast(pl.Int64) + 3  # Counted from a Monday.
    seconds = time.dt.epoch("s") - day // 7 * (2 * 86_400)
    return uneven & ((day % 7 >= 5).any() | _is_uneven(seconds))


def _steps(time: pl.Expr) -> pl.Expr:
    # Slices, unlike a shift, are taken of all groups at once.
    ticks, count = time.to_physical(), (time.len().cast(pl.Int64) - 1).clip(lower_bound=0)
    return ticks.slice(1, count) - ticks.slice(0, count)


def _is_uneven(time: pl.Expr) -> pl.Expr:
    step = _steps(time)
    return (step.max() > step.min() * _LONGEST_STEP).fill_null(False)


def _has_inner_gap(first: pl.Expr, inner: Sequence[TypedColumn]) -> pl.Expr:
    """Whether a later column, such as a month after its year, skips a value or ends early."""
    gap, restarts = pl.lit(False), first.to_physical().diff() != 0
    for column, dtype in inner:
        value = column.to_physical()
        rank, last = value.rank("dense").cast(pl.Int64), value.max()
        stays = ~restarts & (rank.diff() != 0)
        ends_early = value.shift() < last.cast(pl.Int64).replace(_SHORT_RUNS)
        skips = (stays & (rank.diff() > 1)) | (restarts & ((rank > 1) | ends_early))
        # A column that never has to break a tie counts no periods.
        gap |= stays.any() & (skips.any() | _has_gap(column.unique().sort(), dtype))
        restarts |= stays
    return gap
