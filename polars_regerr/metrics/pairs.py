"""The complete rows of one output, as Float64, with the reductions to apply to them."""

from collections.abc import Mapping
from functools import reduce
from math import nan
from operator import and_

import polars as pl

from polars_regerr.guard import guard, passes
from polars_regerr.options import check_flag
from polars_regerr.reductions.base import ReducerFactory, TypedColumn, Weight, only_where
from polars_regerr.reductions.whole import Whole
from polars_regerr.spelling import argument, metric_option

WEIGHT_ROLE = "sample_weight"

_WIDE_INTEGERS = (pl.Int64, pl.UInt64, pl.Int128, pl.UInt128)


class Pairs:
    """What a formula sees. Every column is null on the rows that are left out.

    `columns` holds the true values first and the predictions second.
    """

    def __init__(
        self,
        columns: Mapping[str, TypedColumn],
        reducer: ReducerFactory = Whole,
        keep: pl.Expr | None = None,
    ) -> None:
        self._columns = columns
        self._reducer = reducer
        self._keep = keep
        self._conditions = {role: column.is_not_null() for role, (column, _) in columns.items()}
        self._true, self._pred, *_ = columns
        if keep is not None:
            self._conditions["kept"] = keep
        weight = None
        if WEIGHT_ROLE in columns:
            factor = self._float(WEIGHT_ROLE)
            negative = self.complete & (factor < 0)
            self._conditions["weighs"] = factor.ne_missing(0.0)
            fine = passes({f"{argument(WEIGHT_ROLE)} must not be negative": negative})
            weight = Weight(only_where(self.complete & fine, factor), factor)
        self.true = self.column(self._true)
        self.reduce = reducer(self.true, weight)

    @property
    def every_true(self) -> pl.Expr:
        """y on left-out rows too. Models share it, but the nulls must come from elsewhere."""
        return self._float(self._true)

    @property
    def pred(self) -> pl.Expr:
        """The predictions."""
        return self.column(self._pred)

    @property
    def error(self) -> pl.Expr:
        """y − ŷ."""
        return self.gap_to(self._pred)

    @property
    def is_wrong(self) -> pl.Expr:
        """Whether the error is other than 0, without computing it where that is the same."""
        (true, true_type), (pred, pred_type), *_ = self._columns.values()
        if len(self._conditions) == 2 and true_type == pred_type == pl.Float64:
            return true != pred
        return self.error != 0

    @property
    def complete(self) -> pl.Expr:
        """Whether a row counts."""
        return reduce(and_, self._conditions.values())

    @property
    def missing(self) -> pl.Expr:
        """Whether a row is left out for a null; one of weight 0 is simply absent."""
        return ~self.complete & self._conditions.get("weighs", True)

    def column(self, role: str) -> pl.Expr:
        """The argument `role`."""
        return self.masked(self._float(role), role)

    def gap_to(self, role: str) -> pl.Expr:
        """y minus the argument `role`; exact for two integer columns."""
        return self.masked(self.bare_gap_to(role), self._true, role)

    def bare_gap_to(self, role: str) -> pl.Expr:
        """The same on left-out rows too, for a value that is `masked` afterwards."""
        gap = self._float(self._true) - self._float(role)
        (left, left_type), (right, right_type) = self._columns[self._true], self._columns[role]
        dtypes = (left_type, right_type)
        if all(d.is_integer() for d in dtypes) and any(d in _WIDE_INTEGERS for d in dtypes):
            # Wrapping arithmetic is exact while the gap fits. Where it doesn't, the gap
            # is so large that Float64 loses nothing of it.
            bits = 128 if any(d in (pl.Int128, pl.UInt128) for d in dtypes) else 64
            word, limit = (pl.Int64 if bits == 64 else pl.Int128), 2.0 ** (bits - 2)
            exact = left.cast(word, wrap_numerical=True) - right.cast(word, wrap_numerical=True)
            gap = pl.when(gap.abs() < limit).then(exact.cast(pl.Float64)).otherwise(gap)
        return gap

    def has(self, role: str) -> bool:
        """Whether the optional argument `role` was given."""
        return role in self._columns

    def nested(self, role: str) -> TypedColumn:
        """An argument that holds several numbers per row, on left-out rows too."""
        return self._columns[role]

    def where(self, keep: pl.Expr) -> Pairs:
        """The rows on which `keep` is true as well."""
        both = keep if self._keep is None else self._keep & keep
        return Pairs(self._columns, self._reducer, both)

    def _float(self, role: str) -> pl.Expr:
        column, dtype = self._columns[role]
        return column if dtype == pl.Float64 else column.cast(pl.Float64)

    def masked(self, value: pl.Expr, *inputs: str) -> pl.Expr:
        """`value`, null on the rows that are left out. It is already where its `inputs` are."""
        others = [holds for role, holds in self._conditions.items() if role not in inputs]
        return only_where(reduce(and_, others), value) if others else value


class Domain:
    """What becomes of rows that a metric is not defined for."""

    def __init__(self, metric: str, needs: str, *, strict: bool) -> None:
        check_flag("strict", strict)
        lenient = metric_option(metric, "strict=False", "strict=false")
        self._message = f"{metric} needs {needs}; {lenient} gives NaN instead"
        self._strict = strict

    def apply(self, value: pl.Expr, *, outside: pl.Expr) -> pl.Expr:
        """Raise, or put NaN in `value`, on the rows that are `outside`."""
        if self._strict:
            return guard(value, bad=outside, message=self._message)
        return pl.when(outside).then(nan).otherwise(value)
