"""Reductions over all rows of a frame or group."""

import sys
from collections.abc import Sequence

import polars as pl

from polars_regerr.reductions.base import Computation, Reducer, Scope

_HALF_MANTISSA = 2.0**27 + 1


class Whole(Reducer):
    """One value per group.

    Eager queries share no subexpressions, so each form names its input as few times as
    it can. An aggregate inside an aggregate leaves the streaming engine, so only the
    weighted variance, the quantiles and the best constant have one.
    """

    def count(self) -> pl.Expr:
        return self.rows.count()

    def count_where(self, condition: pl.Expr) -> pl.Expr:
        return condition.sum()

    def mean(self, value: pl.Expr) -> pl.Expr:
        return self._weighted_mean(pl.Expr.mean, value)

    def variance(self, value: pl.Expr) -> pl.Expr:
        if self.weight is None:
            # Polars can leave rounding noise in the variance of a constant.
            return value.var(ddof=0) * (value.min() != value.max())
        shifted = value - self._pivot(value)
        return self.mean((shifted - self.mean(shifted)).pow(2))

    def centre(self, value: pl.Expr) -> pl.Expr:
        """The mean to its last digit, even far from zero; exact for a constant."""
        if self.weight is None:
            # Each half of the mantissa sums without rounding.
            scaled = value * _HALF_MANTISSA
            high = scaled - (scaled - value)
            return self.mean(high) + self.mean(value - high)
        pivot = self._pivot(value)
        return pivot + self.mean(value - pivot)

    def best_constant(self, value: pl.Expr, quantile: float | None = None) -> pl.Expr:
        if quantile is None:
            return self.centre(value)
        if self.weight is None:
            return value.quantile(quantile, interpolation="equiprobable")
        return _weighted_quantile(value, self.weight, quantile)

    def _max(self, value: pl.Expr) -> pl.Expr:
        return value.nan_max()

    def _median(self, value: pl.Expr) -> pl.Expr:
        if self.weight is None:
            return value.median()
        return _weighted_quantile(value, self.weight, 0.5)

    def _pivot(self, value: pl.Expr) -> pl.Expr:
        # The heaviest row is near the mean however uneven the weights are. Where all
        # weights are NaN there is none, and the result must be NaN rather than null.
        assert self.weight is not None
        return value.max_by(self.weight).fill_null(0.0)


class Overlapping(Whole):
    """Groups that share rows, whose means Polars would take from a sliding sum that drifts."""

    def mean(self, value: pl.Expr) -> pl.Expr:
        return self._weighted_mean(lambda rows: rows.implode().list.mean(), value)


def _weighted_quantile(value: pl.Expr, weight: pl.Expr, quantile: float) -> pl.Expr:
    """The first value whose cumulative weight reaches the target, with the next on a tie."""
    value, weight = value.drop_nulls(), weight.drop_nulls()
    target = weight.sum() * quantile
    # A tie is judged within the rounding of the running sum, so scale doesn't matter.
    slack = target * (weight.len() + 2) * sys.float_info.epsilon
    reached = weight.sort_by(value).cum_sum().search_sorted((target - slack).append(target + slack))
    # The null answers for a position past the end; `null_on_oob` fails in groups on Polars 2.0.
    return value.sort().append(pl.lit(None, pl.Float64)).gather(reached).mean()


class Group(Scope):
    """All rows that Polars hands the expression; the scope when no window is given."""

    def run(self, computation: Computation, columns: Sequence[pl.Expr]) -> pl.Expr:
        return computation(columns, Whole)
