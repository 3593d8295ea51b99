"""The value of each measure in each segment, with its uncertainty if that is wanted."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Generic

import polars as pl

from polars_regerr.analysis.accumulate import Plan
from polars_regerr.analysis.chunks import Keys
from polars_regerr.analysis.clusters import CLUSTER, cluster_key
from polars_regerr.analysis.execute import clear_errors, collect_states
from polars_regerr.analysis.inputs import Groupings, Inputs
from polars_regerr.analysis.intervals import Sampling, standard_errors
from polars_regerr.analysis.measures import Name, Recorded
from polars_regerr.options import as_expression
from polars_regerr.reductions.influence import (
    RowProducts,
    cluster_uncertainty,
    is_smooth,
    row_uncertainty,
)
from polars_regerr.reductions.state import PRIVATE, Statistic, aggregate_by, join_by
from polars_regerr.render.view import grouping_name

if TYPE_CHECKING:
    from concurrent.futures import Executor

_POSITION = f"{PRIVATE}position"


class Segments(Generic[Name]):
    """One row per segment: groupings in the order given, keys ascending with nulls last."""

    def __init__(
        self, recorded: Recorded[Name], groupings: Groupings, states: Sequence[pl.DataFrame]
    ) -> None:
        self.groupings = groupings
        self.statistics = recorded.statistics
        self._states = [in_order(s, keys) for s, keys in zip(states, groupings.sets, strict=True)]
        named = (
            state.with_columns(grouping=pl.lit(grouping_name(keys)))
            for state, keys in zip(self._states, groupings.sets, strict=True)
        )
        self.state = pl.concat(named, how="diagonal").with_columns(recorded.layout.results())
        self.labels = self.state.select("grouping", *groupings.keys)
        formulas = (s.formula.alias(str(i)) for i, s in enumerate(self.statistics.values()))
        self.values = dict(zip(self.statistics, self.state.select(formulas), strict=True))
        self._clusters: tuple[pl.DataFrame, pl.Series] | None = None

    def standard_errors(self, name: Name, rows: pl.Series) -> pl.DataFrame:
        """`se` and `df` of a measure of this many `rows`; null where it has none."""
        statistic = self.statistics.get(name)
        if statistic is None or not is_smooth(statistic):
            nothing = pl.repeat(None, pl.len(), dtype=pl.Float64)
            return self.labels.select(se=nothing, df=nothing)
        if self._clusters is None:
            return standard_errors(row_uncertainty(self.state, statistic, pl.lit(rows)))
        return standard_errors(cluster_uncertainty(self.state, statistic, *self._clusters))

    def per_model(self, columns: Mapping[str, Mapping[str, pl.Series]]) -> pl.DataFrame:
        """A row for each segment and model, from each model's columns."""
        tables = [
            self.labels.with_columns(y_pred=pl.lit(model)).hstack(
                [series.alias(name) for name, series in of_model.items()]
            )
            for model, of_model in columns.items()
        ]
        if len(tables) == 1:
            return tables[0]
        row = pl.int_range(pl.len())
        return pl.concat(tables).select(
            pl.all().gather(row % len(tables) * self.labels.height + row // len(tables))
        )

    def add_from_rows(self, aggregations: Mapping[Name, pl.Expr], frame: pl.LazyFrame) -> None:
        """Compute measures that cannot merge, with one `group_by` per grouping."""
        columns = [
            aggregation.cast(pl.Float64).alias(f"{PRIVATE}{i}")
            for i, aggregation in enumerate(aggregations.values())
        ]
        rows = frame.with_columns(
            key.alias(f"{PRIVATE}key {name}") for name, key in self.groupings.keys.items()
        )
        sets = [tuple(f"{PRIVATE}key {name}" for name in keys) for keys in self.groupings.sets]
        # One at a time: each holds its rows in memory.
        results = [
            in_order(aggregate_by(rows, keys, columns).collect(), keys).drop(keys) for keys in sets
        ]
        self.values |= zip(aggregations, pl.concat(results), strict=True)

    def add_clusters(self, states: Sequence[pl.DataFrame]) -> None:
        """Take each grouping's state by segment and cluster as the units of sampling."""
        placed, start = [], 0
        for clusters, segments, keys in zip(states, self._states, self.groupings.sets, strict=True):
            positions = segments.lazy().with_row_index(_POSITION, start).select(_POSITION, *keys)
            placed.append(join_by(clusters.lazy(), positions, keys).drop(keys))
            start += segments.height
        clusters = pl.concat(placed).collect()
        self._clusters = (clusters, clusters[_POSITION])


def measure_segments(
    recorded: Recorded[Name],
    inputs: Inputs,
    groupings: Groupings,
    sampling: Sampling | None,
    executor: "Executor | None",
) -> Segments[Name]:
    """Read the rows and evaluate all measures."""
    plan = Plan(recorded.layout, dict(groupings.keys), groupings.sets, inputs.computed)
    if sampling is not None and sampling.cluster is not None:
        cluster = as_expression(sampling.cluster)
        (dtype,) = inputs.frame.select(cluster).collect_schema().dtypes()
        plan.keys[CLUSTER] = cluster_key(cluster, dtype, sampling.seed)
        plan.groupings = [(*keys, CLUSTER) for keys in groupings.sets]
        clusters = collect_states(plan, inputs.source, executor)
        states = [plan.merge(s, keys) for s, keys in zip(clusters, groupings.sets, strict=True)]
        segments = Segments(recorded, groupings, states)
        segments.add_clusters(clusters)
    else:
        smooth: list[Statistic] = list(filter(is_smooth, recorded.statistics.values()))
        if sampling is not None and smooth:
            plan.products = RowProducts(smooth)
        segments = Segments(recorded, groupings, collect_states(plan, inputs.source, executor))
    if recorded.unmergeable:
        aggregations = {name: expression for name, (expression, _) in recorded.unmergeable.items()}
        with clear_errors(inputs.source):
            segments.add_from_rows(aggregations, inputs.frame)
    return segments


def in_order(frame: pl.DataFrame, keys: Keys) -> pl.DataFrame:
    """Sort segments by their keys."""
    return frame.sort(keys, nulls_last=True) if keys else frame
