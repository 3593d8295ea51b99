"""Losses and scores for predicted quantiles and intervals."""

from collections.abc import Sequence
from math import nan
from typing import Any, Unpack

import polars as pl

from polars_regerr.metrics.aggregates import Formula, MetricOptions, aggregate, aggregate_arguments
from polars_regerr.metrics.catalogue import SCORE, Traits, metric
from polars_regerr.metrics.columns import Columns, forecasts_in
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.metrics.pairs import Pairs
from polars_regerr.metrics.scaled import SCALED, mean_by_scale, scale_argument
from polars_regerr.metrics.scores import skill
from polars_regerr.options import check_number, check_share
from polars_regerr.reductions.base import sharing_inputs

OF_FORECAST = SCALED._replace(reads="forecast")
USUAL_LEVEL = 0.8


@metric(OF_FORECAST)
def pinball(
    y_true: Columns,
    y_pred: Columns,
    *,
    alpha: float = 0.5,
    scale: Columns | None = None,
    **options: Unpack[MetricOptions],
) -> pl.Expr:
    """Pinball loss: the mean of α(y − ŷ) where y ≥ ŷ, and of (1 − α)(ŷ − y) elsewhere.

    Parameters
    ----------
    alpha
        The quantile α that was predicted, from 0 to 1. Of a `Forecast`, that quantile is scored.
    scale
        Divide each row's loss by this, as `mase` does.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.pinball("p", alpha=0.9)).item()
    0.15
    """
    _check_quantile(alpha)
    quantile, more = _quantile(y_pred, alpha), scale_argument(scale)
    return aggregate("pinball", _mean_pinball(alpha), y_true, quantile, options, **more)


@metric(SCORE._replace(reads="forecast"))
def d2_pinball(
    y_true: Columns,
    y_pred: Columns,
    *,
    alpha: float = 0.5,
    force_finite: bool = True,
    **options: Unpack[MetricOptions],
) -> pl.Expr:
    """D² of the pinball loss: 1 − pinball(y, ŷ) / pinball(y, the α-quantile of y).

    Parameters
    ----------
    alpha
        The quantile α that was predicted, from 0 to 1.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.d2_pinball("p")).item()
    0.7647
    """
    formula = _d2(alpha, force_finite)
    return aggregate("d2_pinball", formula, y_true, _quantile(y_pred, alpha), options)


@metric(SCORE)
def d2_absolute_error(
    y_true: Columns, y_pred: Columns, *, force_finite: bool = True, **options: Unpack[MetricOptions]
) -> pl.Expr:
    """D² of the absolute error: 1 − mean |y − ŷ| / mean |y − median y|.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.d2_absolute_error("p")).item()
    0.7647
    """
    return aggregate("d2_absolute_error", _d2(0.5, force_finite), y_true, y_pred, options)


@metric(Traits(0.0, 1.0, "level", reads="forecast", model_options=("upper",)))
def coverage(
    y_true: Columns,
    lower: Columns,
    upper: Columns | None = None,
    *,
    level: float | None = None,
    **options: Unpack[MetricOptions],
) -> pl.Expr:
    """Share of rows inside a prediction interval: mean (lower ≤ y ≤ upper).

    Parameters
    ----------
    y_true, lower, upper
        The true values and the ends of the interval. A `Forecast` takes the place of both ends.
    level
        The share that the interval is meant to hold; for a `Forecast`, 0.8 by default.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "lo": [0, 0], "hi": [2, 4]})
    >>> df.select(pl.col("y").regerr.coverage("lo", "hi")).item()
    0.5
    """
    if level is not None:
        check_share("level", level)
    ends = _ends(lower, upper, level or USUAL_LEVEL)

    def inside(pairs: Pairs) -> pl.Expr:
        lower, upper = map(pairs.column, ends)
        undefined = pairs.true.is_nan() | lower.is_nan() | upper.is_nan()
        is_inside = pairs.true.is_between(lower, upper).cast(pl.Float64)
        return pl.when(undefined).then(nan).otherwise(is_inside)

    arguments = {"y_true": y_true, **ends}
    return aggregate_arguments("coverage", _linear_mean(inside), arguments, options)


