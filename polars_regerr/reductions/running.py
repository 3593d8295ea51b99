"""Reductions that give each row the value of a window ending there, in linear time."""

from collections.abc import Callable
from typing import Any

import polars as pl

from polars_regerr.reductions.base import NeedsRows, Reducer, Weight, between_infinities

# roll(kernel, value, copies, **options) runs Polars' `rolling_<kernel>` over a window,
# on a column in which every row stands `copies` times.
Roll = Callable[..., pl.Expr]

_ALL_EARLIER_ROWS = f"{2**40}i"


class Sliding(Reducer):
    """A window that rows enter and leave. Nothing of a row remains once it has left."""

    def __init__(self, roll: Roll, rows: pl.Expr, weight: Weight | None) -> None:
        super().__init__(rows, weight)
        self._roll = roll

    def count_where(self, condition: pl.Expr) -> pl.Expr:
        return self._roll("sum", condition.fill_null(False).cast(pl.UInt32), 1).fill_null(0)

    def mean(self, value: pl.Expr) -> pl.Expr:
        return self._weighted_mean(self._average, value)

    def signed_mean(self, value: pl.Expr) -> pl.Expr:
        return self._mean_by_sign(value)

    def variance(self, value: pl.Expr) -> pl.Expr:
        return self._unweighted("var", value, ddof=0)

    def raw_max(self, value: pl.Expr) -> pl.Expr:
        return self._roll("max", value, 1)

    def raw_median(self, value: pl.Expr) -> pl.Expr:
        return between_infinities(self._unweighted("median", value))

    def _unweighted(self, kernel: str, value: pl.Expr, **options: Any) -> pl.Expr:
        if self.weight is not None:
            raise NeedsRows("it takes a weighted variance or median")
        return self._roll(kernel, value, 1, **options)

    def _average(self, value: pl.Expr) -> pl.Expr:
        # Polars' sliding sum subtracts the rows that leave and keeps their rounding
        # residue. Its sliding variance only ever combines rows inside the window, and
        # the variance of +√v and −√v taken together is the mean of v.
        root = value.sqrt()
        mean = self._roll("var", interleave(root, -root), 2, ddof=0).gather_every(2, offset=1)
        # The maximum caps rounding, and is the answer where the window holds inf or NaN.
        return pl.min_horizontal(mean, self.raw_max(value))


def interleave(first: pl.Expr, second: pl.Expr) -> pl.Expr:
    """Alternate the rows of two columns."""
    return pl.concat_arr(first, second).arr.explode(empty_as_null=False, keep_nulls=False)


class Growing(Reducer):
    """A window that starts at the first row and that no row leaves."""

    def count_where(self, condition: pl.Expr) -> pl.Expr:
        return condition.fill_null(False).cum_sum()

    def mean(self, value: pl.Expr) -> pl.Expr:
        return _running_sum(self.weighted(value)) / self._total_weight()

    def variance(self, value: pl.Expr) -> pl.Expr:
        # West's update: each row adds a term that is never negative, so nothing cancels.
        shifted = value - value.first(ignore_nulls=True)
        total = self._total_weight()
        surprise = (shifted - self.mean(shifted).shift()).pow(2)
        # `shifted * 0` restores the nulls, and makes inf NaN as any variance does.
        return self.mean((surprise * total.shift() / total).fill_null(0.0) + shifted * 0.0)

    def raw_max(self, value: pl.Expr) -> pl.Expr:
        return self._unless_nan(value.cum_max().forward_fill(), value)

    def raw_median(self, value: pl.Expr) -> pl.Expr:
        if self.weight is not None:
            raise NeedsRows("it takes a weighted median")
        return between_infinities(
            value.rolling_median_by(pl.int_range(value.len()), _ALL_EARLIER_ROWS)
        )

    def _total_weight(self) -> pl.Expr:
        return self.rows.cum_count() if self.weight is None else _running_sum(self.weight)


def _running_sum(value: pl.Expr) -> pl.Expr:
    return value.cum_sum().forward_fill()
