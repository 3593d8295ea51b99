"""The windows that a metric's `window=` takes."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from functools import partial
from numbers import Integral
from typing import Any, Literal, NamedTuple

import polars as pl

from polars_regerr.guard import guard
from polars_regerr.options import as_expression, check_choice, check_whole_number
from polars_regerr.reductions.base import (
    Computation,
    NeedsRows,
    Scope,
    TypedColumn,
    at_plan_time,
    sharing_inputs,
)
from polars_regerr.reductions.calendar import even_axis
from polars_regerr.reductions.running import Growing, Sliding, interleave
from polars_regerr.reductions.whole import Recomputed

Closed = Literal["right", "left", "both", "none"]

# Recomputed windows hold about 50 bytes for each row of each window.
_MOST_ROWS_IN_ALL_WINDOWS = 40_000_000


@dataclass(frozen=True, eq=False)
class Rolling(Scope):
    """A sliding window: the last `size` rows, or the times in (t − size, t].

    A window's value depends only on the rows in it.

    Parameters
    ----------
    size
        A number of rows or, with `by`, a duration such as ``"7d"`` (``"7i"`` for an
        integer column). Days and months go by the wall clock of the column's time zone.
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
        if self.by is None:
            return _Slider(None, self._span, "right").run(computation, columns)

        def by_time(typed: list[TypedColumn]) -> pl.Expr:
            assert not isinstance(self.size, int)
            time, size = even_axis(*typed[0], self.size)
            if time.meta.eq(typed[0][0]):
                return _Slider(time, size, self.closed).run(computation, columns)
            return sharing_inputs(
                lambda t, *c: _Slider(t, size, self.closed).run(computation, c), time, *columns
            )

        return at_plan_time([as_expression(self.by)], by_time)

    def finish(self, value: pl.Expr, complete: pl.Expr) -> pl.Expr:
        if self.min_samples is not None:
            count = self.run(lambda c, reducer: reducer(c[0], None).count_where(c[0]), [complete])
            value = pl.when(count >= self.min_samples).then(value)
        elif self.by is None:
            value = pl.when(pl.int_range(complete.len()) >= self._span - 1).then(value)
        return _end_at(value, self.closed) if self.by is None else value

    @property
    def _span(self) -> int:
        assert isinstance(self.size, Integral)
        return int(self.size) + {"both": 1, "none": -1}.get(self.closed, 0)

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


class _Slider(NamedTuple):
    """A window of `size` rows or, along `time`, of a constant length."""

    time: pl.Expr | None
    size: Any
    closed: Closed

    def run(self, computation: Computation, columns: Sequence[pl.Expr]) -> pl.Expr:
        try:
            return computation(columns, partial(Sliding, self._roll))
        except NeedsRows:
            return self._window_by_window(computation, columns)

    def _roll(self, kernel: str, value: pl.Expr, copies: int, **options: Any) -> pl.Expr:
        if self.time is None:
            slide = getattr(value, f"rolling_{kernel}")
            rolled: pl.Expr = slide(self.size * copies, min_samples=1, **options)
        else:
            time = self.time if copies == 1 else interleave(self.time, self.time)
            slide = getattr(value, f"rolling_{kernel}_by")
            rolled = slide(time, self.size, min_samples=1, closed=self.closed, **options)
        return rolled

    def _window_by_window(self, computation: Computation, columns: Sequence[pl.Expr]) -> pl.Expr:
        """Run the whole-group form on each window, at a cost of rows × window."""
        # Inputs are evaluated once and packed, so that one like `y.shift()` sees the
        # whole column here too, and so that they can be put in time order.
        inputs = pl.struct(column.alias(str(i)) for i, column in enumerate(columns))
        time = pl.int_range(inputs.len()) if self.time is None else self.time
        sizes = self._roll("sum", time.is_not_null().cast(pl.Int64), 1)
        time = guard(
            time,
            bad=_over_all_series(sizes.sum()) > _MOST_ROWS_IN_ALL_WINDOWS,
            message="this metric is recomputed for each window, and rows × window exceeds "
            f"{_MOST_ROWS_IN_ALL_WINDOWS:,}; use a shorter window, or fewer series at a time",
        )
        packed = pl.struct(inputs=inputs, time=time).sort_by(time).filter(time.sort().is_not_null())
        field = pl.element().struct.field
        unpacked = [field("inputs").struct.field(str(i)) for i in range(len(columns))]
        period = f"{self.size}i" if self.time is None else self.size
        rolled: pl.Expr = computation(unpacked, Recomputed).rolling(
            field("time"), period=period, closed=self.closed
        )
        in_time_order = packed.implode().list.eval(rolled).explode(empty_as_null=True)
        return in_time_order.gather(time.rank("ordinal") - 1)


def _over_all_series(count: pl.Expr) -> pl.Expr:
    """The total of one count per series: under `over`, Polars holds all of them at once."""
    # No native expression looks beyond its group. The function sees the counts, never a row.
    return count.map_batches(
        lambda counts: counts * 0 + counts.sum(), pl.Int64, is_elementwise=True
    )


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


def _end_at(value: pl.Expr, closed: Closed) -> pl.Expr:
    """A row window that is open on the right ends one row earlier."""
    return value.shift() if closed in ("left", "none") else value
