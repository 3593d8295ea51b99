"""Reductions over all rows of a frame or group."""

import sys

import polars as pl

from polars_regerr.reductions.base import Reducer, Weight, between_infinities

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
        return self._own_mean(value)

    def variance(self, value: pl.Expr) -> pl.Expr:
        if self.weight is None:
            # Polars can leave rounding noise in the variance of a constant.
            return value.var(ddof=0) * (value.min() != value.max())
        # Inside a list each input is evaluated once, and no sum slides.
        field = pl.element().struct.field
        rows = Whole(field("value"), Weight(field("weight"), field("weight")))
        shifted = field("value") - rows._pivot(field("value"))
        variance = rows.mean((shifted - rows.mean(shifted)).pow(2))
        return pl.struct(value=value, weight=self.weight).implode().list.agg(variance)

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

    def raw_max(self, value: pl.Expr) -> pl.Expr:
        return value.nan_max()

    def raw_median(self, value: pl.Expr) -> pl.Expr:
        if self.weight is None:
            return between_infinities(value.median())
        return _weighted_quantile(value, self.weight, 0.5)

    def _own_mean(self, value: pl.Expr) -> pl.Expr:
        """Polars' mean, which never slides if `value` holds an aggregate of its group."""
        return self._per_weight(self.weighted(value).mean())

    def _per_weight(self, mean: pl.Expr) -> pl.Expr:
        return mean if self.weight is None else mean / self._mean_weight()

    def _mean_weight(self) -> pl.Expr:
        assert self.weight is not None
        return self.weight.mean()

    def _pivot(self, value: pl.Expr) -> pl.Expr:
        # The heaviest row is near the mean however uneven the weights are. Where all
        # weights are NaN there is none, and the result must be NaN rather than null.
        assert self.weight is not None
        return value.max_by(self.weight).fill_null(0.0)


class Recomputed(Whole):
    """Groups that are summed one by one, so that no size of error leaves a trace."""

    def _own_mean(self, value: pl.Expr) -> pl.Expr:
        # A filter keeps Polars from sliding. It costs nothing where there are no groups.
        return self._weighted_mean(lambda rows: rows.filter(pl.lit(True)).mean(), value)


def _weighted_quantile(value: pl.Expr, weight: pl.Expr, quantile: float) -> pl.Expr:
    """The first value whose cumulative weight reaches the target, with the next on a tie."""
    value, weight = value.drop_nulls(), weight.drop_nulls()
    target = weight.implode().list.sum() * quantile  # A plain sum would slide.
    # A tie is judged within the rounding of the running sum, so scale doesn't matter.
    slack = target * (weight.len() + 2) * sys.float_info.epsilon
    reached = weight.sort_by(value).cum_sum().search_sorted((target - slack).append(target + slack))
    return value.sort().gather(reached, null_on_oob=True).mean()
