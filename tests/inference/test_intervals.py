"""Intervals and comparisons against SciPy, statsmodels and a known truth."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from reference import BEST_CONSTANT, CALLS, FLIGHTS, close, random_rows, weighted_or_not
from scipy import stats
from simulations import simulate

import polars_regerr as rg

ROWS = random_rows(0, 800).with_columns(day=pl.col("t") // 10, w=pl.col("w") + 1)


def ends(table, name):
    return table.select(f"{name}_low", f"{name}_high").rows()


@pytest.mark.parametrize(
    ("shape", "least", "most"), [((500, 1), 0.93, 0.97), ((60, 20), 0.9, 0.97)]
)
def test_coverage_and_false_alarms(shape, least, most):
    covered, alarms = simulate(*shape, skewed=False, trials=1500)
    assert all(least <= share <= most for share in covered.values()), covered
    assert 0.03 <= alarms <= 0.07


@weighted_or_not
def test_every_metric_agrees_with_the_bootstrap_or_has_no_interval(weight):
    rows = ROWS.drop_nulls(["y", "p", "w"])
    table = rg.report(rows, "y", "p", metrics=CALLS, sample_weight=weight, ci=0.95).table
    draws = np.random.default_rng(0).integers(0, rows.height, (1500, rows.height))
    values = {name: call("y", "p", sample_weight=weight) for name, call in CALLS.items()}
    resampled = rows[draws.ravel()].with_columns(draw=pl.row_index() // rows.height)
    resampled = resampled.lazy().group_by("draw").agg(**values).collect()
    for name in CALLS:
        if name in BEST_CONSTANT | {"max_error"}:
            assert ends(table, name) == [(None, None)]
        else:
            low, high = np.quantile(resampled[name], [0.025, 0.975])
            assert ends(table, name) == close(
                [(low, high)], 0, abs=(high - low) * (0.15 if name == "medae" else 0.08)
            ), name


def test_r2_agrees_with_scipy():
    y, p = ROWS.select("y", "p").drop_nulls().to_numpy().T
    found = stats.bootstrap(
        (y, p),
        lambda y, p, axis: 1 - ((y - p) ** 2).mean(axis) / y.var(axis),
        paired=True,
        rng=0,
    ).confidence_interval
    table = rg.report(ROWS, "y", "p", metrics="r2", ci=0.95).table
    assert ends(table, "r2") == close([tuple(found)], 0, abs=(found.high - found.low) * 0.03)


@weighted_or_not
def test_clustered_comparison_agrees_with_statsmodels(weight):
    rows = ROWS.drop_nulls(["y", "p", "q", weight or "y"])
    gap = ((rows["y"] - rows["p"]).abs() - (rows["y"] - rows["q"]).abs()).to_numpy()
    model = sm.WLS(gap, np.ones(len(gap)), rows[weight].to_numpy() if weight else 1.0)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": rows["day"].to_numpy()}, use_t=True)
    (row,) = rg.compare(
        ROWS, "y", "p", baseline="q", cluster="day", sample_weight=weight
    ).to_dicts()
    assert (row["n"], row["difference"]) == close((rows.height, fit.params[0]))
    assert row["assumption"] == "clusters by day"
    assert [row["low"], row["high"]] == close(fit.conf_int()[0].tolist(), 0, abs=fit.bse[0] * 0.01)
    assert row["p_value"] == close(fit.pvalues[0], 0.05)


@pytest.mark.parametrize("level", [0.8, 0.999])
def test_independent_comparison_is_the_paired_t_test(level):
    rng = np.random.default_rng(1)
    sizes = [10, 11, 15, 30, 100, 3000]
    rows = pl.DataFrame({"g": np.repeat(sizes, sizes), "y": 0}).with_columns(
        p=rng.uniform(0, 1, sum(sizes)), q=rng.uniform(0.1, 1.1, sum(sizes))
    )
    table = rg.compare(rows, "y", ["p", "q"], baseline="q", by="g", ci=level)
    tests = [stats.ttest_rel(part["p"], part["q"]) for part in [rows, *rows.partition_by("g")]]
    p_values = [test.pvalue for test in tests]
    assert table["p_value"].to_list() == close(p_values, 1e-4, abs=0)
    assert table["p_adjusted"].to_list() == close(
        list(stats.false_discovery_control(p_values)), 1e-4, 0
    )
    expected = [tuple(test.confidence_interval(level)) for test in tests]
    assert table.select("low", "high").rows() == close(expected, 0, abs=1e-5)
    assert set(table["assumption"]) == {"independent rows"}


@weighted_or_not
@pytest.mark.parametrize("level", [0, 1e9])
def test_a_cluster_per_row_equals_independent_rows(weight, level):
    rows = random_rows(2, 400, level=level).with_columns(pl.col("y", "p") + pl.col("g") * 1e4)
    options = {"by": ["g", "h"], "metrics": ["r2", "wape", "explained_variance"], "ci": 0.9}
    rowwise, clustered = (
        rg.report(rows, "y", "p", sample_weight=weight, cluster=cluster, **options).table.to_dicts()
        for cluster in (None, "t")
    )
    assert rowwise == close(clustered, 1e-6)


@pytest.mark.parametrize("metric", ["mae", "r2", "medae"])
@pytest.mark.parametrize("cluster", [None, "day"])
def test_identical_models_give_p_1(metric, cluster):
    rows = ROWS.with_columns(q="p")
    table = rg.compare(rows, "y", "p", baseline="q", metric=metric, by="g", cluster=cluster)
    assert set(table.select("difference", "p_value", "p_adjusted").rows()) == {(0, 1, 1)}


def test_no_interval_where_it_would_mislead():
    def interval(rows, name, **options):
        (found,) = ends(
            rg.report(rows, "y", "p", metrics={name: CALLS[name]}, ci=0.95, **options).table, name
        )
        return found

    rows = random_rows(3, 100, nulls=0)
    assert None not in interval(rows[:10], "mae")
    one_heavy_row = pl.when(pl.col("t") == 0).then(1000).otherwise(1)
    for found in (
        interval(rows[:9], "mae"),
        interval(rows, "mae", cluster="g"),
        interval(rows, "mae", sample_weight=one_heavy_row),
        interval(rows.with_columns(y=2), "r2"),
        interval(rows.with_columns(p="y"), "mae"),
    ):
        assert found == (None, None)
    table = rg.compare(rows, "y", "p", baseline="q", by=[(pl.col("t") < 5).alias("few")])
    assert table["p_adjusted"].is_null().to_list() == [False, False, True]


def test_pooled_clusters_depend_on_the_seed_alone(tmp_path):
    rows = random_rows(4, 12_000).with_columns(
        customer=(pl.col("t") // 3).cast(pl.String).cast(pl.Categorical)
    )
    for index, part in enumerate(rows.iter_slices(2500)):
        part.write_parquet(tmp_path / f"{index}.parquet")

    def interval(source, **options):
        return ends(rg.report(source, "y", "p", ci=0.95, cluster="customer", **options).table, "r2")

    with ThreadPoolExecutor(2) as executor:
        assert interval(tmp_path, executor=executor) == close(interval(rows.reverse()))
    assert interval(rows, seed=1) != close(interval(rows))
    assert interval(rows, seed=1) == close(interval(rows), 0.01)


def test_the_thread_count_changes_nothing():
    command = [sys.executable, "-m", "polars_regerr", "report", FLIGHTS, "--true", "actual"]
    command += ["--pred", "gbm", "--by", "origin", "--cluster", "ts", "--format", "json"]
    one, four = (
        pl.read_json(subprocess.check_output(command, env=os.environ | {"POLARS_MAX_THREADS": n}))
        for n in "14"
    )
    assert one.to_dicts() == close(four.to_dicts())


@pytest.mark.parametrize("size", [30, 400])
@weighted_or_not
def test_intervals_and_tests_of_a_median(size, weight):
    rng, trials = np.random.default_rng(0), 1500
    rows = pl.DataFrame({name: rng.exponential(size=trials * size) for name in "pq"}).with_columns(
        y=0, w=rng.uniform(0.5, 2, trials * size), trial=pl.row_index() // size
    )
    options = {"by": "trial", "sample_weight": weight, "ci": 0.95}
    table = rg.report(rows, "y", "p", metrics="medae", **options).table[1:]
    assert (
        0.92
        <= table.select(pl.lit(np.log(2)).is_between("medae_low", "medae_high").mean()).item()
        <= 0.98
    )
    tests = rg.compare(rows, "y", "p", baseline="q", metric="medae", **options)[1:]
    assert 0.02 <= (tests["p_value"] < 0.05).mean() <= 0.08


def test_a_null_says_why():
    rows = random_rows(5, 400, nulls=0).with_columns(
        few=pl.when(pl.col("t") < 6).then(1.0), zero=(pl.col("g") != 2).cast(pl.Float64)
    )
    metrics = {
        "few": partial(rg.mase, scale="few"),
        "zero": partial(rg.mase, scale="zero"),
        "max": "max_error",
    }
    made = rg.report(rows, "y", "p", metrics=metrics, ci=0.95)
    assert made.reasons.select("metric", "lacks", "reason").rows() == [
        ("few", "interval", "fewer than 10 rows"),
        ("zero", "value", "a scale of 0"),
        ("max", "interval", "this metric has no standard error"),
    ]
    assert "few leaves out more rows, that lack a column it reads: p 394." in made.notes
    assert "No value in 1 cell of zero: a scale of 0." in made.notes
    assert (
        rg.compare(rows, "y", "p", baseline="q", cluster=("g", "h"))["note"].item()
        == "fewer than 10 clusters"
    )
    notes = rg.compare(rows, "y", "p", baseline="q", by="g", metric=metrics["zero"])["note"]
    assert notes.to_list() == ["a scale of 0", None, None, "a scale of 0"]
