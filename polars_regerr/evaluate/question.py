"""What an analysis asks of some evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_regerr.inference.sampling import Independent, Sampling
from polars_regerr.metrics.metric import Metric
from polars_regerr.naming import Grouping, KeyNames


@dataclass(frozen=True)
class Question:
    """Which metrics, in which segments, over which units, and how surely."""

    metrics: Mapping[str, Metric]
    keys: Mapping[str, pl.Expr]
    """By name, each key that is named below or by `sampling`."""
    groupings: Sequence[Grouping]
    per: KeyNames = ()
    """The keys of the units over which each metric is averaged."""
    period: KeyNames = ()
    is_common: bool = False
    """Whether all models are measured on the rows that all of them predicted."""
    sampling: Sampling = Independent("independent rows")  # noqa: RUF009
    level: float | None = None
    """The confidence level; None if no standard errors are wanted."""

    @property
    def subgroups(self) -> KeyNames:
        """The keys by which standard errors need each segment split."""
        return self.sampling.keys if self.level else ()

    @property
    def divides_by_zero(self) -> bool:
        """Whether zero actuals would make one of the metrics meaningless."""
        return any(metric.divides_by_zero for metric in self.metrics.values())
