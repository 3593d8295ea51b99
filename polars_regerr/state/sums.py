"""The state of some groups of rows: plain sums, which merge by adding up."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import product
from math import prod
from operator import mul
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_regerr.naming import KeyNames
from polars_regerr.state.groups import Array, Groups, columns_named, ignoring_float_errors
from polars_regerr.state.layout import Layout
from polars_regerr.state.limits import require_few_pairs
from polars_regerr.state.terms import Count, Share, Term, Variance, column_of


class State(NamedTuple):
    """A row per group. The sums of a variance are taken about the value in its `centre`."""

    keys: pl.DataFrame
    columns: dict[str, Array]

    @property
    def size(self) -> int:
        """The number of groups."""
        return len(next(iter(self.columns.values())))

    def take(self, rows: Array) -> State:
        """The groups at these positions."""
        columns = {name: column[rows] for name, column in self.columns.items()}
        return State(_rows_of(self.keys, rows), columns)

    def in_order(self, keys: KeyNames) -> State:
        """Keys ascending, with nulls last."""
        if not keys:
            return self
        return self.take(self.keys.select(pl.arg_sort_by(keys, nulls_last=True))[:, 0].to_numpy())


def stack(states: Sequence[State]) -> State:
    """The groups of all states, one after another. A key that a state lacks is null."""
    if len(states) == 1:
        return states[0]
    keys = [s.keys if s.keys.width else pl.DataFrame(height=s.size) for s in states]
    joined = _once_each(lambda *parts: np.concatenate(parts))
    columns = {name: joined(*(s.columns[name] for s in states)) for name in states[0].columns}
    return State(pl.concat(keys, how="diagonal", rechunk=True), columns)


@ignoring_float_errors
def merge_groups(layout: Layout, parts: State, keys: KeyNames) -> State:
    """Merge the groups that share their `keys`."""
    kept = columns_named(parts.keys, keys)
    groups = Groups.of(kept, parts.size)
    require_few_pairs(layout, groups.size)
    own = {n: c for term in layout.terms for n, c in term.merge(parts.columns, groups).items()}
    centres = {term: own[term.centre][groups.ids] for term in layout.of_kind(Variance)}
    moved, summed = recentred(layout, parts, centres), _once_each(groups.sum)
    columns = own | {name: summed(moved.columns[name]) for name in layout.sums}
    return State(_rows_of(kept, groups.some_row), columns)


@ignoring_float_errors
def recentred(layout: Layout, state: State, centres: Mapping[Variance, Array]) -> State:
    """The same state, with the sums of each variance about another centre."""
    shifts: dict[Term, Array] = {
        term: state.columns[term.centre] - centre for term, centre in centres.items()
    }

    def expanded(share: Share) -> list[tuple[Share, Array | float]]:
        if not share.power:
            return [(share, 1.0)]
        assert share.term.weight is not None
        shift, weight = shifts[share.term], Share(share.term.weight)
        if share.power == 1:
            return [(share, 1.0), (weight, shift)]
        return [(share, 1.0), (Share(share.term, 1), 2 * shift), (weight, shift * shift)]

    columns = state.columns | {term.centre: centre for term, centre in centres.items()}
    for name, shares in layout.sums.items():
        if any(share.power for share in shares):
            columns[name] = sum(  # type: ignore[assignment]
                state.columns[column_of(*(s for s, _ in parts))] * prod(f for _, f in parts)
                for parts in product(*map(expanded, shares))
            )
    return State(state.keys, columns)


@ignoring_float_errors
def about_means(layout: Layout, state: State) -> State:
    """The same state, with each variance's mean for its centre."""
    means = {}
    for term in layout.of_kind(Variance):
        weight = term.total_weight(state.columns)
        deviations = state.columns[column_of(Share(term, 1))]
        means[term] = state.columns[term.centre] + np.where(weight == 0, 0, deviations / weight)
    return recentred(layout, state, means)


class TermInputs:
    """The terms' inputs on some rows, with 0 on the rows that are left out.

    Equal inputs are one array and a count of all rows is None, so that what models
    share, such as the variance of y, is summed once.
    """

    def __init__(self, layout: Layout, rows: pl.DataFrame) -> None:
        self._layout = layout
        self._seen: dict[bytes, Array] = {}
        self._zeros = np.zeros(rows.height)
        query = rows.lazy().select(term.value.alias(term.name) for term in layout.terms)
        inputs = query.collect(engine="in-memory")
        self.inputs = {term: self._array(term, inputs[term.name]) for term in layout.terms}

    @ignoring_float_errors
    def reduce(
        self, groups: Groups, keys: pl.DataFrame, given: Mapping[Share, Array] | None = None
    ) -> State:
        """The state of each group. The shares of a median are `given`, as they are no inputs."""
        require_few_pairs(self._layout, groups.size)
        columns, shares = self._reduce_terms(groups)
        shares |= given or {}
        summed = {(): groups.counts.astype(float), (id(self._zeros),): np.zeros(groups.size)}
        alike_as, products = {}, {}
        for name, multiplied in self._layout.sums.items():
            factors = [f for share in multiplied if (f := shares[share]) is not None]
            alike_as[name] = same = tuple(sorted(map(id, factors)))
            if same not in summed:
                products[same] = factors
        totals = groups.sums(reduce(mul, factors) for factors in products.values())
        summed.update(zip(products, totals, strict=True))
        columns |= {name: summed[same] for name, same in alike_as.items()}
        return State(_rows_of(keys, groups.some_row), columns)

    def _reduce_terms(self, groups: Groups) -> tuple[dict[str, Array], dict[Share, Array | None]]:
        """The terms' own columns in each group, and their shares on each row."""
        columns: dict[str, Array] = {}
        shares: dict[Share, Array | None] = {}
        done: dict[object, list[Array]] = {}
        for term, values in self.inputs.items():
            if values is None:
                shares[Share(term)] = None
                continue
            weights = self.inputs[term.weight] if term.weight else None
            if (alike := (term.kind, id(values), id(weights))) not in done:
                done[alike] = term.reduce(values, weights, groups)
            columns |= zip((term.name + end for end in term.own), done[alike], strict=False)
            shares |= zip(term.shares, done[alike][len(term.own) :], strict=True)
        return columns, shares

    def values(self, term: Term) -> Array:
        """A term's input on each row."""
        values = self.inputs[term]
        return np.ones_like(self._zeros) if values is None else values

    def _array(self, term: Term, column: pl.Series) -> Array | None:
        if isinstance(term, Count):
            if (count := column.sum()) in (0, len(column)):
                return None if count else self._zeros
            column = column.cast(pl.Float64)
        if column.has_nulls():
            column = column.fill_null(term.of_no_rows)
        values = column.to_numpy()
        twin = self._seen.setdefault(values[:: len(values) // 64 + 1].tobytes(), values)
        return twin if twin is values or np.array_equal(twin, values) else values


def _once_each(work: Callable[..., Array]) -> Callable[..., Array]:
    """`work`, done once for columns that are the same array, as those that models share are."""
    done: dict[tuple[int, ...], Array] = {}

    def once(*arrays: Array) -> Array:
        if (same := tuple(map(id, arrays))) not in done:
            done[same] = work(*arrays)
        return done[same]

    return once


def _rows_of(keys: pl.DataFrame, rows: Array) -> pl.DataFrame:
    return keys[rows] if keys.width else keys
