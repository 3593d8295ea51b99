"""All 17 of scikit-learn's regression metrics, on clean data."""

import numpy as np
import polars as pl
import pytest
from reference import close, weighted_or_not
from sklearn import metrics

import polars_regerr as rg

MULTI_OUTPUT = [
    (rg.mae, metrics.mean_absolute_error, {}),
    (rg.mse, metrics.mean_squared_error, {}),
    (rg.rmse, metrics.root_mean_squared_error, {}),
    (rg.msle, metrics.mean_squared_log_error, {}),
    (rg.rmsle, metrics.root_mean_squared_log_error, {}),
    (rg.mape, metrics.mean_absolute_percentage_error, {}),
    (rg.medae, metrics.median_absolute_error, {}),
    (rg.r2, metrics.r2_score, {}),
    (rg.explained_variance, metrics.explained_variance_score, {}),
    (rg.pinball, metrics.mean_pinball_loss, {"alpha": 0.9}),
    (rg.d2_pinball, metrics.d2_pinball_score, {"alpha": 0.3}),
    (rg.d2_absolute_error, metrics.d2_absolute_error_score, {}),
]
SINGLE_OUTPUT = [
    (rg.poisson_deviance, metrics.mean_poisson_deviance, {}),
    (rg.gamma_deviance, metrics.mean_gamma_deviance, {}),
    *((rg.tweedie_deviance, metrics.mean_tweedie_deviance, {"power": k}) for k in (-1, 0, 1.5, 3)),
    *((rg.d2_tweedie, metrics.d2_tweedie_score, {"power": k}) for k in (-1, 0, 1, 1.5, 2, 3)),
]

rng = np.random.default_rng(0)
Y = rng.gamma(3, [1, 5, 20], (500, 3))
P = Y * rng.lognormal(0, 0.3, Y.shape)
W = rng.uniform(0.1, 3, 500)
TRUE, PRED = ["y0", "y1", "y2"], ["p0", "p1", "p2"]
ROWS = pl.LazyFrame(np.column_stack([Y, P, W]), schema=[*TRUE, *PRED, "w"], orient="row")


@weighted_or_not
@pytest.mark.parametrize(("ours", "theirs", "options"), MULTI_OUTPUT)
def test_multi_output(ours, theirs, options, weight, engine):
    forms = ["raw_values", "uniform_average", [0.2, 0.5, 0.3]]
    for form in forms + ["variance_weighted"] * (ours in (rg.r2, rg.explained_variance)):
        metric = ours(TRUE, PRED, sample_weight=weight, multioutput=form, **options)
        expected = theirs(Y, P, sample_weight=W if weight else None, multioutput=form, **options)
        assert list(ROWS.select(metric).collect(engine=engine).row(0)) == close(
            np.ravel(expected).tolist()
        )


@weighted_or_not
@pytest.mark.parametrize(("ours", "theirs", "options"), SINGLE_OUTPUT)
def test_single_output(ours, theirs, options, weight, engine):
    found = ROWS.select(ours("y1", "p1", sample_weight=weight, **options)).collect(engine=engine)
    expected = theirs(Y[:, 1], P[:, 1], sample_weight=W if weight else None, **options)
    assert found.item() == close(expected)


def test_max_error(engine):
    found = ROWS.select(rg.max_error("y0", "p0")).collect(engine=engine).item()
    assert found == metrics.max_error(Y[:, 0], P[:, 0])
