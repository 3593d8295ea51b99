"""Whole groups that may be Polars' own overlapping windows."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_regerr.reductions.base import (
    Builder,
    Computation,
    Resolver,
    Scope,
    TypedColumn,
    at_plan_time,
)
from polars_regerr.reductions.whole import Recomputed, Whole

# Times this, a ratio overflows from 2³⁴ on: above any sensible one, and below an error over ε.
_OVERFLOW = 2.0**990
_WIDEST = 1000
# Selectors by position see a `group_by`'s keys and a window's index, and `all` doesn't.
_KEYS = pl.struct(
    (cs.by_index(range(_WIDEST), require_all=False) - cs.all()).name.prefix("key "),
    cs.by_index(_WIDEST, require_all=False).is_null().cast(pl.Int64).alias("keys further right"),
    pl.lit(None).alias("filler"),
)
_INDEX_TYPES = (pl.Int32, pl.Int64, pl.UInt32, pl.UInt64)


class Overlapping(Whole):
    """Means that stay right where Polars slides from group to group, and still stream.

    Its sliding sum keeps about 1e-16 of the largest value that has passed through; its
    variance keeps nothing. So a mean of v is taken as var(√v) + mean(√v)², where only the
    root leaves residue. Each form takes as few roots as errors of 1e8 times the usual allow.
    """

    def mean(self, value: pl.Expr) -> pl.Expr:
        return self._mean(value, roots=1) * _any(value)

    def mean_absolute(self, value: pl.Expr, nonzero: pl.Expr | None = None) -> pl.Expr:
        return self._mean(value.abs(), roots=0) * _any(value, nonzero)

    def mean_square(self, value: pl.Expr, nonzero: pl.Expr | None = None) -> pl.Expr:
        if self.weight is not None:
            return super().mean_square(value)
        return _mean_square(value.abs(), roots=0) * _any(value, nonzero)

    def mean_ratio(self, value: pl.Expr, divisor: pl.Expr, nonzero: pl.Expr) -> pl.Expr:
        ratio = (value / divisor).abs()
        if self.weight is not None:
            return self._mean(ratio, roots=1) * _any(value, nonzero)
        # Infinity leaves no residue. Huge ratios count only in the groups that hold one.
        ordinary = (ratio * _OVERFLOW * (1 / _OVERFLOW)).mean()
        return pl.coalesce(ordinary.replace(inf, None), ratio.mean()).abs() * _any(value, nonzero)

    def signed_mean(self, value: pl.Expr) -> pl.Expr:
        if self.weight is not None:
            return self._mean_by_sign(value)
        return value.mean() * _any(value)

    def centre(self, value: pl.Expr) -> pl.Expr:
        pivot = value.min() if self.weight is None else self._pivot(value)
        return pivot + self._own_mean(value - pivot)

    def _mean_weight(self) -> pl.Expr:
        assert self.weight is not None
        return _average(self.weight, roots=1)

    def _mean(self, value: pl.Expr, roots: int) -> pl.Expr:
        # Weights widen the range of what is summed, which one more root makes up for.
        return self._per_weight(_average(self.weighted(value), roots + (self.weight is not None)))


def _average(value: pl.Expr, roots: int) -> pl.Expr:
    return _mean_square(value.sqrt(), roots - 1) if roots else value.mean().abs()


def _mean_square(value: pl.Expr, roots: int) -> pl.Expr:
    # The variance of an infinite value is NaN, which the maximum passes over; the mean has it.
    return pl.max_horizontal(value.var(ddof=0), 0.0) + _average(value, roots).pow(2)


def _any(value: pl.Expr, nonzero: pl.Expr | None = None) -> pl.Expr:
    """A factor that makes the mean of nothing but zeros exactly 0."""
    return (value != 0 if nonzero is None else nonzero).any()


class Group(Scope):
    """All rows that Polars hands the expression; the scope when no window is given."""

    def __init__(self, reducer: type[Whole] = Whole) -> None:
        self.reducer = reducer

    def run(self, computation: Computation, columns: Sequence[pl.Expr]) -> pl.Expr:
        return computation(columns, self.reducer)


class GroupMetric(pl.Expr):
    """A metric that notices `.over` and `.rolling`, of which the plan shows nothing."""

    _build: Callable[[Resolver], pl.Expr]

    @classmethod
    def of(cls, build: Callable[[Resolver], pl.Expr]) -> GroupMetric:
        metric = cls.__new__(cls)
        vars(metric).update(vars(build(_in_groups)), _build=build)
        return metric

    def alias(self, name: str) -> pl.Expr:
        return self.of(lambda resolve: self._build(resolve).alias(name))

    def over(self, *args: Any, **kwargs: Any) -> pl.Expr:
        return self._build(Group(Whole).resolve).over(*args, **kwargs)

    def rolling(self, *args: Any, **kwargs: Any) -> pl.Expr:
        return self._build(Group(Overlapping).resolve).rolling(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return pl.Expr, (), self.__getstate__()


def _in_groups(columns: Sequence[pl.Expr], build: Builder) -> pl.Expr:
    """Build an expression at plan time, in the cheapest scope that is right for its groups."""

    def with_keys(resolved: list[TypedColumn]) -> pl.Expr:
        *typed, (_, keys) = resolved
        assert isinstance(keys, pl.Struct)
        dtypes = [field.dtype for field in keys.fields[:-1]]
        if not dtypes:
            # Most likely a plain `select`, but `Expr.rolling` shows no keys either.
            return build(typed, Group(Recomputed))
        has_index = any(dtype.is_temporal() or dtype in _INDEX_TYPES for dtype in dtypes)
        return build(typed, Group(Overlapping if has_index else Whole))

    return at_plan_time([*columns, _KEYS], with_keys)
