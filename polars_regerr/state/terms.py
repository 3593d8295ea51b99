"""The kinds of term that state is made of. Each reduces, merges and stores itself.

Most of a term is plain sums of its `shares`, which add up whatever the kind. What doesn't add up
stands in its `own` columns.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl

from polars_regerr.state.groups import Array, Groups

StateColumns = Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Term:
    """One reduction of a metric's formula."""

    name: str
    value: pl.Expr
    """The input on each row."""
    weight: Term | None = None
    """For an average, the total weight of its rows, or their count."""

    kind: ClassVar[str]
    """Its name in a summary's columns."""
    of_no_rows: ClassVar[float] = 0.0
    """What a row that is left out puts in."""
    is_smooth: ClassVar[bool] = True
    """Whether a standard error follows from its sums."""
    merges: ClassVar[bool] = True
    powers: ClassVar[tuple[int, ...]] = (0,)
    """Those of its `shares`."""
    own: ClassVar[tuple[str, ...]] = ()
    """How the names of its columns that are no sums end."""

    @property
    def shares(self) -> list[Share]:
        """What each row adds to this term's sums."""
        return [Share(self, power) for power in self.powers]

    def reduce(self, values: Array, weights: Array | None, groups: Groups) -> list[Array]:
        """Its `own` columns in each group of some rows, and then its `shares` on each row."""
        return [values]

    def merge(self, parts: StateColumns, groups: Groups) -> dict[str, Array]:
        """Its `own` columns in each group of some parts."""
        return {}

    def result(self, columns: StateColumns) -> pl.Series:
        """Its value in each group, as formulas read it: null where there are no rows."""
        return pl.Series(self.name, columns[self.name])

    def store(self, columns: StateColumns) -> dict[str, pl.Series]:
        """Its columns in a summary, by their kind."""
        return {self.kind: self.result(columns)}

    def restore(self, stored: Callable[[str], Array], columns: StateColumns) -> dict[str, Array]:
        """Its columns from those of `store`. Those of its weight are among the `columns`."""
        return {self.name: stored(self.kind)}

    def total_weight(self, columns: StateColumns) -> Array:
        """The weight that an average is taken over."""
        assert self.weight is not None
        return columns[self.weight.name]

    def _null_where(self, is_empty: Array, values: Array) -> pl.Series:
        result = pl.Series(self.name, values)
        return result.set(pl.Series(is_empty), None) if is_empty.any() else result


class Share(NamedTuple):
    """A row's part of a total. For a variance, w·(x − centre)^power."""

    term: Term
    power: int = 0


def column_of(*shares: Share) -> str:
    """The column that holds the sum of a share, or of a product of shares."""
    return "*".join(
        sorted(f"{term.name}^{power}" if power else term.name for term, power in shares)
    )


class Count(Term):
    """The number of rows on which the input is true."""

    kind = "count"

    def result(self, columns: StateColumns) -> pl.Series:
        return pl.Series(self.name, columns[self.name].astype(np.int64))


class TotalWeight(Term):
    """The sum of the rows' weights."""

    kind = "weight"


class Mean(Term):
    """A mean, kept as the sum of inputs that are already multiplied by their weights."""

    kind = "sum"

    def result(self, columns: StateColumns) -> pl.Series:
        weight = self.total_weight(columns)
        return self._null_where(weight == 0, columns[self.name] / weight)

    def store(self, columns: StateColumns) -> dict[str, pl.Series]:
        return {self.kind: pl.Series(columns[self.name])}


class Maximum(Term):
    """The largest input."""

    kind, of_no_rows, is_smooth, powers, own = "max", -np.inf, False, (), ("",)

    def reduce(self, values: Array, weights: Array | None, groups: Groups) -> list[Array]:
        return [groups.max(values)]

    def merge(self, parts: StateColumns, groups: Groups) -> dict[str, Array]:
        return {self.name: groups.max(parts[self.name])}

    def result(self, columns: StateColumns) -> pl.Series:
        return self._null_where(columns[self.name] == -np.inf, columns[self.name])


class Variance(Term):
    """A variance, kept as sums about a centre near the mean, so that nothing cancels."""

    kind, powers, own = "variance", (1, 2), (" centre",)

    @property
    def centre(self) -> str:
        """The column of the value about which its sums are taken."""
        return f"{self.name} centre"

    def reduce(self, values: Array, weights: Array | None, groups: Groups) -> list[Array]:
        centre = groups.of_heaviest(values, weights)
        deviation = values - centre.take(groups.ids)
        weighted = deviation if weights is None else deviation * weights
        return [centre, weighted, weighted * deviation]

    def merge(self, parts: StateColumns, groups: Groups) -> dict[str, Array]:
        return {self.centre: groups.of_heaviest(parts[self.centre], self.total_weight(parts))}

    def result(self, columns: StateColumns) -> pl.Series:
        weight = self.total_weight(columns)
        offset, square = (columns[column_of(share)] / weight for share in self.shares)
        return self._null_where(weight == 0, np.maximum(square - offset * offset, 0))

    def store(self, columns: StateColumns) -> dict[str, pl.Series]:
        """The centre must be the mean, as `about_means` makes it."""
        centre = self._null_where(self.total_weight(columns) == 0, columns[self.centre])
        return {self.kind: self.result(columns), "centre": centre}

    def restore(self, stored: Callable[[str], Array], columns: StateColumns) -> dict[str, Array]:
        squares = stored(self.kind) * self.total_weight(columns)
        sums = zip(map(column_of, self.shares), (np.zeros_like(squares), squares), strict=True)
        return {self.centre: stored("centre"), **dict(sums)}


class Median(Term):
    """A median, which `held.py` takes from all rows at once. Its share is a row's pull on it."""

    kind, merges = "median", False

    def order_statistic(self, which: Literal["low", "middle", "high"]) -> str:
        """The column of the median, or of a value that encloses it at the confidence level."""
        return f"{self.name} {which}"

    def result(self, columns: StateColumns) -> pl.Series:
        is_empty = self.total_weight(columns) == 0
        return self._null_where(is_empty, columns[self.order_statistic("middle")])
