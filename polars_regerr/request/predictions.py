"""Rows of predictions as evidence."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from polars_regerr.evaluate.evidence import Evidence
from polars_regerr.evaluate.measures import (
    ACTUALS,
    COMPLETE_ROWS,
    CROSSED,
    Measure,
    Recorded,
    with_basics,
)
from polars_regerr.evaluate.model import Model
from polars_regerr.evaluate.question import Question
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.metrics.metric import Metric
from polars_regerr.naming import KeyNames
from polars_regerr.state.accumulate import Extent, Job
from polars_regerr.state.execute import collect_states
from polars_regerr.state.sums import State

_UNPAIRED = "Their rows are not paired, so they may differ; name the keys of a prediction as `on`."


@dataclass(frozen=True, kw_only=True)
class Predictions(Evidence):
    """Rows in their final shape, and where they came from."""

    models: Mapping[str, Model]
    weight: pl.Expr | None
    executor: Executor | None
    written: Mapping[str, Sequence[tuple[str, pl.Expr]]]
    """By argument, the names and columns that the caller wrote, before any reshaping."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"executor": None}

    @cached_property
    def schema(self) -> pl.Schema:
        """The rows' columns."""
        return self.source.frame.collect_schema()

    @property
    def why_unpaired(self) -> str | None:
        return _UNPAIRED if self.model_key else None

    def measures(self, question: Question, model: str, rivals: Sequence[str]) -> dict[str, Measure]:
        own = self.models[model]
        names = self.models if question.is_common else [model, *rivals]
        among = [self.models[name] for name in names] if len(names) > 1 else []
        # Of a single metric, the counts are those of its rows.
        sole = question.metrics if len(question.metrics) == 1 else {}
        of_points = _on_shared_rows(own, among, sole)
        measures = {}
        for name, metric in with_basics(question).items():
            columns = of_points
            if metric.traits.reads == "forecast" and among:
                columns = _on_shared_rows(own, among, {name: metric})
            elif metric.traits.reads == "forecast" and not own.forecast.is_plain:
                # A row without the point is left out of every metric.
                columns = _on_shared_rows(own, [own], {})
            measures[name] = Measure(name, metric, columns, self.weight, self.schema, among)
        if crossings := own.crossings():
            crossed = own._replace(true=pl.when(pl.any_horizontal(crossings)).then(of_points.true))
            measures[CROSSED] = Measure(CROSSED, COMPLETE_ROWS, crossed, self.weight, self.schema)
        return measures

    def count_of_actuals(self, model: str) -> Measure:
        true = self.models[model].true
        alone = Model(true, Forecast(true))
        return Measure(ACTUALS, COMPLETE_ROWS, alone, self.weight, self.schema)

    def states(self, recorded: Recorded, job: Job) -> tuple[dict[KeyNames, State], Extent]:
        return collect_states(job, self.source, self.executor, recorded.aggregations)

    def size_in_words(self, extent: Extent) -> str:
        return f"{extent.rows:,} {'sums' if self.written.get('sum_to') else 'rows'}"


def _on_shared_rows(model: Model, among: Sequence[Model], metrics: Mapping[str, Metric]) -> Model:
    """The model, without actuals where one of `among` lacks its point or what `metrics` read."""
    needed = [each.presence() for each in among]
    needed += [c for each in among for named in metrics.items() for c in each.beyond_point(*named)]
    if not needed:
        return model
    is_shared = pl.all_horizontal(column.is_not_null() for column in needed)
    return model._replace(true=pl.when(is_shared).then(model.true))
