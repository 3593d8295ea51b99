"""What needs all rows of a segment at once: medians, and aggregations that have no state."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_regerr.naming import PRIVATE, KeyNames
from polars_regerr.state.accumulate import Job, in_threads
from polars_regerr.state.groups import Array, Groups, columns_named, positions
from polars_regerr.state.medians import BinnedMedian
from polars_regerr.state.sums import State, TermInputs, recentred
from polars_regerr.state.terms import Median, Share, Variance

_GROUP = f"{PRIVATE}group"


class Aggregation(NamedTuple):
    """A measure that has no state, and the rows that it sees."""

    value: pl.Expr
    rows: pl.Expr


def add_held(
    job: Job,
    rows: pl.DataFrame,
    states: Mapping[KeyNames, State],
    aggregations: Mapping[str, Aggregation],
) -> dict[KeyNames, State]:
    """Add to the `states` of `rows` their medians and, beside the keys, their aggregations."""
    _, layout = job.layout.split()
    keys = job.keys_of(rows)
    coded = {key.name: Groups.of_key(key) for key in keys}
    inputs = TermInputs(layout, rows)
    medians = {term: BinnedMedian(term, inputs) for term in layout.of_kind(Median)}

    def groups_of(grouping: KeyNames) -> Groups:
        return Groups.crossing((coded[key] for key in grouping), rows.height)

    def order_of(grouping: KeyNames, groups: Groups) -> Array:
        found = columns_named(keys, grouping)[groups.some_row] if grouping else pl.DataFrame()
        order = positions(states[grouping].keys, found, states[grouping].size)
        if len(order) != groups.size or (order < 0).any():
            raise ValueError("the source gave other rows here than on the executor; store it first")
        return order

    def with_sums(
        grouping: KeyNames, groups: Groups, pulls: dict[Share, Array], state: State
    ) -> State:
        found = inputs.reduce(groups, pl.DataFrame(), pulls).take(order_of(grouping, groups))
        # Products with a variance's shares must be about the centre that the state has.
        centres = {term: state.columns[term.centre] for term in layout.of_kind(Variance)}
        return State(state.keys, recentred(layout, found, centres).columns | state.columns)

    def complete(grouping: KeyNames) -> dict[KeyNames, State]:
        groups, (segments, columns) = groups_of(grouping), states[grouping]
        pulls: dict[Share, Array] = {}
        order = order_of(grouping, groups)
        for term, median in medians.items():
            found, pull = median.of(groups, job.level)
            columns = columns | {name: column[order] for name, column in found.items()}
            pulls |= {} if pull is None else {Share(term): pull}
        if aggregations:
            values = _aggregated(rows, groups, aggregations)[np.asarray(order)]
            segments = pl.DataFrame([*segments, *values])
        done = {grouping: State(segments, columns)}
        if pulls:
            done[grouping] = with_sums(grouping, groups, pulls, done[grouping])
            if job.subgroups:
                split = (*grouping, *job.subgroups)
                done[split] = with_sums(split, groups_of(split), pulls, states[split])
        return done

    # Polars spreads an aggregation over its threads by itself, and each copies the rows.
    results = map(complete, job.groupings) if aggregations else in_threads(complete, job.groupings)
    return dict(states) | {grouping: s for result in results for grouping, s in result.items()}


def _aggregated(
    rows: pl.DataFrame, groups: Groups, aggregations: Mapping[str, Aggregation]
) -> pl.DataFrame:
    """Each aggregation in each group, by one `group_by` for all that see the same rows."""
    found = pl.DataFrame({_GROUP: np.arange(groups.size)})
    for seen in {each.rows.meta: each.rows for each in aggregations.values()}.values():
        values = {n: each.value for n, each in aggregations.items() if each.rows.meta.eq(seen)}
        numbered = rows.lazy().with_columns(pl.Series(_GROUP, groups.ids)).filter(seen)
        if groups.size == 1:
            result = numbered.select(**values).collect()
            result = result.with_columns(pl.lit(0, pl.Int64).alias(_GROUP))
        else:
            result = numbered.group_by(_GROUP).agg(**values).collect()
        if result[_GROUP].is_duplicated().any() or any(each.is_nested() for each in result.dtypes):
            raise ValueError("a custom metric must give one value for a segment")
        found = found.join(result, on=_GROUP, how="left", maintain_order="left")
    return found.drop(_GROUP).cast(pl.Float64)