@metric(OF_FORECAST._replace(model_options=("upper",)))
def interval_score(
    y_true: Columns,
    lower: Columns,
    upper: Columns | None = None,
    *,
    alpha: float | None = None,
    scale: Columns | None = None,
    **options: Unpack[MetricOptions],
) -> pl.Expr:
    """Winkler score: the mean of an interval's width plus 2/α times the distance of y from it.

    Parameters
    ----------
    y_true, lower, upper
        The true values and the ends of the interval. A `Forecast` takes the place of both ends.
    alpha
        The share that the interval is meant to miss: 0.2 for an 80% interval, which is
        the default for a `Forecast`.
    scale
        Divide each row's score by this. With `naive_mae`, that is the MSIS of the M4 competition.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "lo": [0, 0], "hi": [2, 4]})
    >>> df.select(pl.col("y").regerr.interval_score("lo", "hi", alpha=0.2)).item()
    8.0
    """
    if alpha is None and upper is None:
        alpha = 0.2
    check_share("alpha", alpha)
    missed = float(alpha or 0)
    ends = _ends(lower, upper, 1 - missed)

    def formula(pairs: Pairs) -> pl.Expr:
        # The same sum, as the two ends' pinball losses: never negative, even if they cross.
        below, above = map(pairs.gap_to, ends)
        loss = pinball_loss(below, missed / 2) + pinball_loss(above, 1 - missed / 2)
        return mean_by_scale(pairs, loss * (2 / missed))

    arguments = {"y_true": y_true, **ends, **scale_argument(scale)}
    return aggregate_arguments("interval_score", formula, arguments, options)


def _quantile(y_pred: Columns, alpha: float) -> Columns:
    """Of each forecast, its quantile; any other column is taken to be that quantile."""
    items: Sequence[Any] = y_pred if isinstance(y_pred, list | tuple) else [y_pred]
    if not any(isinstance(item, Forecast) for item in items):
        return y_pred
    return [
        item.quantile(alpha).alias(item.label)
        if isinstance(item, Forecast) and not item.is_plain
        else item
        for item in items
    ]


def _ends(lower: Columns, upper: Columns | None, level: float) -> dict[str, Columns]:
    """The lower and the upper end, as arguments."""
    forecasts = forecasts_in(lower)
    if bool(forecasts) == (upper is not None):
        raise TypeError("an interval takes either its lower and upper ends, or an rg.Forecast")
    if upper is not None:
        return {"lower": lower, "upper": upper}
    ends = {"y_pred": (1 - level) / 2, "upper end": (1 + level) / 2}
    return {role: [f.quantile(a).alias(f.label) for f in forecasts] for role, a in ends.items()}


def _check_quantile(alpha: float) -> None:
    check_number("alpha", alpha, "a number from 0 to 1", lambda x: 0 <= x <= 1)


def pinball_loss(error: pl.Expr, alpha: float) -> pl.Expr:
    return (error * pl.when(error < 0).then(float(alpha) - 1.0).otherwise(float(alpha))).abs()


def _linear_mean(loss: Formula) -> Formula:
    return lambda pairs: pairs.reduce.mean_absolute(loss(pairs))


def _mean_pinball(alpha: float) -> Formula:
    return lambda pairs: mean_by_scale(pairs, pinball_loss(pairs.error, alpha))


def _d2(alpha: float, force_finite: bool) -> Formula:
    _check_quantile(alpha)

    def baseline(pairs: Pairs) -> pl.Expr:
        error = pairs.true - pairs.reduce.best_constant(pairs.true, alpha)
        return sharing_inputs(lambda error: pinball_loss(error, alpha), error)

    return skill(_mean_pinball(alpha), _linear_mean(baseline), force_finite)
