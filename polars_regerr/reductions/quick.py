"""The state of a chunk of rows by a cheaper query, which is checked and mended after."""

from collections.abc import Sequence

import polars as pl

from polars_regerr.reductions.state import PRIVATE, Layout, Term, aggregate_by, join_by

# mean(x²) − mean(x)² loses at most three digits while mean² / variance stays below this.
_SAFE_RATIO = 1e3
_CANCELS = f"{PRIVATE}cancels"
_TWINS_DIFFER = f"{PRIVATE}twins differ"


class QuickReduction:
    """Gives the state of `Layout.reduce` with half of the aggregations, all streaming.

    Variances come from plain sums wherever those don't cancel. And models that miss the
    same rows share their counts, their weight and the variance of y: terms that are equal
    on `sample` are reduced once, for as long as the rows bear that out.
    """

    def __init__(self, layout: Layout, sample: pl.DataFrame) -> None:
        self._layout = layout
        self._twins = _find_twins(layout, sample)

    def reduce(self, inputs: pl.LazyFrame, keys: Sequence[str]) -> pl.DataFrame:
        """The state of each group of some rows' `Layout.inputs`."""
        terms = [term for term in self._layout.terms if term not in self._twins]
        variances = [term for term in terms if term.kind == "variance"]
        differ = (pl.col(a.column).ne_missing(pl.col(b.column)) for a, b in self._twins.items())
        sums = [column for term in terms if term not in variances for column in term.reduce()]
        sums += [column for term in variances for column in _power_sums(term, pl.col(term.column))]
        checked = inputs.with_columns(pl.any_horizontal(False, *differ).alias(_TWINS_DIFFER))
        cancels = pl.any_horizontal(False, *map(_cancels, variances)).fill_null(False)
        state = (
            aggregate_by(checked, keys, [*sums, pl.col(_TWINS_DIFFER).any()])
            .with_columns(self._copies())
            .with_columns(column for term in variances for column in _from_sums(term))
            .with_columns(*self._copies(), cancels.alias(_CANCELS))
            .collect()
        )
        if state[_TWINS_DIFFER].any():
            self._twins = {}
            return self.reduce(inputs, keys)
        if state[_CANCELS].any():
            state = _mend(state, variances, inputs, keys).with_columns(self._copies())
        return state[[*keys, *(name for term in self._layout.terms for name in term.columns)]]

    def _copies(self) -> list[pl.Expr]:
        return [
            pl.col(original).alias(copy)
            for term, twin in self._twins.items()
            for copy, original in zip(term.columns, twin.columns, strict=True)
        ]


def _power_sums(term: Term, value: pl.Expr) -> list[pl.Expr]:
    """Σw·x² and Σw·x, in the columns that will hold the variance and the centre."""
    squares, plain = term.weighted(value.pow(2)).sum(), term.weighted(value).sum()
    return [squares.alias(term.column), plain.alias(term.centre)]


def _from_sums(term: Term) -> list[pl.Expr]:
    centre = pl.col(term.centre) / term.total_weight
    return [pl.col(term.column) / term.total_weight - centre.pow(2), centre]


def _cancels(term: Term) -> pl.Expr:
    variance = pl.col(term.column)
    cancels = (pl.col(term.centre).pow(2) > variance * _SAFE_RATIO) | ~variance.is_finite()
    # The sums of one unweighted row are exact.
    return cancels & (term.total_weight > 1) if term.row_weight is None else cancels


def _mend(
    state: pl.DataFrame, variances: Sequence[Term], inputs: pl.LazyFrame, keys: Sequence[str]
) -> pl.DataFrame:
    """Sum again, about their rough centres, the groups in which the sums cancel."""
    pivots, sums, finals = [], [], []
    for term in variances:
        pivot, lowest, highest = (f"{term.column} {name}" for name in ("pivot", "min", "max"))
        value = pl.col(term.column)
        pivots.append(pl.col(term.centre).alias(pivot))
        sums += _power_sums(term, value - pl.col(pivot))
        sums += [value.min().alias(lowest), value.max().alias(highest)]
        variance, offset = _from_sums(term)
        varies = pl.col(lowest) != pl.col(highest)
        centre = pl.when(varies).then(offset + pl.col(pivot)).otherwise(lowest)
        finals += [variance.clip(lower_bound=0.0) * varies, centre.alias(term.centre)]
    doubtful = state.filter(state[_CANCELS]).lazy()
    rows = join_by(inputs, doubtful.select(*keys, *pivots), keys)
    rest = doubtful.with_columns(pivots).drop(name for term in variances for name in term.columns)
    mended = join_by(rest, aggregate_by(rows, keys, sums), keys).with_columns(finals)
    return pl.concat([state.filter(~state[_CANCELS]), mended.select(state.columns).collect()])


def _find_twins(layout: Layout, sample: pl.DataFrame) -> dict[Term, Term]:
    """For each term that equals an earlier one on `sample`, that one."""
    terms = [term for term in layout.terms if term.kind in ("count", "weight", "variance")]
    values = sample.with_columns(term.value.alias(term.column) for term in terms)
    twins: dict[Term, Term] = {}
    distinct: list[Term] = []

    def are_twins(term: Term, other: Term) -> bool:
        weights = (twins.get(t.weight, t.weight) if t.weight else None for t in (term, other))
        alike = term.kind == other.kind and len(set(weights)) == 1
        return alike and values[term.column].equals(values[other.column])

    for term in terms:
        if twin := next((other for other in distinct if are_twins(term, other)), None):
            twins[term] = twin
        else:
            distinct.append(term)
    return twins
