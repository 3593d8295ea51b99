"""Bind metrics to a model's columns, and record the state that they need."""

import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Unpack

import polars as pl

from polars_regerr.metrics.aggregates import Formula, MetricOptions, aggregate
from polars_regerr.metrics.catalogue import Metric, is_ours, options_of, split_options, traits_of
from polars_regerr.metrics.errors import mae
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.metrics.relative import mape
from polars_regerr.naming import PRIVATE
from polars_regerr.options import as_expression
from polars_regerr.reductions.base import NeedsRows
from polars_regerr.request.models import Model, option_columns, reads_forecast, takes
from polars_regerr.request.read import Request
from polars_regerr.state.held import Aggregation
from polars_regerr.state.layout import Layout, Statistic
from polars_regerr.state.recording import record, require_faithful
from polars_regerr.state.separable import is_row_by_row
from polars_regerr.state.sums import State

Slot = tuple[str, str]
"""A model's name and a measure's."""

N, N_MISSING, ZERO_ACTUALS, CROSSED, ACTUALS = COUNTS = (
    "n",
    "n_missing",
    "zero_actuals",
    f"{PRIVATE}crossed",
    f"{PRIVATE}n.actuals",
)
FALLBACK_LOSS = "absolute_error"


class Measure:
    """A metric of one model's columns."""

    def __init__(
        self,
        name: str,
        metric: Metric,
        true: pl.Expr,
        model: Model,
        weight: pl.Expr | None,
        shared: Sequence[pl.Expr] = (),
    ) -> None:
        for option in split_options(metric)[1].keys() & {"window", "sample_weight"}:
            raise ValueError(f"a metric in a report cannot set its own {option}")
        if weight is not None and not takes(metric, "sample_weight"):
            raise TypeError(f"in a weighted report, the metric {metric!r} must take sample_weight=")
        self.metric = metric
        self._name, self._true, self._model, self._weight = name, true, model, weight

        self._shared = shared

    def recorded(self, layout: Layout, schema: pl.Schema) -> Statistic:
        """Its formula over the terms that it adds to `layout`. Raises NeedsRows if it has none."""
        if not takes(self.metric, "window"):
            raise NeedsRows("it takes no `window` argument to pass on")
        if not is_ours(self.metric) and self._name not in COUNTS:
            # The model's own columns may look at other rows, so plain ones stand in for them.
            stand_in = pl.col(PRIVATE)
            plain = pl.Schema({**schema, PRIVATE: pl.Float64()})
            require_faithful(lambda scope: self.expression(lambda _: stand_in, window=scope), plain)
        elif not all(
            is_row_by_row(as_expression(column), schema)
            for columns in option_columns({"": self.metric}, "row").values()
            for column in columns
        ):
            raise NeedsRows("its scale looks at other rows of the segment")
        return record(lambda scope: self.expression(lambda c: c, window=scope), layout, schema)

    def aggregation(self, layout: Layout) -> Aggregation:
        """The metric as a `group_by` would run it, on the rows that it shares with its rivals."""
        is_shared = (layout.hoist(column.is_not_null()) for column in self._shared)
        return Aggregation(self.expression(layout.hoist), pl.all_horizontal(True, *is_shared))

    def expression(self, stand_in: Callable[[pl.Expr], pl.Expr], **options: Any) -> pl.Expr:
        """The metric of what stands in for each of its columns."""
        true, model = self._true, self._model
        options |= {o: stand_in(c) for (name, o), c in model.options.items() if name == self._name}
        if self._weight is not None:
            options["sample_weight"] = stand_in(self._weight)
        if reads_forecast(self.metric):
            return self.metric(stand_in(true), model.forecast.mapped(stand_in), **options)
        pred = model.point() if self._name in (*COUNTS, FALLBACK_LOSS) else model.forecast.central()
        if not is_ours(self.metric) and self._name not in COUNTS:
            # A custom formula must not wrap around on unsigned integers.
            true, pred = true.cast(pl.Float64), pred.cast(pl.Float64)
        return self.metric(stand_in(true), stand_in(pred), **options)


def _tally(formula: Formula) -> Metric:
    def count(true: pl.Expr, pred: pl.Expr, **options: Unpack[MetricOptions]) -> pl.Expr:
        return aggregate("count", formula, true, pred, options)

    return count


_BASICS: dict[str, Metric] = {
    N: _tally(lambda pairs: pairs.reduce.count()),
    N_MISSING: _tally(lambda pairs: pairs.reduce.count_where(pairs.missing)),
    FALLBACK_LOSS: mae,
}
_count_zero_actuals = _tally(lambda pairs: pairs.reduce.count_where(pairs.true == 0))


