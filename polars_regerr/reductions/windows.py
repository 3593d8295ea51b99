"""The windows that a metric's `window=` takes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from functools import partial
from numbers import Integral
from typing import Any, Literal

import polars as pl

from polars_regerr.options import as_expression, check_choice, check_whole_number
from polars_regerr.reductions.base import Computation, NeedsRows, Scope, TypedColumn, at_plan_time
from polars_regerr.reductions.guard import guard
from polars_regerr.reductions.running import Growing, Sliding, interleave
from polars_regerr.reductions.whole import Overlapping

Closed = Literal["right", "left", "both", "none"]

# The slow path holds about 40 bytes for each row of each window.
_MOST_ROWS_IN_ALL_WINDOWS = 250_000_000


@dataclass(frozen=True, eq=False)
class Rolling(Scope):
    """A sliding window: the last `size` rows, or the times in (t − size, t].

    A window's value depends only on the rows in it.

    Parameters
    ----------
    size
        A number of rows or, with `by`, a duration such as ``"7d"`` (``"7i"`` for an
        integer column).
    by
        The time column. It need not be sorted. Rows with equal times share a window,
        and a row with a null time is in none.
    min_samples
        Give null unless the window holds this many complete rows. By default a row
        window is null until it spans `size` rows, and one complete row is enough.
    closed
        Which ends belong to the window. ``"left"`` leaves out the current row or time
        and takes in the one `size` before it.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 8], "p": [1, 2, 5, 5]})
    >>> df.select(rg.mae("y", "p", window=rg.Rolling(2))).to_series().to_list()
    [None, 0.0, 0.5, 2.0]
    """

    size: int | str | timedelta
    by: str | pl.Expr | None = None
    _: KW_ONLY
    min_samples: int | None = None
    closed: Closed = "right"

    def __post_init__(self) -> None:
        _check_common(self.min_samples, self.closed)
        if self.by is not None:
            self._check_duration()
        elif isinstance(self.size, str | timedelta):
            raise ValueError(f"a window of {self.size!r} needs its time column: pass by=")
        else:
            check_whole_number("size", self.size, least=2 if self.closed == "none" else 1)
            if (self.min_samples or 1) > self._span:
                raise ValueError(f"min_samples must be at most the window's {self._span} rows")

    def run(self, computation: Computation, columns: Sequence[pl.Expr]) -> pl.Expr:
        try:
            return computation(columns, partial(Sliding, self._roll))
        except NeedsRows:
            return self._window_by_window(computation, columns)

    def finish(self, value: pl.Expr, complete: pl.Expr) -> pl.Expr:
        if self.min_samples is not None:
            value = pl.when(self._count(complete) >= self.min_samples).then(value)
        elif self.by is None:
            value = pl.when(pl.int_range(complete.len()) >= self._span - 1).then(value)
        return _end_at(value, self.closed) if self.by is None else value

    @property
    def _span(self) -> int:
        assert isinstance(self.size, Integral)
        return int(self.size) + {"both": 1, "none": -1}.get(self.closed, 0)

    @property
    def _time(self) -> pl.Expr:
        assert self.by is not None
        return at_plan_time([as_expression(self.by)], _widened)

    def _check_duration(self) -> None:
        if not isinstance(self.by, str | pl.Expr):
            raise ValueError(f"by must be one time column, got {self.by!r}; for keys use .over()")
        if isinstance(self.size, timedelta):
            positive = self.size > timedelta(0)
        elif isinstance(self.size, str):
            positive = self.size[:1].isdigit() and any(c in "123456789" for c in self.size)
        else:
            positive = False
        if not positive:
            raise ValueError(
                f"with by=, size must be a positive duration such as '7d' or '7i', got "
                f"{self.size!r}; for rows in time order use Rolling(n) and .over(order_by=...)"
            )

    def _count(self, condition: pl.Expr) -> pl.Expr:
        return Sliding(self._roll, condition, None).count_where(condition)

    def _roll(self, kernel: str, value: pl.Expr, copies: int, **options: Any) -> pl.Expr:
        if self.by is None:
            slide = getattr(value, f"rolling_{kernel}")
            rolled: pl.Expr = slide(self._span * copies, min_samples=1, **options)
        else:
            time = self._time if copies == 1 else interleave(self._time, self._time)
            slide = getattr(value, f"rolling_{kernel}_by")
            rolled = slide(time, self.size, min_samples=1, closed=self.closed, **options)
        return rolled

    def _window_by_window(self, computation: Computation, columns: Sequence[pl.Expr]) -> pl.Expr:
        """Run the whole-group form on each window, at a cost of rows × window."""
        # Inputs are evaluated once and packed, so that one like `y.shift()` sees the
        # whole column here too, and so that they can be put in time order.
        inputs = pl.struct(column.alias(str(i)) for i, column in enumerate(columns))
        period: str | timedelta
        closed: Closed
        if self.by is None:
            time, period, closed = pl.int_range(inputs.len()), f"{self._span}i", "right"
        else:
            assert not isinstance(self.size, int)
            time, period, closed = self._time, self.size, self.closed
        work = self._count(time.is_not_null()).cast(pl.Int64).sum()
        time = guard(
            time,
            bad=work > _MOST_ROWS_IN_ALL_WINDOWS,
            message="this metric is recomputed for each window, and rows × window exceeds "
            f"{_MOST_ROWS_IN_ALL_WINDOWS:,}; use a shorter window or group_by_dynamic",
        )
        packed = pl.struct(inputs=inputs, time=time).sort_by(time).filter(time.sort().is_not_null())
        field = pl.element().struct.field
        unpacked = [field("inputs").struct.field(str(i)) for i in range(len(columns))]
        rolled: pl.Expr = computation(unpacked, Overlapping).rolling(
            field("time"), period=period, closed=closed
        )
        in_time_order = packed.implode().list.eval(rolled).explode(empty_as_null=True)
        return in_time_order.gather(time.rank("ordinal") - 1)


@dataclass(frozen=True, kw_only=True)
class Cumulative(Scope):
    """A growing window: every row from the first to the current one.

    Parameters
    ----------
    min_samples
        Give null until this many complete rows have been seen.
    closed
        ``"left"`` and ``"none"`` leave out the current row.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 2, 4, 8], "p": [1, 2, 7, 5]})
    >>> df.select(rg.mae("y", "p", window=rg.Cumulative())).to_series().to_list()
    [0.0, 0.0, 1.0, 1.5]
    """

    min_samples: int | None = None
    closed: Closed = "right"

    def __post_init__(self) -> None:
        _check_common(self.min_samples, self.closed)

    def run(self, computation: Computation, columns: Sequence[pl.Expr]) -> pl.Expr:
        try:
            return computation(columns, Growing)
        except NeedsRows as reason:
            raise ValueError(
                f"Cumulative() would take quadratic time for this metric, because {reason}; "
                "use Rolling or group_by_dynamic"
            ) from None

    def finish(self, value: pl.Expr, complete: pl.Expr) -> pl.Expr:
        if self.min_samples is not None:
            value = pl.when(complete.cum_sum() >= self.min_samples).then(value)
        return _end_at(value, self.closed)


def _check_common(min_samples: int | None, closed: Closed) -> None:
    check_choice("closed", closed, ("right", "left", "both", "none"))
    if min_samples is not None:
        check_whole_number("min_samples", min_samples, least=1)


def _widened(columns: list[TypedColumn]) -> pl.Expr:
    """Polars' time windows take no small integers, such as those of `dt.week()`."""
    ((time, dtype),) = columns
    if not (dtype.is_integer() or dtype in (pl.Date, pl.Datetime)):
        raise TypeError(
            f"by={time} has dtype {dtype}; a time window needs dates, datetimes or integers"
        )
    return time.cast(pl.Int64) if dtype.is_integer() and dtype != pl.Int64 else time


def _end_at(value: pl.Expr, closed: Closed) -> pl.Expr:
    """A row window that is open on the right ends one row earlier."""
    return value.shift() if closed in ("left", "none") else value
