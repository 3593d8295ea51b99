"""Standard errors of any statistic by the delta method, from state that merges.

A statistic is a smooth function of totals: the weight, each weighted sum, and each
variance's weighted squared deviations. To first order, a row or cluster moves it by
the dot product of the gradient with its own share of those totals. The sum of the
squares of these influences is the statistic's sampling variance.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import polars as pl

from polars_regerr.reductions.base import total
from polars_regerr.reductions.state import PRIVATE, Statistic, Term, aggregate_by, join_by

_STEP = 1e-4
_SEGMENT = f"{PRIVATE}segment"


class Share(NamedTuple):
    """A row's part of a total. For a variance, w·(x − centre)^power."""

    term: Term
    power: int = 0

    @property
    def name(self) -> str:
        return f"{self.term.column}^{self.power}"


class Uncertainty(NamedTuple):
    """Expressions over a frame of segments."""

    variance: pl.Expr
    """The sum of squared influences."""
    units: pl.Expr
    """The number of rows or clusters."""
    effective_units: pl.Expr
    """Kish's effective number of them, which uneven weights or sizes lower."""


def is_smooth(statistic: Statistic) -> bool:
    """Whether the delta method applies, which it doesn't to a maximum."""
    kinds = {term.kind for term in statistic.terms}
    return "max" not in kinds and bool(kinds & {"sum", "variance"})


