"""Errors scaled by those of a naive forecast, and the scales themselves."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

import polars as pl

from polars_regerr.guard import guard
from polars_regerr.metrics.aggregates import Formula, MetricOptions, aggregate, name_outputs
from polars_regerr.metrics.catalogue import LOSS, metric
from polars_regerr.metrics.columns import Columns, Output, pair_columns
from polars_regerr.metrics.pairs import Pairs
from polars_regerr.metrics.periods import as_time, is_regular
from polars_regerr.metrics.rows import absolute, squared
from polars_regerr.options import as_expression, check_whole_number
from polars_regerr.reductions.base import Scope, TypedColumn, at_plan_time
from polars_regerr.reductions.overlapping import Group

OrderBy = str | pl.Expr | Sequence[str | pl.Expr] | None

SCALED = LOSS._replace(row_options=("scale",), null_when="a scale of 0")


@metric(SCALED)
def mase(
    y_true: Columns,
    y_pred: Columns,
    *,
    scale: Columns = "naive_mae",
    **options: Unpack[MetricOptions],
) -> pl.Expr:
    """Mean absolute scaled error: mean (|y − ŷ| / scale), and null where a scale is 0.

    Parameters
    ----------
    scale
        Each row's scale, usually `naive_mae` of its series' history, which `with_scales` adds.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [10, 12], "p": [11, 15], "scale": [4, 4]})
    >>> df.select(pl.col("y").regerr.mase("p", scale="scale")).item()
    0.5
    """
    return aggregate(
        "mase", lambda p: mean_by_scale(p, p.error), y_true, y_pred, options, scale=scale
    )


@metric(SCALED)
def rmsse(
    y_true: Columns,
    y_pred: Columns,
    *,
    scale: Columns = "naive_mse",
    **options: Unpack[MetricOptions],
) -> pl.Expr:
    """Root mean squared scaled error: √(mean ((y − ŷ)² / scale)), and null where a scale is 0.

    Parameters
    ----------
    scale
        Each row's scale, usually `naive_mse` of its series' history, which `with_scales` adds.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [10, 12], "p": [11, 15], "scale": [4, 4]})
    >>> df.select(pl.col("y").regerr.rmsse("p", scale="scale")).item()
    1.118
    """
    return aggregate("rmsse", _rmsse, y_true, y_pred, options, scale=scale)


def naive_mae(
    y_true: Columns, *, order_by: OrderBy = None, season: int | str | pl.Expr = 1
) -> pl.Expr:
    """Mean absolute error of the seasonal naive forecast: mean |y(t) − y(t − m)|.

    Computed on a series' history, it is the `scale` of `mase`.

    Parameters
    ----------
    y_true
        The history, one row per period. A null keeps its place and is left out.
    order_by
        The time column or columns; rows may come in any order, but a gap or a repeated
        period is an error. None takes the rows as consecutive periods.
    season
        The lag m, at least 1: a number, or a column that is constant within a series.

    Examples
    --------
    >>> df = pl.DataFrame({"t": [3, 1, 2], "y": [9, 4, 6]})
    >>> df.select(pl.col("y").regerr.naive_mae(order_by="t")).item()
    2.5
    """
    return _naive("naive_mae", absolute, y_true, order_by, season)


def naive_mse(
    y_true: Columns, *, order_by: OrderBy = None, season: int | str | pl.Expr = 1
) -> pl.Expr:
    """Mean squared error of the seasonal naive forecast: mean (y(t) − y(t − m))².

    Computed on a series' history, it is the `scale` of `rmsse`. It takes the parameters of
    `naive_mae`.

    Examples
    --------
    >>> df = pl.DataFrame({"t": [3, 1, 2], "y": [9, 4, 6]})
    >>> df.select(pl.col("y").regerr.naive_mse(order_by="t")).item()
    6.5
    """
    return _naive("naive_mse", squared, y_true, order_by, season)


def scale_argument(scale: Columns | None) -> dict[str, Columns]:
    """The argument for a scale that is optional."""
    return {} if scale is None else {"scale": scale}


def mean_by_scale(pairs: Pairs, loss: pl.Expr) -> pl.Expr:
    """The mean of |loss| over each row's scale, if there is one; null where a scale is 0."""
    if not pairs.has("scale"):
        return pairs.reduce.mean(loss.abs())
    return _unless_scale_is_zero(pairs, pairs.reduce.mean((loss / _scale(pairs)).abs()))


def _rmsse(pairs: Pairs) -> pl.Expr:
    return _unless_scale_is_zero(pairs, pairs.reduce.mean(squared(pairs) / _scale(pairs))).sqrt()


def _scale(pairs: Pairs) -> pl.Expr:
    scale = pairs.column("scale")
    return guard(scale, bad=scale < 0, message="scale must not be negative")


def _unless_scale_is_zero(pairs: Pairs, value: pl.Expr) -> pl.Expr:
    return pl.when(pairs.reduce.count_where(pairs.column("scale") == 0) == 0).then(value)


def _naive(
    name: str, loss: Formula, y_true: Columns, order_by: OrderBy, season: int | str | pl.Expr
) -> pl.Expr:
    lag = season_lag(name, season)
    listed = [order_by] if isinstance(order_by, str | pl.Expr) else order_by or []
    times = [as_expression(time) for time in listed]

    def scale(history: TypedColumn, typed_times: list[TypedColumn]) -> pl.Expr:
        # Inside a list the history is sorted once, however often it is used, and slices,
        # unlike a shift, are taken of all groups at once.
        order = [as_time(*time) for time in typed_times]
        fields = {str(i): time for i, (time, _) in enumerate(order)} | {"value": history[0]}
        if isinstance(lag, pl.Expr):
            fields["lag"] = lag
        rows = pl.struct(column.alias(name) for name, column in fields.items())
        field = pl.element().struct.field
        inner_lag = field("lag").first().fill_null(1) if isinstance(lag, pl.Expr) else lag
        count = (pl.element().len().cast(pl.Int64) - inner_lag).clip(lower_bound=0)
        later, earlier = field("value").slice(inner_lag, count), field("value").slice(0, count)
        value = loss(Pairs({"y_true": (later, history[1]), "y_pred": (earlier, history[1])})).mean()
        if order:
            rows = rows.sort_by(time for time, _ in order)
            in_order = [(field(str(i)), dtype) for i, (_, dtype) in enumerate(order)]
            value = pl.when(is_regular(name, in_order)).then(value)
        return rows.implode().list.agg(value)

    def of_output(output: Output) -> pl.Expr:
        history = output.columns["y_true"]
        return at_plan_time(times, partial(scale, history)) if times else scale(history, [])

    def build(outputs: list[Output], _: Scope) -> pl.Expr:
        return name_outputs(name, [of_output(output) for output in outputs], outputs)

    return pair_columns({"y_true": y_true}, Group().resolve, build)


def season_lag(name: str, season: int | str | pl.Expr) -> int | pl.Expr:
    """The lag of a series: a checked number, or an aggregation of its column."""
    if not isinstance(season, str | pl.Expr):
        check_whole_number("season", season, least=1)
        return int(season)
    seasons = as_expression(season)
    lag = seasons.min()
    is_missing = lag.is_null() & (seasons.len() > 0)
    bad = (lag < 1) | (lag != seasons.max()) | (lag % 1 != 0) | is_missing
    message = f"{name} needs one season per series, a whole number of at least 1"
    return guard(lag, bad=bad, message=message).cast(pl.Int64)
