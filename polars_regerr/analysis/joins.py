"""Join on keys that two sources store in different types."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_regerr.io.errors import require_columns
from polars_regerr.io.scan import open_source
from polars_regerr.io.source import Wanted

_TEXT = (pl.String, pl.Categorical, pl.Enum)


def open_with(source: Any, wanted: Wanted, required: Sequence[str], what: str) -> pl.LazyFrame:
    """Open one side of a join, and say which one lacks a column."""
    frame = open_source(source, wanted).frame
    require_columns(required, frame.collect_schema(), where=f" in the {what}")
    return frame


def comparable(*sides: tuple[pl.LazyFrame, str]) -> list[pl.Expr]:
    """A column of each frame, in one type in which equal keys are equal."""
    names = [name for _, name in sides]
    dtypes = [frame.collect_schema()[name] for frame, name in sides]
    columns = [pl.col(name) for name in names]
    if len(set(dtypes)) == 1:
        return columns
    if all(dtype in (pl.Date, pl.Datetime) for dtype in dtypes):
        zones = [dtype.time_zone for dtype in dtypes if isinstance(dtype, pl.Datetime)]
        if all(zones) or not any(zones):
            return [_as_datetime(*side, zones[0]) for side in zip(columns, dtypes, strict=True)]
    elif all(dtype.is_numeric() for dtype in dtypes):
        is_whole = all(dtype.is_integer() for dtype in dtypes)
        return [column.cast(pl.Int64 if is_whole else pl.Float64) for column in columns]
    elif any(dtype in _TEXT for dtype in dtypes) and all(
        dtype in _TEXT or dtype.is_integer() or dtype == pl.Date for dtype in dtypes
    ):
        texts = [column.cast(pl.String) for column in columns]
        # Where one side holds 7 as a number, it is the other's "007".
        numbers = [text.cast(pl.Int64, strict=False) for text in texts]
        is_number = any(dtype.is_integer() for dtype in dtypes) and all(
            frame.select(
                number.drop_nulls().n_unique() == text.filter(number.is_not_null()).n_unique()
            )
            .collect()
            .item()
            for (frame, _), text, number in zip(sides, texts, numbers, strict=True)
        )
        return numbers if is_number else texts
    stored = " and ".join(f"{name!r} ({dtype})" for name, dtype in zip(names, dtypes, strict=True))
    advice = " or, for dates in a text file, pass date_format=" * (pl.Date in dtypes)
    raise ValueError(f"cannot match {stored}; cast one to the other's type{advice}")


def _as_datetime(column: pl.Expr, dtype: pl.DataType, zone: str | None) -> pl.Expr:
    if dtype == pl.Date:
        return column.cast(pl.Datetime("us")).dt.replace_time_zone(zone)
    return column.cast(pl.Datetime("us", zone))
