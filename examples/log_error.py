"""Absolute error is symmetric; log error punishes under-prediction more. Needs the html extra."""

import altair as alt
import numpy as np
import polars as pl

import polars_regerr as rg

errors = pl.DataFrame({"y": 10.0, "prediction": np.linspace(5, 15, 101)}).select(
    "prediction",
    absolute_error=rg.absolute_error("y", "prediction"),
    absolute_log_error=rg.log_error("y", "prediction").abs(),
)
line = alt.Chart(errors).mark_line().encode(x="prediction")
chart = line.encode(y="absolute_error") | line.encode(y="absolute_log_error")
chart.properties(title="Errors for y = 10").save("log_error.png")
print(errors.gather_every(25), "Wrote log_error.png", sep="\n")
