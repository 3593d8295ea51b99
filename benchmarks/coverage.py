"""How often 95% intervals hold the truth, and p < 0.05 comes up by chance.

Run ``python -m benchmarks.coverage``. Each trial is one segment of a report.
"""

from math import exp, pi, sqrt
from statistics import NormalDist

import numpy as np
import polars as pl

import polars_regerr as rg

METRICS = ["mae", "rmse", "bias", "r2"]
SHIFT, Y_VARIANCE = 0.3, 4.0

# name: (clusters, rows in each, skewed errors)
DESIGNS = {
    "500 rows": (500, 1, False),
    "60 clusters of 20 rows": (60, 20, False),
    "30 rows": (30, 1, False),
    "500 rows, log-normal errors": (500, 1, True),
    "30 rows, log-normal errors": (30, 1, True),
}


def truth(skewed):
    if skewed:
        mae, mse, bias = exp(0.5), exp(2), exp(0.5)
    else:
        mae = sqrt(2 / pi) * exp(-(SHIFT**2) / 2) + SHIFT * (2 * NormalDist().cdf(SHIFT) - 1)
        mse, bias = 1 + SHIFT**2, SHIFT
    return {"mae": mae, "rmse": sqrt(mse), "bias": bias, "r2": 1 - mse / Y_VARIANCE}


def simulate(clusters, size, skewed, trials, seed=0):
    """Each metric's coverage, and the share of false alarms between two equal models."""
    rng = np.random.default_rng(seed)

    def normal():
        # Half of the variance is shared within a cluster.
        shared = rng.normal(size=(trials, clusters, 1))
        return ((shared + rng.normal(size=(trials, clusters, size))) / sqrt(2)).ravel()

    y = normal() * sqrt(Y_VARIANCE)
    p, q = (y + (np.exp(normal()) if skewed else normal() + SHIFT) for _ in range(2))
    unit = np.arange(len(y)) // size
    rows = pl.DataFrame(
        {"trial": unit // clusters, "unit": unit % clusters, "y": y, "p": p, "q": q}
    )
    options = {"by": "trial", "ci": 0.95, "cluster": "unit" if size > 1 else None}
    table = rg.report(rows, "y", "p", metrics=METRICS, **options).table[1:]
    covered = {
        name: ((table[f"{name}_low"] <= true) & (true <= table[f"{name}_high"])).sum() / trials
        for name, true in truth(skewed).items()
    }
    tests = (rg.compare(rows, "y", "p", baseline="q", metric=m, **options)[1:] for m in METRICS)
    return covered, max((test["p_value"] < 0.05).sum() / trials for test in tests)


if __name__ == "__main__":
    print("| design | MAE | RMSE | bias | R² | false alarms |\n|---|---|---|---|---|---|")
    for design, shape in DESIGNS.items():
        covered, alarms = simulate(*shape, trials=10_000)
        print(f"| {design} | " + " | ".join(f"{x:.1%}" for x in [*covered.values(), alarms]) + " |")
