"""From a backtest's frames to a verdict: per series against pooled, by horizon, by level."""

import numpy as np
import polars as pl

import polars_regerr as rg

SERIES, PERIODS, HORIZON = 500, 60, 6
MODELS, UNIT = ["good_on_large", "good_on_small"], ("unique_id", "cutoff")

# Simulated sales: a tenth of the series are a hundred times as large as the rest.
rng = np.random.default_rng(0)
series, period = np.divmod(np.arange(SERIES * PERIODS), PERIODS)
sales = np.where(series % 10 == 0, 1000, 10) * rng.lognormal(0, 0.2, len(series))
history = pl.DataFrame({"unique_id": series, "store": series // 25, "ds": period, "y": sales})

# Two cutoffs, in the columns that statsforecast's cross_validation gives.
cv = history.filter(pl.col("ds") >= PERIODS - 2 * HORIZON)
cv = cv.with_columns(cutoff=pl.col("ds") // HORIZON * HORIZON - 1)
is_large, steps = (cv["unique_id"] % 10 == 0).to_numpy(), (cv["ds"] - cv["cutoff"]).to_numpy()
for model, is_good in zip(MODELS, (is_large, ~is_large), strict=True):
    spread = np.where(is_good, 0.05, 0.12) * np.sqrt(steps)
    point = cv["y"].to_numpy() * rng.lognormal(0, spread)
    bands = {
        f"{model}-{end}-80": point * np.exp(z * spread) for end, z in (("lo", -1.28), ("hi", 1.28))
    }
    cv = cv.with_columns(**{model: point}, **bands)

scaled = rg.with_scales(cv, history)
shown = ["y_pred", "rank", "value", "tied_with_best"]
print("Pooled, the large series decide:", rg.leaderboard(scaled, "y", MODELS, metric="wape")[shown])

# A series' errors may persist from one cutoff to the next, so cluster by series.
board = rg.leaderboard(scaled, "y", MODELS, metric="mase", per=UNIT, cluster="unique_id")
print("Per series, each has an equal say:", board[[*shown, "win_rate"]])

print(rg.report(scaled, "y", MODELS, metrics=["mase", "wql", "coverage"], per=UNIT, by="horizon"))
print(
    rg.report(cv, "y", MODELS, sum_to=["store", "cutoff", "ds"], metrics=["wape", "relative_bias"])
)

# M5's WRMSSE at the level of stores, each weighted by its sales before the forecasts.
store_history = history.group_by("store", "ds").agg(pl.col("y").sum())
recent = store_history.filter(pl.col("ds").is_between(20, 47)).group_by("store").agg(w=pl.sum("y"))
stores = (
    cv.group_by("store", "cutoff", "ds").agg(pl.col("y", *MODELS).sum()).join(recent, on="store")
)
stores = rg.with_scales(stores, store_history, id="store")
print(
    rg.report(
        stores, "y", MODELS, metrics={"wrmsse": "rmsse"}, per=("store", "cutoff"), sample_weight="w"
    )
)
