"""Find the segments in which a model is bad."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Unpack

import numpy as np
import polars as pl

from polars_regerr.analyses.result import Result
from polars_regerr.evaluate.estimates import Estimates, excess_of
from polars_regerr.evaluate.measures import N, Recorded
from polars_regerr.evaluate.notes import notes_on_rows
from polars_regerr.evaluate.question import Question
from polars_regerr.inference.intervals import FEWEST_UNITS
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.metrics.metric import MetricLike
from polars_regerr.naming import PRIVATE, Grouping
from polars_regerr.options import Column, as_expression, as_list, check_whole_number
from polars_regerr.render.tables import MOST_SEGMENTS, Field, Table, as_table
from polars_regerr.request.arguments import AnalysisOptions, Arguments, analysis
from polars_regerr.request.keys import named_columns
from polars_regerr.request.models import read_metric
from polars_regerr.request.predictions import Predictions
from polars_regerr.request.read import read_request
from polars_regerr.search.confirm import Confirmed, Losses, confirmed_segments, halves
from polars_regerr.search.features import Feature, can_search
from polars_regerr.spelling import argument
from polars_regerr.state.accumulate import Job, in_threads
from polars_regerr.state.execute import clear_errors
from polars_regerr.state.sums import TermInputs

_MOST_SAMPLED_ROWS = 500_000
_MOST_SAMPLED_CELLS = 20_000_000
_FEATURE = f"{PRIVATE}feature "


@analysis(without=("by", "model", "on", "rows", "per", "sum_to", "executor"))
def find_segments(
    source: Any,
    y_true: Column,
    y_pred: Column | Forecast,
    *,
    features: Column | Sequence[Column] | None = None,
    metric: MetricLike = "mae",
    baseline: str | None = None,
    k: int = 10,
    depth: int = 2,
    min_rows: int = 30,
    **options: Unpack[AnalysisOptions],
) -> Result:
    """Search conditions on the features for segments in which a model's loss is high.

    Half of the rows, or of a sample of 500,000, are searched. A segment is kept only if the
    other half confirms it and each of its conditions, so noise gives an empty frame.

    Parameters
    ----------
    source, y_true
        As in `report`.
    y_pred
        One model.
    features
        Names or selectors. By default every column of numbers, times or labels, except the
        target, the predictions, the weight and identifiers.
    metric
        A metric that averages a loss per row, or ``"bias"``, which is bad in either direction.
    baseline
        Another model's column: find where `y_pred` is worse than that one.
    k
        The most segments to return.
    depth
        The most features in a segment.
    min_rows
        The fewest rows in a segment.

    Returns
    -------
    DataFrame
        Strongest first: `segment`, a condition for `pl.sql_expr`; its complete rows `n`; the
        metric's `value` in it and in the `rest`, less that of the baseline if there is one;
        `excess` and `row_share` as in `Report.worst`; and `p_adjusted`. All but the last are
        exact, on all rows.

    Examples
    --------
    >>> df = pl.DataFrame({"size": [i % 100 for i in range(2000)], "y": 0})
    >>> df = df.with_columns(p=pl.when(pl.col("size") >= 80).then(5).otherwise(1))
    >>> rg.find_segments(df, "y", "p").select("segment", "n", "value", "rest").rows()
    [('"size" >= 80', 400, 5.0, 1.0)]
    """
    for option, number in {"k": k, "depth": depth, "min_rows": min_rows}.items():
        check_whole_number(option, number, least=1)
    asked = [pl.all()] if features is None else as_list(features)
    ((name, chosen),) = read_metric(metric).items()
    arguments = Arguments(y_true, y_pred, {name: chosen}, options, baseline, features=asked)
    question, rows = read_request(source, arguments, (), 0.95)
    question = replace(question, is_common=True, level=None)
    if len(rows.models) != 1 + (baseline is not None):
        raise ValueError(
            f"{argument('y_pred')} must be one model, other than the baseline; "
            f"got {list(rows.models)}"
        )
    names = _feature_names(rows, arguments, is_default=features is None)
    with clear_errors(rows.source):
        sample, losses, share = _sample(question, rows, names, options.get("seed", 0))
    columns = (sample[_FEATURE + name].alias(name) for name in names)
    coded = in_threads(Feature.of, columns)
    usable = [feature for feature in coded if features is not None or not feature.is_identifier]
    signs = [1] if chosen.traits.best in ("low", None) else [1, -1]
    if baseline is not None and len(signs) > 1:
        raise ValueError(f"a baseline needs a loss, of which less is better; {name} is none")
    losses = losses._replace(loss=losses.loss - (chosen.nominal_level or 0))
    fewest = max(round(min_rows * share), FEWEST_UNITS)
    found = confirmed_segments(usable, losses, signs, k, depth, fewest)
    estimates, table = _measured(question, rows, found)
    model, against = next(iter(rows.models)), f", minus that of {baseline}" if baseline else ""
    note = (
        f"value and rest are the {name} of {model}{against}, in the segment and outside it. "
        f"{len(usable):,} features were searched on {losses.split:,} rows, and segments were "
        f"confirmed on {len(losses.loss) - losses.split:,} others, assuming "
        f"{question.sampling.assumption}."
    )
    notes = [note, *notes_on_rows(estimates, [model])]
    return WeakSegments(table.filter(pl.col(N) >= min_rows), estimates, notes, baseline)


class WeakSegments(Result):
    """The result of `find_segments`."""

    heading = "Where the model is bad"

    def tables(self, most: int = MOST_SEGMENTS) -> list[Table]:
        remark = "No segment is worse than the rest by more than noise." * self.is_empty()
        return [self.listing(self.shown, self.fields)._replace(title="Segments", remark=remark)]

    def listing(self, rows: pl.DataFrame, names: Iterable[str]) -> Table:
        return as_table(rows, [Field("segment"), *(self.fields[name] for name in names)])

    def verdict(self) -> list[str]:
        model, baseline = self.models[0], self.baseline
        than = f"than {baseline} by more than it is elsewhere" if baseline else "than elsewhere"
        if self.is_empty():
            return [f"No segment was found in which {model} is worse {than}, beyond noise."]
        row = self.shown.row(0, named=True)
        value, rest = (self.fields[name].cell(row) for name in ("value", "rest"))
        measure = f"{self.metric} less that of {baseline}" if baseline else self.metric
        return [
            f"{model} is worse {than} in {self.height} segment{'s' * (self.height > 1)}.",
            f"The clearest is {row['segment']}: {measure} is {value} on its {row['n']:,} rows, "
            f"against {rest} on the rest.",
        ]


def _feature_names(rows: Predictions, arguments: Arguments, *, is_default: bool) -> list[str]:
    schema = rows.schema
    found = dict(each for column in arguments.features for each in named_columns(column, schema))
    if is_default:
        used = [column for _, column in chain(*rows.written.values())]
        used += [column for model in rows.models.values() for column in model.predicted]
        used += [c for name in rows.models for c in Forecast.with_bands(name, schema).columns]
        used += map(as_expression, arguments.scales)
        taken = {name for column in used for name in column.meta.root_names()}
        found = {n: c for n, c in found.items() if n not in taken and can_search(n, schema[n])}
    for name, column in found.items():
        if not column.meta.eq(pl.col(name)) or not can_search(name, schema[name]):
            raise ValueError(
                f"the feature {name!r} must be a stored column of numbers, times or labels"
            )
    if not found:
        raise ValueError("there is no column to search, besides the target and the predictions")
    return list(found)


def _sample(
    question: Question, rows: Predictions, features: list[str], seed: int
) -> tuple[pl.DataFrame, Losses, float]:
    """The features and losses of some complete rows, and the share of all rows that is searched."""
    frame, (name,) = rows.source.frame, question.metrics
    recorded = Recorded({s: m for s, m in rows.all_measures(question).items() if m.name == name})
    if recorded.unmergeable or not all(each.is_one_mean for each in recorded.statistics.values()):
        raise ValueError(f"{name} is no mean of a loss per row; use one such as mae, mse or bias")
    job = Job(recorded.layout, dict(question.keys), [])
    query = frame.select(**job.columns(), **{_FEATURE + f: pl.col(f) for f in features})
    count = frame.select(pl.len()).collect().item()
    share = min(_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS // len(features)) / max(count, 1)
    if share < 1:
        # A draw for each row is fair however the file is sorted.
        is_drawn = pl.col(PRIVATE).hash(seed) < int(share * 2**64)
        query = query.with_row_index(PRIVATE).filter(is_drawn)
    sample = query.collect()

    inputs = TermInputs(recorded.layout, sample)
    ((term, total),), *others = (each.averages for each in recorded.statistics.values())
    weight = inputs.values(total)
    weighted = inputs.values(term) - sum(inputs.values(theirs) for ((theirs, _),) in others)
    if not np.isfinite(weighted).all():
        raise ValueError(f"the {name} of a row is NaN or infinite; drop or mend such rows first")
    clusters = [sample[job.key_column(key)] for key in question.sampling.keys]
    order, ids, split = halves(np.flatnonzero(weight), clusters, seed)
    losses = Losses(weighted[order] / weight[order], weight[order], ids, split)
    return sample[order], losses, min(share, 1) * split / len(order)


def _measured(
    question: Question, rows: Predictions, found: Sequence[Confirmed]
) -> tuple[Estimates, pl.DataFrame]:
    """The segments' figures on all rows, from the engine of reports."""
    conditions = [" AND ".join(condition.sql() for condition in each.segment) for each in found]
    keys = {f"{PRIVATE}{i}": pl.sql_expr(sql).fill_null(False) for i, sql in enumerate(conditions)}
    question = replace(question, keys=keys, groupings=[Grouping(), *(Grouping((k,)) for k in keys)])
    estimates = Estimates(question, rows, rows.all_measures(question))
    (name,), (model, *others) = question.metrics, rows.models
    value, count = estimates.value((model, name)), estimates.value((model, N))
    total, weight = estimates.rows.totals((model, name))
    for baseline in others:
        value -= estimates.value((baseline, name))
        total -= estimates.rows.totals((baseline, name))[0]
    # Each segment's row follows that of the rest, after the overall one.
    measured = pl.DataFrame({N: count, "value": value, "rest": value.shift()}).with_columns(
        excess=excess_of(total, weight, total[0], weight[0]),
        row_share=count / count[0],
        **estimates.zero_actuals(model),
    )
    table = pl.DataFrame({"segment": conditions}, {"segment": pl.String})
    table = table.hstack(measured.gather_every(2, 2))
    p_adjusted = pl.Series([each.p_adjusted for each in found], dtype=pl.Float64)
    # A segment was tested without those before it, which can leave it better than all the rest.
    is_worse = table["excess"] * pl.Series([each.sign for each in found], dtype=pl.Int8) > 0
    return estimates, table.with_columns(p_adjusted=p_adjusted).filter(is_worse)
