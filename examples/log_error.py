"""Absolute error is symmetric; log error punishes under-prediction more."""

import numpy as np
import polars as pl

import polars_regerr as rg

errors = pl.DataFrame({"y": 10.0, "prediction": np.linspace(5, 15, 11)}).select(
    "prediction",
    absolute_error=rg.absolute_error("y", "prediction"),
    absolute_log_error=rg.log_error("y", "prediction").abs(),
)
print(errors)
