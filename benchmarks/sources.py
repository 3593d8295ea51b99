"""Each analysis from each kind of source, and quantile scores through each interface."""

import subprocess
import sys
from functools import partial

import numpy as np
import polars as pl

import polars_regerr as rg
from benchmarks.harness import KEYS, predictions, race, show
from benchmarks.sweep import WINDOWS, query

# name: (the function, its options beyond y, the models and the source)
ANALYSES = {
    "report": ("report", {"by": "region"}),
    "report, `per`": ("report", {"by": "region", "per": "series"}),
    "report, `sum_to`": ("report", {"sum_to": "series"}),
    "leaderboard": ("leaderboard", {"by": "region", "cluster": "day"}),
    "compare": ("compare", {"by": "region", "baseline": "p2"}),
    "drift": ("drift", {"by": "region", "period": "day"}),
    "find_segments": ("find_segments", {}),
}
LEVELS = {0.1: "p", 0.5: "p2", 0.9: "p3"}


def as_command(function, path, options, models):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    words = [function.removesuffix("_segments"), path, "--true", "y", "--pred", *models, *flags]
    return subprocess.check_output([sys.executable, "-m", "polars_regerr", *words])


def analyses(size, folder):
    rows = predictions(size, models=["p", "p2"], keys=KEYS | {"day": 60, "series": size // 50})
    rows = rows.with_columns(pl.col(pl.Float64).round(3), region=pl.format("region {}", "region"))
    parquet, csv = str(folder / "rows.parquet"), str(folder / "rows.csv")
    rows.write_parquet(parquet)
    rows.write_csv(csv)
    sources = {"ours": parquet, "Polars": rows, "pandas": rows.to_pandas(), "CSV": csv}
    for name, (function, options) in ANALYSES.items():
        models = ["p", "p2"] if function == "leaderboard" else ["p"]
        runs = {
            kind: partial(getattr(rg, function), source, "y", models, **options)
            for kind, source in sources.items()
        }
        runs["the command"] = partial(as_command, function, parquet, options, models)
        show(f"{name}, {size:,} Parquet rows", race(runs, repeats=3))


def quantile_scores(size):
    rows = predictions(size, size // 1000, models=LEVELS.values()).with_columns(t=pl.row_index())
    gaps = {level: pl.col("y") - pl.col(name) for level, name in LEVELS.items()}
    loss = sum(pl.max_horizontal(a * gap, (a - 1) * gap) for a, gap in gaps.items()) * (2 / 3)
    for interface in ("eager", "lazy", "over", "rolling", "cumulative"):
        window, slide = WINDOWS.get(interface, (None, lambda _, value: value.mean()))
        scores = {
            "ours": rg.wql("y", rg.Forecast(quantiles=LEVELS), window=window),
            "bare": slide("mean", loss) / slide("mean", pl.col("y").abs()),
        }
        runs = {name: partial(query, interface, rows, [score]) for name, score in scores.items()}
        times = race(runs, repeats=3, answer=lambda result: np.sort(result.to_numpy(), axis=None))
        show(f"wql of 3 quantiles, {interface}, {size:,} rows", times)


def run(folder):
    for size in (10_000, 3_000_000):
        analyses(size, folder)
        quantile_scores(size)
