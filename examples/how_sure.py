"""Flights of one day share their weather, so they are less evidence than their number says."""

from pathlib import Path

import polars as pl

import polars_regerr as rg

flights = Path(__file__).with_name("flights_sample.parquet")


models = ["linear", "gbm"]
print(
    rg.report(flights, "actual", models, by="origin", metrics="mae", ci=0.95, cluster="ts:day"),
    "\n",
)

tests = [
    rg.compare(flights, "actual", "linear", baseline="gbm", cluster=c) for c in (None, "ts:day")
]
print(pl.concat(tests).select("assumption", "difference", "low", "high", "p_value"))
