"""Each model's error over the last 14 days, through the year. Needs the html extra."""

from pathlib import Path

import altair as alt
import polars as pl

import polars_regerr as rg

MODELS = ["baseline", "linear", "gbm"]

fortnight = rg.Rolling("14d", by="ts", min_samples=500)
daily = (
    pl.scan_parquet(Path(__file__).with_name("flights_sample.parquet"))
    .select("ts", rg.mae("actual", MODELS, window=fortnight))
    .group_by(day=pl.col("ts").dt.date())
    .agg(pl.col("^.*_mae$").last())
    .sort("day")
    .collect()
)
lines = daily.unpivot(index="day", variable_name="model", value_name="minutes")
chart = alt.Chart(lines, title="MAE over the last 14 days", width=600).mark_line()
chart.encode(x="day", y="minutes", color="model").save("drift.png")
print(daily.tail(), "Wrote drift.png", sep="\n")
