"""The reductions that some metrics ask for, and the sums that hold them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import Literal, NamedTuple

import polars as pl

from polars_regerr.naming import PRIVATE

Kind = Literal["count", "weight", "sum", "max", "variance", "median"]


@dataclass(frozen=True, eq=False)
class Term:
    """One reduction."""

    name: str
    kind: Kind
    value: pl.Expr
    """The input on each row. That of a sum is already multiplied by the weight."""
    weight: "Term | None" = None
    """For a sum, variance or median, the total weight of its rows, or their count."""

    @property
    def centre(self) -> str:
        """The column of the value about which a variance's sums are taken, or of a median."""
        return f"{self.name} centre"

    @property
    def shares(self) -> list["Share"]:
        """What each row adds to this term's sums."""
        powers = {"variance": (1, 2), "max": ()}.get(self.kind, (0,))
        return [Share(self, power) for power in powers]


class Share(NamedTuple):
    """A row's part of a total. For a variance, w·(x − centre)^power."""

    term: Term
    power: int = 0


def column_of(*shares: Share) -> str:
    """The column that holds the sum of a share, or of a product of shares."""
    return "*".join(
        sorted(f"{term.name}^{power}" if power else term.name for term, power in shares)
    )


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
        return bool(self.averages) and all(term.kind != "max" for term in self.terms)

    def stored_columns(self) -> dict[str, Term]:
        """Its terms under stable names, such as ``sum_1``."""
        seen: Counter[str] = Counter()
        names = {}
        for term in self.terms:
            seen[term.kind] += 1
            names[f"{term.kind}_{seen[term.kind]}"] = term
        return names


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

    def term(self, kind: Kind, value: pl.Expr, weight: Term | None) -> Term:
        """The term for a reduction, shared with any metric that asked for the same."""
        fresh = Term(f"{PRIVATE}{len(self._known)}", kind, value, weight)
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

    def of_kind(self, kind: Kind) -> list[Term]:
        """The terms of one kind."""
        return [term for term in self.terms if term.kind == kind]

    def split(self) -> tuple["Layout", "Layout"]:
        """The part that merges, and the part that needs a segment's rows at once: the medians."""
        held = {n: s for n, s in self.sums.items() if any(t.kind == "median" for t, _ in s)}
        needed = {each for shares in held.values() for t, _ in shares for each in (t, t.weight)}
        merging = {name: shares for name, shares in self.sums.items() if name not in held}
        return (
            Layout([term for term in self.terms if term.kind != "median"], merging),
            Layout([term for term in self.terms if term in needed], held),
        )
