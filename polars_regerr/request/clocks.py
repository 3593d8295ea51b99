"""Where a day starts in a time zone, which may skip its midnight or have it twice."""

from datetime import datetime
from functools import cache

import polars as pl


def first_instant(clock: pl.Expr, zone: str) -> pl.Expr:
    """When a zone's clock first shows a time or, if it skips that, an hour later."""
    return pl.coalesce(
        time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for time in (clock, clock.dt.offset_by("1h"))
    )


@cache
def repeats_midnight(zone: str) -> bool:
    """Whether some day from 1970 to 2040 starts twice in a zone."""
    midnights = pl.datetime_range(datetime(1970, 1, 1), datetime(2040, 1, 1), "1d", eager=True)
    first, last = (
        midnights.dt.replace_time_zone(zone, ambiguous=run, non_existent="null")
        for run in ("earliest", "latest")
    )
    return (first != last).any()
