"""Aggregates in the units of the target, or their square."""

from typing import Unpack

import polars as pl

from polars_regerr.metrics.aggregates import MetricOptions, aggregate
from polars_regerr.metrics.catalogue import LOSS, Traits, metric
from polars_regerr.metrics.columns import Columns
from polars_regerr.metrics.pairs import Pairs
from polars_regerr.metrics.rows import (
    absolute,
    mean_absolute,
    mean_error,
    mean_of,
    mean_squared,
    root_of,
)
from polars_regerr.options import check_number


@metric(LOSS)
def mae(y_true: Columns, y_pred: Columns, **options: Unpack[MetricOptions]) -> pl.Expr:
    """Mean absolute error: mean |y − ŷ|.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.mae("p")).item()
    0.5
    """
    return aggregate("mae", mean_absolute, y_true, y_pred, options)


@metric(LOSS)
def mse(y_true: Columns, y_pred: Columns, **options: Unpack[MetricOptions]) -> pl.Expr:
    """Mean squared error: mean (y − ŷ)².

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.mse("p")).item()
    0.375
    """
    return aggregate("mse", mean_squared, y_true, y_pred, options)


@metric(LOSS)
def rmse(y_true: Columns, y_pred: Columns, **options: Unpack[MetricOptions]) -> pl.Expr:
    """Root mean squared error: √(mean (y − ŷ)²).

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.rmse("p")).item()
    0.6124
    """
    return aggregate("rmse", root_of(mean_squared), y_true, y_pred, options)


@metric(LOSS)
def medae(y_true: Columns, y_pred: Columns, **options: Unpack[MetricOptions]) -> pl.Expr:
    """Median absolute error: median |y − ŷ|.

    With weights, the first sorted error whose cumulative weight reaches half of the
    total, averaged with the next one on a tie.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.medae("p")).item()
    0.5
    """
    return aggregate("medae", lambda p: p.reduce.median(absolute(p)), y_true, y_pred, options)


@metric(LOSS)
def max_error(y_true: Columns, y_pred: Columns, **options: Unpack[MetricOptions]) -> pl.Expr:
    """Largest absolute error: max |y − ŷ|.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.max_error("p")).item()
    1.0
    """
    return aggregate("max_error", lambda p: p.reduce.max(absolute(p)), y_true, y_pred, options)


@metric(Traits(best="zero"))
def bias(y_true: Columns, y_pred: Columns, **options: Unpack[MetricOptions]) -> pl.Expr:
    """Mean error: mean (ŷ − y). A positive value means over-prediction.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.bias("p")).item()
    0.25
    """
    return aggregate("bias", mean_error, y_true, y_pred, options)


@metric(LOSS)
def huber(
    y_true: Columns, y_pred: Columns, *, delta: float = 1.0, **options: Unpack[MetricOptions]
) -> pl.Expr:
    """Huber loss: the mean of e²/2 where |e| ≤ δ, and of δ(|e| − δ/2) beyond.

    Parameters
    ----------
    delta
        The error δ at which the loss turns from quadratic to linear.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.huber("p")).item()
    0.1875
    """
    check_number("delta", delta, "a number above 0", lambda x: x > 0)

    def loss(pairs: Pairs) -> pl.Expr:
        size = absolute(pairs)
        inner = size.clip(upper_bound=float(delta))
        return inner * (size - inner * 0.5)

    return aggregate("huber", mean_of(loss), y_true, y_pred, options)
