"""Aggregates of errors relative to the size of the target."""

import sys
from typing import Literal, Unpack

import polars as pl

from polars_regerr.metrics.aggregates import Formula, MetricOptions, aggregate
from polars_regerr.metrics.catalogue import LOSS, Traits, metric
from polars_regerr.metrics.columns import Columns
from polars_regerr.metrics.pairs import Pairs
from polars_regerr.metrics.rows import absolute_log, mean_absolute, mean_error, root_of
from polars_regerr.options import check_choice, check_number

ALL_ZERO = "every actual value is 0"


@metric(LOSS)
def mape(
    y_true: Columns,
    y_pred: Columns,
    *,
    zeros: Literal["epsilon", "skip"] = "epsilon",
    epsilon: float = sys.float_info.epsilon,
    **options: Unpack[MetricOptions],
) -> pl.Expr:
    """Mean absolute percentage error, as a fraction: mean |y − ŷ| / max(ε, |y|).

    Parameters
    ----------
    zeros
        Where y = 0, ``"epsilon"`` divides by ε as scikit-learn does, which makes the
        result huge; ``"skip"`` leaves the row out.
    epsilon
        The smallest divisor, ε.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.mape("p")).item()
    0.3274
    """
    check_choice("zeros", zeros, ("epsilon", "skip"))
    check_number("epsilon", epsilon, "a number above 0", lambda x: x > 0)

    def formula(pairs: Pairs) -> pl.Expr:
        if zeros == "skip":
            pairs = pairs.where(pairs.true != 0)
        # `when`, unlike `clip`, keeps the fast path of an eager group_by.
        true = pairs.every_true
        divisor = pl.when((true < epsilon) & (true > -epsilon)).then(epsilon).otherwise(true)
        return pairs.reduce.mean_ratio(pairs.error, divisor, pairs.is_wrong)

    return aggregate("mape", formula, y_true, y_pred, options)


@metric(LOSS._replace(highest=2.0))
def smape(y_true: Columns, y_pred: Columns, **options: Unpack[MetricOptions]) -> pl.Expr:
    """Symmetric MAPE, from 0 to 2: mean 2|y − ŷ| / (|y| + |ŷ|). A 0/0 row counts as 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.smape("p")).item()
    0.5788
    """

    def formula(pairs: Pairs) -> pl.Expr:
        size = pairs.true.abs() + pairs.pred.abs()
        return pairs.reduce.mean_absolute(
            pl.when(size == 0).then(0.0).otherwise(pairs.error * 2.0 / size)
        )

    return aggregate("smape", formula, y_true, y_pred, options)


@metric(LOSS._replace(null_when=ALL_ZERO))
def wape(y_true: Columns, y_pred: Columns, **options: Unpack[MetricOptions]) -> pl.Expr:
    """Weighted absolute percentage error: Σ|y − ŷ| / Σ|y|, and null where Σ|y| = 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.wape("p")).item()
    0.16
    """
    return aggregate("wape", lambda p: over_mean_size(p, mean_absolute(p)), y_true, y_pred, options)


@metric(Traits(best="zero", null_when=ALL_ZERO))
def relative_bias(y_true: Columns, y_pred: Columns, **options: Unpack[MetricOptions]) -> pl.Expr:
    """Bias as a share of the actual values: Σ(ŷ − y) / Σ|y|, and null where Σ|y| = 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.relative_bias("p")).item()
    0.08
    """
    return aggregate(
        "relative_bias", lambda p: over_mean_size(p, mean_error(p)), y_true, y_pred, options
    )


@metric(LOSS)
def msle(
    y_true: Columns, y_pred: Columns, *, strict: bool = True, **options: Unpack[MetricOptions]
) -> pl.Expr:
    """Mean squared log error: mean (ln(1 + y) − ln(1 + ŷ))², for values above −1.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, 5.0, 2.5, 7.0], "p": [2.5, 5.0, 4.0, 8.0]})
    >>> df.select(pl.col("y").regerr.msle("p")).item()
    0.0397
    """
    return aggregate("msle", _msle("msle", strict), y_true, y_pred, options)


@metric(LOSS)
def rmsle(
    y_true: Columns, y_pred: Columns, *, strict: bool = True, **options: Unpack[MetricOptions]
) -> pl.Expr:
    """Root mean squared log error: √(mean (ln(1 + y) − ln(1 + ŷ))²), for values above −1.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, 5.0, 2.5, 7.0], "p": [2.5, 5.0, 4.0, 8.0]})
    >>> df.select(pl.col("y").regerr.rmsle("p")).item()
    0.1993
    """
    return aggregate("rmsle", root_of(_msle("rmsle", strict)), y_true, y_pred, options)


def _msle(name: str, strict: bool) -> Formula:
    size = absolute_log(name, strict=strict)
    return lambda pairs: pairs.reduce.mean_square(size(pairs))


def over_mean_size(pairs: Pairs, value: pl.Expr) -> pl.Expr:
    """`value` / mean |y|, and null where that is 0."""
    # `replace`, unlike `when`, spares an eager query a second evaluation.
    return value / pairs.reduce.mean_absolute(pairs.true).replace(0.0, None)
