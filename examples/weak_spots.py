"""Where gbm is bad, and where it loses to the linear model."""

from pathlib import Path

import polars as pl

import polars_regerr as rg

flights = pl.read_parquet(Path(__file__).with_name("flights_sample.parquet"))
features = ["carrier", "origin", "dest", "month", "hour", "distance"]

found = rg.find_segments(flights, "actual", "gbm", features=features, cluster="ts:day")
against = rg.find_segments(flights, "actual", "gbm", baseline="linear", cluster="ts:day")
with pl.Config(fmt_str_lengths=80, tbl_width_chars=160, float_precision=3):
    print(found, *found.notes, against, *against.notes, sep="\n")
    print(flights.filter(pl.sql_expr(found["segment"][0])).head())
