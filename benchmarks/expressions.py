"""MAE, MAPE and R², grouped and not."""

import sys
from statistics import median

import duckdb
import polars as pl
import polars_ds as pds
from sklearn import metrics

import polars_regerr as rg
from benchmarks.harness import (
    as_numbers,
    peak_megabytes,
    predictions,
    race,
    show,
    show_geometric_mean,
    write_repeated,
)

ROWS = 10_000_000
SQL = f"""select g, avg(abs(y - p)), avg(abs(y - p) / greatest(abs(y), {sys.float_info.epsilon})),
    1 - avg((y - p) * (y - p)) / var_pop(y) from rows group by g"""


def ours():
    return [rg.mae("y", "p"), rg.mape("y", "p"), rg.r2("y", "p")]


def polars_ds():
    queries = {"mae": pds.query_l1, "mape": pds.query_mape, "r2": pds.query_r2}
    return [query("y", "p").alias(name) for name, query in queries.items()]


def bare():
    y, error = pl.col("y"), pl.col("y") - pl.col("p")
    r2 = 1 - error.pow(2).mean() / y.var(ddof=0)
    return [error.abs().mean().alias("mae"), (error / y).abs().mean().alias("mape"), r2.alias("r2")]


FORMS = {"ours": ours, "polars-ds": polars_ds, "bare": bare}


def lazy_grouped(frame, relation):
    contenders = {
        name: lambda form=form: frame.group_by("g").agg(form()).collect()
        for name, form in FORMS.items()
    }
    return race(
        contenders | {"DuckDB": lambda: relation().query("rows", SQL).pl()}, answer=as_numbers
    )


def eager_grouped(rows, pick=slice(None)):
    contenders = {
        name: lambda form=form: rows.group_by("g").agg(form()[pick]) for name, form in FORMS.items()
    }
    return race(contenders, answer=as_numbers)


def grouped(rows, path):
    rows.write_parquet(path)
    return {
        "lazy, from memory": lazy_grouped(rows.lazy(), lambda: duckdb.from_arrow(rows)),
        "lazy, from Parquet": lazy_grouped(
            pl.scan_parquet(path), lambda: duckdb.read_parquet(path)
        ),
        "eager": eager_grouped(rows),
        "eager, MAE alone": eager_grouped(rows, 0),
        "eager, MAPE alone": eager_grouped(rows, 1),
    }


def ungrouped(rows, repeats, *, lazy):
    y, p = rows["y"].to_numpy(), rows["p"].to_numpy()
    theirs = (metrics.mean_absolute_error, metrics.mean_absolute_percentage_error, metrics.r2_score)
    contenders = {
        name: lambda form=form: (
            rows.lazy().select(form()).collect() if lazy else rows.select(form())
        )
        for name, form in FORMS.items()
    }
    contenders["scikit-learn"] = lambda: [metric(y, p) for metric in theirs]
    return race(contenders, repeats=repeats, answer=as_numbers)


def weighted(rows):
    sql = """select g, 1 - sum(w * (y - p) * (y - p)) / (sum(w * y * y) - sum(w * y) ** 2 / sum(w))
        from rows group by g"""
    query = rows.lazy().group_by("g").agg(rg.r2("y", "p", sample_weight="w"))
    contenders = {
        "ours": query.collect,
        "DuckDB raw sums": lambda: duckdb.from_arrow(rows).query("rows", sql).pl(),
    }
    show("weighted R², lazy, 1,000 groups", race(contenders, answer=as_numbers))


def run(folder):
    names = pl.Series(["baseline", "linear", "gbm", "net"])
    by_model = predictions(ROWS, 4).with_columns(g=pl.lit(names).gather("g"))
    show("eager, MAPE alone, 4 text labels", eager_grouped(by_model, 1))
    weighted(predictions(ROWS))
    path = str(folder / "rows.parquet")
    races = {groups: grouped(predictions(ROWS, groups), path) for groups in (10, 1000, 100_000)}
    for work in races[10]:
        for groups, times in races.items():
            show(f"{work}, {groups:,} groups", times[work])
        show_geometric_mean(f"{work}, geometric mean", [times[work] for times in races.values()])
    rows = predictions(ROWS)
    show("no groups, lazy", ungrouped(rows, 7, lazy=True))
    show("100 rows, eager", ungrouped(rows.head(100), 1001, lazy=False))
    show("100 rows, lazy", ungrouped(rows.head(100), 1001, lazy=True))
    for times in (1, 10):
        query = f"pl.scan_parquet({write_repeated(rows, times, path)!r}).group_by('g')"
        statement = f"{query}.agg(m('y', 'p') for m in (rg.mae, rg.mape, rg.r2)).collect()"
        # How far the scan reads ahead differs from run to run.
        peak = median(peak_megabytes(statement) for _ in range(5))
        print(f"| peak memory, lazy, {times * 10}M Parquet rows | {peak:.0f} MB | |")
