"""Reductions as partial state, which merges across batches, files, days and segments."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import polars as pl

from polars_regerr.reductions.base import Weight, only_where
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
    def columns(self) -> tuple[str, ...]:
        """All that the state holds of this term."""
        return (self.column, self.centre) if self.kind == "variance" else (self.column,)

    @property
    def streams(self) -> bool:
        """Whether Polars reduces it without holding the rows."""
        return self.kind != "variance" or self.row_weight is None

    @property
    def result(self) -> str:
        """The column that formulas read."""
        return f"{self.column} mean" if self.kind == "sum" else self.column

    @property
    def row_weight(self) -> pl.Expr | None:
        """The input column of the rows' weights, if they have any."""
        return pl.col(self.weight.column) if self.weight and self.weight.kind == "weight" else None

    @property
    def total_weight(self) -> pl.Expr:
        """The state's total weight for this term; null for 0."""
        assert self.weight is not None
        column = pl.col(self.weight.column).cast(pl.Float64)
        return only_where(column != 0, column)

    def weighted(self, value: pl.Expr) -> pl.Expr:
        """A value per row, times this term's weight of the row."""
        return value if self.row_weight is None else value * self.row_weight

    def reduce(self) -> list[pl.Expr]:
        """Aggregations from this term's input to its state."""
        value = pl.col(self.column)
        if self.kind == "variance":
            assert self.streams, "weighted variances are reduced by QuickReduction"
            rows = Whole(value, None)
            return [rows.variance(value).alias(self.column), rows.centre(value).alias(self.centre)]
        if self.kind == "max":
            return [value.nan_max()]
        return [value.sum().cast(pl.Int64 if self.kind == "count" else pl.Float64)]

    def merge(self) -> list[pl.Expr]:
        """Aggregations from several states to that of all their rows."""
        if self.kind != "variance":
            return self.reduce()
        # The variance within the parts plus the variance of their centres.
        centre = pl.col(self.centre)
        parts = Whole(centre, Weight(self.total_weight, self.total_weight))
        variance = parts.mean(pl.col(self.column)) + parts.variance(centre)
        return [variance.alias(self.column), parts.centre(centre).alias(self.centre)]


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

    def sources(self) -> dict[str, pl.Expr]:
        """The columns that `inputs` reads, from the original rows."""
        names = dict.fromkeys(name for term in self.terms for name in term.value.meta.root_names())
        return {name: self.hoisted.get(name, pl.col(name)) for name in names}

    @property
    def streams(self) -> bool:
        """Whether Polars computes the state without holding the rows."""
        return all(term.streams for term in self.terms)

    def inputs(self, keys: Sequence[pl.Expr], rows: pl.LazyFrame) -> pl.LazyFrame:
        """The keys and the per-row columns that `reduce` reads."""
        return rows.select(*keys, *(term.value.alias(term.column) for term in self.terms))

    def reduce(self) -> list[pl.Expr]:
        """Aggregations from the `inputs` of some rows to their state, if it `streams`."""
        return [column for term in self.terms for column in term.reduce()]

    def merge(self) -> list[pl.Expr]:
        """Aggregations from several states to the state of all their rows."""
        return [column for term in self.terms for column in term.merge()]

    def results(self) -> list[pl.Expr]:
        """The columns to add to a state before a formula can read it."""
        return [
            (pl.col(term.column) / term.total_weight).alias(term.result)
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
