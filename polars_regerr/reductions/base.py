"""The contract between a metric's formula and the context that runs it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from math import inf, nan
from operator import add
from typing import NamedTuple

import polars as pl

TypedColumn = tuple[pl.Expr, pl.DataType]


_NULL = pl.lit(None, pl.Float64)


class NeedsRows(Exception):
    """A reduction needs all its rows at once, so it can neither slide nor merge."""


class Weight(NamedTuple):
    """The rows' weights."""

    checked: pl.Expr
    """Null on the rows that are left out; fails the query if negative."""
    factor: pl.Expr
    """The bare column, which is cheaper to multiply by a value that has those nulls."""


class Reducer(ABC):
    """The reductions that every metric is written in.

    Each value handed to a reduction is null exactly on the rows that are left out, and
    so are `rows` and `weight`. A reduction of no rows is null; a count of them is 0.
    """

    def __init__(self, rows: pl.Expr, weight: Weight | None) -> None:
        self.rows = rows
        self.weight = weight.checked if weight else None
        self._factor = weight.factor if weight else None

    def count(self) -> pl.Expr:
        """Number of rows, whatever their weights."""
        return self.count_where(self.rows.is_not_null())

    @abstractmethod
    def count_where(self, condition: pl.Expr) -> pl.Expr:
        """Number of rows on which `condition` is true."""

    @abstractmethod
    def mean(self, value: pl.Expr) -> pl.Expr:
        """Weighted mean of a value that is never negative."""

    def mean_absolute(self, value: pl.Expr, nonzero: pl.Expr | None = None) -> pl.Expr:
        """Weighted mean of |value|, for a value that grows no faster than the error.

        Here and below, `nonzero` is a cheaper way to say ``value != 0``, if there is one.
        """
        return self.mean(value.abs())

    def mean_square(self, value: pl.Expr, nonzero: pl.Expr | None = None) -> pl.Expr:
        """Weighted mean of value²."""
        return self.mean(value.pow(2))

    def mean_ratio(self, value: pl.Expr, divisor: pl.Expr, nonzero: pl.Expr) -> pl.Expr:
        """Weighted mean of |value / divisor|, where a divisor may be next to 0."""
        return self.mean((value / divisor).abs())

    def signed_mean(self, value: pl.Expr) -> pl.Expr:
        """Weighted mean of a value of either sign."""
        return self.mean(value)

    @abstractmethod
    def variance(self, value: pl.Expr) -> pl.Expr:
        """Weighted population variance; exactly 0 when all values are equal."""

    def max(self, value: pl.Expr) -> pl.Expr:
        """Largest value; NaN if any is."""
        return self.raw_max(self._touching_weight(value))

    def median(self, value: pl.Expr) -> pl.Expr:
        """Weighted median; NaN if any value is."""
        return self._unless_nan(self.raw_median(value), self._touching_weight(value))

    def best_constant(self, value: pl.Expr, quantile: float | None = None) -> pl.Expr:
        """The mean, or a quantile, for use inside another reduction of the same rows."""
        raise NeedsRows("it compares each row with the best constant prediction")

    @abstractmethod
    def raw_max(self, value: pl.Expr) -> pl.Expr:
        """The maximum, whatever the weights."""

    def raw_median(self, value: pl.Expr) -> pl.Expr:
        raise NeedsRows("it takes a median")

    def _unless_nan(self, result: pl.Expr, value: pl.Expr) -> pl.Expr:
        return pl.when(self.count_where(value.is_nan()) > 0).then(nan).otherwise(result)

    def _touching_weight(self, value: pl.Expr) -> pl.Expr:
        # Lets a NaN or negative weight show in reductions that never multiply by it.
        return value if self.weight is None else value + self.weight * 0.0

    def weighted(self, value: pl.Expr) -> pl.Expr:
        return value if self._factor is None else value * self._factor

    def _mean_by_sign(self, value: pl.Expr) -> pl.Expr:
        above, below = value.clip(lower_bound=0.0), value.clip(upper_bound=0.0)
        return self.mean_absolute(above) - self.mean_absolute(below)

    def _weighted_mean(self, average: Callable[[pl.Expr], pl.Expr], value: pl.Expr) -> pl.Expr:
        mean = average(self.weighted(value))
        return mean if self.weight is None else mean / average(self.weight)


ReducerFactory = Callable[[pl.Expr, Weight | None], Reducer]
Computation = Callable[[Sequence[pl.Expr], ReducerFactory], pl.Expr]


class Scope(ABC):
    """The rows that a metric covers: a whole group, a window, or a part to merge later."""

    def resolve(self, columns: Sequence[pl.Expr], build: Builder) -> pl.Expr:
        """Build an expression once the dtypes of `columns` are known."""
        return at_plan_time(columns, lambda typed: build(typed, self))

    @abstractmethod
    def run(self, computation: Computation, columns: Sequence[pl.Expr]) -> pl.Expr:
        """Apply `computation` to `columns` with this scope's reductions."""

    def finish(self, value: pl.Expr, complete: pl.Expr) -> pl.Expr:
        """Null `value` wherever too few rows are `complete` for this scope."""
        return value


Builder = Callable[[list[TypedColumn], Scope], pl.Expr]
Resolver = Callable[[Sequence[pl.Expr], Builder], pl.Expr]


def only_where(condition: pl.Expr, value: pl.Expr) -> pl.Expr:
    """A Float64 `value` where `condition` is true, and null elsewhere."""
    # An open `when` is closed anew on each use, which shows in the time of small queries.
    return pl.when(condition).then(value).otherwise(_NULL)


def between_infinities(median: pl.Expr) -> pl.Expr:
    """Polars interpolates two infinite errors to NaN; real NaNs are put back afterwards."""
    return median.replace(nan, inf)


def sharing_inputs(formula: Callable[..., pl.Expr], *values: pl.Expr) -> pl.Expr:
    """`formula(*values)`, with each value computed once however often the formula uses it.

    Polars shares repeated row-wise work in lazy queries, but never a repeated aggregate.
    """
    packed = pl.struct(value.alias(str(i)) for i, value in enumerate(values))
    result = formula(*(pl.element().struct.field(str(i)) for i in range(len(values))))
    return packed.implode().list.eval(result).explode(empty_as_null=False)


def total(terms: Iterable[pl.Expr]) -> pl.Expr:
    """The sum of expressions; null if any is."""
    return reduce(add, terms)


def at_plan_time(
    columns: Sequence[pl.Expr], build: Callable[[list[TypedColumn]], pl.Expr]
) -> pl.Expr:
    """Call `build` while the query is planned; the plan that runs is fully native."""
    # Polars marks this function unstable, so it is called nowhere else.
    return pl.pipe_with_dtype(columns, build)