class RowProducts:
    """Sums of products of shares: all that is needed of independent rows."""

    def __init__(self, statistics: Iterable[Statistic]) -> None:
        self._pairs = {
            _product(a, b): (a, b)
            for statistic in statistics
            for a, b in combinations_with_replacement(_shares(statistic), 2)
        }
        self._shares = list(dict.fromkeys(s for pair in self._pairs.values() for s in pair))
        self._variances = [share.term for share in self._shares if share.power == 2]

    def of_rows(self, rows: pl.LazyFrame, state: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """Add the products to the `state` of `rows`."""
        if self._variances:
            centres = state.select(*keys, *(term.centre for term in self._variances))
            rows = join_by(rows, centres.lazy(), keys)
        products = [
            (_row_share(a) * _row_share(b)).sum().alias(name)
            for name, (a, b) in self._pairs.items()
        ]
        return join_by(state.lazy(), aggregate_by(rows, keys, products), keys).collect()

    def merge(self, parts: pl.DataFrame, merged: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
        """Add the products of `parts` to their `merged` state, moved to its centres."""
        moved = parts.lazy()
        if self._variances:
            centres = [pl.col(t.centre).alias(_of_segment(t.centre)) for t in self._variances]
            moved = join_by(moved, merged.lazy().select(*keys, *centres), keys)
        products = [
            total(
                pl.col(_product(p, q)) * p_factor * q_factor
                for p, p_factor in _recentred(a)
                for q, q_factor in _recentred(b)
            )
            .sum()
            .alias(name)
            for name, (a, b) in self._pairs.items()
        ]
        summed = aggregate_by(moved, keys, products)
        return join_by(merged.lazy(), summed, keys).collect(engine="in-memory")


def row_uncertainty(segments: pl.DataFrame, statistic: Statistic, rows: pl.Expr) -> pl.DataFrame:
    """The columns of `Uncertainty`, for independent rows."""
    gradient = _gradient(segments, statistic)
    parts = [
        pl.col(_product(a, b)) * gradient[a] * gradient[b] * (1 if a == b else 2)
        for a, b in combinations_with_replacement(gradient, 2)
    ]
    # These sums cancel, so a variance below their rounding cannot be told from it.
    noise = total(part.abs() for part in parts) * (4 * sys.float_info.epsilon)
    weight = Share(_main_weight(statistic))
    effective = pl.col(weight.term.column).cast(pl.Float64).pow(2) / pl.col(
        _product(weight, weight)
    )
    found = Uncertainty(total(parts).clip(lower_bound=noise), rows, effective)
    return _narrowed(segments, found).select(**found._asdict())


def cluster_uncertainty(
    segments: pl.DataFrame, statistic: Statistic, clusters: pl.DataFrame, segment: pl.Series
) -> pl.DataFrame:
    """The columns of `Uncertainty`, given each cluster's state and its `segment`'s position."""
    gradient = _gradient(segments, statistic)
    influence = total(
        _cluster_share(share, segments, segment).fill_null(0.0) * factor.gather(segment)
        for share, factor in gradient.items()
    )
    weight = pl.col(_main_weight(statistic).column).cast(pl.Float64)
    per_cluster = clusters.select(segment.alias(_SEGMENT), influence=influence, weight=weight)
    influence, weight = pl.col("influence"), pl.col("weight")
    found = Uncertainty(
        influence.pow(2).sum(), (weight != 0).sum(), weight.sum().pow(2) / weight.pow(2).sum()
    )
    positions = segments.select(pl.row_index(_SEGMENT))
    by_segment = per_cluster.lazy().group_by(_SEGMENT).agg(**found._asdict())
    joined = positions.lazy().join(by_segment, on=_SEGMENT, how="left", maintain_order="left")
    return joined.drop(_SEGMENT).collect()


def _narrowed(frame: pl.DataFrame, expressions: Iterable[pl.Expr]) -> pl.DataFrame:
    """The columns that are read. Planning takes longer the wider the frame is."""
    names = dict.fromkeys(name for each in expressions for name in each.meta.root_names())
    return pl.DataFrame([frame.get_column(name) for name in names])


def _main_weight(statistic: Statistic) -> Term:
    return statistic.averages[0][1]


def _shares(statistic: Statistic) -> list[Share]:
    shares = []
    for term, weight in statistic.averages:
        powers = (1, 2) if term.kind == "variance" else (0,)
        shares += [Share(weight), *(Share(term, power) for power in powers)]
    return list(dict.fromkeys(shares))


def _product(a: Share, b: Share) -> str:
    return " * ".join(sorted((a.name, b.name)))


def _of_segment(column: str) -> str:
    return f"{column} of segment"


def _row_share(share: Share) -> pl.Expr:
    value = pl.col(share.term.column)
    if share.power == 0:
        return value.cast(pl.Float64)
    deviation = value - pl.col(share.term.centre)
    spread = deviation if share.power == 1 else deviation.pow(2)
    return share.term.weighted(spread)


def _recentred(share: Share) -> list[tuple[Share, pl.Expr | float]]:
    """A share about the merged centre, as a sum of shares about a part's own."""
    if share.power == 0:
        return [(share, 1.0)]
    term = share.term
    assert term.weight is not None
    shift = (pl.col(term.centre) - pl.col(_of_segment(term.centre))).fill_null(0.0)
    if share.power == 1:
        return [(share, 1.0), (Share(term.weight), shift)]
    return [(share, 1.0), (Share(term, 1), shift * 2), (Share(term.weight), shift.pow(2))]


def _cluster_share(share: Share, segments: pl.DataFrame, segment: pl.Series) -> pl.Expr:
    term = share.term
    if share.power == 0:
        return pl.col(term.column).cast(pl.Float64)
    assert term.weight is not None
    shift = pl.col(term.centre) - segments[term.centre].gather(segment)
    return (pl.col(term.column) + shift.pow(2)) * pl.col(term.weight.column)


def _gradient(segments: pl.DataFrame, statistic: Statistic) -> Mapping[Share, pl.Series]:
    """How the statistic moves with each total, by central differences of its formula."""
    state = _narrowed(segments, (pl.col(term.result) for term in statistic.terms))
    gradient: dict[Share, pl.Series] = {}
    for term, weight in statistic.averages:
        mean = state[term.result]
        low = mean - mean.abs() * _STEP
        # A mean of 0 may be the edge of the formula's domain: step upwards only. A
        # variance of 0 makes a score a convention, which has no standard error.
        high = mean + mean.abs() * _STEP + (mean == 0).cast(pl.Float64) * int(term.kind == "sum")
        above, below = (
            state.with_columns(at).select(statistic.formula).to_series() for at in (high, low)
        )
        slope = (above - below) / (high - low) / segments[weight.column]
        gradient[Share(term, 2 if term.kind == "variance" else 0)] = slope
        so_far = gradient.get(Share(weight))
        gradient[Share(weight)] = -slope * mean if so_far is None else so_far - slope * mean
    return gradient
