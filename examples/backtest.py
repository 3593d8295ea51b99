"""Pooled errors follow the largest series; per-series averages give each an equal say."""

import numpy as np
import polars as pl

import polars_regerr as rg

SERIES, PERIODS, HORIZON = 500, 60, 12
MODELS = ["good_on_large", "good_on_small"]

# Simulated sales: a tenth of the series are a hundred times as large as the rest.
rng = np.random.default_rng(0)
series, period = np.divmod(np.arange(SERIES * PERIODS), PERIODS)
is_large = series % 10 == 0
sales = np.where(is_large, 1000, 10) * rng.lognormal(0, 0.2, len(series))
rows = pl.LazyFrame(
    {
        "series": series,
        "period": period,
        "sales": sales,
        "good_on_large": sales * rng.normal(1, np.where(is_large, 0.1, 0.25)),
        "good_on_small": sales * rng.normal(1, np.where(is_large, 0.25, 0.1)),
    }
)

is_history = pl.col("period") < PERIODS - HORIZON
scales = rows.filter(is_history).group_by("series").agg(rg.naive_mae("sales", order_by="period"))
holdout = rows.filter(~is_history).join(scales, on="series")

metrics = [rg.wape("sales", MODELS), rg.mase("sales", MODELS, scale="naive_mae")]
print("Pooled over all rows", holdout.select(metrics).collect(), sep="\n")
per_series = holdout.group_by("series").agg(metrics)
print("Averaged over series", per_series.drop("series").mean().collect(), sep="\n")
print("WAPE changes its winner; MASE, scaled per series, does not.")
