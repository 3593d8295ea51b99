"""A summary as evidence, and the questions that can be put to it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import polars as pl

from polars_regerr.evaluate.evidence import Evidence
from polars_regerr.evaluate.measures import ACTUALS, COMPLETE_ROWS, Measure, Recorded, with_basics
from polars_regerr.evaluate.model import Model
from polars_regerr.evaluate.question import Question
from polars_regerr.io.kinds import time_column
from polars_regerr.io.source import Source
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.metrics.metric import Metric
from polars_regerr.naming import PRIVATE, KeyNames
from polars_regerr.options import Column, as_list, check_choice
from polars_regerr.request.keys import By, Cut, Key, KeyResolver
from polars_regerr.request.models import Metrics, read_metrics
from polars_regerr.state.accumulate import Extent, Job
from polars_regerr.state.sums import State, merge_groups
from polars_regerr.summary.columns import from_table
from polars_regerr.summary.settings import Settings, Stored, metrics_of, stored_metric
from polars_regerr.summary.versions import upgraded_table


@dataclass(frozen=True, kw_only=True)
class Summarized(Evidence):
    """Stored state, which answers for the measures that it holds."""

    table: pl.DataFrame
    settings: Settings

    why_unpaired = "A summary doesn't keep the rows that a test between models needs."

    def measures(self, question: Question, model: str, rivals: Sequence[str]) -> dict[str, Measure]:
        return {n: self._measure(model, n, metric) for n, metric in with_basics(question).items()}

    def count_of_actuals(self, model: str) -> Measure:
        return self._measure(model, ACTUALS, COMPLETE_ROWS)

    def states(self, recorded: Recorded, job: Job) -> tuple[dict[KeyNames, State], Extent]:
        stored = from_table(recorded, self.table, job.keys)
        states = {keys: merge_groups(job.layout, stored, keys) for keys in job.groupings}
        return states, Extent.of(self.table, time_column(self.source.frame.collect_schema()))

    def size_in_words(self, extent: Extent) -> str:
        return "summarized rows"

    def _measure(self, model: str, name: str, metric: Metric) -> Measure:
        """A formula is recorded on columns of its own, as each measure stores its own terms."""
        names = [str(column) for column in chain(*metric.row_columns.values())]

        def column(role: object) -> pl.Expr:
            names.append(f"{PRIVATE}{model}/{name}/{role}")
            return pl.col(names[-1])

        shape = self.settings["forecasts"].get(model, {"levels": [], "samples": False})
        quantiles = {level: column(level) for level in shape["levels"]}
        samples = [column("sample")] * shape["samples"]
        forecast = Forecast(column("point"), quantiles=quantiles, samples=samples, name=model)
        bounds = {(name, option): column(option) for option in metric.model_columns}
        columns = Model(column("true"), forecast, bounds)
        weight = None if self.settings["sample_weight"] is None else column("weight")
        return Measure(name, metric, columns, weight, pl.Schema(dict.fromkeys(names, pl.Float64())))


def evidence_of(stored: Stored, y_pred: Any = None) -> Summarized:
    """A summary's models `y_pred`, or all of them."""
    settings = stored.settings
    for model in as_list(y_pred):
        check_choice("y_pred of this summary", model, settings["y_pred"])
    notes = (f"Rows were summed to {', '.join(settings['sum_to'])}.",) if settings["sum_to"] else ()
    keys = stored.table.lazy().select(settings["by"])
    return Summarized(
        source=Source(keys, origin=stored.origin._replace(label="A summary"), notes=notes),
        target=settings["y_true"],
        models=list(dict.fromkeys(as_list(y_pred) or settings["y_pred"])),
        table=upgraded_table(stored),
        settings=settings,
    )


def stored_metrics(settings: Settings, asked: Metrics) -> dict[str, Metric]:
    """The metrics of a summary that are `asked` for, or all of them."""
    stored = metrics_of(settings)
    for name in as_list(asked):
        check_choice("metrics of this summary", name, stored)
    for name, metric in read_metrics(asked).items() if asked and isinstance(asked, Mapping) else ():
        if metric.bound and (kept := settings["metrics"][name]) != stored_metric(name, metric):
            raise ValueError(f"the summary's {name} has the options {kept['options']}")
    return {name: stored[name] for name in as_list(asked) or stored}


def question_for(
    evidence: Summarized,
    metrics: Mapping[str, Metric],
    reserved: Collection[str],
    by: By,
    per: Key | None,
    period: Column | None = None,
) -> Question:
    """A question in a summary's keys. By default its units are those that it was made with."""
    keys, settings = _StoredKeys(evidence.source.frame, reserved), evidence.settings
    question = keys.question(metrics, by, settings["per"] if per is None else per, period)
    return replace(question, is_common=settings["rows"] == "common")


def recorded_of(evidence: Summarized) -> Recorded:
    """All that a summary stores."""
    question = Question(metrics_of(evidence.settings), {}, [])
    return Recorded(evidence.all_measures(question, actuals=True))


class _StoredKeys(KeyResolver):
    """The keys of a summary, which may hold a cut in place of its column."""

    def cut(self, cut: Cut) -> pl.Expr:
        if cut.name in self.schema:
            return pl.col(cut.name)
        if cut.is_binned:
            raise ValueError(
                f"quantile bins of {cut.column!r} need the rows; bin when you summarize"
            )
        # Whole days add up to any longer period; weeks, say, don't add up to months.
        days = f"{cut.column}_day"
        if cut.how in ("week", "month", "quarter", "year") and days in self.schema:
            cut = cut._replace(column=days)
        return super().cut(cut)
