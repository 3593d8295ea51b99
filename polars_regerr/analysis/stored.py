"""State to and from the columns of a summary's table."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from polars_regerr.analysis.measures import CROSSED, Recorded, Slot
from polars_regerr.naming import PRIVATE
from polars_regerr.state.sums import State, result_of
from polars_regerr.state.terms import Share, Term, column_of


def stored_terms(recorded: Recorded, slots: Iterable[Slot]) -> dict[str, Term]:
    """The term behind each stored column, as ``{measure}/{kind}_{i}``, of one model's cells."""
    return {
        f"{slot[1].removeprefix(PRIVATE)}/{name}": term
        for slot in slots
        for name, term in recorded.statistics[slot].stored_columns().items()
    }


def to_columns(recorded: Recorded, model: str, state: State) -> dict[str, pl.Series]:
    """One model's stored columns, from a state whose centres are its means."""
    columns = {}
    for name, term in stored_terms(
        recorded, (c for c in recorded.statistics if c[0] == model and c[1] != CROSSED)
    ).items():
        if term.kind in ("sum", "weight"):
            columns[name] = pl.Series(state.columns[term.name])
        else:
            columns[name] = result_of(term, state)
        if term.kind == "variance":
            centre = pl.Series(state.columns[term.centre])
            columns[_centre_of(name)] = centre.set(columns[name].is_null(), None)
    return columns


def from_table(recorded: Recorded, table: pl.DataFrame, keys: Mapping[str, pl.Expr]) -> State:
    """The state in a summary's table. A count that it doesn't store is NaN."""
    columns = {name: np.full(table.height, np.nan) for name in recorded.layout.sums}
    for slot in recorded.statistics:
        for name, term in stored_terms(recorded, [slot]).items():
            empty = -np.inf if term.kind == "max" else 0.0
            values = table[f"{slot[0]}/{name}"].cast(pl.Float64).fill_null(empty).to_numpy()
            if term.weight is None or term.kind == "sum":
                columns[term.name] = values
                continue
            columns[term.centre] = table[f"{slot[0]}/{_centre_of(name)}"].fill_null(0.0).to_numpy()
            columns[column_of(Share(term, 1))] = np.zeros(table.height)
            columns[column_of(Share(term, 2))] = values * columns[term.weight.name]
    return State(table.with_columns(**keys)[list(keys)] if keys else pl.DataFrame(), columns)


def _centre_of(variance: str) -> str:
    return "centre_".join(variance.rsplit("variance_", 1))
