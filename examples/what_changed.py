"""A fault planted on one carrier and airport for one day leads the drift of that day."""

from datetime import date
from pathlib import Path

import polars as pl

import polars_regerr as rg

DAY = date(2013, 11, 20)

flights = pl.read_parquet(Path(__file__).with_name("flights_sample.parquet"))
is_hit = (pl.col("carrier") == "UA") & (pl.col("origin") == "EWR") & (pl.col("ts").dt.date() == DAY)
flights = flights.with_columns(pl.col("actual") + 40 * is_hit)

by = ["carrier", "origin", ("carrier", "origin")]
changes = rg.drift(flights, "actual", "gbm", period="ts:day", by=by, at=DAY)
print(changes.select("carrier", "origin", "n", "value", "usual", "p_adjusted", "status").head())
print(*changes.notes, sep="\n")
