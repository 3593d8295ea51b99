"""Scores against the variance of the target."""

import sys
from typing import Unpack

import polars as pl

from polars_regerr.metrics.aggregates import Formula, MetricOptions, aggregate
from polars_regerr.metrics.catalogue import SCORE, metric
from polars_regerr.metrics.columns import Columns
from polars_regerr.metrics.pairs import Pairs
from polars_regerr.metrics.rows import mean_squared
from polars_regerr.options import check_flag, check_whole_number
from polars_regerr.reductions.base import only_where


@metric(SCORE)
def r2(
    y_true: Columns, y_pred: Columns, *, force_finite: bool = True, **options: Unpack[MetricOptions]
) -> pl.Expr:
    """Coefficient of determination: 1 − mean (y − ŷ)² / Var(y).

    It is null below two rows. ``multioutput="variance_weighted"`` weights each output
    by its Var(y).

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.r2("p")).item()
    0.9486
    """
    formula = variance_score(mean_squared, force_finite)
    return aggregate("r2", formula, y_true, y_pred, options)


@metric(SCORE)
def explained_variance(
    y_true: Columns, y_pred: Columns, *, force_finite: bool = True, **options: Unpack[MetricOptions]
) -> pl.Expr:
    """Explained variance: 1 − Var(y − ŷ) / Var(y), which is R² with any bias forgiven.

    It is null below two rows. ``multioutput="variance_weighted"`` weights each output
    by its Var(y).

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.explained_variance("p")).item()
    0.9572
    """
    formula = variance_score(lambda p: p.reduce.variance(p.error), force_finite)
    return aggregate("explained_variance", formula, y_true, y_pred, options)


@metric(SCORE)
def adjusted_r2(
    y_true: Columns,
    y_pred: Columns,
    *,
    n_features: int,
    force_finite: bool = True,
    **options: Unpack[MetricOptions],
) -> pl.Expr:
    """R² adjusted for model size: 1 − (1 − R²)(n − 1) / (n − k − 1).

    n counts complete rows, whatever their weights. The result is null unless n > k + 1.

    Parameters
    ----------
    n_features
        The number of predictors k, without the intercept.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, -0.5, 2.0, 7.0], "p": [2.5, 0.0, 2.0, 8.0]})
    >>> df.select(pl.col("y").regerr.adjusted_r2("p", n_features=1)).item()
    0.9229
    """
    check_whole_number("n_features", n_features, least=0)
    plain = variance_score(mean_squared, force_finite)

    def formula(pairs: Pairs) -> pl.Expr:
        n = pairs.reduce.count().cast(pl.Float64)
        spare = n - (int(n_features) + 1)
        return pl.when(spare > 0).then(1.0 - (1.0 - plain(pairs)) * (n - 1) / spare)

    return aggregate("adjusted_r2", formula, y_true, y_pred, options)


def variance_score(loss: Formula, force_finite: bool) -> Formula:
    return skill(loss, lambda pairs: pairs.reduce.variance(pairs.true), force_finite)


def skill(loss: Formula, baseline: Formula, force_finite: bool) -> Formula:
    """1 − loss / baseline; null below two rows."""
    check_flag("force_finite", force_finite)

    def formula(pairs: Pairs) -> pl.Expr:
        if force_finite:
            # Only a baseline of 0 turns negative here, which makes the ratio 0 for no
            # loss and 1 for any other. Unlike a `when`, this evaluates each side once.
            ratio = (loss(pairs) / (baseline(pairs) - sys.float_info.min)).clip(-1.0).abs()
        else:
            ratio = loss(pairs) / baseline(pairs)
        return only_where(pairs.reduce.count() >= 2, 1.0 - ratio)

    return formula
