"""User code that .ci/run gives to mypy and pyright. Each `ignore` must be a real error."""

# pyright: reportUnnecessaryTypeIgnoreComment=true

from functools import partial
from typing import assert_type

import polars as pl

import polars_regerr as rg

y = pl.col("y")
assert_type(rg.mae("y", ["a", "b"], sample_weight="w", window=rg.Rolling("7d", by="ts")), pl.Expr)
assert_type(y.pipe(rg.r2, "a", multioutput=[0.3, 0.7]), pl.Expr)
assert_type(rg.RegerrNamespace(y).pinball("a", alpha=0.9), pl.Expr)

rows, p90 = rg.scan("rows.parquet"), partial(rg.pinball, alpha=0.9)
report = rg.report(rows, "y", ["a", "b"], by=["g", ("g", y)], metrics={"mae": rg.mae, "p90": p90})
assert_type(report.worst(3), pl.DataFrame)
assert_type(rg.merge([rg.summarize("rows.parquet", "y", "a")]).report(), rg.Report)
assert_type(rg.compare("rows.parquet", "y", "a", baseline="b"), rg.Result)
board: pl.DataFrame = rg.leaderboard("rows.parquet", "y", ["a", "b"])

rg.mae("y", "a", weights="w")  # type: ignore[call-arg]
rg.mape("y", "a", zeros="drop")  # type: ignore[arg-type]
rg.RegerrNamespace(y).huber("a", delta="1")  # type: ignore[arg-type]
