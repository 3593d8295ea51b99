"""Seeded trials with a known truth. The tests run a few of them, and the benchmarks many."""

from math import exp, pi, sqrt
from statistics import NormalDist

import numpy as np
import polars as pl

import polars_regerr as rg

METRICS = ["mae", "rmse", "bias", "r2"]
SHIFT, Y_VARIANCE = 0.3, 4.0

X = [pl.col(f"x{i}") for i in range(4)]
# Each covers 3% of the rows.
PLANTS = {
    "two numbers": (X[0] > 0.94) & (X[1] < 1.86),
    "a number and a label": (X[2] > 0.524) & (pl.col("c0") == "v3"),
    "a band and a label": X[3].is_between(-0.2, 0.58) & (pl.col("c1") == "v7"),
}
ONE_FEATURE = X[0] > 1.282


def features(rng, rows=20_000, count=30):
    """Normal and skewed numbers, labels, and an identifier."""
    numbers = {f"x{i}": rng.normal(size=rows) for i in range(count - count // 3)}
    numbers["x1"] = np.exp(numbers["x1"] + 1.56)
    labels = pl.Series([f"v{i}" for i in range(10)])
    frame = numbers | {f"c{i}": labels.gather(rng.integers(0, 10, rows)) for i in range(count // 3)}
    return pl.DataFrame(frame).with_columns(y=0.0, id=pl.row_index())


def planted(seed, *conditions, rows=20_000, count=30):
    """Rows whose errors are doubled wherever one of the conditions holds."""
    rng = np.random.default_rng(seed)
    error = pl.Series(rng.normal(size=rows))
    return features(rng, rows, count).with_columns(
        p=error * (1 + pl.any_horizontal(False, *conditions))
    )


def overlap(rows, segment, condition):
    """The Jaccard index of a found segment and a planted one."""
    found = pl.sql_expr(segment)
    return rows.select((found & condition).sum() / (found | condition).sum()).item()


def recovery(condition, seeds):
    """The shares of trials in which it comes first, and in which a later row restates it."""
    first = restated = 0
    for seed in seeds:
        rows = planted(seed, condition)
        found = rg.find_segments(rows, "y", "p", seed=seed)["segment"]
        first += len(found) > 0 and overlap(rows, found[0], condition) >= 0.8
        inside = (
            rows.filter(pl.sql_expr(text)).select(condition.mean()).item() for text in found[1:]
        )
        restated += any(share > 0.5 for share in inside)
    return first / len(seeds), restated / len(seeds)


def both_found(seeds):
    conditions, hits = list(PLANTS.values())[:2], 0
    for seed in seeds:
        rows = planted(seed, *conditions)
        found = rg.find_segments(rows, "y", "p", seed=seed)["segment"]
        hits += all(any(overlap(rows, text, c) >= 0.7 for text in found) for c in conditions)
    return hits / len(seeds)


def one_condition(seeds):
    found = (rg.find_segments(planted(s, ONE_FEATURE), "y", "p", seed=s)["segment"] for s in seeds)
    return np.mean([each[0].startswith('"x0" >=') and " AND " not in each[0] for each in found])


def false_segments(noise, seeds, rows=20_000):
    """The share of trials on noise in which anything is returned."""
    hits = 0
    for seed in seeds:
        rng, options = np.random.default_rng(seed), {}
        frame, error = features(rng, rows), rng.normal(size=rows)
        if noise == "heavy-tailed":
            error = rng.standard_t(1.5, rows)
        elif noise == "clustered":
            day = rng.integers(0, 200, rows)
            error *= rng.lognormal(0, 0.5, 200)[day]
            frame = frame.with_columns(day=day, weather=rng.normal(size=200)[day])
            options = {"cluster": "day"}
        hits += not rg.find_segments(
            frame.with_columns(p=error), "y", "p", seed=seed, **options
        ).is_empty()
    return hits / len(seeds)


def false_drift(seeds):
    """The share of unchanged days that raise any alarm. Days and carriers share shocks."""
    hits = 0
    for seed in seeds:
        rng, count = np.random.default_rng(seed), 29_000
        day, origin = rng.integers(0, 29, count), rng.integers(0, 3, count)
        carrier = np.minimum(rng.geometric(0.25, count), 16) - 1
        shock = rng.lognormal(0, 0.25, 29)[day] * rng.lognormal(0, 0.1, (29, 16))[day, carrier]
        rows = {
            "day": day,
            "carrier": carrier,
            "origin": origin,
            "y": rng.laplace(size=count) * shock,
        }
        by = ["carrier", "origin", ("carrier", "origin")]
        table = rg.drift(pl.DataFrame(rows).with_columns(p=0), "y", "p", period="day", by=by)
        hits += (table["p_adjusted"] < 0.05).any()
    return hits / len(seeds)


def falsely_behind(trials, models=8, rows=200):
    """The share of trials in which one of some equally good models is declared behind."""
    rng, count = np.random.default_rng(0), trials * rows
    shared = rng.normal(size=count)
    frame = pl.DataFrame({f"m{i}": shared + rng.normal(size=count) for i in range(models)})
    frame = frame.with_columns(y=0, trial=pl.row_index() // rows)
    table = rg.leaderboard(frame, "y", pl.selectors.starts_with("m"), by="trial").drop_nulls(
        "trial"
    )
    return table.filter(~pl.col("tied_with_best"))["trial"].n_unique() / trials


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
