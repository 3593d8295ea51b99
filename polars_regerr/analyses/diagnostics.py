"""What a report's page draws from the rows: calibration, the errors and the largest of them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from polars_regerr.evaluate.estimates import Estimates
from polars_regerr.evaluate.grid import MODEL
from polars_regerr.evaluate.measures import FALLBACK_LOSS
from polars_regerr.evaluate.model import Model
from polars_regerr.evaluate.question import Question
from polars_regerr.io.kinds import time_column
from polars_regerr.metrics.rows import absolute_error
from polars_regerr.naming import PRIVATE
from polars_regerr.render.charts import Plot, plot
from polars_regerr.render.page import Section
from polars_regerr.render.tables import Field, as_table, segment_label
from polars_regerr.request.predictions import Predictions
from polars_regerr.search.features import NAMES_A_THING
from polars_regerr.state.accumulate import Extent
from polars_regerr.state.execute import clear_errors

SAMPLED_ROWS = 100_000
_CALIBRATION_BINS = 12
_ERROR_BINS = 41
_TAIL = 0.005
_LARGEST = 10
_TRUE, _WEIGHT, _ERROR, _CHECKSUM = (PRIVATE * 2 + n for n in ("true", "weight", "error", "check"))


def diagnose(
    estimates: Estimates, rows: Predictions, models: Sequence[str]
) -> tuple[Extent, list[Section]]:
    """Read the rows behind some estimates again, for charts of `models`, the leader first."""
    leader = models[0]
    time = time_column(rows.schema)
    labels = _labels(estimates.question, rows, time)
    numbers = _numbers(rows, models) | {_CHECKSUM: _checksum(estimates.question, rows)}
    query = rows.source.frame.select(
        **labels, **rows.model_key, **{name: c.cast(pl.Float64) for name, c in numbers.items()}
    )
    error = pl.col(_column(rows, leader)) - pl.col(_TRUE)
    size = pl.when(_rows_of(rows, leader)).then(error.abs().fill_nan(None))
    share = min(SAMPLED_ROWS / max(estimates.extent.rows, 1), 1)
    with clear_errors(rows.source):
        sample, largest, extent, checksum = _read(query, share, size, time)
    _require_same_rows(estimates, extent, checksum)

    fits = {
        model: sample.filter(_rows_of(rows, model))
        .with_columns((pl.col(_column(rows, model)) - pl.col(_TRUE)).alias(_ERROR))
        .filter(pl.col(_ERROR).is_finite())
        for model in models
    }
    if not (fits := {model: fit for model, fit in fits.items() if fit.height}):
        return extent, []
    text = (
        "On the dashed line, predictions are right on average. As in bias, a positive error is "
        "an over-prediction."
    )
    remark = "Drawn from a random sample of the rows." * (share < 1)
    keys = {name: partial(segment_label, keys=[name]) for name in labels}
    headers = {_TRUE: rows.target, _column(rows, leader): "predicted", _ERROR: "error"}
    largest = largest.sort(size, descending=True).with_columns(error.alias(_ERROR))
    table = as_table(largest, [Field(name, header=text) for name, text in headers.items()], 0, keys)
    return extent, [
        Section("Calibration", text, plots=list(_plots(rows, fits)), remark=remark),
        Section(f"Largest errors of {leader}", table=table),
    ]


def _plots(rows: Predictions, fits: Mapping[str, pl.DataFrame]) -> Iterator[tuple[str, Plot]]:
    """The charts of each model's sampled rows."""
    means, shares = {}, {}
    for model, fit in fits.items():
        predicted, true = pl.col(column := _column(rows, model)), pl.col(_TRUE)
        # Equal predictions stay in one bin.
        bins = (predicted.rank("min") - 1).cast(pl.Int64) * _CALIBRATION_BINS // pl.len()
        binned = fit.group_by(bins.alias(PRIVATE * 2)).agg(x=_mean(predicted), y=_mean(true))
        means[model] = binned.select("x", "y").sort("x").get_columns()
        if levels := list(_model(rows, model).forecast.levels):
            below = [fit.select(_mean(true <= pl.col(f"{column}{a}"))).item() for a in levels]
            shares[model] = [levels, below]
    calibration = plot(means, square=True, x_title="mean prediction", y_title="mean actual")
    yield "Mean actual by prediction", calibration
    if shares:
        y_title = "share of actuals at or below"
        yield "Quantiles", plot(shares, square=True, x_title="nominal level", y_title=y_title)
    errors = {model: fit[_ERROR].to_numpy() for model, fit in fits.items()}
    # The most extreme errors would squeeze the rest into one bin.
    reach = float(np.quantile(abs(np.concatenate([[0.0], *errors.values()])), 1 - 2 * _TAIL)) or 1.0
    edges = np.linspace(-reach, reach, _ERROR_BINS + 1)
    centres = (edges[1:] + edges[:-1]) / 2
    counts = {m: [centres, np.histogram(e, edges)[0] / len(e) * 100] for m, e in errors.items()}
    histogram = plot(counts, x_title="predicted − actual", y_title="% of rows", guide="M50,0V100")
    yield "Errors", histogram


