"""The state of all segments of some groupings, in the order of a result's table."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from polars_regerr.naming import KeyNames
from polars_regerr.state.groups import Groups, columns_named, positions
from polars_regerr.state.layout import Layout
from polars_regerr.state.sums import State, about_means, recentred, stack
from polars_regerr.state.terms import Variance


class Segments:
    """One grouping after another, each with its keys ascending and nulls last."""

    def __init__(
        self,
        layout: Layout,
        states: Mapping[KeyNames, State],
        groupings: Sequence[KeyNames],
        subgroups: KeyNames,
    ) -> None:
        self.groupings = groupings
        self.by_grouping = [states[keys].in_order(keys) for keys in groupings]
        self.state = about_means(layout, stack(self.by_grouping))
        self.subgroups: tuple[State, Groups] | None = None
        """Each subgroup's sums about the centres of its segment, and which segment that is."""
        if subgroups:
            parts = [states[*keys, *subgroups] for keys in groupings]
            segments = self.containing(parts)
            variances = layout.of_kind(Variance)
            centres = {term: self.state.columns[term.centre][segments.ids] for term in variances}
            bare = stack([State(pl.DataFrame(), part.columns) for part in parts])
            self.subgroups = recentred(layout, bare, centres), segments

    def containing(self, finer: Sequence[State]) -> Groups:
        """The segment of each group in a finer state of each grouping."""
        ids, start = [], 0
        for parts, segments, keys in zip(finer, self.by_grouping, self.groupings, strict=True):
            among = columns_named(segments.keys, keys)
            ids.append(start + positions(parts.keys, among, parts.size))
            start += segments.size
        return Groups(np.concatenate(ids), start)
