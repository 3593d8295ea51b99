"""Tweedie deviances and their D² score."""

import sys
from typing import Unpack

import polars as pl

from polars_regerr.metrics.aggregates import Formula, MetricOptions, aggregate
from polars_regerr.metrics.catalogue import LOSS, SCORE, metric
from polars_regerr.metrics.columns import Columns
from polars_regerr.metrics.pairs import Domain, Pairs
from polars_regerr.metrics.rows import mean_of, mean_squared
from polars_regerr.metrics.scores import skill, variance_score
from polars_regerr.options import check_number
from polars_regerr.reductions.base import sharing_inputs

_SERIES_RANGE = 1e-3


@metric(LOSS)
def tweedie_deviance(
    y_true: Columns,
    y_pred: Columns,
    *,
    power: float = 0,
    strict: bool = True,
    **options: Unpack[MetricOptions],
) -> pl.Expr:
    """Mean Tweedie deviance.

    The mean of 2(max(y, 0)^(2−k) / ((1−k)(2−k)) − y ŷ^(1−k) / (1−k) + ŷ^(2−k) / (2−k)),
    or of its limit at k = 1 and k = 2.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, 5.0, 2.5, 7.0], "p": [2.5, 5.0, 4.0, 8.0]})
    >>> df.select(pl.col("y").regerr.tweedie_deviance("p", power=1.5)).item()
    0.1139
    """
    formula = _mean_deviance("tweedie_deviance", power, strict)
    return aggregate("tweedie_deviance", formula, y_true, y_pred, options)


@metric(LOSS)
def poisson_deviance(
    y_true: Columns, y_pred: Columns, *, strict: bool = True, **options: Unpack[MetricOptions]
) -> pl.Expr:
    """Mean Poisson deviance: mean 2(y ln(y/ŷ) − y + ŷ), for y ≥ 0 and ŷ > 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, 5.0, 2.5, 7.0], "p": [2.5, 5.0, 4.0, 8.0]})
    >>> df.select(pl.col("y").regerr.poisson_deviance("p")).item()
    0.2186
    """
    formula = _mean_deviance("poisson_deviance", 1, strict)
    return aggregate("poisson_deviance", formula, y_true, y_pred, options)


@metric(LOSS)
def gamma_deviance(
    y_true: Columns, y_pred: Columns, *, strict: bool = True, **options: Unpack[MetricOptions]
) -> pl.Expr:
    """Mean Gamma deviance: mean 2(ln(ŷ/y) + y/ŷ − 1), for y > 0 and ŷ > 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, 5.0, 2.5, 7.0], "p": [2.5, 5.0, 4.0, 8.0]})
    >>> df.select(pl.col("y").regerr.gamma_deviance("p")).item()
    0.0606
    """
    formula = _mean_deviance("gamma_deviance", 2, strict)
    return aggregate("gamma_deviance", formula, y_true, y_pred, options)


@metric(SCORE)
def d2_tweedie(
    y_true: Columns,
    y_pred: Columns,
    *,
    power: float = 0,
    strict: bool = True,
    force_finite: bool = True,
    **options: Unpack[MetricOptions],
) -> pl.Expr:
    """D² of the Tweedie deviance: 1 − deviance(y, ŷ) / deviance(y, mean y).

    Examples
    --------
    >>> df = pl.DataFrame({"y": [3.0, 5.0, 2.5, 7.0], "p": [2.5, 5.0, 4.0, 8.0]})
    >>> df.select(pl.col("y").regerr.d2_tweedie("p", power=1)).item()
    0.6935
    """
    loss, power = _mean_deviance("d2_tweedie", power, strict), _read_power(power)
    domain = Domain("d2_tweedie", "a mean of y_true above 0 for a negative power", strict=strict)

    def against_mean(true: pl.Expr, mean: pl.Expr) -> pl.Expr:
        deviance = _unit_deviance(true, mean, true - mean, power)
        deviance = pl.when(true == mean).then(0.0).otherwise(deviance)
        return domain.apply(deviance, outside=mean <= 0) if power < 0 else deviance

    def baseline(pairs: Pairs) -> pl.Expr:
        return sharing_inputs(against_mean, pairs.true, pairs.reduce.best_constant(pairs.true))

    if power == 0:
        formula = variance_score(loss, force_finite)
    else:
        formula = skill(loss, mean_of(baseline), force_finite)
    return aggregate("d2_tweedie", formula, y_true, y_pred, options)


def _read_power(power: float) -> float:
    check_number("power", power, "at most 0 or at least 1", lambda k: not 0 < round(k, 9) < 1)
    # A grid of powers misses 1 and 2 by rounding, and the general formula is 0/0 there.
    return round(float(power), 9)


def _mean_deviance(name: str, power: float, strict: bool) -> Formula:
    power = _read_power(power)
    needs = "y_true > 0 and " if power >= 2 else "y_true >= 0 and " if power >= 1 else ""
    domain = Domain(name, f"{needs}y_pred > 0", strict=strict)
    if power == 0:
        return mean_squared

    def loss(pairs: Pairs) -> pl.Expr:
        outside = pairs.pred <= 0
        if power >= 1:
            outside |= pairs.true <= 0 if power >= 2 else pairs.true < 0
        deviance = _unit_deviance(pairs.true, pairs.pred, pairs.error, power)
        return domain.apply(deviance, outside=outside)

    return mean_of(loss)


def _unit_deviance(true: pl.Expr, pred: pl.Expr, error: pl.Expr, k: float) -> pl.Expr:
    """ŷ^(2−k) times a function of u = y/ŷ − 1."""
    u, ratio = error / pred, true / pred
    if k == 1:
        # The floor makes 0 · ln 0 come out as 0.
        closed_form = (ratio * ratio.clip(lower_bound=sys.float_info.min).log() - u) * 2.0
    elif k == 2:
        closed_form = (u - ratio.log()) * 2.0
    else:
        powered = ratio.clip(lower_bound=0.0).pow(2.0 - k)
        closed_form = (powered - (u * (2 - k) + 1.0)) * (2 / ((1 - k) * (2 - k)))
    # The closed form cancels as y nears ŷ, where its Taylor series is exact enough.
    series = u.pow(2) * (u * (u * (k * (k + 1) / 12) - k / 3) + 1.0)
    shape = pl.when(u.abs() < _SERIES_RANGE).then(series).otherwise(closed_form)
    return shape if k == 2 else shape * (pred if k == 1 else pred.pow(2.0 - k))