def _mean(value: pl.Expr) -> pl.Expr:
    weight = pl.col(_WEIGHT) * value.is_not_null()
    return (value * weight).sum() / weight.sum()


def _model(rows: Predictions, name: str) -> Model:
    return rows.models[next(iter(rows.models)) if rows.model_key else name]


def _column(rows: Predictions, model: str) -> str:
    """The name of a model's point. Those of its quantiles end in their levels."""
    return PRIVATE if rows.model_key else f"{PRIVATE}{model}{PRIVATE}"


def _rows_of(rows: Predictions, model: str) -> pl.Expr:
    is_model = pl.col(MODEL).cast(pl.String) == model if rows.model_key else pl.lit(True)
    return is_model & (pl.col(_WEIGHT) > 0)


def _labels(question: Question, rows: Predictions, time: str | None) -> dict[str, pl.Expr]:
    """What tells a reader which row it is: its time, its identifiers and its keys."""
    ids = [name for name in rows.schema if re.search(NAMES_A_THING, name) and PRIVATE not in name]
    names = [name for name in rows.schema if name == time or name in ids]
    return {name: pl.col(name) for name in names} | {
        name: key
        for name, key in question.keys.items()
        if name not in question.sampling.keys and (name == time or key.meta.root_names() != [time])
    }


def _numbers(rows: Predictions, models: Sequence[str]) -> dict[str, pl.Expr]:
    weight = pl.lit(1) if rows.weight is None else rows.weight
    numbers = {_TRUE: _model(rows, models[0]).true, _WEIGHT: weight}
    for name in models:
        model, column = _model(rows, name), _column(rows, name)
        numbers[column] = model.point()
        numbers |= {f"{column}{level}": each for level, each in model.forecast.levels.items()}
    return numbers


def _read(
    query: pl.LazyFrame, share: float, size: pl.Expr, time: str | None
) -> tuple[pl.DataFrame, pl.DataFrame, Extent, float]:
    """A random `share` of the rows, those of the largest `size`, the extent and the checksum."""
    random, empty = np.random.default_rng(0), pl.DataFrame(schema=query.collect_schema())
    samples, largest, least, extent, checksum = [empty], empty, -1.0, Extent(), 0.0
    for batch in query.collect_batches():
        drawn = random.choice(batch.height, round(batch.height * share), replace=False)
        samples.append(batch[np.sort(drawn)])
        largest = pl.concat([largest, batch.filter(size > least)]).top_k(_LARGEST, by=size)
        least = largest.select(size.min()).item() if largest.height == _LARGEST else least
        extent = extent.including(Extent.of(batch, time))
        checksum += float(batch[_CHECKSUM].sum())
    return pl.concat(samples), largest, extent, checksum


def _checksum(question: Question, rows: Predictions) -> pl.Expr:
    """Each row's part of the models' total absolute errors, each times the model's position."""
    parts = []
    for position, name in enumerate(rows.models, 1):
        model = rows.measures(question, name, ())[FALLBACK_LOSS].model
        parts.append(absolute_error(model.true, model.point()) * position)
    weight = pl.lit(1.0) if rows.weight is None else rows.weight.cast(pl.Float64)
    return pl.when(weight != 0).then(pl.sum_horizontal(parts) * weight)


def _require_same_rows(estimates: Estimates, extent: Extent, checksum: float) -> None:
    """A page must not draw other rows than those of its table, whatever their source."""
    overall = estimates.rows.segments.by_grouping[0].size
    expected = sum(
        position * float(estimates.rows.totals((model, FALLBACK_LOSS))[0][:overall].sum())
        for position, model in enumerate(estimates.evidence.models, 1)
    )
    is_same = np.isclose(checksum, expected, rtol=1e-9, atol=0, equal_nan=True)
    if extent.rows != estimates.extent.rows or not is_same:
        raise ValueError(
            "the rows have changed since the report was made, so its page would contradict its "
            "table; make the report again, and seed any sampling in its source"
        )
