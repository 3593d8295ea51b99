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
from polars_regerr.state.groups import Array, Groups, columns_named
from polars_regerr.state.limits import require_few_pairs
from polars_regerr.state.terms import Layout, Share, Term, column_of

# Infinite and NaN errors are data here, and pass through as they do in Polars.
ignoring_float_errors = np.errstate(all="ignore")


class State(NamedTuple):
    """A row per group. The sums of a variance are taken about the value in its `centre`."""

    keys: pl.DataFrame
    columns: dict[str, Array]

    @property
    def size(self) -> int:
        """The number of groups."""
        return len(next(iter(self.columns.values())))

    def take(self, rows: Array) -> "State":
        """The groups at these positions."""
        columns = {name: column[rows] for name, column in self.columns.items()}
        return State(_rows_of(self.keys, rows), columns)

    def in_order(self, keys: KeyNames) -> "State":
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
    centres = {
        term: groups.of_heaviest(parts.columns[term.centre], parts.columns[_weight_of(term).name])
        for term in layout.of_kind("variance")
    }
    moved = recentred(layout, parts, {term: centre[groups.ids] for term, centre in centres.items()})
    summed = _once_each(groups.sum)
    columns = {name: summed(moved.columns[name]) for name in layout.sums}
    columns |= {term.name: groups.max(parts.columns[term.name]) for term in layout.of_kind("max")}
    columns |= {term.centre: centre for term, centre in centres.items()}
    return State(_rows_of(kept, groups.some_row), columns)


@ignoring_float_errors
def recentred(layout: Layout, state: State, centres: Mapping[Term, Array]) -> State:
    """The same state, with the sums of each variance about another centre."""
    shifts = {term: state.columns[term.centre] - centre for term, centre in centres.items()}

    def expanded(share: Share) -> list[tuple[Share, Array | float]]:
        if not share.power:
            return [(share, 1.0)]
        shift, weight = shifts[share.term], Share(_weight_of(share.term))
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
    for term in layout.of_kind("variance"):
        weight, deviations = (
            state.columns[n] for n in (_weight_of(term).name, column_of(Share(term, 1)))
        )
        means[term] = state.columns[term.centre] + np.where(weight == 0, 0, deviations / weight)
    return recentred(layout, state, means)


@ignoring_float_errors
def result_of(term: Term, state: State) -> pl.Series:
    """A term's value in each group, as formulas read it: null where there are no rows."""
    columns = state.columns
    if term.kind == "count":
        return pl.Series(term.name, columns[term.name].astype(np.int64))
    if term.weight is None:
        value, is_empty = columns[term.name], columns[term.name] == -np.inf
    else:
        weight = columns[term.weight.name]
        is_empty = weight == 0
        if term.kind == "variance":
            offset, square = (columns[column_of(share)] / weight for share in term.shares)
            value = np.maximum(square - offset * offset, 0)
        else:
            value = columns[term.centre] if term.kind == "median" else columns[term.name] / weight
    result = pl.Series(term.name, value)
    return result.set(pl.Series(is_empty), None) if is_empty.any() else result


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
        shares: dict[Share, Array | None] = {Share(t): values for t, values in self.inputs.items()}
        shares |= given or {}
        columns = {t.name: groups.max(self.values(t)) for t in self._layout.of_kind("max")}
        spreads: dict[tuple[int, int], tuple[Array, Array, Array]] = {}
        for term in self._layout.of_kind("variance"):
            values, weights = self.values(term), self.inputs[_weight_of(term)]
            if (alike := (id(values), id(weights))) not in spreads:
                centre = groups.of_heaviest(values, weights)
                deviation = values - centre.take(groups.ids)
                weighted = deviation if weights is None else deviation * weights
                spreads[alike] = (centre, weighted, weighted * deviation)
            columns[term.centre], shares[Share(term, 1)], shares[Share(term, 2)] = spreads[alike]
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

    def values(self, term: Term) -> Array:
        """A term's input on each row."""
        values = self.inputs[term]
        return np.ones_like(self._zeros) if values is None else values

    def _array(self, term: Term, column: pl.Series) -> Array | None:
        if term.kind == "count":
            if (count := column.sum()) in (0, len(column)):
                return None if count else self._zeros
            column = column.cast(pl.Float64)
        if column.has_nulls():
            column = column.fill_null(-np.inf if term.kind == "max" else 0.0)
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


def _weight_of(term: Term) -> Term:
    assert term.weight is not None
    return term.weight


def _rows_of(keys: pl.DataFrame, rows: Array) -> pl.DataFrame:
    return keys[rows] if keys.width else keys
