"""State to and from the columns of a summary's table, named ``{model}/{measure}/{kind}_{i}``."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl

from polars_regerr.evaluate.estimates import Estimates
from polars_regerr.evaluate.measures import CROSSED, Recorded
from polars_regerr.io.errors import require_columns
from polars_regerr.naming import PRIVATE
from polars_regerr.state.groups import Array, ignoring_float_errors
from polars_regerr.state.sums import State


def to_table(estimates: Estimates) -> pl.DataFrame:
    """The table of a summary, from the estimates of its one grouping."""
    grid, rows = estimates.grid, estimates.rows
    long = grid.table(lambda model: to_columns(rows.recorded, model, rows.state))
    # In long data, a model may have no row for some keys.
    sums = pl.col(r"^.*/(count|weight|sum)_\d+$").fill_null(0)
    values = long.drop(*grid.labels.columns, "y_pred").with_columns(sums)
    columns = [
        column.gather_every(len(grid.models), i).alias(f"{model}/{column.name}")
        for i, model in enumerate(grid.models)
        for column in values
    ]
    return pl.DataFrame([*grid.labels.drop("grouping"), *columns])


@ignoring_float_errors
def to_columns(recorded: Recorded, model: str, state: State) -> dict[str, pl.Series]:
    """One model's stored columns without its name, from a state whose centres are its means."""
    return {
        f"{measure.removeprefix(PRIVATE)}/{kind}_{i}": column
        for (of_model, measure), statistic in recorded.statistics.items()
        if of_model == model and measure != CROSSED
        for i, term in statistic.numbered_terms()
        for kind, column in term.store(state.columns).items()
    }


def from_table(recorded: Recorded, table: pl.DataFrame, keys: Mapping[str, pl.Expr]) -> State:
    """The state in a summary's table. A count that it doesn't store is NaN."""

    def stored(name: str, empty: float, i: int, kind: str) -> Array:
        require_columns([column := f"{name}/{kind}_{i}"], names)
        return table[column].cast(pl.Float64).fill_null(empty).to_numpy()

    names = table.schema
    columns = dict.fromkeys(recorded.layout.sums, np.full(table.height, np.nan))
    for (model, measure), statistic in recorded.statistics.items():
        name = f"{model}/{measure.removeprefix(PRIVATE)}"
        for i, term in statistic.numbered_terms():
            columns |= term.restore(partial(stored, name, term.of_no_rows, i), columns)
    return State(table.with_columns(**keys)[list(keys)] if keys else pl.DataFrame(), columns)
