"""Metrics bound to a model's columns, and the state that they need."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Unpack

import polars as pl

from polars_regerr.evaluate.model import Model
from polars_regerr.evaluate.question import Question
from polars_regerr.metrics.aggregates import Formula, MetricOptions, aggregate
from polars_regerr.metrics.catalogue import Traits
from polars_regerr.metrics.errors import mae
from polars_regerr.metrics.metric import Metric
from polars_regerr.naming import PRIVATE
from polars_regerr.reductions.base import NeedsRows, Scope
from polars_regerr.state.held import Aggregation
from polars_regerr.state.layout import Layout, Statistic
from polars_regerr.state.recording import record, require_faithful
from polars_regerr.state.separable import is_row_by_row
from polars_regerr.state.sums import State

Slot = tuple[str, str]
"""A model's name and a measure's."""

N, N_MISSING = "n", "n_missing"
ZERO_ACTUALS, CROSSED, ACTUALS = (
    PRIVATE + name for name in ("zero_actuals", "crossed", "n.actuals")
)
COUNTS = (N, N_MISSING, ZERO_ACTUALS, CROSSED, ACTUALS)
FALLBACK_LOSS = "absolute_error"
BASICS = (*COUNTS, FALLBACK_LOSS)
"""The measures that analyses take besides the metrics that were asked for."""


def _counting(formula: Formula) -> Metric:
    def count(true: pl.Expr, pred: pl.Expr, **options: Unpack[MetricOptions]) -> pl.Expr:
        return aggregate("count", formula, true, pred, options)

    return Metric(count, Traits())


COMPLETE_ROWS = _counting(lambda pairs: pairs.reduce.count())
_MISSING_ROWS = _counting(lambda pairs: pairs.reduce.count_where(pairs.missing))
_ZERO_ROWS = _counting(lambda pairs: pairs.reduce.count_where(pairs.true == 0))


def with_basics(question: Question) -> dict[str, Metric]:
    """The question's metrics, after the counts and the loss that all analyses use."""
    basics = {N: COMPLETE_ROWS, N_MISSING: _MISSING_ROWS, FALLBACK_LOSS: Metric(mae)}
    zeros = {ZERO_ACTUALS: _ZERO_ROWS} if question.divides_by_zero else {}
    return {**basics, **zeros, **question.metrics}


@dataclass(frozen=True)
class Measure:
    """A metric of one model's columns, which are those of `schema`."""

    name: str
    metric: Metric
    model: Model
    weight: pl.Expr | None
    schema: pl.Schema
    rivals: Sequence[Model] = ()
    """The models that must have predicted a row too. `model.true` is already null on the rest."""

    def __post_init__(self) -> None:
        if own := sorted(self.metric.bound.keys() & {"window", "sample_weight"}):
            raise ValueError(f"a metric in a report cannot set its own {own[0]}")
        if self.weight is not None and not self.metric.takes("sample_weight"):
            raise TypeError(f"in a weighted report, {self.name!r} must take sample_weight=")

    def statistic(self, layout: Layout) -> Statistic:
        """Its formula over the terms that it adds to `layout`. Raises NeedsRows if it has none."""
        if not self.metric.takes("window"):
            raise NeedsRows("it takes no `window` argument to pass on")
        if self.metric.is_custom:
            # The model's own columns may look at other rows, so a plain one stands in for them.
            plain = pl.Schema({**self.schema, PRIVATE: pl.Float64()})
            require_faithful(partial(self._expression, lambda _: pl.col(PRIVATE)), plain)
        for column in chain(*self.metric.row_columns.values()):
            if isinstance(column, pl.Expr) and not is_row_by_row(column, self.schema):
                raise NeedsRows("its scale looks at other rows of the segment")
        return record(partial(self._expression, lambda column: column), layout, self.schema)

    def aggregation(self, layout: Layout) -> Aggregation:
        """The metric as a `group_by` would run it, on the rows that it shares with its rivals."""
        is_shared = (layout.hoist(rival.presence().is_not_null()) for rival in self.rivals)
        value = self._expression(layout.hoist, None)
        return Aggregation(value, pl.all_horizontal(True, *is_shared))

    def _expression(self, stand_in: Callable[[pl.Expr], pl.Expr], scope: Scope | None) -> pl.Expr:
        """The metric of what stands in for each of its columns."""
        (true, forecast, bounds), function = self.model, self.metric.function
        options: dict[str, object] = {} if scope is None else {"window": scope}
        options |= {option: stand_in(c) for (of, option), c in bounds.items() if of == self.name}
        if self.weight is not None:
            options["sample_weight"] = stand_in(self.weight)
        if self.metric.reads_forecast:
            return function(stand_in(true), forecast.mapped(stand_in), **options)
        pred = self.model.point() if self.name in BASICS else forecast.central()
        if self.metric.is_custom:
            # A custom formula must not wrap around on unsigned integers.
            true, pred = true.cast(pl.Float64), pred.cast(pl.Float64)
        return function(stand_in(true), stand_in(pred), **options)


class Recorded:
    """Measures as statistics over one shared state, and the rest as aggregations of rows."""

    def __init__(self, measures: Mapping[Slot, Measure]) -> None:
        self.layout = Layout()
        self.statistics: dict[Slot, Statistic] = {}
        self.aggregations: dict[str, Aggregation] = {}
        self.unmergeable: dict[str, str] = {}
        """By a measure's name, why it needs all rows of a segment at once."""
        for slot, measure in measures.items():
            try:
                self.statistics[slot] = measure.statistic(self.layout)
                if held := [term for term in self.statistics[slot].terms if not term.merges]:
                    self.unmergeable[measure.name] = f"it takes a {held[0].kind}"
            except NeedsRows as reason:
                self.unmergeable[measure.name] = str(reason)
                self.aggregations[PRIVATE.join(("", *slot))] = measure.aggregation(self.layout)

    def prepare_errors(self, question: Question, paired: Sequence[Sequence[Slot]]) -> None:
        """Make room for what the errors of each metric need, and those of each `paired` set."""
        alone = [[slot] for slot in self.statistics if slot[1] not in BASICS]
        for slots in (*alone, *paired) if question.level else ():
            question.sampling.add_sums(self.layout, filter(None, map(self.statistics.get, slots)))

    def value(self, slot: Slot, state: State) -> pl.Series:
        """A measure in each group of a state."""
        if (statistic := self.statistics.get(slot)) is None:
            return state.keys[PRIVATE.join(("", *slot))]
        return statistic.results(state.columns).select(statistic.formula).to_series()
