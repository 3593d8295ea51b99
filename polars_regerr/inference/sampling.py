"""What is taken to be independent: the sums that this needs, its spread and its sentence."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from polars_regerr.inference.influence import Gradient, spread_of_clusters, spread_of_rows
from polars_regerr.inference.intervals import StandardErrors, standard_errors
from polars_regerr.naming import KeyNames
from polars_regerr.state.clusters import CLUSTER
from polars_regerr.state.layout import Layout, Statistic
from polars_regerr.state.segments import Segments


@dataclass(frozen=True)
class Sampling(ABC):
    """A model of how the rows were drawn."""

    assumption: str
    """In words, such as "independent rows"."""

    keys: ClassVar[KeyNames] = ()
    """The keys of the subgroups whose sums it needs within each segment."""
    trusts_order_statistics: ClassVar[bool] = False

    def add_sums(self, layout: Layout, covarying: Iterable[Statistic]) -> None:  # noqa: B027
        """Make room for any more sums that the covariances of some statistics need."""

    @abstractmethod
    def errors(
        self, statistic: Statistic, gradient: Gradient, segments: Segments, noun: str
    ) -> StandardErrors:
        """The standard errors of what has this gradient. `noun` says what was reduced."""


class Independent(Sampling):
    """Each row, sum or unit by itself."""

    trusts_order_statistics = True

    def add_sums(self, layout: Layout, covarying: Iterable[Statistic]) -> None:
        layout.add_products(covarying)

    def errors(
        self, statistic: Statistic, gradient: Gradient, segments: Segments, noun: str
    ) -> StandardErrors:
        return standard_errors(spread_of_rows(statistic, gradient, segments.state), noun)


class Clustered(Sampling):
    """Clusters, whose own rows may be correlated."""

    keys = (CLUSTER,)

    def errors(
        self, statistic: Statistic, gradient: Gradient, segments: Segments, noun: str
    ) -> StandardErrors:
        assert segments.subgroups is not None
        spread = spread_of_clusters(statistic, gradient, *segments.subgroups)
        return standard_errors(spread, "clusters")
