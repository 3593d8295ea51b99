"""The terms that some metrics ask for, and the columns of the state that holds them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import NamedTuple

import polars as pl

from polars_regerr.naming import PRIVATE
from polars_regerr.state.groups import ignoring_float_errors
from polars_regerr.state.terms import Mean, Share, StateColumns, Term, column_of


class Statistic(NamedTuple):
    """A metric as a formula over columns named after its terms."""

    formula: pl.Expr
    terms: tuple[Term, ...]
    rows: Term
    """The count of the rows that it uses."""

    @property
    def averages(self) -> list[tuple[Term, Term]]:
        """Each mean, variance and median, with its total weight."""
        return [(term, term.weight) for term in self.terms if term.weight is not None]

    @property
    def is_smooth(self) -> bool:
        """Whether a standard error follows from its sums, which it doesn't for a maximum."""
        return bool(self.averages) and all(term.is_smooth for term in self.terms)

    @property
    def is_one_mean(self) -> bool:
        """Whether it averages one loss per row, so that a segment has a part in its total."""
        return [type(term) for term, _ in self.averages] == [Mean]

    @ignoring_float_errors
    def results(self, columns: StateColumns) -> pl.DataFrame:
        """What its formula reads, in each group of a state."""
        return pl.DataFrame([term.result(columns) for term in self.terms])

    def numbered_terms(self) -> Iterator[tuple[int, Term]]:
        """Each term with its position among those of its kind, which names it in a summary."""
        for i, term in enumerate(self.terms):
            yield sum(each.kind == term.kind for each in self.terms[: i + 1]), term


@dataclass
class Layout:
    """The columns of a state."""

    terms: list[Term] = field(default_factory=list)
    sums: dict[str, tuple[Share, ...]] = field(default_factory=dict)
    """Each summed column, with the shares whose product it sums."""
    hoisted: dict[str, pl.Expr] = field(default_factory=dict)
    """Inputs that are expressions. As they may look at other rows, they run before batching."""
    _known: dict[object, Term] = field(default_factory=dict)
    _hoisted_as: dict[object, str] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, object]:
        return {"terms": self.terms, "sums": self.sums, "hoisted": self.hoisted}

    def term(self, kind: type[Term], value: pl.Expr, weight: Term | None) -> Term:
        """The term for a reduction, shared with any metric that asked for the same."""
        fresh = kind(f"{PRIVATE}{len(self._known)}", value, weight)
        return self._known.setdefault((kind, value.meta, weight), fresh)

    def hoist(self, column: pl.Expr) -> pl.Expr:
        """A plain column that stands for an input."""
        column = column.meta.undo_aliases()
        if column.meta.is_column():
            return column
        name = self._hoisted_as.setdefault(column.meta, f"{PRIVATE}input {len(self.hoisted)}")
        self.hoisted[name] = column
        return pl.col(name)

    def add(self, statistic: Statistic) -> None:
        """Make room for the terms of a statistic."""
        for term in (*statistic.terms, statistic.rows):
            if term not in self.terms:
                self.terms.append(term)
                self.sums |= {column_of(share): (share,) for share in term.shares}

    def add_products(self, statistics: Iterable[Statistic]) -> None:
        """Make room for what the covariances of these statistics need of independent rows."""
        shares = dict.fromkeys(
            share
            for statistic in statistics
            if statistic.is_smooth
            for term, weight in statistic.averages
            for share in (*weight.shares, *term.shares)
        )
        self.sums |= {column_of(*pair): pair for pair in combinations_with_replacement(shares, 2)}

    def of_kind[K: Term](self, kind: type[K]) -> list[K]:
        """The terms of one kind."""
        return [term for term in self.terms if isinstance(term, kind)]

    def split(self) -> tuple[Layout, Layout]:
        """The part that merges, and the part that needs a segment's rows at once: the medians."""
        held = {n: s for n, s in self.sums.items() if not all(t.merges for t, _ in s)}
        needed = {each for shares in held.values() for t, _ in shares for each in (t, t.weight)}
        merging = {name: shares for name, shares in self.sums.items() if name not in held}
        return (
            Layout([term for term in self.terms if term.merges], merging),
            Layout([term for term in self.terms if term in needed], held),
        )