def measures_of(request: Request, model: str, among: Sequence[str] = ()) -> dict[str, Measure]:
    """The request's metrics of one model, after the counts and the loss that all analyses use.

    They are taken on the rows that the models `among` which it is compared have predicted too.
    """
    zeros = any(map(divides_by_zero, request.metrics.values()))
    metrics = _BASICS | ({ZERO_ACTUALS: _count_zero_actuals} if zeros else {}) | {**request.metrics}
    names = request.models if request.is_common else among or [model]
    models = [request.models[name] for name in names]
    of_points = _true_for(request, N, models)
    measures = {}
    for name, metric in metrics.items():
        reads_more = traits_of(metric).reads == "forecast"
        true = _true_for(request, name, models) if reads_more else of_points
        shared = [each.presence() for each in models if len(models) > 1]
        measures[name] = Measure(name, metric, true, request.models[model], request.weight, shared)
    if request.stored is None and (ladders := _ladders(request, model)):
        crossed = pl.any_horizontal(low > high for each in ladders for low, high in pairwise(each))
        on_crossed = pl.when(crossed).then(of_points)
        measures[CROSSED] = Measure(
            CROSSED, _BASICS[N], on_crossed, request.models[model], request.weight
        )
    return measures


def _ladders(request: Request, model: str) -> list[list[pl.Expr]]:
    """The columns of a model that should ascend on each row: its quantiles, and its bounds."""
    forecast, uppers = request.models[model]
    ladders = [list(forecast.levels.values())]
    ladders += [[request.models[model].point(), upper] for upper in uppers.values()]
    return [ladder for ladder in ladders if len(ladder) > 1]


def _true_for(request: Request, name: str, models: Sequence[Model]) -> pl.Expr:
    """y on the rows on which each of the `models` has a prediction, and all that a metric reads."""
    if request.stored is not None:
        # A metric of several columns may have had other common rows, so it must share no term.
        return pl.col(stand_in_for_true(name)) if request.is_common and name != N else request.true
    if len(models) == 1:
        is_wider = name != N and not models[0].forecast.is_plain
        needed = [models[0].presence()] if is_wider else []
    else:
        # Of a single metric, the counts are those of its rows.
        name = next(iter(request.metrics)) if len(request.metrics) == 1 else name
        needed = [c for model in models for c in model.needs(name, request.metrics.get(name))]
    predicted = (column.is_not_null() for column in needed)
    return pl.when(pl.all_horizontal(predicted)).then(request.true) if needed else request.true


def stand_in_for_true(metric: str) -> str:
    """The column that stands for the actuals of one metric of a summary."""
    return f"{PRIVATE}true {metric}"


def all_measures(request: Request) -> dict[Slot, Measure]:
    """The measures of every model."""
    return {
        (model, name): measure
        for model in request.models
        for name, measure in measures_of(request, model).items()
    }


def with_count_of_actuals(request: Request) -> dict[Slot, Measure]:
    """`all_measures`, and the rows that have an actual, whether or not they have a prediction."""
    measures = all_measures(request)
    for name, model in request.models.items():
        # A summary of long data holds another count for each model, so they must not share a term.
        true = request.true if request.stored is None else model.point()
        both = Model(Forecast(true), {})
        measures[name, ACTUALS] = Measure(ACTUALS, _BASICS[N], true, both, request.weight)
    return measures


def divides_by_zero(metric: Metric) -> bool:
    """Whether a metric is a MAPE that divides zero actuals by next to nothing."""
    plain = {"zeros": "epsilon", "epsilon": sys.float_info.epsilon}
    return split_options(metric)[0] is mape and options_of(metric) == plain


class Recorded:
    """Measures as statistics over one shared state, and the rest as aggregations of rows."""

    def __init__(self, measures: Mapping[Slot, Measure], schema: pl.Schema) -> None:
        self.layout = Layout()
        self.statistics: dict[Slot, Statistic] = {}
        self.aggregations: dict[str, Aggregation] = {}
        self.unmergeable: dict[Slot, str] = {}
        """Why a measure needs all rows of a segment at once."""
        for slot, measure in measures.items():
            try:
                statistic = self.statistics[slot] = measure.recorded(self.layout, schema)
                if not all(term.merges for term in statistic.terms):
                    self.unmergeable[slot] = "it takes a median"
            except NeedsRows as reason:
                self.unmergeable[slot] = str(reason)
                self.aggregations[PRIVATE.join(("", *slot))] = measure.aggregation(self.layout)

    def value(self, slot: Slot, state: State) -> pl.Series:
        """A measure in each group of a state."""
        if (statistic := self.statistics.get(slot)) is None:
            return state.keys[PRIVATE.join(("", *slot))]
        return statistic.results(state.columns).select(statistic.formula).to_series()
