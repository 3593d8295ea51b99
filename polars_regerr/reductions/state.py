"""Reductions as partial state, which merges across batches, files, days and segments."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import polars as pl

from polars_regerr.reductions.base import (
    Computation,
    NeedsRows,
    Reducer,
    Scope,
    TypedColumn,
    at_plan_time,
    only_where,
)
from polars_regerr.reductions.whole import Whole

# Starts the name of every working column, so that none meets a user's key.
PRIVATE = "\x1f"

Kind = Literal["count", "weight", "sum", "max", "variance"]


@dataclass(frozen=True, eq=False)
class Term:
    """One reduction, held in a column of the state."""

    column: str
    kind: Kind
    value: pl.Expr
    """The input on each row. That of a sum is already multiplied by the weight."""
    weight: "Term | None" = None
    """For a sum or variance, the total weight of its rows, or their count."""

    @property
    def centre(self) -> str:
        """The column of a variance's mean."""
        return f"{self.column} centre"

    @property
    def result(self) -> str:
        """The column that formulas read."""
        return f"{self.column} mean" if self.kind == "sum" else self.column


class Statistic(NamedTuple):
    """A metric as a formula over the results of its terms."""

    formula: pl.Expr
    terms: tuple[Term, ...]

    @property
    def averages(self) -> list[tuple[Term, Term]]:
        """Each mean and variance, with its total weight."""
        return [(term, term.weight) for term in self.terms if term.weight is not None]


@dataclass
class Layout:
    """The columns of a state: every distinct reduction that some metrics ask for."""

    terms: list[Term] = field(default_factory=list)
    hoisted: dict[str, pl.Expr] = field(default_factory=dict)
    """Inputs that are expressions. As they may look at other rows, they run before batching."""
    _known: dict[object, Term] = field(default_factory=dict)

    def record(self, metric: Callable[[Scope], pl.Expr], frame: pl.LazyFrame) -> Statistic:
        """Add the reductions that `metric` makes when it is given a scope.

        Raises NeedsRows, and adds nothing, if they cannot merge.
        """
        recording = _Recording(self, frame)
        formula = metric(recording)
        results = {term.result for term in recording.terms}
        if not results or not set(formula.meta.root_names()) <= results:
            raise NeedsRows("it is not built from this library's metrics alone")
        self.terms += [term for term in recording.terms if term not in self.terms]
        return Statistic(formula, tuple(recording.terms))

    def term(self, kind: Kind, value: pl.Expr, weight: Term | None) -> Term:
        """The term for a reduction, shared with any metric that asked for the same."""
        fresh = Term(f"{PRIVATE}{len(self._known)}", kind, value, weight)
        return self._known.setdefault((kind, value.meta, weight), fresh)

    def hoist(self, column: pl.Expr) -> pl.Expr:
        """A plain column that stands for an input."""
        if column.meta.is_column():
            return column
        same = (name for name, hoisted in self.hoisted.items() if hoisted.meta.eq(column))
        name = next(same, f"{PRIVATE}input {len(self.hoisted)}")
        self.hoisted[name] = column
        return pl.col(name)

    def __getstate__(self) -> dict[str, object]:
        return {"terms": self.terms, "hoisted": self.hoisted}

    def sources(self) -> list[pl.Expr]:
        """The columns that `inputs` reads, from the original rows."""
        names = dict.fromkeys(name for term in self.terms for name in term.value.meta.root_names())
        return [self.hoisted.get(name, pl.col(name)).alias(name) for name in names]

    @property
    def streams(self) -> bool:
        """Whether Polars computes the state without holding the rows."""
        return not any(t.kind == "variance" and _row_weight(t) is not None for t in self.terms)

    def inputs(self) -> list[pl.Expr]:
        """The per-row columns that `reduce` reads."""
        return [term.value.alias(term.column) for term in self.terms]

    def reduce(self) -> list[pl.Expr]:
        """Aggregations from the `inputs` of some rows to their state."""
        return [column for term in self.terms for column in _reduce(term)]

    def merge(self) -> list[pl.Expr]:
        """Aggregations from several states to the state of all their rows."""
        return [column for term in self.terms for column in _merge(term)]

    def results(self) -> list[pl.Expr]:
        """The columns to add to a state before a formula can read it."""
        return [
            (pl.col(term.column) / _nonzero(term.weight)).alias(term.result)
            for term in self.terms
            if term.kind == "sum"
        ]


def stored_columns(statistic: Statistic) -> dict[str, str]:
    """Stable names, such as ``sum_1``, for the state columns of one statistic."""
    seen: Counter[str] = Counter()
    names = {}
    for term in statistic.terms:
        seen[term.kind] += 1
        names[f"{term.kind}_{seen[term.kind]}"] = term.column
        if term.kind == "variance":
            names[f"centre_{seen[term.kind]}"] = term.centre
    return names


def aggregate_by(frame: pl.LazyFrame, keys: Sequence[str], columns: list[pl.Expr]) -> pl.LazyFrame:
    """Aggregate per group, or into one row if there are no keys."""
    return frame.group_by(keys).agg(columns) if keys else frame.select(columns)


def join_by(frame: pl.LazyFrame, groups: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Give each row the columns of its group in `groups`."""
    if keys:
        return frame.join(groups, on=keys, nulls_equal=True)
    return frame.join(groups, how="cross")


def _row_weight(term: Term) -> pl.Expr | None:
    assert term.weight is not None
    return pl.col(term.weight.column) if term.weight.kind == "weight" else None


def _nonzero(weight: Term | None) -> pl.Expr:
    assert weight is not None
    column = pl.col(weight.column).cast(pl.Float64)
    return only_where(column != 0, column)


def _reduce(term: Term) -> list[pl.Expr]:
    value = pl.col(term.column)
    if term.kind == "variance":
        rows = Whole(value, _row_weight(term))
        return [rows.variance(value).alias(term.column), rows.centre(value).alias(term.centre)]
    if term.kind == "max":
        return [value.nan_max()]
    return [value.sum().cast(pl.Int64 if term.kind == "count" else pl.Float64)]


def _merge(term: Term) -> list[pl.Expr]:
    if term.kind != "variance":
        return _reduce(term)
    # The variance within the parts plus the variance of their centres.
    centre = pl.col(term.centre)
    parts = Whole(centre, _nonzero(term.weight))
    variance = parts.mean(pl.col(term.column)) + parts.variance(centre)
    return [variance.alias(term.column), parts.centre(centre).alias(term.centre)]


class _Recording(Scope):
    """A scope that notes each reduction and answers with the column that will hold it."""

    def __init__(self, layout: Layout, frame: pl.LazyFrame) -> None:
        self._layout = layout
        self._frame = frame
        self.terms: list[Term] = []

    def resolve(
        self, columns: Sequence[pl.Expr], build: Callable[[list[TypedColumn]], pl.Expr]
    ) -> pl.Expr:
        resolved = []

        def capture(typed: list[TypedColumn]) -> pl.Expr:
            resolved.append(typed)
            return pl.lit(0)

        self._frame.select(at_plan_time(columns, capture)).collect_schema()
        return build(resolved[0])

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
        weight: pl.Expr | None,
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
