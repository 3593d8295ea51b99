"""Losses and scores for predicted quantiles and intervals."""

from math import nan
from typing import Unpack

import polars as pl

from polars_regerr.metrics.catalogue import LOSS, SCORE, Traits, metric
from polars_regerr.metrics.columns import Columns
from polars_regerr.metrics.evaluate import Formula, Options, aggregate, evaluate
from polars_regerr.metrics.pairs import Pairs
from polars_regerr.metrics.rows import mean_of
from polars_regerr.metrics.scores import skill
from polars_regerr.options import check_number, check_share
from polars_regerr.reductions.base import once


@metric(LOSS)
def pinball(
    y_true: Columns, y_pred: Columns, *, alpha: float = 0.5, **options: Unpack[Options]
) -> pl.Expr:
    """Pinball loss: the mean of α(y − ŷ) where y ≥ ŷ, and of (1 − α)(ŷ − y) elsewhere.

    Parameters
    ----------
    alpha
        The quantile α that was predicted, from 0 to 1.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.pinball("p", alpha=0.9)).item()
    0.15
    """
    _check_quantile(alpha)
    return aggregate("pinball", _mean_pinball(alpha), y_true, y_pred, options)


@metric(SCORE)
def d2_pinball(
    y_true: Columns,
    y_pred: Columns,
    *,
    alpha: float = 0.5,
    force_finite: bool = True,
    **options: Unpack[Options],
) -> pl.Expr:
    """D² of the pinball loss: 1 − pinball(y, ŷ) / pinball(y, the α-quantile of y).

    Parameters
    ----------
    alpha
        The quantile α that was predicted, from 0 to 1.
    force_finite
        For a constant y, give 1 if the loss is 0 and else 0; with False, NaN and −inf.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.d2_pinball("p")).item()
    0.7647
    """
    return aggregate("d2_pinball", _d2(alpha, force_finite), y_true, y_pred, options)


@metric(SCORE)
def d2_absolute_error(
    y_true: Columns, y_pred: Columns, *, force_finite: bool = True, **options: Unpack[Options]
) -> pl.Expr:
    """D² of the absolute error: 1 − mean |y − ŷ| / mean |y − median y|.

    Parameters
    ----------
    force_finite
        For a constant y, give 1 if the loss is 0 and else 0; with False, NaN and −inf.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.d2_absolute_error("p")).item()
    0.7647
    """
    return aggregate("d2_absolute_error", _d2(0.5, force_finite), y_true, y_pred, options)


@metric(Traits(lowest=0.0, highest=1.0))
def coverage(
    y_true: Columns, lower: Columns, upper: Columns, **options: Unpack[Options]
) -> pl.Expr:
    """Share of rows inside a prediction interval: mean (lower ≤ y ≤ upper).

    Parameters
    ----------
    y_true, lower, upper
        The true values and the ends of the interval.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "lo": [0, 0], "hi": [2, 4]})
    >>> df.select(pl.col("y").regerr.coverage("lo", "hi")).item()
    0.5
    """

    def inside(pairs: Pairs) -> pl.Expr:
        lower, upper = pairs.column("lower"), pairs.column("upper")
        undefined = pairs.true.is_nan() | lower.is_nan() | upper.is_nan()
        return (
            pl.when(undefined)
            .then(nan)
            .otherwise(pairs.true.is_between(lower, upper).cast(pl.Float64))
        )

    return evaluate(
        "coverage",
        _linear_mean(inside),
        {"y_true": y_true, "lower": lower, "upper": upper},
        options,
    )


@metric(LOSS)
def interval_score(
    y_true: Columns, lower: Columns, upper: Columns, *, alpha: float, **options: Unpack[Options]
) -> pl.Expr:
    """Winkler score: the mean of an interval's width plus 2/α times the distance of y from it.

    Parameters
    ----------
    y_true, lower, upper
        The true values and the ends of the interval.
    alpha
        The share that the interval is meant to miss: 0.2 for an 80% interval.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "lo": [0, 0], "hi": [2, 4]})
    >>> df.select(pl.col("y").regerr.interval_score("lo", "hi", alpha=0.2)).item()
    8.0
    """
    check_share("alpha", alpha)
    alpha = float(alpha)

    def loss(pairs: Pairs) -> pl.Expr:
        # The same sum, as the two ends' pinball losses: never negative, even if they cross.
        below = _pinball(pairs.gap_to("lower"), alpha / 2)
        above = _pinball(pairs.gap_to("upper"), 1 - alpha / 2)
        return (below + above) * (2 / alpha)

    arguments = {"y_true": y_true, "lower": lower, "upper": upper}
    return evaluate("interval_score", mean_of(loss), arguments, options)


def _check_quantile(alpha: float) -> None:
    check_number("alpha", alpha, "a number from 0 to 1", lambda x: 0 <= x <= 1)


def _pinball(error: pl.Expr, alpha: float) -> pl.Expr:
    return (error * pl.when(error < 0).then(float(alpha) - 1.0).otherwise(float(alpha))).abs()


def _linear_mean(loss: Formula) -> Formula:
    return lambda pairs: pairs.reduce.mean_absolute(loss(pairs))


def _mean_pinball(alpha: float) -> Formula:
    return _linear_mean(lambda pairs: _pinball(pairs.error, alpha))


def _d2(alpha: float, force_finite: bool) -> Formula:
    _check_quantile(alpha)

    def baseline(pairs: Pairs) -> pl.Expr:
        error = pairs.true - pairs.reduce.best_constant(pairs.true, alpha)
        return once(lambda error: _pinball(error, alpha), error)

    return skill(_mean_pinball(alpha), _linear_mean(baseline), force_finite)
