"""Scaled errors of many series, a backtest with several cutoffs, and the CRPS of samples."""

from functools import partial

import numpy as np
import polars as pl
import scoringrules
from utilsforecast import losses
from utilsforecast.evaluation import evaluate

import polars_regerr as rg
from benchmarks.harness import as_numbers, predictions, race, show

SERIES, HISTORY, HORIZON, SEASON = 100_000, 60, 12, 12


def ours(history, forecasts):
    options = {"order_by": "ds", "season": SEASON}
    scales = (
        history.lazy()
        .group_by("unique_id")
        .agg(rg.naive_mae("y", **options), rg.naive_mse("y", **options))
    )
    scaled = rg.mase("y", "p", scale="naive_mae"), rg.rmsse("y", "p", scale="naive_mse")
    return forecasts.lazy().join(scales, on="unique_id").group_by("unique_id").agg(scaled).collect()


def utilsforecast(history, forecasts):
    history = history.sort("unique_id", "ds")  # It requires a sorted history.
    mase, rmsse = (f(forecasts, ["p"], SEASON, history) for f in (losses.mase, losses.rmsse))
    return mase.join(rmsse, on="unique_id")


def backtest():
    """50,000 series of 96 months, each forecast 12 months ahead from 3 cutoffs by 4 models."""
    models, names = list("abcd"), ["mae", "rmse", "mase", "rmsse"]
    series, month = np.divmod(np.arange(50_000 * 96), 96)
    months = pl.date_range(pl.date(2015, 1, 1), pl.date(2022, 12, 1), "1mo", eager=True)
    rows = (
        predictions(len(series), models=models)
        .select(
            "y",
            *models,
            unique_id=pl.format("series {}", pl.Series(series)),
            ds=months.gather(month),
        )
        .sort("unique_id", "ds")
    )
    history = rows.drop(models)
    cv = pl.concat(
        rows.filter(pl.col("ds").is_between(months[i + 1], months[i + 12])).with_columns(
            cutoff=months[i]
        )
        for i in (59, 71, 83)
    )

    def with_report():
        scaled = rg.with_scales(cv, history, season=SEASON)
        made = rg.report(scaled, "y", models, metrics=names, per=("unique_id", "cutoff"))
        return made.table[names].to_numpy().T

    def with_evaluate():
        scaled = (partial(loss, seasonality=SEASON) for loss in (losses.mase, losses.rmsse))
        each = evaluate(cv, [losses.mae, losses.rmse, *scaled], models, train_df=history)
        return (
            each.group_by("metric", maintain_order=True)
            .agg(pl.col(models).mean())[models]
            .to_numpy()
        )

    contenders = {"ours": with_report, "utilsforecast": with_evaluate}
    show(
        "4 metrics of 4 models per series and cutoff",
        race(contenders, repeats=3, answer=as_numbers),
    )


def samples():
    rng = np.random.default_rng(0)
    y, draws = rng.normal(size=1_000_000), rng.normal(size=(1_000_000, 20))
    shapes = {
        "20 columns": pl.DataFrame(draws).with_columns(y=y),
        "an Array column": pl.DataFrame({"draws": draws, "y": y}),
        "a List column": pl.DataFrame({"draws": pl.Series(draws).arr.to_list(), "y": y}),
    }
    for shape, rows in shapes.items():
        score = rg.crps("y", rg.Forecast(samples=rows.drop("y").columns))
        contenders = {
            "ours": lambda rows=rows, score=score: rows.lazy().select(score).collect().item(),
            "scoringrules": lambda: scoringrules.crps_ensemble(y, draws, backend="numpy").mean(),
        }
        show(f"crps of 20 samples in {shape}, 1M rows", race(contenders, repeats=5, answer=float))


def run(_folder):
    backtest()
    samples()
    length = HISTORY + HORIZON
    series, period = np.divmod(np.arange(SERIES * length), length)
    rows = predictions(len(series)).select("y", "p", unique_id=series, ds=period)
    history, forecasts = (
        rows.filter(pl.col("ds") < HISTORY).drop("p"),
        rows.filter(pl.col("ds") >= HISTORY),
    )
    for order, past in {
        "shuffled": history.sample(fraction=1, shuffle=True, seed=0),
        "in order": history,
    }.items():
        contenders = {
            "ours": lambda past=past: ours(past, forecasts),
            "utilsforecast": lambda past=past: utilsforecast(past, forecasts),
        }
        show(f"MASE and RMSSE, history {order}", race(contenders, answer=as_numbers))
