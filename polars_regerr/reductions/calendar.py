"""A time axis on which a calendar window has one length.

Polars' sliding windows assume that a window's start never moves back. That of a month
does at the end of March, and that of a day when the clock changes.
"""

import re
from datetime import timedelta

import polars as pl

_MONTHS = {"mo": 1, "q": 3, "y": 12}
_LONGEST_MONTH = 31


def even_axis(
    time: pl.Expr, dtype: pl.DataType, size: str | timedelta
) -> tuple[pl.Expr, str | timedelta]:
    """The time and the window's size, as Polars' sliding windows should get them."""
    if dtype.is_integer():
        # They take no small integers, such as those of `dt.week()`.
        return (time if dtype == pl.Int64 else time.cast(pl.Int64)), size
    if dtype == pl.Date:
        return time, size
    if not isinstance(dtype, pl.Datetime):
        raise TypeError(
            f"by={time} has dtype {dtype}; a time window needs dates, datetimes or integers"
        )
    spelled = size if isinstance(size, str) else f"{size.days}d"
    parts = [(int(n), unit) for n, unit in re.findall(r"(\d+)([a-z]+)", spelled) if int(n)]
    months = sum(n * _MONTHS[unit] for n, unit in parts if unit in _MONTHS)
    if dtype.time_zone not in (None, "UTC") and (months or {"d", "w"} & {u for _, u in parts}):
        time = _wall_clock(time, dtype)
    if not months:
        return time, size
    if any(unit not in _MONTHS for _, unit in parts):
        raise ValueError(f"a window of {size!r} mixes months with shorter units; give it in days")
    return _in_equal_months(time, dtype), f"{months * _LONGEST_MONTH}d"


def _wall_clock(time: pl.Expr, dtype: pl.Datetime) -> pl.Expr:
    """Local time that never runs back: both runs of a repeated hour pass at half speed."""
    wall = time.dt.replace_time_zone(None)
    first, second = (
        wall.dt.replace_time_zone(dtype.time_zone, ambiguous=run).to_physical()
        for run in ("earliest", "latest")
    )
    ticks = wall.to_physical()
    into_hour = (ticks % (second - first)).fill_null(0)
    slowed = ticks - into_hour + (into_hour + time.to_physical() - first) // 2
    return slowed.cast(pl.Datetime(dtype.time_unit))


def _in_equal_months(time: pl.Expr, dtype: pl.Datetime) -> pl.Expr:
    """The time in a calendar whose months all have 31 days."""
    month = (time.dt.year().cast(pl.Int64) - 1970) * 12 + time.dt.month() - 1
    day = (month * _LONGEST_MONTH + time.dt.day() - 1).cast(pl.Int32).cast(pl.Date)
    return day.cast(pl.Datetime(dtype.time_unit)) + (time - time.dt.truncate("1d"))
