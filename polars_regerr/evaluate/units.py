"""Metrics under `per`: measured in each unit, then averaged with the units as rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_regerr.evaluate.measured import Measured
from polars_regerr.evaluate.measures import COUNTS, FALLBACK_LOSS, Measure, N, Recorded, Slot
from polars_regerr.evaluate.model import Model
from polars_regerr.evaluate.question import Question
from polars_regerr.io.source import Source
from polars_regerr.metrics.errors import bias
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.metrics.metric import Metric
from polars_regerr.naming import PRIVATE, KeyNames
from polars_regerr.state.accumulate import Job
from polars_regerr.state.execute import collect_states
from polars_regerr.state.groups import Groups, columns_named
from polars_regerr.state.layout import Layout
from polars_regerr.state.segments import Segments
from polars_regerr.state.sums import State, stack

# Ends the name that a key of the sampling has while units are measured, so that it isn't pooled.
_OF_UNIT = " of unit"


class Units(NamedTuple):
    """Each measure's value in each unit of each segment, and the means of those."""

    values: dict[Slot, pl.Series]
    segments: Groups
    means: Measured


def unit_keys(question: Question) -> dict[str, pl.Expr]:
    """The keys that set a segment's units apart."""
    own = {name: question.keys[name] for name in question.per}
    return own | {name + _OF_UNIT: question.keys[name] for name in question.subgroups}


def average_over_units(
    question: Question,
    measures: Mapping[Slot, Measure],
    paired: Sequence[Sequence[Slot]],
    rows: Measured,
    units: Sequence[State],
) -> Units:
    """Average the measures over the `units` of each grouping of `rows`."""
    all_units = stack(units)
    slots = [slot for slot in measures if slot[1] not in COUNTS]
    values = {slot: rows.recorded.value(slot, all_units) for slot in slots}
    common = [[s for s in slots if s[1] == name] for name in question.metrics if question.is_common]
    for together in (*paired, *common):
        lacks = pl.select(pl.any_horizontal(values[s].is_null() for s in together)).to_series()
        values |= {slot: values[slot].set(lacks, None) for slot in together}

    weights = {
        model: _mean_weights(rows.recorded, model, all_units)
        for (model, name), measure in measures.items()
        if name == N and measure.weight is not None
    }
    table, means = _as_rows(all_units.keys, values, weights)
    means.prepare_errors(question, paired)
    segments = _reduce(question, means.layout, table, rows.segments.groupings, units)
    return Units(values, rows.segments.containing(units), Measured(means, segments, "units"))


def _mean_weights(recorded: Recorded, model: str, units: State) -> pl.Series:
    """A unit weighs the mean weight of its complete rows."""
    ((_, total),) = recorded.statistics[model, FALLBACK_LOSS].averages
    count = units.columns[recorded.statistics[model, N].rows.name]
    return pl.Series(f"{PRIVATE}weight of {model}", units.columns[total.name] / count.clip(1))


def _as_rows(
    keys: pl.DataFrame, values: Mapping[Slot, pl.Series], weights: Mapping[str, pl.Series]
) -> tuple[pl.DataFrame, Recorded]:
    """A row per unit, and the mean of each measure's column, which is its bias against 0."""
    columns = {slot: values[slot].alias(f"{PRIVATE}value {i}") for i, slot in enumerate(values)}
    table = pl.DataFrame([*keys, *columns.values(), *weights.values()])
    schema, means = table.schema, {}
    for (model, name), column in columns.items():
        weight = pl.col(weights[model].name) if weights else None
        value = Model(pl.lit(0.0), Forecast(column.name))
        means[model, name] = Measure(name, Metric(bias), value, weight, schema)
    return table, Recorded(means)


def _reduce(
    question: Question,
    layout: Layout,
    table: pl.DataFrame,
    groupings: Sequence[KeyNames],
    units: Sequence[State],
) -> Segments:
    """The segments of each grouping, from its own stretch of the units in `table`."""
    subgroups = {name: pl.col(name + _OF_UNIT) for name in question.subgroups}
    states: dict[KeyNames, State] = {}
    start = 0
    for keys, state in zip(groupings, units, strict=True):
        identity = columns_named(state.keys, dict.fromkeys((*keys, *question.per)))
        if subgroups and identity.is_duplicated().any():
            raise ValueError(
                f"a unit of {list(question.per)} lies in several clusters; cluster by keys that "
                "are constant within a unit, such as some of those of per"
            )
        columns = {key: pl.col(key) for key in keys} | subgroups
        job = Job(layout, columns, [keys], question.subgroups)
        states |= collect_states(job, Source(table.slice(start, state.size).lazy()))[0]
        start += state.size
    return Segments(layout, states, groupings, question.subgroups)
