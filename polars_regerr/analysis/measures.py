"""Bind metrics to columns, and sort them into those that merge and those that don't."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Generic, TypeVar, Unpack

import polars as pl

from polars_regerr.metrics.catalogue import Metric, split_options
from polars_regerr.metrics.evaluate import Formula, Options, aggregate
from polars_regerr.reductions.base import NeedsRows, Scope
from polars_regerr.reductions.recording import record
from polars_regerr.reductions.state import Layout, Statistic

# With a scope, a formula over state; with None, an aggregation of rows.
Measure = Callable[[Scope | None], pl.Expr]
Name = TypeVar("Name", bound=Hashable)


def bind(metric: Metric, true: pl.Expr, pred: pl.Expr, weight: pl.Expr | None) -> Measure:
    """The metric of these columns."""
    for option in split_options(metric)[1].keys() & {"window", "sample_weight"}:
        raise ValueError(f"a metric in a report cannot set its own {option}")
    parameters = inspect.signature(metric).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())

    if weight is not None and not (takes_any or "sample_weight" in parameters):
        raise TypeError(f"in a weighted report, the metric {metric!r} must take sample_weight=")

    def measure(scope: Scope | None) -> pl.Expr:
        options: dict[str, Any] = {} if weight is None else {"sample_weight": weight}
        if scope is not None:
            if not (takes_any or "window" in parameters):
                raise NeedsRows("it takes no `window` argument to pass on")
            options["window"] = scope
        return metric(true, pred, **options)

    return measure


def _tally(formula: Formula) -> Metric:
    def count(true: pl.Expr, pred: pl.Expr, **options: Unpack[Options]) -> pl.Expr:
        return aggregate("count", formula, true, pred, options)

    return count


count_complete = _tally(lambda pairs: pairs.reduce.count())
count_missing = _tally(lambda pairs: pairs.reduce.count_where(pairs.missing))
count_zero_actuals = _tally(lambda pairs: pairs.reduce.count_where(pairs.true == 0))


class Recorded(Generic[Name]):
    """Measures as statistics over one shared state, and the rest with the reason why not."""

    def __init__(self, measures: Mapping[Name, Measure], schema: pl.Schema) -> None:
        self.layout = Layout()
        self.statistics: dict[Name, Statistic] = {}
        self.unmergeable: dict[Name, tuple[pl.Expr, str]] = {}
        frame = pl.LazyFrame(schema=schema)
        for name, measure in measures.items():
            try:
                self.statistics[name] = record(measure, self.layout, frame)
            except NeedsRows as reason:
                self.unmergeable[name] = (measure(None), str(reason))
