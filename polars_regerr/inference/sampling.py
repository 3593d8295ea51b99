"""What is taken to be independent: the sums that this needs, its spread and its sentence."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import ClassVar

import numpy as np

from polars_regerr.inference.influence import Gradient
from polars_regerr.inference.intervals import Spread
from polars_regerr.naming import KeyNames
from polars_regerr.state.clusters import CLUSTER
from polars_regerr.state.groups import Array, ignoring_float_errors
from polars_regerr.state.layout import Layout, Statistic
from polars_regerr.state.segments import Segments
from polars_regerr.state.terms import Share, column_of


@dataclass(frozen=True)
class Sampling(ABC):
    """A model of how the rows were drawn."""

    assumption: str
    """In words, such as "independent rows"."""

    keys: ClassVar[KeyNames] = ()
    """The keys of the subgroups whose sums it needs within each segment."""
    noun: ClassVar[str | None] = None
    """What it counts, unless that is whatever was reduced."""
    trusts_order_statistics: ClassVar[bool] = False

    def add_sums(self, layout: Layout, covarying: Iterable[Statistic]) -> None:  # noqa: B027
        """Make room for any more sums that the covariances of some statistics need."""

    @abstractmethod
    def spread(self, statistic: Statistic, gradient: Gradient, segments: Segments) -> Spread:
        """The spread of what has this gradient. `statistic` says which rows and weights count."""


class Independent(Sampling):
    """Each row, sum or unit by itself."""

    trusts_order_statistics = True

    def add_sums(self, layout: Layout, covarying: Iterable[Statistic]) -> None:
        layout.add_products(covarying)

    @ignoring_float_errors
    def spread(self, statistic: Statistic, gradient: Gradient, segments: Segments) -> Spread:
        sums, weight = segments.state.columns, Share(statistic.averages[0][1])
        parts = [
            sums[column_of(a, b)] * gradient[a] * gradient[b] * (1 if a == b else 2)
            for a, b in combinations_with_replacement(gradient, 2)
        ]
        # These sums cancel, so a variance below their rounding cannot be told from it.
        noise = sum(map(abs, parts)) * (4 * sys.float_info.epsilon)
        effective = sums[column_of(weight)] ** 2 / sums[column_of(weight, weight)]
        variance: Array = np.maximum(sum(parts, np.zeros(segments.state.size)), noise)
        return Spread(variance, sums[statistic.rows.name], effective)


class Clustered(Sampling):
    """Clusters, whose own rows may be correlated."""

    keys, noun = (CLUSTER,), "clusters"

    @ignoring_float_errors
    def spread(self, statistic: Statistic, gradient: Gradient, segments: Segments) -> Spread:
        assert segments.subgroups is not None
        (_, sums), within = segments.subgroups
        influence = np.zeros(len(within.ids))
        for share, slope in gradient.items():
            influence += sums[column_of(share)] * slope.take(within.ids)
        weight = sums[statistic.averages[0][1].name]
        effective = within.sum(weight) ** 2 / within.sum(weight**2)
        return Spread(within.sum(influence**2), within.sum(weight != 0), effective)
