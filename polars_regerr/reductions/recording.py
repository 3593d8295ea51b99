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
from polars_regerr.reductions.state import Kind, Layout, Statistic, Term


def record(metric: Callable[[Scope], pl.Expr], layout: Layout, frame: pl.LazyFrame) -> Statistic:
    """Add to `layout` the reductions that `metric` makes of the columns of `frame`.

    Raises NeedsRows, and adds nothing, if they cannot merge.
    """
    recording = _Recording(layout, frame)
    formula = metric(recording)
    results = {term.result for term in recording.terms}
    if not results or not set(formula.meta.root_names()) <= results:
        raise NeedsRows("it is not built from this library's metrics alone")
    layout.terms += [term for term in recording.terms if term not in layout.terms]
    return Statistic(formula, tuple(recording.terms))


class _Recording(Scope):
    """A scope that notes each reduction and answers with the column that will hold it."""

    def __init__(self, layout: Layout, frame: pl.LazyFrame) -> None:
        self._layout = layout
        self._frame = frame
        self.terms: list[Term] = []

    def resolve(self, columns: Sequence[pl.Expr], build: Builder) -> pl.Expr:
        resolved = []

        def capture(typed: list[TypedColumn]) -> pl.Expr:
            resolved.append(typed)
            return pl.lit(0)

        self._frame.select(at_plan_time(columns, capture)).collect_schema()
        return build(resolved[0], self)

    def run(self, computation: Computation, columns: Sequence[pl.Expr]) -> pl.Expr:
        return computation(list(map(self._layout.hoist, columns)), partial(_Recorder, self._note))

    def _note(self, kind: Kind, value: pl.Expr, weight: Term | None) -> Term:
        term = self._layout.term(kind, value, weight)
        if term not in self.terms:
            self.terms.append(term)
        return term


class _Recorder(Reducer):
    def __init__(
        self,
        note: Callable[[Kind, pl.Expr, Term | None], Term],
        rows: pl.Expr,
        weight: Weight | None,
    ) -> None:
        super().__init__(rows, weight)
        self._note = note

    def count_where(self, condition: pl.Expr) -> pl.Expr:
        return pl.col(self._note("count", condition, None).result)

    def mean(self, value: pl.Expr) -> pl.Expr:
        return pl.col(self._note("sum", self._weighted(value), self._total_weight()).result)

    def variance(self, value: pl.Expr) -> pl.Expr:
        return pl.col(self._note("variance", value, self._total_weight()).result)

    def _max(self, value: pl.Expr) -> pl.Expr:
        return pl.col(self._note("max", value, None).result)

    def _total_weight(self) -> Term:
        if self.weight is None:
            return self._note("count", self.rows.is_not_null(), None)
        return self._note("weight", self.weight, None)
