"""MASE and RMSSE of 100,000 series, from 60 periods of history and 12 of forecast."""

import numpy as np
import polars as pl
from utilsforecast import losses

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


def run(_folder):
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
