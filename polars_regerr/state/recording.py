"""Derive a metric's state by running its formula on reductions that only take notes."""

from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

from polars_regerr.reductions.base import (
    Builder,
    Computation,
    NeedsRows,
    Reducer,
    Scope,
    TypedColumn,
    Weight,
    at_plan_time,
)
from polars_regerr.state.layout import Layout, Statistic
from polars_regerr.state.separable import is_row_by_row
from polars_regerr.state.terms import Count, Maximum, Mean, Median, Term, TotalWeight, Variance


def record(metric: Callable[[Scope], pl.Expr], layout: Layout, schema: pl.Schema) -> Statistic:
    """Add to `layout` the reductions that `metric` makes of the columns in `schema`.

    Raises NeedsRows, and adds no term, if a state cannot hold them.
    """
    recording = _Recording(layout, schema)
    formula = metric(recording)
    names = {term.name for term in recording.terms}
    if not names or not set(formula.meta.root_names()) <= names:
        raise NeedsRows("it is not built from this library's metrics alone")
    rows = layout.term(Count, recording.rows.is_not_null(), None)
    statistic = Statistic(formula, tuple(recording.terms), rows)
    layout.add(statistic)
    return statistic


def require_faithful(metric: Callable[[Scope], pl.Expr], schema: pl.Schema) -> None:
    """Raise NeedsRows unless a recording of `metric` gives what a `group_by` would.

    Its inputs are computed before the rows are grouped, and its formula after they are gone.
    """
    layout = Layout()
    statistic = record(metric, layout, schema)
    results = pl.Schema(dict.fromkeys((term.name for term in statistic.terms), pl.Float64()))
    if not is_row_by_row(statistic.formula, results) or not all(
        is_row_by_row(column, schema) for column in layout.hoisted.values()
    ):
        raise NeedsRows("a part of it looks at other rows of the segment")


class _Recording(Scope):
    """A scope that notes each reduction and answers with the column that will hold it."""

    rows: pl.Expr
    """Null on the rows that the first reduction leaves out."""

    def __init__(self, layout: Layout, schema: pl.Schema) -> None:
        self._layout = layout
        self._schema = schema
        self.terms: list[Term] = []

    def resolve(self, columns: Sequence[pl.Expr], build: Builder) -> pl.Expr:
        if all(column.meta.is_column() for column in columns):
            names = [column.meta.output_name() for column in columns]
            if all(name in self._schema for name in names):
                return build([(pl.col(name), self._schema[name]) for name in names], self)
        resolved = []

        def capture(typed: list[TypedColumn]) -> pl.Expr:
            resolved.append(typed)
            return pl.lit(0)

        pl.LazyFrame(schema=self._schema).select(at_plan_time(columns, capture)).collect_schema()
        return build(resolved[0], self)

    def run(self, computation: Computation, columns: Sequence[pl.Expr]) -> pl.Expr:
        return computation(list(map(self._layout.hoist, columns)), partial(_Recorder, self))

    def note(self, kind: type[Term], value: pl.Expr, weight: Term | None, rows: pl.Expr) -> Term:
        term = self._layout.term(kind, value, weight)
        if not self.terms:
            self.rows = rows
        if term not in self.terms:
            self.terms.append(term)
        return term


class _Recorder(Reducer):
    def __init__(self, recording: _Recording, rows: pl.Expr, weight: Weight | None) -> None:
        super().__init__(rows, weight)
        self._note = partial(recording.note, rows=rows)

    def count_where(self, condition: pl.Expr) -> pl.Expr:
        return pl.col(self._note(Count, condition, None).name)

    def mean(self, value: pl.Expr) -> pl.Expr:
        return pl.col(self._note(Mean, self.weighted(value), self._total_weight()).name)

    def variance(self, value: pl.Expr) -> pl.Expr:
        return pl.col(self._note(Variance, value, self._total_weight()).name)

    def raw_median(self, value: pl.Expr) -> pl.Expr:
        return pl.col(self._note(Median, value, self._total_weight()).name)

    def raw_max(self, value: pl.Expr) -> pl.Expr:
        return pl.col(self._note(Maximum, value, None).name)

    def _total_weight(self) -> Term:
        if self.weight is None:
            return self._note(Count, self.rows.is_not_null(), None)
        return self._note(TotalWeight, self.weight, None)
