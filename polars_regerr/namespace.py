"""The `.regerr` namespace of Polars expressions."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate

import polars as pl

from polars_regerr.metrics import (
    deviances,
    errors,
    probabilistic,
    quantiles,
    relative,
    rows,
    scaled,
    scores,
)
from polars_regerr.metrics.columns import Columns


def _method[**P](
    function: Callable[Concatenate[Columns, P], pl.Expr],
) -> Callable[Concatenate[RegerrNamespace, P], pl.Expr]:
    """The function as a method whose expression is `y_true`, with its docs and signature."""

    @wraps(function)
    def method(self: RegerrNamespace, /, *args: P.args, **kwargs: P.kwargs) -> pl.Expr:
        return function(self._y_true, *args, **kwargs)

    return method


@pl.api.register_expr_namespace("regerr")
class RegerrNamespace:
    """Regression errors of the expression's true values: ``pl.col("y").regerr.mae("pred")``."""

    def __init__(self, y_true: pl.Expr) -> None:
        self._y_true = y_true

    absolute_error = _method(rows.absolute_error)
    log_error = _method(rows.log_error)
    relative_error = _method(rows.relative_error)
    squared_error = _method(rows.squared_error)

    bias = _method(errors.bias)
    huber = _method(errors.huber)
    mae = _method(errors.mae)
    max_error = _method(errors.max_error)
    medae = _method(errors.medae)
    mse = _method(errors.mse)
    rmse = _method(errors.rmse)

    mape = _method(relative.mape)
    msle = _method(relative.msle)
    relative_bias = _method(relative.relative_bias)
    rmsle = _method(relative.rmsle)
    smape = _method(relative.smape)
    wape = _method(relative.wape)

    adjusted_r2 = _method(scores.adjusted_r2)
    explained_variance = _method(scores.explained_variance)
    r2 = _method(scores.r2)

    coverage = _method(quantiles.coverage)
    d2_absolute_error = _method(quantiles.d2_absolute_error)
    d2_pinball = _method(quantiles.d2_pinball)
    interval_score = _method(quantiles.interval_score)
    pinball = _method(quantiles.pinball)

    crps = _method(probabilistic.crps)
    wql = _method(probabilistic.wql)

    d2_tweedie = _method(deviances.d2_tweedie)
    gamma_deviance = _method(deviances.gamma_deviance)
    poisson_deviance = _method(deviances.poisson_deviance)
    tweedie_deviance = _method(deviances.tweedie_deviance)

    mase = _method(scaled.mase)
    naive_mae = _method(scaled.naive_mae)
    naive_mse = _method(scaled.naive_mse)
    rmsse = _method(scaled.rmsse)
