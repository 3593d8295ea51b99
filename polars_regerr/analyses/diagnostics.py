"""What a page shows beyond its table: the data's extent, calibration, and the largest errors."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_regerr.analyses.leaderboard import can_rank, rank_models
from polars_regerr.analyses.result import Result
from polars_regerr.io.kinds import time_column
from polars_regerr.naming import PRIVATE, Grouping
from polars_regerr.request.read import Request, Sampling, independent_units
from polars_regerr.request.shapes import MODEL
from polars_regerr.search.features import NAMES_A_THING
from polars_regerr.state.clusters import CLUSTER
from polars_regerr.state.execute import clear_errors
from polars_regerr.state.groups import Array

SAMPLED_ROWS = 100_000
_CALIBRATION_BINS = 12
_ERROR_BINS = 41
_TAIL = 0.005
_LARGEST = 10
_TRUE, _WEIGHT, _ERROR = (PRIVATE * 2 + name for name in ("true", "weight", "error"))


class Extent(NamedTuple):
    """How many rows there are, and the range of their first column of times."""

    rows: int | None
    time: str | None = None
    first: Any = None
    last: Any = None


class Fit(NamedTuple):
    """How one model's predictions sit with the actuals."""

    calibration: pl.DataFrame
    """Mean `predicted` and mean `actual`, in bins of the prediction."""
    quantiles: dict[float, float]
    """For each level, the share of actuals at or below that quantile."""
    errors: Array
    """The share of rows in each bin of predicted − actual."""


class Diagnostics(NamedTuple):
    """What one more reading of the rows gives."""

    extent: Extent
    fits: dict[str, Fit]
    error_edges: Array
    largest: pl.DataFrame
    """Labels, then actual, predicted and error."""
    is_sampled: bool


def overall_ranking(request: Request, metrics: Sequence[str]) -> Result | None:
    """The leaderboard by the first of `metrics` that ranks, if the models' rows can be paired."""
    names = [name for name in metrics if can_rank(request.metrics[name])]
    if not names or request.is_stacked or request.stored is not None or len(request.models) < 2:
        return None
    return rank_models(
        replace(
            request,
            metrics={names[0]: request.metrics[names[0]]},
            groupings=[Grouping()],
            sampling=request.sampling or Sampling(0.95, independent_units(request)),
            executor=None,
        )
    )


def extent_of(request: Request) -> Extent:
    """The rows and dates of a request."""
    frame = request.source.frame if request.stored is None else request.stored.lazy()
    time = time_column(frame.collect_schema())
    ends = (
        []
        if time is None
        else [pl.col(time).min().alias("first"), pl.col(time).max().alias("last")]
    )
    with clear_errors(request.source):
        rows, *found = frame.select(pl.len(), *ends).collect().row(0)
    return Extent(rows if request.stored is None else None, time, *found)


def diagnose(request: Request, models: Sequence[str], leader: str, count: int) -> Diagnostics:
    """Read the rows, of which there are about `count`, for the charts of `models`."""
    schema = request.source.frame.collect_schema()
    time = time_column(schema)
    forecasts = {
        m: request.models.get(m, next(iter(request.models.values()))) for m in {*models, leader}
    }
    numbers = {
        _TRUE: request.true,
        _WEIGHT: pl.lit(1) if request.weight is None else request.weight,
    }
    prefix = {
        model: PRIVATE if request.is_stacked else f"{PRIVATE}{model}{PRIVATE}"
        for model in forecasts
    }
    for model, columns in forecasts.items():
        numbers[prefix[model]] = columns.point()
        numbers |= {f"{prefix[model]}{a}": q for a, q in columns.forecast.levels.items()}
    names = [n for n in schema if n == time or (re.search(NAMES_A_THING, n) and PRIVATE not in n)]
    labels = {name: pl.col(name) for name in names} | {
        name: key
        for name, key in request.keys.items()
        if name != CLUSTER and not (time and key.meta.root_names() == [time] and name != time)
    }
    query = request.source.frame.select(
        **labels, **{n: c.cast(pl.Float64) for n, c in numbers.items()}
    )

    def rows_of(model: str) -> pl.Expr:
        is_model = pl.col(MODEL).cast(pl.String) == model if request.is_stacked else pl.lit(True)
        return is_model & (pl.col(_WEIGHT) > 0)

    error = pl.col(prefix[leader]) - pl.col(_TRUE)
    size = pl.when(rows_of(leader)).then(error.abs().fill_nan(None))
    random, share = np.random.default_rng(0), min(SAMPLED_ROWS / max(count, 1), 1)
    empty = pl.DataFrame(schema=query.collect_schema())
    samples, largest, rows, least = [empty], empty, 0, -1.0
    times: list[Any] = []
    with clear_errors(request.source):
        for batch in query.collect_batches():
            rows += batch.height
            samples.append(
                batch[
                    np.sort(random.choice(batch.height, round(batch.height * share), replace=False))
                ]
            )
            largest = pl.concat([largest, batch.filter(size > least)]).top_k(_LARGEST, by=size)
            least = largest.select(size.min()).item() if largest.height == _LARGEST else least
            times += [batch[time].min(), batch[time].max()] if time and batch[time].count() else []
    sample = pl.concat(samples)

    def complete(model: str) -> pl.DataFrame:
        both = sample.filter(rows_of(model)).with_columns(
            (pl.col(prefix[model]) - pl.col(_TRUE)).alias(_ERROR)
        )
        return both.filter(pl.col(_ERROR).is_finite())

    drawn = {model: found for model in models if (found := complete(model)).height}
    errors = np.concatenate([[0.0], *(each[_ERROR].to_numpy() for each in drawn.values())])
    # The most extreme errors would squeeze the rest into one bin.
    reach = float(np.quantile(abs(errors), 1 - 2 * _TAIL)) or 1.0
    edges = np.linspace(-reach, reach, _ERROR_BINS + 1)
    fits = {
        m: _fit(each, prefix[m], list(forecasts[m].forecast.levels), edges)
        for m, each in drawn.items()
    }
    shown = largest.sort(size, descending=True).select(
        *(name for name in labels if name != MODEL), _TRUE, prefix[leader], error.alias(_ERROR)
    )
    extent = Extent(rows, time, min(times, default=None), max(times, default=None))
    return Diagnostics(extent, fits, edges, shown, share < 1)


def _fit(rows: pl.DataFrame, predicted: str, levels: list[float], edges: Array) -> Fit:
    def mean(value: pl.Expr) -> pl.Expr:
        weight = pl.col(_WEIGHT) * value.is_not_null()
        return (value * weight).sum() / weight.sum()

    # Equal predictions stay in one bin.
    bins = (pl.col(predicted).rank("min") - 1).cast(pl.Int64) * _CALIBRATION_BINS // pl.len()
    means = rows.group_by(bins.alias(PRIVATE * 2)).agg(
        predicted=mean(pl.col(predicted)), actual=mean(pl.col(_TRUE))
    )
    below = {
        a: rows.select(mean(pl.col(_TRUE) <= pl.col(f"{predicted}{a}"))).item() for a in levels
    }
    counts, _ = np.histogram(rows[_ERROR].to_numpy(), edges)
    return Fit(means.select("predicted", "actual").sort("predicted"), below, counts / rows.height)
